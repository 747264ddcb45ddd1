"""The hooks' allocation, which collects garbage before it refuses."""

import gc
import threading
import time

import pytest

import forebay
from forebay import _collect
from support import MIB, on_threads


class Cycle:
    """Holds a block as a hook's array does, and is freed only by the collector."""

    ptr = 0

    def __init__(self, pool, nbytes):
        self.core, self.cycle = pool._core, self
        self.ptr = _collect.alloc_for_hook(self.core, nbytes, forebay.PER_THREAD)

    def __del__(self):
        self.core.release(self.ptr, forebay.ORIGIN)
        time.sleep(0)  # other threads run during a collection whenever a finalizer lets them


@pytest.fixture(autouse=True)
def _without_garbage():
    gc.collect()
    gc.freeze()  # makes each collection quick
    yield
    gc.unfreeze()
    gc.collect()


@pytest.mark.parametrize("automatic", [True, False])
def test_threads_that_make_only_garbage_are_never_refused(pool, automatic):
    def work(_index):
        refusals = 0
        for _ in range(200):
            try:
                Cycle(pool, 8 * MIB)
            except MemoryError:
                refusals += 1
        return refusals

    (gc.enable if automatic else gc.disable)()
    try:
        assert on_threads(4, work) == [0] * 4
    finally:
        gc.enable()
    assert pool.stats().refusals > 0


def test_it_waits_for_a_collection_that_began_before_the_garbage_was_made(pool):
    collecting = threading.Event()

    class Slow:
        def __del__(self):
            collecting.set()
            time.sleep(0.2)

    def collect():
        slow = Slow()
        slow.cycle = slow
        del slow
        gc.collect()

    other = threading.Thread(target=collect)
    other.start()
    collecting.wait()
    Cycle(pool, 64 * MIB)
    assert Cycle(pool, 64 * MIB).ptr
    other.join()


def test_a_true_refusal_takes_one_collection_and_leaves_no_callback(pool):
    with pool.alloc(64 * MIB):
        before, callbacks = gc.get_stats()[2]["collections"], list(gc.callbacks)
        with pytest.raises(forebay.OutOfMemoryError):
            Cycle(pool, MIB)
    assert (gc.get_stats()[2]["collections"] - before, gc.callbacks) == (1, callbacks)


def test_a_finalizer_that_is_refused_does_not_wait_for_its_own_collection_for_ever(pool, monkeypatch):
    monkeypatch.setattr(_collect, "_PATIENCE_S", 0.05)
    outcomes = []

    class Allocates:
        def __del__(self):
            try:
                _collect.alloc_for_hook(pool._core, MIB, forebay.LEGACY)
            except MemoryError:
                outcomes.append("refused")

    with pool.alloc(64 * MIB):
        garbage = Allocates()
        garbage.cycle = garbage
        del garbage
        gc.collect()
    assert outcomes == ["refused"]


def test_an_interrupt_in_the_callback_is_not_retried(pool):
    interrupts = [KeyboardInterrupt()]

    def interrupt(_nbytes, _attempt):
        if interrupts:
            raise interrupts.pop()

    pool.on_out_of_memory = interrupt
    with pool.alloc(64 * MIB), pytest.raises(KeyboardInterrupt):
        Cycle(pool, MIB)
