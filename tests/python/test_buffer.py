"""Freeing a buffer, and the work that it queues."""

import array
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import forebay
from support import MIB, on_new_thread, on_threads


def test_free_with_and_the_collector_each_free_once(pool):
    explicit = pool.alloc(1000)
    explicit.free()
    explicit.free()
    with pool.alloc(1000) as scoped:
        scoped.free()
    pool.alloc(1000)
    cycle = [pool.alloc(1000)]
    cycle.append(cycle)
    del cycle, explicit, scoped
    on_new_thread(gc.collect)
    stats = pool.stats()
    assert (stats.allocs, stats.frees, stats.live_bytes) == (4, 4, 0)


@pytest.mark.parametrize(
    "use",
    [
        lambda buffer: buffer.ptr,
        lambda buffer: buffer.fill(0),
        lambda buffer: buffer.use(forebay.LEGACY),
        lambda buffer: buffer.copy_to_host(),
        lambda buffer: buffer.copy_from_host(b"x"),
        lambda buffer: buffer.synchronize(),
        lambda buffer: buffer.host_view(),
        lambda buffer: buffer.__enter__(),
        lambda buffer: buffer.__cuda_array_interface__,
        lambda buffer: buffer.__dlpack__(),
        lambda buffer: forebay.Pool().alloc(8).copy_from(buffer),
    ],
)
def test_use_after_free_says_so(pool, use):
    buffer = pool.alloc(8)
    buffer.free()
    with pytest.raises(forebay.ClosedError, match="has been freed"):
        use(buffer)


def test_a_refused_free_leaves_the_buffer_live():
    pool = forebay.Pool(fence="never")
    buffer = pool.alloc(8)
    for stream, error in (("main", TypeError), (forebay.ALL_STREAMS, forebay.Error)):
        with pytest.raises(error):
            buffer.free(stream)
    assert not buffer.freed
    buffer.free()
    assert pool.stats().live_blocks == 0


def test_an_overrun_is_reported_by_a_free_that_still_frees():
    pool = forebay.Pool(debug=True)
    buffer = pool.alloc(256)
    forebay._abi.c.forebay_fill(buffer.ptr, 1, 260, forebay.LEGACY)
    with pytest.raises(forebay.Error) as caught:
        buffer.free()
    assert "CORRUPTED" in caught.value.status
    assert buffer.freed


@pytest.mark.parametrize("stream", [None, forebay.PER_THREAD, forebay.Stream])
@pytest.mark.parametrize(
    "data", [b"", b"bytes", bytearray(b"ab"), array.array("d", [1, 2]), memoryview(b"abc")]
)
def test_any_host_buffer_makes_the_round_trip(pool, stream, data):
    expected = bytes(data)
    buffer = pool.alloc(len(expected), stream() if callable(stream) else stream)
    buffer.copy_from_host(data)
    assert buffer.copy_to_host() == expected


def test_copies_take_offsets_and_follow_the_fill(pool):
    buffer = pool.alloc(8, forebay.Stream())
    buffer.fill(ord("."))
    buffer.copy_from_host(b"abc", offset=5)
    assert buffer.copy_to_host() == b".....abc"
    assert buffer.copy_to_host(offset=4) == b".abc"
    out = bytearray(2)
    assert buffer.copy_to_host(out, offset=5) is out
    assert out == b"ab"


def test_a_copy_that_does_not_fit_touches_nothing(pool):
    buffer = pool.alloc(4)
    buffer.fill(0)
    for call, error in [
        (lambda: buffer.copy_from_host(b"12345"), ValueError),
        (lambda: buffer.copy_from_host(b"12", offset=3), ValueError),
        (lambda: buffer.copy_from_host(b"1", offset=-1), ValueError),
        (lambda: buffer.copy_from_host(memoryview(b"1234")[::2]), BufferError),
        (lambda: buffer.copy_from_host("text"), TypeError),
        (lambda: buffer.copy_from_host(None), TypeError),
        (lambda: buffer.copy_to_host(bytearray(5)), ValueError),
        (lambda: buffer.copy_to_host(offset=5), ValueError),
        (lambda: buffer.copy_to_host(b"1234"), BufferError),
        (lambda: buffer.copy_from(pool.alloc(5)), ValueError),
        (lambda: buffer.fill(256), ValueError),
    ]:
        with pytest.raises(error):
            call()
    assert buffer.copy_to_host() == bytes(4)


def filled_on_this_thread(pool, nbytes, byte):
    buffer = pool.alloc(nbytes, forebay.PER_THREAD)
    buffer.fill(byte)
    return buffer


@pytest.mark.parametrize("owner", ["parked", "gone"])
def test_another_thread_reads_what_the_owners_ptds_wrote(pool, owner):
    with ThreadPoolExecutor(1) as executor:
        buffer = executor.submit(filled_on_this_thread, pool, 64, 7).result()
        if owner == "gone":
            executor.shutdown()  # the reader will most likely get its thread ident
        assert on_new_thread(buffer.copy_to_host) == bytes([7]) * 64


def test_a_buffer_collected_on_another_thread_is_not_reused_early(pool):
    with ThreadPoolExecutor(1) as owner:
        held = [owner.submit(filled_on_this_thread, pool, 64 * MIB, 1).result()]
        held.clear()
        second = filled_on_this_thread(pool, 64 * MIB, 2)
        owner.submit(lambda: forebay.Fence(forebay.PER_THREAD).synchronize()).result()
    assert second.copy_to_host(bytearray(4)) == bytes([2]) * 4


def test_a_spill_to_pinned_memory_may_free_its_source_at_once(pool):
    source = pool.alloc(64 * MIB, forebay.Stream())
    source.fill(5)
    spilled = forebay.Pool(backing="pinned").alloc(64 * MIB, forebay.Stream())
    spilled.copy_from(source)
    source.free()
    pool.alloc(64 * MIB, forebay.Stream()).fill(6)
    view = spilled.host_view()
    assert (view[0], view[-1]) == (5, 5)


def test_a_host_view_keeps_its_memory_and_needs_host_memory(pool):
    pinned = forebay.Pool(backing="pinned")
    with pinned.alloc(2) as buffer:
        view = buffer.host_view()
        view[:] = b"hi"
        assert buffer.copy_to_host() == b"hi"
    assert pinned.stats().live_blocks == 1
    del view
    assert pinned.stats().live_blocks == 0
    with pytest.raises(BufferError, match="copy_to_host"):
        pool.alloc(2).host_view()


def test_threads_that_hand_buffers_on_keep_their_own_bytes(pool):
    handed = []

    def work(index):
        for _ in range(100):
            handed.append((filled_on_this_thread(pool, 4096, index), index))
            buffer, byte = handed.pop(0)
            assert buffer.copy_to_host() == bytes([byte]) * 4096

    on_threads(8, work)
    assert pool.stats().live_blocks == 0
