/* cuMemFree under mode=fast, of a block that a peer can reach. The context fence does not cover a peer's
 * kernels, so those are waited for on the host. That would break an open capture, and then the block stays
 * live in its pool until a later free or trim can wait. */
#include "base/host.h"
#include "base/process.h"
#include "preload/captures.h"
#include "preload/slots.h"

#include <pthread.h>

struct held_block {
    struct held_block *next;
    void *block;
};

static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;

static struct held_block *take_held(struct context_record *record)
{
    pthread_mutex_lock(&held_lock);
    struct held_block *held = record->held_blocks;
    record->held_blocks = NULL;
    pthread_mutex_unlock(&held_lock);
    return held;
}

/* Frees the list and its blocks. When pool is NULL the blocks stay live. */
static void let_go(struct held_block *held, forebay_pool *pool)
{
    for (struct held_block *next; held; held = next) {
        next = held->next;
        if (pool)
            forebay_free(pool, held->block, FOREBAY_STREAM_ALL);
        host_free(held, sizeof *held);
    }
}

bool peer_frees_wait(const struct slot *slot, CUresult *result)
{
    *result = CUDA_SUCCESS;
    if (!slot->record->peer_devices || process_is_over())
        return true;
    if (!captures_exclude())
        return false;
    struct held_block *held =
        take_held(slot->record); /* The wait would not cover a block added after this. */
    *result = record_wait_for_others(slot->record, slot->record->peer_devices);
    captures_admit();
    let_go(held, *result ? NULL : slot->pool);
    return true;
}

CUresult peer_frees_hold(const struct slot *slot, void *block)
{
    void *start = NULL;
    if (forebay_block_find(slot->pool, block, &start, NULL) || start != block)
        return CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&held_lock);
    struct held_block **link = &slot->record->held_blocks;
    while (*link && (*link)->block != block)
        link = &(*link)->next;
    CUresult result = CUDA_SUCCESS;
    if (*link)
        result = CUDA_ERROR_INVALID_VALUE; /* freed twice */
    else if ((*link = host_alloc(sizeof **link)))
        **link = (struct held_block){.block = block};
    else
        result = CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_unlock(&held_lock);
    return result;
}

void peer_frees_forget(const struct slot *slot)
{
    let_go(take_held(slot->record), NULL);
}
