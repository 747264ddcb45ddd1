"""Installing before and after cuDF's import and first use, with cuDF's own spill manager."""

import importlib
import os
import sys

import pytest

import forebay
from simulated import Column, cupy, in_new_process, live_bytes, numba_context, rmm
from support import MIB, assert_leak_is_named, assert_survives_many_lives, on_threads

QUARTER = 16 * MIB  # of the pool
ALLOCATORS = {
    "rmm": lambda: rmm.mr.get_current_device_resource().allocate(QUARTER),
    "cupy": lambda: cupy.cuda.alloc(QUARTER),
    "numba": lambda: numba_context().memalloc(QUARTER),
    "pool": lambda: forebay.installed_pool().alloc(QUARTER),
}


def take_steps(steps):
    """A step is "import", "use", or the name of a library to install."""
    for step in steps.split():
        if step == "import":
            importlib.import_module("cudf")
        elif step == "use":  # what cuDF does as it makes its first buffer
            importlib.import_module("cudf.core.buffer.spill_manager").get_global_manager()
        else:
            forebay.install(step, limit=4 * QUARTER)


def overflow(steps, allocators, environment):
    """Fills the pool with columns, and counts those spilled after one more allocation by each allocator."""
    os.environ.update(environment)
    take_steps(steps)
    columns, held, spilled = [Column(QUARTER) for _ in range(4)], [], []
    for name in allocators.split():
        held.append(ALLOCATORS[name]())
        spilled.append(sum(column.is_spilled for column in columns))
    adaptors = isinstance(rmm.mr.get_current_device_resource(), rmm.mr.FailureCallbackResourceAdaptor)
    return spilled, live_bytes(), adaptors


@pytest.mark.parametrize(
    "steps",
    [
        "cudf numba import use",
        "import cudf numba use",
        "import use cudf numba",
        "cudf import use cudf numba cudf",
        "rmm cupy numba import use",
        "rmm import cupy use numba rmm",
        "import use cupy numba rmm",
    ],
)
def test_every_library_spills_in_any_order(steps):
    outcome = in_new_process(overflow, steps, "cupy rmm numba pool", {"CUDF_SPILL": "on"})
    assert outcome == ([1, 2, 3, 4], 4 * QUARTER, True)


@pytest.mark.parametrize("environment", [{}, {"CUDF_SPILL": "on", "CUDF_SPILL_ON_DEMAND": "off"}])
def test_nothing_spills_unless_cudf_was_asked_to(environment):
    with pytest.raises(MemoryError):
        in_new_process(overflow, "cudf import use", "pool", environment)


def spill_after_an_option_and_a_callback():
    take_steps("cudf import")
    sys.modules["cudf"].set_option("spill", True)
    pool, calls = forebay.installed_pool(), []
    cached = [pool.alloc(QUARTER)]
    pool.on_out_of_memory = lambda *_: calls.append(len(cached)) or (bool(cached) and cached.clear() is None)
    columns = [Column(QUARTER) for _ in range(3)]
    held = [ALLOCATORS["cupy"]() for _ in range(2)]
    pool.on_out_of_memory = None
    held.append(ALLOCATORS["cupy"]())
    return calls, [column.is_spilled for column in columns]


def test_the_users_callback_goes_first_and_its_removal_leaves_spilling_on():
    assert in_new_process(spill_after_an_option_and_a_callback) == ([1, 0], [True, True, False])


def overflow_another_pool():
    os.environ["CUDF_SPILL"] = "on"
    take_steps("rmm import")
    column = Column(QUARTER)
    forebay.install("cupy", limit=QUARTER)
    held = [ALLOCATORS["cupy"]()]
    with pytest.raises(MemoryError):
        held.append(ALLOCATORS["cupy"]())
    return column.is_spilled


def test_the_limit_of_a_pool_that_holds_no_column_spills_none():
    assert in_new_process(overflow_another_pool) is False


def overflow_on_threads():
    os.environ["CUDF_SPILL"] = "on"
    take_steps("cudf import")
    made = []
    for _ in range(20):  # one column fills the pool, and spilling it makes room for every thread
        column = Column(4 * QUARTER)
        made.append(len(on_threads(4, lambda _: ALLOCATORS["pool"]())) * column.is_spilled)
    return made


def test_a_thread_is_not_refused_while_another_spills():
    assert in_new_process(overflow_on_threads) == [4] * 20


def look_for_cudf_and_then_import_it():
    take_steps("cudf")
    imported_early = "cudf" in sys.modules
    assert importlib.util.find_spec("cudf") is not None
    take_steps("import")
    block = ALLOCATORS["cupy"]()
    return imported_early, type(sys.modules["cudf"].__loader__).__name__, live_bytes() == block.mem.size


def test_install_does_not_import_cudf_and_leaves_no_trace_on_it():
    assert in_new_process(look_for_cudf_and_then_import_it) == (False, "SourceFileLoader", True)


def test_the_installer_survives_many_lives(pool):
    installer = importlib.import_module("forebay.cudf").Installer
    assert_survives_many_lives(lambda: installer(pool))


def test_a_leak_through_rmm_is_named_by_the_scripts_file_and_line(tmp_path):
    start = "from simulated import rmm; forebay.install('cudf', **options); import cudf"
    assert_leak_is_named(tmp_path, start, "rmm.mr.get_current_device_resource().allocate(n)")
