"""cudf-polars builds its own resource from a configuration. Only a query needs a GPU."""

import pytest

import forebay
from support import MIB

pytest.importorskip("cudf_polars")
import polars
from cudf_polars.utils.config import ConfigOptions, MemoryResourceConfig

QUALNAME = "forebay.rmm.MemoryResource"


def test_a_configuration_with_options_makes_a_pool():
    resource = MemoryResourceConfig(qualname=QUALNAME, options={"limit": "64MiB"}).create_memory_resource()
    resource.deallocate(resource.allocate(100), 100)
    stats = resource.pool.stats()
    assert (stats.limit_bytes, stats.frees) == (64 * MIB, 1)


def test_a_configuration_without_options_joins_the_installed_pool():
    pool = forebay.install("rmm", limit="32MiB")
    assert MemoryResourceConfig(qualname=QUALNAME).create_memory_resource().pool.handle == pool.handle


def test_the_environment_configures_the_in_memory_engine(monkeypatch):
    monkeypatch.setenv("CUDF_POLARS__MEMORY_RESOURCE_CONFIG__QUALNAME", QUALNAME)
    monkeypatch.setenv("CUDF_POLARS__MEMORY_RESOURCE_CONFIG__OPTIONS", '{"limit": "16MiB"}')
    options = ConfigOptions.from_polars_engine(polars.GPUEngine(executor="in-memory"))
    assert options.memory_resource_config.create_memory_resource().pool.stats().limit_bytes == 16 * MIB


@pytest.mark.gpu
def test_a_streaming_query_allocates_from_the_pool():
    from cudf_polars.engine.spmd import SPMDEngine

    pool = forebay.install("cudf", limit="4GiB")
    query = polars.LazyFrame({"key": [1, 2, 1], "value": [3, 4, 5]}).group_by("key").sum().sort("key")
    with SPMDEngine(engine_options={"memory_resource_config": MemoryResourceConfig(QUALNAME)}) as engine:
        assert query.collect(engine=engine).rows() == [(1, 8), (2, 4)]
    assert pool.stats().allocs > 0
