"""What the clients' tests share."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]

# It copies x, of any type and shape, to y.
COPY = {
    "types": {"T": "any"},
    "inputs": {"x": "T[*B]"},
    "outputs": {"y": "T[*B]"},
    "axes": {"i": "B"},
    "grid": ["i"],
    "body": ["y[i] = x[i]"],
}


def run(*words: str | Path, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def client(*words: str | Path, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
    return run("cubek-client", *words, status=status, **options)


def ask(*words: str, status: int = 0) -> Any:
    return json.loads(client(*words, "--json", status=status).stdout)


def refusal(*words: str) -> str:
    return client(*words, status=1).stderr


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def softmax(x: NDArray[Any]) -> NDArray[Any]:
    powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def attention(q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], kept: NDArray[Any]) -> NDArray[Any]:
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    return np.asarray(softmax(np.where(kept, scores, -np.inf)) @ v)
