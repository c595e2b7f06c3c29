"""Rebuilding a function in a net, with the functions, classes and modules that it refers to."""

import ast
import builtins
import dataclasses
import enum
import functools
import gc
import importlib
import inspect
import operator
from collections import deque
from collections.abc import Callable
from functools import partial
from importlib import resources
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from . import _classes, _library, _random
from ._data import Data
from ._errors import Error
from ._guards import FUNCTION, Route, fixed
from ._native import Dispatcher
from ._results import fields_updater, update_cell, update_global
from ._script import Fixing, History, literal, spelled
from ._source import OWN_GENERATORS, NoSource, Source, source_of

INSIDE = resources.files(__package__).joinpath("_inside.py").read_text()
CACHED = type(functools.cache(len))


class Transform(NamedTuple):
    """What one of netc's transforms makes of some functions."""

    name: str
    functions: tuple[Any, ...]
    # The further arguments, as text.
    options: str


@dataclasses.dataclass
class Variable:
    """A global, or a variable of an outer function."""

    value: str | None
    place: int
    update: Callable[[Any, Any], None]
    is_rebound: bool = False
    box: str = ""


class Definition(NamedTuple):
    module: str
    source: Source
    variables: dict[str, Variable]


@dataclasses.dataclass
class Namespace:
    """A class or a module. Its members are visited as code turns out to mention them."""

    owner: Any
    variable: str
    place: int
    pending: list[str]
    # The expression of each member that has been visited.
    members: dict[str, str] = dataclasses.field(default_factory=dict)
    # That of each field of a dataclass, whose default stays when the member of its name changes.
    fields: dict[str, str] = dataclasses.field(default_factory=dict)
    # The place of its `__dict__`.
    holder: int = 0


def innermost(target: Any) -> Any:
    """The function that wrappers, transforms and methods lead to."""
    while True:
        if isinstance(target, Transform):
            target = target.functions[0]
        elif isinstance(target, Dispatcher) and hasattr(target, "_target"):
            target = target._target
        elif isinstance(target, partial):
            target = target.func
        elif isinstance(target, MethodType):
            target = target.__func__
        elif not isinstance(target, FunctionType) and isinstance(
            type(target).__call__, FunctionType
        ):
            return type(target).__call__
        else:
            return target


def _is_filled(cell: CellType) -> bool:
    return cell != CellType()


def _is_settled(cached: Any) -> bool:
    """Whether a cached function takes nothing and has its result, which it may not make again."""
    code = getattr(cached.__wrapped__, "__code__", None)
    if not code or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return False
    return not code.co_argcount + code.co_kwonlyargcount and cached.cache_info().currsize > 0


def _is_native_method(value: Any) -> bool:
    """Whether it is bound and has no source, as `rng.normal` and `log.append` are."""
    return (
        type(value) in (MethodType, BuiltinMethodType)
        and _library.is_library(type(value.__self__).__module__)
        and hasattr(type(value.__self__), getattr(value, "__name__", ""))
        and not isinstance(getattr(value, "__func__", None), FunctionType)
    )


class Capture(Data):
    def __init__(self, history: History, fixing: Fixing) -> None:
        super().__init__(history, fixing)
        self.definitions: list[Definition] = []
        self.namespaces: list[Namespace] = []
        # By the address of a cell, or of some globals with a name.
        self.outer: dict[tuple[int, str], Variable] = {}
        self.pending: deque[Callable[[], None]] = deque()
        # The installed packages whose source is compiled too.
        self.followed: set[str] = set()
        # The modules whose shared generator may be drawn from.
        self.drawing: set[str] = set()

    def root(self, target: Any) -> str:
        """The function that is called, which is the `_target` of the one that Python calls."""
        self.follow(target)
        if isinstance(function := innermost(target), FunctionType) and self.is_followed(function):
            try:
                source_of(function)
            except NoSource as cause:
                raise Error(": ".join(cause.args)) from None
        return self.visit(target, Route(FUNCTION, "attribute", "_target", "the function"))

    def follow(self, target: Any) -> None:
        self.followed.add(_library.package_of(_home(innermost(target))))

    def is_followed(self, value: Any) -> bool:
        home = _home(value)
        is_foreign = _library.is_installed(home) and _library.package_of(home) not in self.followed
        return not is_foreign and not _library.is_library(home)

    def visit_code(self, value: Any, route: Route) -> str | None:
        kind = type(value)
        if kind is Transform:
            place = self.guards.add(route, "type", kind)
            for at in (0, 2):
                self.guards.check(place, "position", at, "equal", value[at])
            functions = self.visit(value.functions, Route(place, "position", 1, route.title))
            return self.variable(
                f"{self.imported('netc', value.name)}(*{functions}, {value.options})"
            )
        if isinstance(value, ModuleType):
            return self.module(value, route)
        if found := self.library_object(value, route):
            self.drawing.update([found[0]] if found[1] not in OWN_GENERATORS else [])
            return self.imported(*found)
        if isinstance(value, Dispatcher) and hasattr(value, "_target"):
            self.follow(value)
            return self.wrapper(value, route, "{}", "_target")
        if _library.package_of(kind.__module__) == "numba" and hasattr(value, "py_func"):
            return self.wrapper(value, route, "{}", "py_func")
        if kind is CACHED:
            self.guards.check(self.guards.add(route), "call", _is_settled, "is", _is_settled(value))
            if _is_settled(value):
                result = Route(self.guards.add(route), "call", operator.call, f"{route.title}()")
                return self.variable(f"lambda: {self.visit(value(), result)}")
            return self.wrapper(
                value, route, self.imported("functools", "cache") + "({})", "__wrapped__"
            )
        if _is_native_method(value):
            place = self.guards.add(route, "type", kind)
            self.guards.check(place, "attribute", "__name__", "equal", value.__name__)
            receiver = self.visit(value.__self__, route.then(place, "attribute", "__self__"))
            return self.variable(f"lambda *a, **k: {receiver}.{value.__name__}(*a, **k)")
        if kind is MethodType:
            return self.wrapper(
                value,
                route,
                self.imported("functools", "partial") + "({}, {})",
                "__func__",
                "__self__",
            )
        if kind is slice:
            return self.wrapper(value, route, "slice({}, {}, {})", "start", "stop", "step")
        if kind is partial:
            form = self.imported("functools", "partial") + "({}, *{}, **{})"
            return self.wrapper(value, route, form, "func", "args", "keywords")
        if kind in (staticmethod, classmethod):
            return self.wrapper(value, route, kind.__name__ + "({})", "__func__")
        if kind is property:
            return self.wrapper(value, route, "property({}, {})", "fget", "fset")
        if kind is functools.cached_property:
            return self.wrapper(
                value, route, self.imported("functools", "cached_property") + "({})", "func"
            )
        if kind is FunctionType:
            return self.function(value, route)
        return self.cls(value, route) if isinstance(value, type) else None

    def wrapper(self, value: Any, route: Route, form: str, *names: str) -> str:
        place = self.guards.add(route, "type", type(value))
        parts = [self.visit(getattr(value, it), route.then(place, "attribute", it)) for it in names]
        variable = self.variable(form.format(*parts))
        self.know(variable, place)
        return variable

    def foreign(self, value: Any, route: Route) -> str:
        self.guards.add(route, "is", value)
        home = _home(value)
        name = home if isinstance(value, ModuleType) else f"{home}.{value.__qualname__}"
        remedy = "pass a function of that package through `netc.jit` to have its source compiled"
        return self.refusal(f"netc does not have `{name}`", remedy)

    def function(self, function: FunctionType, route: Route) -> str:
        if not self.is_followed(function):
            return self.foreign(function, route)
        try:
            source = source_of(function)
        except NoSource as cause:
            self.guards.add(route, "is", function)
            return self.refusal(*cause.args)
        place = self.guards.add(route, "type", FunctionType)
        self.guards.check(place, "attribute", "__code__", "is", function.__code__)
        self.mentions |= source.mentions
        self.drawing |= source.drawing
        definition = Definition(f"_f{len(self.definitions)}", source, {})
        self.definitions.append(definition)
        self.making.append(f"import {definition.module}")
        variable = self.with_defaults(function, source, place, f"{definition.module}.{source.name}")
        self.pending.append(lambda: self.outer_variables(function, place, definition))
        return self.note(function, variable, place, is_mutable=False)

    def with_defaults(self, function: FunctionType, source: Source, place: int, callee: str) -> str:
        """Defaults were made long ago, so their text will do only for a literal."""
        code, defaults = function.__code__, {}
        positional, title = code.co_varnames[: code.co_argcount], f"a default of {code.co_qualname}"
        if function.__defaults__ is None and positional:
            self.guards.check(place, "attribute", "__defaults__", "is", None)
        elif function.__defaults__ is not None:
            holder = self.guards.check(
                place, "attribute", "__defaults__", "sequence", function.__defaults__
            )
            names = positional[len(positional) - len(function.__defaults__) :]
            for at, (name, it) in enumerate(zip(names, function.__defaults__)):
                defaults[name] = self.visit(it, Route(holder, "position", at, f"{name}, {title}"))
        if code.co_kwonlyargcount:
            given = function.__kwdefaults__
            holder = self.guards.check(
                place, "attribute", "__kwdefaults__", "keys" if given else "equal", given
            )
            for name, it in (given or {}).items():
                defaults[name] = self.visit(it, Route(holder, "item", name, f"{name}, {title}"))
        written = [isinstance(it, ast.Constant) and literal(it.value) for it in source.defaults()]
        callee = self.variable(callee)
        if [it.strip("()") for it in defaults.values()] == written:
            return callee
        bare = inspect.signature(
            FunctionType(code, {}, closure=function.__closure__)
        ).parameters.values()
        parameters = [
            it.replace(default=_Text(defaults[it.name])) if it.name in defaults else it
            for it in bare
        ]
        passed = [f"{it}={it}" if it.kind is it.KEYWORD_ONLY else str(it) for it in bare]
        head = f"def {source.name}{inspect.Signature(parameters)}:"
        return self.defined(source.name, head, f"    return {callee}({', '.join(passed)})")

    def outer_variables(self, function: FunctionType, place: int, definition: Definition) -> None:
        source, variables, space = definition.source, definition.variables, function.__globals__
        if source.globals:
            holder = self.guards.check(place, "attribute", "__globals__", "is", space)
            variables.update((it, self.global_variable(space, holder, it)) for it in source.globals)
        if function.__closure__:
            holder = self.guards.check(place, "attribute", "__closure__")
            for at, (name, cell) in enumerate(
                zip(function.__code__.co_freevars, function.__closure__)
            ):
                variables[name] = self.cell_variable(cell, Route(holder, "position", at, name))
        for name in source.rebound:
            variables[name].is_rebound = True

    def global_variable(self, space: dict[str, Any], holder: int, name: str) -> Variable:
        if (id(space), name) not in self.outer:
            value = None
            if name in space:
                value = self.visit(space[name], Route(holder, "item", name, name))
            else:
                self.guards.check(holder, "without", name)
            self.outer[id(space), name] = Variable(value, holder, partial(update_global, name))
        return self.outer[id(space), name]

    def cell_variable(self, cell: CellType, route: Route) -> Variable:
        if known := self.outer.get((id(cell), "")):
            self.guards.add(route, "again", known.place)
            return known
        place, value = self.guards.add(route), None
        self.guards.distinct.append(place)
        try:
            contents = cell.cell_contents
        except ValueError:
            self.guards.check(place, "call", _is_filled, "is", False)
        else:
            value = self.visit(contents, Route(place, "attribute", "cell_contents", route.title))
        return self.outer.setdefault((id(cell), ""), Variable(value, place, update_cell))

    def module(self, module: ModuleType, route: Route) -> str:
        if _library.is_library(module.__name__):
            self.guards.add(route, "is", module)
            self.drawing.add(module.__name__)
            return self.imported(module.__name__)
        if not self.is_followed(module):
            return self.foreign(module, route)
        names = [it for it in vars(module) if not it.startswith("__") or it == "__name__"]
        refusal = self.refusal(
            f"the call assigns an attribute of `{module.__name__}`", "use `global` in that module"
        )
        body = ["def __setattr__(self, name, value):", f"    {refusal}()"]
        cls = self.defined("module", "class module:", *(f"    {it}" for it in body))
        place = self.guards.add(route, "is", module)
        return self.namespace(module, self.variable(f"{cls}()"), place, names)

    def class_complaint(self, cls: type) -> str | None:
        if not self.is_followed(cls):
            return f" of `{_library.package_of(cls.__module__)}`"
        found = (
            _classes.complaint(it) for it in cls.__mro__ if not _library.is_library(it.__module__)
        )
        return next((f", and that {it}" for it in found if it), None)

    def cls(self, cls: Any, route: Route) -> str:
        if not self.is_followed(cls):
            return self.foreign(cls, route)
        place, name = self.guards.add(route, "is", cls), cls.__name__
        if complaint := self.class_complaint(cls):
            return self.refusal(
                f"`{name}` is a class{complaint}", "use a plain class or a dataclass"
            )
        bases = [self.visit(it, fixed(it, it.__name__)) for it in _classes.bases_of(cls)]
        body = [f"{it.name}: object" for it in _classes.own_fields(cls)]
        if _classes.is_named_tuple(cls):
            defaults = self.visit(
                (*cls._field_defaults.values(),), fixed((*cls._field_defaults.values(),), name)
            )
            maker = self.imported("collections", "namedtuple")
            bases.append(self.variable(f"{maker}({name!r}, {cls._fields!r}, defaults={defaults})"))
        members = cls.__members__ if issubclass(cls, enum.Enum) else {}
        body += [f"{key} = {literal(it.value)}" for key, it in members.items()]
        variable = self.defined(
            name, f"class {name}{spelled(bases)}:", *(f"    {it}" for it in body or ["pass"])
        )
        self.namespace(cls, variable, place, _classes.members_of(cls))
        self.reader.classes.append(cls)
        for key, member in members.items():
            self.enum_member(member, f"{variable}.{key}")
        return variable

    def enum_member(self, member: enum.Enum, expression: str) -> None:
        place = self.guards.add(fixed(member))
        self.know(expression, place)
        self.guards.check(place, "attribute", "__dict__", "keys", vars(member))
        for name, it in vars(member).items():
            if not (name.startswith("_") and name.endswith("_")):
                value = self.visit(it, Route(place, "attribute", name, f"{member}.{name}"))
                self.making.append(f"_b.set_field({expression}, {name!r}, {value})")
        self.track(expression, place, fields_updater(()))

    def namespace(self, owner: Any, variable: str, place: int, names: list[str]) -> str:
        # The guard needs the dict itself, of which a class shows only a proxy.
        own = gc.get_referents(vars(owner))[0] if isinstance(owner, type) else vars(owner)
        holder = self.guards.add(fixed(own), "keys", own)
        self.namespaces.append(Namespace(owner, variable, place, names, holder=holder))
        for it in _classes.own_fields(owner) if isinstance(owner, type) else ():
            self.pending.append(partial(self.dataclass_field, self.namespaces[-1], it))
        return self.note(owner, variable, place, is_mutable=False)

    def dataclass_field(self, space: Namespace, field: dataclasses.Field[Any]) -> None:
        options = [f"{it}={getattr(field, it)}" for it in ("init", "repr", "compare", "kw_only")]
        for name in ("default", "default_factory"):
            if (value := getattr(field, name)) is not dataclasses.MISSING:
                title = f"{space.owner.__name__}.{field.name}"
                options.append(f"{name}={self.visit(value, fixed(value, title))}")
        space.fields[field.name] = f"{self.imported('dataclasses', 'field')}({', '.join(options)})"

    def visit_mentioned(self) -> bool:
        """Visits the members that code now mentions, and tells whether there were any."""
        wanted = [
            (space, name)
            for space in self.namespaces
            for name in space.pending
            if name in self.mentions or name.startswith("_") and name.endswith("_")
        ]
        for space, name in wanted:
            space.pending.remove(name)
            route = Route(space.holder, "item", name, f"{space.owner.__name__}.{name}")
            space.members[name] = self.visit(vars(space.owner)[name], route)
        return bool(wanted)

    def finish(self) -> list[tuple[str, str, str]]:
        """Visits all that is left. Gives each module that the script imports, its file and text."""
        while self.pending or self.visit_mentioned():
            if self.pending:
                self.pending.popleft()()
        self.share_generators()
        self.show_gaps()
        for variable in self.outer.values():
            if variable.is_rebound:
                variable.box = self.variable("_inside.Box()")
                self.making += [f"{variable.box}.value = {variable.value}"] * (
                    variable.value is not None
                )
                self.track(variable.box, variable.place, variable.update)
        modules = [self.tie_definition(it) for it in self.definitions]
        for space in self.namespaces:
            self.tie_namespace(space)
        self.reader.places = self.guards.last + 1
        return [("_inside", "<netc>.py", INSIDE), *modules]

    def share_generators(self) -> None:
        for name, kind in _random.SHARED.items():
            if name in self.drawing or name == "numpy.random" and "rvs" in self.mentions:
                module = importlib.import_module(name)
                self.generator(module, fixed(module, name), kind)

    def tie_definition(self, definition: Definition) -> tuple[str, str, str]:
        module, source, variables = definition
        values = {name: it.box or it.value for name, it in variables.items()}
        if source.name in values and values[source.name] is None:
            # The module has the function under this name, which the author's code does not mean.
            missing = f"_b.refused('NameError: unknown name `{source.name}`', 'define it')"
            values[source.name] = source.name if hasattr(builtins, source.name) else missing
        bound = [name for name, it in values.items() if it is not None]
        self.tying += [f"{module}.{name} = {values[name]}" for name in bound]
        boxed = {name for name, it in variables.items() if it.box}
        return module, source.file, source.module(bound, boxed)

    def tie_namespace(self, space: Namespace) -> None:
        owner, variable = space.owner, space.variable
        for name in [*space.members]:
            # A module shows the present value of a global that its functions assign.
            if (shared := self.outer.get((id(vars(owner)), name))) and shared.box:
                del space.members[name]
                getter = f"property(lambda _: {shared.box}.value)"
                self.tying.append(f"_b.set_field(type({variable}), {name!r}, {getter})")
        self.tying += [
            f"_b.set_field({variable}, {name!r}, {it})"
            for name, it in (space.members | space.fields).items()
        ]
        if hidden := tuple(it for it in space.pending if it not in space.fields):
            self.tying.append(f"_inside.hide({variable}, {owner.__name__!r}, {hidden!r})")
        if isinstance(owner, type) and _classes.is_dataclass(owner):
            made = vars(owner)["__dataclass_params__"]
            options = [
                f"{it}={getattr(made, it)}" for it in ("init", "repr", "eq", "order", "frozen")
            ]
            self.tying.append(
                f"{self.imported('dataclasses', 'dataclass')}({variable}, {', '.join(options)})"
            )
            self.tying += [
                f"_b.set_field({variable}, {name!r}, {it})"
                for name, it in space.members.items()
                if name in space.fields
            ]
            if _classes.has_hidden_arguments(owner):
                refusal = self.refusal(
                    "netc does not have `InitVar`", "make the instance before the call"
                )
                self.tying.append(f"_b.set_field({variable}, '__init__', {refusal})")
        if any(it.source.sets_attributes for it in self.definitions):
            update = (
                fields_updater((*space.members,)) if isinstance(owner, type) else _refuse_change
            )
            self.track(variable, space.place, update)


class _Text(str):
    """Stands in a signature as it is."""

    __repr__ = str.__str__


def _home(value: Any) -> str | None:
    """The name of the module that has the source of a function, a class or a module."""
    if isinstance(value, FunctionType):
        return value.__globals__.get("__name__")
    return value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)


def _refuse_change(module: ModuleType, _: Any) -> None:
    raise Error(
        f"the call assigns an attribute of `{module.__name__}`: use `global` in that module"
    )
