"""Options, limits, the out-of-memory callback and a pool's lifetime."""

import copy
import gc
import pickle
import threading
import weakref

import pytest

import forebay
from support import MIB, on_threads, run_python


@pytest.mark.parametrize("limit", ["64MiB", "64 MiB", " 64mib ", 64 * MIB, float(64 * MIB)])
def test_a_limit_means_the_same_however_it_is_typed(limit):
    assert forebay.Pool(limit=limit).stats().limit_bytes == 64 * MIB


def test_keywords_override_the_option_string_which_overrides_the_environment(monkeypatch):
    monkeypatch.setenv("FOREBAY_CONF", "limit=16MiB,backing=plain")
    assert forebay.Pool("limit=32MiB").stats().limit_bytes == 32 * MIB
    stats = forebay.Pool("limit=32MiB", limit="64MiB", backing=None, checks=False, peers=[]).stats()
    assert (stats.limit_bytes, stats.backing) == (64 * MIB, "plain")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"limt": "1GiB"}, "limt"),
        ({"limit": "lots"}, "lots"),
        ({"limit": -1}, "limit"),
        ({"limit": "1GiB,backing=plain"}, "limit"),
        ({"limit": "1GiB\0"}, "null"),
        ({"limit=1GiB,backing": "plain"}, "unknown option"),
    ],
)
def test_a_bad_option_is_named(options, named):
    with pytest.raises(forebay.OptionError, match=named):
        forebay.Pool(**options)


def test_a_device_number_in_place_of_options_is_refused():
    with pytest.raises(TypeError, match="device=0"):
        forebay.Pool(0)


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_a_path_stays_a_path(tmp_path, kind):
    path = tmp_path / 'a, "b"; limit=1 é.csv'
    with forebay.Pool(trace=kind(path)) as pool:
        pool.alloc(1000).free()
    assert ",allocate," in path.read_text()


def test_out_of_memory_is_a_memory_error_and_the_pool_goes_on(pool):
    for nbytes in (65 * MIB, 2**64 - 1, 2**100):
        with pytest.raises(MemoryError) as refusal:
            pool.alloc(nbytes)
        assert isinstance(refusal.value, forebay.OutOfMemoryError)
    assert "OUT_OF_MEMORY" in pickle.loads(pickle.dumps(refusal.value)).status
    assert pool.alloc(64 * MIB).nbytes == 64 * MIB


@pytest.mark.parametrize(("nbytes", "error"), [(-1, ValueError), (1.5, TypeError), ("1MiB", TypeError)])
def test_a_bad_size_allocates_nothing(pool, nbytes, error):
    with pytest.raises(error):
        pool.alloc(nbytes)
    assert pool.stats().allocs == 0


def test_alignment_is_honoured_or_refused(pool):
    buffers = [pool.alloc(100, alignment=65536), pool.alloc(100), pool.alloc(100, alignment=65536)]
    buffers += [pool.alloc_ready(100), pool.alloc_ready(100, alignment=65536)]
    assert [buffers[i].ptr % 65536 for i in (0, 2, 4)] == [0, 0, 0]
    with pytest.raises(forebay.Error, match="align"):
        pool.alloc(100, alignment=768)


def test_the_callback_spills_and_the_allocation_is_retried(pool):
    spillable = [pool.alloc(16 * MIB) for _ in range(4)]
    calls = []

    def spill(nbytes, attempt):
        calls.append((nbytes, attempt, threading.get_ident()))
        spillable.pop().free()
        return True

    pool.on_out_of_memory = spill
    assert pool.alloc(32 * MIB).nbytes == 32 * MIB
    assert calls == [(32 * MIB, attempt, threading.get_ident()) for attempt in (1, 2)]


def test_a_callback_that_declines_or_is_removed_leaves_the_refusal():
    calls = []
    pool = forebay.Pool(limit="8MiB", on_out_of_memory=lambda *call: calls.append(call))
    held = pool.alloc(8 * MIB)
    for _ in range(2):
        with pytest.raises(MemoryError):
            pool.alloc(held.nbytes)
        pool.on_out_of_memory = None
    assert calls == [(8 * MIB, 1)]


@pytest.mark.parametrize("method", ["alloc", "alloc_ready"])
@pytest.mark.parametrize("raised", [KeyError("spill failed"), KeyboardInterrupt()])
def test_what_the_callback_raises_reaches_the_caller(pool, method, raised):
    def fail(_nbytes, _attempt):
        raise raised

    pool.on_out_of_memory = fail
    with pool.alloc(64 * MIB), pytest.raises((MemoryError, KeyboardInterrupt)) as caught:
        getattr(pool, method)(MIB)
    assert raised is (caught.value.__cause__ if isinstance(raised, Exception) else caught.value)


def test_trim_gives_free_memory_back(pool):
    pool.alloc(32 * MIB).free()
    pool.trim(8 * MIB)
    assert pool.stats().mapped_bytes <= 8 * MIB
    pool.trim()
    assert pool.stats().mapped_bytes == 0


def test_configure_changes_a_running_pool(pool):
    pool.configure(fail_nth=2)
    pool.alloc(1)
    with pytest.raises(MemoryError):
        pool.alloc(1)
    with pytest.raises(forebay.OptionError, match="backing"):
        pool.configure(backing="plain")
    pool.configure(limit="1GiB")
    assert pool.stats().limit_bytes == 2**30


def test_a_closed_pool_refuses_and_its_buffers_live_on():
    with forebay.Pool() as pool:
        buffer = pool.alloc(3)
    pool.close()
    for call in (lambda: pool.alloc(1), pool.stats, pool.trim):
        with pytest.raises(forebay.ClosedError, match="closed"):
            call()
    buffer.copy_from_host(b"abc")
    assert buffer.copy_to_host() == b"abc"


@pytest.mark.sim
def test_a_buffer_keeps_its_pool_until_it_is_freed(sim):
    gc.collect()
    before = sim.device_bytes()
    buffer = forebay.Pool().alloc(8 * MIB)
    gc.collect()
    assert sim.device_bytes() >= before + 8 * MIB
    buffer.free()
    assert sim.device_bytes() == before


def test_a_pool_whose_callback_refers_to_it_is_collected():
    def make():
        pool = forebay.Pool()
        held = [pool.alloc(1)]
        pool.on_out_of_memory = lambda *_: (pool, held.clear())
        return weakref.ref(pool._core)

    core = make()
    gc.collect()
    assert core() is None


def test_closing_under_allocating_threads_only_raises():
    pool = forebay.Pool()

    def work(index):
        with pytest.raises(forebay.ClosedError):
            for count in range(10**9):
                pool.alloc(1024, forebay.PER_THREAD).free()
                if index == 0 and count == 500:
                    pool.close()

    on_threads(4, work)


def test_the_default_pool_is_shared_and_outlives_a_close():
    with forebay.default_pool() as first:
        buffer = first.alloc(256)
    assert buffer.ptr in [block.ptr for block in forebay.default_pool(0).blocks()]


def test_owners_cannot_be_copied(pool):
    for owner in (pool, pool.alloc(1), forebay.Stream(), forebay.Fence()):
        for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
            with pytest.raises(TypeError, match="cannot be copied"):
                duplicate(owner)


@pytest.mark.sim
def test_another_device_gets_a_pool_with_the_same_options():
    result = run_python(
        """
        import forebay
        pool = forebay.Pool(device=0, limit="8MiB")
        other = pool.on_device(1)
        buffer = other.alloc(4, forebay.Stream(1))
        buffer.copy_from_host(b"four")
        stats = pool.on_device(1).stats()
        print(buffer.device, stats.limit_bytes, stats.allocs, buffer.copy_to_host())
        """,
        FOREBAY_SIM_DEVICES=2,
    )
    assert result.stdout == f"1 {8 * MIB} 1 bytearray(b'four')\n"


def test_importing_needs_no_driver_and_a_pool_says_what_is_missing():
    result = run_python(
        """
        import forebay
        try:
            forebay.Pool()
        except forebay.Error as error:
            print(error.status, error)
        """,
        FOREBAY_DRIVER="/no/such/driver.so",
    )
    assert "NO_DEVICE" in result.stdout
    assert "/no/such/driver.so" in result.stdout
