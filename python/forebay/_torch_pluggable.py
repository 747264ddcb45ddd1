"""PyTorch on its pluggable allocator, for where forebay's own cannot be compiled.

That allocator has no statistics. So the functions of torch._C that every public one calls are replaced.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_double, c_int, c_int64, c_void_p
from typing import Any

import torch

MISSING = (
    "cudnn.benchmark, torch.compile(mode='reduce-overhead'), MemPool, memory snapshots, sharing tensors "
    "with other processes, memory that graphs share, and copies between devices that have no peer access"
)

_SETTERS = {
    "set_record_stream_fn": "forebay_torch_record_stream",
    "set_reset_fn": "forebay_torch_empty_cache",
    "set_memory_fraction_fn": "forebay_torch_set_memory_fraction",
    "set_begin_allocate_to_pool": "forebay_torch_begin_capture",
    "set_end_allocate_to_pool_fn": "forebay_torch_end_capture",
}
_REFUSED = ("_cuda_memorySnapshot", "_cuda_getCheckpointState", "_cuda_checkPoolLiveAllocations")
_KINDS = ("all", "small_pool", "large_pool")
_PARTS = ("current", "peak", "allocated", "freed")
_FIGURES = ("allocation", "allocated_bytes", "requested_bytes", "reserved_bytes")


class _Figures(ctypes.Structure):
    """forebay_torch_figures, of _torch_native/hook.h."""

    _fields_ = (*((name, c_int64 * len(_PARTS) * len(_KINDS)) for name in _FIGURES), ("num_ooms", c_int64))


def install(hook: ctypes.CDLL, warning: str) -> None:
    allocator = torch.cuda.memory.CUDAPluggableAllocator(
        hook._name, "forebay_torch_alloc", "forebay_torch_free"
    )
    for setter, function in _SETTERS.items():
        getattr(allocator.allocator(), setter)(ctypes.cast(hook[function], c_void_p).value)
    torch.cuda.memory.change_current_allocator(allocator)
    hook.forebay_torch_memory_fraction.restype = c_double

    def on_device(call: Callable[[int], object]) -> Callable[[int], object]:
        def checked(device: int) -> object:
            if not 0 <= device < torch.cuda.device_count():
                raise RuntimeError(f"forebay: there is no device {device}")
            return call(device)

        return checked

    def resetting(reset: Callable[[int], object]) -> Callable[[int], object]:
        return on_device(lambda device: (reset(device), None)[1])

    def fraction(device: int) -> object:
        torch.empty(1, device=f"cuda:{device}")  # which makes the pool, or raises what ctypes could not
        return hook.forebay_torch_memory_fraction(device)

    stats = on_device(lambda device: _stats(hook, device))
    replacements = {
        "_cuda_memoryStats": stats,
        "_cuda_resetPeakMemoryStats": resetting(hook.forebay_torch_reset_peaks),
        "_cuda_resetAccumulatedMemoryStats": resetting(hook.forebay_torch_reset_totals),
        "_cuda_getMemoryFraction": on_device(fraction),
        "_accelerator_isAllocatorInitialized": torch.cuda.is_initialized,
        "_accelerator_getDeviceStats": stats,
        "_accelerator_resetPeakStats": resetting(hook.forebay_torch_reset_peaks),
        "_accelerator_resetAccumulatedStats": resetting(hook.forebay_torch_reset_totals),
        "_accelerator_emptyCache": torch.cuda.empty_cache,
    }

    def refuse(*_arguments: object, **_keywords: object) -> None:
        raise RuntimeError(warning)

    for name, replacement in (replacements | dict.fromkeys(_REFUSED, refuse)).items():
        if hasattr(torch._C, name):
            setattr(torch._C, name, replacement)
    torch.cuda.MemPool.__init__ = torch.UntypedStorage._share_cuda_ = refuse


def _stats(hook: ctypes.CDLL, device: int) -> dict[str, Any]:
    """What has no meaning in a pool is 0, as under PyTorch's cudaMallocAsync backend."""
    figures = _Figures()
    hook.forebay_torch_read_figures(c_int(device), ctypes.byref(figures))

    def kinds(rows: Any) -> dict[str, dict[str, int]]:
        return {kind: dict(zip(_PARTS, row, strict=True)) for kind, row in zip(_KINDS, rows, strict=True)}

    stats: dict[str, Any] = {name: kinds(getattr(figures, name)) for name in _FIGURES}
    stats |= {"active": kinds(figures.allocation), "active_bytes": kinds(figures.allocated_bytes)}
    for name in ("segment", "inactive_split", "inactive_split_bytes"):
        stats[name] = {kind: dict.fromkeys(_PARTS, 0) for kind in _KINDS}
    for name in ("oversize_allocations", "oversize_segments"):
        stats[name] = dict.fromkeys(_PARTS, 0)
    counts = ("num_alloc_retries", "num_sync_all_streams", "num_device_alloc", "num_device_free")
    return stats | dict.fromkeys(counts, 0) | {"num_ooms": figures.num_ooms, "max_split_size": -1}
