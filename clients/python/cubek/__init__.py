"""Client of cubekd, the daemon that compiles and runs GPU kernels.

>>> o = cubek.connect().attention(q=q, k=k, v=v, mask="j <= i")
"""

from ._buffer import Buffer
from ._channel import Pending
from ._connection import Connection, connect
from ._errors import ConnectionFailed, DeviceLost, Error, InvalidArgument, InvalidKernel, NotFound
from ._kernel import Kernel, Launch, Result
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
    "NotFound",
    "Pending",
    "Recording",
    "Result",
    "connect",
    "shared_array",
]

# Tracebacks then name the classes as users do.
for _class in (ConnectionFailed, DeviceLost, Error, InvalidArgument, InvalidKernel, NotFound):
    _class.__module__ = __name__
