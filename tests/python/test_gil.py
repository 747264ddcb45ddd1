"""The usual call keeps the GIL, and a call that waits lets other threads run."""

import threading
import time

import pytest

import forebay
from support import MIB, switches_away

CALLS = {
    "alloc and free": lambda pool: pool.alloc(256, forebay.PER_THREAD).free(),
    "alloc and collect": lambda pool: pool.alloc(256),
    "aligned alloc": lambda pool: pool.alloc(512, alignment=512),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_busy_thread_does_not_get_the_gil_at_each_call(pool, call):
    assert switches_away(lambda: call(pool), times=500) < 50


def test_a_use_keeps_the_gil(pool):
    buffer, stream = pool.alloc(256), forebay.Stream()
    assert switches_away(lambda: buffer.use(stream), times=500) < 50


def test_the_count_of_switches_does_notice_a_release():
    assert switches_away(lambda: time.sleep(0.001), times=20) >= 10


@pytest.mark.sim
def test_an_alloc_that_waits_for_the_gpu_lets_the_thread_that_ends_the_wait_run(sim, pool):
    stream, opened_in_time = forebay.Stream(), []
    with pool.alloc(64 * MIB, stream):
        open_gate = sim.block(stream)
    opener = threading.Timer(0.1, lambda: opened_in_time.append(open_gate()))
    opener.start()
    buffer = pool.alloc_ready(64 * MIB)
    opener.join()
    assert (buffer.nbytes, opened_in_time) == (64 * MIB, [1])


@pytest.mark.parametrize("cause", ["the limit", "fail_nth"])
def test_a_callback_may_make_calls_that_wait_with_and_without_the_gil(pool, cause):
    held = [pool.alloc(64 * MIB if cause == "the limit" else 256)]

    def callback(_nbytes, _attempt):
        with forebay.Pool() as other:  # ctypes releases the GIL for the create and the trim
            other.alloc(8 * MIB).free()
        held.clear()
        return True

    pool.on_out_of_memory = callback
    if cause == "fail_nth":
        pool.configure(fail_nth=1)
    assert (pool.alloc(MIB).nbytes, held) == (MIB, [])
    assert switches_away(lambda: pool.alloc(256), times=500) < 50
