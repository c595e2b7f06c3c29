"""The transforms, from plain Python."""

from dataclasses import dataclass
from typing import Any

import netc
import numpy as np
import pytest
from common import assert_same
from scipy import optimize

X = np.array([0.5, -1.0, 2.0])


def rosenbrock(x: np.ndarray) -> Any:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_scipy_takes_them() -> None:
    assert_same(netc.grad(rosenbrock)(X), optimize.rosen_der(X))
    assert_same(netc.hessian(rosenbrock)(X), optimize.rosen_hess(X))
    both, hessian = netc.value_and_grad(rosenbrock), netc.hessian(netc.jit(rosenbrock))
    found = optimize.minimize(both, X, jac=True, hess=hessian, method="trust-exact")
    assert found.x == pytest.approx([1, 1, 1], abs=1e-4)


def test_each_transform() -> None:
    def cube(x: Any) -> Any:
        return x**3

    for jacobian in (netc.jacobian, netc.jacfwd, netc.jacrev):
        assert_same(jacobian(cube)(X), np.diag(3 * X**2))
    assert_same(netc.vjp(cube)(X, X), 3 * X**3)
    assert_same(netc.jvp(cube)(X, X), 3 * X**3)
    assert_same(netc.vmap(netc.grad(netc.grad(netc.checkpoint(cube))))(X), 6 * X)
    assert_same(netc.vmap(lambda a, b: a * b, in_axes=(0, None))(X, X), np.outer(X, X))
    root = netc.implicit(lambda a: np.sqrt(a), lambda x, a: x * x - a)
    assert netc.grad(root)(4.0) == pytest.approx(0.25)
    assert netc.jit(lambda x: netc.grad(cube)(x))(2.0) == 12


@dataclass
class Line:
    slope: np.ndarray
    offset: float


def test_containers_and_options() -> None:
    def loss(line: Line, extra: dict[str, Any]) -> Any:
        return np.sum(line.slope * extra["x"]) + line.offset**2, "aux"

    for _ in range(2):
        (line, extra), aux = netc.grad(loss, (0, 1), has_aux=True)(Line(X, 3.0), {"x": 2 * X})
        assert type(line) is Line and line.offset == 6 and aux == "aux"
        assert_same((line.slope, extra), (2 * X, {"x": X}))
    assert [netc.grad(lambda a, b: a * b, it)(2.0, 5.0) for it in (0, 1, 0)] == [5, 2, 5]
