"""Runs a real program bare and preloaded on a GPU. The outputs must be equal, and the calls must be served.

Usage: compare.py BUILD_FOLDER CASE [--build-only | --simulated]

With --simulated it does not look for a GPU: the caller has put the simulator in place of libcuda.
"""

import difflib
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import programs

HERE = Path(__file__).resolve().parent
LIMIT_S = 200
MALLOC, ASYNC, HOST = "cudaMalloc", "cudaMallocAsync", "cudaMallocHost"
OTHER = "other allocators"


@dataclass
class Case:
    command: Callable[[Path], list]
    served: dict[str, int]  # the fewest calls of each kind that must be served
    share: float = 0.95  # and their least share of the calls of that kind
    reused: int = 0  # the fewest cudaMalloc calls that must get a cached block
    seen: int = 0  # the fewest calls that must be served as cudaMalloc or passed on as another allocator's
    processes: int = 1
    options: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    fills_the_gpu: bool = False


def runtime(name, *flags):
    return lambda build: [programs.compile_program(build, name, HERE / "runtime.cu", *flags)]


def shared_runtime(build):
    flags = programs.library_flags("cudart", "cuda_runtime.h")
    return runtime("shared_runtime", "-cudart=none", *flags)(build)


def driver_flags():
    stubs = Path(programs.need_command("nvcc")).resolve().parent.parent / "lib64/stubs"
    return [f"-L{stubs}", "-lcuda"]


def driver_program(build):
    flags = ["-DLINKED", "-cudart=none", *driver_flags()]
    return [
        programs.compile_program(build, "driver_program", HERE.parent / "client.c", *flags),
        "linked",
        "-",
    ]


def library(name, header):
    def command(build):
        flags = programs.library_flags(name, header)
        return [
            programs.compile_program(build, name, HERE / "libraries.cu", f"-DWITH_{name.upper()}", *flags)
        ]

    return command


def transport(source, libraries, *arguments):
    """A program of blocks.h, which checks its own bytes. With "linked" it calls forebay itself."""

    def command(build):
        flags = [flag for name, header in libraries.items() for flag in programs.library_flags(name, header)]
        flags += [
            f"-I{HERE.parents[2]}/include",
            f"-L{build}/lib",
            f"-Xlinker=-rpath,{build}/lib",
            "-lforebay",
        ]
        program = programs.compile_program(build, source.stem, source, *flags, *driver_flags())
        return [program, *arguments]

    return command


def nccl_graph(*arguments):
    return transport(HERE / "nccl_graph.cu", {"nccl": "nccl.h"}, *arguments)


def ucx(*arguments):
    return transport(HERE / "ucx.c", {"ucp": "ucp/api/ucp.h"}, *arguments)


def python(module, function):
    def command(_build):
        programs.need_module(module)
        return [sys.executable, HERE / "frameworks.py", function]

    return command


def mpi(_build):
    programs.need_module("mpi4py")
    return [programs.need_command("mpiexec"), "-n", "4", sys.executable, HERE / "ranks.py"]


ALL_KINDS = {MALLOC: 400, ASYNC: 400, HOST: 40}
CUBLAS = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
TORCH_UNCACHED = CUBLAS | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
TORCH_ASYNC = CUBLAS | {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
JAX = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_PLATFORMS": "cuda"}
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
SMALL_PAGES = "page_size=2MiB"
UCX = {"UCX_TLS": "sm,self,cuda", "UCX_LOG_FILE": "stderr", "FOREBAY_SIM_STRICT": "1"}

CASES = {
    "static_runtime": Case(runtime("static_runtime"), ALL_KINDS, share=0.9, reused=150),
    "shared_runtime": Case(shared_runtime, ALL_KINDS, share=0.9, reused=150),
    "per_thread_runtime": Case(runtime("per_thread", "--default-stream=per-thread"), ALL_KINDS, share=0.9),
    "fast_runtime": Case(runtime("static_runtime"), ALL_KINDS, share=0.9, options="mode=fast"),
    "driver_program": Case(driver_program, {MALLOC: 20, ASYNC: 20, HOST: 20}, share=1, reused=9),
    # The program itself makes 40 calls, so the rest are the library's.
    "cublas": Case(library("cublas", "cublas_v2.h"), {MALLOC: 50}, reused=18),
    "cufft": Case(library("cufft", "cufft.h"), {MALLOC: 50}, reused=18),
    "nccl": Case(library("nccl", "nccl.h"), {MALLOC: 40}, reused=18),
    "nccl_graph": Case(nccl_graph("async"), {ASYNC: 24}, share=0.5, options=SMALL_PAGES),
    "nccl_graph_fast": Case(
        nccl_graph("malloc"), {MALLOC: 24}, share=0.5, options=f"mode=fast,{SMALL_PAGES}"
    ),
    "nccl_graph_linked": Case(nccl_graph("linked", SMALL_PAGES), {}),
    "ucx": Case(ucx("malloc"), {MALLOC: 36}, share=0.5, processes=2, variables=UCX),
    "ucx_async": Case(ucx("async"), {ASYNC: 72}, processes=2, options=SMALL_PAGES, variables=UCX),
    "ucx_fast": Case(
        ucx("malloc"), {MALLOC: 72}, processes=2, options=f"mode=fast,{SMALL_PAGES}", variables=UCX
    ),
    "ucx_linked": Case(ucx("linked", SMALL_PAGES), {}, variables=UCX),
    "ucx_linked_plain": Case(ucx("linked", "backing=plain"), {}, variables=UCX),
    "cupy": Case(python("cupy", "cupy_unpooled"), {MALLOC: 200}, reused=80),
    "cupy_fast": Case(python("cupy", "cupy_unpooled"), {MALLOC: 200}, options="mode=fast"),
    "cupy_async": Case(python("cupy", "cupy_async"), {ASYNC: 200}),
    "numba": Case(python("numba", "numba_kernel"), {MALLOC: 100}, reused=30),
    "jax": Case(
        python("jax", "jax_steps"), {ASYNC: 40}, variables=JAX | {"XLA_PYTHON_CLIENT_ALLOCATOR": "cuda_async"}
    ),
    # Here JAX 0.11 maps exportable pages of its own, which must reach the driver. Older ones call cuMemAlloc.
    "jax_platform": Case(
        python("jax", "jax_steps"), {}, seen=40, variables=JAX | {"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}
    ),
    "torch": Case(python("torch", "torch_steps"), {MALLOC: 400}, reused=150, variables=TORCH_UNCACHED),
    "torch_fast": Case(
        python("torch", "torch_steps"), {MALLOC: 400}, options="mode=fast", variables=TORCH_UNCACHED
    ),
    # PyTorch's own pool makes few calls, and some of those during the capture.
    "torch_graph": Case(python("torch", "torch_graph"), {MALLOC: 6}, share=0.5, variables=CUBLAS),
    "torch_async": Case(python("torch", "torch_graph"), {ASYNC: 400}, share=0.8, variables=TORCH_ASYNC),
    "torch_share": Case(python("torch", "torch_share"), {MALLOC: 4}, share=0.6, processes=2),
    "mpi": Case(
        mpi, {MALLOC: 1000}, share=0.9, reused=8, processes=4, variables=OPEN_MPI, fills_the_gpu=True
    ),
}


def run(command, case):
    environment = programs.environment(case.variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=LIMIT_S)


def faults(case, bare, preloaded):
    if bare.returncode or not bare.stdout:
        yield f"the bare program failed ({bare.returncode}):\n{bare.stdout}{bare.stderr[-3000:]}"
    if preloaded.returncode:
        yield f"the preloaded program failed ({preloaded.returncode})"
    if bare.stdout != preloaded.stdout:
        lines = (bare.stdout.splitlines(), preloaded.stdout.splitlines())
        yield "the outputs differ:\n" + "\n".join(
            difflib.unified_diff(*lines, "bare", "preloaded", lineterm="")
        )
    for kind, least in case.served.items():
        calls = programs.read_summary(preloaded.stderr, kind)
        if calls.served < max(least, case.share * (calls.served + calls.passed)):
            yield f"{kind}: wanted {least} calls and {case.share:.0%} served, found {calls}"
        if calls.processes < case.processes:
            yield f"{kind}: wanted calls in {case.processes} processes, found {calls}"
    plain, other = (programs.read_summary(preloaded.stderr, kind) for kind in (MALLOC, OTHER))
    if plain.served + other.passed < case.seen:
        yield f"fewer than {case.seen} calls were caught"
    if plain.reused < case.reused:
        yield f"fewer than {case.reused} blocks were reused"


def main():
    build, case = Path(sys.argv[1]).resolve(), CASES[sys.argv[2]]
    command = programs.prepare(lambda: case.command(build), needs_gpu="--simulated" not in sys.argv)
    commands = [command, programs.preloaded(build, f"summary=on,{case.options}") + command]
    with ThreadPoolExecutor(1 if case.fills_the_gpu else 2) as threads:
        bare, preloaded = threads.map(run, commands, [case, case])
    found = list(faults(case, bare, preloaded))
    print(preloaded.stdout + preloaded.stderr[-3000:], *found, sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
