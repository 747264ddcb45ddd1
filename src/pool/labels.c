/* The calls that set a thread's label, and read a pool's accounts. */
#include "base/error.h"
#include "pool/pool.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

bool pool_change_label(const char *name)
{
    uint16_t label = name ? labels_push(name) : ID_NONE;
    bool changed = name || labels_pop(&label);
    thread_set_label(label);
    return changed;
}

static bool (*change_preloaded_label)(const char *name);

static void find_preloaded_copy(void)
{
    *(void **)&change_preloaded_label = dlsym(RTLD_DEFAULT, PRELOAD_LABEL_CALL);
}

static bool change_every_label(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_preloaded_copy);
    if (change_preloaded_label)
        change_preloaded_label(name);
    return pool_change_label(name);
}

forebay_status forebay_label_push(const char *name)
{
    return name && change_every_label(name) ? FOREBAY_OK : fail(FOREBAY_E_INVALID, "the label is NULL");
}

forebay_status forebay_label_pop(void)
{
    return change_every_label(NULL) ? FOREBAY_OK : fail(FOREBAY_E_INVALID, "this thread has no label to pop");
}

static uint64_t live_bytes_of(struct label_account *account)
{
    int64_t bytes = atomic_load(&account->live_bytes);
    return bytes > 0 ? (uint64_t)bytes : 0;
}

void pool_reset_label_peaks(forebay_pool *pool)
{
    if (!labels_are_used())
        return;
    EACH_TIER (tier, pool)
        lanes_settle_labels(tier->lanes);
    for (struct label_account *account = pool->accounts; account < pool->accounts + LABEL_IDS; account++) {
        atomic_store(&account->peak_live_bytes, 0);
        atomic_raise(&account->peak_live_bytes, live_bytes_of(account));
    }
}

static int compare_labels(const void *left, const void *right)
{
    return strcmp(((const forebay_label_stats *)left)->label, ((const forebay_label_stats *)right)->label);
}

/* Everything is read before the first visit, since freeing a destroyed pool's last block ends the pool. */
forebay_status forebay_pool_labels(forebay_pool *pool, void (*visit)(const forebay_label_stats *, void *),
                                   void *user)
{
    forebay_status status = pool_check_walk(pool, visit != NULL);
    if (status || !labels_are_used())
        return status;
    forebay_label_stats *all = calloc(LABEL_IDS, sizeof *all);
    if (!all)
        return fail_host_memory();
    size_t count = 0;
    EACH_TIER (tier, pool)
        lanes_settle_labels(tier->lanes);
    for (unsigned label = ID_OTHER; label < LABEL_IDS; label++) {
        uint64_t live_bytes = live_bytes_of(&pool->accounts[label]);
        uint64_t peak_bytes = max_u64(atomic_load(&pool->accounts[label].peak_live_bytes), live_bytes);
        if (peak_bytes)
            all[count++] =
                (forebay_label_stats){sizeof *all, label_text((uint16_t)label), live_bytes, peak_bytes};
    }
    qsort(all, count, sizeof *all, compare_labels);
    for (size_t i = 0; i < count; i++)
        visit(&all[i], user);
    free(all);
    return FOREBAY_OK;
}
