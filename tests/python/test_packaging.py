"""Installs the package as users do, and uses each copy away from the checkout. It needs the package index."""

import subprocess
import sys
import venv

import pytest

from support import ROOT, run

CLEAN = {"PYTHONPATH": None}
USE = """
import importlib.metadata, pathlib, sys, forebay
package = pathlib.Path(forebay.__file__).parent
assert package.is_relative_to(sys.prefix)
for name in ("py.typed", "_rmm_native.pyx", "_rmm_native.hpp", "include/forebay/rmm.hpp"):
    assert (package / name).exists(), name
for name in ("torch", "python_options"):
    assert (package / f"lib/libforebay_{name}.so").exists(), name
assert importlib.metadata.version("forebay") == forebay.__version__
assert [installed.name for installed in importlib.metadata.distributions()] == ["forebay"]
with forebay.Pool() as pool, pool.alloc(2) as buffer:
    buffer.copy_from_host(b"ok")
    print(buffer.copy_to_host().decode())
"""


def install_and_use(requirement, folder):
    venv.create(folder, symlinks=True)
    programs = folder / "bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    log = run([*pip, "install", "--verbose", requirement], **CLEAN)
    assert run([programs / "python", "-c", USE], cwd=folder, **CLEAN).stdout == "ok\n"
    assert "simulated" in run([programs / "forebay", "doctor"], cwd=folder, **CLEAN).stdout
    maps = run([programs / "forebay", "run", "--", "cat", "/proc/self/maps"], cwd=folder, **CLEAN).stdout
    assert any(str(folder) in line and "libforebay_preload" in line for line in maps.splitlines())
    return log.stdout + log.stderr


def test_the_checkout_installs_with_headers_from_nvidias_wheel(tmp_path):
    log = install_and_use(ROOT, tmp_path / "an environment")
    assert any("CUDA headers:" in line and "nvidia/cu13" in line for line in log.splitlines())


def test_a_git_url_gives_one_wheel_for_every_python(tmp_path):
    if subprocess.run(["git", "-C", ROOT, "rev-parse", "HEAD"], capture_output=True).returncode != 0:
        pytest.skip("not a git checkout")
    run([sys.executable, "-m", "pip", "wheel", "--wheel-dir", tmp_path, f"git+{ROOT.as_uri()}"], **CLEAN)
    (wheel,) = tmp_path.glob("forebay-*-py3-none-linux_*.whl")
    install_and_use(wheel, tmp_path / "environment")
