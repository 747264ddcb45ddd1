"""PyTorch's allocator. Its functions are native: no Python runs for an allocation."""

from __future__ import annotations

import ctypes
from contextlib import suppress
from ctypes import c_int, c_void_p

import torch

from ._abi import LIBRARY_DIR
from ._core import Core
from ._errors import Error, TooLateError
from ._pool import Pool
from ._spilling import spill_for

_LIBRARY = str(LIBRARY_DIR / "libforebay_torch.so")
_SETTERS = {
    "set_record_stream_fn": "forebay_torch_record_stream",
    "set_reset_fn": "forebay_torch_empty_cache",
    "set_memory_fraction_fn": "forebay_torch_set_memory_fraction",
    "set_begin_allocate_to_pool": "forebay_torch_begin_capture",
    "set_end_allocate_to_pool_fn": "forebay_torch_end_capture",
}

_installed: Core | None = None  # PyTorch never gives it back
_in_use: list[Core] = []  # the pools of the devices that PyTorch can allocate on so far


class Allocator:
    """Allocator(pool).install(), before PyTorch first uses CUDA. Other devices get pool.on_device(n)."""

    def __init__(self, pool: Pool) -> None:
        self._core = pool._lazy_core

    def check(self) -> None:
        if _installed is not None:
            if _installed is not self._core:
                raise TooLateError("PyTorch already allocates from another forebay pool, and cannot change")
        elif torch.version.cuda is None:
            raise Error(f"PyTorch {torch.__version__} was built without CUDA")
        elif torch.cuda.is_initialized():
            raise TooLateError("PyTorch has already used CUDA; install forebay before its first CUDA call")
        elif torch.cuda.get_allocator_backend() == "pluggable":
            raise TooLateError("PyTorch has already been given another allocator, and cannot change")

    def install(self) -> None:
        global _installed
        self.check()
        if _installed is not None:
            return
        native = ctypes.CDLL(_LIBRARY)
        c10 = ctypes.CDLL("libc10_cuda.so")  # importing PyTorch has loaded it
        native.forebay_torch_start.restype = None
        native.forebay_torch_start.argtypes = (c_void_p, c_int, _PoolOfDevice, c_void_p)
        address = self._core.address  # if it is 0, the first allocation makes the pool
        native.forebay_torch_start(address, self._core.device, _pool_of_device, c10._handle)

        allocator = torch.cuda.memory.CUDAPluggableAllocator(
            _LIBRARY, "forebay_torch_alloc", "forebay_torch_free"
        )
        for setter, function in _SETTERS.items():
            getattr(allocator.allocator(), setter)(ctypes.cast(native[function], c_void_p).value)
        torch.cuda.memory.change_current_allocator(allocator)
        _installed = self._core
        if address:
            _in_use.append(self._core)
        spill_for(self._core)


def _first_use_of(device: int) -> int | None:
    assert _installed is not None
    try:
        core = _installed.on_device(device).start()
    except BaseException:  # ctypes would leave the result undefined
        return None  # the native caller reports forebay_last_error()
    # PyTorch turns on peer access for its copies by a call that does not cover mapped pages.
    for other in [other for other in _in_use if other is not core]:
        for owner, peer in ((core, other), (other, core)):
            with suppress(Error):  # not every pair of devices can
                Pool._around(owner).set_access(peer.device)
    _in_use.append(core)
    return core.address


_PoolOfDevice = ctypes.CFUNCTYPE(c_void_p, c_int)
_pool_of_device = _PoolOfDevice(_first_use_of)
