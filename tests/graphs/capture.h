/* Graph tests run once for each backing, capture mode and kind of stream that can capture. */
#ifndef FOREBAY_TESTS_CAPTURE_H
#define FOREBAY_TESTS_CAPTURE_H

#include "rig.h"

#define GRAPH_TEST(name)               \
    static void name##_body(CUstream); \
    TEST(name)                         \
    {                                  \
        for_each_capture(name##_body); \
    }                                  \
    static void name##_body(CUstream stream)

void for_each_capture(void (*body)(CUstream stream));

/* In the mode of the moment. */
void capture_begin(CUstream stream);
void launch(CUgraphExec graph, CUstream stream);
void graph_destroy(CUgraphExec graph);

/* The driver says in its own time that a graph is gone, so this tries for a while. */
void check_comes_back(forebay_pool *pool, size_t bytes);

/* Takes all that a pool will give, in pages, and writes it. */
struct filler {
    forebay_pool *pool;
    CUstream stream;
    size_t count;
    uint32_t seed;
    void *blocks[16];
};

struct filler fill_up(forebay_pool *pool);
/* Checks the data, and frees it. */
void drain(struct filler *filler);

#endif
