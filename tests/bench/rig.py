"""A private daemon, and the tensors that go to it and to the peers."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cubek
import torch

from .rows import Failure, Tensor

_TYPE_NAMES = {
    torch.float16: "f16",
    torch.int8: "i8",
    torch.bfloat16: "bf16",
    torch.float8_e4m3fn: "e4m3",
    torch.float32: "f32",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
}
_TORCH_TYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()}
_START_SECONDS = 30
_GPU_LAUNCH_SECONDS = 10  # so that a kernel that hangs costs its row, and not the run
_DRY_RUN_DIVISOR = 32


@dataclasses.dataclass(frozen=True)
class Settings:
    """`device` is cubekd's, and `torch_device` the peers'. A dry run shrinks every size."""

    program: Path
    folder: Path
    device: str
    torch_device: str
    is_dry_run: bool


def _listed_device(info: dict[str, Any], wanted: str) -> dict[str, Any]:
    for device in info["devices"]:
        if device["id"] == wanted:
            return dict(device)
    reasons = [problem["why"] for problem in info["problems"] if problem.get("warning")]
    raise Failure("; ".join([f"cubekd has no device {wanted}", *reasons]))


class Rig:
    """One connection to a daemon of its own."""

    def __init__(self, settings: Settings, socket_path: Path, connection: cubek.Connection) -> None:
        self.settings = settings
        self.socket_path = socket_path
        self.connection = connection
        self.torch_device = settings.torch_device
        self.has_gpu = settings.torch_device.startswith("cuda")
        self.listed = _listed_device(connection.info(), settings.device)

    def size(self, full: int, least: int = 1) -> int:
        return max(full // _DRY_RUN_DIVISOR, min(full, least)) if self.settings.is_dry_run else full

    def random(self, dtype: Any, *shape: int) -> Tensor:
        return torch.randn(shape, dtype=dtype, device=self.torch_device)

    def positions(self, count: int) -> Tensor:
        return torch.arange(count, device=self.torch_device)

    def wait_for_peers(self) -> None:
        if self.has_gpu:
            torch.cuda.synchronize()

    def upload(self, tensor: Tensor) -> cubek.Buffer:
        """The buffer has the tensor's strides, if those leave no gaps."""
        outermost_first = sorted(range(tensor.dim()), key=lambda dimension: -tensor.stride(dimension))
        as_it_lies = tensor.permute(outermost_first)
        staging = cubek.shared_array(tuple(as_it_lies.shape), _TYPE_NAMES[tensor.dtype])
        _as_torch(staging, tensor.dtype).copy_(as_it_lies)
        buffer = self.connection.put(staging)
        if outermost_first == sorted(outermost_first):
            return buffer
        return buffer.transpose([outermost_first.index(dimension) for dimension in range(tensor.dim())])

    def download(self, buffer: cubek.Buffer) -> Tensor:
        staging = buffer.numpy(cubek.shared_array(buffer.shape, buffer.dtype))
        return _as_torch(staging, _TORCH_TYPES[buffer.dtype]).to(self.torch_device)

    def upload_all(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: self.upload(it) if torch.is_tensor(it) else it for name, it in arguments.items()}


def shapes_of(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with tensors that have no contents, which is enough to compile."""
    return {
        name: {"dtype": _TYPE_NAMES[it.dtype], "shape": it.shape, "strides": it.stride()}
        if torch.is_tensor(it)
        else it
        for name, it in arguments.items()
    }


def _as_torch(array: Any, dtype: Any) -> Tensor:
    """By way of bytes, since NumPy and PyTorch share no bf16."""
    return torch.from_numpy(array.reshape(-1).view("u1")).view(dtype).reshape(array.shape)


def _connect(daemon: subprocess.Popen[bytes], path: Path, log: Path, device: str) -> cubek.Connection:
    deadline = time.monotonic() + _START_SECONDS
    while daemon.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(cubek.ConnectionFailed):
            return cubek.connect(path, device=device)
        time.sleep(0.02)
    raise Failure(f"cubekd did not start: {log.read_text()}")


@contextlib.contextmanager
def open_rig(settings: Settings, cache_name: str = "cache") -> Iterator[Rig]:
    """Rigs that name the same cache share its file."""
    folder = Path(tempfile.mkdtemp(dir=settings.folder))
    path, log = folder / "socket", folder / "log"
    command = [str(settings.program), "--socket", str(path), "--cache", str(settings.folder / cache_name)]
    if settings.device.startswith("sim:"):
        command += ["--simulate", settings.device.removeprefix("sim:")]
    if settings.torch_device.startswith("cuda"):
        command += ["--limit", f"launch_ms={_GPU_LAUNCH_SECONDS * 1000}"]
    # NVRTC may be among this Python's packages.
    environment = {"CUBEK_PYTHON": sys.executable, **os.environ}
    with log.open("wb") as errors, subprocess.Popen(command, stderr=errors, env=environment) as daemon:
        try:
            with _connect(daemon, path, log, settings.device) as connection:
                yield Rig(settings, path, connection)
        finally:
            daemon.terminate()
