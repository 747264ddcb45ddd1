"""RMM's own buffers on a GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import forebay
import late
from support import MIB, on_threads

rmm = pytest.importorskip("rmm")
pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("error:forebay serves RMM")]
PTDS = rmm.pylibrmm.stream.PER_THREAD_DEFAULT_STREAM
MOST = 96 * MIB  # two do not fit, so the second has the first's memory


@pytest.fixture(autouse=True)
def pool():
    return forebay.install("rmm", pool=forebay.Pool(limit="128MiB"))


def test_threads_keep_their_own_bytes_on_their_ptds(pool):
    def work(index):
        data = bytes([index]) * (100_000 + index)
        for _ in range(50):
            assert rmm.DeviceBuffer.to_device(data, PTDS).tobytes(PTDS) == data

    on_threads(8, work)
    stats = pool.stats()
    assert (stats.per_thread_calls, stats.live_blocks) == (2 * 8 * 50, 0)


def test_a_buffer_destroyed_on_the_wrong_threads_ptds_is_not_reused_early():
    late.load()
    held = []

    def produce():
        held.append(rmm.DeviceBuffer(size=MOST, stream=PTDS))
        late.fill_late(held[0].ptr, MOST, 1)

    with ThreadPoolExecutor(1, initializer=late.cupy.cuda.Stream.ptds.use) as owner:
        owner.submit(produce).result()
        held.clear()
        second = rmm.DeviceBuffer(size=MOST, stream=PTDS)
        with late.cupy.cuda.Stream.ptds:
            late.fill_late(second.ptr, MOST, 2, 0)
        assert late.bytes_seen(second.ptr, MOST) == {2}


def test_out_of_memory_is_rmms_own_and_leaves_no_cuda_error():
    with pytest.raises(MemoryError, match="out_of_memory"):
        rmm.DeviceBuffer(size=2 * MOST)
    assert rmm.DeviceBuffer.to_device(b"fine").tobytes() == b"fine"
