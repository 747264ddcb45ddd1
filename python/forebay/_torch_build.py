"""Builds the allocator that implements PyTorch's own interface. This module does not import PyTorch."""

from __future__ import annotations

from pathlib import Path

from ._abi import LIBRARY_DIR, PACKAGE_DIR
from ._build import BuildError, Recipe, compile_library

_FOLDER = PACKAGE_DIR / "_torch_native"
_OLDEST = (2, 7)


def recipe(torch_folder: Path, version: str, commit: str) -> Recipe:
    major, minor = map(int, version.split(".")[:2])
    if (major, minor) < _OLDEST:
        raise BuildError(f"it needs PyTorch {_OLDEST[0]}.{_OLDEST[1]} or later, and this is {version}")
    flags = (
        f"-DFOREBAY_TORCH={100 * major + minor}",
        "-fvisibility=hidden",
        *(f"-L{LIBRARY_DIR}", "-lforebay", "-lforebay_torch"),
        *(f"-L{torch_folder / 'lib'}", "-lc10", "-lc10_cuda"),  # and through those, PyTorch's CUDA runtime
    )

    def make(folder: Path) -> Path:
        source, headers = _FOLDER / "allocator.cpp", [torch_folder / "include"]
        return compile_library(source, folder / "allocator.so", headers, *flags)

    return Recipe("torch", sorted(_FOLDER.glob("*.[ch]*")), (version, commit, flags), make)
