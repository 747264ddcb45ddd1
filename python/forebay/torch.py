"""PyTorch's allocator. Importing this module the first time compiles it against the installed PyTorch."""

from __future__ import annotations

import ctypes
import warnings
from contextlib import suppress
from ctypes import c_int, c_void_p
from pathlib import Path

import torch

from . import _torch_build, _torch_pluggable
from ._abi import LIBRARY_DIR
from ._build import BuildError
from ._core import Core
from ._errors import Error, TooLateError
from ._pool import Pool
from ._spilling import spill_for

_hook = ctypes.CDLL(str(LIBRARY_DIR / "libforebay_torch.so"))


def _load() -> ctypes.CDLL:
    if torch.version.cuda is None:
        raise BuildError("this PyTorch has no CUDA")
    if torch.cuda.get_allocator_backend() != "native":
        raise BuildError("PYTORCH_CUDA_ALLOC_CONF names a backend other than native")
    recipe = _torch_build.recipe(Path(torch.__file__).parent, torch.__version__, torch.version.git_version)
    return ctypes.CDLL(str(recipe.result()))


try:
    _compiled = _load()
    _why_not_compiled = None
except (BuildError, OSError) as _error:
    _why_not_compiled = str(_error)

_installed: Core | None = None  # PyTorch never gives it back
_in_use: list[Core] = []  # the pools of the devices that PyTorch can allocate on so far


class Allocator:
    """Allocator(pool).install(), before PyTorch first uses CUDA. Other devices get pool.on_device(n).

    `complete` is false when it could not be compiled. PyTorch then loses some features, and install warns.
    """

    complete = _why_not_compiled is None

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
        warning = (
            f"forebay serves PyTorch through a pluggable allocator, which lacks {_torch_pluggable.MISSING}. "
            f"Its own allocator was not compiled: {_why_not_compiled}"
        )
        if not self.complete:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        c10 = ctypes.CDLL("libc10_cuda.so")  # importing PyTorch has loaded it
        _hook.forebay_torch_start.argtypes = (c_void_p, c_int, _PoolOfDevice, c_void_p)
        address = self._core.address  # if it is 0, the first allocation makes the pool
        _hook.forebay_torch_start(address, self._core.device, _pool_of_device, c10._handle)
        if self.complete:
            _compiled.forebay_torch_become_allocator()
        else:
            _torch_pluggable.install(_hook, warning)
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
