"""Tensors that other streams, devices and processes use."""

import sys

import pytest

from support import MIB, SIMULATED, run, run_python
from tensors import empty, torch

two_devices = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two devices")


def test_record_stream_on_a_new_stream_each_step_holds_little(pool):
    for _ in range(200):
        side, tensor = torch.cuda.Stream(), empty(64)
        tensor.record_stream(side)
        del tensor
        torch.cuda.synchronize()
    assert pool.stats().peak_mapped_bytes <= 2 * 64 * MIB + 16 * MIB


@pytest.mark.sim
@pytest.mark.parametrize("device", [0, 1])
def test_record_stream_delays_reuse_past_a_stream_of_either_device(sim, device):
    empty(1, "cuda:1")
    side, first = torch.cuda.Stream(device), empty(768)
    sim.write(side.cuda_stream, first.data_ptr(), first.nbytes)
    first[100:].record_stream(side)
    del first
    second = empty(768)
    sim.write(None, second.data_ptr(), second.nbytes)  # the simulator reports it unless it is ordered
    torch.cuda.synchronize(device)


@two_devices
@pytest.mark.parametrize("peer_access", [0, 1] if SIMULATED else [1])
def test_tensors_move_between_devices(peer_access):
    source = """
        import forebay, torch
        forebay.install("torch")
        values = torch.arange(100_000)
        assert torch.equal(values.to("cuda:0").to("cuda:1").to("cuda:0").cpu(), values)
        assert torch.cuda.max_memory_allocated(1) >= values.nbytes
        """
    run_python(source, FOREBAY_SIM_PEER_ACCESS=peer_access)


SENDER = """
import sys, forebay, torch

def add_one(tensor):
    tensor.copy_(tensor.cpu() + 1)
    torch.cuda.synchronize()

if __name__ == "__main__":
    forebay.install("torch", backing=sys.argv[1])
    neighbour, shared = torch.arange(7, 1007).cuda(), torch.arange(1000).cuda()
    child = torch.multiprocessing.get_context("spawn").Process(target=add_one, args=(shared,))
    try:
        child.start()
    except RuntimeError as error:
        sys.exit(print(error))
    child.join()
    print(child.exitcode, shared.cpu().sum().item(), neighbour.cpu().sum().item())
"""


@pytest.mark.parametrize(("backing", "said"), [("plain", "0 500500 506500"), ("virtual", "backing=plain")])
def test_a_tensor_reaches_another_process_or_the_error_names_the_option(tmp_path, backing, said):
    (tmp_path / "sender.py").write_text(SENDER)
    assert said in run([sys.executable, tmp_path / "sender.py", backing]).stdout


def test_raw_blocks_and_turning_the_cache_off(pool):
    before = torch.cuda.memory_allocated()
    ptr = torch.cuda.caching_allocator_alloc(MIB, stream=torch.cuda.Stream())
    assert pool.location(ptr) == "device" and torch.cuda.memory_allocated() == before + MIB
    torch.cuda.caching_allocator_enable(False)
    try:
        uncached = empty(1)
        assert torch.cuda.memory_allocated() == before + MIB
        torch.cuda.caching_allocator_delete(ptr)
    finally:
        torch.cuda.caching_allocator_enable(True)
    del uncached
    assert torch.cuda.memory_allocated() == before
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.cuda.caching_allocator_delete(ptr)
