/* NVTX is a set of headers that forward to a tool, when one is attached. Ranges need nvToolsExt.h, and the
 * memory annotations need nvToolsExtMem.h, which older Toolkits lack. */
#include "observe/nvtx.h"

#include "base/host.h"
#include "observe/observe.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain_handle;

static void create_domain(void)
{
    domain_handle = nvtxDomainCreateA("forebay");
}

static nvtxDomainHandle_t domain(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_domain);
    return domain_handle;
}

void observe_range_push(const char *name)
{
    nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = name};
    nvtxDomainRangePushEx(domain(), &range);
}

void observe_range_pop(void)
{
    nvtxDomainRangePop(domain());
}
#else
void observe_range_push(const char *name)
{
    (void)name;
}

void observe_range_pop(void)
{
}
#endif

/* A chunk, or an open region of one. Those of one tree never overlap. */
struct nvtx_extent {
    uint64_t start, end;
    void *heap; /* the tool's handle of the chunk */
};

#if __has_include(<nvtx3/nvToolsExtMem.h>)
#include <nvtx3/nvToolsExtMem.h>

bool sanitizer_is_attached(void)
{
    const char *tool = getenv("NVTX_INJECTION64_PATH");
    return tool && strstr(tool, "libsanitizer-collection");
}

static void register_heap(struct nvtx_extent *chunk)
{
    nvtxMemVirtualRangeDesc_t range = {.size = chunk->end - chunk->start, .ptr = (void *)chunk->start};
    nvtxMemHeapDesc_t heap = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                              .structSize = sizeof heap,
                              .usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                              .type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                              .typeSpecificDescSize = sizeof range,
                              .typeSpecificDesc = &range};
    chunk->heap = nvtxMemHeapRegister(domain(), &heap);
}

static void unregister_heap(const struct nvtx_extent *chunk)
{
    nvtxMemHeapUnregister(domain(), chunk->heap);
}

static void register_region(const struct nvtx_extent *region)
{
    nvtxMemVirtualRangeDesc_t range = {.size = region->end - region->start, .ptr = (void *)region->start};
    nvtxMemRegionsRegisterBatch_t batch = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                                           .structSize = sizeof batch,
                                           .regionType = NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                           .heap = region->heap,
                                           .regionCount = 1,
                                           .regionDescElementSize = sizeof range,
                                           .regionDescElements = &range};
    nvtxMemRegionsRegister(domain(), &batch);
}

static void unregister_region(const struct nvtx_extent *region)
{
    nvtxMemRegionRef_t reference = {.pointer = (void *)region->start};
    nvtxMemRegionsUnregisterBatch_t batch = {.extCompatID = NVTX_EXT_COMPATID_MEM,
                                             .structSize = sizeof batch,
                                             .refType = NVTX_MEM_REGION_REF_TYPE_POINTER,
                                             .refCount = 1,
                                             .refElementSize = sizeof reference,
                                             .refElements = &reference};
    nvtxMemRegionsUnregister(domain(), &batch);
}
#else
bool sanitizer_is_attached(void)
{
    return false;
}

#define register_heap(chunk) ((void)(chunk))
#define unregister_heap(chunk) ((void)(chunk))
#define register_region(region) ((void)(region))
#define unregister_region(region) ((void)(region))
#endif

/* Extents that overlap are equal, so a search finds one that overlaps the key. */
static int compare_extents(const void *left, const void *right)
{
    const struct nvtx_extent *a = left;
    const struct nvtx_extent *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

static struct nvtx_extent *find_extent(void *const *tree, uint64_t start, uint64_t end)
{
    struct nvtx_extent **found = tfind(&(struct nvtx_extent){start, end, NULL}, tree, compare_extents);
    return found ? *found : NULL;
}

static void free_extent(void *extent)
{
    host_free(extent, sizeof(struct nvtx_extent));
}

static struct nvtx_extent *add_extent(void **tree, struct nvtx_extent value)
{
    struct nvtx_extent *extent = host_alloc(sizeof *extent);
    if (!extent)
        return NULL;
    *extent = value;
    if (tsearch(extent, tree, compare_extents))
        return extent;
    free_extent(extent);
    return NULL;
}

static struct nvtx_extent take_extent(void **tree, struct nvtx_extent *extent)
{
    struct nvtx_extent value = *extent;
    tdelete(extent, tree, compare_extents);
    free_extent(extent);
    return value;
}

static void open_region(struct annotations *annotations, struct nvtx_extent region)
{
    if (region.start < region.end && add_extent(&annotations->regions, region))
        register_region(&region);
}

void annotate_close(struct annotations *annotations, uint64_t address, uint64_t bytes)
{
    uint64_t end = address + bytes;
    for (struct nvtx_extent *found; (found = find_extent(&annotations->regions, address, end));) {
        struct nvtx_extent region = take_extent(&annotations->regions, found);
        unregister_region(&region);
        open_region(annotations, (struct nvtx_extent){region.start, address, region.heap});
        open_region(annotations, (struct nvtx_extent){end, region.end, region.heap});
    }
}

void annotate_open(struct annotations *annotations, uint64_t address, uint64_t bytes)
{
    const struct nvtx_extent *chunk = find_extent(&annotations->chunks, address, address + 1);
    annotate_close(annotations, address, bytes);
    if (chunk)
        open_region(annotations, (struct nvtx_extent){address, address + bytes, chunk->heap});
}

void annotate_chunk(struct annotations *annotations, uint64_t address, uint64_t bytes)
{
    struct nvtx_extent *chunk =
        add_extent(&annotations->chunks, (struct nvtx_extent){address, address + bytes, NULL});
    if (chunk)
        register_heap(chunk);
}

void annotate_chunk_gone(struct annotations *annotations, uint64_t address, uint64_t bytes)
{
    annotate_close(annotations, address, bytes);
    for (struct nvtx_extent *found; (found = find_extent(&annotations->chunks, address, address + bytes));) {
        struct nvtx_extent chunk = take_extent(&annotations->chunks, found);
        unregister_heap(&chunk);
    }
}

void annotations_destroy(struct annotations *annotations)
{
    tdestroy(annotations->regions, free_extent);
    tdestroy(annotations->chunks, free_extent);
}
