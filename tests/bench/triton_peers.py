"""The peers that are written in Triton. As a program, prints the seconds that a matmul's first call takes."""

# Triton reads annotations as its own types, so its kernels have none but those.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import sys
import time
from typing import Any

import torch
import triton
import triton.language as tl

_TILE = 128


@triton.jit
def _increment(x, y, COUNT: tl.constexpr):
    places = tl.arange(0, COUNT)
    tl.store(y + places, tl.load(x + places) + 1)


@triton.jit
def _multiply(a, b, c, size, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, size, 64):
        steps = start + tl.arange(0, 64)
        left = tl.load(a + rows * size + steps[None, :])
        total = tl.dot(left, tl.load(b + steps[:, None] * size + columns), total)
    tl.store(c + rows * size + columns, total.to(tl.bfloat16))


def increment_and_wait(x: Any, y: Any) -> None:
    _increment[(1,)](x, y, x.numel())
    torch.cuda.synchronize()


def _time_first_matmul(device: str, size: int) -> float:
    torch.cuda.set_device(device)
    a, b, c = torch.randn(3, size, size, dtype=torch.bfloat16, device=device)
    torch.cuda.synchronize()
    start = time.perf_counter()
    _multiply[(size // _TILE, size // _TILE)](a, b, c, size, _TILE)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    torch.testing.assert_close(c.float(), a.float() @ b.float(), rtol=0.02, atol=1)
    return seconds


if __name__ == "__main__":
    print(_time_first_matmul(sys.argv[1], int(sys.argv[2])))
