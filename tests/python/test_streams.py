"""What counts as a stream, and fences."""

import weakref
from types import SimpleNamespace

import pytest

import forebay
from support import MIB, on_new_thread


@pytest.mark.parametrize(
    "wrap",
    [
        lambda stream: stream,
        lambda stream: stream.handle,
        lambda stream: SimpleNamespace(__cuda_stream__=stream.__cuda_stream__),
        lambda stream: SimpleNamespace(cuda_stream=stream.handle),
        lambda stream: SimpleNamespace(ptr=stream.handle, wait_event=None),
    ],
)
def test_each_kind_of_stream_argument_names_the_same_lane(pool, wrap):
    stream = forebay.Stream()
    pool.alloc(1, stream.handle).free(wrap(stream))
    pool.alloc(1, wrap(stream)).free(stream)
    assert [(lane.kind, lane.allocs) for lane in pool.lanes() if lane.allocs] == [("explicit", 2)]
    assert pool.stats().foreign_frees == 0


def test_default_streams_are_told_apart(pool):
    held = [pool.alloc(1, stream) for stream in (None, 0, forebay.LEGACY, forebay.PER_THREAD)]
    stats = pool.stats()
    assert (stats.legacy_calls, stats.per_thread_calls, stats.live_blocks) == (3, 1, len(held))


@pytest.mark.parametrize(
    ("stream", "error"),
    [
        ("0", TypeError),
        (True, TypeError),
        (2.0, TypeError),
        (SimpleNamespace(ptr=1 << 40), TypeError),
        (SimpleNamespace(__cuda_stream__=lambda: (1, 1)), TypeError),
        (3, ValueError),
        (-1, ValueError),
        (2**64, ValueError),
        (forebay.ORIGIN, ValueError),
    ],
)
def test_what_is_no_stream_never_reaches_the_driver(pool, stream, error):
    with pytest.raises(error, match="stream"):
        pool.alloc(1, stream)


def test_a_buffer_keeps_its_stream_and_can_be_freed_after_it_is_closed(pool):
    buffer = pool.alloc(1, forebay.Stream())
    stream = weakref.ref(buffer.stream)
    stream().close()
    with pytest.raises(forebay.ClosedError, match="stream"):
        buffer.fill(0)
    buffer.free()
    assert pool.stats().live_blocks == 0


@pytest.mark.sim
def test_collected_streams_go_back_to_the_cache(sim):
    forebay.Stream()
    before = sim.live_streams()
    for _ in range(100):
        forebay.Stream()
    assert sim.live_streams() == before


@pytest.mark.sim
def test_a_fence_handed_to_another_thread_orders_its_work(sim, pool):
    buffer = pool.alloc(100, forebay.PER_THREAD)
    sim.write(forebay.PER_THREAD, buffer.ptr, 100)
    fence = buffer.record()

    def consume():
        fence.wait(forebay.PER_THREAD)
        sim.write(forebay.PER_THREAD, buffer.ptr, 100)
        buffer.free(forebay.PER_THREAD)

    on_new_thread(consume)
    assert pool.stats().foreign_frees == 1


@pytest.mark.sim
def test_a_fence_is_done_only_when_its_work_is(sim):
    with forebay.Stream() as stream:
        release = sim.block(stream)
        fence = stream.record()
    assert fence.event
    assert not any(fence.query() for _ in range(5))
    assert on_new_thread(release) == 1
    fence.synchronize()
    assert fence.query()


@pytest.mark.sim
def test_a_free_waits_for_a_stream_named_by_use(sim, pool):
    own, other = forebay.Stream(), forebay.Stream()
    with pool.alloc(64 * MIB, own) as buffer:
        other.wait(own)
        buffer.use(other)
        sim.write(other, buffer.ptr, 100)
    with pool.alloc(64 * MIB, own) as buffer:
        sim.write(own, buffer.ptr, 100)


def test_no_wide_fence_runs_during_a_hold(pool):
    with forebay.hold_wide_fences():
        pool.alloc(64 * MIB).free(forebay.ALL_STREAMS)
        with pytest.raises(MemoryError) as refusal:
            pool.alloc(64 * MIB)
    assert "FENCE_FORBIDDEN" in refusal.value.status
    assert pool.alloc(64 * MIB).nbytes == 64 * MIB


def test_an_idle_thread_gives_its_memory_up_without_a_wide_fence():
    pool = forebay.Pool(limit="64MiB", fence="never")
    for _ in range(100):
        pool.alloc(64 * MIB, forebay.PER_THREAD).free()
    forebay.thread_idle()
    assert on_new_thread(pool.alloc, 64 * MIB, forebay.PER_THREAD).nbytes == 64 * MIB
