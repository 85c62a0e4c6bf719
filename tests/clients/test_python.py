"""The Python client."""

import concurrent.futures
import sys
import types
from pathlib import Path

import cubek
import ml_dtypes
import numpy as np
import pytest
from common import attention, normal, softmax
from numpy.testing import assert_allclose, assert_array_equal

GRID = np.arange(48.0).reshape(6, 8)
VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "sliced": lambda x: x[1:5, 2:7],
    "sparse": lambda x: x[::3, ::5],
    "column": lambda x: x[:, 3],
    "element": lambda x: x[2, 3, ...],
    "empty": lambda x: x[4:4],
    "widened": lambda x: x[None, ..., None],
}
SCALE = {
    "inputs": {"x": "f64[N]", "factor": "f64 = 2", "count": "i64 = N"},
    "outputs": {"y": "f64[N]", "counted": "i64[1]?"},
    "axes": {"i": "N"},
    "grid": ["i"],
    "body": [
        {"where": "i < count", "do": ["y[i] += x[i] * factor"]},
        {"if": "has(counted)", "then": ["counted[i] = count"]},
    ],
}


def test_attention_with_a_mask_that_reads_a_new_input(gpu):
    q, k, v = (normal(1, 2, 16, 16, seed=seed) for seed in range(3))
    doc = np.arange(16) // 5
    o, lse = gpu.attention(q=q, k=k, v=v, mask="doc[i] == doc[j]", doc=doc, lse=True)
    assert_allclose(o, attention(q, k, v, doc[:, None] == doc), atol=1e-5)
    assert (o.dtype, lse.shape) == (np.float32, (1, 2, 16))


def test_a_name_that_a_recipe_reads_hides_a_hideable_one(gpu):
    body = ["y[i] = f(x[i]) * factor"]
    kernel = gpu.kernel({"use": {**SCALE, "recipes": {"f(t)": "t"}, "hideable": ["factor"], "body": body}})
    x = np.ones(2)
    assert_array_equal(kernel(x=x, factor=5), [5, 5])
    assert_array_equal(kernel(x=x, f=["u = t + factor", "return u"], factor=5), [12, 12])


@pytest.mark.parametrize("name", VIEWS)
def test_views_of_arrays_buffers_and_shared_memory(gpu, name):
    view = VIEWS[name]
    shared = cubek.shared_array(GRID.shape, "f64")
    shared[...] = GRID
    for buffer in (gpu.put(view(GRID)), view(gpu.put(GRID)), gpu.put(view(shared))):
        assert buffer.shape == view(GRID).shape
        assert buffer.numpy().tolist() == view(GRID).tolist()


def test_a_kernel_reads_strides_as_they_are(gpu, copy_kernel):
    copy = gpu.kernel(copy_kernel)
    for array in (GRID.T, GRID.astype(">f8").T, np.broadcast_to(GRID[:, :1], (6, 8))):
        assert_array_equal(copy(x=array), array)


@pytest.mark.parametrize("dtype", [bool, np.uint64, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_types_come_back_as_they_went(gpu, dtype):
    array = gpu.put(GRID.astype(dtype).T).numpy()
    assert (array.dtype, array.tobytes()) == (dtype, GRID.astype(dtype).T.tobytes())


def test_bf16_says_what_to_install(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(cubek.Error, match="pip install ml_dtypes"):
        gpu.zeros(2, "bf16").numpy()


def test_scalars_arrive_exactly(gpu):
    y, counted = gpu.kernel(SCALE)(x=GRID[1], factor=-np.inf, count=2**62 + 1, counted=True)
    assert (y[0], counted[0]) == (-np.inf, 2**62 + 1)


def test_buffers_are_written_in_place_and_in_part(gpu):
    x, y = gpu.put(GRID), gpu.zeros(8, "f64")
    x[1] = 5
    x[2] = x[3]
    assert gpu.kernel(SCALE)(x=x[1], y=y) is y
    assert_array_equal(y.copy().numpy(), np.full(8, 10))
    assert_array_equal(x.reshape(-1)[16:24].numpy(), GRID[3])


def test_a_buffer_is_converted_on_its_device(gpu):
    x, y = gpu.put(GRID), gpu.zeros((8, 6), "f32")
    y[...] = x.T
    for converted in (y, x.T.astype(np.float32)):
        assert (converted.dtype, converted.numpy().tolist()) == ("f32", GRID.T.tolist())


def test_a_buffer_is_freed_with_its_last_view(gpu):
    before = gpu.stats()["buffers"]
    view = gpu.put(GRID)[1:]
    assert gpu.stats()["buffers"] == before + 1
    del view
    assert gpu.stats()["buffers"] == before
    freed = gpu.put(GRID)
    freed.free()
    with pytest.raises(cubek.InvalidArgument, match="has been freed"):
        freed.numpy()


def test_a_named_buffer_outlives_its_connection(gpu):
    with cubek.connect() as other:
        theirs = other.put(GRID, name="weights")
        with pytest.raises(cubek.InvalidArgument, match="another connection"):
            gpu.softmax(x=theirs)
    assert_array_equal(gpu.buffers()["weights"].numpy(), GRID)
    gpu.buffer("weights").free()
    with pytest.raises(cubek.NotFound):
        gpu.buffer("weights")


def test_shared_memory_in_and_out(gpu):
    x, y = cubek.shared_array((2, 8), "f64")
    x[...] = GRID[1]
    assert gpu.kernel(SCALE)(x=x, y=y) is y
    assert_array_equal(y, 2 * GRID[1])
    gpu.put(GRID[2]).numpy(out=x)
    assert_array_equal([x, y], [GRID[2], 2 * GRID[1]])


def test_a_large_array_is_put_through_a_memfd_that_is_then_closed(gpu, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)  # as in Conda's Python
    array = np.arange(2.0**20).reshape(512, -1)[::-1].T
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    buffer = gpu.put(array)
    assert_array_equal(buffer.numpy(), array)
    buffer[...] = -array
    assert_array_equal(buffer.numpy(), -array)
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors


def test_pipelining_past_the_limit_on_unsent_replies(gpu):
    x = np.arange(2.0**18)
    count = gpu.info()["limits"]["unsent_reply_bytes"] // x.nbytes + 8
    sent = [gpu.kernel(SCALE).submit(x=x, factor=factor) for factor in range(count)]
    assert [pending.result().value[-1] for pending in sent] == [x[-1] * factor for factor in range(count)]


def test_sync_raises_a_failure_that_nobody_read(gpu):
    gpu.matmul.submit(a=GRID, b=GRID)
    with pytest.raises(cubek.InvalidArgument):
        gpu.sync()
    gpu.sync()


def test_threads_share_a_connection(gpu):
    scale = gpu.kernel(SCALE)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda factor: scale(x=GRID[0], factor=factor)[1], range(100)))
    assert results == list(range(100))


def test_a_prepared_launch(gpu):
    launch = gpu.kernel(SCALE).prepare(x=gpu.put(GRID[1]))
    assert_array_equal(launch(factor=3).numpy(), 3 * GRID[1])
    assert_array_equal(launch().numpy(), 2 * GRID[1])


def test_a_repeated_launch_sees_new_contents_other_requests_and_its_own_end(gpu):
    x, y = gpu.put(GRID[1]), gpu.zeros(8, "f64")
    launch = gpu.kernel(SCALE).prepare(x=x, y=y)
    assert launch() is launch() is y
    x[...] = GRID[2]
    pending = launch.submit(factor=1)
    assert launch() is y is pending.result().value
    assert_array_equal(y.numpy(), 4 * GRID[1] + 3 * GRID[2])
    x.free()
    with pytest.raises(cubek.NotFound):
        launch()
    launch.free()
    with pytest.raises(cubek.InvalidArgument, match="has been freed"):
        launch()


def test_a_replay_clears_the_outputs_that_it_made_and_keeps_those_given(gpu):
    scale, x, total = gpu.kernel(SCALE), gpu.put(GRID[1]), gpu.zeros(8, "f64")
    with gpu.record() as step:
        doubled = scale(x=x)
        scale(x=doubled, y=total)
        with pytest.raises(cubek.InvalidArgument, match="takes Buffers"):
            scale(x=GRID[0])
    x[...] = GRID[2]
    step.replay()
    assert_array_equal(doubled.numpy(), 2 * GRID[2])
    assert_array_equal(total.numpy(), 4 * GRID[1] + 4 * GRID[2])


def test_buffers_made_in_a_recording_start_each_replay_as_they_were_made(gpu):
    scale, x, carried = gpu.kernel(SCALE), gpu.put(GRID[1]), gpu.zeros(8, "f64")
    with gpu.record() as step:
        zeros, filled, only_read = gpu.zeros((2, 8), "f64"), gpu.put(GRID[2]), gpu.zeros(8, "f64")
        for y in (zeros[1], zeros[1], filled, carried):
            scale(x=x, y=y)
        doubled = scale(x=only_read)
    only_read[...] = 5
    assert step.replay(2) is None
    assert isinstance(step.replay(timed=True), float)
    assert_array_equal(zeros.numpy(), [0 * GRID[1], 4 * GRID[1]])
    assert_array_equal(filled.numpy(), GRID[2] + 2 * GRID[1])
    assert_array_equal(carried.numpy(), 8 * GRID[1])
    assert_array_equal(doubled.numpy(), np.full(8, 10))


@pytest.mark.parametrize("is_on_device", [False, True])
def test_an_ordinary_array_is_written_in_place(gpu, is_on_device):
    scale, x = gpu.kernel(SCALE), gpu.put(GRID[1]) if is_on_device else GRID[1]
    whole = np.ones((8, 2), ">f8")
    column = whole[::-1, 1]
    assert scale(x=x, y=column) is column
    scale.submit(x=x, y=column)
    gpu.sync()
    assert_array_equal(whole.T, [np.ones(8), (1 + 4 * GRID[1])[::-1]])


def test_a_prepared_launch_writes_an_ordinary_array(gpu):
    first, second = np.ones(8), np.zeros(8)
    launch = gpu.kernel(SCALE).prepare(x=gpu.put(GRID[1]), y=first)
    assert launch() is launch() is first
    assert launch(y=second) is second
    assert_array_equal([first, second], [1 + 4 * GRID[1], 2 * GRID[1]])


@pytest.fixture
def torch(monkeypatch):
    """What the client uses of PyTorch, which gives NumPy no bf16."""

    class Type:
        __module__ = "torch"

        def __init__(self, name):
            self.name = name

        def __str__(self):
            return f"torch.{self.name}"

    class Tensor:
        def __init__(self, array, device="cpu"):
            self.array, self.dtype = array, Type(array.dtype.name)
            self.device = types.SimpleNamespace(type=device)

        def __array__(self, *_, **__):
            raise TypeError("Got unsupported ScalarType BFloat16")

        def detach(self):
            return self

        def view(self, dtype):
            return Tensor(self.array.view(dtype.name))

        def numpy(self):
            assert self.array.dtype.kind == "i"
            return self.array

    names = {name: Type(name) for name in ("int16", "float16", "complex64")}
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor, **names))
    return sys.modules["torch"]


def test_pytorchs_types_and_tensors(gpu, torch):
    x = GRID.astype(ml_dtypes.bfloat16).T
    assert gpu.put(torch.Tensor(x)).numpy().tobytes() == x.tobytes()
    y = gpu.reduce(x=torch.Tensor(x), O=torch.float16)
    assert (y.dtype, y.tolist()) == (np.float16, GRID.sum(0).tolist())
    with pytest.raises(cubek.InvalidArgument, match=r"'O': cubekd has no type for complex64"):
        gpu.reduce(x=x, O=torch.complex64)
    with pytest.raises(cubek.InvalidArgument, match=r"'x': .*pass its cpu\(\)"):
        gpu.reduce(x=torch.Tensor(x, "cuda"))


def test_an_argument_that_cannot_be_sent_is_named(gpu):
    for arguments, message in [
        ({"x": [gpu.put(GRID)] * 2}, "'x': a Buffer cannot be part of a list"),
        ({"x": GRID, "axis": {0}}, "'axis': a set is not an array"),
        ({"x": GRID * 1j}, "'x': cubekd has no type for complex128"),
        ({"x": GRID, "O": "half precision"}, "'O': cubekd has no type for 'half precision'"),
        ({"x": GRID, "y": np.broadcast_to(0.0, 6)}, "'y': an output is written in place"),
    ]:
        with pytest.raises(cubek.InvalidArgument, match=message):
            gpu.reduce(**arguments)


def test_compile_bench_and_tune(gpu):
    scale, shape = gpu.kernel(SCALE), {"dtype": "f64", "shape": [8]}
    assert scale.compile("cpu", ["binary"], x=shape)["binary"].startswith(b"\x7fELF")
    assert scale.bench(x=shape)["runs"] > 0
    assert scale.tune(x=GRID[0])["winner"] == 0


def test_an_error_shows_the_statement_with_a_caret(gpu):
    x = normal(1, 1, 4, 4)
    with pytest.raises(cubek.InvalidKernel) as caught:
        gpu.attention(q=x, k=x, v=x, mask="j <= row")
    assert str(caught.value).splitlines()[1:] == ["    j <= row", "         ^"]
    with pytest.raises(cubek.InvalidArgument, match="did you mean 'mask'"):
        gpu.attention(q=x, k=x, v=x, masks="j <= i")
    with pytest.raises(AttributeError, match=r"no kernel 'sofmax'.* softmax"):
        gpu.sofmax(x=x)
    assert_allclose(gpu.softmax(x=[[0, 1]]), softmax(np.array([[0, 1]])), rtol=1e-6)


def test_description_files(gpu, copy_kernel):
    Path("marked.json").write_text(Path(copy_kernel).read_text(), "utf-8-sig")
    assert_array_equal(gpu.kernel("marked.json")(x=GRID), GRID)
    Path("broken.json").write_text("{\n  // a note\n}")
    with pytest.raises(cubek.InvalidKernel, match=r"broken\.json:2:3: "):
        gpu.kernel("broken.json")


def test_no_daemon(gpu):
    with pytest.raises(cubek.ConnectionFailed, match="no daemon is listening"):
        cubek.connect("absent.sock")
    gpu.close()
    with pytest.raises(ConnectionError, match="closed"):
        gpu.info()
