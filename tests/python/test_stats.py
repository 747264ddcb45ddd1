"""Statistics, lanes, live blocks and scopes."""

import json
import threading

import pytest

import forebay
from support import MIB, on_new_thread


def test_statistics_follow_the_live_bytes(pool):
    kept = pool.alloc(1000)
    pool.alloc(MIB).free()
    stats = pool.stats()
    assert (stats.live_bytes, stats.live_blocks, stats.peak_live_bytes) == (1024, 1, MIB + 1024)
    assert (stats.device, stats.backing, stats.limit_bytes) == (kept.device, "virtual", 64 * MIB)
    assert stats.cached_bytes == stats.mapped_bytes - 1024
    assert dict(stats)["allocs"] == stats["allocs"] == 2
    pool.reset_peaks()
    assert pool.stats().peak_live_bytes == 1024


def test_lanes_and_blocks_name_the_thread_that_leaked(pool):
    thread, leak = on_new_thread(lambda: (threading.get_native_id(), pool.alloc(1000, forebay.PER_THREAD)))
    assert pool.blocks() == [forebay.Block(leak.ptr, 1000, "per_thread", thread)]
    (lane,) = [lane for lane in pool.lanes() if lane.live_blocks]
    assert (lane.kind, lane.id, lane.live_bytes) == ("per_thread", thread, 1024)


def test_the_largest_fit_fits_and_no_more_does(pool):
    with pool.alloc(10 * MIB):
        largest = pool.largest_fit()
        assert largest == 54 * MIB
        pool.alloc(largest).free()
        with pytest.raises(MemoryError):
            pool.alloc(largest + 1)


def test_json_holds_every_counter_however_many_lanes_there_are(pool):
    buffers = [pool.alloc(1, forebay.Stream()) for _ in range(30)]
    text = pool.stats_json()
    report, stats = json.loads(text), pool.stats()
    assert len(text) > 4096
    assert report["live_blocks"] == len(buffers)
    assert set(stats) <= report.keys()


def test_scopes_nest_ignore_other_threads_and_close_on_an_exception(pool):
    with pool.scope() as outer, pool.alloc(MIB):
        with pytest.raises(KeyError), pool.scope() as inner:
            pool.alloc(2 * MIB).free()
            on_new_thread(pool.alloc, 8 * MIB)
            raise KeyError
        pool.alloc(MIB).free()
    assert (outer.peak_bytes, inner.peak_bytes) == (3 * MIB, 2 * MIB)
