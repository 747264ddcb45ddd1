"""CUDA graphs, MemPool and the checkpoints of torch.compile: PyTorch's memory, under the pool's limit."""

import gc

import pytest

from support import MIB
from tensors import capture, empty, torch


def through_scratch(source, target, mib=100):
    scratch = empty(mib)
    scratch[: source.numel()].copy_(source)
    target.copy_(scratch[: source.numel()])


def test_graphs_on_one_handle_share_their_memory_and_give_it_back(pool):
    source, target, handle = empty(1), empty(1), torch.cuda.graph_pool_handle()
    graphs = [capture(lambda: through_scratch(source, target), pool=handle)[0] for _ in range(32)]
    assert 100 * MIB <= pool.stats().external_bytes <= 104 * MIB
    assert torch.cuda.memory_reserved() == pool.stats().mapped_bytes < 110 * MIB
    for byte, graph in enumerate(graphs):
        source.copy_(torch.full((MIB,), byte, dtype=torch.uint8))
        graph.replay()
        assert target.cpu().unique().tolist() == [byte]
    del graph, graphs
    torch.cuda.empty_cache()
    assert pool.stats().external_bytes == 0


def test_a_graphs_memory_counts_against_the_limit_until_it_is_destroyed(pool):
    source, target = empty(1), empty(1)
    graph, _ = capture(lambda: through_scratch(source, target, 600))
    with pytest.raises(torch.OutOfMemoryError, match="in external memory"):
        empty(600)
    with pytest.raises(MemoryError):
        pool.alloc(600 * MIB)
    del graph
    assert empty(1000).nbytes == 1000 * MIB


def test_a_capture_is_refused_at_the_limit_and_takes_what_the_pool_has_free(pool):
    source, target, kept = empty(1), empty(1), empty(600)

    def work():
        with pytest.raises(torch.OutOfMemoryError, match="forebay"):
            empty(500)
        through_scratch(source, target, 380)

    empty(400)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):  # with none of torch.cuda.graph's clearing up
        graph.capture_begin()
        work()
        graph.capture_end()
    graph.replay()
    torch.cuda.synchronize()
    assert kept.nbytes + 380 * MIB <= pool.stats().peak_mapped_bytes <= 1024 * MIB


def test_a_mempool_keeps_its_blocks_apart_and_in_every_figure(pool):
    private, before = torch.cuda.MemPool(), torch.cuda.memory_allocated()
    empty(1000)  # stays cached, behind the default stream
    with torch.cuda.use_mem_pool(private):
        inside = empty(600)
    outside = empty(40)
    inside.record_stream(torch.cuda.Stream())
    assert [(part["address"], part["total_size"]) for part in private.snapshot()] == [
        (inside.data_ptr(), 600 * MIB)
    ]
    assert torch.cuda.memory_allocated() == before + inside.nbytes + outside.nbytes
    assert pool.stats().external_bytes == 600 * MIB
    del inside, private
    gc.collect()
    torch.cuda.empty_cache()
    assert pool.stats().external_bytes == 0


def test_the_handler_may_free_tensors_to_let_a_mempool_grow(pool):
    private = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(private):
        held = [empty(2)]
    held.append(empty(800))
    pool.on_out_of_memory = lambda _nbytes, attempt: held.clear() or attempt == 1
    try:
        with torch.cuda.use_mem_pool(private):
            assert empty(600).nbytes == 600 * MIB
    finally:
        pool.on_out_of_memory = None
    assert not held


@pytest.mark.parametrize("lends", [True, False])
def test_a_mempool_lends_its_free_memory_only_if_it_says_so(lends):
    private = torch.cuda.MemPool(use_on_oom=lends)
    with torch.cuda.use_mem_pool(private):
        address = empty(800).data_ptr()
    if lends:
        assert empty(700).data_ptr() == address
    else:
        with pytest.raises(torch.OutOfMemoryError):
            empty(700)


def test_a_checkpoint_brings_a_graphs_output_back_to_life():
    """The steps are those of the CUDA graph trees behind torch.compile(mode="reduce-overhead")."""
    source, handle = empty(4), torch.cuda.graph_pool_handle()
    _graph, output = capture(lambda: empty(4).copy_(source), pool=handle)
    address, with_output = output.data_ptr(), torch.cuda.memory_allocated()
    assert torch._C._has_Standard_Deleter(output.untyped_storage()._cdata)
    state = torch._C._cuda_getCheckpointState(0, handle)
    live = {part["address"] for part in torch.cuda.memory_snapshot(handle) if part["allocated_size"]}
    del output
    assert torch.cuda.memory_allocated() == with_output - 4 * MIB

    storage = torch._C._construct_storage_from_data_pointer(address, torch.device("cuda:0"), 4 * MIB)
    torch._C._cuda_setCheckpointPoolState(0, state, [], [storage._cdata])
    assert torch.cuda.memory_allocated() == with_output
    assert address in live and torch._C._has_Standard_Deleter(storage._cdata)

    torch._C._cuda_setCheckpointPoolState(0, state, [storage._cdata], [])
    del storage  # which no longer owns the block
    assert torch.cuda.memory_allocated() == with_output
    torch._C._cuda_cudaCachingAllocator_raw_delete(address)
    assert torch.cuda.memory_allocated() == with_output - 4 * MIB
