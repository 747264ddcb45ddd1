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
_SOURCES = (PACKAGE_DIR / f"{_MODULE}.pyx", PACKAGE_DIR / f"{_MODULE}.hpp")
_HEADERS = PACKAGE_DIR / "include"
_CYTHON_FLAGS = ("--cplus",)
_COMPILER_FLAGS = (
    *("-std=c++20", "-O2", "-DNDEBUG", "-w", "-shared", "-fPIC"),
    "-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE",
)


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
    """The name has two keys: one for what the module must fit, and one for the tools that build it."""
    sources = [source.read_bytes() for source in (*_SOURCES, *sorted(_HEADERS.glob("forebay/*")))]
    fit = _key(rmm.__version__, rmm.__git_commit__, rmm.__file__, _CYTHON_FLAGS, _COMPILER_FLAGS, sources)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "forebay"
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    try:
        return cache / f"rmm-{fit}-{_key(_tool_versions())}{suffix}"
    except BuildError:
        # A container image may hold the module without the tools that built it.
        built = max(cache.glob(f"rmm-{fit}-*{suffix}"), key=os.path.getmtime, default=None)
        if built is None:
            raise
        return built


def _key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or ["c++"]


def _tool_versions() -> list[str]:
    if importlib.util.find_spec("Cython") is None:
        raise BuildError("Cython is not installed")
    compiler = _compiler()
    if shutil.which(compiler[0]) is None:
        raise BuildError(f"there is no C++ compiler called {compiler[0]}")
    version = _run([*compiler, "--version"]).partition("\n")[0]  # the later lines depend on the locale
    return [importlib.import_module("Cython").__version__, *compiler, version]


def _build(path: Path) -> None:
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
        source, _header = (Path(shutil.copy(file, folder)) for file in _SOURCES)
        _run(
            [
                sys.executable,
                "-m",
                "cython",
                *_CYTHON_FLAGS,
                *(f"-I{entry}" for entry in sys.path if entry),
                source,
            ]
        )
        built = source.with_suffix(".so")
        _run(
            [
                *_compiler(),
                *_COMPILER_FLAGS,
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


def _run(command: list[str | Path]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise BuildError(f"{shlex.join(map(str, command))} failed:\n{result.stderr[:4000]}")
    return result.stdout
