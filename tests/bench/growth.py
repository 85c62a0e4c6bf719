"""How cost grows with size. The peer is the small case's own figure, times the growth that is wanted."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from . import attention, streams
from .rows import Contest, Figures
from .session import Session, open_session
from .timing import check, prepare_checked, time_by_turns

_LONGER = 10


def _time_both(session: Session, small: Contest, large: Contest, factor: float, small_name: str) -> Figures:
    launches = {"small": small, "large": large}
    seconds = time_by_turns(
        session, {name: prepare_checked(session, it, it.expected()) for name, it in launches.items()}
    )
    return Figures(seconds["large"], {f"{factor:g} x {small_name}": factor * seconds["small"]})


def _lengthened(shape: attention.Shape) -> attention.Shape:
    return shape[0], shape[1], _LONGER * shape[2], shape[3]


def window_time(session: Session, dtype: Any, shape: attention.Shape, width: int) -> Figures:
    variant = attention.window(session.size(width))
    short, long = (attention.without_peers(session, dtype, it, variant) for it in (shape, _lengthened(shape)))
    return _time_both(session, short, long, _LONGER, f"length {shape[2]}")


def blur_time(session: Session, side: int) -> Figures:
    """The sum of the taps goes from 10 to 66, and their product from 25 to 1089."""
    return _time_both(
        session, streams.blur(session, side, 2), streams.blur(session, side, 16), 6.6, "radius 2"
    )


def _resident_bytes(session: Session, field: str) -> int:
    workers = session.connection.stats()["workers"]
    (pid,) = (worker["pid"] for worker in workers if worker["role"] == "device")
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


@contextlib.contextmanager
def _watch_memory(session: Session) -> Iterator[list[int]]:
    """Gives a list that ends up with the bytes in use at the start, and then at least the peak's."""
    if not session.has_gpu:
        samples = [_resident_bytes(session, "VmRSS")]
        yield samples
        samples.append(_resident_bytes(session, "VmHWM"))
        return

    def sample() -> None:
        free, total = torch.cuda.mem_get_info(session.torch_device)
        samples.append(total - free)

    def watch() -> None:
        while not is_over.wait(0.001):
            sample()

    samples = []
    sample()
    is_over = threading.Event()
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        is_over.set()
        watcher.join()
    sample()


def _peak_bytes(session: Session, contest: Contest) -> int:
    """In a new daemon, whose pools hold nothing from earlier rows."""
    on_host = {name: it.cpu() if torch.is_tensor(it) else it for name, it in contest.arguments.items()}
    with open_session(session.settings, "memory") as fresh:
        kernel = fresh.connection.kernel(contest.kernel)
        # Loads the kernel, so that only tensors and scratch are counted.
        kernel(
            **{name: fresh.upload(it[:1, :1, :64]) if name in "qkv" else it for name, it in on_host.items()}
        )
        with _watch_memory(fresh) as samples:
            output = kernel(**fresh.upload_all(on_host))
        check(contest.sample(fresh.download(output)), contest.expected())
    return max(samples) - samples[0]


def attention_memory(session: Session, dtype: Any, shape: attention.Shape) -> Figures:
    short, long = (
        _peak_bytes(session, attention.without_peers(session, dtype, it, attention.CAUSAL))
        for it in (shape, _lengthened(shape))
    )
    return Figures(long, {f"{_LONGER} x length {shape[2]}": _LONGER * short}, "B")
