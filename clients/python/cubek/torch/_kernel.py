"""A kernel as a callable on tensors. It has two ways to launch.

The direct one is for plain tensors while nothing traces. It looks the call up by all that could change its
binding, and then only allocates and launches. The other, which torch.compile traces, calls the operators.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import types
from collections.abc import Callable, Mapping, Sequence
from operator import index
from typing import Any

import torch
from torch import Tensor, get_num_threads, is_grad_enabled
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import guard_scalar

from .._calls import Outline, Source, as_key, make_call, remember
from .._errors import Error, naming
from .._kernel import tuple_class
from .._tensors import Json, type_name
from ._operation import KIND, PLAIN_TENSORS, Operation, operation_of
from ._operators import Differentiable, check_writing, is_plain, is_watched, needs_gradient

# Takes a call's tensors, and gives its result.
Shortcut = Callable[[list[Tensor]], Any]

# Takes a call's tensors, and tells whether a shortcut serves them.
Guard = Callable[..., bool]

# Of calls with the same shapes, which differ in types or strides. They are tried in turn.
_MOST_VARIANTS = 8

# For each keyword: its name, and either a tensor's type and rank or a value.
Keywords = tuple[tuple[Any, ...], ...]

_operations: dict[Any, Operation] = {}


@functools.cache
def _find_source(text: str) -> Source:
    return Source(**json.loads(text))


def _find_operation(source_text: str, keywords: Keywords) -> Operation:
    arguments: Json = {}
    key: list[Any] = [source_text]
    for name, *about in keywords:
        try:
            arguments[name] = Outline(type_name(about[0]), about[1]) if len(about) == 2 else about[0]
            key += (name, as_key(arguments[name]))
        except Error as error:
            raise naming(name, error) from None
    found = _operations.get(tuple(key))
    return found or remember(
        _operations, tuple(key), operation_of(make_call(_find_source(source_text), arguments))
    )


def _describe_call(source_text: str, keywords: Keywords) -> tuple[Any, ...]:
    operation = _find_operation(source_text, keywords)
    call = operation.call
    return (operation.text, *map(tuple, (call.tensors, call.scalars, call.outputs, call.written)))


# torch.compile makes a named tuple only if it can reach the class again by a name, so each gets one here.
_result_classes = types.ModuleType("result_classes")


def _name_result_class(outputs: tuple[str, ...]) -> str:
    name = "".join(f"_{len(output)}_{output}" for output in outputs) or "_"
    setattr(_result_classes, name, tuple_class(outputs))
    return name


# torch.compile calls these two while it traces, and keeps what they give.
torch.compiler.assume_constant_result(_describe_call)
torch.compiler.assume_constant_result(_name_result_class)


def _as_result(names: tuple[str, ...], outputs: Sequence[Tensor]) -> Any:
    if len(names) == 1:
        return outputs[0]
    is_traced = is_dynamo_compiling()
    return (getattr(_result_classes, _name_result_class(names)) if is_traced else tuple_class(names))(
        *outputs
    )


def _as_constant(value: Any) -> Any:
    """With dynamic shapes torch.compile makes numbers symbolic, and a comptime value cannot be."""
    if isinstance(value, (list, tuple)):
        return tuple([_as_constant(item) for item in value])
    if type(value) in (int, torch.SymInt):
        return index(value)
    return guard_scalar(value) if type(value) in (float, torch.SymFloat) else value


def _as_stand_in(value: Any) -> Any:
    """A scalar's kind may declare an input, but its value is no part of the call."""
    if isinstance(value, (bool, torch.SymBool)):
        return False
    if isinstance(value, (int, torch.SymInt)):
        return 0
    return 0.0 if isinstance(value, (float, torch.SymFloat)) else value


class Kernel:
    """Takes the keywords of `cubek.Kernel`, with tensors. Returns its output, or a named tuple of several."""

    def __init__(self, source: Source) -> None:
        self._text = json.dumps(dataclasses.asdict(source))
        roles = source.signature.roles
        self._settings = tuple(name for name, role in roles.items() if role not in ("tensor", "scalar"))
        self._shortcuts: dict[tuple[Any, ...], tuple[tuple[Guard, Shortcut], ...]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A module that holds a kernel can be copied and pickled, but loaded code cannot."""
        return (Kernel, (Source(**json.loads(self._text)),))

    def using(
        self,
        *,
        device: str | torch.device | None = None,
        schedule: Mapping[str, Any] | None = None,
        inputs: Mapping[str, str] | None = None,
    ) -> Kernel:
        """The same kernel on one device alone, under a schedule, or with more inputs: {"doc": "i32[J]"}."""
        return Kernel(_find_source(self._text).using(device, schedule, inputs))

    def __call__(self, /, **arguments: Any) -> Any:
        if is_dynamo_compiling() or is_watched():
            return self._call_operator(arguments)
        key = [is_grad_enabled(), get_num_threads(), *arguments]
        tensors = []
        try:
            for value in arguments.values():
                if type(value) in PLAIN_TENSORS:
                    tensors.append(value)
                    key.append(value.shape)
                else:
                    key.append(_key_of_other(value))
        except (RuntimeError, Error):
            return self._call_operator(arguments)  # it names the argument
        for suits, shortcut in self._shortcuts.get(tuple(key), ()):
            if suits(*tensors):
                return shortcut(tensors)
        return self._call_first(arguments, tuple(key))

    def operator(self, /, **arguments: Any) -> tuple[Any, tuple[Any, ...]]:
        """The operator that this call is traced as, and its arguments: what `torch.library.opcheck` takes."""
        text, names, scalar_names, outputs, written = _describe_call(self._text, self._keywords(arguments))
        tensors = [arguments[name] for name in names]
        scalars = [arguments[name] for name in scalar_names]
        if not written:
            return torch.ops.cubek.launch.default, (text, tensors, scalars)
        made = [name for name in outputs if name not in written]
        zeros = torch.ops.cubek.zeros.default(text, tensors, scalars) if made else []
        targets = [arguments[name] if name in written else zeros[made.index(name)] for name in outputs]
        inputs = [arguments[name] for name in names if name not in written]
        return torch.ops.cubek.launch_into.default, (text, inputs, targets, scalars)

    def _keywords(self, arguments: Json) -> Keywords:
        keywords: list[tuple[Any, ...]] = []
        for name, value in arguments.items():
            if isinstance(value, Tensor):
                keywords.append((name, value.dtype, value.ndim))
            else:
                keywords.append(
                    (name, _as_constant(value) if name in self._settings else _as_stand_in(value))
                )
        return tuple(keywords)

    def _call_operator(self, arguments: Json) -> Any:
        _, _, _, outputs, written = _describe_call(self._text, self._keywords(arguments))
        operator, operands = self.operator(**arguments)
        made = operator(*operands)
        return _as_result(outputs, operands[2] if written else made)

    def _call_first(self, arguments: Json, key: tuple[Any, ...]) -> Any:
        tensors = [value for value in arguments.values() if isinstance(value, Tensor)]
        if not all(map(is_plain, tensors)):
            return self._call_operator(arguments)
        operation = _find_operation(self._text, self._keywords(arguments))
        shortcut = _make_shortcut(
            operation, tensors, tuple(arguments[name] for name in operation.call.scalars)
        )
        earlier = self._shortcuts.get(key, ())[: _MOST_VARIANTS - 1]
        remember(self._shortcuts, key, ((_make_guard(tensors), shortcut), *earlier))
        return shortcut(tensors)


def _make_guard(examples: list[Tensor]) -> Guard:
    """torch.compile's own test of class, type, device, shape, strides, flags and need for a gradient."""
    if len(set(map(id, examples))) < len(examples):  # that test refuses the same tensor twice
        guards = [_make_guard([example]) for example in examples]
        return lambda *tensors: all(guard(tensor) for guard, tensor in zip(guards, tensors))
    guard: Guard = torch._C._dynamo.guards.TensorGuards(
        *examples, dynamic_dims_sizes=None, dynamic_dims_strides=None
    ).check
    return guard


def _make_shortcut(operation: Operation, examples: list[Tensor], scalars: tuple[Any, ...]) -> Shortcut:
    """It serves all tensors that are like the examples, and holds none of those."""
    call = operation.call
    outputs = tuple(call.outputs)

    def launch(tensors: list[Tensor]) -> Any:
        named = dict(zip([*call.tensors, *call.made], tensors + operation.launch(tensors, scalars)))
        for name in call.written:
            KIND.note_write(named[name])
        return _as_result(outputs, [named[name] for name in outputs])

    def differentiate(tensors: list[Tensor]) -> Any:
        return _as_result(outputs, Differentiable.apply(operation, scalars, *tensors))

    if call.written:
        check_writing(call.tensors, examples, call.written)
    if call.written or not examples:
        return launch
    if needs_gradient(examples):
        return differentiate
    plan = operation.bind(examples, scalars)
    return plan.for_one_output(launch) if len(plan.binding.needs) == 1 == len(outputs) else launch


def _key_of_other(value: Any) -> Any:
    return type(value) if isinstance(value, Tensor) else as_key(value)
