"""The text that rebuilds a call's objects inside a net, with the guards under which it holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from . import _library
from ._guards import Guards, Route
from ._results import Holder, Reader

PROLOGUE = "import numpy as _np\nimport netc._boundary as _b\nimport _inside\n"


class Fixing(IntEnum):
    """Which numbers are constants of the net, which then serves only those values."""

    STEADY = 0  # those outside the arguments that have never changed
    INTEGERS = 1
    ALL = 2


@dataclass
class History:
    """What earlier calls have had in each place."""

    last: dict[str, str] = field(default_factory=dict)
    varied: set[str] = field(default_factory=set)

    def has_varied(self, place: str, value: Any) -> bool:
        if self.last.setdefault(place, repr(value)) != repr(value):
            self.varied.add(place)
        return place in self.varied


def literal(value: Any) -> str | None:
    """The text of a value that has no parts but such values, and cannot change."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if kind is complex:
        return f"complex({literal(value.real)}, {literal(value.imag)})"
    if kind is slice:
        bounds = literal((value.start, value.stop, value.step))
        return bounds and f"slice{bounds}"
    if kind is tuple:
        items = [literal(it) for it in value]
        return None if None in items else spelled(map(str, items))
    if kind in (bool, int, float, str, range) or value is None or value is ...:
        return repr(value)
    return None


def spelled(items: Any) -> str:
    return "(" + "".join(f"{it}, " for it in items) + ")"


class Script:
    def __init__(self) -> None:
        self.guards, self.reader = Guards(), Reader()
        self.inputs: list[str] = []
        # The entry's lines: those that make objects, that tie them together, and after the call.
        self.making: list[str] = []
        self.tying: list[str] = []
        self.after: list[str] = []
        # The variables of `reader.known`, and of `reader.holders` with their first contents.
        self.known: list[str] = []
        self.holders: list[tuple[str, str | None]] = []
        self.imports: dict[tuple[str, str], str] = {}
        self.variables = 0

    def variable(self, value: str | None = None) -> str:
        self.variables += 1
        name = f"_{self.variables}"
        if value is not None:
            self.making.append(f"{name} = {value}")
        return name

    def input(self) -> str:
        self.inputs.append(f"_i{len(self.inputs)}")
        return self.inputs[-1]

    def imported(self, module: str, name: str = "") -> str:
        if module == "builtins" and name:
            return name
        if (module, name) not in self.imports:
            variable = self.imports[module, name] = self.variable()
            start = f"from {module} import {name}" if name else f"import {module}"
            self.making.append(f"{start} as {variable}")
        return self.imports[module, name]

    def defined(self, name: str, *lines: str) -> str:
        """What a definition gives, which has its own name and hides no other."""
        self.making += ["def _define():", *(f"    {it}" for it in lines), f"    return {name}"]
        return self.variable("_define()")

    def refusal(self, cause: str, remedy: str) -> str:
        """Can be passed around, but any use of it is an error."""
        return self.variable(f"_b.refused({cause!r}, {remedy!r})")

    def know(self, variable: str, place: int) -> None:
        """Makes a result that is this object the caller's own."""
        self.known.append(variable)
        self.reader.titles[variable] = self.guards.titles.get(place, "")
        self.reader.known.append(place)

    def track(
        self,
        variable: str,
        place: int,
        update: Callable[[Any, Any], None],
        before: str | None = None,
    ) -> None:
        """Makes the caller see changes to this object."""
        self.holders.append((variable, before))
        self.reader.holders.append(Holder(place, update))

    def library_object(self, value: Any, route: Route) -> tuple[str, str] | None:
        found = _library.find(value)
        if found:
            self.guards.add(route, "is", value)
        return found

    def body(self, call: str) -> list[str]:
        """Leaves the result in `_result`, and the first contents of holder `n` in `_was{n}`."""
        firsts = [before or f"_inside.entries({it})" for it, before in self.holders]
        noting = [f"_was{at} = {it}" for at, it in enumerate(firsts)]
        return [*self.making, *self.tying, *noting, f"_result = {call}", *self.after]


def function_text(name: str, parameters: list[str], body: list[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {it}\n" for it in body)
