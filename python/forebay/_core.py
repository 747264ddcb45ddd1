"""The C pool, destroyed with the last reference to it.

A Pool, its buffers, the hooks and each call in progress hold one, so closing a Pool on one thread cannot
pull the C pool from under another.
"""

from __future__ import annotations

import atexit
import gc
import logging
import os
import sys
import threading
from collections.abc import Callable
from ctypes import c_void_p, sizeof
from typing import Any
from weakref import WeakValueDictionary

from . import _abi
from ._abi import Status, bridge, c
from ._errors import Error, OutOfMemoryError
from ._streams import ALL_STREAMS, LEGACY

OutOfMemoryCallback = Callable[[int, int], bool | None]

_OUT_OF_MEMORY = (Status.OUT_OF_MEMORY, Status.FENCE_FORBIDDEN)
_with_callbacks: WeakValueDictionary[int, Core] = WeakValueDictionary()
_default_cores: dict[int, Core] = {}
_raised_in_callback = threading.local()


class Core:
    _as_parameter_: int | None = None  # what ctypes passes for this object
    _owned = False

    def __init__(self, address: int, options: str, *, owned: bool) -> None:
        self._as_parameter_ = self.address = address
        self._owned = owned
        self.options = options
        # alloc gives the address or the status negated, and free gives the status.
        self.alloc: Callable[[int, int], int] = bridge.forebay_python_bind_alloc(address)
        self.free: Callable[[int, int], int] = bridge.forebay_python_bind_free(address)
        stats = self.stats()
        self.device: int = stats.device
        self.backing: str = _abi.BACKINGS[stats.backing]
        self.callback: OutOfMemoryCallback | None = None
        self._siblings: dict[int, Core] = {}
        self._siblings_lock = threading.RLock()

    @staticmethod
    def create(options: str) -> Core:
        made = c_void_p()
        c.forebay_pool_create(os.fsencode(options), made)
        return Core(made.value or 0, options, owned=True)

    @staticmethod
    def default(device: int) -> Core:
        found = c_void_p()
        c.forebay_default_pool(device, found)
        address = found.value or 0
        return _default_cores.get(address) or _default_cores.setdefault(
            address, Core(address, "", owned=False)
        )

    def on_device(self, device: int) -> Core:
        """This pool, or one with its options and callback on another device, made on first use."""
        if device == self.device:
            return self
        if not self._owned:
            return Core.default(device)
        with self._siblings_lock:
            if device not in self._siblings:
                sibling = Core.create(f"{self.options},device={device}")
                sibling.set_callback(self.callback)
                self._siblings[device] = sibling
            return self._siblings[device]

    def stats(self) -> _abi.Stats:
        stats = _abi.Stats(size=sizeof(_abi.Stats))
        c.forebay_pool_stats(self, stats)
        return stats

    def set_callback(self, callback: OutOfMemoryCallback | None) -> None:
        if callback is None and self.callback is None:
            return  # a default pool may have a handler that was set from C
        self.callback = callback
        _with_callbacks[self.address] = self
        c.forebay_pool_set_oom_handler(self, _abi.OomHandler() if callback is None else _handler, None)

    def alloc_or_collect(self, nbytes: int, stream: int) -> int:
        """For the hooks of libraries whose arrays get caught in reference cycles."""
        ptr = self.alloc(nbytes, stream)
        if ptr < 0 and -ptr in _OUT_OF_MEMORY:
            gc.collect()
            ptr = self.alloc(nbytes, stream)
        if ptr < 0:
            raise refusal(_abi.failure(-ptr))
        return ptr

    def alloc_slowly(self, call: Any, *arguments: int) -> int:
        """Makes one of the allocation calls that go through ctypes."""
        ptr = c_void_p()
        try:
            call(self, *arguments, ptr)
        except OutOfMemoryError as error:
            raise refusal(error) from error.__cause__
        return ptr.value or 0

    def release(self, ptr: int, stream: int) -> None:
        status = self.free(ptr, stream)
        if status:
            self.check_free(status)

    def check_free(self, status: int, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        """What a forked child or a device reset has taken away needs no free."""
        if not exiting() and status not in (Status.SHUTDOWN, Status.CONTEXT_LOST):
            raise _abi.failure(status)

    def require_frees_on_all_streams(self) -> None:
        """Raises unless the pool's options allow ALL_STREAMS."""
        ptr = self.alloc_or_collect(1, LEGACY)
        try:
            self.release(ptr, ALL_STREAMS)
        except Error:
            self.release(ptr, LEGACY)
            raise

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit a destroy would wait for the GPU, and C++ libraries may still hold the pool.
        if self._owned and not exiting():
            address, self._as_parameter_ = self._as_parameter_, None
            c.forebay_pool_destroy(address)


def refusal(error: Error) -> BaseException:
    """What to raise for a failed allocation: the error, joined to whatever the callback raised."""
    cause: BaseException | None = vars(_raised_in_callback).pop("exception", None)
    if cause is not None and not isinstance(cause, Exception):
        return cause  # KeyboardInterrupt and SystemExit
    if cause is not None and isinstance(error, OutOfMemoryError):
        error.__cause__ = cause
    return error


def _on_out_of_memory(address: int, nbytes: int, attempt: int, _user: object) -> int:
    vars(_raised_in_callback).clear()
    core = _with_callbacks.get(address)
    callback = core.callback if core else None
    try:
        return bool(callback and callback(nbytes, attempt))
    except BaseException as exception:
        # It cannot pass through C, and a native hook has no exception of Python's to join it to.
        logging.getLogger("forebay").exception("the out-of-memory callback failed")
        _raised_in_callback.exception = exception
        return False


_handler = _abi.OomHandler(_on_out_of_memory)


@atexit.register
def _remove_callbacks() -> None:
    """Native threads may allocate after the interpreter has gone."""
    for core in list(_with_callbacks.values()):
        try:
            core.set_callback(None)
        except Error:  # a forked child, whose pool never calls it
            continue
