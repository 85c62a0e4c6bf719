"""Autograd, and the operators that stand for a launch wherever PyTorch traces or intercepts one.

Each takes an Operation's text, its tensors and its scalars.

- `cubek::launch` gives the outputs, all of which are new.
- `cubek::launch_into` writes the outputs that it is given, and makes none, since torch.compile cannot take an
  operator that does both. `cubek::zeros` makes the others for it.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._errors import invalid_argument
from ._derivatives import find_derivative
from ._operation import KIND, PLAIN_TENSORS, Operation, find_operation, operation_of
from ._shapes import empty_outputs

_count_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing


def is_watched() -> bool:
    """Whether something of PyTorch's has to see each operation. The cheap case is that nothing does."""
    return bool(_count_modes() or _is_jit_tracing() or forward_ad._current_level >= 0)


def is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in PLAIN_TENSORS
        and torch._C._has_storage(tensor)
        and not (tensor.is_meta or tensor.is_neg() or torch._is_functional_tensor(tensor))
    )


def _run(operation: Operation, tensors: Sequence[Tensor], scalars: Sequence[Any]) -> list[Tensor]:
    if is_watched() or not all(map(is_plain, tensors)):
        return list(torch.ops.cubek.launch.default(operation.text, list(tensors), list(scalars)))
    return operation.launch(tensors, scalars)


class _Undifferentiable(torch.autograd.Function):
    """Passes gradients on, and refuses to be differentiated. Without it they would count as constants."""

    @staticmethod
    def forward(ctx: Any, gradients: list[Tensor], *_sources: Tensor) -> tuple[Tensor, ...]:
        return tuple(gradients)

    @staticmethod
    def backward(ctx: Any, *_gradients: Tensor) -> Any:
        raise NotImplementedError("a cubek kernel has a gradient, but that gradient has none")


class Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, operation: Operation, scalars: tuple[Any, ...], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        derivative = find_derivative(operation, tensors, scalars, ctx.needs_input_grad[2:])
        results = _run(derivative.forward, tensors, scalars)
        count = len(derivative.are_floats)
        ctx.derivative, ctx.scalars = derivative, scalars
        ctx.save_for_backward(*tensors, *results[count:])
        return tuple(results[:count])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        are_wanted, kept = ctx.needs_input_grad[2:], ctx.saved_tensors
        given = [gradient for gradient, is_float in zip(gradients, ctx.derivative.are_floats) if is_float]
        tensors = [*kept[: len(are_wanted)], *given, *kept[len(are_wanted) :]]
        with torch.no_grad():
            results = _run(ctx.derivative.backward, tensors, ctx.scalars)
        if torch.is_grad_enabled():
            results = _Undifferentiable.apply(results, *tensors)
        wanted = iter(results)
        return (None, None, *[next(wanted) if is_wanted else None for is_wanted in are_wanted])


def needs_gradient(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def check_writing(names: Sequence[str], tensors: Sequence[Tensor], written: Sequence[str]) -> None:
    """Autograd cannot follow a write in place, so no tensor of such a call may need it to."""
    for name, tensor in zip(names, tensors):
        if tensor.requires_grad and torch.is_grad_enabled():
            cause = "it is written in place" if name in written else f"'{written[0]}' is written in place"
            raise invalid_argument(
                f"'{name}' needs a gradient, and {cause}; leave the output out, or call under torch.no_grad()"
            )


def _refuse_tangents(tensors: Sequence[Tensor]) -> None:
    if forward_ad._current_level >= 0 and any(
        forward_ad.unpack_dual(each).tangent is not None for each in tensors
    ):
        raise NotImplementedError("a cubek kernel has a gradient, but no forward-mode derivative")


def _launch(text: str, tensors: list[Tensor], scalars: list[Any]) -> list[Tensor]:
    return find_operation(text).launch(tensors, scalars)


def _launch_with_autograd(text: str, tensors: list[Tensor], scalars: list[Any]) -> list[Tensor]:
    _refuse_tangents(tensors)
    if needs_gradient(tensors):
        return list(Differentiable.apply(find_operation(text), tuple(scalars), *tensors))
    with torch._C._AutoDispatchBelowAutograd():
        return list(torch.ops.cubek.launch.default(text, tensors, scalars))


def _empty_outputs(text: str, tensors: list[Tensor], scalars: list[Any]) -> list[Tensor]:
    return empty_outputs(find_operation(text), tensors, scalars)


def _zeros(text: str, tensors: list[Tensor], scalars: list[Any]) -> list[Tensor]:
    return [output.zero_() for output in _empty_outputs(text, tensors, scalars)]


@functools.cache
def _given_every_output(text: str) -> Operation:
    call = find_operation(text).call
    inputs = [name for name in call.tensors if name not in call.written]
    return operation_of(dataclasses.replace(call, tensors=[*inputs, *call.outputs], written=call.outputs))


def _launch_into(text: str, inputs: list[Tensor], outputs: list[Tensor], scalars: list[Any]) -> None:
    _given_every_output(text).launch([*inputs, *outputs], scalars)


def _launch_into_with_autograd(
    text: str, inputs: list[Tensor], outputs: list[Tensor], scalars: list[Any]
) -> None:
    _refuse_tangents([*inputs, *outputs])
    check_writing(
        _given_every_output(text).call.tensors, [*inputs, *outputs], find_operation(text).call.written
    )
    for output in outputs:
        KIND.note_write(output)
    with torch._C._AutoDispatchBelowAutograd():
        torch.ops.cubek.launch_into.default(text, inputs, outputs, scalars)


def _register(name: str, schema: str, real: Any, fake: Any, with_autograd: Any) -> None:
    # A kernel takes any strides, so a compiler need copy nothing to suit it.
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout)
    torch.library.define(f"cubek::{name}", schema, tags=tags)
    torch.library.impl(f"cubek::{name}", "CompositeExplicitAutograd", real)
    torch.library.impl(f"cubek::{name}", "Autograd", with_autograd)
    torch.library.register_fake(f"cubek::{name}", fake)


_MAKING = "(str call, Tensor[] tensors, Scalar[] scalars) -> Tensor[]"
_WRITING = "(str call, Tensor[] inputs, Tensor(a!)[] outputs, Scalar[] scalars) -> ()"
_register("launch", _MAKING, _launch, _empty_outputs, _launch_with_autograd)
_register("zeros", _MAKING, _zeros, _empty_outputs, torch.library.fallthrough_kernel)
_register("launch_into", _WRITING, _launch_into, lambda *_: None, _launch_into_with_autograd)
