"""Options overflow and wait, as Python sees them."""

import threading
import time
from datetime import timedelta

import pytest

import forebay
from support import MIB, on_new_thread


def test_a_buffer_overflows_and_says_where_it_lies():
    with forebay.Pool(limit="8MiB", overflow="16MiB") as pool:
        plug, buffer = pool.alloc(8 * MIB), pool.alloc(MIB)
        assert (plug.location, buffer.location, pool.location(buffer.ptr + 5)) == ("device", "host", "host")
        assert {block.ptr: block.overflow for block in pool.blocks()} == {plug.ptr: False, buffer.ptr: True}
        assert sorted(lane.overflow for lane in pool.lanes()) == [False, True]
        stats = pool.stats()
        assert (stats.overflow_allocs, stats.overflow_live_bytes, stats.live_bytes) == (1, MIB, 9 * MIB)
        assert abs(stats.overflow_first_ns - time.time_ns()) < 60e9
        with pytest.raises(forebay.OutOfMemoryError, match=r"limit 8\.00 MiB.*overflow limit 16\.00 MiB"):
            pool.alloc(16 * MIB)


def test_a_request_that_waits_lets_the_thread_that_frees_run():
    with forebay.Pool(limit="8MiB", wait=timedelta(minutes=1)) as pool:
        held = on_new_thread(pool.alloc, 8 * MIB)

        def free_once_it_waits():
            while not pool.stats().memory_waits:
                time.sleep(0.001)
            held.free()

        freer = threading.Thread(target=free_once_it_waits)
        freer.start()
        assert pool.alloc(8 * MIB).location == "device"
        freer.join()
        assert pool.stats().memory_timeouts == 0


def test_a_bare_number_is_no_duration():
    with pytest.raises(forebay.OptionError, match="seconds or milliseconds"):
        forebay.Pool(wait=5)
