"""Client of cubekd, the daemon that compiles and runs GPU kernels.

>>> o = cubek.connect().attention(q=q, k=k, v=v, mask="j <= i")
"""

import importlib
from typing import TYPE_CHECKING

from ._errors import ConnectionFailed, DeviceLost, Error, InvalidArgument, InvalidKernel, NotFound, TimedOut

if TYPE_CHECKING:
    from ._buffer import Buffer
    from ._channel import Pending
    from ._connection import Connection, connect
    from ._kernel import Kernel, Launch, Result, Shown
    from ._local import Local, LocalKernel, local
    from ._recording import Recording
    from ._tensors import shared_array

__all__ = [
    "Buffer",
    "Connection",
    "ConnectionFailed",
    "DeviceLost",
    "Error",
    "InvalidArgument",
    "InvalidKernel",
    "Kernel",
    "Launch",
    "Local",
    "LocalKernel",
    "NotFound",
    "Pending",
    "Recording",
    "Result",
    "Shown",
    "TimedOut",
    "connect",
    "local",
    "shared_array",
]

# Tracebacks then name the classes as users do.
for _class in (ConnectionFailed, DeviceLost, Error, InvalidArgument, InvalidKernel, NotFound, TimedOut):
    _class.__module__ = __name__

# These are imported at their first use, so that the console scripts start without loading NumPy.
_MODULES = {
    "Buffer": "._buffer",
    "Connection": "._connection",
    "Kernel": "._kernel",
    "Launch": "._kernel",
    "Local": "._local",
    "LocalKernel": "._local",
    "Pending": "._channel",
    "Recording": "._recording",
    "Result": "._kernel",
    "Shown": "._kernel",
    "connect": "._connection",
    "local": "._local",
    "shared_array": "._tensors",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'cubek' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(_MODULES[name], __name__), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
