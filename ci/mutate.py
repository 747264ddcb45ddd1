"""Removes each wait, fence, stamp, check and lock of the ordering code in turn, and weakens each release and
acquire, in a copy of the tree. A test must then fail; locks and orders are tried under ThreadSanitizer.
tests/mutation/equivalent.txt names the mutants that no test can tell from the real code, with reasons."""

import argparse
import fnmatch
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mutants import Mutant, find_mutants

ROOT = Path(__file__).resolve().parent.parent
# Test programs, the likeliest to notice first.
PROGRAMS = (
    "mutation",
    "order",
    "fences_and_caches",
    "copies",
    "graphs",
    "pool",
    "suite",
    "memory",
    "fuzz",
    "upheavals",
)


def run_quietly(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


class Build:
    def __init__(self, tree: Path, tsan: bool, programs: list[str]) -> None:
        self.folder = tree.parent / ("tsan" if tsan else "plain")
        self.programs = programs
        flags = [f"-DFOREBAY_SANITIZE={'thread' if tsan else ''}", "-DCMAKE_C_FLAGS_DEBUG=-O1 -g1 -w"]
        if shutil.which("ccache"):
            flags.append("-DCMAKE_C_COMPILER_LAUNCHER=ccache")
        if shutil.which("ninja"):
            flags.append("-GNinja")
        run_quietly("cmake", "-S", tree, "-B", self.folder, "-DCMAKE_BUILD_TYPE=Debug", *flags)

    def first_failure(self) -> str | None:
        for program in self.programs:
            run_quietly("cmake", "--build", self.folder, "--target", f"test_{program}")
            done = subprocess.run(
                [self.folder / "bin" / f"test_{program}", "--stop-at-failure"],
                env={**os.environ, "FOREBAY_DRIVER": "sim", "TSAN_OPTIONS": "halt_on_error=1 symbolize=0"},
                capture_output=True,
                text=True,
                check=False,
            )
            if done.returncode:
                case = re.search(r"^FAIL (\S+)", done.stdout, re.M)
                return f"{program}: {case[1] if case else done.stderr}"
        return None


@contextmanager
def applied(tree: Path, mutant: Mutant) -> Iterator[None]:
    originals = {file: (tree / file).read_text() for file, *_ in mutant.edits}
    texts = dict(originals)
    for file, start, end, new in sorted(mutant.edits, reverse=True):
        texts[file] = texts[file][:start] + new + texts[file][end:]
    try:
        for file, text in texts.items():
            (tree / file).write_text(text)
        yield
    finally:
        for file, text in originals.items():
            (tree / file).write_text(text)


def read_equivalents(tree: Path, mutants: list[Mutant]) -> set[str]:
    lines = (tree / "tests/mutation/equivalent.txt").read_text().splitlines()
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


def try_mutants(tree: Path, mutants: list[Mutant], programs: list[str]) -> list[Mutant]:
    """Returns those that survive."""
    survivors = []
    for tsan in sorted({mutant.needs_tsan for mutant in mutants}):
        build = Build(tree, tsan, programs)
        if failure := build.first_failure():
            sys.exit(f"a test fails with no mutation: {failure}")
        for mutant in (each for each in mutants if each.needs_tsan == tsan):
            with applied(tree, mutant):
                failure = build.first_failure()
            print(
                f"caught    {mutant.name} by {failure}" if failure else f"SURVIVED  {mutant.name}", flush=True
            )
            if not failure:
                survivors.append(mutant)
    return survivors


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/mutate", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="mutants to try, such as 'wait:*'")
    parser.add_argument("--list", action="store_true", help="name the mutants and try none")
    parser.add_argument("--tests", default=",".join(PROGRAMS), help="test programs (default: %(default)s)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="forebay-mutate-") as scratch:
        tree = Path(scratch) / "tree"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".*", "build", "build-*", "__pycache__"))
        (tree / ".deps").symlink_to(ROOT / ".deps")  # ci/deps may have put the CUDA headers there
        os.environ["CCACHE_BASEDIR"] = scratch
        os.environ["CCACHE_NOHASHDIR"] = "1"
        every = find_mutants(tree)
        equivalents = read_equivalents(tree, every)
        chosen = choose(every, arguments.patterns)
        mutants = [mutant for mutant in chosen if mutant.name not in equivalents]
        if arguments.list:
            for mutant in chosen:
                print(mutant.name, *(["(equivalent)"] if mutant.name in equivalents else []))
            return 0
        survivors = try_mutants(tree, mutants, arguments.tests.split(","))
    caught = len(mutants) - len(survivors)
    print(f"{caught} caught, {len(survivors)} survived, {len(chosen) - len(mutants)} listed as equivalent")
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main())
