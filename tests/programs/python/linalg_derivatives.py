# run: -i x=0.3
"""Derivatives of factorisations, along a line of matrices, against central differences."""

import numpy as np
from netc import grad, hessian, jvp, vmap
from numpy import linalg as la
from scipy.linalg import expm, lu_factor, solve_banded, solve_triangular, sqrtm


def line(t):
    places = np.arange(12.0).reshape(4, 3)
    return np.sin(places**2) + t * np.cos(3 * places**2)


def complex_line(t):
    return line(t) + 1j * line(-2 * t)[::-1]


def has_slope(f, x):
    below, above = vmap(f)(x + np.array([-1e-6, 1e-6]))
    return abs(grad(f)(x) * 2e-6 / (above - below) - 1) < 1e-6


def has_tangent(f, x):
    return abs(jvp(f)(x, 1.0) / grad(f)(x) - 1) < 1e-9


def summed(f):
    return lambda t: np.sum(np.sin(f(t).real))


def singular_vectors(t):
    u, s, vh = la.svd(complex_line(t), full_matrices=False)
    return u * np.sin(s) @ vh


def eigenvectors(t):
    w, v = la.eig(line(t)[:3])
    return v * v * w


def main(x):
    first = (
        singular_vectors,
        eigenvectors,
        lambda t: la.pinv(line(t)[:, :1] * line(t)[0]),
        lambda t: lu_factor(complex_line(t))[0],
        lambda t: solve_banded((1, 1), line(t).T, line(t)),
        lambda t: sqrtm(line(t).T @ line(t)),
    )
    second = (
        lambda t: la.qr(line(t), "complete").Q,
        lambda t: la.eigvalsh(line(t).T @ line(t)),
        lambda t: solve_triangular(line(t)[:3], line(t).T),
        lambda t: expm(3 * line(t)[:3]),
    )
    # Of rank 1, so that only the second derivative of its determinant is not zero.
    flat = np.diag([x, 0, 0])
    # Equal eigenvalues do not spoil the gradient of the eigenvalues alone, and that is symmetric.
    ties = grad(lambda a: la.eigvalsh(a)[2])(np.diag([x, x, 1]) + np.triu(np.ones((3, 3)), 1))
    return (
        np.array([has_slope(summed(f), x) for f in first]),
        np.array([has_slope(grad(summed(f)), x) for f in second]),
        abs(hessian(la.det)(flat)[1, 1, 2, 2] - x) < 1e-15,
        abs(ties - np.diag([0, 0, 1])).max() < 1e-15,
        np.array([has_tangent(summed(f), x) for f in first[:2]]),
    )
