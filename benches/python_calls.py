"""Times warm calls of small functions through the Python package, beside CPython's own.

pip install . && python benches/python_calls.py
"""

import timeit
from dataclasses import dataclass
from typing import Any

import netc
import numpy as np

X = np.linspace(0, 1, 8)
GAIN = 2.0


@dataclass
class Line:
    slope: np.ndarray
    offset: float


def numbers(a: float, b: float) -> float:
    return a * b + 1


def array(x: np.ndarray) -> np.ndarray:
    return 2 * x + 1


def with_globals(x: np.ndarray) -> Any:
    return np.sum(array(x) * X) * GAIN


def in_place(x: np.ndarray) -> None:
    x *= 1.0


def instance(line: Line, x: np.ndarray) -> Any:
    return line.slope @ x + line.offset, x * x


def microseconds(function: Any, args: tuple[Any, ...]) -> float:
    function(*args)
    timer = timeit.Timer("function(*args)", globals={"function": function, "args": args})
    return min(timer.repeat(9, 20_000)) / 20_000 * 1e6


def main() -> None:
    cases: list[tuple[Any, tuple[Any, ...]]] = [
        (numbers, (1.5, 2.5)),
        (array, (X + 1,)),
        (with_globals, (X + 1,)),
        (in_place, (X + 1,)),
        (instance, (Line(X + 1, 0.5), X + 2)),
    ]
    print(f"{'µs a call':14}{'netc':>8}{'CPython':>8}")
    for function, args in cases:
        times = (microseconds(it, args) for it in (netc.jit(function), function))
        print(f"{function.__name__:14}" + "".join(f"{it:8.2f}" for it in times))
    print(f"{'gradient':14}{microseconds(netc.grad(with_globals), (X + 1,)):8.2f}")


if __name__ == "__main__":
    main()
