"""install leaves the driver alone, so that a child forked after it can use CUDA."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

import forebay
from simulated import cupy, current, in_new_process, numba_context, rmm
from support import MIB, on_threads

ALLOCATORS = {
    "cudf": lambda: rmm.mr.get_per_device_resource(0).allocate(MIB),
    "cupy": lambda: cupy.cuda.alloc(MIB),
    "numba": lambda: numba_context().memalloc(MIB),
}


def allocate_on_threads(library):
    held = on_threads(4, lambda _: ALLOCATORS[library]())
    stats = forebay.installed_pool().stats()
    return stats.live_blocks == len(held), stats.limit_bytes


def install_and_fork(library):
    pool = forebay.install(library, limit="64MiB", on_out_of_memory=lambda *_: False)
    assert (pool.device, forebay.install(library).closed) == (0, False)
    pool.close()
    import cudf  # noqa: F401

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(allocate_on_threads, library).result(), allocate_on_threads(library)


@pytest.mark.parametrize("library", ALLOCATORS)
def test_a_child_and_its_parent_each_make_the_pool_on_first_use(library):
    assert in_new_process(install_and_fork, library) == ((True, 64 * MIB),) * 2


def install(library, environment, options):
    os.environ.update(environment)
    forebay.install(library, **options)


@pytest.mark.parametrize(
    ("library", "environment", "options", "message"),
    [
        ("cupy", {}, {"limt": "1GiB"}, "did you mean 'limit'"),
        ("cudf", {"FOREBAY_CONF": "limit=lots"}, {}, "in FOREBAY_CONF"),
        ("numba", {"FOREBAY_CONF": "fence=never"}, {}, "all streams"),
    ],
)
def test_a_bad_option_is_still_raised_by_install(library, environment, options, message):
    with pytest.raises(forebay.Error, match=message):
        in_new_process(install, library, environment, options)


def use_without_a_driver(library):
    install(library, {"FOREBAY_DRIVER": "/no/such/driver.so"}, {})
    with pytest.raises((forebay.Error, MemoryError)) as failure:
        ALLOCATORS[library]()
    return str(failure.value)


@pytest.mark.parametrize("library", ALLOCATORS)
def test_a_missing_driver_is_named_at_the_first_use(library):
    assert "/no/such/driver.so" in in_new_process(use_without_a_driver, library)


def use_only_the_second_device():
    os.environ["FOREBAY_SIM_DEVICES"] = "2"
    calls = []
    pool = forebay.install("cupy", limit="8MiB", on_out_of_memory=lambda *call: calls.append(call))
    current.device, current.stream.ptr = 1, forebay.Stream(1).handle
    block = cupy.cuda.alloc(8 * MIB)
    with pytest.raises(MemoryError):
        cupy.cuda.alloc(MIB)
    return block.device_id, pool.on_device(1).stats().live_blocks, calls[0], pool._lazy_core.address


def test_a_process_that_uses_another_device_does_not_open_the_first():
    assert in_new_process(use_only_the_second_device) == (1, 1, (MIB, 1), 0)
