"""Dumps and reports of a leak, in real Chromium: pages.py BIN_FOLDER [UNITTEST_ARGUMENT...]"""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from urllib.parse import quote

from browser import look_at

BIN = Path(sys.argv.pop(1)).resolve()
MIB = 1 << 20
PROBE = """
const bars = () => all("#holders .flame button").map(bar => [bar.textContent, parseFloat(bar.style.width)]);
seen.firstSection = all("section:not([hidden])")[0].id;
seen.rows = cells("#holders > div:first-of-type");
seen.text = Object.fromEntries(all("[id]:not(script)").map(node => [node.id, node.textContent]));
seen.bars = bars();
all("#holders .flame .site")[0]?.click();
seen.zoomed = bars();
"""


def forebay(*arguments, cwd):
    environment = os.environ | {"FOREBAY_SIM_MEMORY_MIB": "2048"} if arguments[0] == "run" else os.environ
    command = [BIN / "forebay", *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=60)


class Pages(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def open_page(self, name):
        return look_at((self.folder / name).read_text(), PROBE)

    def open_report(self, *flags):
        made = forebay("report", "log.csv", "-o", "report.html", *flags, cwd=self.folder)
        self.assertEqual(made.returncode, 0, made.stderr)
        return self.open_page("report.html")

    def write_log(self, rows):
        """A row is the action, a number for the block, its size, and the last three columns."""
        lines = [f"7,10:00:00.0,{row[0]},{row[1] + 1:#x},{row[2]},0x2,device,{row[3]}\n" for row in rows]
        header = "Thread,Time,Action,Pointer,Size,Stream,Location,Label,Stack,Options\n"
        (self.folder / "log.csv").write_text(header + "".join(lines))

    def test_the_dump_of_an_unmodified_program_begins_with_the_function_that_leaks(self):
        for options, way in [
            ("mode=safe", []),
            ("mode=fast", []),
            ("wait=1ms", []),
            ("mode=safe", ["async"]),
        ]:
            with self.subTest(options=options, way=way):
                flag = f"--options=oom_dump=oom.html,{options}"
                ran = forebay("run", flag, BIN / "leaking_program", *way, cwd=self.folder)
                self.assertEqual(ran.stdout, "CUDA error 2\n")
                self.assertRegex(
                    ran.stderr,
                    r"^forebay: out of memory.* holders: [^;]* from shop::remember_result.*oom.html",
                )
                seen = self.open_page("oom.html")
                (self.folder / "oom.html").unlink()
                self.assertEqual(seen["firstSection"], "holders")
                leak = "shop::remember_result(int) (leaking_program)"
                self.assertEqual(seen["rows"][0][0], f"{leak} in shop::run_batch(int) (leaking_program)")
                self.assertEqual(
                    seen["rows"][1][:3],
                    ["shop::load_table() (leaking_program) in main (leaking_program)", "800.00 MiB", "4"],
                )
                self.assertRegex(seen["text"]["threads"], r"thread \d+")
                self.assertIn("over 128 MiB, up to 256 MiB800.00 MiB4", seen["text"]["sizes"])
                self.assertLess(dict(seen["bars"])[leak], 65)
                self.assertEqual(dict(seen["zoomed"])[leak], 100)

    def test_the_report_has_the_labels_the_lines_and_the_limit(self):
        flags = ["--trace=log.csv", "--options=stacks=on,limit=1200MiB"]
        self.assertEqual(
            forebay("run", *flags, BIN / "labelling_program", "async", cwd=self.folder).stderr, ""
        )
        seen = self.open_report()
        self.assertEqual(seen["firstSection"], "holders")
        self.assertRegex(seen["rows"][0][0], r"^keep \(.*\) in shop::remember_result.*\.cpp:\d+\)only grows$")
        self.assertEqual([row[1] for row in seen["rows"][:2]], ["query", "load"])
        self.assertNotIn("only grows", seen["rows"][1][0])
        self.assertRegex(seen["bars"][2][0], r"^main \(")
        self.assertIn("At the first refusal", seen["text"]["holders"])
        self.assertIn("query/join", seen["text"]["peak-holders"])
        self.assertRegex(seen["text"]["figures"], r"Peak mapped1\.1[0-7] GiB.*limit 1\.17 GiB")
        self.assertIn("replayed with no limit", self.open_report("--options=limit=none")["text"]["figures"])

    def test_only_what_never_stops_growing_is_marked(self):
        rows = []
        for step in range(64):
            rows += [("allocate", step, MIB, "/leak,,"), ("allocate", 100, (step + 1) * MIB, "/scratch,,")]
            rows += [("free", 100, 0, ",,"), ("allocate", 200 + step, 4 * MIB, "/cache,,")]
            rows += [("free", 200 + old, 0, ",,") for old in range(20) if step == 40]
            rows += [("allocate", 300 + step, 8 * MIB, "/weights,,")] if step < 30 else []
        self.write_log(rows + [("free", step, 0, ",,") for step in range(64)])
        names = [row[0] for row in self.open_report()["rows"]]
        self.assertEqual(names, ["leakonly grows", "weights", "cache", "scratch"])

    def test_labels_and_frames_stay_text(self):
        text = """</script><img src=x onerror="document.title='run'"><!-- \\ @DATA@ __proto__ é"""
        self.write_log([("allocate", 0, MIB, f"/{quote(text)},5=*{quote(text)},")])
        self.assertEqual(self.open_report()["rows"][0][:2], [text, text])

    def test_pools_that_shared_a_log_are_replayed_with_no_limit(self):
        self.write_log([("allocate", device, 6 * MIB, f",,device={device} limit=8MiB") for device in (0, 1)])
        self.assertRegex(
            self.open_report()["text"]["figures"], "Peak live12.00 MiB.*Refusals0replayed with no limit"
        )


unittest.main()
