"""The Python examples of the page on launching in one's own process."""

import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/in-process.md"


def test_the_examples_run():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(example, names)
    assert names["table"].grad.abs().sum() > 0
    assert (names["x"] == 0.25).all()
