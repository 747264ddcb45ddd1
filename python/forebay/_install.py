"""forebay.install: several libraries on one pool, or no change at all."""

from __future__ import annotations

import importlib
import threading
from collections.abc import Mapping
from typing import Protocol

from ._arguments import option_text
from ._core import Core, OutOfMemoryCallback
from ._pool import Pool

_HOOKS = {
    "cudf": "Installer",
    "cupy": "Allocator",
    "torch": "Allocator",
    "numba": "Installer",
    "rmm": "MemoryResource",
}
_OTHER_NAMES = {
    "pytorch": "torch",
    "numba.cuda": "numba",
    "numba-cuda": "numba",
    "pylibcudf": "cudf",
    "cudf.pandas": "cudf",
}

_lock = threading.RLock()
_installed: Pool | None = None


class Hook(Protocol):
    def check(self) -> None:
        """Raises unless install would work."""

    def install(self) -> None: ...


def library_names(libraries: tuple[str, ...]) -> list[str]:
    names = []
    for library in libraries:
        name = library.strip().lower() if isinstance(library, str) else None
        name = _OTHER_NAMES.get(name or "", name)
        if name is None or name not in _HOOKS:
            raise ValueError(f"no hook for {library!r}; each argument is one of {', '.join(_HOOKS)}")
        names.append(name)
    return list(dict.fromkeys(names))


def choose_pool(pool: Pool | None, options: Mapping[str, object], *, serves_peers: bool = True) -> Pool:
    """The pool given; or the installed one, if there are no options or the same; or a new one."""
    text = option_text("", dict(sorted(options.items())))
    if pool is None:
        last = installed_pool()
        if last is not None and text in ("", last._lazy_core.options):
            return last
        return Pool._around(Core.create_on_first_use(text, serves_peers=serves_peers))
    if not isinstance(pool, Pool):
        raise TypeError(f"pool must be a forebay.Pool, not {pool!r}; give options as keywords")
    if text:
        raise TypeError("give a pool or options for a new one, not both")
    return pool


def install(
    *libraries: str,
    pool: Pool | None = None,
    on_out_of_memory: OutOfMemoryCallback | None = None,
    **options: object,
) -> Pool:
    """Makes any of "cudf", "cupy", "torch", "numba" and "rmm" allocate from one pool, and returns it.

    That is the pool given; or that of the last call, when this one has no options or the same; or a new one.
    It raises TooLateError, and changes no library, if one of them has already fixed its allocator.
    It does not initialise CUDA, so the process may still fork: a new pool is then made on its first use.
    """
    global _installed
    names = library_names(libraries)
    if not names:
        raise TypeError(f"install needs the name of a library: {', '.join(_HOOKS)}")
    kinds = [getattr(importlib.import_module(f"forebay.{name}"), _HOOKS[name]) for name in names]
    with _lock:
        # PyTorch's hook lets each device in as it is first used, and copies without peer access itself.
        pool = choose_pool(pool, options, serves_peers=names != ["torch"])
        hooks: list[Hook] = [kind(pool) for kind in kinds]
        for hook in hooks:
            hook.check()
        if on_out_of_memory is not None:
            pool.on_out_of_memory = on_out_of_memory
        for hook in hooks:
            hook.install()
        _installed = Pool._around(pool._lazy_core)
    return pool


def installed_pool() -> Pool | None:
    """The pool of the last install(). Closing what that returned does not take it from the libraries."""
    return None if _installed is None else Pool._around(_installed._lazy_core)
