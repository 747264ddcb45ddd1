"""The CuPy hook under CuPy's own memory classes and arrays."""

import gc
import sys
from types import SimpleNamespace

import pytest

import forebay
from simulated import cupy, current
from support import (
    MIB,
    assert_leak_is_named,
    assert_survives_many_lives,
    on_new_thread,
    on_threads,
    switches_away,
)

import forebay.cupy  # isort: skip


@pytest.fixture
def malloc(pool):
    forebay.install("cupy", pool=pool)
    return cupy.cuda.alloc


def array(nbytes):
    return cupy.ndarray((nbytes,), "u1")


def test_blocks_are_aligned_to_512_bytes_and_are_freed_with_their_arrays(pool, malloc):
    arrays = [array(size) for size in range(1, 3000, 100)]
    assert {made.data.ptr % 512 for made in arrays} == {0}
    assert [made.data.mem.size for made in arrays] == list(range(1, 3000, 100))
    assert (malloc(0).ptr, pool.stats().live_blocks) == (0, 30)
    arrays.clear()
    assert pool.stats().live_blocks == 0


def test_the_usual_call_runs_no_python_of_ours_and_keeps_the_gil(malloc):
    malloc(100)
    files = []
    sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename))
    malloc(100)
    sys.setprofile(None)
    assert [file for file in files if not file.endswith("simulated.py")] == []
    assert switches_away(lambda: malloc(100), times=500) < 50


def test_a_block_goes_back_to_its_own_stream_from_any_thread(sim, pool, malloc):
    def produce():
        current.stream = SimpleNamespace(ptr=forebay.PER_THREAD)
        malloc(100)
        block = malloc(64 * MIB)
        sim.write(forebay.PER_THREAD, block.ptr, 100)
        return block

    on_new_thread(produce)
    assert pool.stats().per_thread_calls >= 2
    buffer = pool.alloc(64 * MIB, forebay.Stream())
    sim.write(buffer.stream, buffer.ptr, 100)


def test_threads_whose_arrays_die_in_cycles_lose_no_block_and_are_not_refused(pool, malloc):
    def work(_index):
        for _ in range(50):
            cycle = [array(8 * MIB)]
            cycle.append(cycle)
            del cycle

    gc.freeze()  # makes each collection quick
    try:
        on_threads(4, work)
    finally:
        gc.unfreeze()
    gc.collect()
    stats = pool.stats()
    assert (stats.allocs, stats.live_blocks) == (200, 0)


def test_out_of_memory_is_cupys_class_and_keeps_nothing_alive(pool, malloc):
    def fail():
        held = array(64 * MIB)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="67,108,864"):
            array(held.size)

    gc.disable()
    try:
        fail()
        assert pool.stats().live_blocks == 0
    finally:
        gc.enable()


@pytest.mark.parametrize(("size", "error"), [(-1, OverflowError), (1.5, TypeError), (2**64 - 1, MemoryError)])
def test_a_bad_size_allocates_nothing(pool, malloc, size, error):
    malloc(1)
    with pytest.raises(error):
        malloc(size)
    assert pool.stats().live_blocks == 0


def test_an_array_outlives_its_allocator_and_its_pool(sim):
    gc.collect()
    before = sim.device_bytes()
    block = forebay.cupy.Allocator(forebay.Pool())(8 * MIB)
    gc.collect()
    sim.write(forebay.LEGACY, block.ptr, 8 * MIB)
    del block
    assert sim.device_bytes() == before


def test_the_hook_and_its_blocks_survive_many_lives(pool, malloc):
    assert_survives_many_lives(lambda: forebay.cupy.Allocator(pool))
    assert_survives_many_lives(lambda: malloc(100).mem)
    assert pool.stats().live_blocks == 0


def test_a_leak_is_named_by_the_scripts_file_and_line(tmp_path):
    assert_leak_is_named(
        tmp_path, "from simulated import cupy; forebay.install('cupy', **options)", "cupy.cuda.alloc(n)"
    )
