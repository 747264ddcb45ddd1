"""A CUDA memory pool that understands per-thread default streams.

    pool = forebay.install("cupy", "torch", limit="80%")

Importing it makes no CUDA call. Each hook is in a module of its own, which imports its library:
forebay.cudf, forebay.cupy, forebay.torch, forebay.numba, forebay.rmm, forebay.cuda_core and forebay.dask.
"""

from ._abi import c as _c
from ._buffer import Buffer
from ._errors import ClosedError, Error, OptionError, OutOfMemoryError, TooLateError
from ._install import install, installed_pool
from ._labels import label
from ._pool import Pool, default_pool, prometheus
from ._stats import Block, LabelStats, Lane, Scope, Stats
from ._streams import (
    ALL_STREAMS,
    LEGACY,
    ORIGIN,
    PER_THREAD,
    Fence,
    Stream,
    StreamLike,
    hold_wide_fences,
    thread_idle,
)

__version__: str = _c.forebay_version().decode()

__all__ = [
    "ALL_STREAMS",
    "LEGACY",
    "ORIGIN",
    "PER_THREAD",
    "Block",
    "Buffer",
    "ClosedError",
    "Error",
    "Fence",
    "LabelStats",
    "Lane",
    "OptionError",
    "OutOfMemoryError",
    "Pool",
    "Scope",
    "Stats",
    "Stream",
    "StreamLike",
    "TooLateError",
    "default_pool",
    "hold_wide_fences",
    "install",
    "installed_pool",
    "label",
    "prometheus",
    "thread_idle",
]
