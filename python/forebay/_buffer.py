"""A block of a pool with one owner, and its export to other libraries."""

from __future__ import annotations

import ctypes
import itertools
import operator
import threading
from typing import Any, SupportsIndex, TypeVar, overload

from ._abi import Status, bridge, c
from ._arguments import byte_count
from ._collect import alloc_or_collect
from ._core import Core
from ._errors import ClosedError
from ._host import host_bytes
from ._streams import ALL_STREAMS, LEGACY, ORIGIN, PER_THREAD, Fence, StreamLike, stream_handle

_HostBuffer = TypeVar("_HostBuffer")

_DLPACK_CPU = (1, 0)
_DLPACK_CUDA = 2
_DLPACK_HOST_DEVICES = {"pinned": 3, "managed": 13}
_DLPACK_IS_COPIED = 2
_DLPACK_NO_ORDER = -1


_thread_tokens = itertools.count()


class _ThisThread(threading.local):
    """Tells threads apart. An ident would not: a new thread may get a dead one's, but not its PTDS."""

    def __init__(self) -> None:
        self.token = next(_thread_tokens)


_this_thread = _ThisThread()


class _SharedBlock:
    """Takes a block over once another library may hold it, and frees it when the last of them lets go."""

    def __init__(self, core: Core, ptr: int) -> None:
        self.core = core
        self.ptr = ptr
        self.origin = ORIGIN  # kept here, since this module may be gone before the block
        self.free_on = ORIGIN

    def __del__(self) -> None:
        status = self.core.free(self.ptr, self.free_on)
        if status and self.free_on != self.origin and status != Status.CORRUPTED:  # fence=never
            status = self.core.free(self.ptr, self.origin)
        if status:
            self.core.check_free(status)


class Buffer:
    """Bytes from Pool.alloc, freed by free(), by `with` or by the collector, on any thread.

    Its methods queue work on the stream that allocated it. When that is another thread's per-thread stream,
    which nothing can name, they use the legacy stream, which is ordered with every per-thread stream.
    """

    __slots__ = ("__weakref__", "_core", "_nbytes", "_ptr", "_shared", "_stream", "_thread")

    _core: Core | None  # None once freed
    _ptr: int
    _nbytes: int
    _stream: StreamLike
    _thread: int | None  # the token of the thread whose PTDS allocated it, or None
    _shared: _SharedBlock | None

    def __init__(self, *_arguments: object, **_keywords: object) -> None:
        self._core = None
        raise TypeError("a Buffer comes from Pool.alloc")

    def free(self, stream: StreamLike = ORIGIN) -> None:
        """Frees it after the work queued on a stream, by default its own. A second call does nothing.

        Memory lent through DLPack or host_view stays live until those have gone too.
        """
        handle = ORIGIN if stream is ORIGIN else _handle_for_free(stream)
        core, self._core = self._core, None
        if core is None:
            return
        try:
            if self._shared is None:
                status = core.free(self._ptr, handle)
                if status:
                    core.check_free(status)
            else:
                self._leave_shared(self._shared, handle)
        except Exception as error:
            if getattr(error, "status", None) != c.forebay_status_name(Status.CORRUPTED).decode():
                self._core = core  # a failed call has changed nothing
            raise

    def _leave_shared(self, shared: _SharedBlock, handle: int) -> None:
        if handle == ALL_STREAMS:
            shared.free_on = ALL_STREAMS
        elif handle != ORIGIN:
            shared.core.use(self._ptr, handle)
        self._shared = None

    def __del__(self, origin: int = ORIGIN) -> None:
        core = self._core
        if core is not None and self._shared is None:
            self._core = None
            status = core.free(self._ptr, origin)
            if status:
                core.check_free(status)

    def __enter__(self) -> Buffer:
        self._live()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.free()

    @property
    def ptr(self) -> int:
        """The address; 0 for an empty buffer."""
        self._live()
        return self._ptr

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def stream(self) -> StreamLike:
        """The stream that allocated it, as it was given."""
        return LEGACY if self._stream is None else self._stream

    @property
    def device(self) -> int:
        return self._live().device

    @property
    def location(self) -> str:
        """Where it lies: "device", "managed", or "host" if it is pinned or has overflowed."""
        core = self._live()
        if self._ptr:
            return core.location(self._ptr)
        return {"pinned": "host", "managed": "managed"}.get(core.backing, "device")

    @property
    def freed(self) -> bool:
        return self._core is None

    def __len__(self) -> int:
        return self._nbytes

    def __repr__(self) -> str:
        place = ", freed" if self.freed else f" at {self._ptr:#x}"
        return f"<forebay.Buffer of {self._nbytes} bytes{place}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Buffer cannot be copied or pickled; pass copy_to_host() instead")

    # Work on its stream.

    def use(self, stream: StreamLike) -> None:
        """Makes its free wait for another stream too. It orders nothing else."""
        self._live().use(self._ptr, stream_handle(stream))

    def record(self) -> Fence:
        """A fence behind the work queued on its stream so far."""
        return Fence(self._own_stream())

    def synchronize(self) -> None:
        self.record().synchronize()

    def fill(self, byte: SupportsIndex) -> None:
        """Queues a fill and does not wait."""
        value = operator.index(byte)
        if not 0 <= value <= 0xFF:
            raise ValueError(f"a byte is from 0 to 255, not {value}")
        c.forebay_fill(self._ptr, value, self._nbytes, self._own_stream())

    def copy_from_host(self, data: object, offset: SupportsIndex = 0) -> None:
        """Copies all of a contiguous host buffer to offset, and waits for the copy."""
        with host_bytes(data, writable=False) as (address, nbytes):
            c.forebay_copy_sync(self._address_of(offset, nbytes), address, nbytes, self._own_stream())

    @overload
    def copy_to_host(self, out: None = None, offset: SupportsIndex = 0) -> bytearray: ...
    @overload
    def copy_to_host(self, out: _HostBuffer, offset: SupportsIndex = 0) -> _HostBuffer: ...

    def copy_to_host(self, out: Any = None, offset: SupportsIndex = 0) -> Any:
        """Fills out, or a new bytearray, with the bytes from offset on; waits for the copy and returns it."""
        stream = self._own_stream()
        if out is None:
            out = bytearray(max(self._nbytes - byte_count("offset", offset), 0))
        with host_bytes(out, writable=True) as (address, nbytes):
            c.forebay_copy_sync(address, self._address_of(offset, nbytes), nbytes, stream)
        return out

    def copy_from(self, source: Buffer, offset: SupportsIndex = 0) -> None:
        """Queues a copy of a whole buffer of this device, behind that one's work. It may be freed at once."""
        if not isinstance(source, Buffer):
            raise TypeError(f"copy_from takes a Buffer, not {type(source).__name__}; see copy_from_host")
        address, stream = self._address_of(offset, source.nbytes), self._own_stream()
        source._lend_to(stream)
        c.forebay_copy(address, source.ptr, source.nbytes, stream)

    def host_view(self) -> memoryview:
        """The memory itself, when it is pinned or managed. It first waits for the buffer's stream."""
        backing = self._live().backing
        if backing not in _DLPACK_HOST_DEVICES:
            raise BufferError(f"the host cannot reach backing={backing}; use copy_to_host()")
        self.synchronize()
        memory: Any = (ctypes.c_ubyte * self._nbytes).from_address(self._ptr)
        memory.owner = self._share()
        return memoryview(memory).cast("B")

    # Exports.

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        stream = self._own_stream()
        shared = self._share()
        shared.free_on = ALL_STREAMS  # the consumer never says which streams it uses
        if self._thread is not None:  # PER_THREAD would name the consumer's own stream
            exported = shared.core.export_stream(self._thread)
            exported.wait(stream)
            stream = exported.handle
        return {
            "version": 3,
            "shape": (self._nbytes,),
            "strides": None,
            "typestr": "|u1",
            "data": (self._ptr, False),
            "stream": stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        core = self._live()
        if core.backing == "pinned":
            return _DLPACK_HOST_DEVICES["pinned"], 0
        return _DLPACK_HOST_DEVICES.get(core.backing, _DLPACK_CUDA), core.device

    def __dlpack__(
        self,
        *,
        stream: StreamLike = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        own_device = self.__dlpack_device__()
        device = own_device if dl_device is None else tuple(dl_device)
        if device not in (own_device, _DLPACK_CPU):
            raise BufferError(f"this buffer is on DLPack device {own_device}, not {dl_device}")
        versioned = max_version is not None and max_version[0] >= 1
        if device == _DLPACK_CPU and own_device[0] == _DLPACK_CUDA:
            if copy is False:
                raise BufferError("the host can reach device memory only through a copy")
            host = self.copy_to_host((ctypes.c_ubyte * self._nbytes)())
            address = ctypes.addressof(host)
            return bridge.forebay_python_dlpack(
                host, address, len(host), *device, versioned, _DLPACK_IS_COPIED
            )
        lent = self._clone() if copy else self
        shared = lent._share()
        if stream == _DLPACK_NO_ORDER:
            shared.free_on = ALL_STREAMS
        elif stream is None and device[0] != _DLPACK_CUDA:  # the consumer may be the host
            shared.free_on = ALL_STREAMS
            lent.synchronize()
        else:
            lent._lend_to(stream_handle(stream))
        flags = _DLPACK_IS_COPIED if copy else 0
        return bridge.forebay_python_dlpack(shared, lent._ptr, lent._nbytes, *device, versioned, flags)

    def _live(self) -> Core:
        if self._core is None:
            raise ClosedError(f"this buffer of {self._nbytes} bytes has been freed")
        return self._core

    def _own_stream(self) -> int:
        self._live()
        if self._thread is None or self._thread == _this_thread.token:
            handle = stream_handle(self._stream)
        else:
            handle = LEGACY
        if handle in (LEGACY, PER_THREAD):
            self.use(handle)  # also makes sure that the default stream is that of the pool's context
        return handle

    def _lend_to(self, handle: int) -> None:
        own = self._own_stream()
        self.use(handle)
        if handle != own:
            Fence(own).wait(handle)

    def _address_of(self, offset: SupportsIndex, nbytes: int) -> int:
        ptr, start = self.ptr, byte_count("offset", offset)
        if start + nbytes > self._nbytes:
            raise ValueError(f"{nbytes} bytes at offset {start} do not fit a buffer of {self._nbytes}")
        return ptr + start

    def _share(self) -> _SharedBlock:
        with _sharing:
            if self._shared is None:
                self._shared = _SharedBlock(self._live(), self._ptr)
            return self._shared

    def _clone(self) -> Buffer:
        core, handle = self._live(), self._own_stream()
        ptr = alloc_or_collect(core, self._nbytes, handle)
        clone = new_buffer(core, ptr, self._nbytes, handle, handle)
        clone.copy_from(self)
        return clone


_allocate_object = object.__new__
_sharing = threading.RLock()  # two threads that export one buffer must not give its block two owners


def new_buffer(core: Core, ptr: int, nbytes: int, stream: StreamLike, handle: int) -> Buffer:
    """Quicker than a constructor, which the interpreter cannot call inline."""
    buffer = _allocate_object(Buffer)
    buffer._core = core
    buffer._ptr = ptr
    buffer._nbytes = nbytes
    buffer._stream = stream
    buffer._thread = _this_thread.token if handle == PER_THREAD else None
    buffer._shared = None
    return buffer


def _handle_for_free(stream: StreamLike) -> int:
    if stream is None:
        return ORIGIN
    if type(stream) is int and stream in (ORIGIN, ALL_STREAMS):
        return stream
    return stream_handle(stream)
