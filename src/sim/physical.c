/* Physical memory, and how much of it each device has left. */
#include "sim/memory.h"

#include <sys/mman.h>
#include <unistd.h>

/* Pinned and managed memory are the host's, so a device's size does not bound them. */
#define MOST_HOST_BYTES (256 * GIB)

static uint64_t used_bytes[MOST_DEVICES];
static uint64_t host_bytes;

uint64_t device_free_bytes(CUdevice device)
{
    return excess(setting(FOREBAY_SIM_MEMORY_MIB) * MIB,
                  setting(FOREBAY_SIM_TAKEN_MIB) * MIB + used_bytes[device]);
}

char *map_host_bytes(uint64_t bytes, int file)
{
    int sharing = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_NORESERVE, file, 0);
    return data == MAP_FAILED ? NULL : data;
}

static void set_charge(struct physical *physical, uint64_t bytes)
{
    uint64_t change = bytes - physical->charged_bytes; /* wraps for a fall */
    physical->charged_bytes = bytes;
    *(physical->kind == MEMORY_DEVICE ? &used_bytes[physical->device] : &host_bytes) += change;
    gauges[physical->kind == MEMORY_PINNED ? FOREBAY_SIM_PINNED_BYTES : FOREBAY_SIM_DEVICE_BYTES] += change;
}

CUresult physical_new(enum memory_kind kind, CUdevice device, uint64_t bytes, struct physical **physical)
{
    if (bytes > (kind == MEMORY_DEVICE ? device_free_bytes(device) : MOST_HOST_BYTES - host_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    bool on_host = kind == MEMORY_PINNED || kind == MEMORY_MANAGED;
    char *data = on_host ? map_host_bytes(bytes, -1) : NULL;
    if (on_host && !data)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct physical *made = NEW(struct physical);
    *made = (struct physical){.references = 1,
                              .kind = kind,
                              .device = device,
                              .bytes = bytes,
                              .data = data,
                              .exposed = kind != MEMORY_DEVICE,
                              .file = -1};
    if (kind != MEMORY_IMPORTED)
        set_charge(made, bytes);
    content_start(made);
    *physical = made;
    return CUDA_SUCCESS;
}

void physical_uncharge(struct physical *physical)
{
    set_charge(physical, 0);
}

void physical_release(struct physical *physical)
{
    if (--physical->references)
        return;
    physical_uncharge(physical);
    content_clear(physical);
    history_clear(&physical->history);
    if (physical->data && !physical->is_registered)
        munmap(physical->data, physical->bytes);
    if (physical->file >= 0)
        close(physical->file);
    free(physical);
}
