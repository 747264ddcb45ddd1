"""What forebay.install("cudf") does: it puts RMM on a pool, and so cuDF and pylibcudf, and CuPy with them.

Numba stays where cuDF puts it, on RMM, and reaches the pool through that.
"""

from __future__ import annotations

import importlib.util
import sys

from ._install import Hook
from ._pool import Pool
from .rmm import MemoryResource


class Installer:
    """Installer(pool).install(), before or after cuDF is imported or used. It is never too late."""

    def __init__(self, pool: Pool) -> None:
        self._is_managed = pool._lazy_core.backing == "managed"
        self._hooks: list[Hook] = [MemoryResource(pool)]
        if importlib.util.find_spec("cupy") is not None:  # pylibcudf can do without it
            from .cupy import Allocator

            self._hooks.append(Allocator(pool))

    def check(self) -> None:
        for hook in self._hooks:
            hook.check()

    def install(self) -> None:
        for hook in self._hooks:
            hook.install()
        # cudf.pandas turns prefetching on for the managed resource that has just been replaced.
        if getattr(sys.modules.get("cudf.pandas"), "LOADED", False) and not self._is_managed:
            sys.modules["pylibcudf"].prefetch.disable()
