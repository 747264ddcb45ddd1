/* Chunks of pinned host memory.
 *
 * cuMemHostAlloc faults in and pins one small page after another. It is several times faster to map huge
 * pages, touch them and register the result, wherever kernels can reach registered memory at the host's own
 * addresses. */
#include "backing/private.h"
#include "base/error.h"
#include "base/machine.h"

#include <linux/mempolicy.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 * MIB)

/* CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, which headers and drivers before CUDA 12.2 lack. */
#define HOST_NUMA_ID ((CUdevice_attribute)134)

/* A thread is worth starting for this much, and this many fill a socket's memory channels. */
#define BYTES_PER_TOUCHER (16 * MIB)
enum { MOST_TOUCHERS = 8 };

/* Pinned pages cannot be swapped out, so overflow leaves the rest of the process this part of the memory. */
#define SPARE_DIVISOR 16
#define MOST_SPARE_BYTES (4 * GIB)

/* That the process is pinning now, and that the kernel's figures may not show yet. */
static _Atomic uint64_t arriving_bytes;

void pinning_init(struct backing *backing)
{
    int same_addresses = 0;
    driver.cuDeviceGetAttribute(&same_addresses, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                                backing->device);
    atomic_store(&backing->registers, same_addresses != 0);
    if (driver.cuDeviceGetAttribute(&backing->numa_node, HOST_NUMA_ID, backing->device) != CUDA_SUCCESS)
        backing->numa_node = -1;
}

uint64_t backing_host_room_bytes(void)
{
    struct machine_memory memory = machine_memory();
    return excess(memory.available_bytes, min_u64(memory.total_bytes / SPARE_DIVISOR, MOST_SPARE_BYTES));
}

/* ---- Our own pages ---- */

static uint64_t whole_pages_bytes(uint64_t bytes)
{
    return round_up(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
}

/* The advice is only for speed, so its failure does not matter. A forked child must not share the pages,
 * since a copy on write would part the parent from those that the device reaches. */
static char *map_pages(uint64_t bytes, int numa_node)
{
    char *mapped =
        mmap(NULL, bytes + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    uint64_t skipped = round_up((uintptr_t)mapped, HUGE_PAGE_BYTES) - (uintptr_t)mapped;
    char *start = mapped + skipped;
    if (skipped)
        munmap(mapped, skipped);
    munmap(start + bytes, HUGE_PAGE_BYTES - skipped);
    madvise(start, bytes, MADV_DONTFORK);
    madvise(start, bytes, MADV_HUGEPAGE);
    if (numa_node >= 0 && numa_node < 64)
        syscall(SYS_mbind, start, bytes, MPOL_PREFERRED, &(uint64_t){(uint64_t)1 << numa_node}, 64 + 1, 0);
    return start;
}

struct touching {
    volatile char *start;
    uint64_t bytes;
    _Atomic uint64_t taken_bytes;
};

static void *touch_shares(void *argument)
{
    struct touching *work = argument;
    uint64_t page_bytes = whole_pages_bytes(1);
    for (uint64_t from; (from = atomic_fetch_add(&work->taken_bytes, HUGE_PAGE_BYTES)) < work->bytes;)
        for (uint64_t at = from; at < min_u64(from + HUGE_PAGE_BYTES, work->bytes); at += page_bytes)
            work->start[at] = 0;
    return NULL;
}

/* The helpers end before this returns, and take none of the program's signals. */
static void touch_pages(struct touching *work)
{
    pthread_t helpers[MOST_TOUCHERS];
    size_t count = 0;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (count + 1 < min_u64(work->bytes / BYTES_PER_TOUCHER, MOST_TOUCHERS) &&
           pthread_create(&helpers[count], NULL, touch_shares, work) == 0)
        count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    touch_shares(work);
    while (count)
        pthread_join(helpers[--count], NULL);
}

static CUresult register_pages(const struct backing *backing, uint64_t bytes, void **host)
{
    char *start = map_pages(bytes, backing->numa_node);
    if (!start)
        return CUDA_ERROR_OUT_OF_MEMORY;
    touch_pages(&(struct touching){.start = start, .bytes = bytes});
    CUresult result =
        driver.cuMemHostRegister(start, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (result)
        munmap(start, bytes);
    *host = start;
    return result;
}

/* ---- Chunks ---- */

static forebay_status pin(struct backing *backing, struct region *chunk)
{
    void *host = NULL;
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    if (atomic_load(&backing->registers))
        result = register_pages(backing, whole_pages_bytes(chunk->extent.bytes), &host);
    chunk->is_registered = result == CUDA_SUCCESS;
    if (result && result != CUDA_ERROR_OUT_OF_MEMORY) { /* some systems and sandboxes forbid registering */
        atomic_store(&backing->registers, false);
        result = driver.cuMemHostAlloc(&host, chunk->extent.bytes,
                                       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    }
    chunk->extent.address = (uintptr_t)host;
    return result == CUDA_ERROR_OUT_OF_MEMORY ? FOREBAY_E_OUT_OF_MEMORY
                                              : driver_status(result, "cuMemHostAlloc");
}

forebay_status pinning_obtain(struct backing *backing, struct region *chunk)
{
    uint64_t bytes = chunk->extent.bytes;
    uint64_t needed_bytes = atomic_fetch_add(&arriving_bytes, bytes) + bytes;
    forebay_status status = backing->facts.is_overflow && needed_bytes > backing_host_room_bytes()
                                ? FOREBAY_E_OUT_OF_MEMORY
                                : pin(backing, chunk);
    atomic_fetch_sub(&arriving_bytes, bytes);
    return status;
}

forebay_status pinning_give_back(const struct region *chunk, bool context_alive)
{
    void *host = (void *)(uintptr_t)chunk->extent.address;
    if (!chunk->is_registered)
        return context_alive ? DRIVER(cuMemFreeHost, host) : FOREBAY_OK;
    forebay_status status = context_alive ? DRIVER(cuMemHostUnregister, host) : FOREBAY_OK;
    if (!status)
        munmap(host, whole_pages_bytes(chunk->extent.bytes));
    return status;
}

void backing_drop_lost_chunks(struct backing *backing)
{
    take_turn(backing);
    for (const struct region *chunk = backing->regions; chunk; chunk = chunk->next)
        if (chunk->is_registered)
            madvise((void *)(uintptr_t)chunk->extent.address, whole_pages_bytes(chunk->extent.bytes),
                    MADV_DONTNEED);
    end_turn(backing);
}
