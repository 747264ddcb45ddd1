"""Copies a compilation database, keeping one command for each C or C++ file.

clang-tidy would otherwise read a file once for every target that it is built into.
"""

import json
import sys
from pathlib import Path


def main(source: Path, target: Path) -> None:
    first: dict[str, dict[str, str]] = {}
    for command in json.loads(source.read_text()):
        if Path(command["file"]).suffix in (".c", ".cpp"):
            first.setdefault(command["file"], command)
    target.write_text(json.dumps(list(first.values())))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
