"""Checks cubek.torch on one device: `python on_device.py cuda:0`. It needs no test runner.

The checks of streams and graphs run only on a GPU. The wheel holds this file, for deploy/qualify.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import cubek.torch
import torch
from torch.nn import functional
from torch.testing import assert_close

# Tens of milliseconds, in which work on any other stream would overtake it.
_DELAY_CYCLES = 100_000_000


class Subject:
    """`device` is cubekd's id. A simulator takes tensors on the CPU."""

    def __init__(self, device: str) -> None:
        kind, _, number = device.partition(":")
        self.has_gpu = kind in ("cuda", "hip")
        self.place = torch.device("cuda", int(number)) if self.has_gpu else torch.device("cpu")
        self._attention = cubek.torch.attention.using(device=device)

    def operands(self) -> list[torch.Tensor]:
        """q, k, v, and the gradient of the output."""
        return [torch.randn(1, 2, 80, 32, device=self.place) for _ in range(4)]

    def ours(self, *operands: torch.Tensor) -> list[torch.Tensor]:
        return _both_passes(lambda q, k, v: self._attention(q=q, k=k, v=v, mask="j <= i"), *operands)


def _both_passes(attend: Callable[..., Any], *operands: torch.Tensor) -> list[torch.Tensor]:
    leaves = [operand.detach().requires_grad_() for operand in operands[:3]]
    output = attend(*leaves)
    return [output.detach(), *torch.autograd.grad(output, leaves, operands[3])]


def _assert_right(results: list[torch.Tensor], operands: list[torch.Tensor]) -> None:
    exact = _both_passes(
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True),
        *(operand.cpu().double() for operand in operands),
    )
    assert_close([result.cpu().double() for result in results], exact, rtol=1e-4, atol=1e-4)


def check_both_passes(subject: Subject) -> None:
    operands = subject.operands()
    results = subject.ours(*operands)
    assert all(result.device == subject.place for result in results)
    _assert_right(results, operands)


def check_a_side_stream(subject: Subject) -> None:
    """The operands get their values late, so a launch on another stream would read zeros."""
    operands = subject.operands()
    late = [torch.zeros_like(operand) for operand in operands]
    subject.ours(*late)
    torch.cuda.synchronize()
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        torch.cuda._sleep(_DELAY_CYCLES)
        for target, operand in zip(late, operands):
            target.copy_(operand)
        results = subject.ours(*late)
    assert not side.query(), "a launch waited for its stream"
    side.synchronize()
    _assert_right(results, operands)


def check_a_captured_graph(subject: Subject) -> None:
    """Each replay must read what the operands hold by then."""
    operands = subject.operands()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        subject.ours(*operands)
    side.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = subject.ours(*operands)
    for _ in range(2):
        for operand in operands:
            operand.normal_()
        graph.replay()
        _assert_right(results, operands)


def check_device(device: str) -> list[str]:
    """Gives the names of the checks that it made."""
    subject = Subject(device)
    checks = [check_both_passes]
    if subject.has_gpu:
        torch.cuda.set_device(subject.place)
        checks += [check_a_side_stream, check_a_captured_graph]
    for check in checks:
        torch.manual_seed(0)
        check(subject)
    return [check.__name__ for check in checks]


if __name__ == "__main__":
    print(*(f"{name}: passed" for name in check_device(sys.argv[1])), sep="\n")
