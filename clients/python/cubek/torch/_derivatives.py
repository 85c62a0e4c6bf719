"""The pair of kernels by which autograd differentiates a call."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .._errors import InvalidKernel
from ._operation import Operation, operation_of
from ._shapes import empty_outputs, example_request


class Derivative(NamedTuple):
    """`forward` makes the call's outputs, and then the values that it saves. `backward` takes the call's
    tensors, the gradients of the outputs that are floats, and those values."""

    forward: Operation
    backward: Operation
    are_floats: list[bool]


_derivatives: dict[tuple[Any, ...], Derivative] = {}


def _backward(operation: Operation, of: list[str], floats: list[str], saved: list[str]) -> Operation:
    call = operation.call
    kernel = {"gradient": json.loads(call.kernel), "of": of} | ({"saved": saved} if saved else {})
    return operation_of(
        dataclasses.replace(
            call,
            kernel=json.dumps(kernel),
            # The forward's schedule is for the forward's passes, and d_NAME says that an output is there.
            params={key: value for key, value in call.params.items() if key in ("types", "comptime")},
            tensors=[*call.tensors, *(f"d_{name}" for name in floats), *_saved_names(saved)],
            outputs=[f"d_{name}" for name in of],
        )
    )


def _forward(operation: Operation, of: list[str], saved: list[str]) -> Operation:
    if not saved:
        return operation
    call = operation.call
    kernel = {"forward": json.loads(call.kernel), "of": of, "saved": saved}
    outputs = [*call.outputs, *_saved_names(saved)]
    return operation_of(dataclasses.replace(call, kernel=json.dumps(kernel), outputs=outputs))


def _saved_names(saved: list[str]) -> list[str]:
    return [f"saved_{number}" for number in range(len(saved))]


def _derive(
    operation: Operation, tensors: Sequence[Tensor], scalars: Sequence[Any], of: list[str]
) -> Derivative:
    outputs = empty_outputs(operation, tensors, scalars)
    are_floats = [output.is_floating_point() for output in outputs]
    floats = [name for name, is_float in zip(operation.call.outputs, are_floats) if is_float]
    unsaved = _backward(operation, of, floats, [])
    examples = [*tensors, *(output for output in outputs if output.is_floating_point())]
    try:
        saved = operation.launcher().report(example_request(unsaved, examples, scalars)).get("saved", [])
    except InvalidKernel:
        saved = []  # as with PyTorch's own operations, only a backward pass that gets here is refused
    return Derivative(_forward(operation, of, saved), _backward(operation, of, floats, saved), are_floats)


def find_derivative(
    operation: Operation, tensors: Sequence[Tensor], scalars: Sequence[Any], are_wanted: tuple[bool, ...]
) -> Derivative:
    key = (operation, are_wanted, *[(tensor.dtype, tensor.device) for tensor in tensors])
    if key not in _derivatives:
        of = [name for name, is_wanted in zip(operation.call.tensors, are_wanted) if is_wanted]
        _derivatives[key] = _derive(operation, tensors, scalars, of)
    return _derivatives[key]
