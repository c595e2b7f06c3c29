"""Runs the cases in Python files under CPython and under netc, and compares the results.

    python scripts/compare_python.py target/release/netc tests/python [-k WORD]

A case is a function whose name starts with `case_`. The defaults of its parameters are its inputs,
so netc cannot fold them. Names, dtypes and shapes must be equal, and floats near. Where CPython
raises, the name ends with `_raises`, and netc must fail at a line of the file. So it must for
a function whose name starts with
`refused_`, with the words of its docstring.
"""

import argparse
import copy
import importlib.util
import inspect
import json
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

SECONDS = 120
# By the bytes of a real number, relative to the element and to a thousandth of the largest.
TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-9}
Tensors = dict[str, np.ndarray]


def leaves(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The tensors in a result, by the names that netc gives them."""
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        yield name, np.asarray(value)
        return
    if isinstance(value, tuple | list):
        value = dict(enumerate(value))
    for key, part in (value if isinstance(value, dict) else getattr(value, "__dict__", {})).items():
        yield from leaves(f"{name}/{key}", part)


def expected(case: Callable[..., Any], inputs: dict[str, Any]) -> Tensors:
    inputs = copy.deepcopy(inputs)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        value = case(**inputs)
    named = {f"out{at}": it for at, it in enumerate(value)} if isinstance(value, tuple) else None
    arrays = {name: it for name, it in inputs.items() if isinstance(it, np.ndarray)}
    results = ({"out": value} if named is None else named) | arrays
    return dict(leaf for name, it in results.items() for leaf in leaves(name, it))


def is_near(got: np.ndarray, want: np.ndarray) -> bool:
    if got.dtype != want.dtype or got.shape != want.shape:
        return False
    if want.dtype.kind not in "fc":
        return np.array_equal(got, want)
    tolerance = TOLERANCES[want.real.itemsize]
    largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
    return np.allclose(got, want, tolerance, tolerance * largest * 1e-3, equal_nan=True)


def run_netc(netc: Path, file: Path, name: str, inputs: dict[str, Any]) -> Tensors | str:
    """The results, or the error."""
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "in.npz"), Path(folder, "out.npz")
        arrays = {key: it for key, it in inputs.items() if isinstance(it, np.ndarray | np.generic)}
        np.savez(given, allow_pickle=False, **arrays)
        command = [str(netc), "run", str(file), "--entry", name, "--inputs", str(given)]
        for key in inputs.keys() - arrays.keys():
            literal = str(inputs[key]).strip("()")
            command += ["-i", f"{key}={json.dumps(inputs[key]) if literal.istitle() else literal}"]
        command += ["-o", str(results), "--timeout", str(SECONDS)]
        ran = subprocess.run(command, capture_output=True, encoding="utf-8")
        if ran.returncode != 0:
            return f"status {ran.returncode}\n{ran.stderr}"
        # An argument that is no result is as it was given.
        return {key: it for key, it in arrays.items() if isinstance(it, np.ndarray)} | dict(
            np.load(results)
        )


def fault(netc: Path, place: tuple[Path, str]) -> str | None:
    file, name = place
    spec = importlib.util.spec_from_file_location("cases", file)
    assert spec and spec.loader
    module = sys.modules["cases"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    case = getattr(module, name)
    inputs = {key: it.default for key, it in inspect.signature(case).parameters.items()}
    got = run_netc(netc, file, name, inputs)
    has_failed = isinstance(got, str) and re.search(rf"(?s)^status 1\n.*{file.name}:\d+", got)
    if name.startswith("refused_"):
        return None if has_failed and case.__doc__ in got else f"netc gives {got}"
    try:
        want = expected(case, inputs)
    except Exception as error:
        if not name.endswith("_raises"):
            return f"CPython raises {error!r}; if it should, end the name with `_raises`"
        return None if has_failed else f"CPython raises {error!r}, but netc gives {got}"
    if isinstance(got, str):
        return got
    if got.keys() != want.keys() or name.endswith("_raises"):
        return f"netc gives {sorted(got)}, and CPython {sorted(want)}"
    wrong = [key for key in want if not is_near(got[key], want[key])]
    shown = [f"{key}\n  netc:    {got[key]!r}\n  CPython: {want[key]!r}" for key in wrong]
    return "\n".join(shown) or None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("netc", type=Path)
    parser.add_argument("paths", type=Path, nargs="+", help="files, or folders of them")
    parser.add_argument("-k", default="", help="only the cases whose names have this")
    options = parser.parse_args()
    files = [it for path in options.paths for it in sorted(path.rglob("*.py")) or [path]]
    names = partial(re.findall, r"(?m)^def ((?:case|refused)_\w+)")
    places = [(file, it) for file in files for it in names(file.read_text()) if options.k in it]
    with ProcessPoolExecutor() as pool:
        faults = list(pool.map(partial(fault, options.netc), places))
    for (file, name), found in zip(places, faults):
        if found:
            print(f"FAIL {file} {name}: {found}")
    failed = sum(it is not None for it in faults)
    print(f"{len(places) - failed} passed, {failed} failed")
    sys.exit(1 if failed or not places else 0)


if __name__ == "__main__":
    main()
