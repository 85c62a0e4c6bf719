"""A connection to the daemon."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ._buffer import Buffer
from ._channel import as_timeout
from ._discovery import open_channel
from ._errors import NotFound
from ._kernel import Kernel
from ._recording import Recording
from ._signature import read_kernel, signature_of
from ._tensors import Attachments, Json, as_shape, plain, type_name


class Connection:
    """Each library kernel is an attribute: `connection.softmax(x=x)`. Closing it frees its buffers."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self._channel = open_channel(path, timeout)
        self._options: Json = {} if device is None else {"device": device}
        self._library: dict[str, Json] = {}

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    @property
    def timeout(self) -> float | None:
        """The seconds after which a wait for the daemon raises `TimedOut`; None for no limit."""
        return self._channel.timeout

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        self._channel.timeout = as_timeout("timeout", seconds)

    def __getattr__(self, name: str) -> Kernel:
        if not name.startswith("_"):
            try:
                kernel = self.kernel(name)
            except NotFound as error:
                raise AttributeError(error.message) from None
            setattr(self, name, kernel)
            return kernel
        raise AttributeError(name)

    def kernel(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> Kernel:
        """A library kernel by name, a description, or the description in a file."""
        kernel = read_kernel(source)
        return Kernel(self._channel, kernel, signature_of(kernel, self.describe), self._options)

    def describe(self, name: str) -> Json:
        """A library kernel's description: a start for a kernel of your own."""
        if name not in self._library:
            self._library[name] = self.call("kernels", name=name)
        description: Json = plain(self._library[name])
        return description

    def put(self, array: Any, *, name: str | None = None, device: str | None = None) -> Buffer:
        """Copies an array to a device. A named one stays until freed, and other connections reach it."""
        attachments = Attachments(copies_bulk=True)
        form = attachments.add(array) if hasattr(array, "__array__") else plain(array)
        return self._make_buffer("put", {"tensor": form}, name, device, attachments)

    def zeros(
        self,
        shape: int | Sequence[int],
        dtype: Any = "f32",
        *,
        name: str | None = None,
        device: str | None = None,
    ) -> Buffer:
        """A new buffer of zeros."""
        return self._make_buffer("alloc", {"dtype": type_name(dtype), "shape": as_shape(shape)}, name, device)

    def buffer(self, name: str) -> Buffer:
        """The buffer that some connection of this user made with that name."""
        return Buffer._from_form(self._channel, self.call("buffers", buffer=name), is_owned=False)

    def buffers(self) -> dict[str, Buffer]:
        """All of this user's named buffers."""
        forms = self.call("buffers")["buffers"]
        return {form["buffer"]: Buffer._from_form(self._channel, form, is_owned=False) for form in forms}

    def record(self) -> Recording:
        """Kernels called in its `with` block run as usual, and `replay()` repeats them as one request."""
        return Recording(self._channel)

    def sync(self) -> None:
        """Waits for all earlier requests, and raises the first error that no `result()` has raised."""
        self.call("sync")
        failures = list(self._channel.unseen_failures)
        self._channel.unseen_failures.clear()
        if failures:
            failures[0].result()

    def info(self) -> Json:
        """The daemon's version, devices, targets and limits."""
        return self.call("info")

    def stats(self) -> Json:
        return self.call("stats")

    def call(self, method: str, /, **params: Any) -> Json:
        """Any method of the protocol, with JSON in and out."""
        return self._channel.send(method, plain(params), lambda result, _: result).result()

    def _make_buffer(
        self,
        method: str,
        params: Json,
        name: str | None,
        device: str | None,
        attachments: Attachments | None = None,
    ) -> Buffer:
        params |= self._options | {key: value for key, value in (("name", name), ("device", device)) if value}
        channel = self._channel
        buffer = channel.send(
            method, params, lambda form, _: Buffer._from_form(channel, form, is_owned=not name), attachments
        ).result()
        if channel.capture.recording is not None:
            channel.capture.recording._note_new(buffer, is_zeros=method == "alloc")
        return buffer


def connect(
    path: str | os.PathLike[str] | None = None, *, device: str | None = None, timeout: float | None = None
) -> Connection:
    """Connects to the socket at `path`, else $CUBEK_SOCKET, else the user's own daemon, else the system's.

    Where no socket is named and no daemon is running, it starts the user's own. `timeout` limits each wait
    for the daemon, in seconds. It is $CUBEK_TIMEOUT_SECONDS by default, and else there is no limit.
    """
    return Connection(path, device=device, timeout=timeout)
