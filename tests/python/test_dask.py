"""A real local cluster, with worker processes."""

import os

import pytest

import forebay
from support import MIB, assert_survives_many_lives, local_cluster

distributed = pytest.importorskip("distributed")
from forebay.dask import ClusterStats, Plugin, cluster_stats, worker_pool  # noqa: E402


@pytest.fixture(scope="module")
def client():
    with local_cluster(n_workers=2, threads_per_worker=2) as made:
        yield made


def test_the_classes_survive_many_lives():
    assert_survives_many_lives(lambda: Plugin("cudf", limit="1GiB"))
    assert_survives_many_lives(lambda: ClusterStats({}, {}))


def test_statistics_before_the_plugin_say_what_to_do(client):
    with pytest.raises(forebay.Error, match=r"register forebay\.dask\.Plugin"):
        cluster_stats(client)


def test_a_bad_option_reaches_the_client(client):
    with pytest.raises(forebay.OptionError, match="limt"):
        client.register_plugin(Plugin(limt="1GiB"))


def test_each_worker_has_its_own_pool_and_the_total_sums_them(client):
    def round_trip(byte):
        with worker_pool().alloc(MIB, forebay.PER_THREAD) as buffer:
            buffer.fill(byte)
            return buffer.copy_to_host(bytearray(1))[0], os.getpid()

    client.register_plugin(Plugin(limit="16MiB"))
    futures = [
        client.submit(round_trip, byte, workers=worker, pure=False)
        for worker in client.nthreads()
        for byte in range(10)
    ]
    results, processes = zip(*client.gather(futures), strict=True)
    assert list(results) == [*range(10)] * 2
    assert len(set(processes) - {os.getpid()}) == 2
    stats = cluster_stats(client)
    assert [worker.allocs for worker in stats.workers.values()] == [10, 10]
    assert (stats.total["allocs"], stats.total["live_bytes"], stats.total["limit_bytes"]) == (20, 0, 32 * MIB)


def test_labels_are_given_for_each_worker_and_summed(client):
    def join():
        with forebay.label("join"):
            worker_pool().alloc(3 * MIB).free()
            distributed.get_worker().kept = worker_pool().alloc(MIB)

    client.register_plugin(Plugin(limit="16MiB"))
    client.gather([client.submit(join, workers=worker, pure=False) for worker in client.nthreads()])
    stats = cluster_stats(client)
    assert list(stats.worker_labels.values()) == 2 * [{"join": forebay.LabelStats("join", MIB, 3 * MIB)}]
    assert stats.labels == {"join": forebay.LabelStats("join", 2 * MIB, 6 * MIB)}


def test_a_tasks_refusal_is_a_memory_error_at_the_client(client):
    client.register_plugin(Plugin(limit="8MiB"))
    with pytest.raises(forebay.OutOfMemoryError):
        client.submit(lambda: worker_pool().alloc(9 * MIB).nbytes).result()


def test_a_worker_that_joins_later_gets_a_pool(client):
    client.register_plugin(Plugin(limit="4MiB"))
    client.cluster.scale(3)
    client.wait_for_workers(3, timeout=120)
    assert cluster_stats(client).total["limit_bytes"] == 12 * MIB
