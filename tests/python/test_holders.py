"""Labels, Python's frames in a stack, and the dump."""

import json
import re
import sys

import pytest

import forebay
from dumps import first_site
from support import MIB, assert_leak_is_named, on_new_thread


def test_labels_nest_end_on_an_exception_and_belong_to_their_thread(pool):
    @forebay.label("join")
    def join():
        return pool.alloc(MIB)

    with forebay.label("query"):
        with pytest.raises(KeyError), forebay.label("scan"):
            pool.alloc(2 * MIB).free()
            raise KeyError
        kept = [join(), join(), pool.alloc(512), on_new_thread(pool.alloc, 256)]
    kept.append(pool.alloc(256))
    assert list(pool.labels().values()) == [
        forebay.LabelStats("query", 512, 512),
        forebay.LabelStats("query/join", 2 * MIB, 2 * MIB),
        forebay.LabelStats("query/scan", 0, 2 * MIB),
    ]
    assert sorted(block.label for block in pool.blocks()) == ["", "", "query", "query/join", "query/join"]


def test_any_text_is_a_label_and_comes_back_from_the_json(pool):
    name = '"a\\b"\n\x1b é 漢 </script>'
    with forebay.label(name), forebay.label("\0\udcff"), pool.alloc(1):
        (listed,) = json.loads(pool.stats_json())["label_stats"]
    assert listed == {"label": name + r"/\0\udcff", "live_bytes": 256, "peak_live_bytes": 256}
    with pytest.raises(TypeError, match="must be a str, not int"), forebay.label(3):
        pass


def test_a_leak_is_named_by_file_and_line(tmp_path):
    assert_leak_is_named(tmp_path, "pool = forebay.Pool(**options)", "pool.alloc(n)")


def test_frames_are_read_in_generators_under_c_calls_and_on_other_threads(tmp_path):
    source = "def größe():\n    yield None\n    yield pool.alloc(1000)\n"
    with forebay.Pool(stacks="all") as pool:
        names = {"pool": pool}
        exec(compile(source, "/home/漢字/app.py", "exec"), names)
        kept = on_new_thread(lambda: sorted(names["größe"](), key=bool))
        pool.dump(tmp_path / "dump.html")
        assert first_site(tmp_path / "dump.html")[0] == "größe (/home/漢字/app.py:3)"
        assert re.search(
            r"-<lambda> \(.*test_holders.py",
            (tmp_path / "dump.html").read_text().replace(r"\u003c", "<").replace(r"\u003e", ">"),
        )
        assert kept[1].nbytes == 1000


def test_a_very_deep_stack_keeps_its_innermost_frames(tmp_path):
    def descend(depth):
        return descend(depth - 1) if depth else (pool.alloc(1), sys._getframe().f_lineno)

    with forebay.Pool(stacks="all") as pool:
        _kept, line = descend(500)
        pool.dump(tmp_path / "dump.html")
    assert re.fullmatch(rf"descend \(.*test_holders.py:{line}\)", first_site(tmp_path / "dump.html")[0])


def test_a_dump_that_cannot_be_written_says_why(pool, tmp_path):
    with pytest.raises(forebay.Error, match="No such file or directory"):
        pool.dump(tmp_path / "absent" / "dump.html")
    with pytest.raises(forebay.Error, match="No such file or directory"):
        forebay.Pool(oom_dump=tmp_path / "absent" / "dump.html")
