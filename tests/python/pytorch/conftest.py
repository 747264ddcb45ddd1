"""The real PyTorch, on a GPU or over the simulator. No test here needs a kernel to run."""

import gc

import pytest

import forebay


@pytest.fixture(autouse=True)
def pool():
    torch = pytest.importorskip("torch")
    pool = forebay.install("torch", limit="1GiB")
    torch.empty(1, device="cuda")
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.reset_accumulated_memory_stats()
    yield pool
    torch.cuda.memory._record_memory_history(None)
    gc.collect()
    pool.validate()
