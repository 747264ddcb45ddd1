"""PyTorch on a GPU."""

import gc

import pytest

import forebay
from support import MIB, assert_survives_many_lives, on_new_thread, on_threads, run_python

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu
MOST = 768 * MIB  # two do not fit, so the second has the first's memory
DELAY_CYCLES = 500_000_000


@pytest.fixture(autouse=True)
def pool():
    pool = forebay.install("torch", limit="1GiB")
    torch.cuda._sleep(1)  # loading a kernel may wait for the GPU, which would hide a missing order
    torch.empty(MIB, dtype=torch.uint8, device="cuda").fill_(1)
    torch.cuda.synchronize()
    yield pool
    gc.collect()
    pool.validate()


def large():
    return torch.empty(MOST, dtype=torch.uint8, device="cuda")


def fill_late(tensor, byte):
    torch.cuda._sleep(DELAY_CYCLES)
    tensor.fill_(byte)


def values(tensor):
    torch.cuda.synchronize()
    return set(tensor[::4096].tolist())


@pytest.mark.parametrize("per_thread", [False, True])
def test_threads_get_the_cpus_gradients_on_their_own_streams(pool, per_thread):
    before = pool.stats()

    def work(index):
        host = torch.linspace(0, index + 1, 100_000, dtype=torch.float64)
        with torch.cuda.stream(torch.cuda.ExternalStream(2) if per_thread else torch.cuda.Stream()):
            for _ in range(20):
                x = host.cuda()
                if per_thread:  # autograd's thread would take this handle for its own PTDS
                    gradient = 2 * x.sin() * x.cos()
                else:
                    (gradient,) = torch.autograd.grad((x.requires_grad_().sin() ** 2).sum(), x)
                assert torch.allclose(gradient.cpu(), (2 * host).sin())

    on_threads(4, work)
    calls = "per_thread_calls" if per_thread else "explicit_calls"
    assert pool.stats()[calls] >= before[calls] + 4 * 20


@pytest.mark.parametrize("recorded", [True, False])
def test_record_stream_and_nothing_else_delays_reuse_past_a_side_stream(recorded):
    side = torch.cuda.Stream()
    large()  # leaves the memory mapped, so that no driver call below can wait
    first = large()
    with torch.cuda.stream(side):
        fill_late(first, 1)
    if recorded:
        first[100:].record_stream(side)
    del first
    assert (values(large().fill_(2)) == {2}) == recorded


def test_tensors_are_aligned_to_512_bytes_and_the_hook_survives_many_lives():
    tensors = [torch.empty(size, dtype=torch.uint8, device="cuda") for size in range(1, 2000, 200)]
    assert {tensor.data_ptr() % 512 for tensor in tensors} == {0}
    assert_survives_many_lives(lambda: forebay.torch.Allocator(forebay.installed_pool()))


def test_a_tensor_of_a_ptds_may_be_dropped_on_another_thread():
    held = []

    def produce():
        with torch.cuda.stream(torch.cuda.ExternalStream(2)):
            held.append(large())
            fill_late(held[0], 1)

    on_new_thread(produce)
    held.clear()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert values(large().fill_(2)) == {2}


def test_out_of_memory_is_pytorchs_own_error_and_the_callback_can_avert_it(pool):
    held = [large()]
    with pytest.raises(torch.OutOfMemoryError, match=r"CUDA out of memory\. forebay"):
        large()
    pool.on_out_of_memory = lambda _nbytes, attempt: held.clear() or attempt == 1
    assert values(large().fill_(3)) == {3}
    pool.on_out_of_memory = None


def test_a_graph_replays_among_other_tensors_and_then_gives_its_memory_back():
    source = torch.ones(16 * MIB, device="cuda")
    result = (source + 1) * 2
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = source
        for _ in range(40):  # 64 MiB each: they fit only if the capture reuses its own frees
            result = result + 1
    others = [torch.full_like(source, 7) for _ in range(4)]
    for start in (0, 5):
        source.fill_(start)
        graph.replay()
        assert [tensor.mean().item() for tensor in (result, *others)] == [start + 40, 7, 7, 7, 7]
    del graph, result, source, others
    torch.cuda.synchronize()
    assert values(torch.empty(900 * MIB, dtype=torch.uint8, device="cuda").fill_(1)) == {1}


def test_a_captured_training_step_gives_the_eager_weights():
    def train(captured):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)).cuda()
        optimizer, batch = torch.optim.SGD(model.parameters(), lr=0.1), torch.randn(32, 64, device="cuda")

        def step():
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()

        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        if captured:
            with torch.cuda.graph(graph):
                step()
        for _ in range(10):
            graph.replay() if captured else step()
        return model[0].weight.cpu()

    assert torch.allclose(train(captured=True), train(captured=False))
    torch._C._cuda_clearCublasWorkspaces()


def test_empty_cache_trims(pool):
    large()
    torch.cuda.empty_cache()
    assert pool.stats().mapped_bytes < MOST


def test_pytorch_takes_a_buffer_of_a_ptds_through_dlpack(pool):
    buffer = pool.alloc(MIB, forebay.PER_THREAD)
    with torch.cuda.stream(torch.cuda.ExternalStream(2)):
        torch.cuda._sleep(DELAY_CYCLES)
    buffer.fill(9)
    with torch.cuda.stream(torch.cuda.Stream()) as _, buffer:
        tensor = torch.from_dlpack(buffer)
        assert (tensor.data_ptr(), tensor[-1].item()) == (buffer.ptr, 9)
    assert pool.alloc(1, torch.cuda.Stream()).nbytes == 1


def test_it_is_too_late_once_pytorch_has_an_allocator():
    with pytest.raises(forebay.TooLateError, match="another forebay pool"):
        forebay.install("torch", limit="2GiB")
    result = run_python(
        """
        import forebay, torch
        torch.cuda.init()
        try:
            forebay.install("torch")
        except forebay.TooLateError as error:
            print(error)
        """
    )
    assert "already used CUDA" in result.stdout
