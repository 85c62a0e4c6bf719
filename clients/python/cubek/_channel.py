"""The socket: requests out, and replies back in the same order."""

from __future__ import annotations

import array
import collections
import contextlib
import json
import math
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from ._errors import ConnectionFailed, TimedOut, from_reply, invalid_argument
from ._tensors import Array, Attachments, Json

T = TypeVar("T")

_READ_BYTES = 1 << 16
_LONGEST_TIMEOUT_SECONDS = 2_000_000  # poll() counts milliseconds in 31 bits; a longer one is no limit
_NO_PAYLOAD: Array = np.empty(0, np.uint8)
_NO_ATTACHMENTS = Attachments()
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decode = json.JSONDecoder().raw_decode
_SEND_FLAGS = int(
    socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
)  # joining two of an enum's flags takes a microsecond

# This process's id, which would take a system call to ask for.
_process = os.getpid()


def _note_fork() -> None:
    global _process
    _process = os.getpid()


os.register_at_fork(after_in_child=_note_fork)


def as_timeout(name: str, value: Any) -> float | None:
    """Seconds, or None for no limit, which 0 means too."""
    try:
        seconds = 0.0 if value is None else float(value)
    except (TypeError, ValueError):
        seconds = math.nan
    if not seconds >= 0:
        raise invalid_argument(f"{name} is a number of seconds, such as 30 or 0.5; not {value!r}")
    return seconds if 0 < seconds < _LONGEST_TIMEOUT_SECONDS else None


class Pending(Generic[T]):
    """A request that has been sent."""

    _value: T

    def __init__(self, channel: Channel, params: Json, convert: Callable[[Json, Array], T]) -> None:
        self._channel = channel
        self._params = params
        self._convert = convert
        self._error: Exception | None = None
        self._is_done = False

    def result(self) -> T:
        """Waits for the reply, and returns its result or raises its error."""
        if not self._is_done:
            self._channel.wait(self)
        if self._error is not None:
            self._channel.unseen_failures.pop(self, None)
            raise self._error
        return self._value

    def _finish_as_before(self, line: bytearray) -> bool:
        """Whether this reply is one that needs no reading."""
        return False

    def _finish(self, reply: Json, payload: Array) -> None:
        # Converted at once, so that buffers in a reply that nobody reads are still freed.
        try:
            if "error" in reply:
                raise from_reply(reply["error"], self._params)
            self._value = self._convert(reply["result"], payload)
        except Exception as error:
            self._error = error.with_traceback(None)
            self._channel.unseen_failures[self] = None
        self._is_done = True


class Refrain(Generic[T]):
    """A request that is sent again and again, and whose result is the same whenever its reply is.

    So it is encoded once, and a reply is read only if it differs from the last.
    """

    def __init__(self, method: str, params: Json, convert: Callable[[Json, Array], T]) -> None:
        self.params = params
        self.convert = convert
        self.line = _encode({"jsonrpc": "2.0", "id": 0, "method": method, "params": params}).encode() + b"\n"
        self.last: tuple[bytearray, T] | None = None


class _Repetition(Pending[T]):
    def __init__(self, channel: Channel, refrain: Refrain[T]) -> None:
        Pending.__init__(self, channel, refrain.params, refrain.convert)
        self._refrain = refrain

    def _finish_as_before(self, line: bytearray) -> bool:
        self._line = line
        last = self._refrain.last
        if last is not None and line == last[0]:
            self._value, self._is_done = last[1], True
        return self._is_done

    def _finish(self, reply: Json, payload: Array) -> None:
        super()._finish(reply, payload)
        if self._error is None:
            self._refrain.last = (self._line, self._value)


class _Capture(threading.local):
    """The Recording whose block this thread is in, if any."""

    recording: Any = None


class Channel:
    """Threads may share one: they take turns."""

    def __init__(self, path: str, timeout: float | None = None) -> None:
        self.timeout = timeout
        self._path = path
        self._wait_began = 0.0
        self.unseen_failures: dict[Pending[Any], None] = {}
        self.capture = _Capture()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(None)
        self._process = _process
        self._lock = threading.Lock()
        self._waiting: collections.deque[Pending[Any]] = collections.deque()
        self._notifications: collections.deque[bytes] = collections.deque()
        self._inbox = bytearray()
        self._sent_count = 0
        self._closed_because = ""
        try:
            # A daemon that has stopped accepting makes connect() wait, once its backlog is full.
            limit = struct.pack("ll", *divmod(math.ceil((timeout or 0) * 1e6), 10**6))
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
            self._socket.connect(path)
        except BlockingIOError:
            raise self._timed_out() from None
        except OSError as error:
            self._socket.close()
            is_absent = isinstance(error, (FileNotFoundError, ConnectionRefusedError))
            cause = "no daemon is listening there; start cubekd" if is_absent else error.strerror or error
            raise ConnectionFailed(f"cannot connect to {path}: {cause}") from None

    def __del__(self) -> None:
        self._socket.close()

    def close(self, cause: str = "the connection is closed") -> None:
        self._closed_because = self._closed_because or cause
        self._socket.close()

    def send(
        self,
        method: str,
        params: Json,
        convert: Callable[[Json, Array], T],
        attachments: Attachments | None = None,
    ) -> Pending[T]:
        pending = Pending(self, params, convert)
        message: Json = {"jsonrpc": "2.0", "method": method, "params": params}
        attachments = attachments or _NO_ATTACHMENTS
        if attachments.size:
            message["payload"] = attachments.size
        if attachments.descriptors:
            message["fds"] = len(attachments.descriptors)
        self._check_usable()
        with self._lock:
            self._check_usable()  # another thread may have timed out meanwhile
            self._sent_count += 1
            message["id"] = self._sent_count
            line = _encode(message).encode() + b"\n"
            self._write([self._take_notifications() + line, *attachments.parts], attachments.descriptors)
            self._waiting.append(pending)
        return pending

    def repeat(self, refrain: Refrain[T]) -> T:
        """Sends it, and waits for its result."""
        pending = _Repetition(self, refrain)
        self._check_usable()
        with self._lock:
            self._check_usable()
            self._write([self._take_notifications() + refrain.line], [])
            self._waiting.append(pending)
            while not pending._is_done:
                self._receive()
        return pending.result()

    def notify(self, method: str, params: Json) -> None:
        """Sends a request that has no reply. A finalizer may call it in the middle of anything."""
        if self._closed_because or self._process != _process:
            return
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        self._notifications.append(_encode(message).encode() + b"\n")
        if self._lock.acquire(blocking=False):
            try:
                with contextlib.suppress(TimedOut):  # the next request says so
                    self._write([self._take_notifications()], [])
            finally:
                self._lock.release()

    def wait(self, pending: Pending[Any]) -> None:
        self._check_usable()
        with self._lock:
            while not pending._is_done:
                self._check_usable()
                self._receive()

    def refuse_while_recording(self, action: str) -> None:
        if self.capture.recording is not None:
            raise invalid_argument(f"{action} would not be replayed; move it out of the recording")

    def _check_usable(self) -> None:
        if self._closed_because:
            raise ConnectionFailed(self._closed_because)
        if self._process != _process:
            raise ConnectionFailed("a connection cannot cross a fork; connect again in the child")

    def _take_notifications(self) -> bytes:
        if not self._notifications:
            return b""
        return b"".join([self._notifications.popleft() for _ in range(len(self._notifications))])

    def _write(self, parts: list[bytes | memoryview], descriptors: list[int]) -> None:
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        self._wait_began = time.monotonic()
        try:
            while parts:
                try:
                    count = self._socket.sendmsg(parts, rights, _SEND_FLAGS)
                except BlockingIOError:
                    self._read_until_writable()
                    continue
                rights = []
                while parts and count >= len(parts[0]):
                    count -= len(parts.pop(0))
                if count:
                    parts[0] = memoryview(parts[0])[count:]
        except (BrokenPipeError, ConnectionResetError):
            pass  # A daemon that hangs up, as past a limit, has said why: the next read finds it.
        except BaseException:
            self.close("the connection was closed, since a request was interrupted half sent")
            raise

    def _read_until_writable(self) -> None:
        """The daemon stops reading a connection whose replies pile up."""
        if self._wait_for(select.POLLIN | select.POLLOUT) & select.POLLIN:
            self._inbox += self._socket.recv(_READ_BYTES)

    def _wait_for(self, events: int) -> int:
        poller = select.poll()
        poller.register(self._socket, events)
        left_ms = self.timeout and max(self._wait_began + self.timeout - time.monotonic(), 0) * 1000
        if ready := poller.poll(left_ms):
            return ready[0][1]
        raise self._timed_out()

    def _timed_out(self) -> TimedOut:
        """Closing makes the daemon drop the work, as it does for the other clients."""
        self.close("the connection was closed when an earlier request timed out")
        return TimedOut(f"the daemon on {self._path} did not answer within {self.timeout:g} s")

    def _read_into(self, room: memoryview) -> int:
        if self.timeout:
            self._wait_for(select.POLLIN)
        with contextlib.suppress(ConnectionError):
            if count := self._socket.recv_into(room):
                return count
        raise self._hung_up()

    def _read_line(self) -> int:
        """The length of the inbox's first line. An interrupt while it waits loses nothing."""
        searched = 0
        while (end := self._inbox.find(b"\n", searched)) < 0:
            searched = len(self._inbox)
            if self.timeout:
                self._wait_for(select.POLLIN)
            try:
                self._inbox += self._socket.recv(_READ_BYTES)
            except ConnectionError:
                raise self._hung_up() from None
            if len(self._inbox) == searched:
                raise self._hung_up()
        return end + 1

    def _read_payload(self, size: int) -> Array:
        payload: Array = np.empty(size, np.uint8)
        done = min(size, len(self._inbox))
        payload.data[:done] = self._inbox[:done]
        del self._inbox[:done]
        while done < size:
            done += self._read_into(payload.data[done:])
        return payload

    def _hung_up(self) -> ConnectionFailed:
        self.close("the daemon closed the connection")
        return ConnectionFailed(self._closed_because)

    def _receive(self) -> None:
        self._wait_began = time.monotonic()
        length = self._read_line()
        try:
            line = self._inbox[:length]
            del self._inbox[:length]
            if self._waiting and self._waiting[0]._finish_as_before(line):
                self._waiting.popleft()
                return
            reply, _ = _decode(line.decode())
            payload = self._read_payload(reply["payload"]) if reply.get("payload") else _NO_PAYLOAD
            self._waiting.popleft()._finish(reply, payload)
        except BaseException:
            self.close("the connection was closed, since a reply was left half read")
            raise
