"""cuDF's spilling, for every library on a pool.

cuDF spills from an adaptor that it puts on RMM's current resource, which an allocation by CuPy, PyTorch or
Numba never passes through. So the pool itself asks cuDF to spill, in place of a refusal.
"""

from __future__ import annotations

import sys
import threading
from typing import Any
from weakref import WeakSet

from ._after_cudf import after_cudf
from ._core import Core

_SPILL_MODULE = "cudf.core.buffer.spill_manager"
_PATIENCE_S = 5.0  # the thread that is spilling may be running a finalizer that needs this one

_waiting_for_cudf: WeakSet[Core] = WeakSet()
_turn = threading.RLock()
_spills = 0  # how many times cuDF has spilled for us; guarded by _turn


class _ThisThread(threading.local):
    spills_seen = 0


_this_thread = _ThisThread()


def spill_for(core: Core) -> None:
    """From the time that cuDF is imported, it spills when this pool is out of memory."""
    if core.backing != "pinned" and core.spiller is None:  # spilling frees device memory only
        _waiting_for_cudf.add(core)
        after_cudf("spilling", _give_spillers)


def with_cudfs_adaptor(resource: Any, device: int) -> Any:
    """The resource, under cuDF's adaptor if the device's present one is: cuDF adds that only once."""
    manager = _manager()
    if manager is None or not _has_adaptor(_resource_stack(device)):
        return resource
    return sys.modules["rmm"].mr.FailureCallbackResourceAdaptor(resource, manager._out_of_memory_handle)


def _give_spillers() -> None:
    while _waiting_for_cudf:
        try:
            core = _waiting_for_cudf.pop()
        except KeyError:  # another thread or the collector took the last
            return
        # C code may have given a default pool its handler, which is replaced only if spilling is on.
        if core.owned or sys.modules["cudf"].get_option("spill"):
            core.set_spiller(_spill)


def _manager() -> Any:
    """cuDF's spill manager, or None. Its get_global_manager() would settle for good whether there is one."""
    return getattr(sys.modules.get(_SPILL_MODULE), "_global_manager", None)


def _resource_stack(device: int) -> list[Any]:
    top = sys.modules["rmm"].mr.get_per_device_resource(device)
    return list(sys.modules[_SPILL_MODULE].get_rmm_memory_resource_stack(top))


def _has_adaptor(stack: list[Any]) -> bool:
    return any(isinstance(layer, sys.modules["rmm"].mr.FailureCallbackResourceAdaptor) for layer in stack)


def _could_make_room(core: Core, nbytes: int) -> bool:
    stack = _resource_stack(core.device)
    if not (sys.modules["cudf"].get_option("spill_on_demand") or _has_adaptor(stack)):
        return False
    if getattr(stack[-1], "_core", None) is core:
        return True
    # cuDF's columns lie outside this pool, so spilling them helps on a full device but not at the limit.
    stats = core.stats()
    return not stats.limit_bytes or bool(stats.mapped_bytes + nbytes <= stats.limit_bytes)


def _spill(core: Core, nbytes: int) -> bool:
    """Whether to try again: true if this thread or another has spilled since this one last tried."""
    global _spills
    manager = _manager()
    if manager is None or not _could_make_room(core, nbytes):
        return False
    # cuDF skips a buffer that another thread is spilling, so without turns it could find nothing to spill
    # just before there is room.
    has_turn = _turn.acquire(timeout=_PATIENCE_S)
    try:
        if manager.spill_device_memory(nbytes=nbytes) > 0:
            _spills += 1
        seen, _this_thread.spills_seen = _this_thread.spills_seen, _spills
        return seen != _spills
    finally:
        if has_turn:
            _turn.release()
