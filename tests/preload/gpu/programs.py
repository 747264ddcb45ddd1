"""Builds and starts real CUDA programs, bare or preloaded. The tests and the benchmarks share it."""

import ctypes
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

SKIPPED = 77
UNITS = {"B": 1, "bytes": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "TiB": 2**40}


class Absent(Exception):
    """Something that a program needs is not on this machine."""


def has_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def need_module(name: str) -> None:
    if not importlib.util.find_spec(name):
        raise Absent(f"the Python package {name}")


def need_command(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not path:
        raise Absent(f"the command {name}")
    return path


def library_flags(name: str, header: str) -> list[str]:
    """nvcc's flags for one of NVIDIA's libraries, from the Toolkit, the system or NVIDIA's wheels."""
    prefixes = [Path(need_command("nvcc")).resolve().parent.parent, Path("/usr")]
    wheels = importlib.util.find_spec("nvidia")
    for folder in (wheels and wheels.submodule_search_locations) or []:
        prefixes += sorted(Path(folder).iterdir())
    ucx = importlib.util.find_spec("libucx")
    prefixes += [Path(folder) for folder in (ucx and ucx.submodule_search_locations) or []]
    for prefix in prefixes:
        files = sorted([*prefix.glob(f"lib*/lib{name}.so*"), *prefix.glob(f"lib/*-linux-gnu/lib{name}.so*")])
        if files and (prefix / "include" / header).exists():
            folder = files[0].parent
            # After the Toolkit's own headers, which a wheel may hold other versions of.
            include = f"-Xcompiler=-idirafter,{prefix}/include"
            return [
                include,
                f"-L{folder}",
                f"-Xlinker=-l:{files[0].name},--disable-new-dtags,-rpath,{folder}",
            ]
    raise Absent(f"lib{name} with {header}")


def compile_program(build: Path, name: str, source: Path, *flags: str) -> Path:
    """With nvcc's defaults, but for the flags given."""
    program = build / "preload-programs" / name
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        program.parent.mkdir(exist_ok=True)
        unfinished = f"{program}.{os.getpid()}"  # another case may be building the same program
        subprocess.run([need_command("nvcc"), source, "-o", unfinished, *flags], check=True, timeout=500)
        os.replace(unfinished, program)
    return program


def prepare(make_command: Callable[[], list], *, needs_gpu: bool = True) -> list:
    """A test's command. It exits as skipped if something is absent, and at once under --build-only."""
    build_only = "--build-only" in sys.argv
    try:
        if needs_gpu and not build_only and not has_gpu():
            raise Absent("a GPU")
        command = make_command()
    except Absent as absent:
        print(f"Skipped: it needs {absent}")
        sys.exit(SKIPPED)
    if build_only:
        sys.exit(0)
    return command


def preloaded(build: Path, options: str) -> list[str]:
    """What to put before a command."""
    return [str(build / "bin/forebay"), "run", f"--options={options}", "--"]


def environment(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("FOREBAY_")} | variables


@dataclass
class Calls:
    """One line of a summary, added up over the processes."""

    served: int = 0
    passed: int = 0
    reused: int = 0
    processes: int = 0
    peaks: list[tuple[float, float]] = field(default_factory=list)  # live and mapped bytes


def read_summary(text: str, kind: str) -> Calls:
    calls = Calls()
    counts = rf"  {kind}: (\d+) served, (\d+) passed on(?:, (\d+) blocks reused)?"
    peaks = r"(?:; peak ([\d.]+) (\w+) live, ([\d.]+) (\w+) mapped)?"
    for served, passed, reused, live, live_unit, mapped, mapped_unit in re.findall(counts + peaks, text):
        calls.served += int(served)
        calls.passed += int(passed)
        calls.reused += int(reused or 0)
        calls.processes += 1
        if live:
            calls.peaks.append((float(live) * UNITS[live_unit], float(mapped) * UNITS[mapped_unit]))
    return calls
