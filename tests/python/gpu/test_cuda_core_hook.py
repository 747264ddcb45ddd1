"""cuda.core on a GPU."""

import pytest

import forebay
import late
from support import MIB, on_new_thread, on_threads

core = pytest.importorskip("cuda.core")
from forebay.cuda_core import MemoryResource  # noqa: E402

pytestmark = pytest.mark.gpu
WHOLE = 64 * MIB  # the pool's limit, so that the next buffer must have the same memory


@pytest.fixture(autouse=True)
def device():
    device = core.Device()
    device.set_current()
    return device


def test_threads_copy_through_pinned_and_device_buffers_on_their_ptds(pool):
    resource, pinned = MemoryResource(pool), MemoryResource(forebay.Pool(backing="pinned"))
    assert (resource.device_id, resource.is_host_accessible, pinned.is_host_accessible) == (0, False, True)

    def work(index):
        core.Device().set_current()
        stream = core.PER_THREAD_DEFAULT_STREAM
        for _ in range(20):
            on_device, on_host = resource.allocate(4096, stream=stream), pinned.allocate(4096, stream=stream)
            on_device.fill(index, stream=stream)
            on_device.copy_to(on_host, stream=stream)
            on_device.close()
            stream.sync()
            assert set(late.numpy.from_dlpack(on_host).tolist()) == {index}

    on_threads(4, work)
    stats = pool.stats()
    assert (stats.allocs, stats.live_blocks, stats.legacy_calls) == (80, 0, 0)


def test_a_buffer_collected_on_another_thread_is_not_reused_early(pool, device):
    late.load()
    resource, stream = MemoryResource(pool), device.create_stream()
    held = [resource.allocate(WHOLE, stream=core.PER_THREAD_DEFAULT_STREAM)]
    with late.cupy.cuda.Stream.ptds:
        late.fill_late(held[0].handle, WHOLE, 1)
    on_new_thread(held.clear)
    second = resource.allocate(WHOLE, stream=stream)
    second.fill(2, stream=stream)
    assert late.bytes_seen(second.handle, WHOLE) == {2}


def test_a_graph_builder_is_a_stream_and_its_graph_keeps_the_memory(pool, device):
    resource, stream = MemoryResource(pool), device.create_stream()
    result = resource.allocate(MIB, stream=stream)
    stream.sync()
    builder = device.create_graph_builder().begin_building()
    scratch = resource.allocate(MIB, stream=builder)
    scratch.fill(5, stream=builder)
    scratch.copy_to(result, stream=builder)
    scratch.close(builder)
    graph = builder.end_building().complete()
    other = resource.allocate(MIB, stream=stream)
    other.fill(7, stream=stream)
    graph.launch(stream)
    assert [late.bytes_seen(buffer.handle, MIB) for buffer in (result, other)] == [{5}, {7}]
    assert pool.stats().capture_calls > 0


def test_buffers_are_aligned_to_512_bytes(pool, device):
    resource, stream = MemoryResource(pool), device.create_stream()
    buffers = [resource.allocate(size, stream=stream) for size in range(1, 3000, 100)]
    assert {int(buffer.handle) % 512 for buffer in buffers} == {0}


def test_out_of_memory_is_a_memory_error(pool, device):
    with pytest.raises(MemoryError):
        MemoryResource(pool).allocate(2 * WHOLE, stream=device.default_stream)
