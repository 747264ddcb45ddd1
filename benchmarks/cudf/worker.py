"""One allocator's process: worker.py ALLOCATOR SCALE. It answers each line of JSON from run.py with one."""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import rmm
from cuda.bindings import runtime
from rmm.pylibrmm.stream import PER_THREAD_DEFAULT_STREAM as PTDS

from allocators import ALLOCATORS, checked
from job import Batch, Job


class Team:
    """Threads that have made their streams before any pass is timed."""

    def __init__(self, job: Job, threads: int) -> None:
        self._job, self._threads = job, threads
        self.executor = ThreadPoolExecutor(threads)
        all_started = threading.Barrier(threads)

        def start(_index: int) -> None:
            all_started.wait()
            checked(runtime.cudaFree(0))
            PTDS.synchronize()

        list(self.executor.map(start, range(threads)))

    def time_pass(self, batches: list[Batch]) -> float | None:
        """The seconds for all batches, or None if memory ran out."""
        waiting, ran_out = iter(batches), threading.Event()

        def work() -> None:
            try:
                for batch in waiting:
                    if ran_out.is_set():
                        break
                    self._job.run(batch)
            except MemoryError:
                ran_out.set()
            finally:
                PTDS.synchronize()

        began = time.perf_counter()
        futures = [self.executor.submit(work) for _ in range(self._threads)]
        failures = [future.exception() for future in futures]
        seconds = time.perf_counter() - began
        for failure in filter(None, failures):
            raise failure
        return None if ran_out.is_set() else seconds


def trial(
    job: Job, allocator: str, *, shape: str, threads: int, passes: int, limit_bytes: int | None
) -> dict[str, Any]:
    """Passes over the batches on a new allocator and new threads. They stop if memory runs out."""
    batches, team, previous = job.batches(shape), Team(job, threads), rmm.mr.get_current_device_resource()
    seconds: list[float] = []
    with team.executor, ALLOCATORS[allocator](limit_bytes) as (resource, taken_bytes):
        rmm.mr.set_current_device_resource(resource)
        try:
            while len(seconds) < passes and (one_pass := team.time_pass(batches)) is not None:
                seconds.append(one_pass)
            return {"seconds": seconds, "taken_bytes": taken_bytes()}
        finally:
            gc.collect()
            checked(runtime.cudaDeviceSynchronize())
            rmm.mr.set_current_device_resource(previous)


def start_job(scale: float) -> Job:
    """Also loads libcudf's kernels, which takes longer than a pass and is no allocator's doing."""
    checked(runtime.cudaFree(0))
    job = Job(scale)
    for shape in ("skewed", "large"):
        trial(job, "pool", shape=shape, threads=16, passes=1, limit_bytes=None)
    gc.freeze()
    return job


def main(allocator: str, scale: float) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what the libraries print must not be taken for an answer
    job = start_job(scale)
    device = checked(runtime.cudaGetDeviceProperties(0))[0].name.decode()
    print(json.dumps({"machine": f"{device}, RMM {rmm.__version__}"}), file=answers)
    for line in sys.stdin:
        try:
            answer = trial(job, allocator, **json.loads(line))
        except Exception:
            answer = {"error": traceback.format_exc()}
        gc.collect()  # the allocator gives its memory back before the next process has its turn
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
