"""The real CuPy, Numba and RMM, and cuDF's spill manager, over the simulated driver.

The CUDA runtime cannot run on the simulator, so the few questions that these libraries put to it are
answered here. Importing this module does not initialise the driver.
"""

import importlib.util
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import forebay

pytest.importorskip("_numba_cuda_redirector")  # numba-cuda's start-up hook, which PYTHONPATH does not run
cupy = pytest.importorskip("cupy")
numba_cuda = pytest.importorskip("numba.cuda")
rmm = pytest.importorskip("rmm")


class _Current(threading.local):
    device = 0
    stream = SimpleNamespace(ptr=0)


current = _Current()
cupy.cuda.get_device_id = lambda: current.device
cupy.cuda.get_current_stream = lambda _device=-1: current.stream
rmm.pylibrmm.memory_resource._memory_resource.getDevice = lambda: current.device

if importlib.util.find_spec("cudf") is None:
    sys.path.append(str(Path(__file__).parent / "cudf_without_kernels"))

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    ["_numba_cuda_redirector", "cupy", "numba.cuda", "rmm.allocators.numba", "forebay.rmm", "pytest"]
)


def in_new_process(function, *arguments):
    """Its result, from a process that has imported the libraries but not cuDF, and has not used CUDA."""
    with ProcessPoolExecutor(1, _processes) as executor:
        return executor.submit(function, *arguments).result(timeout=120)


def numba_context():
    """A real context object, and so a memory manager of the kind that is set now."""
    device = SimpleNamespace(id=0, get_device_identity=dict)
    return numba_cuda.cudadrv.driver.Context(device, None)


class Column:
    """What cuDF's spill manager asks of a buffer, over a block from RMM's current resource."""

    exposed, spillable, is_spilled = False, True, False

    def __init__(self, nbytes):
        from cudf.core.buffer.spill_manager import get_global_manager

        manager = get_global_manager()
        self.resource = rmm.mr.get_current_device_resource()
        self.ptr, self.size = self.resource.allocate(nbytes), nbytes
        self.lock, self.last_accessed = threading.RLock(), time.monotonic()
        if manager is not None:
            manager.add(self)

    def spill(self, target):
        assert target == "cpu"
        time.sleep(0.001)  # the copy to the host
        self.resource.deallocate(self.ptr, self.size)
        self.is_spilled = True


def live_bytes():
    return forebay.installed_pool().stats().live_bytes
