"""The Numba hook, and RMM's manager for Numba, under Numba's own context and memory classes."""

import ctypes
import pickle
from types import SimpleNamespace

import pytest

import forebay
from simulated import in_new_process, numba_context, numba_cuda, rmm
from support import assert_survives_many_lives

import forebay.cuda_core  # isort: skip
import forebay.numba  # isort: skip


def test_blocks_are_aligned_to_512_bytes(pool):
    forebay.install("numba", pool=pool)
    context = numba_context()
    blocks = [context.memalloc(size) for size in range(1, 3000, 100)]
    assert {block.device_pointer_value % 512 for block in blocks} == {0}


def export(libraries, backing):
    forebay.install(*libraries, backing=backing)
    import cudf  # noqa: F401

    context = numba_context()
    if "numba" in libraries:
        blocks = [context.memalloc(512) for _ in range(2)]
    else:  # RMM's manager allocates by a DeviceBuffer, which needs the CUDA runtime
        addresses = [ctypes.c_void_p(rmm.mr.get_current_device_resource().allocate(512)) for _ in range(2)]
        blocks = [numba_cuda.MemoryPointer(context, address, 512) for address in addresses]
    handles = [pickle.loads(pickle.dumps(context.get_ipc_handle(block))) for block in blocks]
    chunks = {ctypes.string_at(handle.handle.getPtr(), 64) for handle in handles}
    starts = {
        block.device_pointer_value - handle.offset for block, handle in zip(blocks, handles, strict=True)
    }
    return SimpleNamespace(chunks=chunks, starts=starts, sizes=[handle.size for handle in handles])


@pytest.mark.parametrize("libraries", [["numba"], ["rmm"], ["cudf"]])
def test_an_ipc_handle_can_be_sent_or_its_error_names_the_backing_that_works(libraries):
    sent = in_new_process(export, libraries, "plain")
    assert (len(sent.chunks), len(sent.starts), sent.sizes) == (1, 1, [512, 512])
    assert bytes(64) not in sent.chunks
    with pytest.raises(forebay.Error, match="backing=plain"):
        in_new_process(export, libraries, None)


def test_the_hooks_survive_many_lives(pool):
    assert_survives_many_lives(lambda: forebay.numba.Installer(pool))
    assert_survives_many_lives(lambda: forebay.numba.MemoryManager(context=None, pool=pool))
    assert_survives_many_lives(lambda: forebay.cuda_core.MemoryResource(pool))
