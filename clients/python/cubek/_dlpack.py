"""DLPack's structures, and what they say of an array."""

from __future__ import annotations

import ctypes
import math
from typing import Any, NamedTuple

from ._errors import invalid_argument

# A kind of device, and which one of that kind.
Place = tuple[int, int]

CPU, CUDA, ROCM = 1, 2, 10
HOST: Place = (CPU, 0)

# Pinned memory is the CPU's, and managed memory its GPU's.
_PINNED_KINDS = (3, 11)
_MANAGED_KIND = 13

# Each type's code and bits.
TYPES = {
    "bool": (6, 8),
    **{f"i{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"f{bits}": (2, bits) for bits in (16, 32, 64)},
    "bf16": (4, 16),
    "e4m3": (10, 8),
    "e5m2": (12, 8),
}
_TYPE_NAMES = {code_and_bits: name for name, code_and_bits in TYPES.items()}
_READ_ONLY_FLAG = 1


class Layout(NamedTuple):
    """All of an array but its address. Strides count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    place: Place
    is_read_only: bool = False


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_place(kind: int, number: int) -> Place:
    if kind == CPU or kind in _PINNED_KINDS:
        return HOST
    return (CUDA if kind == _MANAGED_KIND else int(kind), number)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))


def to_tensor(layout: Layout, address: int) -> DLTensor:
    lengths = ctypes.c_int64 * len(layout.shape)
    form = (len(layout.shape), *TYPES[layout.dtype], 1, lengths(*layout.shape), lengths(*layout.strides))
    return DLTensor(address, *layout.place, *form)


def from_tensor(tensor: DLTensor, *, is_read_only: bool = False) -> Layout:
    dtype = _TYPE_NAMES.get((tensor.code, tensor.bits))
    if dtype is None or tensor.lanes != 1:
        raise invalid_argument(f"cubekd has no type for DLPack's code {tensor.code} of {tensor.bits} bits")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else dense_strides(shape)
    return Layout(dtype, shape, strides, as_place(tensor.device_type, tensor.device_id), is_read_only)


def read_capsule(capsule: Any) -> tuple[Layout, int]:
    """The layout and address. The capsule is not consumed, so the memory is valid for as long as it lives."""
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        tensor, flags = DLTensor.from_address(pointer), 0
    else:
        versioned = _VersionedTensor.from_address(pointer)
        if name != b"dltensor_versioned" or versioned.major != 1:
            raise invalid_argument("its __dlpack__ gave no tensor of DLPack 0 or 1")
        tensor, flags = versioned.tensor, versioned.flags
    layout = from_tensor(tensor, is_read_only=bool(flags & _READ_ONLY_FLAG))
    return layout, (tensor.data or 0) + tensor.byte_offset
