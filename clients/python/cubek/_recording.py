"""A sequence of launches, made once and run again as one request."""

from __future__ import annotations

from ._buffer import Resource
from ._channel import Channel, Pending
from ._errors import invalid_argument
from ._kernel import Result, _Request


class Recording:
    """Each replay reads and writes the same Buffers as the first run, with the same scalars.

    So give it new inputs by writing into those Buffers, and keep in a Buffer any number that changes:

    >>> with connection.record() as step:
    ...     y = connection.softmax(x=connection.matmul(a=a, b=b))
    >>> a[...] = next_batch
    >>> step.replay()
    >>> y.numpy()
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._calls: list[tuple[_Request, Pending[Result]]] = []  # these keep its buffers alive
        self._handle: Resource | None = None

    def __enter__(self) -> Recording:
        self._channel.refuse_while_recording("another recording")
        self.free()
        self._channel.capture.calls = self._calls
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._channel.capture.calls = None
        if failure is None:
            launches = [request.as_recorded(pending.result()) for request, pending in self._calls]
            handle = self._channel.send("record", {"launches": launches}, lambda result, _: result["handle"])
            self._handle = Resource(self._channel, "handle", handle.result())

    def replay(self) -> None:
        self.submit().result()

    def submit(self) -> Pending[None]:
        """Replays without waiting."""
        self._channel.refuse_while_recording("a replay")
        if self._handle is None:
            raise invalid_argument("nothing is recorded: call kernels in `with connection.record():` first")
        return self._channel.send("replay", self._handle.reference(self._channel), lambda *_: None)

    def free(self) -> None:
        if self._handle is not None:
            self._handle.free()
        self._handle, self._calls = None, []
