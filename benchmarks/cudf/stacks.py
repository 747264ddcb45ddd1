"""Measures what option stacks adds to the cuDF job, and prints a Markdown table.

Two processes, or two moments, can differ by more than that cost. So one process has a pool with the option
and one without, and times pairs of passes, one on each. Which pool goes first alternates.
"""

from __future__ import annotations

import argparse
import math
import statistics

import rmm

import forebay.rmm
from job import Job
from run import SHAPES
from worker import Team, start_job


def time_pairs(job: Job, shape: str, threads: int, pairs: int, stacks: str) -> list[list[float]]:
    """The seconds of each pass without stacks, and of each with them."""
    batches, team, previous = job.batches(shape), Team(job, threads), rmm.mr.get_current_device_resource()
    seconds: list[list[float]] = [[], []]
    with team.executor, forebay.Pool(stacks="off") as plain, forebay.Pool(stacks=stacks) as sampling:
        resources = [forebay.rmm.MemoryResource(pool) for pool in (plain, sampling)]
        for pair in range(pairs):
            for side in (pair % 2, 1 - pair % 2):
                rmm.mr.set_current_device_resource(resources[side])
                one_pass = team.time_pass(batches)
                if one_pass is None:
                    raise MemoryError(f"the job of {shape} batches ran out of memory")
                seconds[side].append(one_pass)
        rmm.mr.set_current_device_resource(previous)
    return seconds


def median_and_margin(values: list[float]) -> tuple[float, float]:
    """The margin is that of a box plot's notch, about a 95% confidence interval."""
    low, median, high = statistics.quantiles(values)
    return median, 1.57 * (high - low) / math.sqrt(len(values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", default="on", help="the option's value")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--pairs", type=int, default=50, help="of passes in each row")
    arguments = parser.parse_args()
    if min(*arguments.threads, arguments.pairs - 1) < 1:
        parser.error("threads must be at least 1, and pairs at least 2")

    job, rows = start_job(1.0), []
    print("| batches | threads | without, ms | with stacks, ms | added, % |\n| --- " + "| ---: " * 4 + "|")
    for shape in arguments.shapes:
        for threads in arguments.threads:
            seconds = time_pairs(job, shape, threads, arguments.pairs, arguments.stacks)
            cost, margin = median_and_margin([100 * (on / off - 1) for off, on in zip(*seconds, strict=True)])
            rows.append((cost, margin))
            medians = " | ".join(f"{statistics.median(passes) * 1000:.1f}" for passes in seconds)
            print(f"| {shape} | {threads} | {medians} | {cost:+.1f} ± {margin:.1f} |", flush=True)
    costs, margins = zip(*rows, strict=True)
    print(f"| mean | | | | {statistics.fmean(costs):+.1f} ± {math.hypot(*margins) / len(rows):.1f} |")


if __name__ == "__main__":
    main()
