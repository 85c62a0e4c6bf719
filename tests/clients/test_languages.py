"""libcubek, the Node client, and the examples in each language."""

import json
import re
import shutil
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from common import ROOT, attention, normal, run, softmax

EXAMPLES = ROOT / "examples"


@pytest.fixture
def node_module():
    if int(run("node", "--print", "parseInt(process.versions.node)").stdout) < 18:
        pytest.skip("the client needs Node 18")
    shutil.copytree(ROOT / "clients/node", "node_modules/cubek")


def assert_running_means(output):
    assert [float(word) for word in output.split()] == pytest.approx([1, 2, 3])


def test_libcubek(build):
    run(build / "tests/clients_libcubek")


def test_libcubek_exports_only_its_versioned_interface(build):
    lines = run("nm", "--dynamic", "--defined-only", build / "clients/libcubek.so").stdout.splitlines()
    functions = [line.split()[2] for line in lines if line.split()[1] != "A"]
    assert "cubek_call@@CUBEK_0.1" in functions
    assert all(name.startswith("cubek_") for name in functions)


def run_as_installed(build, tmp_path, monkeypatch, library, example):
    run("cmake", "--install", build / "clients", "--prefix", tmp_path / "prefix")
    (package,) = tmp_path.rglob("cubek.pc")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(package.parent))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(package.parent.parent))
    flags = run("pkg-config", "--cflags", "--libs", library).stdout.split()
    if "CUBEK_SANITIZE:BOOL=ON" in (build / "CMakeCache.txt").read_text():
        flags.append("-fsanitize=address,undefined")
    run("cc", EXAMPLES / example, *flags)
    return run("./a.out").stdout


def test_libcubek_as_installed(build, tmp_path, monkeypatch):
    assert_running_means(run_as_installed(build, tmp_path, monkeypatch, "cubek", "attention.c"))


def test_libcubek_local_as_installed(build, tmp_path, monkeypatch):
    shares = run_as_installed(build, tmp_path, monkeypatch, "cubek_local", "local.c").split()
    assert [float(share) for share in shares] == pytest.approx(softmax(np.arange(3)), abs=1e-5)


@pytest.mark.usefixtures("node_module")
def test_node_client():
    run("node", Path(__file__).with_name("node.test.js"))


def test_python_example():
    assert_running_means(run(sys.executable, EXAMPLES / "attention.py").stdout)


@pytest.mark.usefixtures("node_module")
def test_node_example():
    assert_running_means(run("node", shutil.copy(EXAMPLES / "attention.mjs", ".")).stdout)


def test_shell_example():
    reply = json.loads(run(EXAMPLES / "attention.sh").stdout)
    assert reply["result"]["outputs"]["o"]["data"] == pytest.approx([1, 2, 3])


def test_swiglu_example(gpu):
    x, gate, up = normal(5, 7), normal(7, 9, seed=1), normal(7, 9, seed=2)
    y = gpu.kernel(EXAMPLES / "swiglu.json")(x=x, gate=gate, up=up)
    np.testing.assert_allclose(y, x @ gate / (1 + np.exp(-x @ gate)) * (x @ up), atol=1e-4)


def code_blocks(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    # tests/pytorch runs those that need PyTorch.
    return "".join(block for block in blocks if "cubek.torch" not in block)


def test_the_readmes_kernel_is_causal_attention(capsys):
    names = {}
    exec(code_blocks("README.md", "python"), names)
    assert capsys.readouterr().out == "(8, 1024, 64)\n"
    q, k, v = (names[name][:1] for name in "qkv")
    expected = attention(*(each.astype(np.float32) for each in (q, k, v)), np.tri(1024, dtype=bool))
    np.testing.assert_allclose(names["attention"](q=q, k=k, v=v), expected, atol=4e-3)


def test_the_readme_lists_the_whole_library():
    readme = (ROOT / "README.md").read_text()
    assert [
        path.stem for path in (ROOT / "kernels/tile").glob("*.json") if f"`{path.stem}`" not in readme
    ] == []


def test_the_python_examples_in_the_documentation():
    run(sys.executable, "-c", code_blocks("docs/clients.md", "python"))


@pytest.mark.usefixtures("node_module")
def test_the_node_example_in_the_documentation():
    assert "0.7310" in run("node", "--input-type=module", "-e", code_blocks("docs/clients.md", "js")).stdout


def test_the_requests_in_the_documentation(daemon):
    lines = code_blocks("docs/protocol.md", "jsonl").splitlines()
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
        connection.connect(daemon)
        for request, reply in zip(lines[::2], lines[1::2]):
            connection.sendall(f"{request}\n".encode())
            assert json.loads(replies.readline()) == json.loads(reply)


def test_looking_for_torch_among_the_attributes_imports_nothing():
    """torch.compile asks every module for it, and cubek.torch needs a library that a bare client lacks."""
    run(
        sys.executable,
        "-c",
        "import cubek, sys; assert not hasattr(cubek, 'torch') and 'torch' not in sys.modules",
    )
