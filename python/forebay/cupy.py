"""CuPy's allocator: on CuPy's current stream, and back to the stream that allocated, from any thread."""

from __future__ import annotations

from typing import Any

import cupy
from cupy.cuda import get_current_stream

from ._core import Core
from ._errors import OutOfMemoryError
from ._pool import Pool
from ._streams import ORIGIN


class Allocator:
    """For cupy.cuda.set_allocator or using_allocator. Other devices get pool.on_device(n)."""

    def __init__(self, pool: Pool) -> None:
        blocks = _Blocks(pool._core)
        self._malloc = cupy.cuda.PythonFunctionAllocator(blocks.alloc, blocks.free).malloc

    def __call__(self, nbytes: int) -> Any:
        return self._malloc(nbytes)

    def check(self) -> None:
        """It is never too late for CuPy: older arrays go back to where they came from."""

    def install(self) -> None:
        cupy.cuda.set_allocator(self._malloc)
        own_pool = cupy.get_default_memory_pool()
        if own_pool.free_bytes():
            own_pool.free_all_blocks()


class _Blocks:
    """Each array refers to free, which keeps the pool alive."""

    def __init__(self, core: Core) -> None:
        self._first = core
        self._cores = {core.device: core}

    def alloc(self, nbytes: int, device: int) -> int:
        core = self._cores.get(device) or self._cores.setdefault(device, self._first.on_device(device))
        try:
            return core.alloc_or_collect(nbytes, get_current_stream(device).ptr)
        except OutOfMemoryError as error:
            stats = core.stats()
            raise cupy.cuda.memory.OutOfMemoryError(nbytes, stats.live_bytes, stats.limit_bytes) from error

    def free(self, ptr: int, device: int, origin: int = ORIGIN) -> None:
        self._cores[device].release(ptr, origin)
