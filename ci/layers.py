"""Checks that src/ is built in layers: layers.py ROOT BUILD_FOLDER

No files of the library, of the preload library or of the command may call each other in a circle, and each
folder may include only the folders before it in LAYERS. Calls are read with nm from the built objects, so
build those three first. A use of another file's variable counts as a call. Exits with 1 after any finding.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base",
    "driver",
    "tags",
    "heap",
    "backing",
    "order",
    "policy",
    "commons",
    "lane",
    "stream",
    "trace",
    "page",
    "observe",
    "reclaim",
    "pool",
    "services",
    "preload",
    "cli",
]
HIDDEN_FROM_PRELOAD = {"policy", "commons", "lane", "stream", "reclaim", "pool"}
PRELOAD_HEADER = "pool/embed.h"
TARGETS = ["forebay_objects", "forebay_preload", "forebay_cli_objects"]

# For each file, the files that it calls, each with one symbol as an example.
Calls = dict[str, dict[str, str]]


def objection(folder: str, header: str) -> str | None:
    """Why a file in the folder may not include the header, which is a path below src/."""
    other = header.partition("/")[0]
    if other == folder:
        return None
    if folder == "sim":
        return None if other == "base" else "the simulator may use only base/"
    if other not in LAYERS or LAYERS.index(other) > LAYERS.index(folder):
        return f"{other}/ does not come before {folder}/"
    if folder == "preload" and other in HIDDEN_FROM_PRELOAD and header != PRELOAD_HEADER:
        return f"the preload library reaches the pool only through {PRELOAD_HEADER}"
    return None


def includes(file: Path, src: Path) -> Iterator[tuple[int, str]]:
    """The line and the path below src/ of each of the project's own headers that the file includes."""
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*["<]([^">]+)', line):
            for folder in (file.parent, src):
                header = (folder / match[1]).resolve()
                if header.is_file() and header.is_relative_to(src):
                    yield number, header.relative_to(src).as_posix()
                    break


def check_includes(src: Path) -> Iterator[str]:
    for folder in sorted(path for path in src.iterdir() if path.is_dir()):
        if folder.name not in [*LAYERS, "sim"]:
            yield f"src/{folder.name}/ has no place among the layers; add it to ci/layers.py"
            continue
        for file in sorted(folder.rglob("*.[ch]")):
            for number, header in includes(file, src):
                if reason := objection(folder.name, header):
                    yield f"{file.relative_to(src.parent)}:{number}: includes {header}, but {reason}"


def objects_of(target: str, root: Path, build: Path) -> dict[str, Path]:
    """The object that each source file of a CMake target is compiled to."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = Path(entry["directory"], words[words.index("-o") + 1])
        if f"{target}.dir" in output.parts:
            objects[os.path.relpath(Path(entry["file"]).resolve(), root)] = output
    return objects


def symbols(path: Path, which: str) -> list[str]:
    command = ["nm", "--extern-only", "--format=posix", which, str(path)]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split()[0] for line in listing.splitlines()]


def read_calls(objects: dict[str, Path]) -> Calls:
    homes = {symbol: file for file, path in objects.items() for symbol in symbols(path, "--defined-only")}
    return {
        file: {homes[symbol]: symbol for symbol in symbols(path, "--undefined-only") if symbol in homes}
        for file, path in objects.items()
    }


def shortest_circle(calls: Calls, start: str) -> list[str]:
    """The files on the shortest way from start back to itself, or none."""
    ways = deque([[start]])
    seen = set()
    while ways:
        way = ways.popleft()
        for callee in sorted(calls[way[-1]]):
            if callee == start:
                return way
            if callee not in seen:
                seen.add(callee)
                ways.append([*way, callee])
    return []


def check_calls(calls: Calls) -> Iterator[str]:
    """Names enough circles, shortest first, that every file which is on one appears."""
    named: set[str] = set()
    for circle in sorted((shortest_circle(calls, file) for file in sorted(calls)), key=len):
        if not named.issuperset(circle):
            named.update(circle)
            steps = zip(circle, [*circle[1:], circle[0]], strict=True)
            way = "".join(f" -> {callee} ({calls[caller][callee]})" for caller, callee in steps)
            yield f"a circle of calls: {circle[0]}{way}"


def main(root: Path, build: Path) -> int:
    findings = list(check_includes(root / "src"))
    for target in TARGETS:
        objects = objects_of(target, root, build)
        if objects and all(path.exists() for path in objects.values()):
            findings += check_calls(read_calls(objects))
        else:
            findings.append(f"{target} is not built in {build}, so its calls cannot be checked")
    for finding in findings:
        print(finding)
    return 1 if findings else 0


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve()))
