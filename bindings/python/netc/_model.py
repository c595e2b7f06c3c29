"""Nets from files, as callables."""

import dataclasses
import os
from collections.abc import Mapping
from functools import partial
from os import PathLike
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._data import NUMBERS, converter_of
from ._errors import Error, exception_for, translated, warn
from ._function import MAX_VARIANTS, Limits
from ._guards import ARGS, KWARGS, Guards, Route
from ._native import Dispatcher, Failure, Net, Program, Variant
from ._results import Reading, Recipe, Tree, call, listed, nested

SOURCES = (".def", ".py", ".c2s")


class Inputs:
    """Takes arguments apart into named tensors."""

    def __init__(self) -> None:
        self.guards = Guards()
        # The place of each array by its name, and the sample of each input.
        self.arrays: dict[str, int] = {}
        self.samples: dict[str, Any] = {}

    def visit(self, value: Any, route: Route) -> None:
        name, kind, guards = "/".join(route.fields), type(value), self.guards
        if value is None:
            guards.add(route, "is", None)
        elif kind in NUMBERS:
            guards.add(route, "literal", name)
            self.samples[name] = value
        elif isinstance(value, np.generic):
            guards.add(route, "scalar", (name, value))
            self.samples[name] = np.asarray(value)
        elif kind is np.ndarray:
            self.arrays[name] = guards.add(route, "array", (name, route.title, value, False))
            self.samples[name] = value
        elif kind is dict:
            place = guards.add(route, "keys", value)
            for key, it in value.items():
                self.visit(it, route.then(place, "item", key))
        elif isinstance(value, tuple | list):
            place = guards.add(route, "sequence", value)
            for at, it in enumerate(value):
                self.visit(
                    it, route.then(place, "position", at, getattr(value, "_fields", {at: None})[at])
                )
        elif convert := converter_of(value) or _opener_of(value):
            place = guards.add(route, "type", kind)
            self.visit(convert(value), route._replace(parent=place, way="call", key=convert))
        else:
            raise TypeError(f"a net cannot take `{route.title}`, which is a `{kind.__name__}`")


def _opener_of(value: Any) -> Any:
    """What gives the fields of an object as a dict."""
    if dataclasses.is_dataclass(value):
        return lambda it: {field.name: getattr(it, field.name) for field in dataclasses.fields(it)}
    return (
        vars if isinstance(value, SimpleNamespace) else dict if isinstance(value, Mapping) else None
    )


def _recipe(tree: Tree) -> Recipe:
    if isinstance(tree, int):
        return "value", tree
    parts = [_recipe(it) for it in tree.values()]
    if list(tree) == [str(at) for at in range(len(tree))]:
        return call(listed, *parts)
    return call(partial(_keyed, list(tree)), *parts)


def _keyed(keys: list[str], *values: Any) -> dict[str, Any]:
    return dict(zip(keys, values))


def _read(program: Program, arrays: dict[str, int], names: list[str]) -> Reading:
    declared = [it for it in program.output_names() if program.written_input(it) is None]
    writes, results, parts = [], {}, {}
    for at, name in enumerate(names):
        port, slash, fields = name.partition("/")
        if name in declared:
            results[name] = at
        elif (written := program.written_input(port)) is None:
            parts[name] = at
        elif written + slash + fields in arrays:
            writes.append((at, arrays[written + slash + fields]))
    found = results | nested(parts)
    if declared == ["out"] and "out" not in found and found:
        declared = [
            f"out{at}" for at in range(1 + max(int(it.removeprefix("out")) for it in found))
        ]
    recipes = [_recipe(found[it]) if it in found else ("constant", None) for it in declared]
    is_lone = len(recipes) == 1 and declared != ["out0"]
    whole = recipes[0] if is_lone else ("tuple", recipes) if recipes else ("constant", None)
    return writes, [], whole


class Model(Dispatcher):
    """A net as a function. It gives its one result, or a tuple of them."""

    __module__ = "netc"

    def __init__(self, net: Net, limits: Limits, seed: int | None) -> None:
        self._net, self._limits, self._seed = net, limits, seed
        with translated():
            self._program = Program(net, *limits, seed)
        self._variants: list[Variant] = []
        self._use(self._variants)

    @property
    def name(self) -> str:
        """That of the entry, or what else the net calls itself."""
        return self._net.name()

    @property
    def inputs(self) -> list[str]:
        """The names of the parameters, in order."""
        return self._program.input_names()

    @property
    def outputs(self) -> list[str]:
        """The names of the results, in order."""
        return [it for it in self._program.output_names() if not self._program.written_input(it)]

    def __repr__(self) -> str:
        return f"<netc.Model {self._program.signature()}>"

    def reset(self) -> None:
        """Leaves every global unset, and starts the random draws again."""
        self._program.reset()

    def save(self, path: str | PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes a `.pb`, `.pbtxt`, `.json`, `.onnx` or `.c` file. Samples stand in for hints."""
        with translated():
            reports = self._net.save(path, self._inputs(args, kwargs).samples)
        warn(reports)

    def _inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Inputs:
        names, inputs = self.inputs, Inputs()
        if len(args) > len(names):
            raise TypeError(f"the net takes {len(names)} arguments, but is given {len(args)}")
        inputs.guards.check(ARGS, "itself", None, "length", len(args))
        inputs.guards.check(KWARGS, "itself", None, *(("keys", kwargs) if kwargs else ("is", None)))
        for at, (name, it) in enumerate(zip(names, args)):
            inputs.visit(it, Route(ARGS, "position", at, name, (name,)))
        for name, it in kwargs.items():
            inputs.visit(it, Route(KWARGS, "item", name, name, (name,)))
        return inputs

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs = self._inputs(args, kwargs)
        variant = Variant(
            self._program,
            inputs.guards.steps,
            [],
            partial(_read, self._program, inputs.arrays),
            False,
        )
        with translated():
            outcome = variant.call(self, args, kwargs, 0)
        if outcome is None:
            raise Error("an integer is past 64 bits, or the arguments have changed during the call")
        self._variants.insert(0, variant)
        del self._variants[MAX_VARIANTS:]
        return outcome[0]

    def _fail(self, variant: Variant, failure: Failure, *_: Any) -> Any:
        raise exception_for(failure)

    def __reduce__(self) -> Any:
        return _from_bytes, (self._net.to_bytes(), self._limits, self._seed)


def _from_bytes(data: bytes, limits: Limits, seed: int | None) -> Model:
    return Model(Net.from_bytes(data), limits, seed)


def load(
    path: str | PathLike[str],
    *,
    entry: str | None = None,
    constants: Mapping[str, Any] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
) -> Model:
    """Reads a net, or compiles the function `entry` of a `.def` or `.py` file.

    The `constants` fix inputs. Without a `seed`, random draws differ from run to run.
    """
    limits = Limits(threads, timeout, memory_limit).checked()
    os.stat(path)
    with translated():
        if os.fspath(path).lower().endswith(SOURCES):
            net, reports = Net.compile_file(path, entry)
            warn(reports)
        elif entry is None:
            net = Net.load(path)
        else:
            raise ValueError("`entry` picks a function of a source file, and this is a net")
        if constants:
            fixed = Inputs()
            for name, it in constants.items():
                fixed.visit(it, Route(KWARGS, "item", name, name, (name,)))
            net = net.with_constants(fixed.samples)
    return Model(net, limits, seed)
