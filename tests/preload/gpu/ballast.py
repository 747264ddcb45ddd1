"""Runs an unmodified program while this process leaves it half the device memory that it needs.

It must fail bare, and under option overflow give the answers that it gives with ample memory.
Usage: ballast.py BUILD_FOLDER thrust|cupy [--build-only]
"""

import ctypes
import re
import subprocess
import sys
import time
from pathlib import Path

import programs

HERE = Path(__file__).resolve().parent
LIMIT_S = 100


def run(command):
    began = time.monotonic()
    result = subprocess.run(
        command, env=programs.environment({}), capture_output=True, text=True, timeout=LIMIT_S
    )
    print(
        f"{time.monotonic() - began:.1f} s, status {result.returncode}",
        *re.findall("forebay:.*", result.stderr),
        sep="\n",
    )
    return result


def leave_free(wanted_bytes):
    """Leaves that much, and room for another context, which takes what this process's own has taken."""
    cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total, ptr = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_uint64()
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    ballast_bytes = free.value - wanted_bytes - (total.value - free.value)
    assert cuda.cuMemAlloc_v2(ctypes.byref(ptr), ctypes.c_size_t(ballast_bytes)) == 0


def command_of(build, program):
    if program == "thrust":
        return [programs.compile_program(build, "columns", HERE / "columns.cu", "-O2")]
    programs.need_module("cupy")
    return [sys.executable, HERE / "frameworks.py", "cupy_columns"]


def main():
    build = Path(sys.argv[1]).resolve()
    command = programs.prepare(lambda: command_of(build, sys.argv[2]))
    ample = run(programs.preloaded(build, "summary=on") + command)
    assert ample.returncode == 0 and ample.stdout, ample.stderr
    ((needed_bytes, _mapped_bytes),) = programs.read_summary(ample.stderr, "cudaMalloc").peaks
    leave_free(int(needed_bytes) // 2)
    assert run(command).returncode != 0, "the bare program had enough memory"
    for mode in ("safe", "fast"):
        result = run(programs.preloaded(build, f"summary=on,overflow=8GiB,mode={mode}") + command)
        assert (result.returncode, result.stdout) == (0, ample.stdout), result.stderr[-3000:]
        assert "went to the host" in result.stderr
    return 0


if __name__ == "__main__":
    sys.exit(main())
