"""The training example, beside the same model in plain PyTorch."""

import os
import re
import socket
import subprocess
import sys

import cubek
import pytest
import torch
import train

STEPS = 50


def losses_of(*words):
    return list(train.train(train.parse_options(words), torch.device("cpu")))


@pytest.fixture(scope="module")
def plain_losses():
    losses = losses_of("--plain")
    assert len(losses) == STEPS
    assert losses[-1] < 0.6 * losses[0]
    return losses


def test_its_loss_follows_plain_pytorch(plain_losses):
    assert losses_of() == pytest.approx(plain_losses, abs=1e-3)


def test_two_ranks_follow_it_too_and_compile_each_kernel_once(plain_losses, second_daemon):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"CUBEK_SOCKET": second_daemon, "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [*torchrun, train.__file__, "--cpu"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert losses == pytest.approx(plain_losses, abs=1e-3)

    with cubek.connect(second_daemon) as daemon:
        counts, kernels = daemon.stats(), daemon.call("cache.list")["kernels"]
    # Three formulas have two kernels each. One rank has a kernel compiled, and the other finds it.
    assert counts["compiles"] == counts["memory_hits"] == len(kernels) >= 6
