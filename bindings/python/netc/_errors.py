"""From netc's failures to the exceptions that Python would raise."""

import ast
import builtins
import dataclasses
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ._native import Failure


class Error(Exception):
    """What netc refuses, or what goes wrong in a way that Python has no exception for."""

    __module__ = "netc"


BY_KIND: dict[str, type[BaseException]] = {
    "Type": TypeError,
    "Value": ValueError,
    "Index": IndexError,
    "Axis": np.exceptions.AxisError,
    "ZeroDivision": ZeroDivisionError,
    "LinearAlgebra": np.linalg.LinAlgError,
    "Memory": MemoryError,
    "TimedOut": TimeoutError,
}
OF_LIBRARIES = (np.linalg.LinAlgError, np.exceptions.AxisError, dataclasses.FrozenInstanceError)


def needs_constants(failure: Failure) -> bool:
    return bool(failure.args[0] == "NotConstant")


def prints_before(failure: Failure) -> int:
    return int(failure.args[3])


def exception_for(
    failure: Failure, classes: Iterable[type] = (), titles: Mapping[str, str] = {}
) -> BaseException:
    """The message of a `raise` starts with the name of one of `classes`, or of Python's."""
    kind, message, report, _ = failure.args
    message, report = (
        re.sub(r"(?<=`)_\d+(?=`)", lambda name: titles.get(name[0]) or name[0], it)
        for it in (message, report)
    )
    name, _, rest = message.partition(": ")
    known = {it.__name__: it for it in (*OF_LIBRARIES, *classes)}
    raised = known.get(name, getattr(builtins, name, None))
    if isinstance(raised, type) and issubclass(raised, BaseException):
        exception = _made(raised, rest)
    else:
        exception = BY_KIND.get(kind, Error)(message)
    exception.add_note(report)
    return exception


def _made(cls: type[BaseException], message: str) -> BaseException:
    """Only the message has left the run, so the class's own `__init__` cannot be called."""
    argument: Any = message
    if cls.__str__ is KeyError.__str__:
        with suppress(ValueError, SyntaxError):
            argument = ast.literal_eval(message)
    elif any("__str__" in vars(it) for it in cls.__mro__ if it.__module__ != "builtins"):
        members = {"__str__": BaseException.__str__, "__module__": cls.__module__}
        cls = type(cls.__name__, (cls,), members)
    base: Any = next(it for it in cls.__mro__ if it.__module__ == "builtins")
    exception: BaseException = base.__new__(cls)
    exception.args = (argument,) if message else ()
    return exception


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise exception_for(failure) from None


def warn(reports: list[str]) -> None:
    """Blames the caller of the function that calls this."""
    for report in reports:
        warnings.warn(report.removeprefix("warning: "), stacklevel=3)
