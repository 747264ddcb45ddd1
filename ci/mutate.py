"""Removes each wait, record, stamp, check and lock of the ordering code in turn, and weakens each release and
acquire, in a copy of the tree. A test must then fail; locks and orders are tried under ThreadSanitizer.
tests/mutation/equivalent.txt names the mutants that no test can tell from the real code, with reasons."""

import argparse
import fnmatch
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from mutants import Mutant, find_mutants, switched_sources

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build-mutate"  # kept between runs, so that a build is incremental
TREE = WORK / "tree"
# Test programs, the cheapest and likeliest to notice first.
PROGRAMS = (
    "order,graphs,fences_and_caches,mutation,heap,memory,bounds,pool,overflow,upheavals,faults,observe,fuzz"
)
TSAN_PROGRAMS = "mutation,fences_and_caches,graphs,pool,suite,overflow,crowded_waiting"


def run_quietly(*command: str | Path) -> str:
    environment = {**os.environ, "FOREBAY_DRIVER": "sim"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def update_tree(mutants: list[Mutant]) -> None:
    """Writes only the files that have changed."""
    names = run_quietly("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    files = {name: (ROOT / name).read_bytes() for name in names.split("\0") if (ROOT / name).is_file()}
    files |= {name: text.encode() for name, text in switched_sources(ROOT, mutants).items()}
    for path in list(TREE.glob("src/*/*")):
        if str(path.relative_to(TREE)) not in files:
            path.unlink()
    for name, contents in files.items():
        path = TREE / name
        if not path.exists() or path.read_bytes() != contents:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents)
    if not (TREE / ".deps").is_symlink():
        (TREE / ".deps").symlink_to(ROOT / ".deps")  # ci/deps may have put the CUDA headers there


def build(program: str, tsan: bool) -> Path:
    folder = WORK / ("tsan" if tsan else "plain")
    if not (folder / "CMakeCache.txt").exists():
        flags = [f"-DFOREBAY_SANITIZE={'thread' if tsan else ''}", "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1 -w"]
        flags += ["-GNinja"] if shutil.which("ninja") else []
        run_quietly("cmake", "-S", TREE, "-B", folder, "-DCMAKE_BUILD_TYPE=Debug", *flags)
    jobs = os.environ.get("FOREBAY_JOBS", str(os.cpu_count()))
    run_quietly("cmake", "--build", folder, "-j", jobs, "--target", f"test_{program}")
    return folder / "bin" / f"test_{program}"


@dataclass
class Case:
    program: Path
    name: str
    seconds: float = 0
    reached: bytes = b""  # for each mutant, whether the case runs its code
    catches: int = 0

    def run(self, limit_seconds: float, **settings: str) -> bool | None:
        """Whether it passes; None if it is stopped at the limit."""
        settings |= {"FOREBAY_DRIVER": "sim", "TSAN_OPTIONS": "halt_on_error=1 symbolize=0 atexit_sleep_ms=0"}
        try:
            done = subprocess.run(
                [self.program, self.name],
                env={**os.environ, **settings},
                capture_output=True,
                timeout=limit_seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return None
        return done.returncode in (0, 77)


def survey(program: Path, mutant_count: int, seconds: float) -> tuple[list[Case], list[str]]:
    """Runs each case with no mutant on. Returns those that pass in time, and the names of those that fail."""
    marks = WORK / "reached"
    cases, failures = [], []
    for name in run_quietly(program, "--list").split():
        case = Case(program, name)
        marks.write_bytes(bytes(mutant_count))
        start = time.monotonic()
        passed = case.run(seconds, FOREBAY_MUTANTS_REACHED=str(marks))
        case.seconds, case.reached = time.monotonic() - start, marks.read_bytes()
        if passed:
            cases.append(case)
        elif passed is not None:
            failures.append(name)
    return cases, failures


def first_to_catch(mutant: Mutant, cases: list[Case], seconds: float) -> str | None:
    """Tries the cases that run the mutant's code, those with the most catches for their time first."""
    reaching = [case for case in cases if case.reached[mutant.number]]
    for case in sorted(reaching, key=lambda case: case.seconds / (1 + case.catches) ** 2):
        if seconds < 0:
            break
        seconds -= case.seconds
        passed = case.run(5 + 5 * case.seconds, FOREBAY_MUTANT=str(mutant.number))
        if not passed:
            case.catches += 1
            return case.name + (" (which hangs)" if passed is None else "")
    return None


def read_equivalents(mutants: list[Mutant]) -> set[str]:
    lines = (ROOT / "tests/mutation/equivalent.txt").read_text().splitlines()
    names = {line.strip() for line in lines if line.strip() and not line.startswith("#")}
    if stale := names - {mutant.name for mutant in mutants}:
        sys.exit(f"tests/mutation/equivalent.txt names no mutant with: {', '.join(sorted(stale))}")
    return names


def choose(mutants: list[Mutant], patterns: list[str]) -> list[Mutant]:
    names = [mutant.name for mutant in mutants]
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            sys.exit(f"no mutant is named {pattern}; --list shows them")
    return [mutant for mutant in mutants if any(fnmatch.fnmatch(mutant.name, each) for each in patterns)]


def try_mutants(mutants: list[Mutant], count: int, tests: str | None, seconds: float) -> tuple[int, int]:
    """Returns how many survive, and how many cases fail with no mutant on. A program is built only if some
    mutants are left for it."""
    survivors = broken = 0
    for tsan in (False, True):
        left = [mutant for mutant in mutants if mutant.needs_tsan == tsan]
        for program in (tests or (TSAN_PROGRAMS if tsan else PROGRAMS)).split(","):
            cases, failures = survey(build(program, tsan), count, seconds) if left else ([], [])
            broken += len(failures)
            for name in failures:
                print(f"FAILED    {program}: {name}, with no mutant on", flush=True)
            for mutant in list(left):
                if catcher := first_to_catch(mutant, cases, seconds):
                    print(f"caught    {mutant.name} by {program}: {catcher}", flush=True)
                    left.remove(mutant)
        for mutant in left:
            print(f"SURVIVED  {mutant.name}", flush=True)
        survivors += len(left)
    return survivors, broken


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/mutate", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="mutants to try, such as 'wait:*'")
    parser.add_argument("--list", action="store_true", help="name the mutants and try none")
    parser.add_argument("--tests", help=f"test programs (default: {PROGRAMS}; with TSan {TSAN_PROGRAMS})")
    parser.add_argument(
        "--seconds",
        type=float,
        default=10,
        help="about how long one program may try one mutant; slower cases are left out (default: 10)",
    )
    arguments = parser.parse_args()
    every = find_mutants(ROOT)
    equivalents = read_equivalents(every)
    chosen = choose(every, arguments.patterns)
    if arguments.list:
        for mutant in chosen:
            print(mutant.name, *(["(equivalent)"] if mutant.name in equivalents else []))
        return 0
    mutants = [mutant for mutant in chosen if mutant.name not in equivalents]
    update_tree(every)
    survivors, broken = try_mutants(mutants, len(every), arguments.tests, arguments.seconds)
    caught = len(mutants) - survivors
    print(f"{caught} caught, {survivors} survived, {len(chosen) - len(mutants)} listed as equivalent")
    return 1 if survivors or broken else 0


if __name__ == "__main__":
    sys.exit(main())
