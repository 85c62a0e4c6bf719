"""One private daemon serves all of these tests. Each runs in an empty folder of its own."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import cubek
import numpy as np
import pytest
from common import COPY, ROOT, client


def pytest_addoption(parser):
    parser.addoption("--build", default=str(ROOT / "build"), help="the folder that holds cubekd")


@pytest.fixture(scope="session")
def build(request):
    return Path(request.config.getoption("--build")).resolve()


@contextlib.contextmanager
def running_daemon(build, *options):
    # Not pytest's folder, whose name can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/cubek.sock"
        process = subprocess.Popen(
            [build / "cubekd", "--socket", path, "--cache", f"{folder}/cache.db", *options]
        )
        try:
            while True:
                with socket.socket(socket.AF_UNIX) as probe:
                    if probe.connect_ex(path) == 0:
                        break
                assert process.poll() is None, "cubekd did not start"
                time.sleep(0.01)
            yield path
        finally:
            process.terminate()
            assert process.wait() == 0


@pytest.fixture(scope="session")
def daemon(build):
    with running_daemon(build) as path:
        yield path


@pytest.fixture
def second_daemon(build):
    with running_daemon(build) as path:
        yield path


@pytest.fixture(scope="session")
def simulator(build):
    """A connection to a daemon whose best device is a simulated GPU."""
    with (
        running_daemon(build, "--simulate", "sm_90a") as path,
        cubek.connect(path, device="sim:sm_90a") as connection,
    ):
        yield connection


@pytest.fixture(autouse=True)
def surroundings(build, daemon, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUBEK_SOCKET", daemon)
    monkeypatch.setenv("PATH", str(build), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "clients/python"))
    # A sanitizer's own status is 1, which would pass for a refusal.
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        monkeypatch.setenv(name, "exitcode=99", prepend=":")


@pytest.fixture
def gpu():
    with cubek.connect() as connection:
        yield connection


@pytest.fixture
def copy_kernel():
    """The name of a file that holds COPY."""
    Path("copy.json").write_text(json.dumps(COPY))
    return "copy.json"


@pytest.fixture
def read(copy_kernel):
    """What the daemon gets for a value. Tests ask for f64 where they can, to compile few kernels."""

    def read_value(value, *options):
        client("run", copy_kernel, f"x={value}", "-o", "copied.npy", *options)
        return np.load("copied.npy")

    return read_value
