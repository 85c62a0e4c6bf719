"""cubek.local(): kernels in the test's own process, on its own arrays."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import cubek
import ml_dtypes
import numpy as np
import pytest
from common import COPY, attention, client, normal, run, softmax


@pytest.fixture
def local():
    return cubek.local()


class Foreign:
    """An array of some other library, which offers DLPack and the array API and nothing else."""

    device = None

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def empty(shape, dtype, device):
        return Foreign(np.empty(shape, dtype))


class OldForeign:
    """From before DLPack 1.0 and the array API."""

    def __init__(self, array):
        self.__dlpack_device__ = array.__dlpack_device__
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_importing_the_package_does_not_import_pytorch():
    run(sys.executable, "-c", "import cubek, sys; cubek.local().softmax; assert 'torch' not in sys.modules")


def test_a_library_kernel_takes_recipes_and_what_they_read(local):
    q, k, v = (normal(1, 2, 9, 8, seed=seed) for seed in range(3))
    document = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2], np.int32)
    o, lse = local.attention(
        q=q, k=k, v=v, mask="j <= i and document[i] == document[j]", document=document, lse=True
    )
    kept = np.tri(9, dtype=bool) & (document[:, None] == document)
    np.testing.assert_allclose(o, attention(q, k, v, kept), atol=1e-5)
    assert lse.shape == (1, 2, 9)


def test_any_strides_and_alignment_serve(local):
    whole = normal(6, 8)
    for x in whole, whole[::-1, ::-2], whole[:, 1:], np.broadcast_to(whole[0], (6, 8)), whole[:0]:
        np.testing.assert_array_equal(local.kernel(COPY)(x=x), x)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_types_come_back_as_they_went(local, dtype):
    x = np.arange(5).astype(dtype)
    y = local.kernel(COPY)(x=x)
    assert (y.dtype, y.tobytes()) == (x.dtype, x.tobytes())


def test_a_given_output_is_written_in_place_and_its_gaps_are_kept(local):
    x, whole = normal(3, 4), np.full((3, 8), 7, np.float32)
    y = whole[:, ::2]
    assert local.kernel(COPY)(x=x, y=y) is y
    np.testing.assert_array_equal(whole[:, ::2], x)
    assert (whole[:, 1::2] == 7).all()


def test_the_same_call_is_bound_again_once_its_output_overlaps_an_input(local):
    a, b, c = normal(8, 8), normal(8, 8, seed=1), np.empty((8, 8), np.float32)
    expected = a @ b
    for output in c, a:
        local.matmul(a=a, b=b, c=output)
        np.testing.assert_allclose(output, expected, atol=1e-5)


def test_scalars_that_python_calls_equal_are_told_apart(local):
    fill = local.kernel({"inputs": {"value": "f32"}, "outputs": {"y": "f32[]"}, "body": ["y[()] = value"]})
    assert [bool(np.signbit(fill(value=value))) for value in (0.0, -0.0, 0.0)] == [False, True, False]


@pytest.mark.parametrize(("given", "returned"), [(Foreign, Foreign), (OldForeign, np.ndarray)])
def test_any_array_with_dlpack_serves(local, given, returned):
    x, target = normal(3, 5), np.zeros((3, 5), np.float32)
    y = local.softmax(x=given(x))
    assert isinstance(y, returned)
    np.testing.assert_allclose(getattr(y, "array", y), softmax(x), atol=1e-6)
    local.softmax(x=given(x), y=given(target))
    np.testing.assert_allclose(target, softmax(x), atol=1e-6)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"y": read_only(normal(3))}, "'y' is an output, which is written in place, and it is read-only"),
        ({"y": Foreign(read_only(normal(3)))}, "'y' is an output, which is written in place"),
        ({"x": np.zeros(3, np.complex64)}, "'x': cubekd has no type for complex64"),
        ({"x": Foreign(np.zeros(3, np.complex64))}, "'x': cubekd has no type for DLPack's code 5"),
        ({"x": np.zeros(3, ">f4")}, "'x': its elements are unaligned, or in another byte order"),
        ({"x": [1.0, 2.0]}, "'x': a launch in this process takes an array here, not a list"),
        ({"y": normal(4)}, "the output y must have the shape"),
        ({"axes": 0}, "did you mean 'axis'"),
    ],
)
def test_a_bad_argument_is_named(local, arguments, said):
    with pytest.raises(cubek.InvalidArgument, match=said):
        local.softmax(**{"x": normal(3)} | arguments)


def test_an_array_on_another_device_is_named():
    with pytest.raises(cubek.InvalidArgument, match="'x' is on cpu, but the kernel is to run on cuda:0"):
        cubek.local(device="cuda:0").softmax(x=normal(3))


def test_a_mistake_in_a_description_is_shown(local):
    with pytest.raises(cubek.InvalidKernel) as caught:
        local.kernel(COPY | {"body": ["y[i] = z[i]"]})(x=normal(3))
    assert (caught.value.statement, caught.value.column) == ("y[i] = z[i]", 8)


def test_the_daemons_own_runs_share_its_code(local, gpu):
    x = normal(4, 11)
    assert local.softmax.run(x=x).key == gpu.softmax.run(x=x).key


@pytest.mark.parametrize("device", ["sim:sm_90a", "sim:gfx90a"])
def test_a_simulator_runs_a_product_and_its_prepass(device):
    a, b = (normal(*shape).round().astype(np.float16) for shape in [(520, 64), (64, 101)])
    result = cubek.local(device=device).matmul.run(a=a, b=b)
    assert result.device == device
    np.testing.assert_array_equal(result.value, a.astype(np.float32) @ b)


def test_tunings_are_followed_by_size(second_daemon):
    tuned, untuned = normal(1000), normal(20)
    with cubek.connect(second_daemon) as gpu:
        gpu.call(
            "tune",
            kernel=COPY,
            args={"x": {"dtype": "f32", "shape": [1000]}},
            schedules=[{"tile": {"i": 48}}],
            runs=1,
        )
        keys = [gpu.kernel(COPY).run(x=x).key for x in (untuned, tuned)]
    assert keys[0] != keys[1]
    copy = cubek.local(second_daemon).kernel(COPY)
    assert [copy.run(x=x).key for x in (untuned, tuned)] == keys


def test_a_child_of_fork_can_launch_on_many_threads():
    script = """
import os, cubek, numpy as np
softmax, x = cubek.local().softmax, np.zeros((512, 512), np.float32)
softmax(x=x)
if os.fork() == 0:
    os._exit(0 if all((softmax(x=x) == 1 / 512).all() for _ in range(20)) else 1)
assert os.wait()[1] == 0
"""
    run(sys.executable, "-W", "ignore", "-c", script, timeout=60)


def test_the_users_own_daemon_is_started_and_started_again(monkeypatch):
    script = """
import subprocess, cubek, numpy as np
softmax = cubek.local().softmax
assert softmax(x=np.zeros(2, np.float32))[0] == 0.5
subprocess.run(["cubek-client", "stop"], check=True)
assert softmax(x=np.zeros(2, np.float32))[0] == 0.5
assert softmax(x=np.zeros(2, np.float64))[0] == 0.5
"""
    if Path("/run/cubek/cubek.sock").exists():
        pytest.skip("the system's daemon would be used")
    monkeypatch.delenv("CUBEK_SOCKET")
    with tempfile.TemporaryDirectory() as folder:
        for name in "HOME", "XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "XDG_STATE_HOME":
            monkeypatch.setenv(name, folder)
        try:
            run(sys.executable, "-c", script)
        finally:
            client("stop")


def test_a_daemon_that_is_too_old_is_named_as_such():
    def answer(listener):
        with listener.accept()[0] as peer:
            peer.makefile().readline()
            error = {
                "message": "there is no method 'load'; the methods are: run",
                "data": {"kind": "not_found"},
            }
            peer.sendall(json.dumps({"jsonrpc": "2.0", "id": 1, "error": error}).encode() + b"\n")

    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/old.sock")
        listener.listen()
        threading.Thread(target=answer, args=[listener]).start()
        with pytest.raises(cubek.Error, match="too old to hand out kernels"):
            cubek.local(f"{folder}/old.sock").softmax(x=normal(3))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can listen as another user")
def test_no_code_is_taken_from_another_users_daemon():
    script = """
import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
os.setuid(60001)
listener.listen()
print(flush=True)
print(len(listener.accept()[0].recv(1)))
"""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/other.sock"
        with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            with pytest.raises(cubek.Error, match="belongs to user 60001") as caught:
                cubek.local(path).softmax(x=normal(3))
            assert (caught.value.kind, other.stdout.read()) == ("denied", b"0\n")


@pytest.mark.parametrize("connect", [cubek.connect, cubek.local])
def test_a_gradient_is_a_kernel_like_any_other(connect):
    a, b, shift, d_c = normal(3, 4), normal(4, 5, seed=1), normal(5, seed=2), normal(3, 5, seed=3)
    gradient = connect().kernel({"gradient": "matmul"})
    result = gradient(a=a, b=b, epilogue="2 * x + shift[n]", shift=shift, d_c=d_c)
    assert result._fields == ("d_a", "d_b", "d_shift")
    for actual, expected in zip(result, [2 * d_c @ b.T, 2 * a.T @ d_c, d_c.sum(0)]):
        np.testing.assert_allclose(actual, expected, atol=1e-5)

    d_b = np.empty_like(b)
    connect().kernel({"gradient": "matmul", "of": ["b"]})(a=a, b=b, d_c=d_c, d_b=d_b)
    np.testing.assert_allclose(d_b, a.T @ d_c, atol=1e-5)
