"""Times a cuDF job on forebay and on its peers, checks every answer, and prints Markdown tables.

Each allocator has a process of its own. They take turns on the GPU, and each figure is a median.
"""

from __future__ import annotations

import argparse
import json
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

MIB = 2**20
OURS = ("forebay", "preloaded")
PEERS = ("pool", "arena", "async")
SHAPES = ("small", "large", "skewed")
LIMIT_STEP_BYTES = 32 * MIB  # the unit in which the driver's pools grow
MOST_LIMIT_BYTES = 32 * 1024 * MIB
ANSWER_WITHIN_S = 90


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, allocator: str, scale: float, deadline: float) -> None:
        self.allocator, self._deadline = allocator, deadline
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        command = [sys.executable, str(Path(__file__).with_name("worker.py")), allocator, str(scale)]
        if allocator == "preloaded":
            command = [sys.executable, "-m", "forebay", "run", "--summary", "--", *command]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, bufsize=0
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def read(self) -> dict[str, Any]:
        output = self._process.stdout
        assert output is not None
        line = output.readline() if select.select([output], [], [], ANSWER_WITHIN_S)[0] else b""
        if not line:
            self._process.terminate()
            raise WorkerError(f"its process ended or hung:\n{self.finish()[-3000:]}")
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise WorkerError(answer["error"])
        return answer

    def trial(self, row: Row, passes: int, limit_bytes: int | None) -> tuple[list[float], int]:
        """The seconds of each pass that finished, and the bytes taken from the driver."""
        if time.monotonic() > self._deadline:
            raise TimeoutError
        request = {"shape": row.shape, "threads": row.threads, "passes": passes, "limit_bytes": limit_bytes}
        assert self._process.stdin is not None
        self._process.stdin.write(f"{json.dumps(request)}\n".encode())
        answer = self.read()
        return answer["seconds"], answer["taken_bytes"]

    def finish(self) -> str:
        """Ends the process, and returns what it wrote to stderr."""
        assert self._process.stdin is not None
        self._process.stdin.close()
        try:
            self._process.wait(15)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.seek(0)
        return self._log.read()


@dataclass
class Figures:
    first_ms: list[float] = field(default_factory=list)
    later_ms: list[float] = field(default_factory=list)
    taken_mib: list[float] = field(default_factory=list)
    least_limit_mib: list[float] = field(default_factory=list)


@dataclass
class Row:
    shape: str
    threads: int
    figures: dict[str, Figures]  # by allocator


def measure_time(worker: Worker, row: Row, passes: int) -> None:
    seconds, taken_bytes = worker.trial(row, passes, None)
    if len(seconds) < passes:
        raise WorkerError("it ran out of memory with no limit")
    figures = row.figures[worker.allocator]
    figures.first_ms.append(seconds[0] * 1000)
    figures.later_ms += [later * 1000 for later in seconds[1:]]
    figures.taken_mib.append(taken_bytes / MIB)


def measure_least_limit(worker: Worker, row: Row, passes: int) -> None:
    """Searches, to within one step or 3%, from the least that any allocator took when it had no limit."""

    def finishes(steps: int) -> bool:
        seconds, taken_bytes = worker.trial(row, passes, steps * LIMIT_STEP_BYTES)
        return len(seconds) == passes and taken_bytes <= steps * LIMIT_STEP_BYTES

    taken_mib = min((mib for figures in row.figures.values() for mib in figures.taken_mib), default=1024)
    too_few, enough = 0, int(taken_mib * MIB) // LIMIT_STEP_BYTES + 1
    while not finishes(enough):
        too_few, enough = enough, 2 * enough
        if enough * LIMIT_STEP_BYTES > MOST_LIMIT_BYTES:
            raise WorkerError(f"it does not finish within {too_few * LIMIT_STEP_BYTES // MIB} MiB")
    while enough - too_few > max(1, 0.03 * enough):
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if finishes(middle) else (middle, enough)
    row.figures[worker.allocator].least_limit_mib.append(enough * LIMIT_STEP_BYTES / MIB)


def print_table(title: str, figure: str, rows: list[Row], allocators: list[str], digits: int) -> None:
    print(f"\n{title}\n\n| batches | threads | {' | '.join(allocators)} | forebay / best peer |")
    print("| --- " + "| ---: " * (len(allocators) + 2) + "|")
    for row in rows:
        samples = {name: getattr(row.figures[name], figure) for name in allocators}
        medians = {name: statistics.median(values) for name, values in samples.items() if values}
        if medians:
            best = min((medians[name] for name in PEERS if name in medians), default=None)
            ratio = f"{medians['forebay'] / best:.2f}" if best and "forebay" in medians else ""
            cells = [f"{medians[name]:,.{digits}f}" if name in medians else "" for name in allocators]
            print(f"| {row.shape} | {row.threads} | {' | '.join(cells)} | {ratio} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allocators", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--repeats", type=int, default=3, help="trials of each row, each on a new allocator")
    parser.add_argument("--passes", type=int, default=3, help="in each trial, counting the first")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows of each batch")
    parser.add_argument(
        "--limit-shapes",
        nargs="*",
        choices=SHAPES,
        default=["large", "skewed"],
        help="the shapes whose least limit is searched for, on the most threads",
    )
    parser.add_argument("--seconds", type=float, default=600, help="after which no trial starts")
    parser.add_argument("--json", type=Path, help="a file for every sample")
    arguments = parser.parse_args()
    if min(*arguments.threads, arguments.repeats, arguments.passes) < 1 or not 0 < arguments.scale <= 16:
        parser.error("threads, repeats and passes must be at least 1, and the scale above 0 and at most 16")
    return arguments


def main() -> None:
    arguments, began, failures = parse_arguments(), time.monotonic(), []
    names = list(dict.fromkeys(arguments.allocators))
    workers = [Worker(name, arguments.scale, began + arguments.seconds) for name in names]
    rows = [
        Row(shape, threads, {name: Figures() for name in names})
        for shape in arguments.shapes
        for threads in arguments.threads
    ]

    def in_turn(what: str, step: Callable[..., object], *step_arguments: object) -> None:
        """One allocator's failure is reported, and does not stop the others."""
        print(f"{time.monotonic() - began:4.0f} s: {what}", file=sys.stderr, flush=True)
        for worker in workers:
            try:
                if worker.is_running or step is greet:
                    step(worker, *step_arguments)
            except (WorkerError, BrokenPipeError) as error:
                failures.append(f"{worker.allocator}, {what}")
                print(f"FAILED: {failures[-1]}: {error}", file=sys.stderr, flush=True)
        workers.append(workers.pop(0))  # no allocator always goes first

    def greet(worker: Worker) -> None:
        machines.add(worker.read()["machine"])

    machines: set[str] = set()
    try:
        in_turn("starting", greet)
        for _ in range(arguments.repeats):
            for row in rows:
                in_turn(f"{row.shape} on {row.threads}", measure_time, row, arguments.passes)
        for row in rows:
            if row.shape in arguments.limit_shapes and row.threads == max(arguments.threads):
                in_turn(f"least limit of {row.shape} on {row.threads}", measure_least_limit, row, 2)
    except TimeoutError:
        failures.append("the time ran out before every figure was measured")
    finally:
        logs = {worker.allocator: worker.finish() for worker in workers}

    print(*machines)
    print_table("First pass, in ms", "first_ms", rows, names, 1)
    print_table("Later passes, in ms", "later_ms", rows, names, 1)
    print_table("Memory taken with no limit, in MiB", "taken_mib", rows, names, 0)
    print_table("Least limit that finishes two passes, in MiB", "least_limit_mib", rows, names, 0)
    print(
        "",
        *(line for line in logs.get("preloaded", "").splitlines() if line.startswith("forebay:")),
        sep="\n",
    )
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(row) for row in rows]))
    if failures:
        sys.exit("Failed: " + "; ".join(failures))


if __name__ == "__main__":
    main()
