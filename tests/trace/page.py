"""The report's page in real Chromium: page.py FOREBAY [UNITTEST_ARGUMENT...]. Exits with 77 without one."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from browser import look_at

MIB = 1 << 20
FOREBAY = sys.argv.pop(1)

# It presses every button.
PROBE = """
const look = () => ({
    text: Object.fromEntries(all("[id]:not(script)").map(node => [node.id, node.textContent])),
    peakRows: cells("#peak"),
    tops: all("#timeline .live, #timeline .mapped").map(path => path.getBBox().y),
    bars: all("#sizes .bar title").map(title => title.textContent),
    refusalMarks: all("#timeline .refusal").length,
    broken: /NaN|undefined|Infinity/.test(all("section, #figures").map(node => node.outerHTML).join()),
});
Object.assign(seen, {first: look(), pressed: {}});
for (const id of all("button[id]").map(button => button.id)) {
    document.getElementById(id).click();
    seen.pressed[id] = look();
}
const chart = document.querySelector("#timeline svg");
chart.dispatchEvent(new PointerEvent("pointermove", {clientX: chart.getBoundingClientRect().right - 23}));
seen.readout = document.getElementById("readout").textContent;
"""


class Page(unittest.TestCase):
    def open_report(self, rows, *flags, name="log.csv", title=""):
        with tempfile.TemporaryDirectory() as folder:
            log, page = Path(folder, name), Path(folder, "page.html")
            lines = (f"{row[0]},10:00:{i / 10000:09.6f},{row[1]}" for i, row in enumerate(rows))
            log.write_text("\n".join([title, "Thread,Time,Action,Pointer,Size,Stream", *lines, ""]))
            subprocess.run([FOREBAY, "report", log, "-o", page, *flags], check=True, timeout=60)
            text = page.read_text()
        seen = look_at(text, PROBE)
        self.assertFalse(any(view["broken"] for view in [seen["first"], *seen["pressed"].values()]))
        return seen | {"bytes": len(text)}

    def test_it_shows_the_peak_the_refusals_and_the_streams(self):
        rows = [
            (7, f"allocate,0xa,{8 * MIB},0x2"),
            (7, f"free,0xa,{8 * MIB},0x2"),
            (7, f"allocate,0xb,{16 * MIB},0x2"),
            (8, f"allocate,0xc,{32 * MIB},0x55aa"),
            (8, f"allocate,0xd,{100 * MIB},0x1"),
            (7, f"free,0xc,{32 * MIB},0x2"),
            (7, f"allocate failure,(nil),{900 * MIB},0x2"),
            (7, f"allocate,0xe,{1 * MIB},0x2"),
        ]
        seen = self.open_report(rows, "--options", "limit=64MiB")
        first, text = seen["first"], seen["first"]["text"]
        self.assertIn("Peak live48.00 MiB50,331,648 bytes", text["figures"])
        self.assertIn("Live at the end17.00 MiB2 blocks", text["figures"])
        self.assertIn("48.00 MiB in 2 blocks, at line 6", text["peak"])
        self.assertEqual(
            first["peakRows"], [["32.00 MiB", "8", "0x55aa", "6"], ["16.00 MiB", "7", "per-thread", "5"]]
        )
        self.assertIn(
            "Line 7: 100.00 MiB was refused in the replay, on thread 8, with 48.00", text["refusals"]
        )
        self.assertIn("Line 9: 900.00 MiB was refused in the log, on thread 7, with 16.00", text["refusals"])
        self.assertEqual(first["refusalMarks"], 2)
        self.assertIn("on in only part", text["kinds"])
        self.assertIn("per-thread: 6 callslegacy: 1 callexplicit: 1 call", text["kinds"])
        self.assertIn("Up to 16 MiB: 1 allocation, 16.00 MiB", first["bars"])
        mapped_top, all_threads_top, one_thread_top = first["tops"]
        self.assertTrue(mapped_top <= all_threads_top < one_thread_top, first["tops"])
        self.assertIn("per-thread of 7: 16.00 MiB", seen["pressed"]["show-streams"]["text"]["peak"])
        self.assertIn("17.00 MiB live", seen["readout"])

    def test_it_shows_how_much_overflowed_and_when(self):
        rows = [(7, f"allocate,0x{name},{8 * MIB},0x2") for name in "abc"]
        rows += [(7, f"free,0xb,{8 * MIB},0x2"), (7, f"allocate,0xd,{MIB},0x2")]
        seen = self.open_report(rows, "--options", "limit=8MiB,overflow=64MiB")
        text = seen["first"]["text"]["overflow"]
        self.assertRegex(
            text, "17.00 MiB in 3 blocks went to host memory in the replay, from line 4 .* to line 7"
        )
        self.assertIn("The most at once was 16.00 MiB, at line 5", text)
        self.assertIn("9.00 MiB overflowed", seen["readout"])

    def test_text_from_the_log_stays_text(self):
        title = """</script><img src=x onerror="document.title='run'"><!-- \\ @DATA@ é"""
        name = "<img src=x onerror=alert(1)>&amp;.csv"
        seen = self.open_report([], name=name, title=title)
        self.assertEqual(seen["first"]["text"]["name"], name)
        self.assertEqual(seen["title"], name + ": forebay report")
        self.assertIn(title, seen["first"]["text"]["about"])
        self.assertIn("The log has no calls", seen["first"]["text"]["kinds"])

    def test_a_long_log_makes_a_small_page_that_keeps_a_one_row_spike(self):
        rows = []
        for i in range(50000):
            thread, size = i // 1000, 4096 * MIB if i == 31337 else 1000 + i
            rows += [(thread, f"allocate,0xa,{size},0x2"), (thread, f"free,0xa,{size},0x2")]
        rows += [(0, "allocate failure,0x0,5,0x2")] * 1000
        seen = self.open_report(rows)
        text = seen["first"]["text"]
        self.assertLess(seen["bytes"], MIB)
        self.assertLess(seen["elements"], 10000)
        self.assertIn("4.00 GiB in 1 block, at line 62,677", text["peak"])
        self.assertLess(min(seen["first"]["tops"][1:]), 50)
        self.assertIn("34 other threads", text["threads"])
        self.assertIn("the first 200 of 1,000", text["refusals"])
        self.assertIn("are on: no call uses the legacy stream", text["kinds"])


unittest.main()
