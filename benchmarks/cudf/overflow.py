"""Times the skewed cuDF job under limits below its peak, with option overflow, and prints a Markdown table.

Every answer is checked. The rows take turns, each trial has a new pool, and each figure is a median.
"""

from __future__ import annotations

import argparse
import gc
import statistics
from dataclasses import dataclass, field

import rmm
from cuda.bindings import runtime

import forebay.rmm
from allocators import checked
from job import Job
from worker import Team

MIB = 2**20
OVERFLOW = "overflow=16GiB"


@dataclass
class Row:
    name: str
    options: str
    first_ms: list[float] = field(default_factory=list)
    later_ms: list[float] = field(default_factory=list)
    stats: list[forebay.Stats] = field(default_factory=list)


def measure(job: Job, row: Row, threads: int, passes: int) -> None:
    batches, team, previous = job.batches("skewed"), Team(job, threads), rmm.mr.get_current_device_resource()
    with team.executor, forebay.Pool(row.options) as pool:
        rmm.mr.set_current_device_resource(forebay.rmm.MemoryResource(pool))
        for number in range(passes):
            seconds = team.time_pass(batches)
            if seconds is None:
                raise MemoryError(f"the job ran out of memory with {row.options}")
            (row.later_ms if number else row.first_ms).append(seconds * 1000)
        row.stats.append(pool.stats())
        rmm.mr.set_current_device_resource(previous)
    gc.collect()


def rows_for(peak_bytes: int, shares: list[float], wait: str) -> list[Row]:
    rows = [Row("ample memory", ""), Row("overflow on, none needed", OVERFLOW)]
    for share in shares:
        options = f"limit={int(peak_bytes * share)},{OVERFLOW}"
        rows.append(Row(f"{share:.0%} of the peak", options))
        if wait:
            rows.append(Row(f"the same, with wait={wait}", f"{options},wait={wait}"))
    return rows


def print_rows(rows: list[Row], passes: int) -> None:
    print(
        "| limit | first pass, ms | ratio | later passes, ms | ratio | overflow a pass, MiB | most at once |"
    )
    print("| --- " + "| ---: " * 6 + "|")
    ample_first_ms, ample_later_ms = statistics.median(rows[0].first_ms), statistics.median(rows[0].later_ms)
    for row in rows:
        first_ms, later_ms = statistics.median(row.first_ms), statistics.median(row.later_ms)
        total_bytes = statistics.median(stats.overflow_total_bytes for stats in row.stats) / passes
        peak_bytes = statistics.median(stats.overflow_peak_live_bytes for stats in row.stats)
        print(
            f"| {row.name} | {first_ms:.0f} | {first_ms / ample_first_ms:.2f} "
            f"| {later_ms:.0f} | {later_ms / ample_later_ms:.2f} "
            f"| {total_bytes / MIB:,.0f} | {peak_bytes / MIB:,.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[8, 1])
    parser.add_argument("--shares", nargs="+", type=float, default=[0.75, 0.5, 0.25], help="of the peak")
    parser.add_argument("--wait", default="", help="adds a row with this option wait for each share")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--passes", type=int, default=3, help="in each trial, counting the first")
    arguments = parser.parse_args()
    if min(*arguments.threads, arguments.repeats, arguments.passes - 1) < 1 or min(arguments.shares) <= 0:
        parser.error("threads and repeats must be at least 1, passes at least 2, and shares above 0")

    checked(runtime.cudaFree(0))
    job = Job(1.0)
    for threads in arguments.threads:
        survey = Row("", "")  # which also loads libcudf's kernels
        measure(job, survey, threads, arguments.passes)
        gc.freeze()
        peak_bytes = survey.stats[0].peak_live_bytes
        rows = rows_for(peak_bytes, arguments.shares, arguments.wait if threads > 1 else "")
        for _ in range(arguments.repeats):
            for row in rows:
                measure(job, row, threads, arguments.passes)
        print(f"\nThreads: {threads}. The job's peak is {peak_bytes / MIB:,.0f} MiB.\n")
        print_rows(rows, arguments.passes)


if __name__ == "__main__":
    main()
