"""Which pool install() chooses, and that it changes every library or none. The hooks here are stand-ins."""

import sys
from types import SimpleNamespace

import pytest

import forebay
from forebay import _install


@pytest.fixture
def libraries(monkeypatch):
    """The pool that each library has been given. PyTorch cannot be given a second."""
    given = {}

    def hook_module(name):
        class Hook:
            def __init__(self, pool):
                self.handle = pool.handle

            def check(self):
                if name == "torch" and given.get(name, self.handle) != self.handle:
                    raise forebay.TooLateError

            def install(self):
                given[name] = self.handle

        return SimpleNamespace(**{_install._HOOKS[name]: Hook})

    for name in _install._HOOKS:
        monkeypatch.setitem(sys.modules, f"forebay.{name}", hook_module(name))
    monkeypatch.setattr(_install, "_installed", None)
    return given


def test_later_calls_join_the_same_pool_even_after_a_close(libraries):
    with forebay.install("CuPy", limit="8MiB", device=0) as pool:
        handle = pool.handle
    forebay.install("pytorch")
    assert forebay.install("rmm", "torch", device=0, limit="8MiB").stats().limit_bytes == 8 * 2**20
    assert libraries == {"cupy": handle, "torch": handle, "rmm": handle}


def test_a_library_that_is_too_late_leaves_the_others_as_they_were(libraries):
    first = forebay.install("torch")
    with pytest.raises(forebay.TooLateError):
        forebay.install("cupy", "torch", limit="8MiB")
    assert libraries == {"torch": first.handle}
    assert forebay.installed_pool().handle == first.handle


def test_a_pool_and_a_callback_may_be_given(libraries, pool):
    assert forebay.install("numba", pool=pool, on_out_of_memory=print) is pool
    assert (libraries, pool.on_out_of_memory) == ({"numba": pool.handle}, print)


def test_bad_arguments_install_nothing(libraries, pool):
    for names, options, message in [
        ((), {}, "name of a library"),
        (("cupy", "jax"), {}, "no hook for 'jax'"),
        ((["cupy"],), {}, "each argument"),
        (("cupy",), {"limit": "some"}, "some"),
        (("cupy",), {"pool": "limit=1GiB"}, "must be a forebay.Pool"),
        (("cupy",), {"pool": pool, "limit": "1GiB"}, "not both"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            forebay.install(*names, **options)
    assert libraries == {}
    assert forebay.installed_pool() is None


def test_a_library_that_is_missing_is_named(libraries, monkeypatch):
    monkeypatch.delitem(sys.modules, "forebay.numba")
    monkeypatch.setitem(sys.modules, "numba", None)
    with pytest.raises(ImportError, match="numba"):
        forebay.install("cupy", "numba")
    assert libraries == {}
