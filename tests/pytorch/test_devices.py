"""The checks of on_device.py, on two simulators and on this machine's GPU if it has one."""

import pytest
import torch
from on_device import check_device

GPUS = ["hip:0" if torch.version.hip else "cuda:0"] if torch.cuda.is_available() else []


@pytest.mark.parametrize("device", ["sim:sm_90a", "sim:gfx90a", *GPUS])
def test_a_device_passes_its_checks(device):
    assert len(check_device(device)) == (3 if device in GPUS else 1)
