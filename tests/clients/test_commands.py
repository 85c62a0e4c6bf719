"""cubek-client's commands that call a daemon."""

import contextlib
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import cubek
import numpy as np
import pytest
from common import ask, attention, client, normal, refusal

COPY = ["copy.json", "x=f64[20,30]"]


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    shown = b""
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(["cubek-client", *words], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that its other end has closed
            while part := os.read(ours, 4096):
                shown += part
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


def test_run_with_a_mask_that_reads_a_new_input():
    q, k, v = (normal(1, 2, 16, 16, seed=seed) for seed in range(3))
    doc = np.arange(16, dtype=np.int32) // 5
    for name, array in {"q": q, "k": k, "v": v, "doc": doc}.items():
        np.save(name, array)
    done = client(
        *("run", "attention", "q=q.npy", "k=k.npy", "v=v.npy", "doc=doc.npy", "--input", "doc=i32[J]"),
        *("--recipe", "mask=doc[i] == doc[j]", "-o", "o=o.npy", "-o", "lse=lse.npy", "--check"),
    )
    np.testing.assert_allclose(np.load("o.npy"), attention(q, k, v, doc[:, None] == doc), atol=1e-5)
    assert np.load("lse.npy").shape == (1, 2, 16)
    assert "o agrees with the reference evaluator" in done.stderr


def test_run_prints_values_for_people_and_for_scripts(copy_kernel):
    assert client("run", copy_kernel, "x=f64:[1.5, 2]").stdout == "y: f64[2] = [1.5, 2]\n"
    result = ask("run", copy_kernel, "x=f64:[1.5, 2]", "--check")
    assert result["outputs"] == {"y": {"dtype": "f64", "shape": [2], "data": [1.5, 2]}}
    assert result["cache"] == "memory"
    assert result["check"]["y"]["agrees"]


def test_random_tensors_follow_their_seed_and_range(copy_kernel):
    def draw(seed):
        return ask("run", copy_kernel, "x=f64[20,30]:2..3", "--seed", seed)["outputs"]["y"]["data"]

    assert draw("1") == draw("1") != draw("2")
    assert 2 <= min(draw("1")) < 2.1 < 2.9 < max(draw("1")) <= 3


def test_an_error_shows_the_file_the_statement_and_a_caret(copy_kernel):
    description = json.loads(Path(copy_kernel).read_text()) | {"body": ["y[i] = xx[i]"]}
    text = json.dumps(description, indent=2)
    Path("k.json").write_text(text)
    line = text[: text.index("xx")].count("\n") + 1
    first, statement, caret = refusal("run", "k.json", "x=[1]").splitlines()
    assert first.startswith(f"cubek-client: k.json:{line}:13: unknown name 'xx'")
    assert (statement, caret) == ("    y[i] = xx[i]", "           ^")
    error = ask("run", "k.json", "x=[1]", status=1)["error"]
    assert (error["kind"], error["pointer"], error["column"]) == ("invalid_kernel", "/kernel/body/0", 8)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "sofmax", "x=[1]"], 1, "did you mean 'softmax'?"),
        (["run", "softmax", "x=[1]", "--comptime", "axes=0"], 1, "--comptime axes=0: "),
        (["run", "softmax", "x=absent.npy"], 1, "cannot read absent.npy"),
        (["run", "softmax", "x=[1]", "-o", "absent/y.npy"], 1, "cannot write absent/y.npy"),
        (["run", "softmax", "x=[1]", "x=[2]"], 1, "'x' is given twice"),
        (["run", "softmax", "x=[1]", "--device", "tpu"], 1, "tpu"),
        (["run", "matmul", "a=f32[2,3]", "b=f32[4,5]"], 1, "b=f32[4,5]: "),
        (["rnu"], 2, "did you mean 'run'?"),
        (["run"], 2, "expected KERNEL"),
        (["cache", "show"], 2, "expected KEY"),
        (["info", "--socket", "absent.sock"], 3, "no daemon is listening there"),
    ],
)
def test_exit_statuses(words, status, message):
    assert message in client(*words, status=status).stderr


@pytest.mark.usefixtures("copy_kernel")
def test_compile_shows_a_report_or_writes_the_code():
    assert "report:" in client("compile", *COPY).stdout
    source = client("compile", *COPY, "--target", "cpu", "--emit", "source").stdout
    assert source == ask("compile", *COPY, "--target", "cpu", "--emit", "source")["source"]
    client("compile", *COPY, "--target", "cpu", "-o", "kernel.so")
    assert Path("kernel.so").read_bytes().startswith(b"\x7fELF")


@pytest.mark.usefixtures("copy_kernel")
def test_bench_and_tune():
    assert "the median of 3 runs" in client("bench", *COPY, "--runs", "3").stdout
    trials = ["--runs", "3", "--try", '{"tile": {"i": 64}}', "--try", '{"tile": {"nope": 1}}']
    shown = on_a_terminal("tune", "copy.json", "x=f64[5000]", *trials)
    assert "compiling and timing each schedule" in shown
    assert re.search(r'best.*"i":64', shown)
    assert "nope" in shown
    piped = client("tune", "copy.json", "x=f64[5000]", *trials, "--json")
    assert json.loads(piped.stdout)["winner"] == 0
    assert piped.stderr == ""


def test_the_daemon_is_described():
    assert re.search(r"^cpu +cpu ", client("info").stdout, re.MULTILINE)
    assert "line_bytes" in client("info", "--limits").stdout
    assert re.search(r"^compiles +\d+$", client("stats").stdout, re.MULTILINE)
    assert "# TYPE " in client("stats", "--prometheus").stdout
    assert re.search(r"^softmax +\S", client("kernels").stdout, re.MULTILINE)
    assert client("kernels", "scan").stdout == client("help", "scan").stdout
    states = {finding["what"]: finding["state"] for finding in ask("doctor")["findings"]}
    assert (states["daemon"], states["cpu"], states["cache"], states["build"]) == ("ok",) * 4
    info, shown = ask("info"), client("info").stdout
    assert info["generator"] in shown
    assert info["compilers"][0]["version"].splitlines()[0] in shown


def test_a_warmed_bundle_serves_another_daemon_with_no_compile(copy_kernel, second_daemon):
    call = {"kernel": json.loads(Path(copy_kernel).read_text()), "args": {"x": "f64[20,30]"}}
    Path("calls.json").write_text(json.dumps([call]))
    assert "warming the cache: 0 of 1 done" in on_a_terminal("cache", "warm", "calls.json")
    key = ask("compile", *COPY)["key"]
    assert key[:12] in client("cache", "list").stdout
    assert ask("cache", "show", key[:12])["key"] == key
    assert ask("cache", "verify")["damaged"] == 0
    exported = ask("cache", "export", "all.bundle")["exported"]

    there = ["--socket", second_daemon]
    Path("cut.bundle").write_bytes(Path("all.bundle").read_bytes()[:-100])
    assert "cut.bundle is cut short" in refusal("cache", "import", "cut.bundle", *there)
    assert ask("cache", "import", "all.bundle", *there) == {"imported": exported}
    assert ask("run", *COPY, *there)["cache"] == "disk"
    assert ask("stats", *there)["compiles"] == 0
    assert ask("cache", "clear", *there) == {"removed": exported}
    assert ask("cache", "list", *there)["kernels"] == []


def test_warming_names_the_call_that_is_wrong():
    Path("calls.json").write_text('[\n  {"kernel": "sofmax"}\n]')
    assert "calls.json:2:" in refusal("cache", "warm", "calls.json")


def test_a_description_is_warmed_by_its_files_name(copy_kernel):
    assert ask("cache", "warm", *COPY, "--target", "cpu") == {"warmed": 1}
    assert "give them after the kernel" in refusal("cache", "warm", copy_kernel)
    Path("lists").mkdir()
    Path("lists/calls.json").write_text('[{"kernel": "../copy.json", "args": {"x": "f64[20,30]"}}]')
    assert ask("cache", "warm", "lists/calls.json") == {"warmed": 1}
    Path(copy_kernel).write_text(Path(copy_kernel).read_text().replace("= x[i]", "= xx[i]"))
    assert "copy.json:1:" in refusal("cache", "warm", "lists/calls.json")


def test_comptime_floats_stay_floats():
    description = {
        "comptime": {"c": 0, "zero": 1},
        "inputs": {"x": "u8[1]"},
        "outputs": {"y": "f32[3]"},
        "body": ["y[0] = x[0] - c", "y[1] = 1 / zero", "y[2] = x[0] - own"],
    }
    description["comptime"]["own"] = 128.0
    Path("k.json").write_text(json.dumps(description))
    for spelling in ("128.0", "+128.", "1.28e2"):
        result = ask("run", "k.json", "x=[1]", "--comptime", f"c={spelling}", "--comptime", "zero=-0.0")
        assert result["outputs"]["y"]["data"] == [-127, "-inf", -127]
    with cubek.connect() as gpu:
        assert gpu.kernel("k.json")(x=[1], c=np.float32(128), zero=-0.0).tolist() == [-127, -np.inf, -127]


def test_named_buffers_are_listed_and_freed(second_daemon, monkeypatch):
    monkeypatch.setenv("CUBEK_SOCKET", second_daemon)
    with cubek.connect() as gpu:
        for name in ("weights", "7", "more"):
            gpu.zeros((2, 512), "bf16", name=name, device="cpu")
    assert re.search(r"^weights +bf16\[2,512\] +2.0 KiB +cpu$", client("buffers").stdout, re.MULTILINE)
    assert "wieghts" in refusal("free", "7", "wieghts")
    assert ask("free", "7", "weights") == {"freed": 2}
    assert [buffer["buffer"] for buffer in ask("buffers")["buffers"]] == ["more"]
    client("free", status=2)
    assert client("free", "--all").stdout == "freed 1 buffer\n"
    assert client("buffers").stdout == "0 named buffers, 0 B\n"


def test_a_recipe_goes_to_the_kernel_that_a_gradient_is_of():
    Path("gradient.json").write_text('{"gradient": "matmul", "of": ["a"]}')
    reply = ask("run", "gradient.json", "a=[[1]]", "b=[[3]]", "d_c=[[1]]", "--recipe", "epilogue=5 * x")
    assert reply["outputs"]["d_a"]["data"] == [15]
