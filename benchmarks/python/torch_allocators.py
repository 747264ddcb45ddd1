"""The allocators that the PyTorch benchmarks compare. A process has one for life."""

from __future__ import annotations

import os

import forebay

ALLOCATORS = ("native", "expandable", "forebay")


def choose(allocator: str) -> None:
    """Call it before PyTorch is imported. It does not touch the GPU."""
    if allocator == "expandable":
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    import torch._dynamo  # noqa: F401  (an optimizer would import it later, which takes seconds)

    if allocator == "forebay":
        forebay.install("torch")
