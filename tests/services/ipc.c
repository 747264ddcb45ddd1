/* Blocks shared between two real processes. The importer is forked before either has touched CUDA. */
#include "services.h"

#include <sys/wait.h>
#include <unistd.h>

enum { INTERIOR_BYTES = 1024 };

struct handles {
    forebay_ipc_handle first, second, interior;
};

static void *open_handle(const forebay_ipc_handle *handle)
{
    void *ptr = NULL;
    CHECK_OK(forebay_ipc_open(0, handle, &ptr));
    return ptr;
}

static void import(int pipe_end)
{
    struct handles handles;
    void *none = NULL;
    CHECK_EQ(read(pipe_end, &handles, sizeof handles), sizeof handles);
    test_use_device(0);
    char *first = open_handle(&handles.first);
    char *second = open_handle(&handles.second);
    char *interior = open_handle(&handles.interior);
    CHECK_EQ(interior, second + INTERIOR_BYTES);
    test_expect(PTDS, first, handles.first.bytes, 1);
    CHECK_EQ(test_wrong_words(), 0);

    CHECK_OK(forebay_ipc_close(first));
    CHECK_OK(forebay_ipc_close(interior));
    CHECK_STATUS(forebay_ipc_close(first), FOREBAY_E_BAD_POINTER);
    handles.first.offset_bytes = UINT64_MAX - 8;
    CHECK_STATUS(forebay_ipc_open(0, &handles.first, &none), FOREBAY_E_INVALID);

    test_expect(PTDS, second, handles.second.bytes, 2); /* its chunk is still open */
    test_fill(PTDS, second, handles.second.bytes, 3);
    CHECK_EQ(test_wrong_words(), 0);
    CHECK_OK(forebay_ipc_close(second));
    if (test_simulated())
        CHECK_EQ(forebay_sim_reports(FOREBAY_SIM_MISUSE), 0);
}

static void *filled_block(forebay_pool *pool, uint32_t seed)
{
    void *block = NULL;
    CHECK_OK(forebay_alloc(pool, BUFFER_BYTES, PTDS, &block));
    test_fill(PTDS, block, BUFFER_BYTES, seed);
    return block;
}

TEST_WITH(another_process_reads_and_writes_two_blocks_of_one_chunk, TEST_BARE)
{
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    pid_t importer = fork();
    CHECK(importer >= 0);
    if (importer == 0) {
        close(ends[1]);
        import(ends[0]);
        _exit(0);
    }

    forebay_pool *pool = NULL;
    struct handles handles;
    int status = 0;
    test_use_device(0);
    CHECK_OK(forebay_pool_create("backing=plain", &pool));
    char *first = filled_block(pool, 1);
    char *second = filled_block(pool, 2);
    test_sync();
    CHECK_OK(forebay_ipc_export(pool, first, &handles.first));
    CHECK_OK(forebay_ipc_export(pool, second, &handles.second));
    CHECK_OK(forebay_ipc_export(pool, second + INTERIOR_BYTES, &handles.interior));
    CHECK_EQ(handles.second.offset_bytes - handles.first.offset_bytes, second - first);
    CHECK_EQ(handles.first.bytes, BUFFER_BYTES);
    CHECK_EQ(handles.interior.bytes, BUFFER_BYTES - INTERIOR_BYTES);
    CHECK_EQ(write(ends[1], &handles, sizeof handles), sizeof handles);
    CHECK_EQ(waitpid(importer, &status, 0), importer);
    CHECK_EQ(status, 0);

    test_expect(PTDS, first, BUFFER_BYTES, 1);
    test_expect(PTDS, second, BUFFER_BYTES, 3);
    CHECK_OK(forebay_free(pool, first, PTDS));
    CHECK_OK(forebay_free(pool, second, PTDS));
    CHECK_OK(forebay_pool_destroy(pool));
}

TEST_EACH(other_backings_say_which_one_can_be_exported, 0, 3)
{
    static const char *const options[] = {"backing=virtual", "backing=pinned", "backing=managed"};
    forebay_pool *pool = NULL;
    forebay_ipc_handle handle;
    CHECK_OK(forebay_pool_create(options[test_variant], &pool));
    void *block = filled_block(pool, 1);
    CHECK_STATUS(forebay_ipc_export(pool, block, &handle), FOREBAY_E_UNSUPPORTED);
    CHECK_CONTAINS(forebay_last_error(), "backing=plain");
    CHECK_OK(forebay_free(pool, block, PTDS));
    CHECK_OK(forebay_pool_destroy(pool));
}

TEST(only_a_live_block_is_exported_and_only_another_process_opens_it)
{
    forebay_pool *pool = NULL;
    forebay_ipc_handle handle;
    void *opened = NULL;
    CHECK_OK(forebay_pool_create("backing=plain", &pool));
    void *block = filled_block(pool, 1);
    CHECK_OK(forebay_ipc_export(pool, block, &handle));
    CHECK_STATUS(forebay_ipc_open(0, &handle, &opened), FOREBAY_E_CUDA);
    CHECK_CONTAINS(forebay_last_error(), "only in another process");
    CHECK_OK(forebay_free(pool, block, PTDS));
    CHECK_STATUS(forebay_ipc_export(pool, block, &handle), FOREBAY_E_BAD_POINTER);
    CHECK_STATUS(forebay_ipc_export(pool, block, NULL), FOREBAY_E_INVALID);
    CHECK_OK(forebay_ipc_close(NULL));
    CHECK_OK(forebay_pool_destroy(pool));
}
