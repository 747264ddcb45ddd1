/* The address space. Device addresses come from a stretch that Linux and the sanitizers hand to no program.
 * They are not mapped on the host, so terabytes cost nothing and a host access faults, as it does in CUDA.
 *
 * A request gets the lowest place that fits. So a freed address is soon reused, as in CUDA, and the answer
 * depends only on what is in use now: a pool gets the same addresses whichever pools came before it. */
#include "sim/holes.h"
#include "sim/memory.h"

#include <inttypes.h>

#define FIRST_ADDRESS ((uint64_t)0x11 << 40)
#define END_ADDRESS (FIRST_ADDRESS + ADDRESS_SPACE_MIB * MIB)

enum { ALLOCATION_ALIGNMENT = 512 };

struct reservation {
    struct range range;
    bool for_pages;
};

struct ranges mappings;
static struct ranges reservations;
static struct holes holes;
static uint64_t used_bytes; /* by all reservations */
static uint64_t newest_id;

bool is_device_address(uint64_t address)
{
    return address >= FIRST_ADDRESS && address < END_ADDRESS;
}

uint64_t addresses_reserve(uint64_t bytes, uint64_t alignment, bool for_pages)
{
    if (bytes > excess(setting(FOREBAY_SIM_ADDRESS_MIB) * MIB, used_bytes) || alignment > END_ADDRESS)
        return 0;
    if (!holes.root && !reservations.root) /* the first call */
        holes_add(&holes, FIRST_ADDRESS, END_ADDRESS);
    bytes = round_up(bytes, ALLOCATION_ALIGNMENT);
    uint64_t start = holes_take(&holes, bytes, alignment);
    if (!start)
        return 0;
    used_bytes += bytes;
    struct reservation *made = NEW(struct reservation);
    *made = (struct reservation){{.start = start, .end = start + bytes}, for_pages};
    ranges_insert(&reservations, &made->range);
    return start;
}

void addresses_free(uint64_t start)
{
    struct range *reservation = ranges_at(&reservations, start);
    ranges_remove(&reservations, reservation);
    holes_add(&holes, reservation->start, reservation->end);
    used_bytes -= reservation->end - reservation->start;
    free(reservation);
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
