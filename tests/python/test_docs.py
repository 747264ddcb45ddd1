"""Runs each Python example of the docs as a program of its own."""

import re
import sys

import pytest

from support import ROOT, run

PAGES = ["python", "cupy", "pytorch", "numba", "cudf", "cuda-core", "dask", "holders"]
GPU_LIBRARIES = {
    "cudf": "cudf",
    "polars": "cudf_polars",
    "cupy": "cupy",
    "torch": "torch",
    "numba": "numba.cuda",
    "rmm": "rmm",
    "cuda.core": "cuda.core",
}
LIBRARIES = GPU_LIBRARIES | {"distributed": "distributed"}


def examples():
    for page in PAGES:
        sources = re.findall(r"^```python\n(.*?)^```", (ROOT / f"docs/{page}.md").read_text(), re.S | re.M)
        assert sources, f"docs/{page}.md has no example"
        for number, source in enumerate(sources, 1):
            marks = [pytest.mark.gpu] if any(name in source for name in GPU_LIBRARIES) else []
            yield pytest.param(source, id=f"{page}.md-{number}", marks=marks)


@pytest.mark.parametrize("source", list(examples()))
def test_example(source, tmp_path):
    for name, module in LIBRARIES.items():
        if name in source:
            pytest.importorskip(module)
    assert "assert " in source, "an example checks its own result"
    (tmp_path / "example.py").write_text(source)
    run([sys.executable, "example.py"], cwd=tmp_path)
