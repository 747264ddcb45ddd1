"""The time of one allocation and free from Python, beside rmm.DeviceBuffer on RMM's pool."""

from __future__ import annotations

import argparse
import statistics
import timeit

import cupy
import rmm
from rmm.pylibrmm.stream import DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM, Stream

import forebay
import forebay.rmm

BASELINE = "rmm.DeviceBuffer, RMM's pool"
STATEMENTS = {
    BASELINE: "DeviceBuffer(size=nbytes, stream=rmm_stream, mr=rmm_pool)",
    "Pool.alloc and free()": "pool.alloc(nbytes, stream).free()",
    "Pool.alloc, collected": "pool.alloc(nbytes, stream)",
    "rmm.DeviceBuffer, forebay": "DeviceBuffer(size=nbytes, stream=rmm_stream, mr=resource)",
    "CuPy's allocator, its own pool": "cupy_pool(nbytes)",
    "CuPy's allocator, forebay": "cupy_hook(nbytes)",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=65536)
    parser.add_argument("--pairs", type=int, default=10_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()

    pool, explicit = forebay.Pool(), forebay.Stream()
    forebay.install("cupy", pool=pool)
    names = {
        "nbytes": arguments.bytes,
        "pool": pool,
        "DeviceBuffer": rmm.DeviceBuffer,
        "rmm_pool": rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=2**28),
        "resource": forebay.rmm.MemoryResource(pool),
        "cupy_pool": cupy.cuda.MemoryPool().malloc,
        "cupy_hook": cupy.cuda.get_allocator(),
    }
    print(f"ns a pair of {arguments.bytes} bytes: median of {arguments.rounds} interleaved rounds")
    for title, stream, rmm_stream, cupy_stream in (
        ("legacy stream", None, DEFAULT_STREAM, cupy.cuda.Stream.null),
        ("per-thread stream", forebay.PER_THREAD, PER_THREAD_DEFAULT_STREAM, cupy.cuda.Stream.ptds),
        ("explicit stream", explicit, Stream(explicit), cupy.cuda.Stream.from_external(explicit)),
    ):
        scope = names | {"stream": stream, "rmm_stream": rmm_stream}
        times_ns: dict[str, list[float]] = {name: [] for name in STATEMENTS}
        with cupy_stream:
            for _ in range(arguments.rounds):
                for name, statement in STATEMENTS.items():
                    seconds = timeit.timeit(statement, number=arguments.pairs, globals=scope)
                    times_ns[name].append(seconds / arguments.pairs * 1e9)
        print(title)
        for name, rounds in times_ns.items():
            median = statistics.median(rounds)
            print(f"  {name:32}{median:7.0f}{median / statistics.median(times_ns[BASELINE]):7.2f}x")


if __name__ == "__main__":
    main()
