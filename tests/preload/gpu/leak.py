"""Runs an unmodified program that leaks, built with nvcc's defaults. The refusal and the dump must name the
function that leaks, through the frames of Thrust and of the static CUDA runtime.

Usage: PYTHONPATH=tests/python leak.py BUILD_FOLDER [--build-only]
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import programs

from dumps import first_site

LIMIT_S = 100


def main():
    build, source = Path(sys.argv[1]).resolve(), Path(__file__).with_suffix(".cu")
    program = programs.prepare(lambda: [programs.compile_program(build, "leak", source)])
    for mode in ("safe", "fast"):
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "oom.html")
            command = [*programs.preloaded(build, f"mode={mode},limit=2GiB,oom_dump={page}"), *program]
            result = subprocess.run(
                command, env=programs.environment({}), capture_output=True, text=True, timeout=LIMIT_S
            )
            print(result.stderr)
            assert (result.returncode, result.stdout) == (0, "out of memory\n")
            assert re.search(
                r"holders: [^;]* from shop::summarise[^;]*; 800.00 MiB in 4 blocks", result.stderr
            )
            assert first_site(page)[-1].startswith("shop::summarise")
    return 0


if __name__ == "__main__":
    sys.exit(main())
