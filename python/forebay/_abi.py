"""forebay.h as ctypes sees it. A call that returns a status raises instead."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_size_t, c_uint, c_uint64, c_void_p, py_object
from enum import IntEnum
from pathlib import Path
from typing import Any

from ._errors import Error, OptionError, OutOfMemoryError

PACKAGE_DIR = Path(__file__).parent
LIBRARY_DIR = PACKAGE_DIR / "lib"

CURRENT_DEVICE = -1
HOOK_ALIGNMENT = 512  # as in native/hook_blocks.h
SIZE_MAX = c_size_t(-1).value
BACKINGS = ("virtual", "plain", "pinned", "managed")
LOCATIONS = ("device", "host", "managed")
LANE_KINDS = ("legacy", "per_thread", "explicit", "graph", "ready")


class Status(IntEnum):
    """The statuses that the package tells apart."""

    BAD_OPTION = 2
    OUT_OF_MEMORY = 4
    FENCE_FORBIDDEN = 5
    CONTEXT_LOST = 10
    SHUTDOWN = 12
    CORRUPTED = 13


def _counters(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Stats(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_int32),
        ("backing", c_int32),
        *_counters("limit_bytes page_bytes live_bytes live_blocks peak_live_bytes peak_held_bytes"),
        *_counters("mapped_bytes peak_mapped_bytes cached_bytes host_bytes lanes allocs frees refusals"),
        *_counters("legacy_calls per_thread_calls explicit_calls capture_calls streamless_calls"),
        *_counters("foreign_frees misses records waits host_waits pages_moved legacy_fences context_fences"),
        *_counters("overflow_limit_bytes overflow_live_bytes overflow_peak_live_bytes overflow_mapped_bytes"),
        *_counters("overflow_peak_mapped_bytes overflow_allocs overflow_total_bytes"),
        *_counters(
            "overflow_first_ns overflow_last_ns memory_waits memory_wait_ns memory_timeouts deadlocks"
        ),
        *_counters("external_bytes mapped_total_bytes device_bytes"),
    )


class LaneStats(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int32),
        ("closed", c_int32),
        *_counters("id live_bytes live_blocks peak_live_bytes held_bytes cached_bytes largest_free_bytes"),
        *_counters("allocs frees foreign_frees"),
        ("overflow", c_int32),
    )


class BlockInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("ptr", c_void_p),
        ("bytes", c_uint64),
        ("lane_kind", c_int32),
        ("lane_id", c_uint64),
        ("overflow", c_int32),
        ("label", c_char_p),
    )


class LabelStats(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("label", c_char_p), *_counters("live_bytes peak_live_bytes"))


class IpcHandle(ctypes.Structure):
    _fields_ = (("chunk", ctypes.c_ubyte * 64), *_counters("offset_bytes bytes"))


OomHandler = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_uint, c_void_p)
LaneVisitor = ctypes.CFUNCTYPE(None, POINTER(LaneStats), c_void_p)
BlockVisitor = ctypes.CFUNCTYPE(None, POINTER(BlockInfo), c_void_p)
LabelVisitor = ctypes.CFUNCTYPE(None, POINTER(LabelStats), c_void_p)

_pool = _stream = _fence = c_void_p
_pointer_out = POINTER(c_void_p)

STATUS_CALLS: dict[str, tuple[Any, ...]] = {
    "forebay_pool_create": (c_char_p, _pointer_out),
    "forebay_pool_destroy": (_pool,),
    "forebay_default_pool": (c_int, _pointer_out),
    "forebay_pool_trim": (_pool, c_size_t),
    "forebay_pool_configure": (_pool, c_char_p),
    "forebay_pool_set_access": (_pool, c_int, c_int),
    "forebay_block_find": (_pool, c_void_p, _pointer_out, POINTER(c_size_t)),
    "forebay_block_location": (_pool, c_void_p, POINTER(c_int)),
    "forebay_thread_idle": (),
    "forebay_pool_set_oom_handler": (_pool, OomHandler, c_void_p),
    "forebay_pool_stats": (_pool, POINTER(Stats)),
    "forebay_pool_reset_peaks": (_pool,),
    "forebay_pool_largest_fit": (_pool, POINTER(c_size_t)),
    "forebay_pool_lanes": (_pool, LaneVisitor, c_void_p),
    "forebay_pool_blocks": (_pool, BlockVisitor, c_void_p),
    "forebay_pool_stats_json": (_pool, c_char_p, c_size_t, POINTER(c_size_t)),
    "forebay_stats_prometheus": (POINTER(_pool), c_size_t, c_char_p, c_size_t, POINTER(c_size_t)),
    "forebay_label_push": (c_char_p,),
    "forebay_label_pop": (),
    "forebay_pool_labels": (_pool, LabelVisitor, c_void_p),
    "forebay_pool_dump": (_pool, c_char_p),
    "forebay_scope_begin": (_pool,),
    "forebay_scope_end": (_pool, POINTER(c_uint64)),
    "forebay_pool_validate": (_pool,),
    "forebay_ipc_export": (_pool, c_void_p, POINTER(IpcHandle)),
    "forebay_fence_record": (_stream, _pointer_out),
    "forebay_fence_wait": (_fence, _stream),
    "forebay_fence_query": (_fence, POINTER(c_int)),
    "forebay_fence_synchronize": (_fence,),
    "forebay_fence_destroy": (_fence,),
    "forebay_stream_acquire": (c_int, _pointer_out),
    "forebay_stream_release": (_stream,),
    "forebay_copy": (c_void_p, c_void_p, c_size_t, _stream),
    "forebay_copy_sync": (c_void_p, c_void_p, c_size_t, _stream),
    "forebay_fill": (c_void_p, c_int, c_size_t, _stream),
}

# The result's type, then the arguments'.
OTHER_CALLS: dict[str, tuple[Any, ...]] = {
    "forebay_last_error": (c_char_p,),
    "forebay_status_name": (c_char_p, c_int),
    "forebay_version": (c_char_p,),
    "forebay_wide_fences_hold": (None,),
    "forebay_wide_fences_release": (None,),
    "forebay_fence_event": (c_void_p, _fence),
}

# These take no lock and make no driver call, so they keep the GIL. The others release it.
_QUICK_CALLS = (
    "forebay_last_error",
    "forebay_status_name",
    "forebay_fence_event",
    "forebay_label_push",
    "forebay_label_pop",
)

_EXCEPTIONS: dict[int, type[Error]] = {
    Status.BAD_OPTION: OptionError,
    Status.OUT_OF_MEMORY: OutOfMemoryError,
    Status.FENCE_FORBIDDEN: OutOfMemoryError,
}


def failure(status: int) -> Error:
    """The exception for the call that has just failed on this thread."""
    error = _EXCEPTIONS.get(status, Error)(c.forebay_last_error().decode(errors="backslashreplace"))
    error.status = c.forebay_status_name(status).decode()
    return error


def _check(status: Any, _call: Any, _arguments: Any) -> Any:
    if status:
        raise failure(status)


def _check_release(status: Any, _call: Any, _arguments: Any) -> Any:
    """What a forked child or a device reset has taken away needs no release."""
    if status and status not in (Status.SHUTDOWN, Status.CONTEXT_LOST):
        raise failure(status)


def address_of(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0


def _load() -> tuple[ctypes.CDLL, ctypes.PyDLL]:
    # The bridge links libforebay, so its handle reaches both. Calls through CDLL release the GIL.
    path = str(LIBRARY_DIR / "libforebay_python.so")
    library, helpers = ctypes.CDLL(path), ctypes.PyDLL(path)
    for name in _QUICK_CALLS:
        setattr(library, name, helpers[name])
    for name, arguments in STATUS_CALLS.items():
        call = getattr(library, name)
        call.argtypes = arguments
        call.errcheck = _check_release if name.endswith(("_destroy", "_release")) else _check
    for name, (result, *rest) in OTHER_CALLS.items():
        call = getattr(library, name)
        call.restype, call.argtypes = result, rest
    for call, arguments in (
        (helpers.forebay_python_bind_alloc, (py_object,)),
        (helpers.forebay_python_bind_free, (py_object,)),
        (helpers.forebay_python_bind_use, (py_object,)),
        (helpers.forebay_python_bind_cupy, (py_object,)),
        (helpers.forebay_python_dlpack, (py_object, c_void_p, c_size_t, c_int, c_int, c_int, c_uint64)),
    ):
        call.restype, call.argtypes = py_object, arguments
    helpers.forebay_python_set_wait_hook.restype = None
    helpers.forebay_python_set_wait_hook()
    return library, helpers


c, bridge = _load()
