/* forebay: a CUDA memory pool that understands per-thread default streams (PTDS).
 *
 * Any thread may make any call, but not from a signal handler or a CUDA callback. A call that fails returns
 * a status, leaves its cause in forebay_last_error() and changes nothing. No call waits on the host for the
 * GPU unless its comment says so, or it visits every lane while a context fence of a driver before CUDA 12.5
 * is waiting. This header needs no CUDA header. */
#ifndef FOREBAY_FOREBAY_H
#define FOREBAY_FOREBAY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FOREBAY_VERSION "0.2.0"
#ifndef FOREBAY_API
#define FOREBAY_API __attribute__((visibility("default")))
#endif

/* ---- Statuses ---- */

typedef enum forebay_status {
    FOREBAY_OK = 0,
    FOREBAY_E_INVALID = 1,         /* a null or out-of-range argument */
    FOREBAY_E_BAD_OPTION = 2,      /* an option string that cannot be read or honoured */
    FOREBAY_E_BAD_POINTER = 3,     /* not a live block of this pool */
    FOREBAY_E_OUT_OF_MEMORY = 4,   /* the limit or the device is full */
    FOREBAY_E_FENCE_FORBIDDEN = 5, /* out of memory, with free memory behind a wide fence that is forbidden
                                      by option `fence` or by an open capture */
    FOREBAY_E_HOST_MEMORY = 6,     /* no host memory for the pool's own records */
    FOREBAY_E_NO_DEVICE = 7,       /* no driver, or no such device */
    FOREBAY_E_CUDA = 8,            /* a driver call failed; see forebay_last_cuda_error() */
    FOREBAY_E_WRONG_CONTEXT = 9,   /* the stream belongs to another device or context */
    FOREBAY_E_CONTEXT_LOST = 10,   /* the pool's context was reset or destroyed */
    FOREBAY_E_UNSUPPORTED = 11,    /* this backing, device or driver cannot do that */
    FOREBAY_E_SHUTDOWN = 12,       /* the pool is destroyed, main has returned, or this is a forked child */
    FOREBAY_E_CORRUPTED = 13,      /* debug=on: the block's guard was overwritten; the block is freed */
    FOREBAY_E_IO = 14              /* a trace or a dump cannot be written */
} forebay_status;

/* This thread's last failure, in words. A later call may replace it, even one that succeeds. */
FOREBAY_API const char *forebay_last_error(void);
/* The CUresult behind this thread's last failure, or 0. */
FOREBAY_API int forebay_last_cuda_error(void);
FOREBAY_API const char *forebay_status_name(forebay_status status);
FOREBAY_API const char *forebay_version(void);

/* ---- Streams ---- */

typedef struct CUstream_st *forebay_stream; /* a cudaStream_t or CUstream */
typedef struct CUevent_st *forebay_event;   /* a cudaEvent_t or CUevent */

/* Stream 0 means what it means in the caller's translation unit (see the end of this file). */
#define FOREBAY_STREAM_LEGACY ((forebay_stream)0x1)
#define FOREBAY_STREAM_PER_THREAD ((forebay_stream)0x2)
/* For forebay_free only: the stream that allocated, even a destroyed one or another thread's PTDS. */
#define FOREBAY_STREAM_ORIGIN ((forebay_stream)0x10)
/* For forebay_free only: after all work queued in the pool's context. Batches of these frees use the
 * context fence, which breaks a capture that the pool has not seen. Refused under fence=never. */
#define FOREBAY_STREAM_ALL ((forebay_stream)0x11)

/* As a device number: the calling thread's current context, or device 0 when it has none. */
#define FOREBAY_CURRENT_DEVICE (-1)

/* ---- Pools ---- */

typedef struct forebay_pool forebay_pool;

/* Makes a pool from options such as "device=0,limit=8GiB", or NULL. They override FOREBAY_CONF.
 * It first releases any destroyed pool that a graph was holding up, which may wait for the GPU. */
FOREBAY_API forebay_status forebay_pool_create(const char *options, forebay_pool **pool);

/* Ends allocation. Live blocks stay valid and may still be freed; the memory goes with the last of them.
 * The call that releases it (this one or that free) acts as forebay_pool_trim does, so it may wait for
 * the GPU. The handle goes then too: a call beside this one or after it needs a block that stays live
 * meanwhile, or must be an alloc that is waiting for memory, which fails with FOREBAY_E_SHUTDOWN. NULL is a
 * no-op. A default pool cannot be destroyed. */
FOREBAY_API forebay_status forebay_pool_destroy(forebay_pool *pool);

/* The shared pool of a device's primary context, or with FOREBAY_CURRENT_DEVICE of the current context.
 * It is made on first use from FOREBAY_CONF, whose device and context it ignores, and made anew after a
 * device reset. */
FOREBAY_API forebay_status forebay_default_pool(int device, forebay_pool **pool);

/* Gives free memory back to the driver until at most keep_bytes are mapped, or nothing free is left. Overflow
 * counts too, and goes first. Waits on the host for the work that free memory is behind, and may use both
 * wide fences. */
FOREBAY_API forebay_status forebay_pool_trim(forebay_pool *pool, size_t keep_bytes);

/* Changes limit, headroom, release_threshold or fail_nth of a running pool. Other options are refused.
 * A lower limit first trims the pool, and fails with FOREBAY_E_OUT_OF_MEMORY if that is not enough. */
FOREBAY_API forebay_status forebay_pool_configure(forebay_pool *pool, const char *options);

/* Lets kernels of another device reach the pool's memory, present and future, or, on the virtual
 * backing, stops them. */
FOREBAY_API forebay_status forebay_pool_set_access(forebay_pool *pool, int device, int allowed);

/* Counts memory that another allocator is about to take against the pool's limit, and in its statistics.
 * It trims the pool to make room, under the limit and on the device, so it may wait for the GPU. If the limit
 * still leaves too little, it runs the handler and waits as an alloc does, but it never overflows. */
FOREBAY_API forebay_status forebay_external_add(forebay_pool *pool, size_t bytes);
/* Says that the other allocator has given that much back. */
FOREBAY_API forebay_status forebay_external_remove(forebay_pool *pool, size_t bytes);

/* ---- Blocks ---- */

/* Gives a 256-byte aligned block that is safe for work queued on stream from now on. Zero bytes gives
 * NULL. On a capturing stream the block stays with the graph for as long as the graph can run.
 * It waits on the host only under debug=on, when a backing without movable pages releases a chunk, and on a
 * capturing stream in place of a refusal. It allocates as forebay_alloc_ready does from a pinned pool, and on
 * a default stream while another context is current.
 * When the device has no room it runs the out-of-memory handler, then waits for other threads to free if
 * option wait is set, and then gives pinned host memory if option overflow is set. */
FOREBAY_API forebay_status forebay_alloc(forebay_pool *pool, size_t bytes, forebay_stream stream, void **ptr);

/* The same, at a power-of-two alignment of at most 2 MiB. */
FOREBAY_API forebay_status forebay_alloc_aligned(forebay_pool *pool, size_t bytes, size_t alignment,
                                                 forebay_stream stream, void **ptr);

/* Gives a block that the host and every stream may use at once. Alignment 0 means 256. Past the headroom
 * it waits on the host for freed memory rather than grow. The block's origin is FOREBAY_STREAM_ALL, so under
 * fence=never its free must name a stream. */
FOREBAY_API forebay_status forebay_alloc_ready(forebay_pool *pool, size_t bytes, size_t alignment,
                                               void **ptr);

/* Returns ptr to the pool. No new owner touches it before the end of the work queued so far on stream,
 * on each stream named by forebay_use and, if it was allocated on a PTDS, on that PTDS. NULL is a no-op.
 * Fails with FOREBAY_E_BAD_POINTER unless ptr is the start of a live block of this pool.
 * It waits on the host only under debug=on, when release_threshold releases a chunk, for a destroyed pool's
 * last block, and for a context fence on a driver before CUDA 12.5, which an alloc may also need. */
FOREBAY_API forebay_status forebay_free(forebay_pool *pool, void *ptr, forebay_stream stream);

/* Says that stream uses the block that holds ptr, so that its free waits for that stream too. It does
 * not order stream after the block's allocation or its writers: a fence does that. */
FOREBAY_API forebay_status forebay_use(forebay_pool *pool, void *ptr, forebay_stream stream);

/* The same, with a promise that stream is not destroyed before the block is freed. The free can then record
 * an event there, so the block comes back with no wide fence even if the stream is never used again. */
FOREBAY_API forebay_status forebay_use_alive(forebay_pool *pool, void *ptr, forebay_stream stream);

/* The start and requested size of the live block that holds ptr. Either result may be NULL. */
FOREBAY_API forebay_status forebay_block_find(forebay_pool *pool, const void *ptr, void **start,
                                              size_t *bytes);

typedef enum forebay_location {
    FOREBAY_LOCATION_DEVICE = 0,
    FOREBAY_LOCATION_HOST = 1, /* a block that has overflowed, or any block of a pinned pool */
    FOREBAY_LOCATION_MANAGED = 2
} forebay_location;

/* Where the live block that holds ptr lies. A block never moves between the device and the host. */
FOREBAY_API forebay_status forebay_block_location(forebay_pool *pool, const void *ptr,
                                                  forebay_location *location);

/* Optional, before a thread parks: records an event behind all that has been freed on its PTDS so far,
 * in every pool, which spares other threads a wide fence. */
FOREBAY_API forebay_status forebay_thread_idle(void);

/* No pool uses a wide fence between a hold and its release, which nest and may come from different
 * threads. Put them around a graph capture that may make no call to the pool. */
FOREBAY_API void forebay_wide_fences_hold(void);
FOREBAY_API void forebay_wide_fences_release(void);

/* Sets the one function of the process that an alloc, free or use calls, on the caller's thread and with no
 * lock held, before it does anything that can take long: growing the pool, waiting for the GPU or for
 * memory, running the out-of-memory handler. The usual call does not reach it. A language runtime lets go of
 * its global lock there, and takes it again once the call has returned. One call may reach it several times.
 * It must not call the pool. NULL removes it. */
FOREBAY_API void forebay_set_wait_hook(void (*hook)(void));

/* ---- Out of memory ---- */

typedef enum forebay_oom_answer { FOREBAY_OOM_FAIL = 0, FOREBAY_OOM_RETRY = 1 } forebay_oom_answer;

/* Called in place of a refusal, and before options wait and overflow apply, with attempt counting from 1,
 * with no lock held, on any number of threads at once. It may free and allocate; a refusal inside it does not
 * call it again. It must not throw. */
typedef forebay_oom_answer (*forebay_oom_handler)(forebay_pool *pool, size_t bytes, unsigned attempt,
                                                  void *user);

/* NULL removes the handler. Calls of the old one that have begun run on. */
FOREBAY_API forebay_status forebay_pool_set_oom_handler(forebay_pool *pool, forebay_oom_handler handler,
                                                        void *user);

/* ---- Statistics ---- */

typedef enum forebay_backing {
    FOREBAY_BACKING_VIRTUAL = 0,
    FOREBAY_BACKING_PLAIN = 1,
    FOREBAY_BACKING_PINNED = 2,
    FOREBAY_BACKING_MANAGED = 3
} forebay_backing;

/* Set size to sizeof(forebay_stats). Live bytes count each request rounded up to 256. Blocks that have
 * overflowed count among the live and held bytes and the calls, but the limit and the mapped and cached bytes
 * are the device's alone. */
typedef struct forebay_stats {
    size_t size;
    int32_t device;
    int32_t backing;      /* a forebay_backing */
    uint64_t limit_bytes; /* 0 when there is none */
    uint64_t page_bytes;  /* the smallest page */
    uint64_t live_bytes;
    uint64_t live_blocks;
    uint64_t peak_live_bytes; /* exact with one lane; else the true peak is from this to peak_held_bytes */
    uint64_t peak_held_bytes; /* most that lanes have held at once, live or cached */
    uint64_t mapped_bytes;    /* taken from the driver, with the external bytes */
    uint64_t peak_mapped_bytes;
    uint64_t cached_bytes; /* mapped, and neither live nor external */
    uint64_t host_bytes;   /* host memory in the records of all pools */
    uint64_t lanes;
    uint64_t allocs;
    uint64_t frees;
    uint64_t refusals;
    uint64_t legacy_calls; /* allocs and frees, by the kind of stream that they named */
    uint64_t per_thread_calls;
    uint64_t explicit_calls;
    uint64_t capture_calls;
    uint64_t streamless_calls; /* ready-now allocs, and frees that had no stream to go on */
    uint64_t foreign_frees;    /* frees on a stream other than the one that allocated */
    uint64_t misses;           /* allocs that their lane could not serve alone */
    uint64_t records;          /* events recorded */
    uint64_t waits;            /* times that a stream was made to wait, on the GPU */
    uint64_t host_waits;
    uint64_t pages_moved;
    uint64_t legacy_fences;
    uint64_t context_fences;
    uint64_t overflow_limit_bytes; /* 0 when option overflow is off */
    uint64_t overflow_live_bytes;
    uint64_t overflow_peak_live_bytes;
    uint64_t overflow_mapped_bytes; /* pinned for overflow, live or cached */
    uint64_t overflow_peak_mapped_bytes;
    uint64_t overflow_allocs;
    uint64_t overflow_total_bytes; /* that those allocs asked for */
    uint64_t overflow_first_ns;    /* when the first and the latest of them came, since 1970; or 0 */
    uint64_t overflow_last_ns;
    uint64_t memory_waits;       /* allocs that slept until other threads had freed, under option wait */
    uint64_t memory_wait_ns;     /* how long they slept, together */
    uint64_t memory_timeouts;    /* waits that ran out of time */
    uint64_t deadlocks;          /* waits given up because every thread that held memory was waiting */
    uint64_t external_bytes;     /* see forebay_external_add */
    uint64_t mapped_total_bytes; /* the sum of every rise in the mapped bytes */
    uint64_t device_bytes;       /* all of the device's memory */
} forebay_stats;

/* Cheap counters: it visits each lane, makes no driver call, and changes nothing. */
FOREBAY_API forebay_status forebay_pool_stats(forebay_pool *pool, forebay_stats *stats);

/* Starts the pool's and the lanes' peaks again from their present values. */
FOREBAY_API forebay_status forebay_pool_reset_peaks(forebay_pool *pool);

/* The largest block that would fit now without overflow, once free memory has been reclaimed. It takes that
 * memory from every lane, which slows their next allocs, and walks all free ranges. */
FOREBAY_API forebay_status forebay_pool_largest_fit(forebay_pool *pool, size_t *bytes);

typedef enum forebay_lane_kind {
    FOREBAY_LANE_LEGACY = 0,
    FOREBAY_LANE_PER_THREAD = 1,
    FOREBAY_LANE_EXPLICIT = 2,
    FOREBAY_LANE_GRAPH = 3,
    FOREBAY_LANE_READY = 4 /* ready-now blocks, and frees on FOREBAY_STREAM_ALL */
} forebay_lane_kind;

typedef struct forebay_lane_stats {
    size_t size;
    int32_t kind;   /* a forebay_lane_kind */
    int32_t closed; /* its thread has exited, or its graph is gone */
    uint64_t id;    /* the kernel's thread id, or CUDA's stream id or capture id */
    uint64_t live_bytes;
    uint64_t live_blocks;
    uint64_t peak_live_bytes;
    uint64_t held_bytes; /* its share of the mapped bytes: live and cached */
    uint64_t cached_bytes;
    uint64_t largest_free_bytes; /* the largest block that it could serve alone */
    uint64_t allocs;
    uint64_t frees;
    uint64_t foreign_frees;
    int32_t overflow; /* it serves the stream's blocks that have overflowed, and another lane its others */
} forebay_lane_stats;

typedef struct forebay_block_info {
    size_t size;
    void *ptr;
    uint64_t bytes;    /* as requested */
    int32_t lane_kind; /* of the lane that allocated it */
    uint64_t lane_id;
    int32_t overflow;  /* it lies in host memory, under option overflow */
    const char *label; /* "" for none; the text lasts as long as the process */
} forebay_block_info;

/* Call visit for each lane, or for each live block, of a snapshot. No lock is held while it runs. */
FOREBAY_API forebay_status forebay_pool_lanes(forebay_pool *pool,
                                              void (*visit)(const forebay_lane_stats *lane, void *user),
                                              void *user);
FOREBAY_API forebay_status forebay_pool_blocks(forebay_pool *pool,
                                               void (*visit)(const forebay_block_info *block, void *user),
                                               void *user);

/* The statistics, the largest fit, the lanes and the labels as JSON, written as snprintf does: *length is the
 * whole text's, without its terminator, even when capacity cuts it short. It changes nothing, so its largest
 * fit leaves out what the lanes cache. */
FOREBAY_API forebay_status forebay_pool_stats_json(forebay_pool *pool, char *text, size_t capacity,
                                                   size_t *length);

/* The statistics and the labels of count pools in Prometheus's text format, written in the same way. Each
 * sample's label "pool" is its pool's place in the array. */
FOREBAY_API forebay_status forebay_stats_prometheus(forebay_pool *const *pools, size_t count, char *text,
                                                    size_t capacity, size_t *length);

/* A scope measures one task: the most by which this thread's allocations from pool have exceeded its
 * frees since the scope began. Scopes nest, 32 deep; end closes this thread's innermost on pool. */
FOREBAY_API forebay_status forebay_scope_begin(forebay_pool *pool);
FOREBAY_API forebay_status forebay_scope_end(forebay_pool *pool, uint64_t *peak_bytes);

/* Checks the pool's own records against each other; FOREBAY_E_CORRUPTED names the first that is wrong.
 * It visits every block, so it is for tests. */
FOREBAY_API forebay_status forebay_pool_validate(forebay_pool *pool);

/* ---- Who holds the memory ---- */

/* A process has at most this many different labels, of at most this many bytes. Any further label, any longer
 * one and any that is not UTF-8 count together as "(other)". */
#define FOREBAY_MOST_LABELS 1024
#define FOREBAY_MOST_LABEL_BYTES 255

/* Labels what the calling thread allocates, in any pool, until the matching pop. Names nest into a path, such
 * as "query/join". A block keeps its label until it is freed, by whichever thread. name is copied. */
FOREBAY_API forebay_status forebay_label_push(const char *name);
FOREBAY_API forebay_status forebay_label_pop(void);

/* The blocks of exactly this path: "query" does not include "query/join". */
typedef struct forebay_label_stats {
    size_t size;
    const char *label; /* the text lasts as long as the process */
    uint64_t live_bytes;
    uint64_t peak_live_bytes; /* exact with one lane; each further lane can add up to 1 MiB */
} forebay_label_stats;

/* Calls visit for each label that has had a live block since the peaks were last reset, in order of
 * their texts. No lock is held while it runs. */
FOREBAY_API forebay_status forebay_pool_labels(forebay_pool *pool,
                                               void (*visit)(const forebay_label_stats *label, void *user),
                                               void *user);

/* Writes what is live, by label, stack, thread and size, as an HTML page that loads nothing else. "%p" in
 * path stands for the process id. It visits every block, and reads the program's symbols if option stacks is
 * on. */
FOREBAY_API forebay_status forebay_pool_dump(forebay_pool *pool, const char *path);

/* ---- Sharing with other processes ---- */

typedef struct forebay_ipc_handle {
    unsigned char chunk[64]; /* the cudaIpcMemHandle_t of the chunk that holds the block */
    uint64_t offset_bytes;   /* of the exported pointer in that chunk */
    uint64_t bytes;          /* from there to the block's end */
} forebay_ipc_handle;

/* Exports ptr, which may be interior, by legacy IPC. Needs backing=plain, and a block that has not
 * overflowed. The importer can reach the whole chunk. Order the two processes' work yourself, and keep the
 * block live until the importer has closed. */
FOREBAY_API forebay_status forebay_ipc_export(forebay_pool *pool, const void *ptr,
                                              forebay_ipc_handle *handle);
FOREBAY_API forebay_status forebay_ipc_open(int device, const forebay_ipc_handle *handle, void **ptr);
FOREBAY_API forebay_status forebay_ipc_close(void *ptr);

#ifdef __cplusplus
}
#endif

/* ---- Stream 0 ----
 * The exported functions take 0 as the legacy stream. In a translation unit built for per-thread default
 * streams these macros turn it into the PTDS. The linker keeps one copy of an inline C++ function, so such
 * a function must step round them, as (forebay_alloc)(...) does, and be given a stream other than 0. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define FOREBAY_STREAM_DEFAULT FOREBAY_STREAM_PER_THREAD

static inline forebay_stream forebay_resolve_(forebay_stream stream)
{
    return stream ? stream : FOREBAY_STREAM_PER_THREAD;
}

#define forebay_alloc(pool, bytes, stream, ptr) forebay_alloc(pool, bytes, forebay_resolve_(stream), ptr)
#define forebay_alloc_aligned(pool, bytes, alignment, stream, ptr) \
    forebay_alloc_aligned(pool, bytes, alignment, forebay_resolve_(stream), ptr)
#define forebay_free(pool, ptr, stream) forebay_free(pool, ptr, forebay_resolve_(stream))
#define forebay_use(pool, ptr, stream) forebay_use(pool, ptr, forebay_resolve_(stream))
#define forebay_use_alive(pool, ptr, stream) forebay_use_alive(pool, ptr, forebay_resolve_(stream))
#else
#define FOREBAY_STREAM_DEFAULT FOREBAY_STREAM_LEGACY
#endif

#include "helpers.h"

#endif
