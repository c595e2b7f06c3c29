"""Rebuilding a call's data in a net: numbers, arrays, containers and instances."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from . import _random
from ._errors import Error
from ._guards import Route
from ._hints import Module
from ._results import fields_updater, update_dict, update_items
from ._script import Fixing, History, Script, literal, spelled

# A longer list of numbers is one input, whatever its length.
MOST_UNPACKED = 32
NUMBERS = (bool, int, float, complex)
PACKED = {int: np.int64, float: np.float64}


def is_supported(dtype: np.dtype[Any]) -> bool:
    is_long = dtype.itemsize > (16 if dtype.kind == "c" else 8)
    return dtype.kind in "biufc" and dtype.isnative and not is_long


def converter_of(value: Any) -> Callable[[Any], np.ndarray] | None:
    """What shows another library's tensor, or a mapped file, as an array without a copy."""
    if type(value) is np.memmap:
        return np.asarray
    is_foreign = hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)
    return np.from_dlpack if is_foreign else None


def _packed(kind: type, items: list[Any]) -> np.ndarray | None:
    is_alike = type(items) is list and {*map(type, items)} == {kind}
    try:
        return np.array(items, PACKED.get(kind, kind)) if is_alike else None
    except OverflowError:
        return None


def _has(name: str, holder: Any) -> bool:
    return hasattr(holder, name)


def _is_key(key: Any) -> bool:
    return isinstance(key, Enum) or literal(key) is not None


def _complaint(value: Any) -> str | None:
    """What is wrong with an object of a type that is mostly fine."""
    if type(value) is np.ndarray and not is_supported(value.dtype):
        return f"has the dtype {value.dtype}, which netc lacks"
    if type(value) is dict and not all(map(_is_key, value)):
        return "has keys that are not numbers, strings or tuples of them"
    if type(value) is set and any(literal(it) is None for it in value):
        return "has items that are not numbers, strings or tuples of them"
    return None


class Data(Script):
    """A subclass says what functions, classes and modules are."""

    def __init__(self, history: History, fixing: Fixing) -> None:
        super().__init__()
        self.history, self.fixing = history, fixing
        # By its address: each object that is met only once, its variable and its place.
        self.seen: dict[int, tuple[Any, str, int]] = {}
        self.mentions: set[str] = set()
        # The addresses of the bit generators.
        self.drawn: set[int] = set()
        # The input and the variable of each vector with gaps, and whether it can be written.
        self.strided: list[tuple[str, str, bool]] = []

    def visit_code(self, value: Any, route: Route) -> str | None:
        raise NotImplementedError

    def class_complaint(self, cls: type) -> str | None:
        raise NotImplementedError

    def visit(self, value: Any, route: Route) -> str:
        """Gives an expression for `value`, and adds the guards under which it stays right."""
        kind = type(value)
        if id(value) in self.seen:
            _, variable, place = self.seen[id(value)]
            self.guards.add(route, "again", place)
            return variable
        if kind in NUMBERS or isinstance(value, np.generic) and is_supported(value.dtype):
            return self.number(value, route)
        if kind is not tuple and (text := literal(value)):
            self.mentions.add(value if kind is str else "")
            place = self.guards.add(route, "equal", value)
            if kind in (range, slice):
                self.spelled_alike(value, place)
            return text
        if kind is np.str_:
            self.mentions.add(str(value))
            self.guards.add(route, "equal", value)
            return repr(str(value))
        if isinstance(value, np.dtype) and is_supported(value):
            self.guards.add(route, "equal", value)
            return f"_np.dtype({value.name!r})"
        if complaint := _complaint(value):
            self.guards.check(self.guards.add(route), "call", _complaint, "equal", complaint)
            return self.refusal(f"`{route.title}` {complaint}", "convert it before the call")
        visitors: dict[type, Callable[[Any, Route], str]] = {
            np.ndarray: self.array,
            tuple: self.visit_tuple,
            list: self.visit_list,
            dict: self.visit_dict,
            set: self.visit_set,
        }
        if kind in visitors:
            return visitors[kind](value, route)
        if convert := converter_of(value):
            place = self.guards.add(route, "type", kind)
            return self.visit(convert(value), route._replace(parent=place, way="call", key=convert))
        if generator := _random.kind_of(value):
            return self.generator(value, route, generator)
        return self.visit_code(value, route) or self.instance(value, route)

    def spelled_alike(self, value: Any, place: int) -> None:
        """Equality does not tell `1` from `1.0` within a container."""
        self.guards.check(place, "call", repr, "equal", repr(value))

    def note(self, value: Any, variable: str, place: int, is_mutable: bool = True) -> str:
        self.seen[id(value)] = value, variable, place
        self.know(variable, place)
        if is_mutable:
            self.guards.distinct.append(place)
        return variable

    def is_fixed(self, kind: type, route: Route, value: Any) -> bool:
        is_whole = issubclass(kind, int | np.integer)
        if kind in (bool, np.bool_) or self.fixing >= (Fixing.INTEGERS if is_whole else Fixing.ALL):
            return True
        return not route.fields and not self.history.has_varied(route.title, value)

    def number(self, value: Any, route: Route) -> str:
        kind = type(value)
        is_huge = kind is int and not -(2**63) <= value < 2**63
        # Equality does not tell the zeros of these apart.
        is_comparable = kind is not complex and not isinstance(value, np.inexact)
        if is_huge or is_comparable and self.is_fixed(kind, route, value):
            self.guards.add(route, "equal", value)
            is_python = kind in NUMBERS
            return f"({literal(value)})" if is_python else f"_np.{value.dtype.name}({value.item()})"
        return self.number_input(value, route)

    def number_input(self, value: Any, route: Route) -> str:
        name, kind = self.input(), type(value)
        if kind not in NUMBERS:
            self.guards.add(route, "scalar", (name, value))
            return name
        self.guards.add(route, "number", (name, kind))
        return self.variable(f"{kind.__name__}({name})")

    def array_input(self, array: np.ndarray, route: Route) -> str:
        name = self.input()
        self.reader.arrays[name] = self.guards.add(route, "array", (name, route.title, array, True))
        return name

    def array(self, array: np.ndarray, route: Route) -> str:
        name, flags = self.array_input(array, route), array.flags
        if array.ndim == 0:
            variable = self.variable(f"{name}.reshape(())")
        elif flags.aligned and (flags.c_contiguous or flags.f_contiguous):
            variable = self.variable(name if flags.c_contiguous else f"{name}.T")
        elif array.ndim == 1:
            variable = self.variable(name)
            self.strided.append((name, variable, flags.writeable))
        else:
            # Whether `reshape` gives a view of it is then not taken for granted.
            variable = self.variable(f"_b.scattered({name})")
            self.after += [f"{name}[...] = {variable}"] * flags.writeable
        if not flags.writeable:
            variable = self.variable(f"_b.read_only({variable})")
        return self.note(array, variable, self.guards.last)

    def show_gaps(self) -> None:
        """Makes the net know which vectors are not contiguous, if some code could tell."""
        if self.mentions & {"ravel", "ascontiguousarray", "asfortranarray", "flags", "require"}:
            for name, variable, is_writeable in self.strided:
                self.making[self.making.index(f"{variable} = {name}")] += "[::-1].copy()[::-1]"
                self.after += [f"{name}[...] = {variable}"] * is_writeable

    def items(self, sequence: Any, route: Route, place: int) -> str:
        return spelled(
            self.visit(it, route.then(place, "position", at)) for at, it in enumerate(sequence)
        )

    def visit_tuple(self, value: Any, route: Route) -> str:
        return self.items(value, route, self.guards.add(route, "sequence", value))

    def packed_list(self, value: Any, route: Route) -> str | None:
        is_growing = self.history.has_varied(f"len({route.title})", len(value))
        kind = type(value[0]) if value else type(None)
        is_numeric = kind in PACKED or issubclass(kind, np.number) and is_supported(np.dtype(kind))
        if not is_numeric or len(value) <= MOST_UNPACKED and not is_growing:
            return None
        is_fixed = self.fixing >= (
            Fixing.INTEGERS if issubclass(kind, int | np.integer) else Fixing.ALL
        )
        array = _packed(kind, value)
        if array is None or is_fixed and len(value) <= MOST_UNPACKED:
            return None
        place = self.guards.add(route, "type", type(value))
        name = self.array_input(
            array, route._replace(parent=place, way="call", key=partial(_packed, kind))
        )
        variable = self.variable(f"{name}.tolist()" if kind in PACKED else f"list({name})")
        self.track(variable, place, update_items, before=name)
        return self.note(value, variable, place)

    def visit_list(self, value: Any, route: Route) -> str:
        if variable := self.packed_list(value, route):
            return variable
        place = self.guards.add(route, "sequence", value)
        variable = self.note(value, self.variable("[]"), place)
        self.making.append(f"{variable}.extend({self.items(value, route, place)})")
        self.track(variable, place, update_items)
        return variable

    def visit_dict(self, value: Any, route: Route) -> str:
        place = self.guards.add(route, "keys", value)
        if any(type(key) is tuple for key in value):
            self.spelled_alike([*value], self.guards.check(place, "call", list))
        variable = self.note(value, self.variable("{}"), place)
        for key, it in value.items():
            self.mentions.add(key if type(key) is str else "")
            spelling = literal(key) or self.visit(key, Route(place, "constant", key))
            item = self.visit(it, route.then(place, "item", key))
            self.making.append(f"{variable}[{spelling}] = {item}")
        self.track(variable, place, partial(update_dict, (*value,)))
        return variable

    def visit_set(self, value: Any, route: Route) -> str:
        place = self.guards.add(route, "equal", value.copy())
        self.spelled_alike(value, place)
        items = spelled(sorted(str(literal(it)) for it in value))
        variable = self.note(value, self.variable(f"set({items})"), place)
        self.track(variable, place, update_items)
        return variable

    def generator(self, value: Any, route: Route, kind: _random.Kind) -> str:
        place = self.guards.add(route, "type", type(value))
        try:
            words = kind.read(value)
        except TypeError:
            self.guards.check(place, "itself", None, "is", value)
            return self.refusal(
                f"netc lacks the bit generator of `{route.title}`", "use `default_rng`"
            )
        bits = kind.bits(value)
        if id(bits) in self.drawn:
            raise Error(f"`{route.title}` has the bit generator of another generator: use only one")
        self.drawn.add(id(bits))
        self.guards.distinct.append(self.guards.check(place, "call", kind.bits))
        name = self.array_input(words, Route(place, "call", kind.read, route.title))
        variable = self.variable(f"_b.{kind.builder}({name})")
        state = self.variable("[]")
        self.after.append(f"{state}.extend(({name}.copy(), _b.{kind.reader}({variable})))")
        self.track(state, place, partial(kind.move_on, route.title))
        return self.note(value, variable, place)

    def instance(self, value: Any, route: Route) -> str:
        kind = type(value)
        complaint = None if kind in (SimpleNamespace, Module) else self.class_complaint(kind)
        if complaint or isinstance(value, BaseException):
            self.guards.add(route, "type", kind)
            cause = f"netc cannot take `{route.title}`, which is a `{kind.__name__}`"
            return self.refusal(
                cause + (complaint or ""), "pass its numbers, or make it inside the function"
            )
        if isinstance(value, tuple):
            place = self.guards.add(route, "sequence", value)
            if hasattr(value, "__dict__"):
                self.guards.check(place, "attribute", "__dict__", "keys", vars(value))
                if vars(value):
                    cause = f"`{route.title}` is a named tuple with attributes of its own"
                    return self.refusal(cause, "make them fields")
            cls = self.visit(kind, Route(place, "constant", kind, kind.__name__))
            return self.variable(f"{cls}._make({self.items(value, route, place)})")
        place = self.guards.add(route, "type", kind)
        cls = self.visit(kind, Route(place, "constant", kind, kind.__name__))
        if isinstance(value, Enum):
            self.guards.check(place, "itself", None, "is", value)
            return f"{cls}[{value.name!r}]"
        variable = self.note(value, self.variable(f"_b.instance({cls})"), place)
        fields = {}
        for name in [name for it in kind.__mro__[::-1] for name in _slots(it)]:
            if hasattr(value, name):
                fields[name] = self.visit(
                    getattr(value, name), route.then(place, "attribute", name)
                )
            else:
                self.guards.check(place, "call", partial(_has, name), "is", False)
        if hasattr(value, "__dict__"):
            holder = self.guards.check(place, "attribute", "__dict__", "keys", vars(value))
            for name, it in vars(value).items():
                fields[name] = self.visit(it, route.then(holder, "item", name, name))
        self.making += [f"_b.set_field({variable}, {name!r}, {it})" for name, it in fields.items()]
        self.track(variable, place, fields_updater((*fields,)))
        return variable


def _slots(cls: type) -> list[str]:
    members = vars(cls).items() if "__slots__" in vars(cls) else ()
    return [name for name, it in members if isinstance(it, MemberDescriptorType)]
