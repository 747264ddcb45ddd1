"""Memory resources for RMM and cuDF. Importing this module the first time compiles the native one."""

from __future__ import annotations

import warnings
from typing import Any

import rmm

from . import _abi, _rmm_build
from ._core import Core, refusal
from ._pool import Pool
from ._streams import stream_handle


class _Callbacks(rmm.mr.CallbackMemoryResource):  # type: ignore[misc]
    def __init__(self, core: Core) -> None:
        def allocate(nbytes: int, stream: Any) -> int:
            ptr = core.alloc(nbytes, stream_handle(stream))
            if ptr < 0:
                raise refusal(_abi.failure(-ptr))  # RMM turns a MemoryError into rmm::out_of_memory
            return ptr

        def deallocate(ptr: int, _nbytes: int, stream: Any) -> None:
            core.release(ptr, stream.__cuda_stream__()[1])

        super().__init__(allocate, deallocate)


try:
    _Base: Any = _rmm_build.load().Resource
    _why_not_native = None
except _rmm_build.BuildError as _error:
    _Base = _Callbacks
    _why_not_native = str(_error)


class MemoryResource(_Base):  # type: ignore[misc]
    """An rmm.mr.DeviceMemoryResource for the pool's device.

    `native` is true when no Python runs for an allocation. Otherwise it is a callback resource, and warns.
    """

    native = _why_not_native is None

    def __init__(self, pool: Pool) -> None:
        if not self.native:
            message = f"forebay serves RMM through Python callbacks, which are slower: {_why_not_native}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._core = pool._core
        super().__init__(self._core)

    def check(self) -> None:
        """It is never too late for RMM: older buffers go back to the resource that they came from."""

    def install(self) -> None:
        """Makes it the resource of its device, for Python and for C++."""
        rmm.mr.set_per_device_resource(self._core.device, self)
        _ever_installed.append(self)


_ever_installed: list[MemoryResource] = []  # buffers made in C++ refer to their resource but do not own it
