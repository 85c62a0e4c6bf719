"""Holds the main loops on sm_90a to a length, so that a change cannot quietly add work to each step."""

import base64
import os
import sys
import tempfile
from pathlib import Path

import cubek
import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(TESTS), str(TESTS / "released")]

from bench import disassembly  # noqa: E402
from released_rig import running  # noqa: E402

BUILD = Path(os.environ.get("CUBEK_BUILD", TESTS.parent / "build")).resolve()

# Instructions in a step, about a tenth above what NVRTC 13.0 gives, to leave room for other versions.
MOST_INSTRUCTIONS = {
    "matmul 4096": 55,
    "matmul 4095": 55,
    "matmul of e4m3": 205,
    "e4m3 with block scales": 230,
    "latent attention, one query": 600,
    "causal": 530,
    "causal, a late wait": 530,
    "causal, a late wait, 160 keys": 620,
    "attention's gradients for k and v": 480,
    "the same, derived": 420,
    "the same, with shared key heads": 425,
    "its gradient for q, derived": 405,
    "4-bit matmul, m = 4096": 350,
    "paged prefill": 560,
    "gathered experts": 65,
    "conv2d, channels last": 62,
    "matmul with a residual": 55,
    "documents": 530,
    "ALiBi": 690,
}


@pytest.fixture(scope="module")
def connection():
    with (
        tempfile.TemporaryDirectory() as folder,
        running(BUILD, "--cache", f"{folder}/cache.db", "--log-level", "warning") as daemon,
        cubek.connect(daemon.socket) as connected,
    ):
        yield connected


def compile_loop(connection, name):
    try:
        result = connection.call("compile", target="sm_90a", emit=["binary"], **disassembly.CALLS[name])
    except cubek.Error as error:
        if error.kind == "unsupported" and not os.environ.get("CUBEK_REQUIRE_NVRTC"):
            pytest.skip(str(error))
        raise
    for each in result["report"]["passes"]:
        assert (each["spill_bytes"], each["warnings"]) == (0, [])
    return disassembly.main_loop(disassembly.instructions(base64.b64decode(result["binary"])))


@pytest.mark.parametrize("name", MOST_INSTRUCTIONS)
def test_the_main_loop_is_short_and_nothing_spills(connection, name):
    assert disassembly.shortest_step(compile_loop(connection, name)) <= MOST_INSTRUCTIONS[name]


def test_a_late_wait_follows_the_exponentials(connection):
    loop = [each.text for each in compile_loop(connection, "causal, a late wait")]
    last_wait = max(at for at, text in enumerate(loop) if "WARPGROUP.DEPBAR" in text)
    assert sum("MUFU.EX2" in text for text in loop[:last_wait]) >= 64


@pytest.mark.parametrize(
    ("formula", "by_hand"), [("matmul as a formula", "matmul 4096"), ("causal as a formula", "causal")]
)
def test_a_formula_gets_the_loop_that_was_written_by_hand(connection, formula, by_hand):
    steps = [disassembly.shortest_step(compile_loop(connection, name)) for name in (formula, by_hand)]
    assert steps[0] <= 1.03 * steps[1]
