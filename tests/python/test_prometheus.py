"""The metrics, as the official client reads them."""

import pytest

import forebay
from support import MIB

parser = pytest.importorskip("prometheus_client.parser")


def test_each_metric_stands_once_with_a_sample_for_each_pool(pool):
    name = 'a "b" \\n\n} 1\nforged{é'
    with forebay.Pool(backing="pinned") as pinned, forebay.label(name), pool.alloc(MIB):
        pinned.alloc(512).free()
        families = list(parser.text_string_to_metric_families(forebay.prometheus(pool, pinned)))
    by_name = {family.name: family for family in families}
    assert (
        len(by_name) == len(families) == len(dict(pool.stats()))
    )  # less device and backing, plus the labels'
    assert all(family.documentation and family.name.startswith("forebay_") for family in families)
    assert not [name for name in by_name if name.endswith("_ns")]

    assert [(sample.labels, sample.value) for sample in by_name["forebay_live_bytes"].samples] == [
        ({"pool": "0", "device": "0", "backing": "virtual"}, MIB),
        ({"pool": "1", "device": "0", "backing": "pinned"}, 0),
    ]
    assert (by_name["forebay_live_bytes"].type, by_name["forebay_allocs"].type) == ("gauge", "counter")
    for metric, values in {"live": [MIB, 0], "peak_live": [MIB, 512]}.items():
        samples = by_name[f"forebay_label_{metric}_bytes"].samples
        assert [(sample.labels["label"], sample.value) for sample in samples] == [
            (name, value) for value in values
        ]


def test_times_are_in_seconds():
    with forebay.Pool(limit="2MiB", overflow="16MiB") as pool, pool.alloc(4 * MIB):
        families = {
            each.name: each for each in parser.text_string_to_metric_families(forebay.prometheus(pool))
        }
        (sample,) = families["forebay_overflow_first_timestamp_seconds"].samples
        assert sample.value == pytest.approx(pool.stats().overflow_first_ns / 1e9, abs=1e-6)
