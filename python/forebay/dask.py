"""A pool for each worker of a dask.distributed cluster, and the statistics of them all."""

from __future__ import annotations

import os
import socket
from dataclasses import dataclass, field
from typing import Any

import distributed

from ._arguments import option_text
from ._core import OutOfMemoryCallback
from ._errors import Error
from ._install import install, library_names
from ._pool import Pool
from ._stats import LabelStats, Stats

_NAME = "forebay"
_NOT_SUMMED = ("device", "backing", "page_bytes")


class Plugin(distributed.WorkerPlugin):  # type: ignore[misc]
    """client.register_plugin(Plugin("cupy", limit="40%")) takes the arguments of forebay.install.

    Workers that join later get it too. With no library named, tasks reach the pool by worker_pool().
    """

    name = _NAME

    def __init__(
        self, *libraries: str, on_out_of_memory: OutOfMemoryCallback | None = None, **options: object
    ) -> None:
        self.libraries = library_names(libraries)
        self.on_out_of_memory = on_out_of_memory
        self.options: dict[str, Any] = options
        option_text("", options)  # a mistake of type is better raised here than on each worker
        self.pools: dict[str, Pool] = {}  # by worker, since workers in one process may share this object

    def setup(self, worker: Any) -> None:
        if self.libraries:
            pool = install(*self.libraries, on_out_of_memory=self.on_out_of_memory, **self.options)
        else:
            pool = Pool(on_out_of_memory=self.on_out_of_memory, **self.options)
        self.pools[worker.id] = pool

    def teardown(self, worker: Any) -> None:
        pool = self.pools.pop(worker.id, None)
        if pool is not None:
            pool.close()


@dataclass(frozen=True)
class ClusterStats:
    workers: dict[str, Stats]  # by address
    total: dict[str, int]  # each counter's sum; that of a peak is an upper bound
    worker_labels: dict[str, dict[str, LabelStats]] = field(default_factory=dict)  # by address and label
    labels: dict[str, LabelStats] = field(default_factory=dict)  # their sums


def worker_pool(worker: Any = None) -> Pool:
    """The pool of the worker that runs this task."""
    worker = worker or distributed.get_worker()
    pools = (plugin.pools.get(worker.id) for plugin in worker.plugins.values() if isinstance(plugin, Plugin))
    pool = next(pools, None)
    if pool is None:
        raise Error(f"worker {worker.address} has no pool; register forebay.dask.Plugin first")
    return pool


def cluster_stats(client: Any = None) -> ClusterStats:
    """The statistics of every worker's pool. A pool that workers share counts once in the total."""
    replies = (client or distributed.get_client()).run(_report)
    total: dict[str, int] = {}
    labels: dict[str, LabelStats] = {}
    for report in {report.pool: report for report in replies.values()}.values():
        for name in report.stats:
            if name not in _NOT_SUMMED:
                total[name] = total.get(name, 0) + report.stats[name]
        for name, own in report.labels.items():
            others = labels.get(name, LabelStats(name, 0, 0))
            labels[name] = LabelStats(
                name, own.live_bytes + others.live_bytes, own.peak_live_bytes + others.peak_live_bytes
            )
    workers = {address: report.stats for address, report in replies.items()}
    return ClusterStats(
        workers, total, {address: report.labels for address, report in replies.items()}, labels
    )


@dataclass(frozen=True)
class _Report:
    pool: tuple[str, int, int]
    stats: Stats
    labels: dict[str, LabelStats]


def _report(dask_worker: Any) -> _Report:
    pool = worker_pool(dask_worker)
    return _Report((socket.gethostname(), os.getpid(), pool.handle), pool.stats(), pool.labels())
