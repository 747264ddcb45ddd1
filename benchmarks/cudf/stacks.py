"""Measures what option stacks=on adds to the cuDF job, and prints a Markdown table.

Two processes can differ by more than that cost. So one process runs pairs of trials, with the option and
without, and each trial has a new pool. Which of the two goes first alternates.
"""

from __future__ import annotations

import argparse
import gc
import math
import statistics

from job import Job
from run import SHAPES
from worker import start_job, trial


def time_pairs(job: Job, shape: str, threads: int, pairs: int, passes: int) -> dict[str, list[float]]:
    """The seconds of each whole trial, by allocator."""
    seconds: dict[str, list[float]] = {"forebay": [], "stacks": []}
    for pair in range(pairs):
        for allocator in sorted(seconds, reverse=pair % 2 == 1):
            answer = trial(job, allocator, shape=shape, threads=threads, passes=passes, limit_bytes=None)
            if len(answer["seconds"]) < passes:
                raise MemoryError(f"the job of {shape} batches ran out of memory")
            seconds[allocator].append(sum(answer["seconds"]))
            gc.collect()
    return seconds


def cost_text(log_ratios: list[float]) -> str:
    """The geometric mean as a percentage added, with twice its standard error."""
    error = statistics.stdev(log_ratios) / math.sqrt(len(log_ratios))
    return f"{100 * math.expm1(statistics.fmean(log_ratios)):+.1f} ± {200 * error:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--pairs", type=int, default=20, help="of trials in each row")
    parser.add_argument("--passes", type=int, default=3, help="in each trial, counting the first")
    arguments = parser.parse_args()
    if min(*arguments.threads, arguments.pairs - 1, arguments.passes) < 1:
        parser.error("threads and passes must be at least 1, and pairs at least 2")

    job = start_job(1.0)
    print("| batches | threads | without, ms | with stacks, ms | added, % |\n| --- " + "| ---: " * 4 + "|")
    all_ratios: list[float] = []
    for shape in SHAPES:
        for threads in arguments.threads:
            seconds = time_pairs(job, shape, threads, arguments.pairs, arguments.passes)
            log_ratios = [math.log(on / off) for off, on in zip(*seconds.values(), strict=True)]
            all_ratios += log_ratios
            medians = " | ".join(f"{statistics.median(trials) * 1000:.1f}" for trials in seconds.values())
            print(f"| {shape} | {threads} | {medians} | {cost_text(log_ratios)} |", flush=True)
    print(f"| all | | | | {cost_text(all_ratios)} |")


if __name__ == "__main__":
    main()
