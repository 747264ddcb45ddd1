"""Chooses what clang-tidy reads: tidy_commands.py BUILD_DATABASE NEW_DATABASE FILE...

Prints the files that the build compiles, slowest kind first, and names the others on stderr. The new
database holds one command for each, since clang-tidy would read a file once for every target that has it.
"""

import json
import sys
from pathlib import Path


def main(source: Path, target: Path, names: list[str]) -> None:
    commands = {Path(command["file"]).resolve(): command for command in json.loads(source.read_text())[::-1]}
    chosen = []
    for name in sorted(names, key=lambda name: name.endswith(".c")):
        if command := commands.get(Path(name).resolve()):
            if "-std=" not in command["command"]:  # CMake omits gcc's default, which is not clang's
                command["command"] += " -std=gnu++17" if name.endswith(".cpp") else " -std=gnu11"
            command["command"] += " -UNDEBUG"  # read the assertions too
            chosen.append(command)
            print(name)
        else:
            print(f"Not read, since this machine lacks what compiles it: {name}", file=sys.stderr)
    target.write_text(json.dumps(chosen))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
