"""The kinds of array that a launch in this process takes and makes. None of this copies an element."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import _dlpack
from ._dlpack import CUDA, HOST, ROCM, Layout, Place
from ._errors import invalid_argument
from ._tensors import long_type_name, numpy_type, type_name

# DLPack has its own number for CUDA's default stream.
_CUDA_DEFAULT_STREAM = 1


class Exposed(NamedTuple):
    """An array's memory, which stays valid for as long as `owner` lives."""

    layout: Layout
    address: int
    owner: Any


class Kind(Protocol):
    def place(self, array: Any) -> Place: ...

    def stream(self, place: Place) -> int | None:
        """The stream on which the library works now, or None if there is no way to ask it."""

    def expose(self, array: Any, stream: int | None) -> Exposed:
        """Work that is then queued on the stream sees the array's elements."""

    def make(self, layout: Layout, like: Any) -> Any:
        """A row-major array that holds anything."""

    def note_write(self, array: Any) -> None: ...


class NumPyKind:
    """NumPy's own __dlpack__ refuses the types of ml_dtypes, and before version 2.1 read-only arrays."""

    def place(self, array: Any) -> Place:
        return HOST

    def stream(self, place: Place) -> int | None:
        return 0

    def expose(self, array: Any, stream: int | None) -> Exposed:
        if hasattr(array, "mask") and np.ma.isMaskedArray(array):
            raise invalid_argument("a masked array would lose its mask; pass its filled() values")
        dtype = type_name(array.dtype)
        if not array.dtype.isnative or not array.flags.aligned:
            raise invalid_argument("its elements are unaligned, or in another byte order; pass a plain copy")
        address, is_read_only = array.__array_interface__["data"]
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return Exposed(Layout(dtype, array.shape, strides, HOST, is_read_only), address, array)

    def make(self, layout: Layout, like: Any) -> Any:
        return np.empty(layout.shape, numpy_type(layout.dtype))

    def note_write(self, array: Any) -> None:
        pass


class TorchKind:
    """PyTorch's own __dlpack__ costs more than a small launch, and refuses a tensor that needs a gradient."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._gpu_kind = ROCM if torch.version.hip else CUDA

    def place_of_device(self, device: Any) -> Place:
        if device.type == "cpu":
            return HOST
        if device.type != "cuda":
            raise invalid_argument(f"it is on {device}; kernels run on the CPU and on CUDA and ROCm GPUs")
        return (self._gpu_kind, self._torch.cuda.current_device() if device.index is None else device.index)

    def device_of_place(self, place: Place) -> Any:
        return self._torch.device("cpu") if place == HOST else self._torch.device("cuda", place[1])

    def dtype(self, name: str) -> Any:
        return getattr(self._torch, long_type_name(name))

    def place(self, array: Any) -> Place:
        return self.place_of_device(array.device)

    def stream(self, place: Place) -> int | None:
        return 0 if place == HOST else int(self._torch._C._cuda_getCurrentRawStream(place[1]))

    def expose(self, array: Any, stream: int | None) -> Exposed:
        if array.layout != self._torch.strided or array.is_nested:
            raise invalid_argument("it is sparse or nested, and a kernel takes tensors with strides")
        layout = Layout(type_name(array.dtype), tuple(array.shape), array.stride(), self.place(array))
        if array.is_neg():
            raise invalid_argument("its elements are yet to be negated; pass its resolve_neg()")
        try:
            return Exposed(layout, array.data_ptr(), array)
        except RuntimeError as error:
            raise invalid_argument(f"it has no memory of its own: {error}") from None

    def make(self, layout: Layout, like: Any) -> Any:
        return self._torch.empty(
            layout.shape, dtype=self.dtype(layout.dtype), device=self.device_of_place(layout.place)
        )

    def note_write(self, array: Any) -> None:
        if not array.is_inference():
            self._torch.autograd.graph.increment_version(array)


class DLPackKind:
    """Any other array, such as CuPy's or JAX's. Its own library makes the outputs, or else NumPy does."""

    def __init__(self, package: Any) -> None:
        self._package = package

    def place(self, array: Any) -> Place:
        return _dlpack.as_place(*array.__dlpack_device__())

    def stream(self, place: Place) -> int | None:
        if place == HOST:
            return 0
        find_stream = getattr(getattr(self._package, "cuda", None), "get_current_stream", None)
        return int(find_stream(place[1]).ptr) if find_stream else None

    def expose(self, array: Any, stream: int | None) -> Exposed:
        kind, _ = self.place(array)
        wanted = {CUDA: stream or _CUDA_DEFAULT_STREAM, ROCM: stream or 0}.get(kind)
        try:
            try:
                capsule = array.__dlpack__(stream=wanted, max_version=(1, 1), copy=False)
            except TypeError:  # it is from before DLPack 1.0
                capsule = array.__dlpack__(stream=wanted)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise invalid_argument(f"its __dlpack__ failed: {error}") from None
        return Exposed(*_dlpack.read_capsule(capsule), capsule)

    def make(self, layout: Layout, like: Any) -> Any:
        name = long_type_name(layout.dtype)
        if hasattr(like, "__array_namespace__"):
            namespace = like.__array_namespace__()
            dtype = getattr(namespace, name, None) or numpy_type(layout.dtype)
            return namespace.empty(layout.shape, dtype=dtype, device=getattr(like, "device", None))
        if hasattr(self._package, "empty_like"):
            with like.device:  # as CuPy has it
                return self._package.empty(layout.shape, numpy_type(layout.dtype))
        if layout.place != HOST:
            raise invalid_argument(f"there is no known way to make a {type(like).__name__}; give the outputs")
        return np.empty(layout.shape, numpy_type(layout.dtype))

    def note_write(self, array: Any) -> None:
        pass


@functools.cache
def _kind_of_class(array_class: type) -> Kind | None:
    torch = sys.modules.get("torch")  # there is no tensor unless the program has imported it
    if issubclass(array_class, np.ndarray):
        return NumPyKind()
    if issubclass(array_class, getattr(torch, "Tensor", ())):
        return TorchKind(torch)
    if hasattr(array_class, "__dlpack__") and not issubclass(array_class, np.generic):
        return DLPackKind(sys.modules.get(array_class.__module__.partition(".")[0]))
    return None


def kind_of(value: object) -> Kind | None:
    """None for what is not an array."""
    value_class: type = type(value)
    return _kind_of_class(value_class)
