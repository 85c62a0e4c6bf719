"""What a description declares, and how a call's keywords are sorted by that."""

from __future__ import annotations

import copy
import difflib
import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from ._errors import Error, InvalidKernel, invalid_argument, naming
from ._tensors import Json, plain

# The keys under which a description holds the kernel that it is derived from.
_DERIVING = ("gradient", "forward")
_DECLARING = ("types", "comptime", "inputs", "let", "recipes")


def _recipe_name(head: str) -> str:
    return head.partition("(")[0].strip()


def _section(description: Json, key: str) -> Json:
    """A malformed one counts as empty here; the daemon says what is wrong with it."""
    section = description.get(key)
    return section if isinstance(section, dict) else {}


class Signature:
    """The names that a description declares, with those of the kernel that it uses."""

    def __init__(self, *descriptions: Json) -> None:
        self.roles: dict[str, str] = {}
        self.outputs: list[str] = []
        self.optional_outputs: set[str] = set()
        self.hideable: set[str] = set()
        self.scratch: set[str] = set()
        for description in descriptions:
            self.scratch.update(_section(description, "scratch"))
            declared_here = {_recipe_name(key) for role in _DECLARING for key in _section(description, role)}
            self.hideable -= declared_here
            self.outputs = [name for name in self.outputs if name not in declared_here]
            self.optional_outputs -= declared_here
            if isinstance(description.get("hideable"), list):
                self.hideable.update(map(str, description["hideable"]))
            for role in ("types", "comptime", "recipes", "outputs"):
                self.roles.update((_recipe_name(key), role) for key in _section(description, role))
            for name, declared in _section(description, "inputs").items():
                self.roles[name] = "tensor" if "[" in str(declared).partition("=")[0] else "scalar"
            for name, declared in _section(description, "outputs").items():
                self.outputs.append(name)
                if str(declared).rstrip().endswith("?"):
                    self.optional_outputs.add(name)

    def with_inputs(self, inputs: Mapping[str, str]) -> Signature:
        changed = copy.deepcopy(self)
        changed.roles.update(Signature({"inputs": dict(inputs)}).roles)
        return changed

    def in_order(self, outputs: Collection[str]) -> list[str]:
        """As the description has them. Last come the gradients of inputs that only a call's recipes read."""
        if len(outputs) == 1:
            return list(outputs)
        return [name for name in self.outputs if name in outputs] + [
            name for name in outputs if name not in self.outputs
        ]

    def refuse(self, name: str) -> Exception:
        close = difflib.get_close_matches(name, self.roles, 1)
        hint = f"did you mean '{close[0]}'?" if close else f"it takes {', '.join(self.roles) or 'nothing'}"
        return invalid_argument(f"the kernel has no '{name}'; {hint}")


def _read_description(path: Path) -> Json:
    def refuse(message: str) -> InvalidKernel:
        return InvalidKernel(f"{path}{message}", "invalid_kernel")

    def make_object(pairs: list[tuple[str, Any]]) -> Json:
        members: Json = {}
        for key, value in pairs:
            if key in members:
                raise refuse(f": '{key}' is given twice")
            members[key] = value
        return members

    try:
        description = json.loads(path.read_bytes(), object_pairs_hook=make_object)
    except json.JSONDecodeError as error:
        raise refuse(f":{error.lineno}:{error.colno}: not valid JSON: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise refuse(f" is not UTF-8 text: {error.reason} at byte {error.start}") from None
    if not isinstance(description, dict):
        raise refuse(" is not a kernel description, which is a JSON object")
    return description


def read_kernel(source: str | os.PathLike[str] | Mapping[str, Any]) -> str | Json:
    """A library kernel's name, a description, or the description in a file."""
    if isinstance(source, str) and not set(source) & set("./"):
        return source
    return plain(source) if isinstance(source, Mapping) else _read_description(Path(source))


def _deriving_key(kernel: Json) -> str | None:
    return next((key for key in _DERIVING if isinstance(kernel.get(key), (str, dict))), None)


def _layers(kernel: Any, describe: Callable[[str], Json]) -> list[Json]:
    """What a description uses, the innermost first, and then the description."""
    if isinstance(kernel, str):
        return _layers(describe(kernel), describe)
    if not isinstance(kernel, dict):
        return []
    key = _deriving_key(kernel)
    if key is None:
        return [*_layers(kernel.get("use"), describe), kernel]
    layers = _layers(kernel[key], describe)
    saved_count = len(kernel["saved"]) if isinstance(kernel.get("saved"), list) else 0
    saved = {f"saved_{number}": "[]" for number in range(saved_count)}
    if key == "forward":
        return [*layers, {"outputs": saved}]
    inner = Signature(*layers)
    inputs = [name for name, role in inner.roles.items() if role in ("tensor", "scalar")]
    gradients = {
        "inputs": {f"d_{name}": "[]?" for name in inner.outputs} | saved,
        "outputs": {
            f"d_{name}": "[]" for name in (kernel["of"] if isinstance(kernel.get("of"), list) else inputs)
        },
    }
    return [*(layer | {"outputs": {}} for layer in layers), gradients]


def signature_of(kernel: str | Json, describe: Callable[[str], Json]) -> Signature:
    """`describe` gives a library kernel's description."""
    return Signature(*_layers(kernel, describe))


def extend(kernel: str | Json, recipes: Mapping[str, Any], inputs: Mapping[str, str]) -> Json:
    """The kernel with other bodies for its recipes, and with more inputs."""
    description: Json = {"use": kernel} if isinstance(kernel, str) else dict(kernel)
    if key := _deriving_key(description):
        return description | {key: extend(description[key], recipes, inputs)}
    heads = {_recipe_name(head): head for head in _section(description, "recipes")}
    bodies = {heads.get(name, name): body for name, body in recipes.items()}
    for section, added in (("recipes", bodies), ("inputs", inputs)):
        if added:
            description[section] = {**_section(description, section), **added}
    return description


def _is_used(kernel: str | Json) -> bool:
    if isinstance(kernel, str):
        return True
    key = _deriving_key(kernel)
    return _is_used(kernel[key]) if key else "use" in kernel


def declare_scalar(value: float) -> str:
    return {bool: "bool", int: "i64"}.get(type(value), "f32")


def declare_tensor(name: str, dtype: str, rank: int) -> str:
    sizes = ", ".join(f"{name}_size_{dimension}" for dimension in range(rank))
    return f"{dtype}[{sizes}]"


def sort_keywords(
    kernel: str | Json, signature: Signature, arguments: Json, declare: Callable[[str, Any], str]
) -> tuple[str | Json, dict[str, str]]:
    """The kernel with the call's recipes, and the role of each other keyword that is not None.

    `declare` gives the type of an input that only those recipes read.
    """
    roles = {name: signature.roles.get(name) for name, value in arguments.items() if value is not None}
    bodies = [arguments[name] for name, role in roles.items() if role == "recipes"]
    # A hideable name that a recipe reads is the caller's own, unless the recipe calls it.
    read = {word for body in bodies for word in re.findall(r"\w+\b(?!\s*\()", str(body))}
    hidden = read & signature.hideable if read and _is_used(kernel) else ()
    recipes, inputs, others = {}, {}, {}
    for name, role in roles.items():
        if role is None and name not in read:
            raise signature.refuse(name)
        try:
            if role is None or name in hidden:
                inputs[name] = declare(name, arguments[name])
                others[name] = "tensor" if "[" in inputs[name] else "scalar"
            elif role == "recipes":
                recipes[name] = plain(arguments[name])
            else:
                others[name] = role
        except Error as error:
            raise naming(name, error) from None
    return extend(kernel, recipes, inputs) if recipes else kernel, others
