"""Labels, which say what memory is for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ._abi import c


@contextmanager
def label(name: str) -> Iterator[None]:
    """Labels what this thread allocates, in any pool and through any library, in a block or a function.

    Labels nest into a path, such as "query/join". They belong to the thread, not to a coroutine.
    """
    if not isinstance(name, str):
        raise TypeError(f"a label must be a str, not {type(name).__name__}")
    c.forebay_label_push(name.replace("\0", "\\0").encode(errors="backslashreplace"))
    try:
        yield
    finally:
        c.forebay_label_pop()
