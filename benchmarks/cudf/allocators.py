"""The allocators that are compared. Each is made new for a trial, with a limit in bytes or with None."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import rmm
from cuda.bindings import driver

# An RMM resource, and a function that gives the most bytes that it has taken from the driver.
Allocator = tuple[Any, Callable[[], int]]

ARENA_BYTES = 8 * 2**30  # an arena cannot grow, so it has this size where the others have no limit


@contextmanager
def _forebay(limit_bytes: int | None) -> Iterator[Allocator]:
    import forebay.rmm  # the other allocators' processes do not load it

    with forebay.Pool(limit=limit_bytes) as pool:
        resource = forebay.rmm.MemoryResource(pool)
        if not resource.native:
            raise RuntimeError("the native resource could not be built, and callbacks are not worth timing")
        yield resource, lambda: pool.stats().peak_mapped_bytes


@contextmanager
def _rmm_pool(limit_bytes: int | None) -> Iterator[Allocator]:
    """It grows from nothing, unless it has a limit: it fits most into that when it takes it in one piece."""
    upstream = rmm.mr.StatisticsResourceAdaptor(rmm.mr.CudaMemoryResource())
    pool = rmm.mr.PoolMemoryResource(
        upstream, initial_pool_size=limit_bytes or 0, maximum_pool_size=limit_bytes
    )
    yield pool, lambda: upstream.allocation_counts.peak_bytes


@contextmanager
def _rmm_arena(limit_bytes: int | None) -> Iterator[Allocator]:
    arena_bytes = limit_bytes or ARENA_BYTES
    yield rmm.mr.ArenaMemoryResource(rmm.mr.CudaMemoryResource(), arena_size=arena_bytes), lambda: arena_bytes


@contextmanager
def _driver_pool(limit_bytes: int | None) -> Iterator[Allocator]:
    """cudaMallocAsync from a pool that keeps its memory. RMM's own class for that cannot be given a limit."""
    properties = driver.CUmemPoolProps()
    properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    properties.maxSize = limit_bytes or 0
    (pool,) = checked(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    peak = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH
    try:
        checked(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(2**64 - 1)))
        resource = rmm.mr.CudaAsyncViewMemoryResource(pool)
        yield resource, lambda: int(checked(driver.cuMemPoolGetAttribute(pool, peak))[0])
    finally:
        checked(driver.cuMemPoolDestroy(pool))


def checked(results: tuple[Any, ...]) -> tuple[Any, ...]:
    if int(results[0]):
        raise RuntimeError(f"a CUDA call failed: {results[0]!r}")
    return results[1:]


ALLOCATORS: dict[str, Callable[[int | None], AbstractContextManager[Allocator]]] = {
    "forebay": _forebay,
    "preloaded": _driver_pool,  # its process runs under `forebay run`
    "pool": _rmm_pool,
    "arena": _rmm_arena,
    "async": _driver_pool,
}
