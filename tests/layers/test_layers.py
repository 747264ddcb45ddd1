"""ci/layers.py on small projects, each of which keeps the layers or breaks them in one way."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).parents[2] / "ci/layers.py"
TARGETS = {"preload": "forebay_preload", "cli": "forebay_cli_objects"}


def calling(name: str, callee: str) -> str:
    return f"void {callee}(void);\nvoid {name}(void) {{ {callee}(); }}\n"


SOUND = {
    "base/a.h": "",
    "lane/lane.h": "",
    "pool/embed.h": "",
    "pool/pool.h": '#include "lane/lane.h"\n',
    "base/a.c": "void a(void) {}\n",
    "pool/b.c": '#include "base/a.h"\n' + calling("b", "a"),
    "pool/c.c": calling("c", "b"),
    "preload/p.c": '#include "pool/embed.h"\n' + calling("p", "c"),
    "cli/m.c": calling("m", "c"),
}


def check(changes: dict[str, str], compiled: bool = True) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as folder:
        root, commands = Path(folder), []
        for name, text in (SOUND | changes).items():
            (root / "src" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "src" / name).write_text(text)
        for file in root.glob("src/*/*.c"):
            output = root / f"{TARGETS.get(file.parent.name, 'forebay_objects')}.dir" / f"{file.name}.o"
            output.parent.mkdir(exist_ok=True)
            words = [os.environ.get("CC", "cc"), "-Isrc", "-o", str(output), "-c", str(file)]
            commands.append({"directory": folder, "file": str(file), "command": shlex.join(words)})
            if compiled:
                subprocess.run(words, cwd=root, check=True)
        (root / "compile_commands.json").write_text(json.dumps(commands))
        run = subprocess.run([sys.executable, CHECK, root, root], stdout=subprocess.PIPE, text=True)
        return run.returncode, run.stdout


class Layers(unittest.TestCase):
    def finds(self, changes: dict[str, str], finding: str) -> None:
        status, output = check(changes)
        self.assertEqual((status, output.count("\n")), (1, 1), output)
        self.assertIn(finding, output)

    def test_a_layered_project_passes(self) -> None:
        self.assertEqual(check({}), (0, ""))

    def test_a_circle_in_the_library_is_named_with_its_calls(self) -> None:
        circle = "src/base/a.c -> src/pool/c.c (c) -> src/pool/b.c (b) -> src/base/a.c (a)"
        self.finds({"base/a.c": calling("a", "c")}, circle)

    def test_a_circle_in_the_preload_library_or_the_command_is_named(self) -> None:
        for folder in TARGETS:
            pair = {f"{folder}/x.c": calling("x", "y"), f"{folder}/y.c": calling("y", "x")}
            self.finds(pair, f"src/{folder}/x.c -> src/{folder}/y.c (y) -> src/{folder}/x.c (x)")

    def test_an_include_of_a_later_folder_is_found_however_it_is_spelled(self) -> None:
        for spelling in ('"pool/embed.h"', "<pool/embed.h>", '"../pool/embed.h"'):
            self.finds({"lane/x.h": f"\n#include {spelling}\n"}, "src/lane/x.h:2: includes pool/embed.h")

    def test_the_preload_library_sees_only_one_header_of_the_pool(self) -> None:
        for header in ("pool/pool.h", "lane/lane.h"):
            self.finds({"preload/x.h": f'#include "{header}"\n'}, "only through pool/embed.h")

    def test_the_simulator_uses_nothing_of_the_pool(self) -> None:
        self.finds({"sim/x.h": '#include "base/a.h"\n#include "lane/lane.h"\n'}, "src/sim/x.h:2")

    def test_a_new_folder_needs_a_place(self) -> None:
        self.finds({"extra/x.h": ""}, "src/extra/ has no place")

    def test_objects_that_are_not_built_do_not_pass(self) -> None:
        status, output = check({}, compiled=False)
        self.assertEqual(status, 1)
        self.assertIn("forebay_preload is not built", output)


if __name__ == "__main__":
    unittest.main()
