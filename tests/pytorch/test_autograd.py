"""Gradients through autograd: PyTorch's own checks, on the library and on a user's formula."""

import cubek
import cubek.torch
import pytest
import torch
from own_kernels import ACCUMULATE, SMOOTH
from torch.autograd import forward_ad, gradcheck
from torch.nn import functional
from torch.testing import assert_close

smooth = cubek.torch.kernel(SMOOTH)


def integers(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype)


HEADS = {"q": (2, 4, 5, 3), "k": (2, 2, 6, 3), "v": (2, 2, 6, 2)}

# A kernel, the shapes of the tensors that need gradients, and its other keywords.
CALLS = {
    "matmul": ("matmul", {"a": (2, 1, 3, 4), "b": (3, 4, 5), "bias": (5,)}, {"epilogue": "tanh(x)"}),
    "grouped_matmul": ("grouped_matmul", {"a": (5, 3), "b": (2, 3, 4)}, {"starts": integers(0, 2, 5)}),
    "conv2d": ("conv2d", {"x": (1, 2, 5, 4), "w": (3, 2, 2, 2), "bias": (3,)}, {"padding": [1, 0]}),
    "attention": ("attention", HEADS, {"mask": "j <= i"}),
    "attention with a learned bias": (
        "attention",
        HEADS | {"table": (4, 5)},
        {"mask": "j <= i", "score": "s + table[h, i - j]"},
    ),
    "paged_attention": (
        "paged_attention",
        {"q": (1, 2, 2, 3), "k": (3, 2, 1, 3), "v": (3, 2, 1, 2)},
        {"pages": integers([2, 0]), "lengths": integers(3)},
    ),
    "varlen_attention": (
        "varlen_attention",
        {"q": (5, 2, 3), "k": (6, 1, 3), "v": (6, 1, 2)},
        {"query_starts": integers(0, 2, 5), "key_starts": integers(0, 4, 6)},
    ),
    "quantized_matmul": (
        "quantized_matmul",
        {"a": (2, 4), "bias": (3,)},
        {"q": torch.arange(12, dtype=torch.uint8).view(3, 4), "scales": torch.ones(3, 1)},
    ),
    "sort": ("sort", {"x": (2, 5)}, {"indices": True}),
    "topk": ("topk", {"x": (2, 5)}, {"k": 2}),
    "resample3d": ("resample3d", {"x": (2, 3, 3)}, {"depth": 3, "height": 2, "width": 4}),
    "softmax": ("softmax", {"x": (2, 5, 3)}, {"axis": 1}),
    "layer_norm": ("layer_norm", {"x": (3, 6), "weight": (6,), "bias": (6,)}, {}),
    "rms_norm": ("rms_norm", {"x": (3, 6), "weight": (6,)}, {"eps": 0.25}),
    "reduce": ("reduce", {"x": (3, 4, 2)}, {"op": "max", "axis": 1}),
    "scan": ("scan", {"x": (3, 5)}, {}),
    "resample": ("resample", {"x": (2, 4, 5)}, {"height": 3, "width": 7}),
    "a user's formula": (SMOOTH, {"x": (4, 3), "centres": (5, 3), "values": (5,)}, {"sharpness": 0.5}),
}


def leaves(shapes, dtype=torch.float64):
    return {name: torch.randn(shape, dtype=dtype, requires_grad=True) for name, shape in shapes.items()}


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck_and_opcheck_pass(name):
    source, shapes, others = CALLS[name]
    kernel, tensors = cubek.torch.kernel(source), leaves(shapes)

    def function(*values):
        return kernel(**dict(zip(tensors, values)), **others)

    assert gradcheck(function, tuple(tensors.values()), nondet_tol=1e-12)
    torch.library.opcheck(*kernel.operator(**tensors, **others))


def test_opcheck_passes_for_a_write_in_place():
    accumulate = cubek.torch.kernel(ACCUMULATE)
    torch.library.opcheck(*accumulate.operator(x=torch.randn(5), total=torch.randn(5), rate=0.5))


def test_cross_entropy_has_pytorchs_gradients():
    """Its loss is f32 whatever its inputs are, which is too coarse for gradcheck."""
    tensors = leaves({"x": (7, 5), "w": (11, 5)}, torch.float32)
    targets = integers(0, 10, -100, 3, 3, 7, 1, dtype=torch.int64)
    ours = cubek.torch.linear_cross_entropy(**tensors, targets=targets)
    plain = functional.cross_entropy(tensors["x"] @ tensors["w"].T, targets, reduction="none")
    weights = torch.randn(7)
    assert_close(*(torch.autograd.grad(loss, list(tensors.values()), weights) for loss in (ours, plain)))
    torch.library.opcheck(*cubek.torch.linear_cross_entropy.operator(**tensors, targets=targets))


def test_only_the_inputs_that_need_a_gradient_get_one():
    x, weight = torch.randn(3, 6), torch.randn(6, requires_grad=True)
    y = cubek.torch.rms_norm(x=x, weight=weight)
    assert [part is not None for part in y.grad_fn.apply(torch.ones(3, 6))[2:]] == [False, True]
    with torch.no_grad():
        assert not cubek.torch.rms_norm(x=x, weight=weight).requires_grad


def test_an_optional_output_passes_its_gradient_back():
    q, k, v = leaves(dict.fromkeys("qkv", (1, 2, 6, 4)), torch.float32).values()
    ours = cubek.torch.attention(q=q, k=k, v=v, lse=True).lse
    plain = (q @ k.mT / 2).logsumexp(-1)
    assert_close(*(torch.autograd.grad(lse.square().sum(), [q, k]) for lse in (ours, plain)))


def test_an_input_that_changes_before_the_backward_pass_is_noticed():
    x = torch.randn(5, requires_grad=True) * 1
    y = cubek.torch.softmax(x=x)
    with torch.no_grad():
        cubek.torch.softmax(x=torch.ones(5), y=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_what_has_no_gradient_is_refused_only_by_a_backward_pass():
    halve = cubek.torch.kernel(
        {
            "inputs": {"x": "f32[N]"},
            "outputs": {"y": "f32[N]"},
            "axes": {"n": "N"},
            "body": ["v: f32[n] = x[n]", {"while": "v > 1", "do": ["v = v / 2"]}, "y[n] = v"],
        }
    )
    y = halve(x=torch.tensor([3.0], requires_grad=True))
    assert y.tolist() == [0.75]
    with pytest.raises(cubek.InvalidKernel, match="/body/1"):
        y.backward()


def test_derivatives_that_it_lacks_are_refused_and_not_taken_for_zero():
    x = torch.randn(5, requires_grad=True)
    (gradient,) = torch.autograd.grad(cubek.torch.softmax(x=x)[0], x, create_graph=True)
    with pytest.raises(NotImplementedError, match="that gradient has none"):
        (gradient.square().sum() + x.sum()).backward()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        cubek.torch.softmax(x=forward_ad.make_dual(torch.randn(5), torch.ones(5)))


def attention_gradients(q, k, v, d_o):
    return torch.autograd.grad(cubek.torch.attention(q=q, k=k, v=v, mask="j <= i"), [q, k, v], d_o)


def heads_of_length(length):
    return [torch.randn(1, 4, length, 32, requires_grad=True) for _ in range(4)]


def test_attentions_gradients_have_the_same_bits_on_every_run():
    tensors = heads_of_length(600)
    first = attention_gradients(*tensors)
    for _ in range(5):
        assert all(map(torch.equal, attention_gradients(*tensors), first))


def test_the_memory_of_attentions_gradients_grows_with_the_length():
    allocated = []
    for length in 600, 6000:
        tensors = heads_of_length(length)
        with torch.profiler.profile(profile_memory=True) as profile:
            attention_gradients(*tensors)
        events = profile.profiler.kineto_results.events()
        allocated.append(sum(max(event.nbytes(), 0) for event in events if event.name() == "[memory]"))
    assert 4 * tensors[0].nbytes <= allocated[1] <= min(11 * allocated[0], 8 * tensors[0].nbytes)
