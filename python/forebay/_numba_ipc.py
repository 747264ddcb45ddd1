"""Numba's IPC handle for a block of a pool."""

from __future__ import annotations

import ctypes
from typing import Any

from numba import cuda
from numba.cuda.cudadrv import driver as numba_driver

from . import _abi
from ._abi import c
from ._core import Core


class _IpcHandle(cuda.IpcHandle):  # type: ignore[misc]
    """Numba pickles a handle by its field `reserved`, which newer releases of cuda-bindings lack."""

    def __reduce__(self) -> Any:
        chunk = ctypes.string_at(self.handle.getPtr(), _abi.IpcHandle.chunk.size)
        return _new_handle, (None, chunk, self.size, self.source_info, self.offset)


def _new_handle(memory: Any, chunk: bytes, nbytes: int, source: Any, offset_bytes: int) -> Any:
    handle = numba_driver.binding.CUipcMemHandle()
    ctypes.memmove(handle.getPtr(), chunk, len(chunk))
    kind = cuda.IpcHandle if hasattr(handle, "reserved") else _IpcHandle
    return kind(memory, handle, nbytes, source, offset=offset_bytes)


def ipc_handle(core: Core, context: Any, memory: Any) -> Any:
    """Raises an error that names backing=plain if the pool has another."""
    exported = _abi.IpcHandle()
    c.forebay_ipc_export(core, memory.device_ctypes_pointer.value, exported)
    source = context.device.get_device_identity()
    return _new_handle(memory, bytes(exported.chunk), memory.size, source, exported.offset_bytes)
