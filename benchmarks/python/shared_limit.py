"""CuPy with a stream for each of 8 threads, then PyTorch, in one process that has only so much free memory.

A ballast takes the rest of the device, so both ways meet the same limit. Nobody else may be using the GPU.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import forebay

GIB = 2**30
DRIVER_BYTES = GIB // 4  # left over for kernels that load later; the separate pools may take it too
THREADS = 8
VALUES = 2**25  # for each thread
BATCH = 2**16
WIDTH = 2048
LAYERS = 8


def prepare_with_cupy(count: int) -> float:
    import cupy

    together = threading.Barrier(THREADS)

    def task(index: int) -> float:
        with cupy.cuda.Stream(non_blocking=True):
            together.wait()
            values = cupy.sin(cupy.arange(count, dtype="f4") + index)
            scaled = (values - values.mean()) / values.std()
            return float((cupy.tanh(scaled) * values + scaled * scaled).mean(dtype="f8"))

    with ThreadPoolExecutor(THREADS) as executor:
        return sum(executor.map(task, range(THREADS)))


def train_with_torch(batch: int) -> float:
    import torch

    torch.manual_seed(0)
    layers = [
        part
        for _ in range(LAYERS)
        for part in (torch.nn.Linear(WIDTH, WIDTH, device="cuda"), torch.nn.Tanh())
    ]
    model = torch.nn.Sequential(*layers)
    loss = model(torch.randn(batch, WIDTH, device="cuda")).square().mean()
    loss.backward()
    return float(loss.detach())


def run_one(way: str, limit_bytes: int) -> None:
    import cupy
    import torch

    pool = forebay.install("cupy", "torch", limit=limit_bytes) if way == "forebay" else None
    prepare_with_cupy(1024)  # loads the kernels and libraries, whose memory is neither way's
    train_with_torch(1024)
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    ballast = cupy.cuda.Memory(cupy.cuda.runtime.memGetInfo()[0] - limit_bytes - DRIVER_BYTES)

    phase = "CuPy"
    try:
        prepared = prepare_with_cupy(VALUES)
        phase = "PyTorch"
        outcome = f"finished, with results {prepared:.6f} and {train_with_torch(BATCH):.6e}"
    except (MemoryError, torch.OutOfMemoryError):
        outcome = f"OUT OF MEMORY in {phase}"
    if pool:
        peak_bytes = pool.stats().peak_mapped_bytes
    else:
        peak_bytes = cupy.get_default_memory_pool().total_bytes() + torch.cuda.max_memory_reserved()
    print(f"{way:9}{limit_bytes / GIB:4.0f} GiB limit: took {peak_bytes / GIB:5.2f} GiB; {outcome}")
    del ballast


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit-gib", type=float, default=8)
    parser.add_argument("--way", choices=["separate", "forebay"], help="run only this one")
    arguments = parser.parse_args()
    if arguments.way:
        run_one(arguments.way, int(arguments.limit_gib * GIB))
        return
    # The first run has room to spare: it gives the right results, and what the separate pools need.
    for way, scale in (("separate", 3), ("separate", 1), ("forebay", 1)):
        limit = f"--limit-gib={arguments.limit_gib * scale}"
        subprocess.run([sys.executable, __file__, f"--way={way}", limit], check=True)


if __name__ == "__main__":
    main()
