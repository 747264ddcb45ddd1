"""Four libraries on one pool, on a GPU."""

import pytest

import forebay
from support import MIB, on_new_thread

cupy = pytest.importorskip("cupy")
torch = pytest.importorskip("torch")
numba_cuda = pytest.importorskip("numba.cuda")
rmm = pytest.importorskip("rmm")
pytestmark = pytest.mark.gpu
MOST = 200 * MIB  # two do not fit


def test_each_library_in_turn_fills_what_the_last_one_freed():
    pool = forebay.install("cupy", "torch", "numba", "rmm", limit="256MiB")
    makers = [
        lambda: cupy.empty(MOST, "u1"),
        lambda: torch.empty(MOST, dtype=torch.uint8, device="cuda"),
        lambda: numba_cuda.device_array(MOST, "u1"),
        lambda: rmm.DeviceBuffer(size=MOST),
    ]

    def fill_and_read(make, byte):
        array = cupy.asarray(make())
        assert pool.stats().live_bytes == MOST
        array.fill(byte)
        return int(array.min()), int(array.max())

    for byte, make in enumerate(makers * 2):
        assert on_new_thread(fill_and_read, make, byte) == (byte, byte)
    assert pool.stats().live_blocks == 0
