"""The part of a call that runs inside the net: netc compiles this, and CPython never imports it.

A net gives only named tensors. So each object is described as a dict whose keys say what it is, and
those become the names that `_results.py` reads. `False` stands where there is only a name to give.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from netc._boundary import (
    fields,
    identity,
    is_constant,
    is_one,
    is_unchanged,
    may_share,
    refused,
    set_field,
)


class Box:
    """Stands for a variable that functions share."""


def hide(holder: Any, title: str, hidden: tuple[str, ...]) -> None:
    """Gives `holder` the members that no code mentions, which have not been looked at."""
    for name in hidden:
        message = "`" + title + "." + name + "` is reached by a name that is computed"
        set_field(holder, name, refused(message, "spell the name out somewhere in the function"))


def part(module: Any, field: str) -> Any:
    return module[int(field)] if isinstance(module, list) else getattr(module, field)


def text(value: str) -> Any:
    """It may have a `/`, as names do, so its end is marked."""
    return {value: {"\0": False}}


def is_number(x: Any) -> bool:
    return isinstance(x, (np.generic, int, float, complex))


def describe(x: Any, known: tuple[Any, ...], is_row: bool = False) -> Any:
    """`known` has the caller's own objects. A row is in a list whose length is not a constant."""
    if x is None:
        return {"none": False}
    if is_number(x):
        is_numpy = isinstance(x, np.generic)
        if not is_constant(is_numpy):
            return {"either": (x, is_numpy)}
        return {"value": x} if is_numpy else {"number": x}
    if not is_row:
        for at, it in enumerate(known):
            if is_unchanged(x, it) or is_one(x, it):
                return {"known": {at: False}}
    if isinstance(x, str):
        return {"text": text(x)}
    if isinstance(x, tuple):
        items = [describe(it, known, is_row) for it in x]
        if type(x) is tuple:
            return {"tuple": items} if items else {"empty": False}
        return {"named": (class_of(x, known), text(" ".join(x._fields)), items)}  # type: ignore[attr-defined]
    if isinstance(x, np.dtype):
        return {"dtype": text(x.name)}
    if isinstance(x, (range, slice)):
        return {type(x).__name__: describe((x.start, x.stop, x.step), known, is_row)}
    if not may_share(x, x):
        return {"opaque": text(type(x).__name__)}
    return {"new": {"" if is_row else identity(x): contents(x, known, is_row)}}


def class_of(x: Any, known: tuple[Any, ...]) -> Any:
    for at, it in enumerate(known):
        if is_unchanged(type(x), it):
            return {"known": {at: False}}
    return {"text": text(type(x).__name__)}


def contents(x: Any, known: tuple[Any, ...], is_row: bool) -> Any:
    if type(x) is np.ndarray:
        if not is_row:
            for it in known:
                if may_share(x, it):
                    return {"view": x}
        return {"array": x}
    if type(x) is list:
        is_row = is_row or not is_constant(len(x))
        if is_row and len(x) > 0 and is_number(x[0]):
            return {"numbers": (np.array(x), np.array([isinstance(it, np.generic) for it in x]))}
        return {"list": (False, [describe(it, known, is_row) for it in x])}
    if type(x) is set:
        return {"set": (False, [describe(it, known, is_row) for it in sorted(x)])}
    pairs = [(describe(key, known, is_row), describe(it, known, is_row)) for key, it in entries(x)]
    if type(x) is dict:
        return {"dict": (False, pairs)}
    if type(x) is SimpleNamespace:
        return {"namespace": (False, pairs)}
    return {"instance": (class_of(x, known), pairs)}


def entries(x: Any) -> tuple[tuple[Any, Any], ...]:
    if type(x) is list:
        return tuple(enumerate(x))
    if type(x) is dict:
        return tuple(x.items())
    if type(x) is set:
        return tuple([(it, None) for it in sorted(x)])
    return fields(x)


def is_alike(a: Any, b: Any) -> Any:
    """Equality alone does not tell `1` from `1.0`, nor the zeros apart."""
    if not is_number(a) or np.asarray(a).dtype != b.dtype:
        return False
    return a == b and np.signbit(np.real(a)) == np.signbit(np.real(b))


def is_as_before(x: Any, before: Any) -> bool:
    """`before` is what `entries` gave, or the array that a list was made of."""
    if isinstance(before, np.ndarray):
        return len(x) == len(before) and all(is_alike(a, b) for a, b in zip(x, before))
    if type(x) is list and not is_constant(len(x)):
        return False
    return is_unchanged(entries(x), before)


def changes(x: Any, before: Any, known: tuple[Any, ...]) -> Any:
    if is_as_before(x, before):
        return None
    if (
        isinstance(before, np.ndarray)
        or type(x) is set
        or type(x) is list
        and not is_constant(len(x))
    ):
        return {"whole": contents(x, known, False)}
    old, pairs = dict(before), []
    for key, it in entries(x):
        is_kept = key in old and is_unchanged(it, old[key])
        pairs.append((describe(key, known), {"kept": False} if is_kept else describe(it, known)))
    return {"entries": (False, pairs)}
