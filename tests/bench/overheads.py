"""What surrounds a kernel: launching it, compiling it, and moving its tensors."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

import cubek
import torch

from . import attention, products
from .rig import Rig, open_rig
from .rows import Call, Contest, Failure, Figures, NeedsGpu, Tensor
from .timing import check, prepare_checked, race, seconds_of

_INCREMENT = {
    "inputs": {"x": "f32[N]"},
    "outputs": {"y": "f32[N]"},
    "axes": {"n": "N"},
    "grid": ["n"],
    "body": ["y[n] = x[n] + 1"],
}
_SMALL_ELEMENTS = 1024
_PIPELINED_LAUNCHES = 1000


def _line(method: str, has_reply: bool = True, **params: object) -> bytes:
    message = {"jsonrpc": "2.0", "method": method, "params": params, **({"id": 1} if has_reply else {})}
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def _exchange(channel: socket.socket, line: bytes) -> bytes:
    channel.sendall(line)
    reply = channel.recv(1 << 16)
    while not reply.endswith(b"\n"):
        more = channel.recv(1 << 16)
        if not more:
            raise Failure("the socket closed")
        reply += more
    return reply


def _ask(channel: socket.socket, line: bytes) -> dict[str, Tensor]:
    reply = json.loads(_exchange(channel, line))
    if "error" in reply:
        raise Failure(reply["error"]["message"])
    return dict(reply["result"])


@contextlib.contextmanager
def _small_launch(rig: Rig) -> Iterator[tuple[socket.socket, int, Tensor]]:
    """A bare socket with a checked launch prepared on it, so that no client library is in the figure."""
    x = rig.random(torch.float32, _SMALL_ELEMENTS)
    device = rig.settings.device
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(str(rig.socket_path))
        tensors = {"x": x, "y": torch.zeros_like(x)}
        arguments = {
            name: {"buffer": _ask(channel, _line("put", tensor=tensor.tolist(), device=device))["buffer"]}
            for name, tensor in tensors.items()
        }
        handle = _ask(channel, _line("prepare", kernel=_INCREMENT, args=arguments))["handle"]
        _ask(channel, _line("launch", handle=handle))
        answer = _ask(channel, _line("get", **arguments["y"]))["tensor"]["data"]
        check(torch.tensor(answer, device=rig.torch_device), x.double() + 1)
        yield channel, handle, x


@contextlib.contextmanager
def _echo(line: bytes) -> Iterator[Call]:
    """A round trip of the line through another process, which only reads and writes."""
    near, far = socket.socketpair()
    with far, subprocess.Popen(["cat"], stdin=far.fileno(), stdout=far.fileno()), near:
        yield lambda: _exchange(near, line)


def launch_beside_echo(rig: Rig) -> Figures:
    with _small_launch(rig) as (channel, handle, _):
        line = _line("launch", handle=handle)
        with _echo(line) as round_trip:
            return race(rig, lambda: _exchange(channel, line), {"bare round trip": round_trip})


def python_launch_beside_echo(rig: Rig) -> Figures:
    x = rig.random(torch.float32, _SMALL_ELEMENTS)
    contest = Contest(_INCREMENT, {"x": x}, lambda: x.double() + 1)
    launch = prepare_checked(rig, contest, contest.expected())
    with _echo(_line("launch", handle=1)) as round_trip:
        return race(rig, launch, {"bare round trip": round_trip})


def pipelined_launches(rig: Rig) -> Figures:
    count = rig.size(_PIPELINED_LAUNCHES)
    with _small_launch(rig) as (channel, handle, x):
        notification, sync, y = _line("launch", False, handle=handle), _line("sync"), torch.empty_like(x)

        def ours() -> None:
            for _ in range(count):
                channel.sendall(notification)
            _ask(channel, sync)

        def eager() -> None:
            for _ in range(count):
                torch.add(x, 1, out=y)
            rig.wait_for_peers()

        return race(rig, ours, {"PyTorch": eager}, count)


def _require_gpu(rig: Rig) -> None:
    if not rig.has_gpu:
        raise NeedsGpu


def launch_beside_triton(rig: Rig) -> Figures:
    with _small_launch(rig) as (channel, handle, x):
        _require_gpu(rig)
        from . import triton_peers  # Triton comes only with PyTorch's builds for GPUs.

        line, y = _line("launch", handle=handle), torch.zeros_like(x)
        triton_peers.increment_and_wait(x, y)
        check(y, x.double() + 1)
        peers = {"Triton": lambda: triton_peers.increment_and_wait(x, y)}
        return race(rig, lambda: _exchange(channel, line), peers)


def _first_call(rig: Rig, contest: Contest, cache: str) -> float:
    arguments = rig.upload_all(contest.arguments)
    start = time.perf_counter()
    result = rig.connection.kernel(contest.kernel).run(**arguments)
    seconds = time.perf_counter() - start
    if result.cache != cache:
        raise Failure(f"the first call's kernel was '{result.cache}', not '{cache}'")
    check(contest.sample(rig.download(result.value)), contest.expected())
    return seconds


def new_mask(rig: Rig, shape: attention.Shape) -> Figures:
    """Each side has compiled another mask before, so neither pays for starting its compiler."""
    for width in (37, 41):
        contest = attention.beside_flex(rig, torch.bfloat16, shape, attention.window(width))
        ours = _first_call(rig, contest, "compiled")
        torch.compiler.reset()
        peer = seconds_of(contest.peers["FlexAttention"]) + seconds_of(rig.wait_for_peers)
    return Figures(ours, {"FlexAttention": peer})


def warm_start(rig: Rig, size: int) -> Figures:
    """Both sides' second process finds the kernel on disk. Neither counts opening the device."""
    contest = products.matmul(rig, (size, size, size), is_weight=False)
    for cache in ("compiled", "disk"):
        with open_rig(rig.settings, "warm") as fresh:
            ours = _first_call(fresh, contest, cache)
    _require_gpu(rig)
    environment = {**os.environ, "TRITON_CACHE_DIR": str(rig.settings.folder / "warm-triton")}
    command = [sys.executable, "-m", f"{__package__}.triton_peers", rig.torch_device, str(size)]
    for _ in range(2):
        peer = float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    return Figures(ours, {"Triton": peer})


def transfer(rig: Rig, size_bytes: int, is_upload: bool) -> Figures:
    on_device = rig.random(torch.float32, rig.size(size_bytes) // 4)
    pinned = torch.empty(on_device.shape, pin_memory=rig.has_gpu).copy_(on_device)
    source, target = (cubek.shared_array(len(pinned), "f32") for _ in range(2))
    source[:] = pinned.numpy()
    buffer = rig.connection.zeros(len(pinned), "f32")

    def pinned_copy() -> None:
        (on_device if is_upload else pinned).copy_(pinned if is_upload else on_device, non_blocking=True)
        rig.wait_for_peers()

    def upload() -> None:
        buffer[...] = source

    upload()
    if not (buffer.numpy(target) == source).all():
        raise Failure("wrong answer: the tensor came back changed")
    return race(rig, upload if is_upload else lambda: buffer.numpy(target), {"pinned copy": pinned_copy})
