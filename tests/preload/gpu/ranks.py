"""MPI ranks on one GPU. Each in turn takes 30% of it, so they fit only if freed memory goes back; then each
reads its neighbour's buffer by IPC."""

import ctypes
from ctypes import byref, c_size_t, c_uint64

from mpi4py import MPI

BLOCK_BYTES = 64 * 2**20
BUFFER_BYTES = 3_000_000

cuda = ctypes.CDLL("libcuda.so.1")
world = MPI.COMM_WORLD


class Handle(ctypes.Structure):
    _fields_ = (("opaque", ctypes.c_ubyte * 64),)


def call(name, *arguments):
    result = getattr(cuda, name)(*arguments)
    if result:
        print(f"rank {world.rank}: {name} gave {result}", flush=True)
        world.Abort(1)


def allocate(size):
    block = c_uint64()
    call("cuMemAlloc_v2", byref(block), c_size_t(size))
    return block


def take_turns():
    total = c_size_t()
    call("cuDeviceTotalMem_v2", byref(total), 0)
    for turn in range(world.size):
        if turn == world.rank:
            blocks = [allocate(BLOCK_BYTES) for _ in range(int(0.3 * total.value) // BLOCK_BYTES)]
            for block in blocks:
                call("cuMemFree_v2", block)
        world.Barrier()


def exchange(step):
    call("cuMemFree_v2", allocate(BUFFER_BYTES + 1000))  # so that the exported block is a used one
    own, handle, theirs = allocate(BUFFER_BYTES), Handle(), c_uint64()
    call("cuMemsetD8_v2", own, 10 * step + world.rank, c_size_t(BUFFER_BYTES))
    call("cuCtxSynchronize")
    call("cuIpcGetMemHandle", byref(handle), own)
    handles = world.allgather(bytes(handle))
    call("cuIpcOpenMemHandle_v2", byref(theirs), Handle.from_buffer_copy(handles[world.rank - 1]), 1)
    copy = ctypes.create_string_buffer(BUFFER_BYTES)
    call("cuMemcpyDtoH_v2", copy, theirs, c_size_t(BUFFER_BYTES))
    call("cuIpcCloseMemHandle", theirs)
    seen = world.allgather(sorted(set(copy.raw)))
    call("cuMemFree_v2", own)
    if world.rank == 0:
        print(seen)


context = ctypes.c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", byref(context), 0)
call("cuCtxSetCurrent", context)
take_turns()
for step in range(3):
    exchange(step)
