"""One private daemon serves all of these tests."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

BUILD = Path(os.environ["CUBEK_BUILD"])

# cubek.torch loads the library that lies beside cubekd when it is imported.
os.environ["PATH"] = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
# OpenMP's threads would spin on cores that the daemon's compilers need.
os.environ["OMP_WAIT_POLICY"] = "passive"
# Inductor would first build and run a program for each kind of vector instruction.
os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"


@contextlib.contextmanager
def running_daemon():
    # Not pytest's folder, whose name can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cubek.sock"
        process = subprocess.Popen([BUILD / "cubekd", "--socket", path, "--cache", f"{folder}/cache.db"])
        try:
            while subprocess.run(["cubek-client", "info", "--socket", path], capture_output=True).returncode:
                assert process.poll() is None, "cubekd did not start"
                time.sleep(0.01)
            yield str(path)
        finally:
            process.terminate()
            assert process.wait() == 0


@pytest.fixture(scope="session", autouse=True)
def daemon():
    with running_daemon() as path, tempfile.TemporaryDirectory() as folder:
        os.environ.update(CUBEK_SOCKET=path, TORCHINDUCTOR_CACHE_DIR=folder)
        yield path


@pytest.fixture
def second_daemon():
    with running_daemon() as path:
        yield path


@pytest.fixture(autouse=True)
def fresh_pytorch():
    import torch

    torch.manual_seed(0)
    torch.compiler.reset()
