"""Whole cuDF programs on a GPU, for what depends on the order of imports. They all run at the same time."""

import importlib.util
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import assert_leak_is_named, run_python

if importlib.util.find_spec("cudf") is None:
    pytest.skip("cuDF is not installed", allow_module_level=True)
pytestmark = pytest.mark.gpu

START = "import faulthandler, os, numpy, forebay\nfaulthandler.dump_traceback_later(80)\n"
SPILL = """
    import cupy
    from cudf.core.buffer.spill_manager import get_global_manager

    def spilled_bytes():
        return sum(buffer.size for buffer in get_global_manager().buffers() if buffer.is_spilled)

    rows = 4 * 2**20
    columns = [cudf.Series(numpy.full(rows, number)) for number in range(16)]  # twice the limit
    assert spilled_bytes() >= 256 * 2**20, get_global_manager()
    assert [int(column.sum()) for column in columns] == [rows * number for number in range(16)]

    before = spilled_bytes()
    array = cupy.empty(192 * 2**20, "u1")
    assert spilled_bytes() > before, get_global_manager()
    assert array.data.ptr in [block.ptr for block in pool.blocks()]
    del array
    assert [int(column.sum()) for column in columns] == [rows * number for number in range(16)]
"""
PANDAS = """
    import pandas
    assert cudf.pandas.is_proxy_object(pandas.DataFrame())
    frame = pandas.DataFrame({"key": numpy.arange(100_000) % 4, "value": numpy.arange(100_000)})
    sums = frame.groupby("key")["value"].sum().sort_index()
    assert [int(value) for value in sums.to_numpy()] == [sum(range(key, 100_000, 4)) for key in range(4)]
    assert pool.stats().peak_live_bytes >= 800_000, pool.stats()
"""
PROGRAMS = {
    "spilling, installed before the import": """
    os.environ["CUDF_SPILL"] = "on"
    pool = forebay.install("cudf", limit="256MiB")
    import cudf
    """
    + SPILL,
    "spilling, installed in pieces after the first use": """
    os.environ["CUDF_SPILL"] = "on"
    import cudf
    assert cudf.Series([1, 2]).sum() == 3
    pool = forebay.install("rmm", limit="256MiB")
    forebay.install("cupy")
    forebay.install("rmm")
    """
    + SPILL,
    "cudf.pandas, installed first": """
    pool = forebay.install("cudf", limit="1GiB")
    import cudf.pandas
    cudf.pandas.install()
    """
    + PANDAS,
    "cudf.pandas, installed second": """
    os.environ["CUDF_PANDAS_RMM_MODE"] = "managed"  # the default would reserve most of the GPU
    import cudf.pandas
    cudf.pandas.install()
    pool = forebay.install("cudf", limit="1GiB")
    """
    + PANDAS,
    "threads on their per-thread streams": """
    os.environ["CUDF_PER_THREAD_STREAM"] = os.environ["CUPY_CUDA_PER_THREAD_DEFAULT_STREAM"] = "1"
    from concurrent.futures import ThreadPoolExecutor
    pool = forebay.install("cudf", limit="1GiB")
    import cudf

    def sums(first):
        frame = cudf.DataFrame({"key": numpy.arange(100_000) % 4, "value": numpy.arange(100_000) + first})
        return frame.sort_values("value").groupby("key")["value"].sum().sort_index().to_pandas().tolist()

    expected = [[sum(range(first + key, first + 100_000, 4)) for key in range(4)] for first in range(64)]
    with ThreadPoolExecutor(8) as executor:
        assert [sums(0), *executor.map(sums, range(1, 64))] == expected
    assert pool.stats().per_thread_calls > 0, pool.stats()
    """,
    "a child forked after the install": """
    import importlib.util, multiprocessing
    torch_too = ["torch"] if importlib.util.find_spec("torch") else []
    pool = forebay.install("cudf", "numba", *torch_too, limit="1GiB")
    import cudf, cupy, numba.cuda

    def use_cuda():
        held = [cudf.Series([1, 2, 3]), cupy.empty(100), numba.cuda.device_array(100)]
        if torch_too:
            import torch
            held.append(torch.empty(100, device="cuda"))
        assert held[0].sum() == 6
        assert pool.stats().live_blocks >= len(held), pool.stats()

    child = multiprocessing.get_context("fork").Process(target=use_cuda, daemon=True)
    child.start()
    child.join(80)
    assert child.exitcode == 0, child.exitcode
    use_cuda()
    """,
}


@pytest.fixture(scope="module")
def runs():
    with ThreadPoolExecutor(len(PROGRAMS)) as executor:
        yield {
            name: executor.submit(run_python, f"{START}{textwrap.dedent(source)}\nprint('done')", timeout=90)
            for name, source in PROGRAMS.items()
        }


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(runs, name):
    result = runs[name].result()
    assert result.stdout == "done\n"
    assert "forebay serves RMM" not in result.stderr


def test_a_leak_is_named_by_the_scripts_file_and_line(tmp_path):
    assert_leak_is_named(
        tmp_path,
        "forebay.install('cudf', **options); import cudf, numpy",
        "cudf.Series(numpy.zeros(n, 'u1')) + numpy.uint8(1)",
    )
