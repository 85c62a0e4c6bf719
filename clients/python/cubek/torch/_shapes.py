"""A call's outputs, for tensors that have no memory and may have symbolic sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._dlpack import HOST, Layout, dense_strides
from .._errors import Error, invalid_argument, naming
from .._native import Request
from .._tensors import type_name
from ._operation import KIND, Operation

# For a size that depends on data. It is not 0 or 1, since those may broadcast.
_UNKNOWN_SIZE = 2

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "cdiv": lambda count, divisor: -(-count // divisor),
    "min": torch.sym_min,
    "max": torch.sym_max,
}
_DIVISIONS = ("floor_divide", "modulo", "cdiv")


def _example(number: Any) -> Any:
    """The value that is being traced with. Asking for it does not tie the graph to it."""
    if not isinstance(number, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return number
    return _UNKNOWN_SIZE if number.node.hint is None else number.node.hint


def example_request(operation: Operation, tensors: Sequence[Tensor], scalars: Sequence[Any]) -> Request:
    """The call on row-major tensors of the traced sizes, which have no memory."""
    layouts = []
    for name, tensor in zip(operation.call.tensors, tensors):
        if tensor.device != tensors[0].device:
            first = operation.call.tensors[0]
            raise invalid_argument(f"'{name}' is on {tensor.device}, but '{first}' is on {tensors[0].device}")
        shape = tuple(_example(size) for size in tensor.shape)
        try:
            place = HOST if tensor.device.type == "meta" else KIND.place(tensor)
            layouts.append(Layout(type_name(tensor.dtype), shape, dense_strides(shape), place))
        except Error as error:
            raise naming(name, error) from None
    wanted = None if tensors else operation.place_without_tensors()
    return operation.call.request(layouts, [0] * len(layouts), [_example(each) for each in scalars], wanted)


def _evaluate(formula: Any, arguments: dict[str, Any]) -> Any:
    """cubek_local.h has the forms."""
    if isinstance(formula, int):
        return formula
    form, *items = formula
    if form == "size":
        return arguments[items[0]].shape[items[1]]
    if form == "scalar":
        return torch.sym_int(arguments[items[0]])
    if form == "example":
        # This size has no formula, so the graph must serve only the sizes that it was traced with.
        for value in arguments.values():
            for number in value.shape if isinstance(value, Tensor) else [value]:
                torch._check(number == _example(number))
        return items[0]
    left, right = (_evaluate(item, arguments) for item in items)
    return 0 if form in _DIVISIONS and right == 0 else _OPERATIONS[form](left, right)


def empty_outputs(operation: Operation, tensors: Sequence[Tensor], scalars: Sequence[Any]) -> list[Tensor]:
    """Like those that the call would make. A call that is wrong in another way fails when it is launched."""
    call = operation.call
    request = example_request(operation, tensors, scalars)
    forms = {form["name"]: form for form in operation.launcher().output_formulas(request)}
    arguments = dict(zip([*call.tensors, *call.scalars], [*tensors, *scalars]))
    device = tensors[0].device if tensors else KIND.device_of_place(operation.place_without_tensors())
    shapes = {name: [_evaluate(size, arguments) for size in forms[name]["shape"]] for name in call.made}
    return [
        torch.empty(shapes[name], dtype=KIND.dtype(forms[name]["dtype"]), device=device) for name in call.made
    ]
