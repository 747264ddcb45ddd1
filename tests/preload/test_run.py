"""Whole programs under `forebay run` and LD_PRELOAD, on the simulated driver.

Usage: test_run.py BUILD_FOLDER
"""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop(1))
FOREBAY = BUILD / "bin/forebay"
PRELOAD = BUILD / "lib/libforebay_preload.so"
SIM = BUILD / "lib/libforebay_sim.so"
PLUGIN = BUILD / "lib/libpreload_plugin.so"
CLIENT = [BUILD / "bin/preload_client", "runtime", SIM]
SUM = "sum 110\n"
ALL_SERVED = "60 calls served, 0 passed on"


def call(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FOREBAY_")}
    environment.update({name: str(value) for name, value in variables.items()}, FOREBAY_SIM_STRICT="1")
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=60)


def run(*arguments, **variables):
    return call(FOREBAY, "run", *arguments, **variables)


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def check(self, result, output, said="", status=0):
        self.assertEqual((result.returncode, result.stdout), (status, output), result.stderr)
        if said:
            self.assertIn(said, result.stderr)
        else:
            self.assertEqual(result.stderr, "")


class Routes(Case):
    def test_every_route_is_served_with_the_same_result(self):
        commands = [[CLIENT[0], route, SIM] for route in ("runtime", "first-form", "dlsym", "default")]
        commands += [[BUILD / "bin/preload_linked_client", "linked", SIM], [CLIENT[0], "plugin", PLUGIN]]
        for command in commands:
            for mode in ("safe", "fast"):
                with self.subTest(route=command[1], mode=mode):
                    self.check(call(*command), SUM)
                    self.check(run("--summary", f"--options=mode={mode}", "--", *command), SUM, ALL_SERVED)

    def test_calls_before_the_constructor_are_served(self):
        result = call("true", LD_PRELOAD=f"{PRELOAD} {PLUGIN}", FOREBAY_CONF="summary=on")
        self.assertEqual((result.returncode, result.stdout), (0, SUM), result.stderr)
        result = call(
            *CLIENT[:1], "plugin", PLUGIN, LD_PRELOAD=f"{PRELOAD} {PLUGIN}", FOREBAY_CONF="summary=on"
        )
        self.check(result, SUM, ALL_SERVED)

    def test_only_the_hooks_are_exported(self):
        names = call("nm", "-D", "--defined-only", "--format=just-symbols", PRELOAD).stdout.split()
        others = {name for name in names if not re.match("cu[A-Z]", name)}
        self.assertEqual(others, {"dlsym", "forebay_preload_change_label", "__asan_default_options"})

    def test_a_program_that_links_libforebay_works(self):
        result = run("--summary", "--", BUILD / "bin/preload_forebay_user", FOREBAY_DRIVER="sim")
        self.check(result, "allocated\n", "other allocators: 0 served")


class Bystanders(Case):
    def test_lookups_of_other_programs_are_undisturbed(self):
        for program in sorted(BUILD.glob("bin/preload_bystander*")):
            with self.subTest(program=program.name):
                self.check(call(program), "undisturbed\n")
                self.check(call(program, LD_PRELOAD=PRELOAD), "undisturbed\n")

    def test_a_shell_and_python_hear_nothing_even_of_a_bad_option(self):
        script = "import ctypes; print(hasattr(ctypes.CDLL(None), 'cuMemAlloc_v2'))"
        variables = {"LD_PRELOAD": PRELOAD, "FOREBAY_CONF": "summary=on,nonsense"}
        self.check(call("bash", "-c", "echo a | cat", **variables), "a\n")
        self.check(call(sys.executable, "-c", script, **variables), "False\n")


class Options(Case):
    def test_a_bad_option_is_one_line_and_the_program_runs(self):
        for options, cause in [
            ("mode=quick", "mode='quick'"),
            ("cache_limt=1G", "did you mean 'cache_limit'"),
            ("backing=pinned", "virtual or plain"),
            ("mode=fast,fence=never", "fence=never"),
            ("overflow=1GiB,fence=never", "fence=never"),
            ("trace=/no/such/folder/log.csv", "/no/such/folder/log.csv"),
        ]:
            with self.subTest(options=options):
                result = call(*CLIENT, LD_PRELOAD=PRELOAD, FOREBAY_CONF=options)
                self.check(result, SUM, cause)
                self.assertEqual(result.stderr.count("\n"), 1)
                refused = run("--options", options, "--", *CLIENT)
                self.assertIn(cause, refused.stderr)
                self.assertEqual(refused.stdout, "")

    def test_flags_override_the_environment_and_keep_the_rest(self):
        result = run(
            "--options", "mode=safe", "printenv", "FOREBAY_CONF", FOREBAY_CONF="mode=fast,checks=off"
        )
        self.assertIn("mode=safe", result.stdout)
        self.assertIn("checks=off", result.stdout)
        self.check(run("printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6"), f"libm.so.6:{PRELOAD.resolve()}\n")

    def test_misuse_is_named(self):
        self.check(run(), "", "which program?", 2)
        self.check(run("--sumary", "true"), "", "unknown flag '--sumary'", 2)
        self.check(run("--trace", "--", "true"), "", "--trace needs a value", 2)
        self.check(run("--options"), "", "--options needs a value", 2)

    def test_an_installation_whose_path_has_a_space_works(self):
        prefix = self.folder / "my tools"
        for file, place in [(FOREBAY, "bin"), (PRELOAD, "lib")]:
            (prefix / place).mkdir(parents=True)
            shutil.copy(file, prefix / place)
        self.check(call(prefix / "bin/forebay", "run", "--summary", *CLIENT), SUM, ALL_SERVED)


class Summary(Case):
    def test_it_gives_calls_peaks_and_streams(self):
        for result in (run("--summary", *CLIENT), call(*CLIENT, LD_PRELOAD=PRELOAD, FOREBAY_CONF="summary")):
            self.check(result, SUM, f"(preload_client): {ALL_SERVED}")
            self.assertRegex(
                result.stderr, r"cudaMalloc: 20 served, 0 passed on, 9 blocks reused; peak 97\.\d+ KiB"
            )
            self.assertRegex(
                result.stderr, r"cudaMallocAsync: 20 served, 0 passed on; peak 9\d\.\d+ KiB live"
            )
            self.assertIn("0 legacy, 20 per-thread, 0 explicit, 0 capturing", result.stderr)

    def test_each_process_has_one_however_it_starts_and_ends(self):
        result = run(
            "--summary", "sh", "-c", '"$@" fork; "$@" abort; exec "$@" exit', "sh", *CLIENT, cwd=self.folder
        )
        self.check(result, 4 * SUM, ALL_SERVED)
        self.assertEqual(len(set(re.findall(rf"process (\d+) .*{ALL_SERVED}", result.stderr))), 4)

    def test_it_says_when_no_call_was_caught_and_leaves_no_file(self):
        self.check(run("--summary", "true", TMPDIR=self.folder), "", "no call was caught")
        self.assertEqual(list(self.folder.iterdir()), [])
        with_driver = call("true", LD_PRELOAD=f"{PRELOAD} {SIM}", FOREBAY_CONF="summary")
        self.check(with_driver, "", "(true): no call was caught")

    def test_it_and_the_trace_say_how_much_overflowed_and_when(self):
        for mode in ("safe", "fast"):
            trace = self.folder / f"{mode}.csv"
            flags = ["--summary", "--trace", trace, f"--options=mode={mode},overflow=64MiB,wait=1min"]
            result = run(*flags, "--", *CLIENT, FOREBAY_SIM_TAKEN_MIB=81920)
            self.check(result, SUM, ALL_SERVED)
            self.assertRegex(
                result.stderr, r"overflow: .+ in 20 blocks went to the host, .+ from [\d.]+ s to"
            )
            self.assertIn("20 gave up in a deadlock", result.stderr)
            rows = [row.split(",") for row in trace.read_text().splitlines()]
            self.assertEqual([row[6] for row in rows], ["Location"] + 40 * ["host"])

    def test_without_it_the_library_is_silent(self):
        self.check(run(*CLIENT), SUM)


class Launcher(Case):
    def test_the_exit_status_and_a_fatal_signal_pass_through(self):
        for flags in ([], ["--summary"]):
            self.assertEqual(run(*flags, "sh", "-c", "exit 7").returncode, 7)
            self.assertEqual(run(*flags, "sh", "-c", "kill -USR1 $$").returncode, -signal.SIGUSR1)
            self.check(run(*flags, "no-such-program"), "", "cannot run 'no-such-program'", 127)
            self.check(run(*flags, self.folder), "", "Permission denied", 126)
            self.assertEqual(run(*flags, "printf", "%s|", "--summary", "a b").stdout, "--summary|a b|")

    def test_a_signal_reaches_the_program(self):
        script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done"
        for flags in ([], ["--summary"]):
            command = [FOREBAY, "run", *flags, "sh", "-c", script]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
                self.addCleanup(process.kill)
                process.stdout.readline()
                process.terminate()
                self.assertEqual(process.wait(timeout=20), 9)

    def test_each_process_traces_both_kinds_of_block_to_a_file_of_its_own(self):
        name = 'a, "b".csv'
        (self.folder / name).write_text("an old trace\n")
        for mode in ("safe", "fast"):
            script = ["sh", "-c", 'cd /; "$@"; "$@"', "sh", *CLIENT]
            self.check(run("--trace", name, "--options", f"mode={mode}", *script, cwd=self.folder), 2 * SUM)
            (second,) = set(self.folder.iterdir()) - {self.folder / name}
            for trace in (self.folder / name, second):
                actions = [row.split(",")[2] for row in trace.read_text().splitlines()]
                self.assertEqual(sorted(actions), ["Action"] + 20 * ["allocate"] + 20 * ["free"])
            second.unlink()

    def test_the_trace_of_a_running_process_is_left_alone(self):
        trace = self.folder / "job.csv"
        trace.write_text("rows so far\n")
        with trace.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.check(run("--trace", trace, *CLIENT), SUM)
        self.assertEqual(trace.read_text(), "rows so far\n")
        (own,) = self.folder.glob("job.*.csv")
        self.assertEqual(own.read_text().count(",allocate,"), 20)

    def test_a_trace_can_go_to_a_named_pipe(self):
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        with subprocess.Popen(["cat", pipe], stdout=subprocess.PIPE, text=True) as reader:
            result = run("--trace", pipe, "sh", "-c", 'sleep 0.2; timeout 10 "$@"', "sh", *CLIENT)
            if result.returncode:
                reader.kill()
            self.check(result, SUM)
            self.assertEqual(reader.stdout.read().count(",allocate,"), 20)


if __name__ == "__main__":
    unittest.main()
