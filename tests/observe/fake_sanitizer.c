/* An NVTX tool that keeps the regions it is told of, as compute-sanitizer does, and aborts on a call that
 * compute-sanitizer would refuse. It is for one thread at a time. */
#define NVTX_NO_IMPL
#include "base/base.h"

#include <nvtx3/nvToolsExtMem.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))
#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), abort()))

struct range {
    const char *start, *end; /* both NULL when unused */
};

enum { RANGES = 256 };
static struct range heaps[RANGES], regions[RANGES];

static struct range *overlapping(struct range *ranges, const char *start, const char *end)
{
    for (struct range *range = ranges; range < ranges + RANGES; range++) {
        if (range->start < end && start < range->end)
            return range;
    }
    return NULL;
}

static struct range *add(struct range *ranges, const nvtxMemVirtualRangeDesc_t *added)
{
    const char *start = added->ptr;
    REQUIRE(added->size && !overlapping(ranges, start, start + added->size));
    struct range *range = ranges;
    while (range->start)
        REQUIRE(++range < ranges + RANGES);
    *range = (struct range){start, start + added->size};
    return range;
}

static nvtxMemHeapHandle_t register_heap(nvtxDomainHandle_t domain, const nvtxMemHeapDesc_t *heap)
{
    (void)domain;
    REQUIRE(heap->extCompatID == NVTX_EXT_COMPATID_MEM && heap->type == NVTX_MEM_TYPE_VIRTUAL_ADDRESS);
    REQUIRE(heap->usage == NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR);
    return (nvtxMemHeapHandle_t)add(heaps, heap->typeSpecificDesc);
}

static void unregister_heap(nvtxDomainHandle_t domain, nvtxMemHeapHandle_t handle)
{
    struct range *heap = (struct range *)handle;
    (void)domain;
    REQUIRE(heap->start && !overlapping(regions, heap->start, heap->end));
    *heap = (struct range){0};
}

static void register_region(nvtxDomainHandle_t domain, const nvtxMemRegionsRegisterBatch_t *batch)
{
    const struct range *heap = (struct range *)batch->heap;
    const struct range *region = add(regions, batch->regionDescElements);
    (void)domain;
    REQUIRE(batch->regionCount == 1 && heap->start <= region->start && region->end <= heap->end);
}

static void unregister_region(nvtxDomainHandle_t domain, const nvtxMemRegionsUnregisterBatch_t *batch)
{
    const char *start = batch->refElements->pointer;
    struct range *region = overlapping(regions, start, start + 1);
    (void)domain;
    REQUIRE(batch->refCount == 1 && region && region->start == start);
    *region = (struct range){0};
}

/* Whether an access to these bytes would be reported. */
EXPORT bool fake_sanitizer_reports(const char *start, size_t bytes)
{
    const struct range *region = overlapping(regions, start, start + 1);
    return overlapping(heaps, start, start + bytes) && !(region && start + bytes <= region->end);
}

EXPORT int InitializeInjectionNvtx2(void *get_export_table)
{
    (void)get_export_table;
    return 1;
}

EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module)
{
    intptr_t *slots = module->segments->functionSlots;
    slots[NVTX3EXT_CBID_nvtxMemHeapRegister] = (intptr_t)register_heap;
    slots[NVTX3EXT_CBID_nvtxMemHeapUnregister] = (intptr_t)unregister_heap;
    slots[NVTX3EXT_CBID_nvtxMemRegionsRegister] = (intptr_t)register_region;
    slots[NVTX3EXT_CBID_nvtxMemRegionsUnregister] = (intptr_t)unregister_region;
    return 1;
}
