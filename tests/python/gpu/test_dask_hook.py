"""Dask arrays of CuPy on worker processes, with per-thread default streams."""

import pytest

from support import MIB, local_cluster

cupy = pytest.importorskip("cupy")
distributed = pytest.importorskip("distributed")
dask_array = pytest.importorskip("dask.array")
from forebay.dask import Plugin, cluster_stats  # noqa: E402

pytestmark = pytest.mark.gpu


def test_a_cluster_computes_on_its_workers_pools():
    def chunk_sum(host):
        return (cupy.asarray(host) * 3 + 1).sum(keepdims=True).get()

    environment = {"CUPY_CUDA_PER_THREAD_DEFAULT_STREAM": "1"}
    with local_cluster(n_workers=2, threads_per_worker=4, env=environment) as client:
        client.register_plugin(Plugin("cupy", limit="256MiB"))
        count = 32 * 100_000
        sums = dask_array.arange(count, chunks=100_000).map_blocks(chunk_sum, chunks=(1,), dtype="i8")
        assert sums.sum().compute() == 3 * count * (count - 1) // 2 + count
        stats = cluster_stats(client)
    assert all(worker.per_thread_calls > 0 for worker in stats.workers.values())
    assert (stats.total["limit_bytes"], stats.total["legacy_calls"]) == (512 * MIB, 0)
