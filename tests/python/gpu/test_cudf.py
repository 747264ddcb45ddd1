"""The real cuDF and pylibcudf on a GPU, beside pandas."""

import gc
import threading

import pytest

import forebay
import late
from late import cupy, numpy
from support import MIB, on_threads

cudf = pytest.importorskip("cudf")
pandas = pytest.importorskip("pandas")
plc = pytest.importorskip("pylibcudf")
rmm = pytest.importorskip("rmm")
pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:forebay serves RMM")]
PTDS = rmm.pylibrmm.stream.PER_THREAD_DEFAULT_STREAM
INT64 = plc.DataType(plc.TypeId.INT64)


def install(limit):
    return forebay.install("cudf", pool=forebay.Pool(limit=limit))


def host_frame(seed, rows=200_000):
    numbers = numpy.random.default_rng(seed)
    keys = numbers.integers(1000, size=rows)
    return pandas.DataFrame(
        {"key": keys, "value": numbers.integers(10**6, size=rows), "name": keys.astype(str)}
    )


def query(library, frame):
    """The same code for cuDF and pandas. The answer is a list of keys and sums."""
    weights = library.DataFrame({"key": numpy.arange(0, 1000, 2), "weight": numpy.arange(500)})
    joined = frame[frame["value"] > 250_000].merge(weights, on="key").sort_values("value")
    joined["product"] = joined["value"] * joined["weight"]
    sums = joined.groupby("key")["product"].sum().sort_index()
    return list((sums if library is pandas else sums.to_pandas()).items())


def test_threads_get_the_answers_of_pandas():
    pool = install("1GiB")

    def is_right(seed):
        frame = host_frame(seed)
        return query(cudf, cudf.from_pandas(frame)) == query(pandas, frame)

    assert [is_right(100), *on_threads(8, is_right)] == [True] * 9
    assert pool.stats().allocs > 100
    pool.validate()


@pytest.mark.parametrize("wait", [None, "50ms"])
def test_threads_get_the_same_answers_when_their_columns_overflow(wait):
    pool = forebay.install("cudf", pool=forebay.Pool(limit="8MiB", overflow="2GiB", wait=wait))

    def is_right(seed):
        frame = host_frame(seed)
        return query(cudf, cudf.from_pandas(frame)) == query(pandas, frame)

    assert on_threads(4, is_right) == [True] * 4
    assert pool.stats().overflow_allocs > 10
    assert pool.stats().refusals == 0
    pool.validate()


def test_the_cupy_and_numba_under_cudf_are_on_the_pool():
    from numba import cuda

    pool = install("1GiB")
    array, numba_array = cupy.arange(1000), cuda.to_device(numpy.arange(1000))
    assert {array.data.ptr, numba_array.__cuda_array_interface__["data"][0]} <= {
        block.ptr for block in pool.blocks()
    }
    assert int((cudf.Series(array) + cudf.Series(numba_array)).sum()) == 999_000
    with pytest.raises(forebay.Error, match="backing=plain"):
        numba_array.get_ipc_handle()


@pytest.mark.parametrize("compression", ["snappy", None])
def test_parquet_files_are_written_and_read_on_threads(tmp_path, compression):
    pool = install("4GiB")

    def round_trip(seed):
        frame, path = host_frame(seed), str(tmp_path / f"{seed}.parquet")
        cudf.from_pandas(frame).to_parquet(path, compression=compression)
        copies = cudf.read_parquet(path).to_pandas(), pandas.read_parquet(path)
        return [name for copy in copies for name in frame if copy[name].tolist() != frame[name].tolist()]

    assert [round_trip(100), *on_threads(4, round_trip)] == [[]] * 5
    assert pool.stats().allocs > 100


def test_a_query_that_runs_out_of_memory_leaks_nothing_and_the_next_one_works():
    pool, frame = install("256MiB"), host_frame(0)
    same_keys = cudf.DataFrame({"key": numpy.zeros(6000, "int64"), "value": numpy.arange(6000)})
    live_bytes = []
    for _ in range(3):
        with pytest.raises(MemoryError, match="out_of_memory"):
            same_keys.merge(same_keys, on="key")  # 36 million rows
        assert query(cudf, cudf.from_pandas(frame)) == query(pandas, frame)
        gc.collect()
        live_bytes.append(pool.stats().live_bytes)
    assert live_bytes == live_bytes[:1] * 3
    pool.validate()


def sequence(rows, first):
    start, step = (plc.Scalar.from_py(number, INT64, stream=PTDS) for number in (first, 1))
    return plc.filling.sequence(rows, start, step, stream=PTDS)


def multiple(column, times):
    """A copy, or the column added to itself."""
    if times == 1:
        return column.copy(stream=PTDS)
    return plc.binaryop.binary_operation(column, column, plc.binaryop.BinaryOperator.ADD, INT64, stream=PTDS)


def total(column):
    return plc.reduce.reduce(column, plc.aggregation.sum(), INT64, stream=PTDS).to_py(stream=PTDS)


def test_threads_drop_each_others_tables_while_kernels_read_them():
    """In each round one thread of a pair queues late work on its table, and the other drops that table.

    The limit leaves no room for the dropper's next column, except in memory that such work has yet to read.
    """
    threads, rounds, rows = 4, 6, 16 * MIB
    pool = install(threads * rows * 8 + 112 * MIB)
    late.load()
    for times in (1, 2):  # loading a kernel may wait for the GPU, which would hide a missing order
        assert total(multiple(sequence(rows, 0), times)) == times * rows * (rows - 1) // 2
    handed_over, barrier = {}, threading.Barrier(threads, timeout=30)
    wrong, dropped_early = [], []

    def produce(index, first, times):
        source = sequence(rows, first)
        late.fill_late(0, 0, 0, 100_000_000)
        result = multiple(source, times)
        handed_over[index] = plc.Table([source]), forebay.Fence(forebay.PER_THREAD)
        del source
        barrier.wait()
        return total(result) // times

    def drop(index, first):
        barrier.wait()
        fence = handed_over.pop(index ^ 1)[1]
        dropped_early.append(not fence.query())
        return total(sequence(rows, first))

    def work(index):
        try:
            with cupy.cuda.Stream.ptds:
                for turn in range(rounds):
                    first = 1000 * (turn * threads + index)
                    if (index + turn) % 2:
                        answer = produce(index, first, 1 + turn // 2 % 2)
                    else:
                        answer = drop(index, first)
                    if answer != rows * first + rows * (rows - 1) // 2:
                        wrong.append((turn, index))
                    barrier.wait()
        except threading.BrokenBarrierError:
            wrong.append(f"thread {index} was left waiting")
        except BaseException:
            barrier.abort()
            raise

    on_threads(threads, work)
    assert wrong == []
    assert any(dropped_early), "no table was dropped while its kernel was queued, so nothing was tested"
    assert pool.stats().foreign_frees >= rounds * threads // 2
    pool.validate()
