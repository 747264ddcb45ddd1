"""The package's exceptions."""

from __future__ import annotations


class Error(RuntimeError):
    """Any failure of forebay. `status` is the C library's name for it, when it came from there."""

    status: str | None = None


class OutOfMemoryError(Error, MemoryError):
    """The limit or the device is full."""


class OptionError(Error, ValueError):
    """An option cannot be read or honoured."""


class ClosedError(Error, ValueError):
    """A buffer was used after its free, or a pool, stream or fence after its close."""


class TooLateError(Error):
    """A library has already fixed its allocator."""
