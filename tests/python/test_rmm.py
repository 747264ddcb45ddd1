"""The real RMM on the simulated driver. A resource's own calls need no CUDA runtime; a DeviceBuffer does."""

import gc
import sys

import pytest

import forebay
from support import MIB, on_new_thread, run_python

rmm = pytest.importorskip("rmm")
pytest.importorskip("Cython")
from rmm.pylibrmm.stream import PER_THREAD_DEFAULT_STREAM, Stream  # noqa: E402

from forebay.rmm import MemoryResource  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:forebay serves RMM")


def test_the_resource_is_native_and_runs_no_python(pool):
    resource, calls = MemoryResource(pool), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    resource.deallocate(resource.allocate(100), 100)
    sys.setprofile(None)
    assert (resource.native, calls, pool.stats().frees) == (True, [], 1)


def test_install_gives_rmm_a_resource_that_passes_streams_on():
    pool = forebay.install("rmm", limit="64MiB")
    resource = rmm.mr.get_per_device_resource(0)
    for stream in (PER_THREAD_DEFAULT_STREAM, Stream(forebay.Stream())):
        resource.deallocate(resource.allocate(100, stream), 100, stream)
    resource.deallocate(resource.allocate(100), 100)
    stats = pool.stats()
    assert (stats.per_thread_calls, stats.explicit_calls, stats.legacy_calls) == (2, 2, 2)


def test_rmms_own_adaptor_sees_out_of_memory_and_retries(pool):
    resource = MemoryResource(pool)
    held = [resource.allocate(64 * MIB)]

    def spill(_nbytes):
        return bool(held) and resource.deallocate(held.pop(), 64 * MIB) is None

    retrying = rmm.mr.FailureCallbackResourceAdaptor(resource, spill)
    ptr = retrying.allocate(64 * MIB)
    with pytest.raises(MemoryError, match="out_of_memory"):
        retrying.allocate(1)
    retrying.deallocate(ptr, 64 * MIB)


def test_a_free_on_the_wrong_threads_ptds_is_safe(sim, pool):
    resource, ptds = MemoryResource(pool), PER_THREAD_DEFAULT_STREAM
    ptr = resource.allocate(64 * MIB, ptds)
    sim.write(forebay.PER_THREAD, ptr, 100)

    def free_and_reuse():
        resource.deallocate(ptr, 64 * MIB, ptds)
        again = resource.allocate(64 * MIB, ptds)
        sim.write(forebay.PER_THREAD, again, 100)
        resource.deallocate(again, 64 * MIB, ptds)

    on_new_thread(free_and_reuse)


def test_the_resource_keeps_its_pool():
    with forebay.Pool() as pool:
        resource = MemoryResource(pool)
    gc.collect()
    assert resource.allocate(100) != 0


def test_without_a_compiler_it_uses_callbacks_and_says_why(tmp_path):
    result = run_python(
        """
        import forebay, rmm
        pool = forebay.install("rmm", limit="8MiB")
        resource = rmm.mr.get_per_device_resource(0)
        resource.deallocate(resource.allocate(100), 100)
        try:
            resource.allocate(2**30)
        except MemoryError:
            print(resource.native, pool.stats().frees)
        """,
        XDG_CACHE_HOME=tmp_path,
        CXX="no-such-compiler",
    )
    assert result.stdout == "False 1\n"
    assert "through Python callbacks" in result.stderr
    assert "no-such-compiler" in result.stderr
