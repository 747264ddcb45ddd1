"""The CUDA Array Interface and DLPack, with NumPy as a consumer and the simulator as the judge of order."""

import pytest

import forebay
from support import MIB, on_new_thread

WHOLE = 64 * MIB  # the pool's limit, so that the next buffer must have the same memory


def reuse(sim, pool, stream):
    buffer = pool.alloc(WHOLE, stream)
    sim.write(stream, buffer.ptr, WHOLE)


def test_the_array_interface_describes_the_bytes_and_never_names_stream_0(pool):
    stream = forebay.Stream()
    for given, exported in ((None, 1), (0, 1), (stream, stream.handle)):
        buffer = pool.alloc(10, given)
        assert buffer.__cuda_array_interface__ == {
            "version": 3,
            "shape": (10,),
            "strides": None,
            "typestr": "|u1",
            "data": (buffer.ptr, False),
            "stream": exported,
        }
    assert pool.alloc(0).__cuda_array_interface__["data"] == (0, False)


@pytest.mark.sim
@pytest.mark.parametrize("export_on", [lambda export: export(), on_new_thread])
def test_a_ptds_is_exported_as_a_stream_behind_the_owners_work(sim, pool, export_on):
    buffer = pool.alloc(100, forebay.PER_THREAD)
    sim.write(forebay.PER_THREAD, buffer.ptr, 100)
    stream = export_on(lambda: buffer.__cuda_array_interface__["stream"])
    assert stream > forebay.PER_THREAD
    sim.write(stream, buffer.ptr, 100)


@pytest.mark.sim
def test_exports_from_any_number_of_threads_and_buffers_share_a_few_streams(sim, pool):
    def export(count):
        buffers = [pool.alloc(256, forebay.PER_THREAD) for _ in range(count)]
        sim.write(forebay.PER_THREAD, buffers[0].ptr, 256)
        return [(buffer, buffer.__cuda_array_interface__["stream"]) for buffer in buffers]

    before = sim.live_streams()
    batches = [export(1000)] + [on_new_thread(export, 10) for _ in range(40)]
    assert sim.live_streams() - before <= 8
    for (buffer, stream), *_ in batches:
        sim.write(stream, buffer.ptr, 256)


@pytest.mark.sim
def test_a_free_waits_for_a_consumer_of_the_array_interface(sim, pool):
    own, consumers = forebay.Stream(), forebay.Stream()
    with pool.alloc(WHOLE, own) as buffer:
        consumers.wait(buffer.__cuda_array_interface__["stream"])
        sim.write(consumers, buffer.ptr, WHOLE)
    reuse(sim, pool, own)


def test_an_exported_buffer_is_freed_when_wide_fences_are_forbidden():
    pool = forebay.Pool(fence="never")
    with pool.alloc(8) as buffer:
        assert buffer.__cuda_array_interface__["shape"] == (8,)
    assert pool.stats().live_blocks == 0


@pytest.mark.sim
@pytest.mark.parametrize("own", [forebay.PER_THREAD, forebay.LEGACY, forebay.Stream])
def test_dlpack_orders_the_consumer_after_the_owner_and_the_free_after_both(sim, pool, own):
    own, consumers = own() if callable(own) else own, forebay.Stream()
    with pool.alloc(WHOLE, own) as buffer:
        sim.write(own, buffer.ptr, WHOLE)
        capsule = buffer.__dlpack__(stream=consumers.handle)
        sim.write(consumers, buffer.ptr, WHOLE)
    del capsule
    reuse(sim, pool, own)


@pytest.mark.sim
def test_dlpack_stream_minus_1_asks_for_no_order(sim, pool):
    own, consumers = forebay.Stream(), forebay.Stream()
    with pool.alloc(WHOLE, own) as buffer:
        sim.write(own, buffer.ptr, WHOLE)
        buffer.__dlpack__(stream=-1)
        sim.write(consumers, buffer.ptr, WHOLE)
    assert sim.take_reports() != ""
    reuse(sim, pool, own)


@pytest.mark.parametrize(("version", "name"), [(None, "dltensor"), ((1, 1), "dltensor_versioned")])
def test_a_capsule_keeps_the_memory_until_it_goes(pool, version, name):
    with pool.alloc(100) as buffer:
        assert buffer.__dlpack_device__() == (2, 0)
        capsules = [buffer.__dlpack__(max_version=version), buffer.__dlpack__(max_version=version)]
    assert f'"{name}"' in repr(capsules[0])
    capsules.pop()
    assert pool.stats().live_blocks == 1
    on_new_thread(capsules.clear)
    assert pool.stats().live_blocks == 0


def test_dlpack_cannot_move_to_another_gpu_or_to_the_host_without_a_copy(pool):
    with pytest.raises(BufferError, match="DLPack device"):
        pool.alloc(1).__dlpack__(dl_device=(2, 1))
    with pytest.raises(BufferError, match="through a copy"):
        pool.alloc(1).__dlpack__(dl_device=(1, 0), copy=False)


@pytest.mark.parametrize(("backing", "is_shared"), [("pinned", True), ("managed", True), ("virtual", False)])
def test_numpy_may_ask_for_the_cpu_device(backing, is_shared):
    numpy = pytest.importorskip("numpy", "2.2")
    buffer = forebay.Pool(backing=backing).alloc(5, forebay.Stream())
    buffer.fill(3)
    array = numpy.from_dlpack(buffer, device="cpu")
    assert (array.tolist(), array.ctypes.data == buffer.ptr) == ([3] * 5, is_shared)


@pytest.mark.parametrize("backing", ["pinned", "managed"])
def test_numpy_reads_host_memory_through_dlpack(backing):
    numpy = pytest.importorskip("numpy", "2.2")
    pool = forebay.Pool(backing=backing)
    buffer = pool.alloc(numpy.int64(5), forebay.Stream())
    buffer.fill(3)
    shared, copied = numpy.from_dlpack(buffer), numpy.from_dlpack(buffer, copy=True)
    shared[0] = 9
    assert buffer.copy_to_host(numpy.empty(5, "u1")).tolist() == [9, 3, 3, 3, 3]
    del buffer
    assert (shared.dtype, copied.tolist(), pool.stats().live_blocks) == (numpy.uint8, [3] * 5, 2)
    del shared, copied
    assert pool.stats().live_blocks == 0
