"""A memory resource for cuda.core."""

from __future__ import annotations

from typing import Any

import cuda.core

from ._arguments import byte_count
from ._collect import alloc_for_hook
from ._pool import Pool
from ._spilling import spill_for
from ._streams import ORIGIN, StreamLike, stream_handle


class MemoryResource(cuda.core.MemoryResource):  # type: ignore[misc]
    """Gives cuda.core buffers from a pool. A stream may be a graph builder."""

    def __init__(self, pool: Pool) -> None:
        self._core = pool._lazy_core
        spill_for(self._core)

    def allocate(self, size: int, stream: StreamLike = None) -> Any:
        ptr = alloc_for_hook(self._core, byte_count("size", size), stream_handle(stream))
        buffer = cuda.core.Buffer.from_handle(ptr, size, self)
        # Releases without this method, and streams that are not cuda.core's, close on the default stream.
        if isinstance(getattr(stream, "stream", stream), cuda.core.Stream) and hasattr(
            buffer, "set_deallocation_stream"
        ):
            buffer.set_deallocation_stream(stream)
        return buffer

    def deallocate(self, ptr: Any, size: int, stream: StreamLike = None) -> None:
        """Frees after the work on the stream and on the one that allocated, which may be another thread's."""
        if size and stream is not None:
            self._core.use(int(ptr), stream_handle(stream))
        self._core.release(int(ptr), ORIGIN)

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return self._core.backing in ("pinned", "managed")

    @property
    def is_managed(self) -> bool:
        return self._core.backing == "managed"

    @property
    def device_id(self) -> int:
        return -1 if self._core.backing == "pinned" else self._core.device
