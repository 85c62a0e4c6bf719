"""Eager calls that need no gradient."""

import copy
import pickle
import weakref

import cubek
import cubek.torch
import pytest
import torch
from own_kernels import ACCUMULATE, COPY
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

TYPES = [torch.bool, torch.int8, torch.int16, torch.int32, torch.int64]
TYPES += [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
TYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.float8_e4m3fn, torch.float8_e5m2]

copy_of = cubek.torch.kernel(COPY)
accumulate = cubek.torch.kernel(ACCUMULATE)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        self.seen.append(str(function))
        return function(*arguments, **keywords or {})


def test_every_library_kernel_is_an_attribute():
    names = [kernel["name"] for kernel in cubek.connect().call("kernels")["kernels"]]
    assert "attention" in names
    assert all(getattr(cubek.torch, name) is cubek.torch.kernel(name) for name in names)
    with pytest.raises(cubek.NotFound, match="no kernel 'softmin'"):
        cubek.torch.kernel("softmin")


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_that_both_have_serves(dtype):
    x = torch.arange(5).to(dtype)
    y = copy_of(x=x)
    assert y.dtype == dtype
    assert torch.equal(y.view(torch.uint8), x.view(torch.uint8))


def test_tensors_of_one_shape_may_differ_in_every_other_way():
    whole = torch.randn(40)
    square = whole[:16].view(4, 4)
    variants = [square, square.T, whole[1:17].view(4, 4), square[0].expand(4, 4), square.double(), square[:0]]
    variants += [torch.nn.Parameter(square, requires_grad=False), torch.complex(square, square).conj().imag]
    for x in variants * 2:
        assert torch.equal(copy_of(x=x), x)


def test_a_call_allocates_only_its_output_and_keeps_nothing():
    x = torch.randn(64, 128)[:, ::2]
    cubek.torch.softmax(x=x)
    with torch.profiler.profile(profile_memory=True) as profile:
        y = cubek.torch.softmax(x=x)
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == y.nbytes
    references = [weakref.ref(x), weakref.ref(y)]
    del x, y
    assert [reference() for reference in references] == [None, None]


def test_only_a_watched_call_takes_the_dispatcher():
    x = torch.randn(3, 5)
    with torch.profiler.profile() as profile:
        cubek.torch.softmax(x=x)
    assert not [event.name for event in profile.events() if "cubek" in event.name]
    with Operations() as operations:
        y = cubek.torch.softmax(x=x)
    assert_close(y, x.softmax(-1))
    assert operations.seen == ["cubek.launch.default"]


def test_writing_in_place_bumps_the_version():
    x, total = torch.randn(5), torch.ones(5)
    for calls in 1, 2:
        result = accumulate(x=x, total=total)
        assert result.total is total
        assert total._version == calls
        assert_close((result.before, total), (1 + (calls - 1) * x, 1 + calls * x))


@pytest.mark.parametrize("needy", ["x", "total"])
def test_writing_in_place_is_refused_where_a_gradient_is_needed(needy):
    arguments = {"x": torch.ones(5), "total": torch.ones(5)}
    arguments[needy].requires_grad_()
    with torch.no_grad():
        accumulate(**arguments)
    with pytest.raises(cubek.InvalidArgument, match=f"'{needy}' needs a gradient, and .* written in place"):
        accumulate(**arguments)
    assert arguments["total"].tolist() == [2] * 5


def test_inference_mode_serves():
    with torch.inference_mode():
        total = accumulate(x=torch.ones(5), total=torch.ones(5)).total
        assert copy_of(x=total).is_inference()
    assert total.tolist() == [2] * 5


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"weight": torch.ones(4, dtype=torch.complex64)}, "'weight': cubekd has no type for .*complex64"),
        ({"weight": torch.ones(4, dtype=torch.float64)}, "x is f32, but it must be f64, as weight is"),
        ({"weight": torch.ones(4, device="meta")}, "'weight' is on meta, but 'x' is on cpu"),
        ({"weight": torch.ones(4).numpy()}, "'weight': a launch in this process takes"),
        ({"weight": torch.ones(4).to_sparse()}, "'weight': it is sparse"),
        ({"eps": torch.tensor(0.1)}, "'eps': this is not one of the kernel's tensors"),
        ({"y": torch.ones(1, 4).expand(2, 4)}, "the strides of the output y make it overlap itself"),
    ],
)
def test_a_bad_argument_is_named(arguments, said):
    with pytest.raises(cubek.InvalidArgument, match=said):
        cubek.torch.rms_norm(x=torch.ones(2, 4), **arguments)


def test_meta_tensors_give_shapes_alone():
    y = cubek.torch.matmul(a=torch.empty(5, 1, 2, 3, device="meta"), b=torch.empty(7, 3, 4, device="meta"))
    assert (y.shape, y.device.type) == ((5, 7, 2, 4), "meta")


def test_a_kernel_with_no_tensor_makes_one():
    y = cubek.torch.random(seed=2**64 - 1, count=9, T=torch.float64)
    assert torch.equal(y, torch.from_numpy(cubek.connect().random(seed=2**64 - 1, count=9, T="f64")))


def test_a_kernel_can_be_copied_and_pickled():
    x = torch.randn(3)
    copy_of(x=x)
    for kernel in copy.deepcopy(copy_of), pickle.loads(pickle.dumps(copy_of)):
        assert torch.equal(kernel(x=x), x)


def test_the_plain_local_client_takes_tensors_too():
    x, y = torch.randn(3, 5, requires_grad=True), torch.zeros(3, 5)
    made = cubek.local().softmax(x=x)
    assert not made.requires_grad
    assert cubek.local().softmax(x=x, y=y)._version == 1
    assert_close((made, y), (x.softmax(-1), x.softmax(-1)))
