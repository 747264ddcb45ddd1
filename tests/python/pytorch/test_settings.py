"""What a process settles before its first tensor: a missing compiler, and PyTorch's own variables."""

from pathlib import Path

import pytest

from forebay import _torch_build
from forebay._build import BuildError
from support import run_python
from tensors import torch


def test_without_a_compiler_it_warns_once_and_the_statistics_still_work(tmp_path):
    source = """
        import forebay, torch
        MIB = 2**20
        pool = forebay.install("torch")
        forebay.install("torch")
        kept = torch.empty(8 * MIB, dtype=torch.uint8, device="cuda")
        on_host = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=on_host, profile_memory=True) as run:
            torch.empty(32 * MIB, dtype=torch.uint8, device="cuda")
        assert max(event.device_memory_usage for event in run.events()) == 32 * MIB
        for module in (torch.cuda, torch.accelerator):
            assert (module.memory_allocated(), module.max_memory_allocated()) == (8 * MIB, 40 * MIB)
            assert module.memory_reserved() == pool.stats().mapped_bytes
        assert "Allocated memory" in torch.cuda.memory_summary()
        torch.cuda.reset_peak_memory_stats()
        assert torch.cuda.max_memory_allocated() == 8 * MIB
        torch.cuda.set_per_process_memory_fraction(0.25)
        assert abs(torch.cuda.get_per_process_memory_fraction() - 0.25) < 0.001
        for call in (torch.cuda.memory_snapshot, torch.cuda.MemPool, kept.untyped_storage()._share_cuda_):
            try:
                call()
            except RuntimeError as error:
                assert "forebay" in str(error) and "no-such-compiler" in str(error), error
            else:
                raise AssertionError(call)
        """
    said = run_python(source, CXX="no-such-compiler", XDG_CACHE_HOME=tmp_path, PYTHONWARNINGS="always").stderr
    assert said.count("forebay serves PyTorch through a pluggable allocator") == 1
    assert "no C++ compiler called no-such-compiler" in said and "cudnn.benchmark" in said


def test_an_old_release_is_named():
    with pytest.raises(BuildError, match=r"needs PyTorch 2\.7 or later, and this is 2\.6\.0\+cu124"):
        _torch_build.recipe(Path(torch.__file__).parent, "2.6.0+cu124", "")


def test_the_fraction_in_pytorchs_variable_is_honoured():
    source = """
        import forebay, torch
        pool = forebay.install("torch")
        torch.empty(1, device="cuda")
        assert abs(pool.stats().limit_bytes / pool.stats().device_bytes - 0.25) < 0.001
        """
    run_python(source, PYTORCH_CUDA_ALLOC_CONF="per_process_memory_fraction:0.25")


def test_asking_about_a_device_makes_no_pool_there():
    source = """
        import forebay, torch
        forebay.install("torch")
        torch.cuda.init()
        last = torch.cuda.device_count() - 1
        assert torch.cuda.memory_reserved(last) == 0 and not torch._C._cuda_hasPrimaryContext(last)
        """
    run_python(source)
