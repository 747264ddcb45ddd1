"""Compiles a native part on first use, and keeps it in the user's cache.

The binary interfaces of RMM and PyTorch change with each release, so no wheel of forebay could carry the
parts that implement them.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ._abi import PACKAGE_DIR

HEADERS = PACKAGE_DIR / "include"
COMPILER_FLAGS = ("-std=c++20", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC")


class BuildError(Exception):
    """Its text says what is missing."""


@dataclass
class Recipe:
    name: str
    sources: Iterable[Path]
    fits: object  # all else that the result depends on, such as the library's version and the flags
    make: Callable[[Path], Path]  # builds in an empty folder, and returns the result
    other_tools: Callable[[], list[str]] = list  # their versions

    def cache_path(self) -> Path:
        """The name has two keys: one for what the result must fit, and one for the tools that build it."""
        sources = [source.read_bytes() for source in (*self.sources, *sorted(HEADERS.glob("forebay/*")))]
        start = f"{self.name}-{_key(self.fits, COMPILER_FLAGS, sources)}"
        cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "forebay"
        suffix = sysconfig.get_config_var("EXT_SUFFIX")
        try:
            return cache / f"{start}-{_key(self.other_tools(), _compiler_version())}{suffix}"
        except BuildError:
            # A container image may hold the result without the tools that built it.
            built = max(cache.glob(f"{start}-*{suffix}"), key=os.path.getmtime, default=None)
            if built is None:
                raise
            return built

    def result(self) -> Path:
        path = self.cache_path()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path.with_suffix(".lock"), "w") as lock:  # the workers of a cluster start together
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                        self.make(Path(folder)).replace(path)
        return path


def compile_library(source: Path, result: Path, includes: Iterable[str | Path], *flags: str) -> Path:
    """The libraries that it links are loaded by the time that it is, and are then found by their names."""
    folders = (*includes, _cuda_headers(), HEADERS)
    run([*_compiler(), *COMPILER_FLAGS, *(f"-I{folder}" for folder in folders), source, "-o", result, *flags])
    return result


def run(command: list[str | Path]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise BuildError(f"{shlex.join(map(str, command))} failed:\n{result.stderr[:4000]}")
    return result.stdout


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _compiler_version() -> list[str]:
    compiler = _compiler()
    if shutil.which(compiler[0]) is None:
        raise BuildError(f"there is no C++ compiler called {compiler[0]}")
    return [*compiler, run([*compiler, "--version"]).partition("\n")[0]]  # later lines depend on the locale


def _cuda_headers() -> Path:
    nvcc = shutil.which("nvcc")
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    toolkits += [f"{entry}/nvidia/cu13" for entry in sys.path]
    toolkits += [str(Path(nvcc).resolve().parents[1]) if nvcc else None, sys.prefix, "/usr/local/cuda"]
    toolkits += [f"{entry}/triton/backends/nvidia" for entry in sys.path]  # which comes with PyTorch
    for toolkit in filter(None, toolkits):
        for folder in (Path(toolkit, "include"), *Path(toolkit).glob("targets/*/include")):
            if (folder / "cuda_runtime_api.h").exists() and (folder / "crt/host_defines.h").exists():
                return folder
    raise BuildError("no CUDA headers; set CUDA_HOME, or pip install nvidia-cuda-runtime nvidia-cuda-crt")
