"""Kernels that run in this process, on its own arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ._arrays import Exposed, Kind, NumPyKind, kind_of
from ._calls import Call, Outline, Source, as_key, make_call, named_place, remember
from ._channel import as_timeout
from ._dlpack import HOST, Layout, Place
from ._errors import Error, NotFound, invalid_argument, naming
from ._kernel import Result
from ._native import Binding, describe, find_launcher
from ._signature import read_kernel
from ._tensors import Json


class LocalKernel:
    """Takes the keywords of a `Kernel`, with any array that has `__dlpack__` for a tensor.

    New outputs are of the first array's kind and on its device. With no array at all they are NumPy's.
    """

    def __init__(self, source: Source, path: str | None, timeout: float | None) -> None:
        self._source = source
        self._path = path
        self._timeout = timeout
        self._roles = source.signature.roles
        self._place = named_place(source.device)
        self._bound: dict[tuple[Any, ...], tuple[Call, Binding]] = {}

    def using(
        self,
        *,
        device: str | None = None,
        schedule: Mapping[str, Any] | None = None,
        inputs: Mapping[str, str] | None = None,
    ) -> LocalKernel:
        """The same kernel on one device alone, under a schedule, or with more inputs: {"doc": "i32[J]"}."""
        return LocalKernel(self._source.using(device, schedule, inputs), self._path, self._timeout)

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs the kernel. Returns its output, or a named tuple if there are several."""
        return self.run(**arguments).value

    def run(self, /, **arguments: Any) -> Result:
        """Runs the kernel, and returns its outputs by name with the device and where the code came from."""
        kinds = {
            name: kind
            for name, value in arguments.items()
            if (kind := kind_of(value)) and self._roles.get(name) not in ("scalar", "comptime")
        }
        first = next(iter(kinds), "")
        main_kind = kinds.get(first) or NumPyKind()
        exposed: dict[str, Exposed] = {}
        key: list[Any] = [*arguments]
        name = first
        try:
            place = main_kind.place(arguments[first]) if kinds else self._place or HOST
            stream = main_kind.stream(place)
            for name, value in arguments.items():
                if name in kinds:
                    exposed[name] = kinds[name].expose(value, stream)
                    key.append((exposed[name].layout, exposed[name].address % 16))
                else:
                    key.append(as_key(value))
        except Error as error:
            raise naming(name, error) from None

        addresses = [each.address for each in exposed.values()]
        bound = self._bound.get(tuple(key))
        if bound is None or (bound[0].written and not bound[1].suits(addresses)):
            bound = remember(self._bound, tuple(key), self._bind(arguments, exposed, place))
        call, binding = bound
        made = {
            name: _make(main_kind, layout, arguments.get(first), stream)
            for name, layout in binding.needs.items()
        }
        binding.launch(addresses + [memory.address for _, memory in made.values()], stream)
        if stream is None:  # the arrays' library does not know of the launch, so it would not wait for it
            binding.wait(stream)
        for name in call.written:
            kinds[name].note_write(arguments[name])
        outputs = {name: arguments[name] if name in call.written else made[name][0] for name in call.outputs}
        return Result(outputs, binding.origin["device"], binding.origin["key"], binding.origin["cache"])

    def _bind(self, arguments: Json, exposed: dict[str, Exposed], place: Place) -> tuple[Call, Binding]:
        if not exposed and place != HOST:
            raise invalid_argument("no array says how to make one on this GPU; give the outputs")
        outlines = {
            name: Outline(each.layout.dtype, len(each.layout.shape)) for name, each in exposed.items()
        }
        call = make_call(self._source, arguments | outlines)
        layouts = [each.layout for each in exposed.values()]
        addresses = [each.address for each in exposed.values()]
        request = call.request(layouts, addresses, [arguments[name] for name in call.scalars], self._place)
        return call, find_launcher(self._path, call.simulated, 0, self._timeout).bind(request)


def _make(kind: Kind, layout: Layout, like: Any, stream: int | None) -> tuple[Any, Exposed]:
    array = kind.make(layout, like)
    exposed = (kind_of(array) or kind).expose(array, stream)
    got = exposed.layout
    steps = zip(layout.shape, got.strides, layout.strides)
    is_dense = 0 in layout.shape or all(length == 1 or ours == wanted for length, ours, wanted in steps)
    # JAX, for one, quietly gives 32 bits for 64.
    if (got.dtype, got.shape, got.place) != (layout.dtype, layout.shape, layout.place) or not is_dense:
        raise invalid_argument(
            f"{type(like).__name__}'s library makes no row-major {layout.dtype}{list(layout.shape)}"
        )
    return array, exposed


class Local:
    """Each library kernel is an attribute: `local.softmax(x=x)`. Loaded code stays for the process's life."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self._path = None if path is None else os.fspath(path)
        self._device = device
        self._timeout = as_timeout("timeout", timeout)

    def __enter__(self) -> Local:
        return self

    def __exit__(self, *_: object) -> None:
        """There is nothing to close. This lets it stand where a `Connection` did."""

    def __getattr__(self, name: str) -> LocalKernel:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            describe(name)
        except NotFound as error:
            raise AttributeError(error.message) from None
        kernel = self.kernel(name)
        setattr(self, name, kernel)
        return kernel

    def kernel(self, source: str | os.PathLike[str] | Mapping[str, Any]) -> LocalKernel:
        """A library kernel by name, a description, or the description in a file."""
        return LocalKernel(Source(read_kernel(source), self._device), self._path, self._timeout)

    def describe(self, name: str) -> Json:
        """A library kernel's description: a start for a kernel of your own."""
        return describe(name)


def local(
    path: str | os.PathLike[str] | None = None, *, device: str | None = None, timeout: float | None = None
) -> Local:
    """As `connect`, but kernels run in this process, on the arrays' own memory, device and stream.

    The daemon still compiles, and is asked only for code that is not loaded yet. `device` refuses arrays that
    are elsewhere; a simulator's id, such as "sim:sm_90a", takes arrays on the CPU.
    """
    return Local(path, device=device, timeout=timeout)
