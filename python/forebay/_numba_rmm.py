"""RMM's memory manager for Numba, which cuDF installs, with IPC handles that know about the pool.

RMM's own asks the driver for a handle and ignores its failure, which it always meets on mapped pages.
"""

from __future__ import annotations

from typing import Any

import rmm
from numba import cuda
from numba.cuda.cudadrv import driver as numba_driver
from rmm.allocators.numba import RMMNumbaManager

from ._abi import c
from ._core import Core
from ._errors import Error
from ._numba_ipc import ipc_handle


class MemoryManager(RMMNumbaManager):  # type: ignore[misc]
    def get_ipc_handle(self, memory: Any) -> Any:
        resource = rmm.mr.get_per_device_resource(int(self.context.device.id))
        while hasattr(resource, "upstream_mr"):
            resource = resource.upstream_mr
        core = getattr(resource, "_core", None)
        if isinstance(core, Core) and _holds(core, memory.device_ctypes_pointer.value):
            return ipc_handle(core, self.context, memory)
        return super().get_ipc_handle(memory)


def _holds(core: Core, ptr: int) -> bool:
    try:
        c.forebay_block_find(core, ptr, None, None)
    except Error:
        return False
    return True


def install() -> None:
    """Leaves any manager but RMM's in place."""
    if getattr(numba_driver, "_memory_manager", None) is RMMNumbaManager:
        cuda.set_memory_manager(MemoryManager)
