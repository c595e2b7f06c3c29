"""A function as a net of its own, with the author's parameters, and all else written into it."""

import inspect
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from ._capture import Capture, Transform, innermost
from ._errors import Error, translated
from ._guards import FUNCTION, Route
from ._hints import Hint
from ._native import Net
from ._script import PROLOGUE, Fixing, History, function_text, literal

Parameter = inspect.Parameter


class Export(Capture):
    """Numbers and arrays within the samples are the inputs. Any other is a constant."""

    def __init__(self) -> None:
        super().__init__(History(), Fixing.STEADY)
        self.samples: dict[str, Any] = {}
        self.constants: dict[str, Any] = {}
        # Each parameter of the net, and what the script calls it.
        self.parameters: dict[str, str] = {}

    def parameter(self, name: str) -> str:
        return self.parameters.setdefault(name, f"_p{len(self.parameters)}")

    def sample(self, value: Any, route: Route) -> str:
        name, *fields = route.fields
        if any("/" in it or "." in it for it in fields):
            raise Error(f"`{route.title}` cannot be an input of a net: a key has `/` or `.` in it")
        self.samples["/".join(route.fields)] = (
            np.asarray(value) if isinstance(value, np.generic) else value
        )
        expression = self.parameter(name)
        for field in fields:
            expression = f"_inside.part({expression}, {field!r})"
        return expression

    def is_fixed(self, kind: type, route: Route, value: Any) -> bool:
        return not route.fields

    def number_input(self, value: Any, route: Route) -> str:
        if route.fields:
            return self.sample(value, route)
        return (
            f"_np.{value.dtype.name}({literal(value.item())})"
            if isinstance(value, np.generic)
            else f"{literal(value)}"
        )

    def array_input(self, array: np.ndarray, route: Route) -> str:
        name = self.input()
        self.constants[name] = array.copy()
        return name

    def array(self, array: np.ndarray, route: Route) -> str:
        if route.fields:
            return self.sample(array, route)
        variable = self.array_input(array, route)
        if not array.flags.c_contiguous:
            variable = self.variable(f"_b.scattered({variable})")
        return self.note(array, self.variable(f"_np.asarray({variable})"), FUNCTION)

    def packed_list(self, value: Any, route: Route) -> str | None:
        return None if route.fields else super().packed_list(value, route)

    def share_generators(self) -> None:
        """A net has its own, which the seed of a run starts."""


def signature_of(target: Any) -> inspect.Signature | None:
    """That of the function under any transforms, unless they take further arguments."""
    while isinstance(target, Transform) or hasattr(target, "_target"):
        if isinstance(target, Transform) and target.name in ("vjp", "jvp"):
            return None
        target = target.functions[0] if isinstance(target, Transform) else target._target
    for is_evaluated in (True, False):
        with suppress(Exception):
            return inspect.signature(target, eval_str=is_evaluated)
    return None


def export(
    target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Net, dict[str, Any]]:
    """The net, and the samples by the names of its inputs."""
    script, signature = Export(), signature_of(target)
    callee = script.root(target)
    parameters = dict(signature.parameters) if signature else {}
    kinds = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    positional = [it.name for it in parameters.values() if it.kind in kinds]
    heads, passed, holders = {}, [], range(0)
    if args or kwargs:
        if signature:
            signature.bind(*args, **kwargs)
        names = positional + [f"arg{at}" for at in range(len(positional), len(args))]
        first = len(script.holders)
        for at, (name, it) in enumerate([*zip(names, args), *kwargs.items()]):
            value = script.visit(it, Route(FUNCTION, "constant", it, name, (name,)))
            passed.append(value if at < len(args) else f"{name}={value}")
        holders = range(first, len(script.holders))
    elif signature is None:
        raise Error("the parameters of this function are not known: give `save` sample arguments")
    else:
        is_skipping = False
        for name, it in parameters.items():
            is_number = type(it.default) in (bool, int, float, complex)
            if (
                it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD)
                or it.default is not it.empty
                and not is_number
            ):
                is_skipping = True
                continue
            heads[name] = f" = {literal(it.default)}" if is_number else ""
            by_name = is_skipping or it.kind is it.KEYWORD_ONLY
            passed.append(f"{name}=" * by_name + script.parameter(name))
    modules = script.finish()

    body = script.body(f"{callee}({', '.join(passed)})")
    for at in holders:
        cause = (
            "a saved function can write to the arrays of an argument, but not change it otherwise"
        )
        body.append(f"if not _inside.is_as_before({script.holders[at][0]}, _was{at}):")
        body.append(f"    _b.refused({cause!r}, 'return the new values')()")
    inner = function_text(
        "call", [*script.inputs, *script.parameters.values()], [*body, "return _result"]
    )
    modules.append(("_call", "<netc call>.py", PROLOGUE + inner))

    def head(name: str) -> str:
        hint = parameters[name].annotation if name in parameters else None
        return name + (f": {hint!r}" if isinstance(hint, Hint) else "") + heads.get(name, "")

    function = innermost(target)
    name = (
        function.__name__
        if isinstance(function, FunctionType) and function.__name__.isidentifier()
        else "main"
    )
    own = sorted(script.parameters, key=lambda it: bool(heads.get(it)))
    # What a run writes to a constant is no result.
    copies = [f"{it}.copy()" for it in script.inputs]
    call = f"return _call.call({', '.join([*copies, *script.parameters])})"
    text = "import netc\nimport _call\n" + function_text(
        name, [*script.inputs, *map(head, own)], [call]
    )
    with translated():
        net = Net.compile(text, name, modules)
        return net.with_constants(script.constants) if script.constants else net, script.samples
