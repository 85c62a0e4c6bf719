"""The socket: requests out, and replies back in the same order."""

from __future__ import annotations

import array
import collections
import contextlib
import json
import os
import select
import socket
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from ._errors import ConnectionFailed, from_reply, invalid_argument
from ._tensors import Array, Attachments, Json

T = TypeVar("T")

_READ_BYTES = 1 << 16
_NO_PAYLOAD: Array = np.empty(0, np.uint8)
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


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


class _Capture(threading.local):
    """The calls that this thread has made in a recording's block; None outside one."""

    calls: list[Any] | None = None


class Channel:
    """Threads may share one: they take turns."""

    def __init__(self, path: str) -> None:
        self.unseen_failures: dict[Pending[Any], None] = {}
        self.capture = _Capture()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(None)
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._waiting: collections.deque[Pending[Any]] = collections.deque()
        self._notifications: collections.deque[bytes] = collections.deque()
        self._inbox = bytearray()
        self._sent_count = 0
        self._closed_because = ""
        try:
            self._socket.connect(path)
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
        attachments = attachments or Attachments()
        if attachments.size:
            message["payload"] = attachments.size
        if attachments.descriptors:
            message["fds"] = len(attachments.descriptors)
        self._check_usable()
        with self._lock:
            self._sent_count += 1
            message["id"] = self._sent_count
            line = _encode(message).encode() + b"\n"
            self._write([self._take_notifications() + line, *attachments.parts], attachments.descriptors)
            self._waiting.append(pending)
        return pending

    def notify(self, method: str, params: Json) -> None:
        """Sends a request that has no reply. A finalizer may call it in the middle of anything."""
        if self._closed_because or self._process != os.getpid():
            return
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        self._notifications.append(_encode(message).encode() + b"\n")
        if self._lock.acquire(blocking=False):
            try:
                self._write([self._take_notifications()], [])
            finally:
                self._lock.release()

    def wait(self, pending: Pending[Any]) -> None:
        self._check_usable()
        with self._lock:
            while not pending._is_done:
                self._receive()

    def refuse_while_recording(self, action: str) -> None:
        if self.capture.calls is not None:
            raise invalid_argument(f"{action} would not be replayed; move it out of the recording")

    def _check_usable(self) -> None:
        if self._closed_because:
            raise ConnectionFailed(self._closed_because)
        if self._process != os.getpid():
            raise ConnectionFailed("a connection cannot cross a fork; connect again in the child")

    def _take_notifications(self) -> bytes:
        return b"".join([self._notifications.popleft() for _ in range(len(self._notifications))])

    def _write(self, parts: list[bytes | memoryview], descriptors: list[int]) -> None:
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        try:
            while parts:
                try:
                    count = self._socket.sendmsg(parts, rights, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
                except BlockingIOError:
                    self._read_until_writable()
                    continue
                rights = []
                while parts and count >= len(parts[0]):
                    count -= len(parts.pop(0))
                if count:
                    parts[0] = memoryview(parts[0])[count:]
        except ConnectionError:
            pass  # A daemon that hangs up, as past a limit, has said why: the next read finds it.
        except BaseException:
            self.close("the connection was closed, since a request was interrupted half sent")
            raise

    def _read_until_writable(self) -> None:
        """The daemon stops reading a connection whose replies pile up."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN | select.POLLOUT)
        if poller.poll()[0][1] & select.POLLIN:
            self._inbox += self._socket.recv(_READ_BYTES)

    def _read_into(self, room: memoryview) -> int:
        with contextlib.suppress(ConnectionError):
            if count := self._socket.recv_into(room):
                return count
        raise self._hung_up()

    def _read_line(self) -> int:
        """The length of the inbox's first line. An interrupt while it waits loses nothing."""
        searched = 0
        while (end := self._inbox.find(b"\n", searched)) < 0:
            searched = len(self._inbox)
            with contextlib.suppress(ConnectionError):
                self._inbox += self._socket.recv(_READ_BYTES)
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
        length = self._read_line()
        try:
            reply = json.loads(self._inbox[:length])
            del self._inbox[:length]
            payload = self._read_payload(reply["payload"]) if reply.get("payload") else _NO_PAYLOAD
            self._waiting.popleft()._finish(reply, payload)
        except BaseException:
            self.close("the connection was closed, since a reply was left half read")
            raise
