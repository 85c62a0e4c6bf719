"""Forward and backward passes inside PyTorch, and the cost of a small call there."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from .rig import Rig
from .rows import Call, Failure, Figures, NeedsGpu, Row, Tensor
from .timing import check, race

Function = Callable[..., Tensor]
Shape = tuple[int, int, int, int]

# Of a whole tensor's length, since a gradient's rows may cancel to nothing.
_TOLERANCES = {torch.bfloat16: 2**-6, torch.float32: 1e-4}
_PEER_TOLERANCE = 0.05
_GPU_REPEATS = 5
_SMALL_CALLS = 1000

_INCREMENT = {
    "inputs": {"x": "f32[N]"},
    "outputs": {"y": "f32[N]"},
    "axes": {"n": "N"},
    "grid": ["n"],
    "body": ["y[n] = x[n] + 1"],
}


def _kernel(rig: Rig, source: Any) -> Any:
    """cubek.torch finds its library beside the daemon that is on PATH, and its daemon in the environment."""
    folder = str(rig.settings.program.parent)
    if not os.environ["PATH"].startswith(folder + os.pathsep):
        os.environ["PATH"] = folder + os.pathsep + os.environ["PATH"]
    os.environ["CUBEK_SOCKET"] = str(rig.socket_path)
    import cubek.torch

    return cubek.torch.kernel(source).using(device=rig.settings.device)


def _working_type(rig: Rig) -> Any:
    return torch.float32 if rig.settings.device == "cpu" else torch.bfloat16


def _both_passes(function: Function, inputs: Sequence[Tensor], d_output: Tensor) -> list[Tensor]:
    with torch.enable_grad():
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        output = function(*leaves)
        return [output.detach(), *torch.autograd.grad(output, leaves, d_output)]


def _check(name: str, results: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float) -> None:
    for number, (result, exact) in enumerate(zip(results, expected)):
        error = (result.to(exact.dtype) - exact).norm() / exact.norm()
        if not error <= tolerance:
            part = f"gradient {number}" if number else "output"
            raise Failure(f"wrong answer: {name}'s {part} is off by {error:.2g}")


def _contenders(
    rig: Rig,
    ours: Function,
    peers: dict[str, Function],
    exact: Function,
    inputs: Sequence[Tensor],
    sample: Callable[[Tensor], Tensor] = lambda tensor: tensor,
) -> tuple[Call, dict[str, Call]]:
    """Each one's two passes, once they are checked. `exact` gets what `sample` picks of each tensor."""
    d_output = torch.randn_like(ours(*inputs))
    wide = torch.float64 if inputs[0].dtype == torch.float32 else torch.float32
    expected = _both_passes(exact, [sample(it).to(wide) for it in inputs], sample(d_output).to(wide))

    def checked(name: str, function: Function, tolerance: float) -> Call:
        _check(name, list(map(sample, _both_passes(function, inputs, d_output))), expected, tolerance)
        return lambda: _both_passes(function, inputs, d_output)

    our_call = checked("cubekd", ours, _TOLERANCES[inputs[0].dtype])
    if rig.settings.device.startswith("sim:"):
        raise NeedsGpu
    return our_call, {name: checked(name, function, _PEER_TOLERANCE) for name, function in peers.items()}


def _race_queued(rig: Rig, ours: Call, peers: dict[str, Call], repeats: int) -> Figures:
    def repeated(call: Call) -> Call:
        def repeat() -> None:
            for _ in range(repeats):
                call()
            rig.wait_for_peers()

        return repeat

    return race(rig, repeated(ours), {name: repeated(call) for name, call in peers.items()}, repeats)


def _race(rig: Rig, ours: Call, peers: dict[str, Call]) -> Figures:
    return _race_queued(rig, ours, peers, _GPU_REPEATS if rig.has_gpu else 1)


def _compiled(function: Function) -> Function:
    optimized: Function = torch.compile(function, dynamic=False, fullgraph=True)
    return optimized


# ---- Attention


def _operands(rig: Rig, shape: Shape) -> list[Tensor]:
    batches, heads, length, depth = shape
    return [
        rig.random(_working_type(rig), batches, rig.size(heads, 2), rig.size(length), depth) for _ in "qkv"
    ]


def _first_head(tensor: Tensor) -> Tensor:
    """Of an operand, or of a table of biases. No other head has a part in its results."""
    return tensor[:, :1] if tensor.dim() == 4 else tensor[:1]


def _with_dense_mask(rig: Rig, length: int, width: int) -> Function:
    """The mask is made beforehand. A table of biases, by head and distance, is spread out at each call."""
    distances = rig.positions(length)[:, None] - rig.positions(length)
    is_kept = (distances >= 0) & (distances < width)
    places = distances * is_kept

    def attend(q: Tensor, k: Tensor, v: Tensor, table: Tensor | None = None) -> Tensor:
        mask = is_kept if table is None else table[None, :, places].masked_fill(~is_kept, -math.inf)
        return functional.scaled_dot_product_attention(q, k, v, mask)

    return attend


def _flex(rig: Rig, length: int, width: int) -> Function:
    blocks = create_block_mask(
        lambda b, h, i, j: (j <= i) & (i - j < width), None, None, length, length, rig.torch_device
    )

    def attend(q: Tensor, k: Tensor, v: Tensor, table: Tensor | None = None) -> Tensor:
        score = None if table is None else lambda s, b, h, i, j: s + table[h, (i - j).clamp(min=0)]
        return flex_attention(q, k, v, score_mod=score, block_mask=blocks)

    return _compiled(attend)


def causal_attention(rig: Rig, shape: Shape, peer: str, backend: Any) -> Figures:
    operands, kernel = _operands(rig, shape), _kernel(rig, "attention")

    def ours(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return kernel(q=q, k=k, v=v, mask="j <= i")

    def fused(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    length = operands[0].shape[2]
    exact = _with_dense_mask(rig, length, length)
    return _race(rig, *_contenders(rig, ours, {peer: fused}, exact, operands, _first_head))


def varied_attention(rig: Rig, shape: Shape, window: int | None) -> Figures:
    """With a window, or else causal with a learned bias for each head and distance."""
    inputs, kernel = _operands(rig, shape), _kernel(rig, "attention")
    _, heads, length, _ = inputs[0].shape
    width = rig.size(window) if window else length
    recipes = {"mask": f"j <= i and i - j < {width}"}
    if not window:
        recipes = {"mask": "j <= i", "score": "s + table[h, i - j]"}
        inputs.append(rig.random(torch.float32, heads, length))

    def ours(q: Tensor, k: Tensor, v: Tensor, table: Tensor | None = None) -> Tensor:
        return kernel(q=q, k=k, v=v, table=table, **recipes)

    dense = _with_dense_mask(rig, length, width)
    peers = {"FlexAttention": _flex(rig, length, width)} if rig.has_gpu else {"PyTorch": dense}
    return _race(rig, *_contenders(rig, ours, peers, dense, inputs, _first_head))


# ---- Rows, and the loss


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias)


_ALONG_ROWS: dict[str, tuple[Function, tuple[str, ...]]] = {
    "softmax": (lambda x: x.softmax(-1), ()),
    "layer_norm": (_layer_norm, ("weight", "bias")),
}


def along_rows(rig: Rig, name: str, shape: tuple[int, int]) -> Figures:
    plain, vectors = _ALONG_ROWS[name]
    rows, length, dtype = rig.size(rig.size(shape[0]), 4), rig.size(shape[1]), _working_type(rig)
    inputs = [rig.random(dtype, rows, length), *(rig.random(dtype, length) for _ in vectors)]
    kernel = _kernel(rig, name)

    def ours(*tensors: Tensor) -> Tensor:
        return kernel(**dict(zip(("x", *vectors), tensors)))

    peers = {"torch.compile": _compiled(plain)} if rig.has_gpu else {"PyTorch": plain}
    return _race(rig, *_contenders(rig, ours, peers, plain, inputs))


def _cross_entropy(rig: Rig, shape: tuple[int, int, int]) -> tuple[Call, dict[str, Call]]:
    tokens, words, width = (rig.size(size) for size in shape)
    dtype = _working_type(rig)
    inputs = [rig.random(dtype, tokens, width), rig.random(dtype, words, width) / math.sqrt(width)]
    targets = torch.randint(words, (tokens,), device=rig.torch_device)
    kernel = _kernel(rig, "linear_cross_entropy")

    def plain(x: Tensor, w: Tensor) -> Tensor:
        logits = (x @ w.T).to(torch.promote_types(x.dtype, torch.float32))
        return functional.cross_entropy(logits, targets, reduction="none")

    return _contenders(rig, lambda x, w: kernel(x=x, w=w, targets=targets), {"PyTorch": plain}, plain, inputs)


def cross_entropy_time(rig: Rig, shape: tuple[int, int, int]) -> Figures:
    return _race(rig, *_cross_entropy(rig, shape))


def _peak_bytes(rig: Rig, call: Call) -> float:
    """Of PyTorch's allocator, which supplies our scratch too. The gradients count, but not the inputs."""
    if rig.has_gpu:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return float(torch.cuda.max_memory_allocated() - before)
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    return float(max(itertools.accumulate(event.nbytes() for event in events if event.name() == "[memory]")))


def cross_entropy_memory(rig: Rig, shape: tuple[int, int, int]) -> Figures:
    ours, peers = _cross_entropy(rig, shape)
    return Figures(
        _peak_bytes(rig, ours), {name: _peak_bytes(rig, call) for name, call in peers.items()}, "B"
    )


# ---- Small calls


def small_increment(rig: Rig) -> Figures:
    """Each side makes its output. On a GPU the launches are queued, and waited for once."""
    x, kernel = rig.random(torch.float32, 1024), _kernel(rig, _INCREMENT)
    check(kernel(x=x), x.double() + 1)
    if rig.settings.device.startswith("sim:"):
        raise NeedsGpu
    peers: dict[str, Call] = {"PyTorch": lambda: x + 1}
    if rig.has_gpu:
        from . import triton_peers  # Triton comes only with PyTorch's builds for GPUs.

        peers = {"Triton": lambda: triton_peers._increment[(1,)](x, torch.empty_like(x), 1024)}
    return _race_queued(rig, lambda: kernel(x=x), peers, rig.size(_SMALL_CALLS))


def small_softmax(rig: Rig) -> Figures:
    x, kernel = rig.random(torch.float32, 8, 64), _kernel(rig, "softmax")
    check(kernel(x=x), x.double().softmax(-1))
    return _race_queued(rig, lambda: kernel(x=x), {"PyTorch": lambda: x.softmax(-1)}, rig.size(_SMALL_CALLS))


# ---- The tables


def _row(name: str, target: float | None, measure: Callable[..., Figures], *arguments: Any) -> Row:
    return Row(f"in PyTorch: {name}", target, lambda rig: measure(rig, *arguments), is_contest=False)


def _by(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _shared_rows(rows: tuple[int, int], loss: tuple[int, int, int]) -> Iterator[Row]:
    for name in _ALONG_ROWS:
        yield _row(f"{name} {_by(rows)}, both passes", 1, along_rows, name, rows)
    yield _row(f"linear_cross_entropy {_by(loss)}, both passes", 0.7, cross_entropy_time, loss)
    yield _row("the same cross-entropy's peak memory", 2, cross_entropy_memory, loss)


def cpu_rows() -> Iterator[Row]:
    shape = (1, 8, 2048, 64)
    name = f"attention {_by(shape)}, both passes"
    yield _row(f"{name}, causal", 0.9, causal_attention, shape, "PyTorch", SDPBackend.FLASH_ATTENTION)
    yield _row(f"{name}, window 256", 3, varied_attention, shape, 256)
    yield _row(f"{name}, learned bias", None, varied_attention, shape, None)
    yield from _shared_rows((4096, 4096), (1024, 32000, 256))
    yield _row("a small call, x + 1 of 1024", 1 / 3, small_increment)
    yield _row("a small call, softmax 8x64", 1 / 3, small_softmax)


def gpu_rows() -> Iterator[Row]:
    shape = (2, 16, 8192, 128)
    name = f"attention {_by(shape)}, both passes"
    yield _row(f"{name}, causal", 0.7, causal_attention, shape, "cuDNN", SDPBackend.CUDNN_ATTENTION)
    yield _row(
        f"{name}, causal, beside FlashAttention-2",
        1.2,
        causal_attention,
        shape,
        "FlashAttention",
        SDPBackend.FLASH_ATTENTION,
    )
    yield _row(f"{name}, window 1024", 1.3, varied_attention, shape, 1024)
    yield _row(f"{name}, learned bias", 1.3, varied_attention, shape, None)
    yield from _shared_rows((16384, 8192), (8192, 32000, 4096))
    yield _row("a small call, queued", 1, small_increment)
