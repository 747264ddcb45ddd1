/* The address space. Device addresses come from a stretch that Linux and the sanitizers hand to no program.
 * They are not mapped on the host, so terabytes cost nothing and a host access faults, as it does in CUDA. */
#include "sim/memory.h"

#include <inttypes.h>

#define FIRST_ADDRESS ((uint64_t)0x11 << 40)
#define END_ADDRESS ((uint64_t)0x50 << 40)

enum { ALLOCATION_ALIGNMENT = 512, QUICK_TRIES = 16 };

struct reservation {
    struct range range;
    bool for_pages;
};

struct ranges mappings;
static struct ranges reservations;
static uint64_t last_freed = FIRST_ADDRESS; /* as in CUDA, an address that was just freed is soon reused */
static uint64_t newest_id;

bool is_device_address(uint64_t address)
{
    return address >= FIRST_ADDRESS && address < END_ADDRESS;
}

static uint64_t find_hole(uint64_t from, uint64_t bytes, uint64_t alignment, uint64_t tries)
{
    while (tries--) {
        from = round_up(from, alignment);
        const struct range *next = ranges_from(&reservations, from);
        if (from + bytes <= (next ? next->start : END_ADDRESS))
            return from;
        if (!next)
            break;
        from = next->end;
    }
    return 0;
}

uint64_t addresses_reserve(uint64_t bytes, uint64_t alignment, bool for_pages)
{
    if (bytes > END_ADDRESS || alignment > END_ADDRESS)
        return 0;
    const struct range *highest = ranges_last(&reservations);
    uint64_t start = find_hole(last_freed, bytes, alignment, QUICK_TRIES);
    if (!start && highest)
        start = find_hole(highest->end, bytes, alignment, 1);
    if (!start)
        start = find_hole(FIRST_ADDRESS, bytes, alignment, UINT64_MAX);
    if (!start)
        return 0;
    struct reservation *made = NEW(struct reservation);
    *made = (struct reservation){{.start = start, .end = start + bytes}, for_pages};
    ranges_insert(&reservations, &made->range);
    return start;
}

void addresses_free(uint64_t start)
{
    struct range *reservation = ranges_at(&reservations, start);
    ranges_remove(&reservations, reservation);
    free(reservation);
    last_freed = start;
}

const struct range *addresses_find(uint64_t address)
{
    const struct reservation *found = ranges_at(&reservations, address);
    return found && found->for_pages ? &found->range : NULL;
}

struct mapping *mapping_new(enum mapping_kind kind, struct physical *physical, uint64_t start, uint64_t bytes)
{
    struct mapping *made = NEW(struct mapping);
    *made = (struct mapping){.range = {.start = start, .end = start + bytes},
                             .kind = kind,
                             .physical = physical,
                             .id = ++newest_id};
    physical->references++;
    ranges_insert(&mappings, &made->range);
    return made;
}

CUresult mapping_place(struct physical *physical, uint64_t bytes, struct mapping **mapping)
{
    uint64_t start = (uintptr_t)physical->data;
    if (physical->kind == MEMORY_DEVICE || physical->kind == MEMORY_IMPORTED)
        start = addresses_reserve(physical->bytes, bytes > MIB ? GRANULE_BYTES : ALLOCATION_ALIGNMENT, false);
    if (start)
        *mapping = mapping_new(MAPPING_ALLOCATION, physical, start, bytes);
    physical_release(physical);
    return start ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

struct mapping *mapping_at(uint64_t address)
{
    struct mapping *found = ranges_at(&mappings, address);
    return found && !found->freed ? found : NULL;
}

struct mapping *allocation_at(uint64_t address)
{
    struct mapping *found = mapping_at(address);
    return found && found->kind == MAPPING_ALLOCATION && found->range.start == address ? found : NULL;
}

void mapping_check_idle(const struct mapping *mapping)
{
    for (size_t i = 0; i < mapping->users.count; i++) {
        if (!moment_is_seen(mapping->users.items[i])) {
            report_race("the memory at 0x%" PRIx64 " goes while work of stream %" PRIu64 " may still use it",
                        mapping->range.start, mapping->users.items[i].timeline->stream_id);
            return;
        }
    }
}

void mapping_end(struct mapping *mapping)
{
    ranges_remove(&mappings, &mapping->range);
    if (mapping->kind == MAPPING_ALLOCATION && is_device_address(mapping->range.start))
        addresses_free(mapping->range.start);
    physical_release(mapping->physical);
    free(mapping->users.items);
    free(mapping);
}

void memory_end_with(struct context *context)
{
    uint64_t position = 0;
    for (struct mapping *mapping; (mapping = ranges_from(&mappings, position));) {
        position = mapping->range.end;
        if (mapping->context == context && !mapping->freed)
            mapping_end(mapping);
    }
}
