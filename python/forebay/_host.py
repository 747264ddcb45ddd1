"""The address of any contiguous host buffer. ctypes alone reaches only the writable ones."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_int, c_ssize_t, c_void_p, py_object

_PYBUF_SIMPLE = 0
_PYBUF_WRITABLE = 1


class _PyBuffer(ctypes.Structure):
    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format_shape_strides_suboffsets_internal", c_void_p * 5),
    )


_get_buffer = ctypes.PYFUNCTYPE(c_int, py_object, POINTER(_PyBuffer), c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, POINTER(_PyBuffer))(("PyBuffer_Release", ctypes.pythonapi))


@contextmanager
def host_bytes(data: object, *, writable: bool) -> Iterator[tuple[int, int]]:
    """Its address and size, which cannot change inside the block."""
    view = _PyBuffer()
    _get_buffer(py_object(data), view, _PYBUF_WRITABLE if writable else _PYBUF_SIMPLE)
    try:
        yield view.buf, view.len
    finally:
        _release_buffer(view)
