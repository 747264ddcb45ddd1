"""Every class of the package survives being made and dropped many times. Each hook's tests cover its own."""

import dataclasses

import pytest

import forebay
from support import assert_survives_many_lives

MAKERS = {
    forebay.Pool: lambda _pool: forebay.Pool(),
    forebay.Buffer: lambda pool: pool.alloc(256),
    forebay.Stream: lambda _pool: forebay.Stream(),
    forebay.Fence: lambda _pool: forebay.Fence(),
}
CLASSES = [kind for kind in map(vars(forebay).get, forebay.__all__) if isinstance(kind, type)]


@pytest.mark.parametrize("kind", CLASSES)
def test_a_class_survives_many_lives(pool, kind):
    if kind in MAKERS:
        assert_survives_many_lives(lambda: MAKERS[kind](pool))
    else:
        values = [0] * len(dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else ["a message"]
        assert_survives_many_lives(lambda: kind(*values))
    assert pool.stats().live_blocks == 0


def test_a_dlpack_capsule_survives_many_lives(pool):
    assert_survives_many_lives(lambda: pool.alloc(256).__dlpack__())
    assert pool.stats().live_blocks == 0
