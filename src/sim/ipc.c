/* Legacy IPC. An exported allocation moves into a memory file, which the importer opens through /proc. The
 * two processes share its bytes; each checks the order of its own work only. */
#include "sim/memory.h"
#include "sim/stream.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct ticket {
    int process, file;
    uint64_t inode; /* tells this file from a later one with its number */
    uint64_t id, bytes;
};

static_assert(sizeof(struct ticket) <= sizeof(CUipcMemHandle), "a ticket travels in a handle");

static CUresult move_to_file(const struct mapping *mapping)
{
    struct physical *physical = mapping->physical;
    int file = memfd_create("forebay-sim", MFD_CLOEXEC);
    if (file < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    char *data = ftruncate(file, (off_t)physical->bytes) ? NULL : map_host_bytes(physical->bytes, file);
    if (!data) {
        close(file);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    content_expose(mapping, data);
    physical->file = file;
    return CUDA_SUCCESS;
}

/* As in CUDA, a pointer inside an allocation gets the whole allocation's handle. */
CUresult sim_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr ptr)
{
    const struct mapping *mapping = mapping_at(ptr);
    struct stat status;
    TRY(valid(handle && mapping && mapping->context && mapping->physical->kind == MEMORY_DEVICE));
    if (mapping->physical->file < 0)
        TRY(move_to_file(mapping));
    if (fstat(mapping->physical->file, &status))
        return CUDA_ERROR_OPERATING_SYSTEM;
    struct ticket ticket = {getpid(), mapping->physical->file, status.st_ino, mapping->id,
                            mapping->range.end - mapping->range.start};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &ticket, sizeof ticket);
    return CUDA_SUCCESS;
}

static struct mapping *find_import(const struct ticket *ticket)
{
    struct mapping *mapping = ranges_from(&mappings, 0);
    while (mapping && (mapping->exporter_process != ticket->process || mapping->exporter_id != ticket->id ||
                       mapping->context != current_context()))
        mapping = ranges_from(&mappings, mapping->range.end);
    return mapping;
}

static char *map_exported(const struct ticket *ticket)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ticket->process, ticket->file);
    if (stat(path, &status) || status.st_ino != ticket->inode || (uint64_t)status.st_size < ticket->bytes)
        return NULL;
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return NULL;
    char *data = map_host_bytes(ticket->bytes, file);
    close(file);
    return data;
}

static CUresult import(const struct ticket *ticket, struct mapping **mapping)
{
    struct physical *physical = NULL;
    TRY(physical_new(MEMORY_IMPORTED, current_context()->device, ticket->bytes, &physical));
    physical->data = map_exported(ticket);
    if (!physical->data) {
        physical_release(physical);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    TRY(mapping_place(physical, ticket->bytes, mapping));
    (*mapping)->context = current_context();
    (*mapping)->exporter_process = ticket->process;
    (*mapping)->exporter_id = ticket->id;
    return CUDA_SUCCESS;
}

CUresult sim_cuIpcOpenMemHandle(CUdeviceptr *ptr, CUipcMemHandle handle, unsigned flags)
{
    struct ticket ticket;
    memcpy(&ticket, &handle, sizeof ticket);
    TRY(valid(ptr && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && ticket.process > 0));
    if (ticket.process == getpid())
        return CUDA_ERROR_INVALID_CONTEXT;
    struct mapping *mapping = find_import(&ticket);
    if (!mapping)
        TRY(import(&ticket, &mapping));
    mapping->opens++;
    *ptr = mapping->range.start;
    return CUDA_SUCCESS;
}

CUresult sim_cuIpcCloseMemHandle(CUdeviceptr ptr)
{
    struct mapping *mapping = allocation_at(ptr);
    TRY(valid(mapping && mapping->opens));
    if (--mapping->opens)
        return CUDA_SUCCESS;
    context_drain(mapping->context);
    mapping = allocation_at(ptr);
    if (mapping && mapping->physical->kind == MEMORY_IMPORTED && !mapping->opens)
        mapping_end(mapping);
    return CUDA_SUCCESS;
}
