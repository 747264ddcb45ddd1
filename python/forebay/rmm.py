"""Memory resources for RMM and cuDF. Importing this module the first time compiles the native one."""

from __future__ import annotations

import ctypes
import importlib
import itertools
import warnings
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import rmm

from . import _abi, _driver, _rmm_build
from ._after_cudf import after_cudf
from ._build import BuildError
from ._core import Core, OutOfMemoryCallback, refusal
from ._install import choose_pool
from ._pool import Pool
from ._spilling import spill_for, with_cudfs_adaptor
from ._streams import stream_handle

_OLDEST_RMM = (25, 12)

if tuple(map(int, rmm.__version__.split(".")[:2])) < _OLDEST_RMM:
    raise ImportError(
        f"forebay needs RMM {_OLDEST_RMM[0]}.{_OLDEST_RMM[1]} or later, and this is RMM {rmm.__version__}"
    )

_native_resources: WeakKeyDictionary[Core, int] = WeakKeyDictionary()
_cores_by_key: WeakValueDictionary[int, Core] = WeakValueDictionary()
_keys = itertools.count()


def _start_pool(key: int) -> int | None:
    try:
        return _cores_by_key[key].start().address
    except BaseException:  # ctypes would leave the result undefined
        return None  # the native caller reports forebay_last_error()


_start_pool_from_c = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(_start_pool)


class _Native(rmm.mr.DeviceMemoryResource):  # type: ignore[misc]
    def __init__(self, core: Core) -> None:
        if core not in _native_resources:
            key = next(_keys)
            _cores_by_key[key] = core
            start = _abi.address_of(_start_pool_from_c)
            _native_resources[core] = _module.new_resource(core.address, start, key)
        _module.attach_resource(self, _native_resources[core])


class _Callbacks(rmm.mr.CallbackMemoryResource):  # type: ignore[misc]
    def __init__(self, core: Core) -> None:
        def allocate(nbytes: int, stream: Any) -> int:
            ptr = core.start().alloc(nbytes, stream_handle(stream))
            if ptr < 0:
                raise refusal(_abi.failure(-ptr))  # RMM turns a MemoryError into rmm::out_of_memory
            return ptr

        def deallocate(ptr: int, _nbytes: int, stream: Any) -> None:
            core.start().release(ptr, stream.__cuda_stream__()[1])

        super().__init__(allocate, deallocate)


try:
    _module = _rmm_build.load()
    _Base: Any = _Native
    _why_not_native = None
except BuildError as _error:
    _Base = _Callbacks
    _why_not_native = str(_error)


class MemoryResource(_Base):  # type: ignore[misc]
    """An rmm.mr.DeviceMemoryResource for one device: MemoryResource(pool), or MemoryResource(limit="8GiB").

    Without a pool it chooses one as forebay.install does, for the current device unless `device` is given.
    `native` is true when no Python runs for an allocation. Otherwise it is a callback resource, and warns.
    """

    native = _why_not_native is None

    def __init__(
        self,
        pool: Pool | None = None,
        *,
        on_out_of_memory: OutOfMemoryCallback | None = None,
        **options: object,
    ) -> None:
        if not self.native:
            message = f"forebay serves RMM through Python callbacks, which are slower: {_why_not_native}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        chosen = choose_pool(pool, options)
        device = _driver.current_device() if pool is None and options.get("device") is None else None
        if device is not None:
            chosen = chosen.on_device(device)
        if on_out_of_memory is not None:
            chosen.on_out_of_memory = on_out_of_memory
        self._core = chosen._lazy_core
        self._core.serve_peers()
        spill_for(self._core)
        super().__init__(self._core)

    @property
    def pool(self) -> Pool:
        """Its pool. Closing the object that this returns does not take the pool from the resource."""
        return Pool._around(self._core)

    def check(self) -> None:
        """It is never too late for RMM: older buffers go back to the resource that they came from."""

    def install(self) -> None:
        """Makes it the resource of its device, for Python and for C++."""
        device = self._core.device
        resource = with_cudfs_adaptor(self, device)
        rmm.mr.set_per_device_resource(device, resource)
        _ever_installed.append(resource)
        after_cudf("Numba on RMM", lambda: importlib.import_module("forebay._numba_rmm").install())


_ever_installed: list[Any] = []  # buffers made in C++ refer to their resource but do not own it
