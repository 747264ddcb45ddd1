"""Ordinary PyTorch programs, with real kernels: loading models, tuning convolutions, compiling."""

import pytest

import forebay
from support import MIB

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def pool():
    pool = forebay.install("torch", limit="4GiB")
    yield pool
    pool.validate()


def small_gpt():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=2, n_embd=128, n_head=2, vocab_size=512, n_positions=64)
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.mark.parametrize("device_map", ["cuda", "auto"])
def test_from_pretrained_loads_onto_the_device(tmp_path, device_map):
    pytest.importorskip("accelerate")
    model, words = small_gpt(), torch.arange(16).view(1, 16)
    model.save_pretrained(tmp_path)
    before = torch.cuda.memory_allocated()
    loaded = type(model).from_pretrained(tmp_path, device_map=device_map)
    assert torch.cuda.memory_allocated() - before >= sum(weights.nbytes for weights in model.parameters())
    assert torch.allclose(loaded(words.cuda()).logits.cpu(), model(words).logits, atol=1e-3)


def test_the_trainer_reports_its_memory(tmp_path):
    pytest.importorskip("accelerate")
    pytest.importorskip("psutil")
    model, transformers = small_gpt(), pytest.importorskip("transformers")
    rows = [{"input_ids": torch.arange(16), "labels": torch.arange(16)}] * 8
    settings = transformers.TrainingArguments(
        tmp_path, max_steps=2, skip_memory_metrics=False, report_to=[], save_strategy="no"
    )
    metrics = transformers.Trainer(model, settings, train_dataset=rows).train().metrics
    assert metrics["train_mem_gpu_alloc_delta"] >= sum(weights.nbytes for weights in model.parameters())


def test_lightnings_monitor_reads_the_devices_statistics():
    accelerators = pytest.importorskip("lightning.pytorch.accelerators")
    kept = torch.empty(8 * MIB, dtype=torch.uint8, device="cuda")
    stats = accelerators.CUDAAccelerator().get_device_stats(torch.device("cuda:0"))
    assert stats["allocated_bytes.all.current"] == torch.cuda.memory_allocated() >= kept.nbytes


def test_cudnn_benchmark_tunes_within_half_the_room(pool):
    convolution, images = torch.nn.Conv2d(64, 64, 5, padding=2), torch.randn(16, 64, 56, 56)
    wanted = convolution(images)
    torch.cuda.reset_peak_memory_stats()
    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
        found = convolution.cuda()(images.cuda())
        found.sum().backward()
    assert torch.allclose(found.cpu(), wanted, atol=1e-3)
    assert torch.cuda.max_memory_allocated() <= pool.stats().limit_bytes / 2 + 8 * images.nbytes


def test_reduce_overhead_replays_graphs_on_either_branch(pool):
    pytest.importorskip("triton")

    def model(values):
        values = values.sin() * 2
        torch._dynamo.graph_break()
        return values.cos() + 1 if values.sum() > 0 else values.exp()

    compiled = torch.compile(model, mode="reduce-overhead")
    for sign in (1, 1, 1, -1, -1, -1, 1, -1):  # the second branch is recorded from a checkpoint
        values = torch.full((MIB,), 0.5 * sign, device="cuda")
        torch.compiler.cudagraph_mark_step_begin()
        assert torch.allclose(compiled(values), model(values))
    assert pool.stats().external_bytes >= 4 * MIB
    torch._dynamo.reset()
