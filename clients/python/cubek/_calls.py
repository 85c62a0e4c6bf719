"""A call in this process, less its tensors and scalars: all that stays the same when it is repeated."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from ._dlpack import CUDA, HOST, ROCM, Layout, Place
from ._errors import Error, NotFound, invalid_argument, naming
from ._native import Request, describe
from ._signature import Signature, declare_scalar, declare_tensor, extend, signature_of, sort_keywords
from ._tensors import Json, is_float_type, plain, type_name

# A program whose sizes or scalars never repeat must not fill memory with what it remembers.
_MOST_REMEMBERED = 1024

Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(cache: dict[Key, Value], key: Key, value: Value) -> Value:
    if len(cache) >= _MOST_REMEMBERED:
        cache.clear()
    cache[key] = value
    return value


def as_key(value: Any) -> Any:
    """Equal only for keywords that mean the same, which 1, 1.0 and True do not, nor do 0.0 and -0.0."""
    kind = type(value)
    if kind is str or kind is int or value is None:
        return value
    if kind is float:
        return (value or repr(value),)
    is_data = hasattr(value, "__array__") or kind is list or kind is tuple
    return (kind, repr(plain(value) if is_data and not isinstance(value, type) else value))


class Outline(NamedTuple):
    """Stands for a tensor while keywords are sorted."""

    dtype: str
    rank: int


@dataclasses.dataclass(frozen=True)
class Source:
    """A kernel with what `using` has given it."""

    kernel: str | Json
    device: str | None = None
    schedule: Json | None = None

    def using(
        self, device: Any, schedule: Mapping[str, Any] | None, inputs: Mapping[str, str] | None
    ) -> Source:
        return Source(
            extend(self.kernel, {}, inputs) if inputs else self.kernel,
            self.device if device is None else str(device),
            self.schedule if schedule is None else plain(schedule),
        )

    @functools.cached_property
    def signature(self) -> Signature:
        return signature_of(self.kernel, describe)


@dataclasses.dataclass(frozen=True)
class Call:
    """`tensors` and `scalars` name the arguments, in the keywords' order.

    `outputs` are in the description's order, and `written` are those of them that are among the tensors.
    """

    kernel: str
    params: Json
    device: str | None
    tensors: Sequence[str]
    scalars: Sequence[str]
    outputs: Sequence[str]
    written: Sequence[str] = ()

    @functools.cached_property
    def made(self) -> list[str]:
        return [name for name in self.outputs if name not in self.written]

    @property
    def simulated(self) -> str | None:
        return self.device.removeprefix("sim:") if self.device and self.device.startswith("sim:") else None

    def request(
        self, layouts: Sequence[Layout], addresses: Sequence[int], scalars: Sequence[Any], place: Place | None
    ) -> Request:
        params = self.params | {"args": {name: plain(value) for name, value in zip(self.scalars, scalars)}}
        return Request(self.kernel, params, self.tensors, layouts, addresses, place)


def named_place(device: str | None) -> Place | None:
    """Where a device's id wants the tensors; None for wherever they are."""
    if device is None or device == "auto":
        return None
    if device == "cpu" or device.startswith("sim:"):
        return HOST
    if match := re.fullmatch(r"(cuda|hip):(\d{1,4})", device):
        return (CUDA if match[1] == "cuda" else ROCM, int(match[2]))
    raise NotFound(
        f"there is no device '{device}': an id is cpu, cuda:N, hip:N, or sim: and a target such as sm_90a",
        "not_found",
    )


def _declare(name: str, value: Any) -> str:
    if isinstance(value, Outline):
        return declare_tensor(name, value.dtype, value.rank)
    if isinstance(value, (bool, int, float)):
        return declare_scalar(value)
    if getattr(value, "shape", None) == ():
        return type_name(value.dtype)
    raise invalid_argument(f"a {type(value).__name__} is neither a number nor an array with __dlpack__")


def _present_outputs(source: Source, kernel: str | Json, arguments: Json, asked: Sequence[str]) -> list[str]:
    signature = source.signature
    if isinstance(kernel, dict) and "gradient" in kernel and "of" not in kernel:
        own = signature_of(kernel["gradient"], describe).roles
        floats = [
            name
            for name, value in arguments.items()
            if isinstance(value, Outline) and is_float_type(value.dtype)
        ]
        return signature.in_order([f"d_{name}" for name in floats if own.get(name) == "tensor"])
    return [name for name in signature.outputs if name not in signature.optional_outputs or name in asked]


def _check_form(role: str, value: Any) -> None:
    if role in ("tensor", "outputs") and not isinstance(value, Outline):
        raise invalid_argument(f"a launch in this process takes an array here, not a {type(value).__name__}")
    if role not in ("tensor", "outputs") and isinstance(value, Outline):
        raise invalid_argument("this is not one of the kernel's tensors; give a plain Python value")


def make_call(source: Source, arguments: Json) -> Call:
    """Each tensor among the keywords is an Outline."""
    kernel, roles = sort_keywords(source.kernel, source.signature, arguments, _declare)
    params: Json = {} if source.schedule is None else {"schedule": source.schedule}
    tensors: list[str] = []
    scalars: list[str] = []
    for name, role in roles.items():
        value = arguments[name]
        try:
            if role == "outputs" and isinstance(value, bool):
                if value and name in source.signature.optional_outputs:
                    params.setdefault("outputs", []).append(name)
                continue
            _check_form(role, value)
            if role in ("types", "comptime"):
                params.setdefault(role, {})[name] = type_name(value) if role == "types" else plain(value)
            else:
                (scalars if role == "scalar" else tensors).append(name)
        except Error as error:
            raise naming(name, error) from None
    written = [name for name in tensors if roles[name] == "outputs"]
    outputs = _present_outputs(source, kernel, arguments, [*params.get("outputs", ()), *written])
    return Call(json.dumps(kernel), params, source.device, tensors, scalars, outputs, written)
