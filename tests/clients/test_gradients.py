"""A gradient is a kernel like any other: it can be read, shown, run strictly, checked and tuned."""

import json
from pathlib import Path

import cubek
import numpy as np
import pytest
from common import ask, normal

SQUARES = {
    "inputs": {"x": "f32[M, N]"},
    "outputs": {"y": "f32[M]"},
    "comptime": {"shift": 0},
    "axes": {"m": "M", "n": "N"},
    "body": ["inner = sin(x[m, n + shift])", "y[m] = sum(inner * inner, over=n)"],
}
X, D_Y = normal(3, 5), normal(3, seed=1)


@pytest.fixture
def gradient(gpu):
    return gpu.kernel({"gradient": SQUARES})


def test_it_can_be_read(gradient):
    text = gradient.compile(None, ["ir"], x=X, d_y=D_Y)["ir"]
    assert text.startswith("gradient\n    inner = sin(x[m, n])\n")
    assert "d_x[m, n] = d_inner * cos(x[m, n])\n" in text


def test_a_value_and_its_gradient_can_be_shown(gradient):
    np.testing.assert_allclose(gradient.show("inner", x=X, d_y=D_Y), np.sin(X), rtol=1e-6)
    shown = gradient.show("d_inner", x=X, d_y=D_Y)
    assert shown.axes == ("m", "n")
    np.testing.assert_allclose(shown, 2 * np.sin(X) * D_Y[:, None], rtol=1e-5)


def test_a_strict_run_points_at_the_forward_s_statement(gradient):
    strict = gradient.using(strict=True)
    np.testing.assert_allclose(strict(x=X, d_y=D_Y), np.sin(2 * X) * D_Y[:, None], atol=1e-6)
    with pytest.raises(cubek.Error) as raised:
        strict(x=X, d_y=D_Y, shift=1)
    assert raised.value.pointer == "/kernel/gradient/body/0"


def test_it_can_be_tuned(gpu):
    schedules = [{"tile": {"m": 1}}, {"tile": {"n": 2}}]
    shapes = {"x": {"dtype": "f32", "shape": [3, 5]}, "d_y": {"dtype": "f32", "shape": [3]}}
    result = gpu.call("tune", kernel={"gradient": SQUARES}, args=shapes, schedules=schedules, runs=1)
    assert ["median_seconds" in each for each in result["schedules"]] == [True, True]
    report = gpu.kernel({"gradient": SQUARES}).compile(x=X, d_y=D_Y)["report"]
    assert schedules[result["winner"]]["tile"].items() <= report["passes"][-1]["tile"].items()


def test_many_narrow_additions_are_rounded_once():
    gather = {
        "inputs": {"table": "bf16[R]", "ids": "i32[T]"},
        "outputs": {"y": "bf16[T]"},
        "axes": {"t": "T"},
        "body": ["y[t] = table[ids[t]]"],
    }
    Path("gradient.json").write_text(json.dumps({"gradient": gather}))
    ids, ones = json.dumps([0] * 1024), json.dumps([1] * 1024)
    reply = ask("run", "gradient.json", "table=[0, 0]", f"ids={ids}", f"d_y={ones}", "--check")
    assert reply["outputs"]["d_table"]["data"] == [1024, 0]
