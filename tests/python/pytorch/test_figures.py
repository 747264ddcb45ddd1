"""torch.cuda's statistics, its profiler, its snapshots and its memory fraction."""

import json
import pickle

import pytest

import forebay
from support import MIB, assert_leak_is_named, on_threads
from tensors import capture, empty, torch


def test_the_allocator_is_the_complete_one():
    assert forebay.torch.Allocator.complete
    assert torch.cuda.get_allocator_backend() == "forebay"


def test_allocated_bytes_and_their_peak_are_pytorchs_own_and_exact(pool):
    before = torch.cuda.memory_allocated()
    with pool.alloc(64 * MIB):  # another library's
        kept, small = empty(8), torch.empty(1, dtype=torch.uint8, device="cuda")
        empty(32)
        assert torch.cuda.memory_allocated() == before + 8 * MIB + 512
        assert torch.cuda.max_memory_allocated() == before + 40 * MIB + 512
    stats = torch.cuda.memory_stats()
    assert (stats["allocation.large_pool.allocated"], stats["allocation.large_pool.freed"]) == (2, 1)
    assert (stats["requested_bytes.small_pool.allocated"], stats["active_bytes.all.freed"]) == (1, 32 * MIB)
    torch.cuda.reset_peak_memory_stats()
    del kept, small
    assert torch.cuda.max_memory_allocated() == before + 8 * MIB + 512
    assert torch.cuda.memory_allocated() == before


def test_reserved_bytes_are_the_pools(pool):
    before = torch.cuda.memory_reserved()
    empty(100)
    most = pool.stats().mapped_bytes
    assert torch.cuda.memory_reserved() == most >= 100 * MIB
    assert "Allocated memory" in torch.cuda.memory_summary()
    torch.cuda.empty_cache()
    stats = torch.cuda.memory_stats()
    assert (torch.cuda.memory_reserved(), torch.cuda.max_memory_reserved()) == (before, most)
    assert stats["reserved_bytes.all.allocated"] == stats["reserved_bytes.all.freed"] == most - before


def test_torch_accelerator_gives_the_same_figures():
    kept = empty(8)
    empty(16)
    assert torch.accelerator.memory_allocated() == torch.cuda.memory_allocated() >= kept.nbytes
    assert torch.accelerator.max_memory_allocated() == torch.cuda.memory_allocated() + 16 * MIB
    torch.accelerator.empty_cache()
    assert torch.accelerator.memory_reserved() < 24 * MIB


def test_the_counts_add_up_under_threads():
    before = torch.cuda.memory_allocated()

    def work(index):
        with torch.cuda.stream(torch.cuda.Stream()):
            return [empty((index + size + 1) / 1024) for size in range(200)][-1]

    kept = on_threads(8, work)
    assert torch.cuda.memory_allocated() == before + sum(tensor.nbytes for tensor in kept)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == 1600


def test_the_profiler_sees_each_block_once_with_the_whole_total(tmp_path):
    kept = empty(8)
    before = torch.cuda.memory_allocated()
    private = torch.cuda.MemPool()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run:
        empty(3)
        with torch.cuda.use_mem_pool(private):
            empty(5)
    run.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    seen = [event["args"] for event in events if event["name"] == "[memory]" and event["args"]["Device Type"]]
    changes = [(event["Bytes"], event["Total Allocated"] - before) for event in seen]
    assert changes == [(3 * MIB, 3 * MIB), (-3 * MIB, 0), (5 * MIB, 5 * MIB), (-5 * MIB, 0)]
    assert min(event["Total Reserved"] for event in seen) >= kept.nbytes


def make_a_named_tensor():
    return empty(6)


def test_a_snapshot_has_stacks_and_suits_pytorchs_viewer():
    from torch.cuda import _memory_viz

    torch.cuda.memory._record_memory_history(stacks="python")
    kept = make_a_named_tensor()
    freed = empty(2).data_ptr()
    _graph, captured = capture(lambda: empty(4).copy_(kept[: 4 * MIB]))
    snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot()))

    blocks = {block["address"]: block for part in snapshot["segments"] for block in part["blocks"]}
    live = [block for block in blocks.values() if block["state"] == "active_allocated"]
    assert sum(block["size"] for block in live) == torch.cuda.memory_allocated()
    assert "make_a_named_tensor" in [frame["name"] for frame in blocks[kept.data_ptr()]["frames"]]
    events = [(event["action"], event["addr"], event["size"]) for event in snapshot["device_traces"][0]]
    wanted = [
        ("alloc", kept.data_ptr(), 6 * MIB),
        ("alloc", freed, 2 * MIB),
        ("free_completed", freed, 2 * MIB),
        ("alloc", captured.data_ptr(), 4 * MIB),
    ]
    assert [event for event in events if event in wanted] == wanted
    assert "total_allocated: 10.0MiB" in _memory_viz.segsum(snapshot)
    assert "6.0MiB" in _memory_viz.trace(snapshot)
    assert "<html" in _memory_viz.trace_plot(snapshot)


def test_the_history_keeps_only_its_newest_entries():
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=7)
    for size in range(1, 20):
        empty(size)
    events = torch.cuda.memory._snapshot()["device_traces"][0]
    assert len(events) == 7
    assert [event["size"] for event in events if event["action"] == "alloc"] == [19 * MIB]


def test_a_refusal_reaches_the_statistics_the_history_and_the_observers():
    heard = []
    torch._C._cuda_attach_out_of_memory_observer(lambda *facts: heard.append(facts[:3]))
    torch.cuda.memory._record_memory_history(stacks="python")
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out of memory\. forebay: .*limit 1\.00 GiB"):
        empty(1025)
    assert heard == [(0, 1025 * MIB, 1024 * MIB)]
    assert torch.cuda.memory_stats()["num_ooms"] == 1
    assert "oom" in [event["action"] for event in torch.cuda.memory._snapshot()["device_traces"][0]]


def test_the_memory_fraction_lowers_the_limit_and_never_raises_it(pool):
    share = 256 * MIB / pool.stats().device_bytes
    empty(900)
    torch.cuda.set_per_process_memory_fraction(share * 1.001)
    try:
        assert pool.stats().mapped_bytes <= pool.stats().limit_bytes == 256 * MIB
        assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(share)
        with pytest.raises(torch.OutOfMemoryError):
            empty(300)
        kept = empty(200)
        with pytest.raises(RuntimeError, match=r"forebay: the limit cannot fall .* is live"):
            torch.cuda.set_per_process_memory_fraction(share / 2)
        del kept
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert pool.stats().limit_bytes == 1024 * MIB


def test_a_leak_is_named_by_the_scripts_file_and_line(tmp_path):
    assert_leak_is_named(
        tmp_path,
        "forebay.install('torch', **options); import torch",
        "torch.empty(n, dtype=torch.uint8, device='cuda')",
    )
