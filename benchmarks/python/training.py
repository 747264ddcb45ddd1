"""PyTorch training steps on its own allocator, its expandable segments and forebay, with two sizes of model.

A process has one allocator for life, and processes differ by a few percent among themselves. So each
allocator gets several, and they take turns at short rounds.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from torch_allocators import ALLOCATORS, choose

# Layers, width, batch and sequence length of a transformer, and the steps in a round.
MODELS = {"large": (6, 1024, 16, 512, 2), "launch-bound": (2, 32, 4, 16, 20)}


def make_step(layers: int, width: int, batch: int, length: int) -> Callable[[], Any]:
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True, device="cuda")
    model = torch.nn.TransformerEncoder(layer, layers)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> Any:
        inputs = torch.randn(batch, length, width, device="cuda")
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(inputs), inputs.roll(1, 2))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def serve(allocator: str, cores: list[int], parent: Any) -> None:
    """Answers each model's name with the seconds of a step, and the last loss."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    choose(allocator)
    import torch.utils.deterministic

    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    parent.send("ready")
    parent.recv()
    steps = {name: make_step(*shape) for name, (*shape, _) in MODELS.items()}
    first_ms = {}
    for name, step in steps.items():
        start = time.perf_counter()
        step().item()
        first_ms[name] = (time.perf_counter() - start) * 1000
        for _ in range(2):
            step().item()
    for thread in os.listdir("/proc/self/task"):  # all processes get the same cores, since cores differ too
        os.sched_setaffinity(int(thread), cores)
    parent.send(first_ms)
    while name := parent.recv():
        count = MODELS[name][-1]
        steps[name]().item()  # the GPU and the caches were another process's a moment ago
        start = time.perf_counter()
        loss = [steps[name]() for _ in range(count)][-1].item()
        parent.send(((time.perf_counter() - start) / count, loss))


def measure(name: str, workers: list[tuple[str, Any]], rounds: int) -> bool:
    times: list[list[float]] = [[] for _ in workers]
    same_loss = True
    for _ in range(rounds):
        losses = set()
        for own_times, (_allocator, worker) in zip(times, workers, strict=True):
            worker.send(name)
            seconds, loss = worker.recv()
            own_times.append(seconds * 1000)
            losses.add(loss)
        same_loss &= len(losses) == 1
    print(f"{name}: ms a step; the losses are {'identical' if same_loss else 'DIFFERENT'}, the last {losses}")
    means = {}
    for allocator in ALLOCATORS:
        medians = [
            statistics.median(own) for own, (kind, _) in zip(times, workers, strict=True) if kind == allocator
        ]
        means[allocator] = statistics.mean(medians)
        each = " ".join(f"{median:.3f}" for median in medians)
        change = means[allocator] / means["native"] - 1
        print(f"  {allocator:11}{means[allocator]:8.3f} {change:+6.1%}   each process's median: {each}")
    return same_loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=3, help="for each allocator")
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()

    context, cores = multiprocessing.get_context("spawn"), sorted(os.sched_getaffinity(0))[-2:]
    workers = []
    first_ms: dict[str, list[dict[str, float]]] = {allocator: [] for allocator in ALLOCATORS}
    for allocator in ALLOCATORS * arguments.processes:
        ours, theirs = context.Pipe()
        context.Process(target=serve, args=(allocator, cores, theirs), daemon=True).start()
        theirs.close()
        workers.append((allocator, ours))
    for _, worker in workers:
        worker.recv()
    for allocator, worker in workers:  # one at a time, so that each first step has the machine alone
        worker.send("start")
        first_ms[allocator].append(worker.recv())
    for name in MODELS:
        print(f"{name}: ms for the first step")
        for allocator, times in first_ms.items():
            print(f"  {allocator:11}{statistics.median(own[name] for own in times):8.1f}")
    same_losses = [measure(name, workers, arguments.rounds) for name in MODELS]
    for _, worker in workers:
        worker.send("")
    sys.exit(0 if all(same_losses) else 1)


if __name__ == "__main__":
    main()
