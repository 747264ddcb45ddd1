"""Compiles the native RMM resource on first use, and keeps it in the user's cache.

RMM's binary interface changes with each release, so no wheel of forebay could carry it.
"""

from __future__ import annotations

import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import rmm

from ._abi import LIBRARY_DIR, PACKAGE_DIR

_MODULE = "_rmm_native"
_SOURCE = PACKAGE_DIR / f"{_MODULE}.pyx"
_HEADERS = PACKAGE_DIR / "include"


class BuildError(Exception):
    """Its text says what is missing."""


def load() -> ModuleType:
    try:
        path = _cache_path()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path.with_suffix(".lock"), "w") as lock:  # the workers of a cluster start together
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not path.exists():
                    _build(path)
        spec = importlib.util.spec_from_file_location(_MODULE, path)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (OSError, ImportError) as error:
        raise BuildError(str(error)) from error
    return module


def _cache_path() -> Path:
    key = hashlib.sha256(f"{rmm.__version__} {rmm.__git_commit__} {rmm.__file__}".encode())
    for source in (_SOURCE, *sorted(_HEADERS.glob("forebay/*"))):
        key.update(source.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return cache / "forebay" / f"rmm-{key.hexdigest()[:16]}{sysconfig.get_config_var('EXT_SUFFIX')}"


def _build(path: Path) -> None:
    if importlib.util.find_spec("Cython") is None:
        raise BuildError("Cython is not installed")
    compiler = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if shutil.which(compiler[0]) is None:
        raise BuildError(f"there is no C++ compiler called {compiler[0]}")
    rmm_prefix = _prefix_of("librmm")
    includes = [
        rmm_prefix / "include" / "rapids",  # RMM's own CCCL comes before the toolkit's
        rmm_prefix / "include",
        _prefix_of("rapids_logger") / "include",
        _cuda_headers(),
        sysconfig.get_path("include"),
        _HEADERS,
    ]
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        # Outside the package, Cython takes `rmm` for RMM and not for the module beside this one.
        source = Path(shutil.copy(_SOURCE, folder))
        _run(
            [
                sys.executable,
                "-m",
                "cython",
                "--cplus",
                *(f"-I{entry}" for entry in sys.path if entry),
                source,
            ]
        )
        built = source.with_suffix(".so")
        _run(
            [
                *compiler,
                *("-std=c++20", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC"),
                "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE",
                *(f"-I{folder}" for folder in includes),
                source.with_suffix(".cpp"),
                *("-o", built),
                # Both are loaded by the time that the module is, and are then found by their names.
                *(f"-L{folder}" for folder in (LIBRARY_DIR, rmm_prefix / "lib64", rmm_prefix / "lib")),
                *("-lforebay", "-lrmm"),
            ]
        )
        built.replace(path)


def _prefix_of(package: str) -> Path:
    """A wheel's folder; conda puts the same files in the environment's."""
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else Path(sys.prefix)


def _cuda_headers() -> Path:
    nvcc = shutil.which("nvcc")
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    toolkits += [f"{entry}/nvidia/cu13" for entry in sys.path]
    toolkits += [str(Path(nvcc).resolve().parents[1]) if nvcc else None, sys.prefix, "/usr/local/cuda"]
    for toolkit in filter(None, toolkits):
        for folder in (Path(toolkit, "include"), *Path(toolkit).glob("targets/*/include")):
            if (folder / "cuda_runtime_api.h").exists() and (folder / "crt/host_defines.h").exists():
                return folder
    raise BuildError("no CUDA headers; set CUDA_HOME, or pip install nvidia-cuda-runtime nvidia-cuda-crt")


def _run(command: list[str | Path]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise BuildError(f"{shlex.join(map(str, command))} failed:\n{result.stderr[:4000]}")
