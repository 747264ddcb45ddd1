"""Small jobs in Python's GPU libraries, whose output is the same on every run. Usage: frameworks.py JOB"""

import sys


def cupy_rounds():
    import cupy

    for step in range(30):
        keys = cupy.arange(100_000 + 10_000 * (step % 5)) * 7919 % 1009
        print(int(cupy.cumsum(cupy.sort(keys))[::100].sum()))


def cupy_unpooled():
    import cupy

    cupy.cuda.set_allocator(None)
    cupy_rounds()


def cupy_async():
    import cupy

    pool = cupy.cuda.MemoryAsyncPool()
    cupy.cuda.set_allocator(pool.malloc)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy_rounds()
        held = cupy.zeros(2**20)
        stream.synchronize()
        print(pool.used_bytes() == held.nbytes)


def cupy_columns():
    """Takes about 2 GiB, through CuPy's own pool."""
    import cupy

    columns = [cupy.sort(cupy.arange(2**24) * (7919 + 2 * step) % 1000003) for step in range(13)]
    for column in columns:
        print(int((column * columns[0]).sum()))


def numba_kernel():
    import numpy
    from numba import cuda

    @cuda.jit
    def scale(values, scaled, factor):
        index = cuda.grid(1)
        if index < values.size:
            scaled[index] = values[index] * factor

    for step in range(40):
        values = cuda.to_device(numpy.arange(65_536))
        scaled = cuda.device_array_like(values)
        scale[256, 256](values, scaled, step)
        print(scaled.copy_to_host().sum())


def jax_steps():
    import jax

    advance = jax.jit(lambda values: (values * 31 + values[::-1]) % 1009)
    values = jax.numpy.arange(300_000)
    for _ in range(30):
        values = advance(values)
        print(int(values.sum()))


def torch_trainer():
    import torch

    torch.manual_seed(1)
    layers = [torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 16)]
    model = torch.nn.Sequential(*layers).cuda()
    weights = list(model.parameters())
    inputs, targets = torch.randn(1024, 256).pin_memory().cuda(), torch.randn(1024, 16).cuda()

    def step():
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                weight -= 0.05 * gradient
        return loss.detach()

    return step


def torch_steps():
    step = torch_trainer()
    for _ in range(30):
        print(step().item())


def torch_graph():
    import torch

    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        step = torch_trainer()
        for _ in range(30):
            print(step().item())
    graph = torch.cuda.CUDAGraph()
    # The thread that computes gradients may drop its last tensor after the capture has ended. With the
    # cudaMallocAsync backend that can abort PyTorch, bare too, so there this step does without that thread.
    on_own_thread = torch.cuda.get_allocator_backend() == "native"
    with torch.cuda.graph(graph, stream=stream), torch.autograd.set_multithreading_enabled(on_own_thread):
        loss = step()
    for _ in range(10):
        graph.replay()
        print(loss.item(), torch.ones(2**23, device="cuda").sum().item())
        torch.cuda.empty_cache()


def add_to_shared(inbox, outbox):
    import torch

    for _ in range(3):
        shared = inbox.get(timeout=100)
        shared += torch.ones_like(shared)
        total = shared.sum().item()
        del shared
        outbox.put(total)


def torch_share():
    import multiprocessing

    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    child = context.Process(target=add_to_shared, args=(inbox, outbox), daemon=True)
    child.start()

    import torch.multiprocessing  # teaches the queues to send tensors by IPC

    for step in range(3):
        torch.zeros(2**22, dtype=torch.int64, device="cuda")
        torch.cuda.empty_cache()  # so that the shared tensor gets a used block
        shared = torch.full((2**22 - 1000,), step, device="cuda")
        inbox.put(shared)
        print(outbox.get(timeout=100), shared.sum().item())
        del shared
        torch.cuda.ipc_collect()
    child.join()
    sys.exit(child.exitcode)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
