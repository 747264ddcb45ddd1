"""A kernel that writes late, to any library's memory: early reuse then shows as wrong bytes."""

import pytest

cupy = pytest.importorskip("cupy")
numpy = pytest.importorskip("numpy")

DELAY_NS = 300_000_000
_KERNEL = cupy.RawKernel(
    r"""
    extern "C" __global__ void fill_late(unsigned long long address, unsigned long long bytes,
                                         unsigned long long byte, unsigned long long delay_ns)
    {
        unsigned long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        while (now - start < delay_ns);
        for (unsigned long long i = threadIdx.x * 1024ull; i < bytes; i += blockDim.x * 1024ull)
            ((unsigned char *)address)[i] = byte;
    }
    """,
    "fill_late",
)


def fill_late(ptr, nbytes, byte, delay_ns=DELAY_NS):
    """On CuPy's current stream. It writes the first byte of each KiB."""
    _KERNEL((1,), (256,), tuple(map(cupy.uint64, (int(ptr), nbytes, byte, delay_ns))))


def load():
    """Loading a kernel may wait for the GPU, which would hide a missing order."""
    fill_late(0, 0, 0, 0)
    cupy.cuda.runtime.deviceSynchronize()


def bytes_seen(ptr, nbytes):
    """The values among those that fill_late writes, once all work has ended."""
    cupy.cuda.runtime.deviceSynchronize()
    host = numpy.empty(nbytes, "u1")
    cupy.cuda.runtime.memcpy(host.ctypes.data, int(ptr), nbytes, cupy.cuda.runtime.memcpyDeviceToHost)
    return set(host[::1024].tolist())
