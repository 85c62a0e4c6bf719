"""cubekd's kernels as PyTorch operations: on the tensors' own memory and stream, with autograd.

>>> o = cubek.torch.attention(q=q, k=k, v=v, mask="j <= i")
>>> o.sum().backward()

Each library kernel is an attribute, and `kernel` takes a description of your own.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._calls import Source
from .._native import describe, library_kernels
from .._signature import read_kernel
from ._kernel import Kernel

# These exist from the start, since torch.compile cannot trace the making of one.
_LIBRARY = {name: Kernel(Source(name)) for name in library_kernels()}
globals().update(_LIBRARY)

__all__ = ["Kernel", "describe", "kernel"]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Kernel: ...


def kernel(source: str | os.PathLike[str] | Mapping[str, Any]) -> Kernel:
    """A library kernel by name, a description, or the description in a file."""
    if isinstance(source, str) and source in _LIBRARY:
        return _LIBRARY[source]
    return Kernel(Source(read_kernel(source)))
