"""From the names of a run's results to the recipe for a call's objects. `results.rs` follows it."""

from collections import Counter, namedtuple
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ._errors import Error
from ._hints import Module

Recipe = tuple[str, Any]
Reading = tuple[list[tuple[int, int]], list[int], Recipe]
# The position of a result, or the parts of something by their names.
Tree = Any

# Stands for an entry that the call has left alone.
KEPT = object()
END_OF_TEXT = "\0"


def nested(names: dict[str, int]) -> dict[str, Tree]:
    root: dict[str, Tree] = {}
    for name, at in names.items():
        *parents, last = name.split("/")
        node = root
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = at
    return root


def call(function: Callable[..., Any], *parts: Recipe) -> Recipe:
    return "call", (function, parts)


def listed(*items: Any) -> list[Any]:
    return list(items)


class Holder(NamedTuple):
    """A caller's object that a call may change, and how to give it its new entries."""

    place: int
    update: Callable[[Any, Any], None]


@dataclass
class Reader:
    """Reads what `_inside.py` has described."""

    # The place of each array, by the name of its input.
    arrays: dict[str, int] = field(default_factory=dict)
    # The place of each object that the net knows by its position.
    known: list[int] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    classes: list[type] = field(default_factory=list)
    # What the author calls each variable of the script.
    titles: dict[str, str] = field(default_factory=dict)
    # How many places the guards fill.
    places: int = 0

    def __call__(self, names: list[str]) -> Reading:
        tree = nested({name: at for at, name in enumerate(names)})
        writes = [(at, self.arrays[name]) for name, at in tree.items() if name in self.arrays]
        cook = _Cook(self)
        updates = [
            cook.update(self.holders[int(at)], it) for at, it in tree.get("out1", {}).items()
        ]
        stored = set(cook.memories)
        result = cook.recipe(tree["out0"])
        if any(cook.memories[it] > 1 for it in stored) or "" in stored:
            raise Error("the call stores a view of an array that is kept too: store a `.copy()`")
        changed = [self.holders[int(at)].place for at in tree.get("out1", {})]
        return writes, changed, call(_last, *updates, result) if updates else result


class _Cook:
    """Writes the recipes of one reading, in the order in which they are followed."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        # The place of each new object, by its identity.
        self.made: dict[str, int] = {}
        # How many new arrays are parts of each piece of memory. That of the caller's is "".
        self.memories: Counter[str] = Counter()

    def update(self, holder: Holder, tree: Tree) -> Recipe:
        new = self.recipe(tree["whole"]) if "whole" in tree else self.pairs(tree["entries"])
        return call(holder.update, ("found", holder.place), new)

    def each(self, tree: Tree) -> list[Recipe]:
        return [self.recipe(it) for it in tree.values()]

    def pairs(self, tree: Tree) -> Recipe:
        return call(_paired, *(it for pair in tree.get("1", {}).values() for it in self.each(pair)))

    def recipe(self, tree: Tree) -> Recipe:
        ((kind, it),) = tree.items()
        match kind:
            case "none" | "empty" | "kept":
                return "constant", {"none": None, "empty": (), "kept": KEPT}[kind]
            case "value" | "number" | "array":
                return kind, it
            case "either":
                return call(_either, ("value", it["0"]), ("number", it["1"]))
            case "numbers":
                return call(_numbers, ("array", it["0"]), ("array", it["1"]))
            case "view":
                return call(_read_only, ("array", it))
            case "known":
                return "found", self.reader.known[int(*it)]
            case "new":
                return self.new(*next(iter(it.items())))
            case "text":
                return "constant", _text(it)
            case "dtype":
                return "constant", np.dtype(_text(it))
            case "tuple":
                return "tuple", self.each(it)
            case "range" | "slice":
                return call(range if kind == "range" else slice, *self.each(it["tuple"]))
            case "named":
                cls = self.recipe(it["0"])
                if cls[0] == "constant":
                    cls = "constant", _named_tuple(cls[1], _text(it["1"]))
                return call(tuple.__new__, cls, ("tuple", self.each(it.get("2", {}))))
            case "list" | "set":
                items = call(listed, *self.each(it.get("1", {})))
                return items if kind == "list" else call(set, items)
            case "dict":
                return self.pairs(it)
            case "namespace":
                return call(_instance, ("constant", SimpleNamespace), self.pairs(it))
            case "instance":
                cls = self.recipe(it["0"])
                if cls == ("constant", "Module"):
                    cls = "constant", Module
                elif cls[0] == "constant":
                    raise _cannot_leave(cls[1])
                return call(_instance, cls, self.pairs(it))
        raise _cannot_leave(_text(it))

    def new(self, identity: str, tree: Tree) -> Recipe:
        if identity in self.made:
            return "found", self.made[identity]
        recipe = self.recipe(tree)
        if identity and ("array" in tree or "view" in tree):
            self.memories["" if "view" in tree else identity.removesuffix(" part")] += 1
        if not identity or identity.endswith(" part"):
            return recipe
        self.made[identity] = self.reader.places + len(self.made)
        return "keep", recipe


def _cannot_leave(kind: str) -> Error:
    return Error(
        f"a `{kind}` that a compiled function makes cannot leave it: "
        "give data, or an instance of a class that is defined outside"
    )


def _text(tree: Tree) -> str:
    parts = []
    while not isinstance(tree, int):
        ((part, tree),) = tree.items()
        parts.append(part)
    return "/".join(parts[:-1])


@cache
def _named_tuple(name: str, fields: str) -> type:
    return namedtuple(name, fields)


def _last(*objects: Any) -> Any:
    return objects[-1]


def _paired(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2]))


def _either(scalar: np.generic, is_numpy: bool) -> Any:
    return scalar if is_numpy else scalar.item()


def _numbers(values: np.ndarray, are_numpy: np.ndarray) -> list[Any]:
    if not are_numpy.any():
        return list(values.tolist())
    return list(values) if are_numpy.all() else list(map(_either, values, are_numpy))


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _instance(cls: Any, fields: dict[str, Any]) -> Any:
    base = next(it for it in cls.__mro__ if it.__module__ in ("builtins", "types"))
    made = base.__new__(cls)
    update_fields((), made, fields)
    return made


def update_items(holder: Any, new: Any) -> None:
    """For a list or a set. `new` is another, or a dict of the entries."""
    if isinstance(new, dict):
        new = {key: holder[key] if it is KEPT else it for key, it in new.items()}
    if isinstance(holder, list):
        holder[:] = new.values() if isinstance(new, dict) else new
    else:
        holder.clear()
        holder.update(new)


def update_dict(before: tuple[Any, ...], holder: dict[Any, Any], new: dict[Any, Any]) -> None:
    """Leaves alone the entries that other threads have made meanwhile."""
    for key in before:
        if key not in new:
            holder.pop(key, None)
    kept = [key for key in before if key in new]
    is_reordered = kept != [*new][: len(kept)]
    for key, it in new.items():
        old = holder.pop(key, None) if is_reordered else None
        if is_reordered or it is not KEPT:
            holder[key] = old if it is KEPT else it


def update_fields(before: tuple[str, ...], holder: Any, new: dict[str, Any]) -> None:
    owner: Any = type if isinstance(holder, type) else object
    owner = SimpleNamespace if isinstance(holder, SimpleNamespace) else owner
    for name in before:
        if name not in new:
            owner.__delattr__(holder, name)
    for name, it in new.items():
        if it is not KEPT:
            owner.__setattr__(holder, name, it)


def update_global(name: str, namespace: dict[str, Any], new: dict[str, Any]) -> None:
    if "value" in new:
        namespace[name] = new["value"]
    else:
        del namespace[name]


def update_cell(cell: Any, new: dict[str, Any]) -> None:
    if "value" in new:
        cell.cell_contents = new["value"]
    else:
        del cell.cell_contents


def fields_updater(before: tuple[str, ...]) -> Callable[[Any, Any], None]:
    return partial(update_fields, before)
