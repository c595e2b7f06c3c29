"""Compiled functions: what happens when a call suits no variant, or fails."""

import copyreg
import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from . import _source
from ._capture import Capture, Transform, innermost
from ._errors import Error, exception_for, needs_constants, prints_before, translated, warn
from ._export import export, signature_of
from ._guards import ARGS, KWARGS, Route
from ._native import Dispatcher, Failure, Net, Program, Variant
from ._script import PROLOGUE, Fixing, History, function_text, spelled

P = ParamSpec("P")
R = TypeVar("R")

MAX_VARIANTS = 64
# The text of an entry, and the modules that it imports.
Text = tuple[str, tuple[tuple[str, str, str], ...]]


class Limits(NamedTuple):
    threads: int | None = None
    timeout: float | None = None
    memory_limit: int | None = None

    def checked(self) -> Self:
        for name, value in self._asdict().items():
            if value is not None and not value > 0:
                raise ValueError(f"`{name}` must be positive or None, but is {value!r}")
        return self


@dataclass
class Cache:
    variants: list[Variant] = field(default_factory=list)
    history: History = field(default_factory=History)
    # The hashes of the texts that need more of their numbers fixed.
    too_open: set[int] = field(default_factory=set)


@functools.lru_cache(64)
def _cache_of(place: object, limits: Limits) -> Cache:
    """Shared by functions of one definition, so that `grad(f)(x)` in a loop compiles once."""
    return Cache()


@functools.lru_cache(64)
def _program_of(text: Text, limits: Limits) -> Program:
    """Shared by functions of one text, as those are that are unpickled again and again."""
    return Program(Net.compile(text[0], "main", list(text[1])), *limits, None)


def _place_of(target: Any) -> object:
    if isinstance(target, Transform):
        return target.name, target.options, _place_of(target.functions[0])
    code = getattr(innermost(target), "__code__", None)
    return (code.co_filename, code.co_firstlineno, code.co_name) if code else type(target)


def _text_of(capture: Capture, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Text:
    callee, guards = capture.root(target), capture.guards
    signature = signature_of(target)
    named = (
        [it.name for it in signature.parameters.values() if it.kind < it.VAR_POSITIONAL]
        if signature
        else []
    )
    names = named + [f"argument {at}" for at in range(len(named), len(args))]
    guards.check(ARGS, "itself", None, "length", len(args))
    guards.check(KWARGS, "itself", None, *(("keys", kwargs) if kwargs else ("is", None)))
    passed = [
        capture.visit(it, Route(ARGS, "position", at, name, (name,)))
        for at, (name, it) in enumerate(zip(names, args))
    ]
    for name, it in kwargs.items():
        passed.append(
            f"**{{{name!r}: {capture.visit(it, Route(KWARGS, 'item', name, name, (name,)))}}}"
        )
    modules = capture.finish()
    changes = (
        f"_inside.changes({it}, _was{at}, _known)" for at, (it, _) in enumerate(capture.holders)
    )
    body = capture.body(f"{callee}({', '.join(passed)})")
    body.append(f"_known = {spelled(capture.known)}")
    body.append(f"return _inside.describe(_result, _known), {spelled(changes)}")
    return PROLOGUE + function_text("main", capture.inputs, body), tuple(modules)


class Function(Dispatcher, Generic[P, R]):
    """A function that is compiled for each kind of call. `jit` and the transforms make one."""

    __module__ = "netc"

    def __init__(self, target: Any, limits: Limits) -> None:
        if not callable(target) and not isinstance(target, Transform):
            raise TypeError(f"a function is needed, not a `{type(target).__name__}`")
        if isinstance(target, Transform):
            self.__name__ = f"{target.name}({getattr(target.functions[0], '__name__', '...')})"
        else:
            functools.update_wrapper(self, target, updated=())
        if isinstance(function := innermost(target), FunctionType):
            _source.keep_text(function)
        self._start(target, limits)

    def _start(self, target: Any, limits: Limits) -> None:
        self._target, self._limits = target, limits
        self._cache = _cache_of(_place_of(target), limits)
        self._use(self._cache.variants)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<netc.Function {getattr(self, '__name__', self._target)}>"

    def save(self, path: str | PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes a `.pb`, `.pbtxt`, `.json`, `.onnx` or `.c` file, with all that it refers to.

        Sample arguments give the dtypes and ranks that ONNX and C need, and containers' layout.
        """
        net, samples = export(self._target, args, kwargs)
        with translated():
            reports = net.save(path, samples)
        warn(reports)

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any], prints: int = 0) -> Any:
        """Makes a variant and calls it. An earlier attempt has made the first `prints`."""
        if isinstance(self._target, FunctionType):
            inspect.signature(self._target, follow_wrapped=False).bind(*args, **kwargs)
        cache, tried = self._cache, set[int]()
        for fixing in Fixing:
            capture = Capture(cache.history, fixing)
            text = _text_of(capture, self._target, args, kwargs)
            if hash(text) in tried or hash(text) in cache.too_open and fixing < Fixing.ALL:
                continue
            variant = None
            try:
                guards = capture.guards
                variant = Variant(
                    _program_of(text, self._limits),
                    guards.steps,
                    guards.distinct,
                    capture.reader,
                    bool(capture.holders),
                )
                outcome = variant.call(self, args, kwargs, prints)
            except Failure as failure:
                error, prints = (
                    exception_for(failure, capture.reader.classes, capture.reader.titles),
                    max(prints, prints_before(failure)),
                )
                if needs_constants(failure):
                    tried.add(hash(text))
                    continue
                outcome = None
            else:
                error = Error("the objects of this call have changed while it was compiled")
            cache.too_open |= tried
            if variant:
                cache.variants.insert(0, variant)
                del cache.variants[MAX_VARIANTS:]
            if outcome:
                return outcome[0]
            break
        raise error

    def _fail(
        self, variant: Variant, failure: Failure, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if needs_constants(failure):
            return self._miss(args, kwargs, prints_before(failure))
        raise exception_for(failure, variant.reader.classes, variant.reader.titles)

    def __reduce__(self) -> Any:
        """By its name if it can be imported, and else with sources that the other side may lack."""
        home, name = sys.modules.get(self.__module__), getattr(self, "__qualname__", "")
        if (
            name
            and functools.reduce(lambda it, part: getattr(it, part, None), name.split("."), home)
            is self
        ):
            if self.__module__ != "__main__":
                return name
            # Its own name leads here, and `pickle` must find it by one.
            self._target.__qualname__ = f"{name}.__wrapped__"
        capture = Capture(History(), Fixing.STEADY)
        capture.root(self._target)
        capture.finish()
        texts = {(it.source.code.co_filename, it.source.text) for it in capture.definitions}
        fields = {name: it for name, it in vars(self).items() if name != "_cache"}
        return copyreg.__newobj__, (type(self),), (fields, sorted(texts))  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[dict[str, Any], list[tuple[str, str]]]) -> None:
        fields, texts = state
        _source.SHIPPED.update(dict.fromkeys(texts))
        vars(self).update(fields)
        self._start(self._target, self._limits)


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    threads: int | None = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
) -> Function[P, R]: ...
@overload
def jit(
    *, threads: int | None = None, timeout: float | None = None, memory_limit: int | None = None
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def jit(
    function: Any = None,
    /,
    *,
    threads: int | None = None,
    timeout: float | None = None,
    memory_limit: int | None = None,
) -> Any:
    """Compiles a function from its source, with all that it refers to, when it is first called.

    A call uses at most `threads`, and fails after `timeout` seconds or past `memory_limit` bytes.
    """
    limits = Limits(threads, timeout, memory_limit).checked()
    return (
        functools.partial(Function, limits=limits)
        if function is None
        else Function(function, limits)
    )
