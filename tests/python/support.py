"""What the tests share: threads, child processes and the simulator's controls."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from dumps import first_site
from forebay._abi import LIBRARY_DIR

ROOT = Path(__file__).parents[2]
SIMULATED = os.environ.get("FOREBAY_DRIVER") == "sim"
MIB = 2**20


def on_new_thread(function, *arguments):
    """Its result, once the thread has exited."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


def on_threads(count, function):
    with ThreadPoolExecutor(count) as executor:
        return list(executor.map(function, range(count)))


def assert_survives_many_lives(make):
    """Makes and drops 10,000 objects, which must leave the reference count of each of their classes alone."""
    classes = type(make()).__mro__[:-1]
    gc.collect()
    before = [sys.getrefcount(kind) for kind in classes]
    for _ in range(10_000):
        make()
    gc.collect()
    after = [sys.getrefcount(kind) for kind in classes]
    assert after == before, f"references to {classes} went from {before} to {after}"


def run(command, *, cwd=None, timeout=300, **environment):
    """The finished process, which must have succeeded. A variable given as None is removed."""
    variables = {**os.environ, "FOREBAY_SIM_STRICT": "1", **environment}
    result = subprocess.run(
        command,
        cwd=cwd,
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert result.returncode == 0, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def run_python(source, **environment):
    return run([sys.executable, "-c", textwrap.dedent(source)], **environment)


def assert_leak_is_named(folder, start, allocate):
    """Runs a script that leaks small blocks beside larger ones until its pool is full. `start` installs a
    pool with **options, and `allocate` is an expression for a block of n bytes."""
    script, page = folder / "leak.py", folder / "oom.html"
    script.write_text(
        "def step(n):\n"
        f"    return {allocate}\n"
        "import forebay\n"
        f"options = dict(limit='256MiB', oom_dump={str(page)!r})\n"
        f"{start}\n"
        "n = 24 * 2**20\n"
        f"innocent = [{allocate} for _ in range(3)]\n"
        "try:\n"
        "    leaked = [step(2**19 + 4096 * (i % 100)) for i in range(1000)]\n"
        "except Exception as error:\n"
        "    print(error.__cause__ or error)\n"
    )
    said = run([sys.executable, script], PYTHONPATH=os.pathsep.join(sys.path)).stdout
    assert re.search(r"Largest holders: [^;]* from step \(.*leak.py:2\); 7[23]\.\d+ MiB in 3 blocks", said), (
        said
    )
    assert re.fullmatch(r"step \(.*leak.py:2\)", first_site(page)[0])


class Simulator:
    def __init__(self):
        self.library = library = ctypes.CDLL(str(LIBRARY_DIR / "libforebay_sim.so"))
        library.forebay_sim_report_text.restype = c_char_p
        library.forebay_sim_access.argtypes = (c_void_p, c_void_p, c_size_t, c_int)
        library.forebay_sim_host_access.argtypes = (c_void_p, c_size_t, c_int)
        library.forebay_sim_gate_close.argtypes = (c_void_p, c_uint64)
        library.forebay_sim_gate_close.restype = c_void_p
        library.forebay_sim_gate_open.argtypes = (c_void_p,)
        library.forebay_sim_read.restype = c_uint64

    def take_reports(self):
        text = self.library.forebay_sim_report_text().decode()
        self.library.forebay_sim_clear_reports()
        return text

    def write(self, stream, ptr, nbytes):
        """Queues a kernel that writes the range; it is reported if nothing orders it with another."""
        assert self.library.forebay_sim_access(getattr(stream, "handle", stream), ptr, nbytes, 1) == 0

    def host_write(self, ptr, nbytes):
        self.library.forebay_sim_host_access(ptr, nbytes, 1)

    def block(self, stream):
        """Holds the stream until the function that it returns is called."""
        gate = self.library.forebay_sim_gate_close(getattr(stream, "handle", stream), 10_000)
        return lambda: self.library.forebay_sim_gate_open(gate)

    def live_streams(self):
        return self.library.forebay_sim_read(1)

    def device_bytes(self):
        return self.library.forebay_sim_read(2)

    def reserved_bytes(self):
        return self.library.forebay_sim_read(4)


@contextmanager
def local_cluster(**options):
    """A client of Dask worker processes that listen on the loopback address only."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def switches_away(call, *, times):
    """In how many of the calls a busy thread got to run."""
    spins, stop = [0], threading.Event()

    def spin():
        while not stop.is_set():
            spins[0] += 1

    call()
    busy = threading.Thread(target=spin)
    busy.start()
    try:
        switches = 0
        for _ in range(times):
            before = spins[0]
            sum(range(2000))  # gives the busy thread time to wait for the GIL, as a program's own work would
            call()
            switches += spins[0] != before
        return switches
    finally:
        stop.set()
        busy.join()
