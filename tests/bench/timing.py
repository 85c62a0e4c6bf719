"""Checks a contest's answers, then times its contenders by turns."""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cubek
import torch

from .rig import Rig
from .rows import Call, Contest, Failure, Figures, Tensor

# bf16 keeps 8 bits: this leaves room for the output's rounding and for that of attention's probabilities.
_TOLERANCES = {torch.bfloat16: 2**-6, torch.float32: 1e-4}
# A peer is checked only to show that it does the same work.
_PEER_TOLERANCE = 0.05

_ROUNDS = 7
_CPU_ROUND_SECONDS = 0.12
_GPU_ROUND_SECONDS = 0.02
_MOST_REPLAYED = 100
_REST_SECONDS = 0.5


def check(actual: Tensor, expected: Tensor) -> None:
    """Each float may be off by the tolerance, of its own size plus its row's root mean square."""
    if actual.shape != expected.shape:
        raise Failure(f"wrong answer: its shape is {list(actual.shape)}, not {list(expected.shape)}")
    if actual.is_floating_point():
        scale = expected.abs() + expected.square().mean(-1, keepdim=True).sqrt()
        is_right = (actual.to(expected.dtype) - expected).abs() <= _TOLERANCES[actual.dtype] * scale
    else:
        is_right = actual == expected
    if not is_right.all():
        place = tuple((~is_right).nonzero()[0].tolist())
        raise Failure(f"wrong answer: {actual[place].item()} at {list(place)}, not {expected[place].item()}")


def _check_peer(name: str, actual: Tensor, expected: Tensor) -> None:
    error = (actual.to(expected.dtype) - expected).float().norm() / expected.float().norm()
    if not error <= _PEER_TOLERANCE:
        raise Failure(f"{name} does other work: its answer is off by {error:.2g}")


def seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _wait_until_idle() -> None:
    """OpenMP's and OpenBLAS's threads spin after a call, and would take cores from the next contender."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def busy_cores() -> float:
    """How many cores other work takes while this process rests."""

    def busy_seconds() -> float:
        user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
        return (user + nice + system) / os.sysconf("SC_CLK_TCK")

    _wait_until_idle()
    start = busy_seconds()
    time.sleep(_REST_SECONDS)
    return (busy_seconds() - start) / _REST_SECONDS


def time_by_turns(rig: Rig, calls: dict[str, Call]) -> dict[str, float]:
    """Each call's median. Taking turns spreads any drift of the machine over all of them."""
    round_seconds = _GPU_ROUND_SECONDS if rig.has_gpu else _CPU_ROUND_SECONDS
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(1 if rig.settings.is_dry_run else _ROUNDS):
        for name, call in calls.items():
            _wait_until_idle()
            deadline = time.perf_counter() + round_seconds
            first = seconds_of(call)
            # A short call's first run wakes threads and fills caches, and is left out.
            samples[name].append(first if first > round_seconds else seconds_of(call))
            while time.perf_counter() < deadline:
                samples[name].append(seconds_of(call))
    return {name: statistics.median(times) for name, times in samples.items()}


def race(rig: Rig, ours: Call, peers: dict[str, Call], repeats: int = 1) -> Figures:
    """`repeats` is how many times each call does the work."""
    medians = time_by_turns(rig, {"cubekd": ours, **peers})
    return Figures(medians["cubekd"] / repeats, {name: medians[name] / repeats for name in peers})


def prepare_checked(rig: Rig, contest: Contest, expected: Tensor) -> cubek.Launch:
    """A launch into outputs that exist, whose answer has been checked."""
    kernel = rig.connection.kernel(contest.kernel)
    arguments = rig.upload_all(contest.arguments)
    if contest.is_tuned:
        kernel.tune(**arguments)
    for name, output in kernel.run(**arguments).outputs.items():
        # Zeros, so that what is checked is what the timed launch wrote.
        if name not in arguments:
            arguments[name] = rig.connection.zeros(output.shape, output.dtype)
    launch = kernel.prepare(**arguments)
    check(contest.sample(rig.download(launch())), expected)
    return launch


def _working_peers(contest: Contest, expected: Tensor) -> dict[str, Call]:
    working = dict(contest.yardsticks)
    for name, call in contest.peers.items():
        try:
            answer = torch.as_tensor(call())
        except RuntimeError as error:
            print(f"  left out {name}: {str(error).strip().splitlines()[0]}", file=sys.stderr)
            continue
        _check_peer(name, contest.sample(answer), expected)
        working[name] = call
    if not working:
        raise Failure("no peer could do this work")
    return working


def _as_graph(rig: Rig, call: Call, repeats: int) -> Call:
    def repeat() -> None:
        for _ in range(repeats):
            call()

    if not rig.has_gpu:
        return repeat
    # PyTorch asks for a few calls on a side stream before a capture.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        repeat()

    def replay() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return replay


def _race_replays(rig: Rig, launch: cubek.Launch, peers: dict[str, Call]) -> Figures:
    """A GPU's short kernels would show only Python's speed, so each side replays a recording of many."""
    repeats = max(2, min(round(_GPU_ROUND_SECONDS / 2 / seconds_of(launch)), _MOST_REPLAYED))
    with rig.connection.record() as recording:
        for _ in range(repeats):
            launch()
    graphs = {name: _as_graph(rig, call, repeats) for name, call in peers.items()}
    return race(rig, recording.replay, graphs, repeats)


def hold_contest(rig: Rig, contest: Contest) -> Figures:
    expected = contest.expected()
    launch = prepare_checked(rig, contest, expected)
    peers = _working_peers(contest, expected)
    del expected
    if rig.settings.device == "cpu":
        return race(rig, launch, peers)
    return _race_replays(rig, launch, peers)


def compiled(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Call:
    """A call of the function under torch.compile, which compiles when it is first made."""
    optimized = torch.compile(function, dynamic=False, fullgraph=True)
    return lambda: optimized(*arguments, **keywords)
