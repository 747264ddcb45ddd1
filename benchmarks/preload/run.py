"""Times unchanged programs on a GPU, bare and preloaded, and prints the table of docs/preload.md.

Usage: run.py BUILD_FOLDER [--build-only]

All processes start together and warm up. Then those of each workload take turns, and a figure is the median.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "tests/preload/gpu"))
import programs  # noqa: E402

REPEATS = 5
LIMIT_S = 600
MIB = 2**20
MEAN_OF = ("Thrust", "CuPy", "PyTorch")


class Run:
    """One process. Each line that it is sent gets back seconds, a checksum and perhaps its own footprint."""

    def __init__(self, command: list[str]) -> None:
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            ["timeout", str(LIMIT_S), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=programs.environment({}),
            bufsize=0,
        )
        self.answers: list[list[bytes]] = []
        self.said = ""

    def turn(self) -> None:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):  # finish() says why it ended
            self.process.stdin.write(b"\n")
        self.answers.append(self.process.stdout.readline().split())

    def finish(self) -> bool:
        self.process.communicate()
        self.errors.seek(0)
        self.said = self.errors.read()
        return self.process.returncode == 0 and all(self.answers)

    def seconds(self) -> float:
        return statistics.median(float(answer[0]) for answer in self.answers[1:])

    def checksums(self) -> list[bytes]:
        return [answer[1] for answer in self.answers]

    def footprint(self) -> str:
        own = [float(figure) for figure in self.answers[-1][2:]]
        live, mapped = own or programs.read_summary(self.said, "cudaMalloc").peaks[0]
        return f"{mapped / MIB:.0f} / {live / MIB:.0f} MiB"


def find_workloads(build: Path) -> dict[str, list[str]]:
    with ThreadPoolExecutor() as threads:
        thrust, ordered = threads.map(
            lambda name, flags: str(programs.compile_program(build, name, HERE / f"{name}.cu", *flags)),
            ["thrust_loop", "ordered_threads"],
            [[], ["-O2"]],
        )
    workloads = {"Thrust": [thrust, "repeating"], "Thrust, a new row count each round": [thrust, "varying"]}
    for name, module in [("CuPy", "cupy"), ("PyTorch", "torch")]:
        try:
            programs.need_module(module)
            workloads[name] = [sys.executable, str(HERE / "loops.py"), module]
        except programs.Absent as absent:
            print(f"{name} is left out: it needs {absent}")
    workloads["16 threads of cudaMallocAsync"] = [ordered, "alone"]
    workloads["16 threads, with kernels and foreign frees"] = [ordered, "mixed"]
    return workloads


def start(build: Path, command: list[str]) -> dict[str, Run]:
    runs = {"bare": Run(command)}
    if command[0].endswith("ordered_threads"):  # the mode makes no difference, and it counts its own bytes
        return runs | {"safe": Run(programs.preloaded(build, "") + command)}
    for mode in ("safe", "fast"):
        runs[mode] = Run(programs.preloaded(build, f"mode={mode},summary=on") + command)
    return runs


def measure(table: dict[str, dict[str, Run]]) -> bool:
    gains: dict[str, list[float]] = {"safe": [], "fast": []}
    all_right = True
    print("| workload | bare | preloaded | mapped / live | `mode=fast` | mapped / live |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, runs in table.items():
        for _ in range(REPEATS):
            for run in runs.values():
                run.turn()
        bare = runs["bare"]
        failed = [mode for mode, run in runs.items() if not run.finish()]
        failed = failed or [mode for mode, run in runs.items() if run.checksums() != bare.checksums()]
        for mode in failed:
            print(f"{name} failed, or gave other results ({mode}): {runs[mode].answers}\n{runs[mode].said}")
        if failed:
            all_right = False
            continue
        seconds = bare.seconds()
        cells = [name, f"{seconds * 1e3:.0f} ms" if seconds > 1e-3 else f"{1e-6 / seconds:.2f} M pairs/s"]
        for mode in gains:
            gain = seconds / runs[mode].seconds() if mode in runs else None
            cells += [f"{gain:.2f}x", runs[mode].footprint()] if gain else ["", ""]
            if gain and name in MEAN_OF:
                gains[mode].append(gain)
        print("|", " | ".join(cells), "|", flush=True)
    if len(gains["safe"]) == len(MEAN_OF):
        safe, fast = (statistics.geometric_mean(each) for each in gains.values())
        print(f"| geometric mean of {', '.join(MEAN_OF)} | | {safe:.2f}x | | {fast:.2f}x | |")
    return all_right


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print(__doc__)
        return 2
    build, build_only = Path(sys.argv[1]).resolve(), "--build-only" in sys.argv
    try:
        if not build_only and not programs.has_gpu():
            raise programs.Absent("a GPU")
        workloads = find_workloads(build)
    except programs.Absent as absent:
        print(f"The benchmark needs {absent}")
        return 1
    if build_only:
        return 0
    table = {name: start(build, command) for name, command in workloads.items()}
    runs = [run for row in table.values() for run in row.values()]
    slow_to_start = [run for name in ("CuPy", "PyTorch") for run in table.get(name, {}).values()]
    with ThreadPoolExecutor() as threads:
        list(threads.map(Run.turn, slow_to_start))
    for run in runs:
        if run not in slow_to_start:
            run.turn()
    return 0 if measure(table) else 1


if __name__ == "__main__":
    sys.exit(main())
