"""The Python examples of the page on launching in one's own process."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def examples_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_readmes_five_lines_train_a_bias():
    (example,) = (example for example in examples_of("README.md") if "cubek.torch" in example)
    names = {}
    exec(example, names)
    assert names["table"].grad.abs().sum() > 0


def test_the_examples_run():
    names = {}
    for example in examples_of("docs/in-process.md"):
        exec(example, names)
    assert names["table"].grad.abs().sum() > 0
    assert (names["x"] == 0.25).all()
