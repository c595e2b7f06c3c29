"""Sends every case with results through the Python package, and compares what it gives.

    python scripts/package_agrees.py LIST... [-k WORD]

A list has one case on each line, as JSON, and may be gzipped. `netc.load` compiles each program.
A Python one is also imported, and its entry called through `netc.jit`.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import io
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

import netc
import numpy as np
from agreement import misplaced, records

Case = dict[str, Any]


def tensor(spelled: Case) -> Any:
    """One of NumPy's scalars at rank 0."""
    dtype, data = np.dtype(spelled["dtype"]), spelled["data"]
    if dtype.kind in "fc":
        data = [complex(*map(float, it)) if isinstance(it, list) else float(it) for it in data]
    return np.array(data, dtype).reshape(spelled["shape"])[()]


def arguments(case: Case) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, spelled in case["inputs"].items():
        *parents, last = name.split("/")
        holder = named
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[last] = tensor(spelled)
    return named


def leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The tensors in a result, by the names that the `netc` command gives them."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        yield name, np.asarray(value)
        return
    if isinstance(value, tuple | list):
        value = dict(enumerate(value))
    elif dataclasses.is_dataclass(value):
        value = {it.name: getattr(value, it.name) for it in dataclasses.fields(value)}
    for key, part in (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items():
        yield from leaves(f"{name}/{key}", part)


def fault_of_call(case: Case, function: Callable[..., Any], outputs: list[str]) -> str | None:
    given, printed = arguments(case), io.StringIO()
    with contextlib.redirect_stdout(printed):
        result = function(**given)
    if (
        outputs == ["out"]
        and isinstance(result, tuple | list)
        and "out0" in "".join(case["outputs"])
    ):
        outputs = [f"out{at}" for at in range(len(result))]
    elif len(outputs) <= 1:
        result = (result,)
    named = given | dict(zip(outputs, result))
    got = dict(leaf for name, it in named.items() for leaf in leaves(name, it))
    for name, spelled in case["outputs"].items():
        ours, want = got.get(name), np.asarray(tensor(spelled))
        if ours is None or (ours.dtype, ours.shape) != (want.dtype, want.shape):
            return f"{name} is {ours!r}, not {want!r}"
        tolerances = case.get("rtol", 1e-4), case.get("atol", 1e-5)
        is_inexact = want.dtype.kind in "fc"
        if not (
            np.allclose(ours, want, *tolerances, equal_nan=True)
            if is_inexact
            else np.array_equal(ours, want)
        ):
            return f"{name} is {ours!r}, not {want!r}"
    if (text := misplaced(case.get("printed", []), printed.getvalue())) is not None:
        return f"{text!r} is not printed in its place"
    return None


def with_stand_ins(name: str) -> Any:
    """Imports a module. One that it imports, and that is not installed, is an empty package."""
    while True:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name is None or error.name in sys.modules or error.name == name:
                raise
            spec = ModuleSpec(error.name, None, is_package=True)
            sys.modules[error.name] = importlib.util.module_from_spec(spec)


@contextlib.contextmanager
def imported(folder: str) -> Iterator[Any]:
    """The program as a module, which is then forgotten with all that is beside it."""
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            module = with_stand_ins("program")
        yield module
    finally:
        places = {name: str(getattr(it, "__spec__", "")) for name, it in sys.modules.items()}
        for name in [name for name, place in places.items() if folder in place]:
            del sys.modules[name]
        sys.path.remove(folder)


def fault(case: Case) -> str | None:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        program, way = f"program.{case['dialect']}", "load"
        for name, text in {program: case["source"], **case.get("files", {})}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(text.encode())
        try:
            model = netc.load(Path(folder, program), entry=case.get("entry"), seed=0, threads=1)
            found = fault_of_call(case, model, model.outputs)
            if not found and case["dialect"] == "py":
                way = "jit"
                with imported(folder) as module:
                    found = fault_of_call(case, netc.jit(getattr(module, model.name)), ["out"])
        except Exception as error:
            found = "\n".join([repr(error), *getattr(error, "__notes__", [])])
        return found and f"through `{way}`: {found}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", type=Path, nargs="+")
    parser.add_argument("-k", default="", help="only the cases whose names have this")
    options = parser.parse_args()
    cases = [case for path in options.lists for case in records(path)]
    cases = [it for it in cases if {"source", "outputs"} <= it.keys() and options.k in it["name"]]
    with ProcessPoolExecutor() as pool:
        faults = list(pool.map(fault, cases, chunksize=8))
    for case, found in zip(cases, faults):
        if found:
            print(f"FAIL {case['name']} {found}")
    failed = sum(it is not None for it in faults)
    print(f"{len(cases) - failed} passed, {failed} failed")
    sys.exit(1 if failed or not cases else 0)


if __name__ == "__main__":
    main()
