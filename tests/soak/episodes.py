"""What the soak's clients do. Each episode is a few requests whose answers are known.

Every integer tensor is a run of consecutive numbers from a random start, and the kernel adds a random number
to it. So the right answer is another such run, and one that belongs to another request cannot pass for it."""

from __future__ import annotations

import array
import base64
import collections
import contextlib
import fcntl
import math
import os
import random
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness import SHIFT, Daemon, Json, Reply, Request, require, status_field

_MOST_START = 1 << 19
_MOST_SHIFT = 1000
_MOST_SHIFTS = 50
_MOST_REPLAYS = 10
_BUSY_LAUNCHES = 64
# On both sides of the sizes at which the daemon parses off the loop, and moves tensors into memfds.
_LENGTHS = {1: 10, 7: 50, 64: 100, 1000: 30, 9000: 2, 70000: 1}
_MOST_INLINE = 9000
_NUMBERS = array.array("i", range(_MOST_START + _MOST_SHIFTS * _MOST_SHIFT + max(_LENGTHS))).tobytes()


@dataclass(frozen=True)
class Ramp:
    start: int
    length: int

    def __add__(self, amount: int) -> Ramp:
        return Ramp(self.start + amount, self.length)

    def __bytes__(self) -> bytes:
        return _NUMBERS[4 * self.start : 4 * (self.start + self.length)]

    def tensor(self, **contents: object) -> Json:
        return {"dtype": "i32", "shape": [self.length], **contents}

    def as_data(self) -> Json:
        return self.tensor(data=list(range(self.start, self.start + self.length)))

    def as_base64(self) -> Json:
        return self.tensor(base64=base64.b64encode(bytes(self)).decode())

    def as_payload(self) -> Json:
        return self.tensor(bytes=[0, 4 * self.length])


WEIGHTS = Ramp(12345, 1000)


def contents_of(reply: Reply) -> bytes:
    tensor = reply.result.get("tensor") or reply.result["outputs"]["y"]
    if "data" in tensor:
        return array.array("i", tensor["data"]).tobytes()
    if "base64" in tensor:
        return base64.b64decode(tensor["base64"])
    start, length = tensor["bytes"]
    return reply.payload[start : start + length]


class Client:
    """One thread's connection, with a buffer that lasts as long as it does."""

    def __init__(self, daemon: Daemon, device: str, seed: int) -> None:
        self.daemon = daemon
        self.device = device
        self.random = random.Random(seed)
        self.tally: collections.Counter[str] = collections.Counter()
        self.has_lost_work = False
        self.connection = daemon.connect()
        self.keepsake: Ramp | None = None

    def ramp(self, most_length: int = max(_LENGTHS)) -> Ramp:
        (length,) = self.random.choices(list(_LENGTHS), list(_LENGTHS.values()))
        return Ramp(self.random.randrange(_MOST_START), min(length, most_length))

    def amount(self) -> int:
        return self.random.randrange(1, _MOST_SHIFT)

    def form(self, ramp: Ramp) -> str:
        return self.random.choice(["bytes", "base64", "data"][: 3 if ramp.length <= _MOST_INLINE else 2])

    def shift(self, x: Json, by: int, y: Json | None = None, **more: object) -> Json:
        args = {"x": x, "by": by, **({"y": y} if y else {})}
        return {"kernel": SHIFT, "args": args, "device": self.device, **more}

    def put(self, ramp: Ramp, name: str) -> Request:
        return Request("put", {"tensor": ramp.as_payload(), "as": name, "device": self.device}, bytes(ramp))

    def get(self, ramp: Ramp, name: str) -> Request:
        return Request("get", {"buffer": name, "reply": self.form(ramp)})

    def send(self, *requests: Request, as_batch: bool = False) -> list[Reply]:
        """The only excuse for an error is a killed worker, and then the names that it left unbound."""
        replies = self.connection.exchange(requests, as_batch)
        self.tally["requests"] += len(requests)
        is_excused = False
        for request, reply in zip(requests, replies):
            if reply.kind == "device_lost":
                self.has_lost_work = is_excused = True
            elif reply.kind == "internal" and "was killed" in reply.error["message"]:
                self.tally["lost to a killed compiler"] += 1
                is_excused = True
            elif reply.error:
                require(is_excused and reply.kind == "not_found", f"{request.method}: {reply.error}")
        return replies

    def succeeds(self, *requests: Request) -> bool:
        return not any(reply.error for reply in self.send(*requests))

    def compare(self, found: bytes, expected: bytes) -> None:
        self.tally["answers checked"] += 1
        if found != expected:
            heads = [array.array("i", it[:16]).tolist() for it in (found, expected)]
            require(False, f"{len(found)} bytes from {heads[0]} are not the {len(expected)} from {heads[1]}")

    def check(self, reply: Reply, expected: Ramp) -> None:
        if not reply.error:
            self.compare(contents_of(reply), bytes(expected))

    def reconnect(self) -> None:
        self.connection.close()
        self.connection = self.daemon.connect()
        self.keepsake = None


def _inline_calls(client: Client, as_batch: bool) -> None:
    calls = [(client.ramp(_MOST_INLINE), client.amount()) for _ in range(client.random.randint(1, 8))]
    requests = []
    for x, by in calls:
        form = client.form(x)
        tensor = {"data": x.as_data, "base64": x.as_base64, "bytes": x.as_payload}[form]()
        payload = bytes(x) if form == "bytes" else b""
        requests.append(Request("run", client.shift(tensor, by, reply=client.form(x)), payload))
    for (x, by), reply in zip(calls, client.send(*requests, as_batch=as_batch)):
        client.check(reply, x + by)


def pipelined_calls(client: Client) -> None:
    _inline_calls(client, as_batch=False)


def batched_calls(client: Client) -> None:
    _inline_calls(client, as_batch=True)


def chain_of_buffers(client: Client) -> None:
    expected = client.ramp()
    requests = [client.put(expected, "link")]
    for _ in range(client.random.randint(1, 10)):
        by = client.amount()
        requests.append(Request("run", {**client.shift({"buffer": "link"}, by), "as": {"y": "link"}}))
        expected += by
    replies = client.send(*requests, client.get(expected, "link"), Request("free", {"buffer": "link"}))
    client.check(replies[-2], expected)


def prepared_launches(client: Client) -> None:
    x = client.ramp()
    if not client.succeeds(
        client.put(x, "x"), Request("prepare", {**client.shift({"buffer": "x"}, 0), "as": "shift"})
    ):
        return
    amounts = [client.amount() for _ in range(client.random.randint(1, 12))]
    launches = [
        Request("launch", {"handle": "shift", "args": {"by": by}, "reply": "bytes"}) for by in amounts
    ]
    for by, reply in zip(amounts, client.send(*launches)):
        client.check(reply, x + by)


def _record_shifts(client: Client, start: Ramp, amounts: list[int]) -> bool:
    total = {"buffer": "total"}
    record = {"launches": [client.shift(total, by, total) for by in amounts], "as": "steps"}
    return client.succeeds(client.put(start, "total"), Request("record", record))


def _replay_shifts(client: Client, start: Ramp, amount: int, count: int) -> None:
    """Half of a replay must never show: the buffer holds those that succeeded, or is damaged."""
    replays = [Request("replay", {"handle": "steps"})] * count
    *outcomes, result = client.send(*replays, client.get(start, "total"))
    client.check(result, start + amount * sum(not outcome.error for outcome in outcomes))


def replays_in_place(client: Client) -> None:
    start = client.ramp()
    amounts = [client.amount() for _ in range(client.random.randint(1, 5))]
    if _record_shifts(client, start, amounts):
        _replay_shifts(client, start, sum(amounts), client.random.randint(1, _MOST_REPLAYS))


@contextlib.contextmanager
def _memfd(contents: bytes) -> Iterator[int]:
    descriptor = os.memfd_create("tensor", os.MFD_ALLOW_SEALING)
    try:
        os.write(descriptor, contents)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        yield descriptor
    finally:
        os.close(descriptor)


def through_memfds(client: Client) -> None:
    x, by = client.ramp(), client.amount()
    with _memfd(bytes(x)) as source, _memfd(bytes(4 * x.length)) as target:
        call = client.shift(x.tensor(fd=0), by, x.tensor(fd=1))
        if client.succeeds(Request("run", call, descriptors=[source, target])):
            client.compare(os.pread(target, 4 * x.length, 0), bytes(x + by))


def old_buffers(client: Client) -> None:
    """Nothing writes these two, so they outlive any number of workers."""
    if client.keepsake is None:
        keepsake = client.ramp()
        if not client.succeeds(client.put(keepsake, "keepsake")):
            return
        client.keepsake = keepsake
    replies = client.send(client.get(client.keepsake, "keepsake"), client.get(WEIGHTS, "weights"))
    for reply, expected in zip(replies, [client.keepsake, WEIGHTS]):
        require("damaged" not in reply.error.get("message", ""), f"a buffer at rest: {reply.error}")
        client.check(reply, expected)


def fresh_memory(client: Client) -> None:
    size = client.ramp()
    allocation = Request("alloc", size.tensor(device=client.device, **{"as": "zeros"}))
    _, reply, _ = client.send(allocation, client.get(size, "zeros"), Request("free", {"buffer": "zeros"}))
    if not reply.error:
        client.compare(contents_of(reply), bytes(4 * size.length))


def library_call(client: Client) -> None:
    row = [client.random.randint(-4, 4) for _ in range(5)]
    (reply,) = client.send(Request("run", {"kernel": "softmax", "args": {"x": [row]}, "device": "cpu"}))
    if reply.error:
        return
    found = reply.result["outputs"]["y"]["data"]
    expected = [math.exp(it) / sum(map(math.exp, row)) for it in row]
    is_close = all(math.isclose(*pair, rel_tol=1e-5) for pair in zip(found, expected))
    require(is_close and len(found) == len(row), f"the softmax of {row} is not {found}")
    client.tally["answers checked"] += 1


def mistakes(client: Client) -> None:
    x = client.ramp(64)
    unique = f"name_{client.random.getrandbits(32)}"
    misspelt = {**SHIFT, "body": [f"y[i] = {unique}[i]"]}
    rows = [
        (Request(unique, {}), "not_found"),
        (Request("get", {"buffer": unique}), "not_found"),
        (Request("run", client.shift(x.as_data(), 1, kernel=misspelt)), "invalid_kernel"),
        (Request("run", client.shift({**x.as_data(), "dtype": "f32"}, 1)), "invalid_argument"),
        (Request("put", {"tensor": x.as_payload(), unique: 1}, bytes(x)), "invalid_request"),
        (Request("alloc", {"dtype": "u8", "shape": [1 << 42]}), "limit"),
    ]
    request, kind = client.random.choice(rows)
    (reply,) = client.connection.exchange([request])
    require(reply.kind == kind, f"{request.method} gave {reply.error or reply.result}, and not {kind}")
    client.connection.socket.sendall(request.encode(None))
    (reply,) = client.connection.exchange([Request("sync", {})])
    require(reply.kind == kind, f"sync gave {reply.error or reply.result}, and not {kind}")
    client.tally["requests"] += 3


def status(client: Client) -> None:
    client.send(Request(client.random.choice(["info", "stats", "buffers", "sync"]), {}))


def vanish(client: Client) -> None:
    """With buffers held, work queued, replies unread and a message cut short."""
    x = client.ramp()
    call = Request("run", client.shift(x.as_payload(), 1, reply="bytes"), bytes(x)).encode(1)
    client.connection.socket.sendall(call + call[: client.random.randrange(len(call))])
    client.reconnect()


def new_kernel(client: Client) -> None:
    x, constant = client.ramp(64), client.amount()
    kernel = {**SHIFT, "body": [f"y[i] = x[i] + by + {constant}"]}
    (reply,) = client.send(Request("run", client.shift(x.as_data(), 1, kernel=kernel)))
    client.check(reply, x + 1 + constant)


def _kill(client: Client, worker: Json) -> None:
    """By a pidfd, and only the daemon's child, since the worker may be gone and its number taken again."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError), contextlib.ExitStack() as stack:
        process = os.pidfd_open(worker["pid"])
        stack.callback(os.close, process)
        if status_field(worker["pid"], "PPid") == client.daemon.pid:
            signal.pidfd_send_signal(process, signal.SIGKILL)
            client.tally["compilers killed" if worker["role"] == "compile" else "device workers killed"] += 1


def kill_worker(client: Client) -> None:
    """Workers are mostly idle, so this gives one enough to do that the kill often lands in a launch."""
    workers = client.connection.call("stats")["workers"]
    if not workers:
        return
    start = Ramp(client.random.randrange(_MOST_START), max(_LENGTHS))
    killer = threading.Timer(client.random.uniform(0, 0.05), _kill, [client, client.random.choice(workers)])
    killer.start()
    while killer.is_alive() and _record_shifts(client, start, [1] * _BUSY_LAUNCHES):
        _replay_shifts(client, start, _BUSY_LAUNCHES, _MOST_REPLAYS)
    killer.join()


Episode = Callable[[Client], None]

_USUAL: dict[Episode, int] = {
    pipelined_calls: 20,
    batched_calls: 5,
    chain_of_buffers: 12,
    prepared_launches: 12,
    replays_in_place: 8,
    through_memfds: 10,
    old_buffers: 8,
    fresh_memory: 5,
    library_call: 8,
    mistakes: 6,
    status: 4,
    vanish: 2,
}


def play(client: Client, requests: int, rare: Sequence[tuple[int, Episode]]) -> None:
    """Each rare episode comes once, when the client has sent its number of requests."""
    due = sorted(rare, key=lambda it: it[0], reverse=True)
    while client.tally["requests"] < requests or due:
        if due and due[-1][0] <= client.tally["requests"]:
            episode = due.pop()[1]
        else:
            (episode,) = client.random.choices(list(_USUAL), list(_USUAL.values()))
        client.has_lost_work = False
        episode(client)
        client.tally["episodes cut short"] += client.has_lost_work
