"""The allocators that the PyTorch benchmarks compare. A process has one for life."""

from __future__ import annotations

import os

import forebay

ALLOCATORS = ("native", "expandable", "forebay")


def choose(allocator: str, limit_bytes: int = 0) -> None:
    """Call it before PyTorch is imported."""
    if allocator == "expandable":
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    import torch

    if allocator == "forebay":
        forebay.install("torch")
    if limit_bytes:
        torch.cuda.set_per_process_memory_fraction(limit_bytes / torch.cuda.mem_get_info()[1])
