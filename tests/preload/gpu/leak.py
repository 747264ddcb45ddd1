"""Runs an unmodified program that leaks, built with nvcc's defaults. The refusal and the dump must name the
function that leaks, through the frames of Thrust and of the static CUDA runtime.

Usage: leak.py BUILD_FOLDER [--build-only]
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import programs

LIMIT_S = 100
SKIPPED = 77


def first_site(page):
    data = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page.read_text(), re.S)[1])
    stack = data["stacks"][str(data["holders"]["sites"][0]["tag"][1])]
    return [frame[1:] for frame in stack.split("\n") if frame.startswith("*")][-1]  # after its caller


def main():
    build, build_only = Path(sys.argv[1]).resolve(), "--build-only" in sys.argv
    try:
        if not build_only and not programs.has_gpu():
            raise programs.Absent("a GPU")
        program = programs.compile_program(build, "leak", Path(__file__).with_suffix(".cu"))
    except programs.Absent as absent:
        print(f"Skipped: it needs {absent}")
        return SKIPPED
    for mode in () if build_only else ("safe", "fast"):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "oom.html")
            command = [*programs.preloaded(build, f"mode={mode},limit=2GiB,oom_dump={page}"), program]
            result = subprocess.run(
                command, env=programs.environment({}), capture_output=True, text=True, timeout=LIMIT_S
            )
            print(result.stderr)
            assert (result.returncode, result.stdout) == (0, "out of memory\n")
            assert re.search(
                r"holders: [^;]* from shop::summarise[^;]*; 800.00 MiB in 4 blocks", result.stderr
            )
            assert first_site(page).startswith("shop::summarise")
    return 0


if __name__ == "__main__":
    sys.exit(main())
