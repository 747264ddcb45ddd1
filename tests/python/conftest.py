"""Fixtures, and the rule that a run which tested nothing exits with 77, CTest's "skipped"."""

import gc

import pytest

import forebay
from support import SIMULATED, Simulator

SKIPPED = 77


def pytest_addoption(parser):
    parser.addoption("--require-all", action="store_true", help="fail if a package is missing")


def pytest_configure(config):
    config.addinivalue_line("markers", "sim: needs the simulated driver")
    config.addinivalue_line("markers", "gpu: needs a real GPU")


def pytest_sessionstart():
    try:
        forebay.Pool().close()
    except forebay.Error as error:
        if SIMULATED or "NO_DEVICE" not in error.status:
            raise
        pytest.exit(f"no GPU: {error}", SKIPPED)


def pytest_collection_modifyitems(items):
    other_driver = "gpu" if SIMULATED else "sim"
    items[:] = [item for item in items if not item.get_closest_marker(other_driver)]


def pytest_sessionfinish(session):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if "skipped" in outcomes and session.config.getoption("--require-all"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
    elif "skipped" in outcomes and not outcomes.keys() & {"passed", "failed", "error"}:
        session.exitstatus = SKIPPED


@pytest.fixture(autouse=True)
def sim():
    """The simulator's controls. Every test fails if it leaves a race or a misuse reported."""
    if not SIMULATED:
        yield None
        return
    simulator = Simulator()
    yield simulator
    gc.collect(0)
    assert simulator.take_reports() == ""


@pytest.fixture
def pool():
    with forebay.Pool(limit="64MiB") as made:
        yield made
        made.validate()
