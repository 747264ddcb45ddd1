"""The real RMM on the simulated driver. A resource's own calls need no CUDA runtime; a DeviceBuffer does."""

import gc
import shutil
import sys

import pytest

import forebay
from support import MIB, assert_survives_many_lives, on_new_thread, run_python

rmm = pytest.importorskip("rmm")
pytest.importorskip("Cython")
from rmm.pylibrmm.stream import PER_THREAD_DEFAULT_STREAM, Stream  # noqa: E402

from forebay import _rmm_build  # noqa: E402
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


def test_the_resource_survives_many_lives(pool):
    assert_survives_many_lives(lambda: MemoryResource(pool))
    resource = MemoryResource(pool)
    resource.deallocate(resource.allocate(100), 100)
    assert pool.stats().frees == 1


def test_keywords_make_a_pool_that_the_resource_gives_out():
    calls = []
    resource = MemoryResource(limit="8MiB", on_out_of_memory=lambda *call: calls.append(call))
    resource.pool.close()
    resource.allocate(8 * MIB)
    with pytest.raises(MemoryError):
        resource.allocate(MIB)
    assert (resource.pool.stats().limit_bytes, calls) == (8 * MIB, [(MIB, 1)])
    with pytest.raises(forebay.OptionError, match="limt"):
        MemoryResource(limt="8MiB")
    with pytest.raises(TypeError, match="not both"):
        MemoryResource(resource.pool, limit="8MiB")


def test_no_options_or_the_same_choose_the_installed_pool():
    pool = forebay.install("rmm", limit="16MiB")
    assert MemoryResource().pool.handle == MemoryResource(limit="16MiB").pool.handle == pool.handle
    assert MemoryResource(limit="32MiB").pool.handle != pool.handle


def test_a_release_of_rmm_that_is_too_old_is_refused_by_name():
    result = run_python(
        """
        import forebay, rmm
        rmm.__version__ = "25.10.00"
        try:
            forebay.install("rmm")
        except ImportError as error:
            print(error)
        """
    )
    assert result.stdout == "forebay needs RMM 25.12 or later, and this is RMM 25.10.00\n"


def test_another_compiler_or_other_flags_do_not_reuse_the_cached_module(monkeypatch, tmp_path):
    compiler = tmp_path / "c++"
    compiler.touch(0o755)
    paths = [_rmm_build.recipe().cache_path()]
    for version, command in ((1, compiler), (2, compiler), (2, f"{compiler} -O0")):
        compiler.write_text(f"#!/bin/sh\necho version {version}\n")
        monkeypatch.setenv("CXX", str(command))
        paths.append(_rmm_build.recipe().cache_path())
    for flags in ("_COMPILER_FLAGS", "_CYTHON_FLAGS"):
        monkeypatch.setattr(_rmm_build, flags, ("-g",))
        paths.append(_rmm_build.recipe().cache_path())
    assert len(set(paths)) == 6


def test_a_cached_module_serves_where_the_compiler_has_gone(tmp_path):
    (tmp_path / "forebay").mkdir()
    shutil.copy(_rmm_build.recipe().cache_path(), tmp_path / "forebay")
    source = "import forebay.rmm; print(forebay.rmm.MemoryResource.native)"
    assert run_python(source, XDG_CACHE_HOME=tmp_path, CXX="no-such-compiler").stdout == "True\n"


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
