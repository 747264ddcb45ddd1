"""Allocation that collects garbage before it gives up, for libraries whose arrays get caught in cycles.

gc.collect() does nothing while another thread is collecting, and other threads can take what a collection
frees. So refused threads take turns, and each makes sure that a collection of its own has run.
"""

from __future__ import annotations

import gc
import threading
import time

from . import _abi
from ._abi import HOOK_ALIGNMENT, SIZE_MAX
from ._core import Core, refusal
from ._errors import OutOfMemoryError

# The thread that is waited for may be running a finalizer that needs this one, so no wait is endless.
_PATIENCE_S = 5.0
_POLL_S = 0.0005
_MOST_COLLECTIONS = 8

_turn = threading.Lock()


class _ThisThread(threading.local):
    retrying = False


_this_thread = _ThisThread()


def hook_size(nbytes: int) -> int:
    return min(-(-nbytes // HOOK_ALIGNMENT) * HOOK_ALIGNMENT, SIZE_MAX)


def alloc_for_hook(core: Core, nbytes: int, stream: int) -> int:
    """A block that is aligned and rounded as those of the libraries' own allocators are."""
    return alloc_or_collect(core.start(), hook_size(nbytes), stream, HOOK_ALIGNMENT)


def alloc_or_collect(core: Core, nbytes: int, stream: int, alignment: int = 0) -> int:
    ptr = core.alloc(nbytes, stream, alignment)
    return (
        ptr if ptr >= 0 else collect_and_retry(refusal(_abi.failure(-ptr)), core, nbytes, stream, alignment)
    )


def collect_and_retry(failure: BaseException, core: Core, nbytes: int, stream: int, alignment: int) -> int:
    """The address of the block whose allocation has just failed, if collecting garbage makes room."""
    try:
        if not isinstance(failure, OutOfMemoryError) or _this_thread.retrying:
            raise failure
    finally:
        del failure  # Its traceback refers to this frame, and the cycle would keep the caller's arrays alive.
    has_turn = _turn.acquire(timeout=_PATIENCE_S)
    try:
        _this_thread.retrying = True
        return _retry(core, nbytes, stream, alignment)
    finally:
        _this_thread.retrying = False
        if has_turn:
            _turn.release()


def _retry(core: Core, nbytes: int, stream: int, alignment: int) -> int:
    collections = 0
    while True:
        allocs = core.stats().allocs
        found_garbage = _collect()
        collections += 1
        ptr = core.alloc(nbytes, stream, alignment)
        if ptr >= 0:
            return ptr
        try:
            raise refusal(_abi.failure(-ptr))
        except OutOfMemoryError:
            # What other threads have allocated meanwhile may be garbage already.
            overtaken = core.stats().allocs != allocs and (found_garbage or collections == 1)
            if not overtaken or collections == _MOST_COLLECTIONS:
                raise


def _collect() -> bool:
    """Runs a full collection on this thread, once any other has ended. True if it found garbage."""
    thread, ran = threading.get_ident(), False

    def note(_phase: str, info: dict[str, int]) -> None:
        nonlocal ran
        ran |= threading.get_ident() == thread and info["generation"] == 2

    deadline = time.monotonic() + _PATIENCE_S
    gc.callbacks.append(note)
    try:
        while True:
            found = gc.collect()
            if ran or time.monotonic() > deadline:
                return found > 0
            time.sleep(_POLL_S)
    finally:
        gc.callbacks.remove(note)
