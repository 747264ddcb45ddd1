"""CuPy's allocator: on CuPy's current stream, and back to the stream that allocated, from any thread."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import cupy
from cupy.cuda import get_current_stream

from . import _abi, _driver
from ._abi import HOOK_ALIGNMENT, address_of, bridge
from ._after_cudf import after_cudf
from ._arguments import byte_count
from ._collect import alloc_for_hook, collect_and_retry, hook_size
from ._core import Core, refusal
from ._errors import OutOfMemoryError
from ._pool import Pool
from ._spilling import spill_for


class Allocator:
    """For cupy.cuda.set_allocator or using_allocator. Other devices get pool.on_device(n)."""

    def __init__(self, pool: Pool) -> None:
        core = pool._lazy_core
        core.serve_peers()
        spill_for(core)
        pool_addresses: dict[int, int] = {}
        self._malloc = bridge.forebay_python_bind_cupy(
            (  # in the order of `enum part` in native/cupy.c
                pool_addresses,
                partial(_alloc_slowly, core, pool_addresses),
                cupy.cuda.get_device_id,
                get_current_stream,
                sys.intern("ptr"),
                cupy.cuda.memory.CFunctionAllocatorMemory,
                cupy.cuda.MemoryPointer,
                address_of(bridge.forebay_python_cupy_hand_over),
                address_of(bridge.forebay_python_cupy_free),
                0,
            )
        )

    def __call__(self, nbytes: int) -> Any:
        return self._malloc(nbytes)

    def check(self) -> None:
        """It is never too late for CuPy: older arrays go back to where they came from."""

    def install(self) -> None:
        set_allocator = partial(cupy.cuda.set_allocator, self._malloc)
        set_allocator()
        after_cudf("CuPy's allocator", set_allocator)
        own_pool = cupy.get_default_memory_pool()
        if _driver.is_initialised() and own_pool.free_bytes():  # free_bytes would initialise the driver
            own_pool.free_all_blocks()


def _alloc_slowly(first: Core, pool_addresses: dict[int, int], nbytes: int, device: int, status: int) -> int:
    """Makes the first allocation on a device, or follows one that has failed with that status."""
    failures = [refusal(_abi.failure(status))] if status else []  # before any call can replace the message
    size, stream = byte_count("size", nbytes), get_current_stream(device).ptr
    core = first.on_device(device).start()
    pool_addresses[device] = core.address
    try:
        if failures:
            return collect_and_retry(failures.pop(), core, hook_size(size), stream, HOOK_ALIGNMENT)
        return alloc_for_hook(core, size, stream)
    except OutOfMemoryError as error:
        stats = core.stats()
        raise cupy.cuda.memory.OutOfMemoryError(nbytes, stats.live_bytes, stats.limit_bytes) from error
