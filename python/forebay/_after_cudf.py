"""Runs actions once cuDF has been imported, whether that is before or after they are asked for.

Importing cuDF replaces the allocators of CuPy and Numba. forebay never imports it: that takes seconds, and
cuDF reads its settings from the environment as it is imported.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_CUDF = "cudf"
_actions: dict[str, Callable[[], None]] = {}


def after_cudf(purpose: str, action: Callable[[], None]) -> None:
    """Runs the action now if cuDF has been imported. Otherwise it replaces any other of the same purpose."""
    if sys.modules.get(_CUDF) is not None:
        importlib.import_module(_CUDF)  # waits, if another thread is in the middle of importing it
        action()
        return
    _actions[purpose] = action
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Finder:
    """Lets the other finders find cuDF, and wraps the loader that they choose."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _CUDF or not _actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        while _actions:
            _actions.pop(next(iter(_actions)))()


_finder = _Finder()
