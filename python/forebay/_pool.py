"""The pool as Python users hold it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_size_t, c_uint64, c_void_p, create_string_buffer
from typing import Any, SupportsIndex

from . import _abi
from ._abi import SIZE_MAX, c
from ._arguments import byte_count, device_number, option_text
from ._buffer import Buffer, new_buffer
from ._core import Core, OutOfMemoryCallback, refusal
from ._errors import ClosedError, Error
from ._stats import Block, LabelStats, Lane, Scope, Stats, from_struct
from ._streams import ALL_STREAMS, LEGACY, PER_THREAD, Stream, StreamLike, stream_handle


class Pool:
    """A memory pool: Pool(device=0, limit="8GiB"), or Pool("device=0,limit=8GiB").

    The options are the C library's and override FOREBAY_CONF. Any thread may call any method.
    """

    _open_core: Core | None = None

    def __init__(
        self, text: str = "", /, *, on_out_of_memory: OutOfMemoryCallback | None = None, **options: object
    ) -> None:
        self._open_core = Core.create(option_text(text, options))
        self.on_out_of_memory = on_out_of_memory

    @staticmethod
    def _around(core: Core) -> Pool:
        pool = Pool.__new__(Pool)
        pool._open_core = core
        return pool

    @property
    def _lazy_core(self) -> Core:
        """For callers that must not start the driver. Its C pool may not have been made yet."""
        core = self._open_core
        if core is None:
            raise ClosedError("this pool has been closed")
        return core

    @property
    def _core(self) -> Core:
        return self._lazy_core.start()

    def alloc(self, nbytes: SupportsIndex, stream: StreamLike = None, alignment: int = 0) -> Buffer:
        """A buffer that is safe for work queued on the stream, by default the legacy one, from now on.

        It is aligned to 256 bytes, or to a larger power of two of at most 2 MiB.
        """
        # A call of a Python function costs more than the pool's own work, so the usual cases make few.
        if stream is None:
            handle = LEGACY
        elif stream is PER_THREAD:
            handle = PER_THREAD
        elif type(stream) is Stream and stream._handle:
            handle = stream._handle
        else:
            handle = stream_handle(stream)
        size = nbytes if type(nbytes) is int and 0 <= nbytes <= SIZE_MAX else byte_count("nbytes", nbytes)
        core = self._open_core
        if core is None or not core.address:
            core = self._core
        if alignment:
            ptr = core.alloc(size, handle, byte_count("alignment", alignment))
        else:
            ptr = core.alloc(size, handle)
        if ptr < 0:
            del core  # a traceback that someone keeps must not keep the pool
            raise refusal(_abi.failure(-ptr))
        return new_buffer(core, ptr, size, stream, handle)

    def alloc_ready(self, nbytes: SupportsIndex, alignment: int = 0) -> Buffer:
        """A buffer that every stream may use at once, and whose free waits for them all."""
        core, size = self._core, byte_count("nbytes", nbytes)
        ptr = core.alloc(size, ALL_STREAMS, byte_count("alignment", alignment))
        if ptr < 0:
            del core  # a traceback that someone keeps must not keep the pool
            raise refusal(_abi.failure(-ptr))
        return new_buffer(core, ptr, size, None, LEGACY)

    def trim(self, keep_bytes: SupportsIndex = 0) -> None:
        """Gives free memory back to the driver until at most keep_bytes are mapped. It waits for the GPU."""
        c.forebay_pool_trim(self._core, byte_count("keep_bytes", keep_bytes))

    def close(self) -> None:
        """Trims the pool and lets it go. Live buffers and installed hooks keep what they need of it."""
        core, self._open_core = self._open_core, None
        if core is not None and core.address:
            with suppress(Error):  # after a fork or a device reset there is nothing to give back
                c.forebay_pool_trim(core, 0)

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def closed(self) -> bool:
        return self._open_core is None

    @property
    def device(self) -> int:
        return self._lazy_core.device

    @property
    def handle(self) -> int:
        """The forebay_pool pointer, for extension modules. It is valid while the pool is open."""
        return self._core.address

    @property
    def on_out_of_memory(self) -> OutOfMemoryCallback | None:
        """Called with (nbytes, attempt) in place of a refusal, on the allocating thread. True retries."""
        return self._lazy_core.callback

    @on_out_of_memory.setter
    def on_out_of_memory(self, callback: OutOfMemoryCallback | None) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"on_out_of_memory must be callable or None, not {type(callback).__name__}")
        self._lazy_core.set_callback(callback)

    def on_device(self, device: SupportsIndex) -> Pool:
        """The pool that the hooks use on another device. It is made on first use, with this one's options."""
        return Pool._around(self._lazy_core.on_device(device_number(device)))

    def configure(self, text: str = "", /, **options: object) -> None:
        """Changes limit, headroom, release_threshold or fail_nth."""
        c.forebay_pool_configure(self._core, os.fsencode(option_text(text, options)))

    def set_access(self, device: SupportsIndex, allowed: bool = True) -> None:
        """Lets the kernels of another device reach the pool's memory, or stops them."""
        c.forebay_pool_set_access(self._core, device_number(device), bool(allowed))

    def stats(self) -> Stats:
        """Cheap counters: no driver call."""
        core = self._core
        return from_struct(Stats, core.stats(), backing=core.backing)

    def lanes(self) -> list[Lane]:
        found = []

        def visit(pointer: Any, _user: object) -> None:
            lane = pointer.contents
            flags = {"closed": bool(lane.closed), "overflow": bool(lane.overflow)}
            found.append(from_struct(Lane, lane, kind=_abi.LANE_KINDS[lane.kind], **flags))

        c.forebay_pool_lanes(self._core, _abi.LaneVisitor(visit), None)
        return found

    def blocks(self) -> list[Block]:
        """The live blocks, for finding leaks."""
        found = []

        def visit(pointer: Any, _user: object) -> None:
            block = pointer.contents
            kind = _abi.LANE_KINDS[block.lane_kind]
            converted = {"lane_kind": kind, "overflow": bool(block.overflow), "label": block.label.decode()}
            found.append(from_struct(Block, block, **converted))

        c.forebay_pool_blocks(self._core, _abi.BlockVisitor(visit), None)
        return found

    def labels(self) -> dict[str, LabelStats]:
        """Live and peak bytes for each label that has had a block since the peaks were reset."""
        found = {}

        def visit(pointer: Any, _user: object) -> None:
            label = pointer.contents.label.decode()
            found[label] = from_struct(LabelStats, pointer.contents, label=label)

        c.forebay_pool_labels(self._core, _abi.LabelVisitor(visit), None)
        return found

    def dump(self, path: str | os.PathLike[str]) -> None:
        """Writes what is live, by label, stack, thread and size, as an HTML page."""
        name = os.fsencode(os.path.expanduser(path))
        if b"\0" in name:
            raise ValueError("the path holds a null character")
        c.forebay_pool_dump(self._core, name)

    def location(self, ptr: SupportsIndex) -> str:
        """Where the live block that holds this address lies: "device", "host" or "managed"."""
        return self._core.location(byte_count("ptr", ptr))

    def largest_fit(self) -> int:
        """The largest block that would fit now without overflow. It walks all free ranges."""
        nbytes = c_size_t()
        c.forebay_pool_largest_fit(self._core, nbytes)
        return nbytes.value

    def stats_json(self) -> str:
        """The statistics, the largest fit, the lanes and the labels."""
        return _text_from(c.forebay_pool_stats_json, self._core)

    def reset_peaks(self) -> None:
        c.forebay_pool_reset_peaks(self._core)

    @contextmanager
    def scope(self) -> Iterator[Scope]:
        """Measures the most by which this thread's allocations exceed its frees in a block. Scopes nest."""
        core, scope, peak = self._core, Scope(), c_uint64()
        c.forebay_scope_begin(core)
        try:
            yield scope
        finally:
            c.forebay_scope_end(core, peak)
            scope.peak_bytes = peak.value

    def validate(self) -> None:
        """Checks the pool's own records against each other. It visits every block, so it is for tests."""
        c.forebay_pool_validate(self._core)

    def __reduce__(self) -> Any:
        raise TypeError("a Pool cannot be copied or pickled; pass its options instead")

    def __repr__(self) -> str:
        core = self._open_core
        return (
            f"<forebay.Pool on device {core.device}, {core.options!r}>" if core else "<forebay.Pool, closed>"
        )


def _text_from(call: Callable[..., object], *arguments: object) -> str:
    """The whole text of a call that writes as snprintf does."""
    length = c_size_t(8192)
    while True:  # other threads may add lanes or labels between two calls
        text = create_string_buffer(2 * length.value)
        call(*arguments, text, len(text), length)
        if length.value < len(text):
            return text.value.decode()


def prometheus(*pools: Pool) -> str:
    """The statistics and labels of the pools in Prometheus's text format."""
    cores = [pool._core for pool in pools]
    handles = (c_void_p * len(cores))(*(core.address for core in cores))
    return _text_from(c.forebay_stats_prometheus, handles, len(handles))


def default_pool(device: SupportsIndex | None = None) -> Pool:
    """The pool that the whole process shares on a device, C code too. FOREBAY_CONF gives its options."""
    return Pool._around(Core.default(device_number(device)))
