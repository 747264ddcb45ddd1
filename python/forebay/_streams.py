"""Streams, fences, and the handle behind whatever a caller passes as a stream."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_void_p
from typing import Any, Final, Protocol, SupportsIndex

from ._abi import SIZE_MAX, c
from ._arguments import device_number
from ._errors import ClosedError

LEGACY: Final = 1
PER_THREAD: Final = 2
ORIGIN: Final = 0x10
ALL_STREAMS: Final = 0x11

_FIRST_ADDRESS: Final = 4096  # a handle is a pointer, and the driver follows it unchecked


class _HasProtocol(Protocol):
    def __cuda_stream__(self) -> tuple[int, int]: ...


class _CupyStream(Protocol):
    ptr: int


class _TorchStream(Protocol):
    cuda_stream: int


StreamLike = SupportsIndex | _HasProtocol | _CupyStream | _TorchStream | None


def stream_handle(stream: StreamLike) -> int:
    """The CUstream of any stream argument. None and 0 are the legacy stream."""
    if stream is None:
        return LEGACY
    handle = stream if type(stream) is int else _foreign_handle(stream)
    if handle == PER_THREAD or _FIRST_ADDRESS <= handle <= SIZE_MAX:
        return handle
    if handle in (0, LEGACY):
        return LEGACY
    if handle in (ORIGIN, ALL_STREAMS):
        raise ValueError("ORIGIN and ALL_STREAMS are streams for free() only")
    raise ValueError(f"{handle} is not a stream handle")


def _foreign_handle(stream: Any) -> int:
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is not None:
        version, handle = protocol() if callable(protocol) else protocol
        if version != 0:
            raise TypeError(f"version {version} of the __cuda_stream__ protocol is not supported")
        return int(handle)
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if hasattr(stream, "ptr") and hasattr(stream, "wait_event"):  # buffers and events have a ptr too
        return int(stream.ptr)
    if hasattr(stream, "__index__") and not isinstance(stream, bool):
        return operator.index(stream)
    raise TypeError(
        "a stream is an integer, forebay.PER_THREAD, a CuPy or PyTorch stream, or has __cuda_stream__; "
        f"{type(stream).__name__} is none of these"
    )


class Fence:
    """Marks the work queued on a stream so far. It may be handed to any thread and outlives the stream."""

    _handle: int | None = None

    def __init__(self, stream: StreamLike = None) -> None:
        made = c_void_p()
        c.forebay_fence_record(stream_handle(stream), made)
        self._handle = made.value

    @property
    def event(self) -> int:
        """The CUevent, valid for as long as the fence is referred to."""
        return int(c.forebay_fence_event(self._handle))

    def wait(self, stream: StreamLike = None) -> None:
        """Makes later work on the stream wait, on the GPU."""
        c.forebay_fence_wait(self._handle, stream_handle(stream))

    def query(self) -> bool:
        """Whether the work has ended."""
        done = c_int()
        c.forebay_fence_query(self._handle, done)
        return bool(done.value)

    def synchronize(self) -> None:
        """Waits on the host."""
        c.forebay_fence_synchronize(self._handle)

    def __reduce__(self) -> Any:
        raise TypeError("a Fence cannot be copied or pickled")

    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        handle, self._handle = self._handle, None
        if handle and not exiting():
            c.forebay_fence_destroy(handle)


class Stream:
    """A non-blocking stream from the device's cache. Its work runs on after it is closed or collected."""

    _handle: int | None = None

    def __init__(self, device: SupportsIndex | None = None) -> None:
        made = c_void_p()
        c.forebay_stream_acquire(device_number(device), made)
        self._handle = made.value

    @property
    def handle(self) -> int:
        if self._handle is None:
            raise ClosedError("this stream has been closed")
        return self._handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def record(self) -> Fence:
        return Fence(self)

    def wait(self, other: Fence | StreamLike) -> None:
        """Makes later work wait, on the GPU, for a fence or for what another stream has queued so far."""
        (other if isinstance(other, Fence) else Fence(other)).wait(self)

    def synchronize(self) -> None:
        Fence(self).synchronize()

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle:
            c.forebay_stream_release(handle)

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Stream cannot be copied or pickled")

    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        if not exiting():
            self.close()

    def __repr__(self) -> str:
        return f"<forebay.Stream {self._handle:#x}>" if self._handle else "<forebay.Stream, closed>"


def thread_idle() -> None:
    """Optional, before a thread parks: lets others take what it freed on its PTDS without a wide fence."""
    c.forebay_thread_idle()


@contextmanager
def hold_wide_fences() -> Iterator[None]:
    """Put it around a graph capture that may make no call to a pool, which could otherwise break it."""
    c.forebay_wide_fences_hold()
    try:
        yield
    finally:
        c.forebay_wide_fences_release()
