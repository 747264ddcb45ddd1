"""Sorts and groups in CuPy or PyTorch, with the library's own pool off. Usage: loops.py cupy | torch

For each line on stdin it runs the loop, and prints its seconds and a checksum.
"""

import os
import sys
import time
from collections.abc import Callable

ROUNDS = 48
GROUPS = 50021


def with_cupy() -> Callable[[int], int]:
    import cupy

    cupy.cuda.set_allocator(None)

    def group_by(rows: int) -> int:
        values = cupy.arange(rows)
        keys = values * 2654435761 % GROUPS
        order = cupy.argsort(keys)
        totals = cupy.cumsum(values[order])
        return int((totals * (keys[order] % 2)).sum())

    return group_by


def with_torch() -> Callable[[int], int]:
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    import torch

    def group_by(rows: int) -> int:
        values = torch.arange(rows, device="cuda")
        keys, order = torch.sort(values * 2654435761 % GROUPS)
        totals = torch.cumsum(values[order], 0)
        return int((totals * (keys % 2)).sum())

    return group_by


def main() -> None:
    group_by = {"cupy": with_cupy, "torch": with_torch}[sys.argv[1]]()
    while sys.stdin.readline():
        start = time.perf_counter()
        checksum = sum(group_by(200_000 + turn % 8 * 100_000) for turn in range(ROUNDS))
        print(time.perf_counter() - start, checksum, flush=True)


if __name__ == "__main__":
    main()
