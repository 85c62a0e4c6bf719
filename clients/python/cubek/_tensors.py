"""NumPy arrays and Python values, to and from the protocol's forms."""

from __future__ import annotations

import importlib
import math
import mmap
import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from . import _memfd
from ._errors import Error, invalid_argument

Array = NDArray[Any]
Json = dict[str, Any]

_NUMPY_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
_SHORT_NAMES = {numpy_name: name for name, numpy_name in _NUMPY_NAMES.items()}
_ML_DTYPES_NAMES = ("bf16", "e4m3", "e5m2")
# NumPy takes microseconds to work out a type's name.
_NAMES_OF_TYPES: dict[np.dtype[Any], str] = {
    np.dtype(numpy_name): name for name, numpy_name in _NUMPY_NAMES.items() if name not in _ML_DTYPES_NAMES
}
_PAYLOAD_ALIGNMENT = 64

# A view is sent as it lies unless its storage is this many times its elements; then a copy is cheaper.
_MOST_SPREAD = 2

# From this size on, one copy into a memfd is cheaper than the two through the socket.
_BULK_BYTES = 4 << 20


def type_name(dtype: Any) -> str:
    """The protocol's name for one of its own names, or for a type of NumPy's or PyTorch's."""
    if isinstance(dtype, np.dtype) and dtype in _NAMES_OF_TYPES:
        return _NAMES_OF_TYPES[dtype]
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and (dtype in _NUMPY_NAMES or dtype in _SHORT_NAMES):
        return _SHORT_NAMES.get(dtype, dtype)
    try:
        numpy_name = np.dtype(dtype).name
    except (TypeError, ValueError):
        numpy_name = repr(dtype)
    if numpy_name not in _SHORT_NAMES:
        raise invalid_argument(f"cubekd has no type for {numpy_name}; it has {', '.join(_NUMPY_NAMES)}")
    return _SHORT_NAMES[numpy_name]


def long_type_name(name: str) -> str:
    """The name that NumPy, PyTorch and the array API have for one of the protocol's types."""
    return _NUMPY_NAMES[name]


def is_float_type(name: str) -> bool:
    return "float" in _NUMPY_NAMES[name]


def numpy_type(name: str) -> np.dtype[Any]:
    if name not in _ML_DTYPES_NAMES:
        return np.dtype(_NUMPY_NAMES[name])
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), _NUMPY_NAMES[name])
    except ImportError:
        raise Error(f"NumPy holds {name} only with ml_dtypes: pip install ml_dtypes", "unsupported") from None
    return np.dtype(scalar)


def element_bytes(name: str) -> int:
    return 1 if name in ("bool", "e4m3", "e5m2") else int(name.lstrip("bfiu")) // 8


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(int(length) for length in np.atleast_1d(shape))


def plain(value: Any) -> Any:
    """The value as JSON carries it exactly: NaN, the infinities and integers beyond 2^53 become strings."""
    if hasattr(value, "_resource"):
        raise invalid_argument(
            "a Buffer cannot be part of a list or a setting; make one Buffer with zeros(), and write each "
            "part into it, as in `whole[0] = part`"
        )
    if hasattr(value, "__array__"):
        value = as_array(value).tolist()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range)):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and abs(value) > 2**53:
        return str(value)
    if value is not None and not isinstance(value, (str, int, float)):
        raise invalid_argument(f"a {type(value).__name__} is not an array, a list, a number or a string")
    return value


class _SharedMemory(mmap.mmap):
    descriptor: int
    address: int


def shared_array(shape: int | Sequence[int], dtype: Any = "f32") -> Array:
    """An array of zeros in memory that the daemon maps, so that it never passes through the socket.

    The daemon reads it when the request runs: leave it unchanged until the result is in.
    """
    element_type, lengths = numpy_type(type_name(dtype)), as_shape(shape)
    size = max(math.prod(lengths) * element_type.itemsize, 1)
    descriptor = _memfd.create()
    try:
        os.ftruncate(descriptor, size)
        _memfd.seal(descriptor)
        memory = _SharedMemory(descriptor, size)
    except BaseException:
        os.close(descriptor)
        raise
    weakref.finalize(memory, os.close, descriptor)
    array: Array = np.ndarray(lengths, element_type, memory)
    memory.descriptor, memory.address = descriptor, array.ctypes.data
    return array


def _shared_memory_of(array: Array) -> _SharedMemory | None:
    owner: Any = array
    while owner is not None and not isinstance(owner, _SharedMemory):
        owner = getattr(owner, "base", None)
    return owner


def is_shared(value: Any) -> bool:
    return isinstance(value, np.ndarray) and _shared_memory_of(value) is not None


def _from_torch(tensor: Any, torch: Any) -> Array:
    if tensor.device.type != "cpu":
        raise invalid_argument(
            f"this tensor is on {tensor.device}, which the daemon cannot read; pass its cpu()"
        )
    name = type_name(tensor.dtype)
    # PyTorch gives NumPy no bf16 and no 8-bit floats, so every type crosses as its bits.
    bits = tensor.detach().view(getattr(torch, f"int{8 * element_bytes(name)}"))
    return np.asarray(bits.numpy().view(numpy_type(name)))


def as_array(value: Any) -> Array:
    """An array over the value's own memory, where it has any."""
    if hasattr(value, "mask") and np.ma.isMaskedArray(value):
        raise invalid_argument("a masked array would lose its mask; pass its filled() values")
    torch = sys.modules.get("torch")  # there is no tensor unless the program has imported it
    try:
        return (
            _from_torch(value, torch)
            if isinstance(value, getattr(torch, "Tensor", ()))
            else np.asarray(value)
        )
    except Error:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        raise invalid_argument(f"this {type(value).__name__} cannot become an array: {error}") from None


def as_writable_array(value: Any) -> Array:
    array = as_array(value)
    is_own_memory = array is value or not array.size or np.may_share_memory(array, as_array(value))
    if not array.flags.writeable or not is_own_memory:
        raise invalid_argument("an output is written in place, and this array is read-only; pass a copy")
    return array


def _addressable(array: Array) -> Array:
    is_addressable = array.dtype.isnative and array.flags.aligned
    return array if is_addressable else np.array(array, array.dtype.newbyteorder("="))


def _span(array: Array) -> int:
    """The elements of storage from the array's lowest to its highest."""
    reach = sum((length - 1) * abs(stride) for length, stride in zip(array.shape, array.strides))
    return reach // array.itemsize + 1


def _describe(array: Array) -> Json:
    form: Json = {"dtype": type_name(array.dtype), "shape": array.shape}
    if not array.flags.c_contiguous:
        form["strides"] = [stride // array.itemsize for stride in array.strides]
    return form


class Attachments:
    """What travels beside one request's line: raw bytes, and descriptors of shared memory."""

    def __init__(self, *, copies_bulk: bool = False) -> None:
        """`copies_bulk` sends large arrays as copies in memfds. Outputs would be left in the copy."""
        self._copies_bulk = copies_bulk
        self.parts: list[memoryview] = []
        self.size = 0
        self.descriptors: list[int] = []

    def add(self, value: Any, *, shape_only: bool = False) -> Json:
        """The form of an array. The daemon gets its strides, so a transpose or a broadcast is not copied."""
        array = _addressable(as_array(value))
        memory = _shared_memory_of(array)
        if memory is None and not array.flags.c_contiguous and _span(array) > _MOST_SPREAD * array.size:
            array = array.copy(order="K")
        form = _describe(array)
        backward = [(length - 1) * stride for length, stride in zip(array.shape, array.strides) if stride < 0]
        if array.size and backward:
            form["offset"] = -sum(backward) // array.itemsize
        if shape_only:
            return form
        if memory is not None and array.size:
            form["offset"] = (array.ctypes.data - memory.address) // array.itemsize
            form["fd"] = len(self.descriptors)
            self.descriptors.append(memory.descriptor)
        elif self._copies_bulk and _span(array) * array.itemsize >= _BULK_BYTES and array.size:
            form["fd"] = self._add_copy(_storage(array))
        else:
            form["bytes"] = self._add_bytes(_storage(array))
        return form

    def _add_copy(self, data: memoryview) -> int:
        descriptor = _memfd.create()
        weakref.finalize(self, os.close, descriptor)
        while data:
            data = data[os.write(descriptor, data) :]
        _memfd.seal(descriptor)
        self.descriptors.append(descriptor)
        return len(self.descriptors) - 1

    def _add_bytes(self, data: memoryview) -> tuple[int, int]:
        padding = -self.size % _PAYLOAD_ALIGNMENT
        self.parts += [memoryview(bytes(padding)), data]
        self.size += padding + len(data)
        return self.size - len(data), len(data)


def _storage(array: Array) -> memoryview:
    """The bytes from the array's lowest element to its highest."""
    if not array.flags.c_contiguous:
        forward = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
        array = as_strided(forward.view(f"u{array.itemsize}"), (_span(array),), (array.itemsize,))
    return array.reshape(-1).view(np.uint8).data


def decode(form: Json, payload: Array) -> Array:
    start, length = form["bytes"]
    array = payload[start : start + length].view(numpy_type(form["dtype"])).reshape(form["shape"])
    return array if array.flags.aligned else array.copy()
