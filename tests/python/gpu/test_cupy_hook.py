"""CuPy on a GPU. CTest runs this with and without CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=1."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import forebay
import late
from late import cupy, numpy
from support import MIB, assert_leak_is_named, on_new_thread, on_threads

pytestmark = pytest.mark.gpu
MOST = 96 * MIB  # two do not fit, so the second has the first's memory


@pytest.fixture(autouse=True)
def pool():
    pool = forebay.install("cupy", pool=forebay.Pool(limit="128MiB"))
    late.load()
    yield pool
    pool.validate()


def test_threads_get_the_right_answers_on_their_default_streams(pool):
    def work(index):
        host = numpy.random.default_rng(index).integers(0, 1000, 100_000)
        for _ in range(20):
            assert int((cupy.asarray(host) * 2 + index).sum()) == (host * 2 + index).sum()

    on_threads(8, work)
    stats = pool.stats()
    per_thread = cupy.cuda.get_current_stream().ptr == forebay.PER_THREAD
    assert (stats.per_thread_calls > 0, stats.legacy_calls > 0) == (per_thread, not per_thread)
    assert stats.live_blocks == 0
    assert cupy.get_default_memory_pool().total_bytes() == 0


def test_arrays_past_the_limit_overflow_and_compute_alike():
    pool = forebay.install("cupy", pool=forebay.Pool(limit="2MiB", overflow="256MiB"))
    host = numpy.random.default_rng(0).integers(0, 1000, 2**20)
    array = cupy.asarray(host)
    assert pool.location(array.data.ptr) == "host"
    assert (cupy.sort(array.copy() * 2).get() == numpy.sort(host * 2)).all()


def test_the_late_kernel_does_show_a_missing_order():
    array = cupy.empty(MOST, "u1")
    with cupy.cuda.Stream(non_blocking=True) as _first:
        late.fill_late(array.data.ptr, MOST, 1)
    with cupy.cuda.Stream(non_blocking=True):
        late.fill_late(array.data.ptr, MOST, 2, 0)
    assert late.bytes_seen(array.data.ptr, MOST) == {1}


@pytest.mark.parametrize("owner", ["parked", "gone", "destroyed stream"])
def test_an_array_dropped_on_another_thread_is_not_reused_early(owner):
    held = []

    def produce():
        with cupy.cuda.Stream(non_blocking=True) if owner == "destroyed stream" else cupy.cuda.Stream.ptds:
            held.append(cupy.empty(MOST, "u1"))
            late.fill_late(held[0].data.ptr, MOST, 1)

    with ThreadPoolExecutor(1) as executor:
        executor.submit(produce).result()
        if owner != "parked":
            executor.shutdown()
        held.clear()
        with cupy.cuda.Stream(non_blocking=True):
            second = cupy.empty(MOST, "u1")
            late.fill_late(second.data.ptr, MOST, 2, 0)
        assert late.bytes_seen(second.data.ptr, MOST) == {2}


def test_out_of_memory_collects_cycles_and_then_raises_cupys_class():
    gc.disable()
    try:
        cycle = [cupy.empty(MOST, "u1")]
        cycle.append(cycle)
        del cycle
        held = cupy.empty(MOST, "u1")
    finally:
        gc.enable()
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match="134,217,728"):
        cupy.empty_like(held)
    assert int(cupy.ones(3).sum()) == 3


def test_a_captured_graph_keeps_its_temporaries():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        source = cupy.ones(MIB)
        result = (source + 1) * 2
        stream.begin_capture()
        result = (source + 1) * 2
        graph = stream.end_capture()
        others = [cupy.full(MIB, 7.0) for _ in range(4)]
        source.fill(4)
        graph.launch(stream)
        assert [float(array.mean()) for array in (result, *others)] == [10, 7, 7, 7, 7]


@pytest.mark.parametrize("convert", [cupy.asarray, cupy.from_dlpack])
@pytest.mark.parametrize("call", [lambda function: function(), on_new_thread])
def test_cupy_takes_a_buffer_after_its_owners_late_write(pool, convert, call):
    buffer = pool.alloc(1024, forebay.PER_THREAD)
    buffer.fill(0)
    with cupy.cuda.Stream.ptds:
        late.fill_late(buffer.ptr, 1024, 9)

    def consume():
        with cupy.cuda.Stream(non_blocking=True):
            array = convert(buffer)
            return array.data.ptr, array.get()[0]

    assert call(consume) == (buffer.ptr, 9)


def test_a_cupy_stream_is_a_stream_argument(pool):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        buffer = pool.alloc(1, stream)
        late.fill_late(buffer.ptr, 1, 9)
    assert buffer.copy_to_host() == b"\x09"


def test_a_leak_is_named_by_the_scripts_file_and_line(tmp_path):
    assert_leak_is_named(tmp_path, "forebay.install('cupy', **options); import cupy", "cupy.ones(n, 'u1')")
