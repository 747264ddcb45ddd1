"""Each hook's memory, as a kernel or a copy on a second device sees it."""

import ctypes
import os

import pytest

import forebay
from simulated import cupy, in_new_process, numba_context, rmm
from support import MIB, Simulator

ALLOCATORS = {
    "cupy": lambda: (memory := cupy.cuda.alloc(MIB), memory.ptr),
    "rmm": lambda: (None, rmm.mr.get_current_device_resource().allocate(MIB)),
    "numba": lambda: (memory := numba_context().memalloc(MIB), memory.device_pointer_value),
}


def use_from_device_1(library, how, environment):
    """Whether a kernel may write the library's block, whether it can be copied, and the pool's backing."""
    os.environ.update(FOREBAY_SIM_DEVICES="2", FOREBAY_SIM_STRICT="0", **environment)
    if how == "after torch's":  # A pool that was installed for PyTorch alone, and is not made yet.
        forebay.install(library, pool=forebay._install.choose_pool(None, {}, serves_peers=False))
    else:
        forebay.install(library, pool=forebay.Pool() if how == "own pool" else None)
    _kept, ptr = ALLOCATORS[library]()

    sim, context, other = Simulator(), ctypes.c_void_p(), ctypes.c_uint64()
    driver = sim.library
    assert not (driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 1) or driver.cuCtxSetCurrent(context))
    assert not driver.cuMemAlloc_v2(ctypes.byref(other), ctypes.c_size_t(MIB))
    copied = driver.cuMemcpy(other, ctypes.c_uint64(ptr), ctypes.c_size_t(MIB)) == 0
    sim.write(forebay.LEGACY, ptr, MIB)
    return not sim.take_reports(), copied, forebay.installed_pool().stats().backing


@pytest.mark.parametrize("how", ["new pool", "own pool", "after torch's"])
@pytest.mark.parametrize("library", ALLOCATORS)
def test_a_peers_kernels_reach_the_memory(library, how):
    assert in_new_process(use_from_device_1, library, how, {}) == (True, True, "virtual")


@pytest.mark.parametrize("library", ALLOCATORS)
def test_without_peer_access_it_can_still_be_copied(library):
    outcome = in_new_process(use_from_device_1, library, "new pool", {"FOREBAY_SIM_PEER_ACCESS": "0"})
    assert outcome == (False, True, "plain")


@pytest.mark.parametrize("how", ["new pool", "own pool"])
def test_the_users_own_choice_stands(how):
    assert in_new_process(use_from_device_1, "cupy", how, {"FOREBAY_CONF": "peers=none"}) == (
        False,
        False,
        "virtual",
    )
