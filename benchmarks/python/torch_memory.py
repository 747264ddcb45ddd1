"""How much memory PyTorch needs on its own allocator, on its expandable segments and on forebay.

Each figure comes from a new process. The models are GPT-like, with random weights.
"""

from __future__ import annotations

import argparse
import multiprocessing
import random
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

from torch_allocators import ALLOCATORS, choose

MIB = 2**20
WORDS = 32_000


def make_model(layers: int, width: int) -> Any:
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, batch_first=True)
    parts = (torch.nn.Embedding(WORDS, width), torch.nn.TransformerEncoder(layer, layers))
    return torch.nn.Sequential(*parts, torch.nn.Linear(width, WORDS)).to("cuda", torch.bfloat16)


def words(batch: int, length: int) -> Any:
    import torch

    return (torch.arange(batch * length, device="cuda") * 7919 % WORDS).view(batch, length)


def graphs() -> tuple[float, object]:
    """MiB reserved by 32 graphs on one handle, for batches of 32 down to 1, as an inference server makes."""
    import torch

    model, handle = make_model(4, 1024).eval(), torch.cuda.graph_pool_handle()
    made = []
    with torch.no_grad():
        for batch in range(32, 0, -1):
            inputs, graph = words(batch, 128), torch.cuda.CUDAGraph()
            model(inputs)
            with torch.cuda.graph(graph, pool=handle):
                made.append((graph, inputs, model(inputs)[:, -1].argmax(-1)))
    tokens = [(graph.replay(), result.tolist())[1] for graph, _, result in made]
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved() / MIB, tokens


def largest_batch() -> tuple[float, object]:
    """The largest batch that trains in 16 GiB, on sequences whose length changes from step to step."""
    import torch

    torch.cuda.set_per_process_memory_fraction(16 * 1024 * MIB / torch.cuda.mem_get_info()[1])
    model = make_model(12, 1024)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step(batch: int, length: int) -> None:
        inputs = words(batch, length)
        torch.nn.functional.cross_entropy(model(inputs).flatten(0, 1), inputs.flatten()).backward()
        optimizer.step()

    def fits(batch: int) -> bool:
        try:
            for length in (384, 500, 320, 512, 450, 512):
                optimizer.zero_grad()
                step(batch, length)
        except torch.OutOfMemoryError:
            return False
        return True

    most, too_many = 0, 256
    while too_many - most > 1:
        optimizer.zero_grad()
        torch.cuda.empty_cache()
        batch = (most + too_many) // 2
        most, too_many = (batch, too_many) if fits(batch) else (most, batch)
    return most, None


def serving() -> tuple[float, object]:
    """The most MiB reserved while 8 threads, each on its own stream, answer requests of random sizes."""
    import torch

    torch.backends.cuda.enable_cudnn_sdp(False)  # it would build a plan for each new shape, which is slow
    model = make_model(6, 1024).eval()
    torch.cuda.synchronize()

    def serve(seed: int) -> list[object]:
        sizes = random.Random(seed)
        with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
            requests = (words(sizes.randint(1, 16), sizes.randint(16, 1024)) for _ in range(40))
            return [model(request)[:, -1].argmax(-1).tolist() for request in requests]

    with ThreadPoolExecutor(8) as threads:
        tokens = list(threads.map(serve, range(8)))
    return torch.cuda.max_memory_reserved() / MIB, tokens


def start(allocator: str) -> ProcessPoolExecutor:
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), choose, (allocator,))
    process.submit(int)  # it starts with its first task
    return process


def main() -> None:
    measures = {measure.__name__: measure for measure in (graphs, largest_batch, serving)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=measures, default=list(measures))
    rows = parser.parse_args().rows
    print(f"{'':16}" + "".join(f"{allocator:>12}" for allocator in ALLOCATORS))
    # All import PyTorch together, and then each has the GPU alone.
    processes = {measures[name]: [*map(start, ALLOCATORS)] for name in dict.fromkeys(rows)}
    all_same = True
    for measure, row in processes.items():
        results = []
        for process in row:
            with process:
                results.append(process.submit(measure).result())
        same = all(tokens == results[0][1] for _, tokens in results)
        figures = "".join(f"{figure:12.0f}" for figure, _ in results)
        print(f"{measure.__name__:16}{figures}{'' if same else '  DIFFERENT TOKENS'}")
        all_same &= same
    sys.exit(0 if all_same else 1)


if __name__ == "__main__":
    main()
