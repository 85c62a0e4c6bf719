"""torch.compile and torch.export, with sizes that change."""

import cubek.torch
import pytest
import torch
from own_kernels import ACCUMULATE, SMOOTH
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional
from torch.testing import assert_close

smooth = cubek.torch.kernel(SMOOTH)
accumulate = cubek.torch.kernel(ACCUMULATE)


def compile_counting(function, backend="aot_eager"):
    counter = CompileCounterWithBackend(backend)
    return torch.compile(function, backend=counter, fullgraph=True, dynamic=True), counter


@pytest.mark.parametrize(
    ("kernel", "arguments", "shapes"),
    [
        ("matmul", {}, lambda n: {"a": (n, 1, n + 1, 8), "b": (n + 2, 8, 5)}),
        ("reduce", {"axis": 1}, lambda n: {"x": (n, 9, n + 1, 2)}),
        ("topk", {"k": 2, "axis": 0}, lambda n: {"x": (9, n)}),
        (
            "conv2d",
            {"stride": [2, 1], "padding": [1, 0]},
            lambda n: {"x": (1, 2, n + 4, n + 5), "w": (7, 2, 6, 6)},
        ),
    ],
)
def test_one_graph_serves_all_sizes(kernel, arguments, shapes):
    kernel = cubek.torch.kernel(kernel)

    def function(tensors):
        result = kernel(**tensors, **arguments)
        return (result.y if isinstance(result, tuple) else result).flatten().repeat(2)

    compiled, counter = compile_counting(function)
    for n in 10, 13:
        tensors = {name: torch.randn(shape) for name, shape in shapes(n).items()}
        assert torch.equal(compiled(tensors), function(tensors))
    assert counter.frame_count == 1


def test_a_scalar_may_be_a_symbolic_size():
    def function(x):
        return cubek.torch.resample(x=x, height=x.shape[0] * 2, width=3).flatten()

    compiled, counter = compile_counting(function)
    for n in 4, 6:
        x = torch.randn(n, 5)
        assert torch.equal(compiled(x), function(x))
    assert counter.frame_count == 1


def test_a_size_with_no_formula_ties_the_graph_to_its_example():
    kernel = cubek.torch.kernel(
        {
            "inputs": {"x": "f32[N]"},
            "outputs": {"y": "f32[M]"},
            "let": {"M": "N if N > 4 else 4"},
            "axes": {"m": "M"},
            "grid": ["m"],
            "body": ["y[m] = x[m]"],
        }
    )
    compiled, _ = compile_counting(lambda x: kernel(x=x).repeat(2))
    assert [len(compiled(torch.ones(n))) for n in (3, 7, 9)] == [8, 14, 18]


def test_a_write_in_place_is_kept_in_order():
    def function(x, total, rate):
        doubled = total * 2
        return accumulate(total=total, x=x, rate=rate).before + doubled + total

    compiled, _ = compile_counting(function, "inductor")
    for n, rate in (5, 0.5), (7, 3.0):
        x, total = torch.randn(n), torch.randn(n)
        plain_total = total.clone()
        assert_close(compiled(x, total, rate), function(x, plain_total, rate))
        assert_close(total, plain_total)


def test_inductor_trains_the_library_and_a_formula_in_one_graph():
    def loss(q, k, v, table, values):
        o = cubek.torch.attention(q=q, k=k, v=v, mask="j <= i", score="s + table[h, i - j]", table=table)
        y, nearest = smooth(x=o.flatten(0, 2), centres=k[0, 0], values=values, sharpness=0.5)
        return y.sum() + nearest.mean()

    compiled, counter = compile_counting(loss, "inductor")
    for batch, length in (3, 9), (5, 40):
        shapes = [(batch, 2, length, 4)] * 3 + [(2, length), (length,)]
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        results = [function(*inputs) for function in (compiled, loss)]
        assert_close(*results)
        assert_close(*(torch.autograd.grad(result, inputs) for result in results))
    assert counter.frame_count == 1


def test_an_exported_program_holds_all_of_its_kernels(tmp_path):
    class Norm(torch.nn.Module):
        def forward(self, x):
            return cubek.torch.layer_norm(x=x, eps=0.5)

    rows = {"x": {0: torch.export.Dim("rows")}}
    torch.export.save(
        torch.export.export(Norm(), (torch.randn(3, 8),), dynamic_shapes=rows), tmp_path / "norm.pt2"
    )
    x = torch.randn(6, 8)
    assert_close(torch.export.load(tmp_path / "norm.pt2").module()(x), functional.layer_norm(x, [8], eps=0.5))


def test_a_comptime_value_that_changes_is_traced_again():
    def function(x, axis, cubic_a):
        y = cubek.torch.resample(x=x, height=3, width=4, filter="cubic", cubic_a=cubic_a)
        return cubek.torch.reduce(x=y, axis=axis)

    compiled, _ = compile_counting(function)
    x = torch.randn(2, 2, 6, 7)
    for settings in (2, -0.5), (3, -0.75):
        assert torch.equal(compiled(x, *settings), function(x, *settings))
