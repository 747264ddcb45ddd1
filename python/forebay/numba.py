"""Numba's external memory manager. Numba names no stream, so blocks are ready at once and freed on all."""

from __future__ import annotations

import ctypes
import weakref
from functools import partial
from typing import Any

from numba import cuda
from numba.cuda.cudadrv import driver as numba_driver

from ._after_cudf import after_cudf
from ._collect import alloc_for_hook
from ._core import Core
from ._errors import Error, TooLateError
from ._install import installed_pool
from ._numba_ipc import ipc_handle
from ._pool import Pool, default_pool
from ._spilling import spill_for
from ._streams import ALL_STREAMS, LEGACY


class MemoryManager(cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """For numba.cuda.set_memory_manager. With no pool it takes the installed one, or else the default."""

    def __init__(self, *, context: Any, pool: Pool | None = None) -> None:
        super().__init__(context=context)
        self._pool = pool
        self._core: Core | None = None

    @property
    def interface_version(self) -> int:
        return 1

    @property
    def core(self) -> Core:
        if self._core is None:
            device = int(self.context.device.id)
            pool = self._pool or installed_pool() or default_pool(device)
            core = pool.on_device(device)._core
            _require_frees_on_all_streams(core)
            core.serve_peers()
            spill_for(core)
            self._core = core
        return self._core

    def initialize(self) -> None:
        """Numba calls it before each use of a context; the pool is found at the first allocation."""

    def memalloc(self, size: int) -> Any:
        core = self.core
        ptr = alloc_for_hook(core, max(size, 1), ALL_STREAMS)
        free = partial(core.release, ptr, ALL_STREAMS)
        return cuda.MemoryPointer(weakref.proxy(self.context), ctypes.c_void_p(ptr), size, finalizer=free)

    def get_memory_info(self) -> Any:
        """The largest block that would fit, and the limit or else the device's total."""
        total = self.core.stats().limit_bytes or int(numba_driver.driver.cuMemGetInfo()[1])
        return cuda.MemoryInfo(free=Pool._around(self.core).largest_fit(), total=total)

    def get_ipc_handle(self, memory: Any) -> Any:
        """Needs backing=plain."""
        return ipc_handle(self.core, self.context, memory)


class Installer:
    """Installer(pool).install(), before Numba first uses CUDA. Other devices get pool.on_device(n)."""

    def __init__(self, pool: Pool) -> None:
        self._pool = Pool._around(pool._lazy_core)

    def check(self) -> None:
        _require_frees_on_all_streams(self._pool._lazy_core)
        for device in numba_driver.driver.list_devices():
            if device.primary_context is not None and not self._serves(device.primary_context.memory_manager):
                raise TooLateError(
                    "Numba has already made its context; install forebay before its first CUDA call"
                )

    def install(self) -> None:
        self.check()
        set_manager = partial(cuda.set_memory_manager, partial(MemoryManager, pool=self._pool))
        set_manager()
        after_cudf("Numba's manager", set_manager)

    def _serves(self, manager: Any) -> bool:
        return isinstance(manager, MemoryManager) and manager.core is self._pool._lazy_core.on_device(
            manager.core.device
        )


def _require_frees_on_all_streams(core: Core) -> None:
    """Raises unless the pool's options allow ALL_STREAMS. It does not start a pool that has not started."""
    need = "Numba's frees must wait for all streams"
    if core.deferred_options is not None:
        if core.deferred_options["fence"] == "never":
            raise Error(f"{need}, which fence=never forbids")
        return
    ptr = alloc_for_hook(core, 1, LEGACY)
    try:
        core.release(ptr, ALL_STREAMS)
    except Error as error:
        core.release(ptr, LEGACY)
        raise Error(f"{need}: {error}") from error


_numba_memory_manager = MemoryManager  # for NUMBA_CUDA_MEMORY_MANAGER=forebay.numba
