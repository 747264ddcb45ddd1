"""The C pool, made at once or on first use, and destroyed with the last reference to it.

A Pool, its buffers, the hooks and each call in progress hold one, so closing a Pool on one thread cannot
pull the C pool from under another.
"""

from __future__ import annotations

import atexit
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable
from ctypes import c_int, c_void_p, sizeof
from weakref import WeakValueDictionary

from . import _abi, _driver
from ._abi import Status, bridge, c
from ._errors import Error, OutOfMemoryError
from ._options import Options, with_peers
from ._streams import Stream

OutOfMemoryCallback = Callable[[int, int], bool | None]

# Each stream takes about half a MiB of device memory, so the threads of a pool share a few for their exports.
_EXPORT_STREAMS = 8

_with_handlers: WeakValueDictionary[int, Core] = WeakValueDictionary()
_default_cores: dict[int, Core] = {}
_raised_in_callback = threading.local()


class Core:
    """Only on_device, serve_peers, set_callback and set_spiller may be called before start()."""

    _any_started = False

    address = 0  # of the C pool; 0 until it is made
    _as_parameter_: int | None = None  # what ctypes passes for this object
    owned = False
    device: int
    backing: str

    # alloc(nbytes, stream, alignment=0) gives the address or the status negated. The others give the status.
    alloc: Callable[..., int]
    free: Callable[[int, int], int]
    _use: Callable[[int, int], int]

    def __init__(self, options: str, *, owned: bool) -> None:
        self.options = options
        self.owned = owned
        self.deferred_options: Options | None = None
        self.callback: OutOfMemoryCallback | None = None
        self.spiller: Callable[[Core, int], bool] | None = None  # tried when the callback does not retry
        self._has_handler = False
        self._serves_peers = False
        self._siblings: dict[int, Core] = {}
        self._export_streams: dict[int, Stream] = {}
        self._lock = threading.RLock()

    @staticmethod
    def create(options: str) -> Core:
        core = Core(options, owned=True)
        core._make(options)
        return core

    @staticmethod
    def create_on_first_use(options: str, *, serves_peers: bool = False) -> Core:
        """Leaves the driver alone if nothing has initialised it, so that a forked child can use CUDA."""
        core = Core(options, owned=True)
        core._serves_peers = serves_peers
        text = with_peers(options) if serves_peers else options
        if Core._any_started or _driver.is_initialised():
            core._make(text)
            return core
        core.deferred_options = checked = Options(text)
        core.device = 0 if checked["device"] == "current" else int(checked["device"])  # no context is current
        core.backing = checked["backing"]
        return core

    @staticmethod
    def default(device: int) -> Core:
        found = c_void_p()
        c.forebay_default_pool(device, found)
        address = found.value or 0
        if address not in _default_cores:
            core = Core("", owned=False)
            core._adopt(address)
            _default_cores.setdefault(address, core)
        return _default_cores[address]

    def start(self) -> Core:
        """Makes the C pool, unless it has been made. After a failure the next call tries again."""
        if not self.address:
            with self._lock:
                if not self.address and self.deferred_options is not None:
                    self._make(f"{self.deferred_options.text},device={self.device}")
        return self

    def _make(self, options: str) -> None:
        made = c_void_p()
        c.forebay_pool_create(os.fsencode(options), made)
        self._adopt(made.value or 0)

    def _adopt(self, address: int) -> None:
        Core._any_started = True
        self._as_parameter_ = address
        self.alloc = bridge.forebay_python_bind_alloc(address)
        self.free = bridge.forebay_python_bind_free(address)
        self._use = bridge.forebay_python_bind_use(address)
        stats = self.stats()
        self.device, self.backing = stats.device, _abi.BACKINGS[stats.backing]
        self._update_handler()
        self.address = address  # last, since other threads take it to mean that the pool is ready

    def on_device(self, device: int) -> Core:
        """This pool, or one with its options and callback on another device, made on first use."""
        if device == self.device:
            return self
        if not self.owned:
            default = Core.default(device)
            if self._serves_peers:
                default.serve_peers()
            return default
        with self._lock:
            if device not in self._siblings:
                sibling = Core.create_on_first_use(
                    f"{self.options},device={device}", serves_peers=self._serves_peers
                )
                sibling.set_callback(self.callback)
                sibling.set_spiller(self.spiller)
                self._siblings[device] = sibling
            return self._siblings[device]

    def serve_peers(self) -> None:
        """For a library that counts on cudaDeviceEnablePeerAccess, which does not cover mapped pages."""
        with self._lock:
            if self._serves_peers:
                return
            self._serves_peers = True
            options = Options(with_peers(self.options))
            if not self.address and self.deferred_options is not None:
                self.deferred_options = Options(f"{self.deferred_options.text},peers={options['peers']}")
            elif self.backing == "virtual" and options["peers"] == "auto":
                self._admit_every_device()
            for sibling in self._siblings.values():
                sibling.serve_peers()

    def _admit_every_device(self) -> None:
        for device in itertools.count():
            try:
                c.forebay_pool_set_access(self, device, True)
            except Error as error:
                if error.status != "FOREBAY_E_UNSUPPORTED":  # Past the last device, or the pool is lost.
                    return

    def location(self, ptr: int) -> str:
        location = c_int()
        c.forebay_block_location(self, ptr, location)
        return _abi.LOCATIONS[location.value]

    def stats(self) -> _abi.Stats:
        stats = _abi.Stats(size=sizeof(_abi.Stats))
        c.forebay_pool_stats(self, stats)
        return stats

    def export_stream(self, thread_token: int) -> Stream:
        """The stream that stands for a thread's PTDS in exports. It lives for as long as the pool."""
        slot = thread_token % _EXPORT_STREAMS
        return self._export_streams.get(slot) or self._export_streams.setdefault(slot, Stream(self.device))

    def set_callback(self, callback: OutOfMemoryCallback | None) -> None:
        with self._lock:
            self.callback = callback
            self._update_handler()

    def set_spiller(self, spiller: Callable[[Core, int], bool] | None) -> None:
        with self._lock:
            self.spiller = spiller
            self._update_handler()
            for sibling in self._siblings.values():
                sibling.set_spiller(spiller)

    def _update_handler(self) -> None:
        """A pool that has never needed our handler keeps any that was set from C."""
        wanted = self.callback is not None or self.spiller is not None
        if self._as_parameter_ and (wanted or self._has_handler):
            _with_handlers[self._as_parameter_] = self
            handler = _native_handler if wanted else _abi.OomHandler()
            c.forebay_pool_set_oom_handler(self, handler, _abi.address_of(_handler))
            self._has_handler = wanted

    def use(self, ptr: int, stream: int) -> None:
        status = self._use(ptr, stream)
        if status:
            raise _abi.failure(status)

    def release(self, ptr: int, stream: int) -> None:
        status = self.free(ptr, stream)
        if status:
            self.check_free(status)

    def check_free(self, status: int, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        """What a forked child or a device reset has taken away needs no free."""
        if not exiting() and status not in (Status.SHUTDOWN, Status.CONTEXT_LOST):
            raise _abi.failure(status)

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit a destroy would wait for the GPU, and C++ libraries may still hold the pool.
        if self.owned and self._as_parameter_ and not exiting():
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
    core = _with_handlers.get(address)
    if core is None:
        return False
    callback, spiller = core.callback, core.spiller
    try:
        return bool((callback and callback(nbytes, attempt)) or (spiller and spiller(core, nbytes)))
    except BaseException as exception:
        # It cannot pass through C, and a native hook has no exception of Python's to join it to.
        logging.getLogger("forebay").exception("the out-of-memory callback failed")
        _raised_in_callback.exception = exception
        return False


_handler = _abi.OomHandler(_on_out_of_memory)
_native_handler = _abi.OomHandler(_abi.address_of(bridge.forebay_python_handler))


@atexit.register
def _remove_handlers() -> None:
    """Native threads may allocate after the interpreter has gone."""
    for core in list(_with_handlers.values()):
        core.callback = core.spiller = None
        try:
            core._update_handler()
        except Error:  # a forked child, whose pool never calls it
            continue
