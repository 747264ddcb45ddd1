"""Builds and loads the native RMM resource."""

from __future__ import annotations

import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

import rmm

from ._abi import LIBRARY_DIR, PACKAGE_DIR
from ._build import BuildError, Recipe, compile_library, run

_MODULE = "_rmm_native"
_SOURCES = (PACKAGE_DIR / f"{_MODULE}.pyx", PACKAGE_DIR / f"{_MODULE}.hpp")
_CYTHON_FLAGS = ("--cplus",)
_COMPILER_FLAGS = ("-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE",)


def recipe() -> Recipe:
    fits = (rmm.__version__, rmm.__git_commit__, rmm.__file__, _CYTHON_FLAGS, _COMPILER_FLAGS)
    return Recipe("rmm", _SOURCES, fits, _make, _cython_version)


def load() -> ModuleType:
    try:
        spec = importlib.util.spec_from_file_location(_MODULE, recipe().result())
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (OSError, ImportError) as error:
        raise BuildError(str(error)) from error
    return module


def _cython_version() -> list[str]:
    if importlib.util.find_spec("Cython") is None:
        raise BuildError("Cython is not installed")
    return [importlib.import_module("Cython").__version__]


def _make(folder: Path) -> Path:
    rmm_prefix = _prefix_of("librmm")
    includes = (
        rmm_prefix / "include" / "rapids",  # RMM's own CCCL comes before the toolkit's
        rmm_prefix / "include",
        _prefix_of("rapids_logger") / "include",
        Path(sysconfig.get_path("include")),
    )
    # Outside the package, Cython takes `rmm` for RMM and not for the module beside this one.
    source, _header = (Path(shutil.copy(file, folder)) for file in _SOURCES)
    search = (f"-I{entry}" for entry in sys.path if entry)
    run([sys.executable, "-m", "cython", *_CYTHON_FLAGS, *search, source])
    libraries = (f"-L{place}" for place in (LIBRARY_DIR, rmm_prefix / "lib64", rmm_prefix / "lib"))
    flags = (*_COMPILER_FLAGS, *libraries, "-lforebay", "-lrmm")
    return compile_library(source.with_suffix(".cpp"), source.with_suffix(".so"), includes, *flags)


def _prefix_of(package: str) -> Path:
    """A wheel's folder; conda puts the same files in the environment's."""
    spec = importlib.util.find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else Path(sys.prefix)
