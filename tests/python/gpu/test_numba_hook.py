"""Numba on a GPU. CTest runs this with and without CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1."""

import ctypes
import gc
import pickle

import pytest

import forebay
from support import MIB, on_threads, run_python

cuda = pytest.importorskip("numba.cuda")
numpy = pytest.importorskip("numpy")
pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore:.*Grid size")]
MOST = 96 * MIB  # two do not fit, so the second has the first's memory


@cuda.jit
def fill_late(array, value, delay_ms):
    for _ in range(delay_ms):
        cuda.nanosleep(1_000_000)
    for index in range(cuda.threadIdx.x * 1024, array.size, cuda.blockDim.x * 1024):
        array[index] = value


@cuda.jit
def add(array, value):
    index = cuda.grid(1)
    if index < array.size:
        array[index] += value


@pytest.fixture(autouse=True)
def pool():
    pool = forebay.install("numba", limit="128MiB", backing="plain")
    yield pool
    gc.collect()
    assert pool.stats().live_blocks == 0


def test_threads_get_the_right_answers(pool):
    def work(index):
        host = numpy.arange(100_000)
        for round_number in range(20):
            stream = cuda.stream() if round_number % 2 else cuda.default_stream()
            array = cuda.to_device(host, stream=stream)
            add[400, 256, stream](array, index)
            result = array.copy_to_host(stream=stream)
            stream.synchronize()
            assert (result == host + index).all()

    work(0)
    on_threads(4, work)
    assert pool.stats().allocs >= 100


def test_a_free_waits_for_a_stream_that_numba_never_names():
    first_stream, second_stream = cuda.stream(), cuda.stream()
    fill_late[1, 256](cuda.device_array(1, "u1"), 0, 0)
    cuda.synchronize()
    fill_late[1, 256, first_stream](cuda.device_array(MOST, "u1"), 1, 300)
    second = cuda.device_array(MOST, "u1")
    fill_late[1, 256, second_stream](second, 2, 0)
    cuda.synchronize()
    assert set(second.copy_to_host()[::1024]) == {2}


def test_a_view_keeps_its_array_and_out_of_memory_is_a_memory_error():
    view = cuda.device_array(MOST, "u1")[10:20]
    with pytest.raises(MemoryError):
        cuda.device_array(MOST, "u1")
    free, total = cuda.current_context().get_memory_info()
    assert (free < MOST, total, view.size) == (True, 128 * MIB, 10)


def test_another_process_reads_an_array_at_its_offset():
    pytest.importorskip("cupy")
    arrays = [cuda.to_device(numpy.arange(8) + 100 * index) for index in range(2)]
    cuda.synchronize()
    handles = [cuda.current_context().get_ipc_handle(array.gpu_data) for array in arrays]
    exports = [(ctypes.string_at(handle.handle.getPtr(), 64), handle.offset) for handle in handles]
    result = run_python(
        f"""
        import ctypes
        from cupy.cuda import runtime
        for chunk, offset in {exports!r}:
            value, start = ctypes.c_int64(), runtime.ipcOpenMemHandle(chunk)
            runtime.memcpy(ctypes.addressof(value), start + offset + 3 * 8, 8, runtime.memcpyDeviceToHost)
            runtime.ipcCloseMemHandle(start)
            print(value.value)
        """
    )
    assert result.stdout.split() == ["3", "103"]


def test_another_process_opens_a_pickled_handle():
    arrays = [cuda.to_device(numpy.arange(8) + 100 * index) for index in range(2)]
    cuda.synchronize()
    result = run_python(
        f"""
        import pickle
        from numba import cuda
        with pickle.loads({pickle.dumps(arrays[1].get_ipc_handle())!r}) as array:
            print(array.copy_to_host()[3])
        """
    )
    assert result.stdout == "103\n"


def test_it_is_too_late_once_numba_has_a_context():
    cuda.current_context()
    with pytest.raises(forebay.TooLateError, match="already made its context"):
        forebay.install("numba", limit="1GiB")


def test_a_pool_that_cannot_free_on_all_streams_is_refused():
    with pytest.raises(forebay.Error, match="all streams"):
        forebay.install("numba", fence="never")


def test_the_environment_variable_selects_the_default_pool():
    result = run_python(
        """
        import forebay
        from numba import cuda
        array = cuda.to_device([1, 2, 3])
        print(array.copy_to_host().sum(), forebay.default_pool().stats().live_blocks)
        """,
        NUMBA_CUDA_MEMORY_MANAGER="forebay.numba",
    )
    assert result.stdout == "6 1\n"
