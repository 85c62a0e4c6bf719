"""A call, launched directly on real tensors."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._arrays import TorchKind
from .._calls import Call, as_key, named_place, remember
from .._dlpack import HOST, Layout, Place
from .._errors import Error, naming
from .._native import Binding, Launcher, find_launcher, generator

KIND = TorchKind(torch)

# Any other class may stand for memory that is not there, or want to see the call, so it takes the dispatcher.
PLAIN_TENSORS = frozenset([Tensor, torch.nn.Parameter])


@functools.cache
def _openmp_team() -> int | None:
    """PyTorch's threads spin after each operation, and would keep threads of our own from the cores."""
    if not torch.backends.openmp.is_available():
        return None
    return ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value


def _allocator(layout: Layout) -> Callable[[], Tensor]:
    dtype = KIND.dtype(layout.dtype)
    if layout.place == HOST:
        # Inductor's code calls this too. It costs a third of torch.empty, which takes the dispatcher.
        return functools.partial(
            torch._C._dynamo.guards._empty_strided_cpu, layout.shape, layout.strides, dtype
        )
    device = KIND.device_of_place(layout.place)
    return functools.partial(torch.empty_strided, layout.shape, layout.strides, dtype=dtype, device=device)


class Plan:
    """A binding, with PyTorch's ways to make what it needs."""

    def __init__(self, call: Call, binding: Binding, place: Place) -> None:
        self.binding = binding
        self._gpu = None if place == HOST else place[1]
        self._allocators = [_allocator(layout) for layout in binding.needs.values()]
        self._order = [list(binding.needs).index(name) for name in call.made]

    def launch(self, addresses: list[int]) -> list[Tensor]:
        """Takes the arguments' addresses, and gives the outputs that the call makes.

        The scratch is freed at once. PyTorch gives it out again only for later work on the same stream.
        """
        made = []
        for allocate in self._allocators:
            made.append(allocate())
            addresses.append(made[-1].data_ptr())
        stream = None if self._gpu is None else torch._C._cuda_getCurrentRawStream(self._gpu)
        self.binding.launch(addresses, stream)
        return [made[place] for place in self._order]

    def for_one_output(self, otherwise: Callable[[list[Tensor]], Tensor]) -> Callable[[list[Tensor]], Tensor]:
        """The same in the fewest steps, for a call that needs one output made and no scratch.

        `otherwise` gets the tensors of a launch that fails, as one does whose alignment has changed.
        """
        (allocate,) = self._allocators
        launch, handle, error = self.binding.bare_launch()
        gpu, address_of = self._gpu, Tensor.data_ptr

        def run(tensors: list[Tensor]) -> Tensor:
            output = allocate()
            addresses = self.binding.pack(*map(address_of, tensors), address_of(output))
            stream = None if gpu is None else ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(gpu))
            return output if launch(handle, addresses, stream, error) else otherwise(tensors)

        return run


class Operation:
    """`text` says all of the call, so a graph that holds it serves in another process too."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.call = Call(**json.loads(text)["call"])
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def launcher(self) -> Launcher:
        return find_launcher(None, self.call.simulated, torch.get_num_threads(), None, _openmp_team())

    def named_place(self) -> Place | None:
        """PyTorch calls an AMD GPU "cuda" too, and lets the number be left out."""
        device = self.call.device
        if device is not None and device.partition(":")[0] == "cuda":
            return KIND.place_of_device(torch.device(device))
        return named_place(device)

    def place_without_tensors(self) -> Place:
        return self.named_place() or KIND.place_of_device(torch.get_default_device())

    def bind(self, tensors: Sequence[Tensor], scalars: Sequence[Any]) -> Plan:
        exposed = []
        for name, tensor in zip(self.call.tensors, tensors):
            try:
                exposed.append(KIND.expose(tensor, None))
            except Error as error:
                raise naming(name, error) from None
        layouts = [each.layout for each in exposed]
        wanted = self.named_place() if tensors else self.place_without_tensors()
        request = self.call.request(layouts, [each.address for each in exposed], scalars, wanted)
        return Plan(self.call, self.launcher().bind(request), wanted or layouts[0].place)

    def launch(self, tensors: Sequence[Tensor], scalars: Sequence[Any]) -> list[Tensor]:
        """Gives the outputs that the call makes. It knows nothing of autograd."""
        key: list[Any] = [torch.get_num_threads(), *map(as_key, scalars)]
        addresses = []
        try:
            for tensor in tensors:
                addresses.append(tensor.data_ptr())
                key += (
                    tensor.dtype,
                    tensor.shape,
                    tensor.stride(),
                    tensor.device,
                    tensor.is_neg(),
                    addresses[-1] % 16,
                )
        except RuntimeError:
            self.bind(tensors, scalars)  # it says which tensor has no memory or no strides
            raise
        if not tensors:
            key.append(self.place_without_tensors())
        plan = self._plans.get(tuple(key))
        if plan is None or (self.call.written and not plan.binding.suits(addresses)):
            plan = remember(self._plans, tuple(key), self.bind(tensors, scalars))
        return plan.launch(addresses)


@functools.cache
def find_operation(text: str) -> Operation:
    return Operation(text)


def operation_of(call: Call) -> Operation:
    """Nothing reads the generator. It keeps torch.compile from reusing another build's cached graph."""
    return find_operation(json.dumps({"call": dataclasses.asdict(call), "generator": generator()[:16]}))
