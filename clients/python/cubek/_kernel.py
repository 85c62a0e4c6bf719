"""Kernels as callables that run in the daemon."""

from __future__ import annotations

import base64
import collections
import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._buffer import Buffer, Resource
from ._channel import Channel, Pending, Refrain
from ._errors import Error, invalid_argument, naming
from ._signature import Signature, declare_scalar, declare_tensor, extend, sort_keywords
from ._tensors import (
    Array,
    Attachments,
    Json,
    as_array,
    as_writable_array,
    decode,
    is_shared,
    plain,
    shared_array,
    type_name,
)


@dataclasses.dataclass(frozen=True)
class Result:
    """All of a run's reply. `cache` is "compiled", "disk" or "memory"."""

    outputs: dict[str, Any]
    device: str
    key: str
    cache: str

    @property
    def value(self) -> Any:
        """The one output, or a named tuple of several in the description's order."""
        if len(self.outputs) == 1:
            return next(iter(self.outputs.values()))
        return tuple_class(tuple(self.outputs))(*self.outputs.values())


@dataclasses.dataclass(frozen=True)
class Shown:
    """A named value of a description. NumPy's functions take it as its `value`.

    `axes` names the dimensions, and is empty for one of the kernel's tensors. `kept` is false where a mask, a
    branch or a loop's bounds left an element out, which is then NaN or 0. `places` is how many statements
    give the name.
    """

    value: Array
    axes: tuple[str, ...]
    kept: Array
    places: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype) if copy else np.asarray(self.value, dtype)


@functools.cache
def tuple_class(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", names, rename=True)


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def _declare(name: str, value: Any) -> str:
    """The type of an input that only recipes read."""
    if isinstance(value, (bool, int, float)):
        return declare_scalar(value)
    tensor = value if isinstance(value, Buffer) else as_array(value)
    if not tensor.shape and not isinstance(value, Buffer):
        return type_name(tensor.dtype)
    return declare_tensor(name, type_name(tensor.dtype), len(tensor.shape))


class _Request:
    """One call's params, and what is needed to read its reply."""

    def __init__(self, channel: Channel, signature: Signature, params: Json) -> None:
        self.channel = channel
        self.signature = signature
        self.params = params
        self.attachments = Attachments()
        self.in_place: dict[str, Any] = {}
        self.output_arrays: dict[str, Array] = {}  # the caller's, which the reply is copied into
        self.stand_ins: dict[str, Array] = {}  # shared memory that the daemon writes in their place
        self.host_tensors: list[str] = []
        self.kept: list[Buffer | Launch] = []  # alive for as long as a handle or a recording needs them

    def add_keyword(self, name: str, value: Any, role: str, shape_only: bool) -> None:
        if role == "types":
            self.params.setdefault("types", {})[name] = type_name(value)
        elif role == "comptime":
            self.params.setdefault("comptime", {})[name] = plain(value)
        elif role == "outputs" and isinstance(value, bool):
            if value and name in self.signature.optional_outputs:
                self.params.setdefault("outputs", []).append(name)
        else:
            self.add_argument(name, value, role, shape_only)

    def add_argument(self, name: str, value: Any, role: str, shape_only: bool = False) -> None:
        if isinstance(value, Buffer):
            self.kept.append(value)
            form = value._form(self.channel)
        elif role == "outputs" and _is_tensor(value) and not is_shared(value):
            self.output_arrays[name] = as_writable_array(value)
            form = self.attachments.add(value, shape_only=True)  # its contents are added when it is sent
        elif role != "scalar" and _is_tensor(value):
            form = self.attachments.add(value, shape_only=shape_only)
        else:
            form = plain(value)
        if role != "scalar" and not isinstance(value, Buffer):
            self.host_tensors.append(name)
        if role == "outputs" and _is_tensor(value):
            self.in_place[name] = value
        else:
            self.in_place.pop(name, None)
        self.params.setdefault("args", {})[name] = form

    def send(self, method: str) -> Pending[Result]:
        recording = self.channel.capture.recording
        if recording is not None:
            if self.host_tensors:
                raise invalid_argument(f"a recording takes Buffers; put() '{self.host_tensors[0]}' first")
            self.params["reply"] = "buffer"
            recording._before_writing(self.in_place.values())
        for name, array in self.output_arrays.items():
            # A reply that leaves outputs on the device has no room for this one's elements.
            if self.params["reply"] == "buffer":
                self.stand_ins[name] = shared_array(array.shape, array.dtype)
                self.stand_ins[name][...] = array
            self.params["args"][name] = self.attachments.add(self.stand_ins.get(name, array))
        pending = self.channel.send(method, self.params, self._read_result, self.attachments)
        if recording is not None:
            recording._calls.append((self, pending))
        return pending

    def as_recorded(self, result: Result) -> Json:
        """The call again, writing into the outputs that it made."""
        made = {name: output for name, output in result.outputs.items() if name not in self.in_place}
        call = {key: value for key, value in self.params.items() if key not in ("reply", "outputs", "strict")}
        call["args"] = call.get("args", {}) | {
            name: output._form(self.channel) for name, output in made.items()
        }
        return call | {"zeroed": list(made)}

    def _read_result(self, result: Json, payload: Array) -> Result:
        outputs = {}
        for name in self.signature.in_order(result["outputs"]):
            form = result["outputs"][name]
            if name in self.output_arrays:
                self.output_arrays[name][...] = (
                    self.stand_ins[name] if self.stand_ins else decode(form, payload)
                )
            if name in self.in_place:
                outputs[name] = self.in_place[name]
            else:
                is_buffer = "buffer" in form
                outputs[name] = Buffer._from_form(self.channel, form) if is_buffer else decode(form, payload)
        self.stand_ins.clear()
        return Result(outputs, result["device"], result["key"], result["cache"])

    def ask(self, method: str) -> Json:
        """For the methods that give no outputs. Those that time a kernel start from its outputs' values."""
        if method in ("bench", "tune"):
            self._add_output_values()
        return self.channel.send(method, self.params, lambda result, _: result, self.attachments).result()

    def show(self, name: str, *, is_tensor: bool) -> Shown:
        names = [name] if is_tensor or name.endswith(".kept") else [name, f"{name}.kept"]

        def read(result: Json, payload: Array) -> Shown:
            value, *kept = (decode(result["outputs"][each], payload) for each in names)
            about = result["values"].get(name, {"axes": (), "places": 1})
            return Shown(
                value, tuple(about["axes"]), kept[0] if kept else np.ones(value.shape, bool), about["places"]
            )

        self._add_output_values()
        params = self.params | {"names": names, "reply": "bytes"}
        return self.channel.send("show", params, read, self.attachments).result()

    def _add_output_values(self) -> None:
        for name, array in self.output_arrays.items():
            self.params["args"][name] = self.attachments.add(array)


class Kernel:
    """A library kernel or a description. Every method takes these keywords, sorted by its signature:

    - an input: an array, a Buffer, nested lists or a number;
    - an output: a Buffer or an array to write in place, or True to ask for an optional one;
    - a recipe's body, a comptime value, or a type for a slot;
    - a new name that one of those recipes reads, which becomes an input.

    None leaves a keyword out, so NumPy's `axis=None` is `axis="all"` here. New outputs are Buffers if any
    argument is one, and else arrays.
    """

    def __init__(self, channel: Channel, kernel: str | Json, signature: Signature, options: Json) -> None:
        self._channel = channel
        self._kernel = kernel
        self._signature = signature
        self._options = options
        self._is_strict = False

    def using(
        self,
        *,
        device: str | None = None,
        schedule: Mapping[str, Any] | None = None,
        inputs: Mapping[str, str] | None = None,
        strict: bool | None = None,
    ) -> Kernel:
        """The same kernel on another device, under a schedule, or with more inputs: {"doc": "i32[J]"}.

        With `strict`, a call raises InvalidKernel if it loads or stores outside a tensor.
        """
        options = {"device": device, "schedule": plain(schedule)}
        changed = copy.copy(self)
        changed._options = self._options | {key: value for key, value in options.items() if value is not None}
        if strict is not None:
            changed._is_strict = strict
        if inputs:
            changed._kernel = extend(self._kernel, {}, inputs)
            changed._signature = self._signature.with_inputs(inputs)
        return changed

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs the kernel. Returns its output, or a named tuple if there are several."""
        return self.submit(**arguments).result().value

    def run(self, /, **arguments: Any) -> Result:
        """Runs the kernel, and returns its outputs by name with the device and where the code came from."""
        return self.submit(**arguments).result()

    def submit(self, /, **arguments: Any) -> Pending[Result]:
        """Sends the request without waiting. Requests take effect in the order sent."""
        request = self._build(arguments)
        request.params["reply"] = "buffer" if request.kept else "bytes"
        if self._is_strict:
            request.params["strict"] = True
        return request.send("run")

    def show(self, name: str, /, **arguments: Any) -> Shown:
        """A value that the description names, as an array along its axes. It changes no argument."""
        signature = self._signature
        is_tensor = signature.roles.get(name) in ("tensor", "outputs") or name in signature.scratch
        return self._build(arguments).show(name, is_tensor=is_tensor)

    def prepare(self, /, **arguments: Any) -> Launch:
        """Compiles and binds a launch on Buffers once, to be repeated at the least cost."""
        if self._is_strict:
            raise invalid_argument("a prepared launch cannot be strict; call the kernel itself")
        request = self._build(arguments)
        return Launch(request, request.ask("prepare")["handle"])

    def compile(self, target: str | None = None, emit: Sequence[str] = (), /, **arguments: Any) -> Json:
        """Compiles for a target, and returns the report.

        `emit` lists what else to return: "source", "ir", "schedule", "binary".
        A tensor may be given as {"dtype": "bf16", "shape": [4096, 4096]}.
        """
        request = self._build(arguments, shape_only=True)
        request.params["emit"] = [emit] if isinstance(emit, str) else list(emit)
        if target is not None:
            request.params.pop("device", None)
            request.params["target"] = target
        result = request.ask("compile")
        if "binary" in result:
            result["binary"] = base64.b64decode(result["binary"])
        return result

    def bench(self, /, **arguments: Any) -> Json:
        """Times the kernel on copies of the arguments. The result has "median_seconds" and "passes"."""
        return self._build(arguments).ask("bench")

    def tune(self, /, **arguments: Any) -> Json:
        """Times each of the kernel's schedules. The daemon remembers the fastest."""
        return self._build(arguments).ask("tune")

    def _build(self, arguments: Json, *, shape_only: bool = False) -> _Request:
        kernel, roles = sort_keywords(self._kernel, self._signature, arguments, _declare)
        request = _Request(self._channel, self._signature, {"kernel": kernel, "args": {}, **self._options})
        for name, role in roles.items():
            try:
                request.add_keyword(name, arguments[name], role, shape_only)
            except Error as error:
                raise naming(name, error) from None
        return request


class Launch:
    """A prepared launch. Keywords replace its arguments for that call alone."""

    def __init__(self, prepared: _Request, handle: int) -> None:
        self._prepared = prepared  # keeps its buffers alive
        self._handle = Resource(prepared.channel, "handle", handle)
        self._refrain: Refrain[Any] | None = None

    def __call__(self, /, **arguments: Any) -> Any:
        channel = self._prepared.channel
        if arguments or channel.capture.recording is not None:
            return self.submit(**arguments).result().value
        if self._refrain is not None:
            return channel.repeat(self._refrain)
        result = self.submit().result()
        prepared, value = self._prepared, result.value
        # A launch that only writes Buffers that it was given has nothing new to tell, unless it fails.
        if not prepared.output_arrays and all(name in prepared.in_place for name in result.outputs):
            self._refrain = Refrain("launch", self._handle.reference(channel), lambda *_: value)
        return value

    def submit(self, /, **arguments: Any) -> Pending[Result]:
        prepared = self._prepared
        request = _Request(prepared.channel, prepared.signature, self._handle.reference(prepared.channel))
        request.in_place.update(prepared.in_place)
        request.kept.append(self)
        # The daemon knows only the shapes of these, since their contents may have changed.
        arrays = {name: prepared.in_place[name] for name in prepared.output_arrays}
        for name, value in (arrays | arguments).items():
            role = prepared.signature.roles.get(name, "tensor" if _is_tensor(value) else "scalar")
            try:
                request.add_argument(name, value, role)
            except Error as error:
                raise naming(name, error) from None
        request.params["reply"] = "buffer"
        return request.send("launch")

    def free(self) -> None:
        self._refrain = None
        self._handle.free()
