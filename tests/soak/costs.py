#!/usr/bin/env python3
"""What the daemon's loop process costs when it is idle, and how its cost grows with what it is sent.

Times are that process's CPU seconds, the least of several tries, so other work on the machine matters little.
It fails if the idle process wakes or is large, or if ten times the size costs over twenty times as much."""

from __future__ import annotations

import argparse
import base64
import contextlib
import itertools
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import SHIFT, TRIMMING_SECONDS, Daemon, Failure, Json, Request, private_daemon, require

_MOST_IDLE_BYTES = 20 * 10**6
_IDLE_SECONDS = 10
_WORKER_SECONDS = 60  # the daemon keeps an idle worker this long
_GROWTH = 10
_MOST_COST_GROWTH = 20
_TRIES = 5

Work = Callable[[], None]
_serial = itertools.count()


def _requests(daemon: Daemon, requests: list[Request], ending: bytes = b'"result"') -> Work:
    """Replies are not parsed, so that the client takes little of the machine."""
    lines = b"".join(request.encode(1) for request in requests)

    def work() -> None:
        with contextlib.closing(daemon.connect()) as connection:
            connection.socket.sendall(lines)
            for _ in requests:
                line = connection.read_line()
                require(ending in line[:200], f"an unexpected reply: {line[:300]!r}")
            connection.call("sync")

    return work


def _shift(x: object, **more: object) -> Request:
    return Request("run", {"kernel": SHIFT, "args": {"x": x, "by": 1}, **more})


def inline_numbers(daemon: Daemon, count: int) -> Work:
    return _requests(daemon, [_shift(list(range(10**6, 10**6 + count)))])


def base64_bytes(daemon: Daemon, count: int) -> Work:
    tensor = {"dtype": "i32", "shape": [count // 4], "base64": base64.b64encode(bytes(count)).decode()}
    return _requests(daemon, [_shift(tensor, reply="base64")])


def statements(daemon: Daemon, count: int) -> Work:
    """Each description is new, so none is found parsed. A missing argument stops it short of a compiler."""

    def description() -> Json:
        steps = [f"y[i] = x[i] * {at} + by" for at in range(1, count)]
        return {**SHIFT, "body": [*steps, f"y[i] = x[i] + {next(_serial)}"]}

    requests = [Request("run", {"kernel": description(), "args": {"by": 1}}) for _ in range(10)]
    return _requests(daemon, requests, b"'x'")


def connections(daemon: Daemon, count: int) -> Work:
    """All are open at once, and each makes ten calls."""
    line = _shift([1, 2, 3]).encode(1)

    def work() -> None:
        with contextlib.ExitStack() as stack:
            crowd = [stack.enter_context(contextlib.closing(daemon.connect())) for _ in range(count)]
            for _ in range(10):
                for connection in crowd:
                    connection.socket.sendall(line)
                for connection in crowd:
                    found = connection.read_json()["result"]["outputs"]["y"]["data"]
                    require(found == [2, 3, 4], f"a wrong answer: {found}")

    return work


def _cost(daemon: Daemon, work: Work) -> float:
    before = daemon.cpu_seconds()
    work()
    time.sleep(0.2)  # for what is freed after the reply
    return daemon.cpu_seconds() - before


def report_growth(daemon: Daemon) -> list[str]:
    faults = []
    for name, prepare, size in [
        ("numbers in a list, in and out", inline_numbers, 100_000),
        ("bytes of base64, in and out", base64_bytes, 4_000_000),
        ("statements in a description", statements, 200),
        ("connections", connections, 200),
    ]:
        small, large = (
            min(_cost(daemon, prepare(daemon, it)) for _ in range(_TRIES)) for it in (size, _GROWTH * size)
        )
        print(f"{size:,} {name}: {small * 1e3:.1f} ms; ten times as many: {large / small:.1f} times that")
        if large > _MOST_COST_GROWTH * small:
            faults.append(f"the cost of {name} grows too fast")
    return faults


def report_idle(daemon: Daemon, when: str) -> list[str]:
    time.sleep(TRIMMING_SECONDS)
    seconds, wakeups = daemon.cpu_seconds(), daemon.wakeups()
    time.sleep(_IDLE_SECONDS)
    seconds, wakeups = daemon.cpu_seconds() - seconds, daemon.wakeups() - wakeups
    resident = daemon.resident_bytes()
    print(
        f"Idle {when}: {resident / 1e6:.1f} MB resident;"
        f" {seconds * 1e3:.1f} ms of CPU and {wakeups} wake-ups in {_IDLE_SECONDS} s"
    )
    return [f"it is not at rest {when}"] if wakeups or resident > _MOST_IDLE_BYTES else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("daemon", type=Path, help="the cubekd to run")
    program = parser.parse_args().daemon
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    # Polling for the next request would count the client's pauses as the daemon's work.
    with private_daemon(program, "--no-gpu", "--spin", "0") as daemon:
        faults = report_growth(daemon)
    with private_daemon(program) as daemon:
        faults += report_idle(daemon, "after starting")
        for work in inline_numbers(daemon, 1_000_000), statements(daemon, 200), connections(daemon, 2000):
            work()
        time.sleep(_WORKER_SECONDS)
        faults += report_idle(daemon, "after that work")
    require(not faults, "; ".join(faults))


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"Failed: {failure}")
