"""The contest of the library's fp8 product with block scales."""

from __future__ import annotations

import dataclasses

from . import products
from .rig import Rig
from .rows import Contest


def scaled_matmul(rig: Rig, size: int) -> Contest:
    """It has the operands and the peers of the user's kernel that does the same."""
    contest = products.fp8_in_blocks(rig, size)
    given = contest.arguments
    arguments = {"a": given["a"], "b": given["b"].T, "a_scales": given["sa"], "b_scales": given["sb"].T}
    return dataclasses.replace(contest, kernel="scaled_matmul", arguments=arguments)
