"""The interpreter ends without a word, whatever is still live."""

import pytest

from support import run_python

START = """
import os, sys, threading, forebay
pool = forebay.Pool(limit="64MiB", on_out_of_memory=lambda nbytes, attempt: False)
"""

ENDINGS = {
    "live objects of every kind": """
stream = forebay.Stream()
live = [pool.alloc(100, stream), pool.alloc(100, forebay.PER_THREAD), stream.record()]
live += [live[0].__dlpack__(), live[1].__cuda_array_interface__, live]
""",
    "objects that outlive the package's modules": """
sys.kept = os.kept = [pool.alloc(100), pool.alloc(100).__dlpack__(), forebay.Stream(), forebay.Fence()]
sys.kept += [module for name, module in sys.modules.items() if name.startswith("forebay")]
""",
    "daemon threads that are still allocating": """
def churn(started):
    while True:
        pool.alloc(100, forebay.PER_THREAD).free()
        started.set()
for _ in range(3):
    started = threading.Event()
    threading.Thread(target=churn, args=[started], daemon=True).start()
    started.wait()
""",
    "a forked child that drops what it inherited": """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
live = [pool.alloc(100), forebay.Stream(), forebay.Fence()]
if os.fork() == 0:
    live.clear()
    pool.close()
    sys.exit()
assert os.wait()[1] == 0
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_exit_is_clean_with(ending):
    result = run_python(START + ENDINGS[ending], timeout=60)
    assert result.stdout + result.stderr == ""
