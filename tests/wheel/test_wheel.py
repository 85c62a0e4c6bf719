"""The wheel that pip builds from the repository's git URL, in a new environment with nothing of ours on PATH.

It builds the committed sources and downloads NumPy, so only .ci/run calls it.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_PATH = "/usr/bin:/bin"

MASKED_ATTENTION = """
import cubek
import numpy as np

q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 40, 16), np.float32)
weights = np.tril(np.exp(q @ k.swapaxes(-1, -2) / 4))
for runner in cubek.local(), cubek.connect():
    o = runner.attention(q=q, k=k, v=v, mask="j <= i")
    np.testing.assert_allclose(o, weights / weights.sum(-1, keepdims=True) @ v, atol=1e-5)
"""


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def folder():
    # Not pytest's, whose name can be too long for a socket.
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture(scope="module")
def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, f"git+{ROOT.as_uri()}")
    (built,) = folder.glob("cubek-*.whl")
    return built


@pytest.fixture(scope="module")
def installed(folder, wheel):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", wheel)
    return folder / "venv"


def test_python_starts_the_packages_own_daemon_and_runs_masked_attention(folder, installed):
    environment = {"PATH": SYSTEM_PATH, "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    try:
        run(installed / "bin/python", "-c", MASKED_ATTENTION, env=environment, cwd=folder)
        assert "attention" in run(installed / "bin/cubek-client", "cache", "list", env=environment)
    finally:
        run(installed / "bin/cubek-client", "stop", env=environment)
    assert run(installed / "bin/cubekd", "--version", env=environment).startswith("cubekd ")


def test_the_programs_need_no_library_of_the_system_but_the_c_library(installed):
    (package,) = installed.glob("lib/*/site-packages/cubek")
    for program in "bin/cubekd", "bin/cubek-client", "lib/libcubek_local.so.0":
        found = dict(re.findall(r"(\S+) => (\S+)", run("ldd", package / program)))
        outside = {name for name, path in found.items() if not path.startswith(str(package))}
        assert outside == {"libc.so.6", "libm.so.6"}


def test_a_device_is_qualified_from_the_wheel_alone(folder, wheel):
    script = shutil.copy(ROOT / "deploy/qualify", folder)
    environment = {"PATH": SYSTEM_PATH, "PYTHON": sys.executable, "CUBEK_SOCKET": str(folder / "none")}
    steps = ["--device", "sim:sm_90a", "--cases", "false", "selftest", "cases", "portable"]
    said = run(script, wheel, *steps, status=1, env=environment, cwd=folder)
    assert " 0 failed" in (folder / "qualified/selftest.log").read_text()
    assert "The step 'cases' failed" in said
    assert "== portable" not in said


def test_a_build_that_lacks_libraries_names_their_packages(tmp_path):
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    said = run("cmake", "-S", ROOT, "-B", tmp_path, status=1, env=environment)
    assert re.search(r"apt-get install .*libuv1-dev libsqlite3-dev", said)
