"""Differences, interpolation, convolution, products, polynomials and mapped functions."""

import math

import numpy as np
from numpy import inf, nan

VECTOR = np.array([0.5, -1.25, 3.0, 2.0, -0.75, 2.0, 7.5])
WEIGHTS = np.array([1.0, 2.5, 0.5])
MATRIX = np.sin(np.arange(12.0).reshape(3, 4) * 1.7) * 5
STACK = np.cos(np.arange(24.0).reshape(2, 3, 4) * 2.3)
DIGITS = np.array([3, 1, 4, 1, 5, 0, 2])
PIXELS = np.array([3, 250, 7], np.uint8)
SINGLES = np.array([0.5, -1.5, 2.25, 9], np.float32)
COMPLEX = np.array([1 + 2j, -0.5 + 0.25j, 3 - 1j, 1 - 1j])
GAPS = np.array([2, nan, -1, 5, nan, 2])
EMPTY = np.zeros(0)
MASK = np.array([True, False, True])


def case_gradient(v=VECTOR, w=WEIGHTS, m=MATRIX, k=DIGITS, u=PIXELS, f=SINGLES, z=COMPLEX, x=0.75):
    return (
        np.gradient(m),
        np.gradient(k, x),
        np.gradient(m, w.cumsum(), axis=0, edge_order=2),
        np.gradient(f, edge_order=2),
        np.gradient(u),
        np.gradient(v, np.arange(7) ** 2, edge_order=2),
        np.gradient(z),
    )


def case_integrals(v=VECTOR, m=MATRIX, k=DIGITS, u=PIXELS, f=SINGLES, e=EMPTY, n=3, x=0.75):
    return (
        np.trapezoid(m, f),
        np.trapezoid(m, dx=x, axis=0),
        np.trapezoid(k),
        np.trapezoid(m, m),
        np.trapezoid(e),
        np.ediff1d(v, 1, [2, 3]),
        np.unwrap(v * 3),
        np.unwrap(k * 3, period=4),
        np.unwrap(m * 2, axis=0),
        np.diff(m, n, append=m),
        np.diff(u),
    )


def case_interp(v=VECTOR, w=WEIGHTS, m=MATRIX, z=COMPLEX, g=GAPS, x=0.75):
    return (
        np.interp(v, [0, 1, 2, 2, 3], [1, 5, 2, 7, 3]),
        np.interp(x, [0, 1], z[:2]),
        np.interp(g, [0, 2], [1, inf], -1, -2),
        np.interp(m, w, w * w, period=2),
        np.interp(g, [2], [3]),
        np.interp(v, [-inf, 0, inf], [1, 2, 3]),
    )


def case_convolution(v=VECTOR, k=DIGITS, u=PIXELS, f=SINGLES, z=COMPLEX, n=3):
    return (
        [
            (np.convolve(f, v, mode), np.correlate(z, v, mode), np.correlate(v, z, mode))
            for mode in ("full", "same", "valid")
        ],
        np.convolve(k, u),
        np.convolve(np.sin(np.arange(n * 1500)), v),
    )


def case_windows(n=3):
    return (
        np.hanning(n - 2),
        np.hamming(0),
        np.blackman(n + 5),
        np.bartlett(n + 1),
        np.kaiser(1, 3),
        np.hanning(-n),
    )


def case_products(
    v=VECTOR, w=WEIGHTS, m=MATRIX, t=STACK, k=DIGITS, u=PIXELS, f=SINGLES, z=COMPLEX, b=MASK, x=0.75
):
    return (
        np.cross(m[:, :2], m[:, 2:]),
        np.cross(w[:2], w),
        np.cross(m, m * m, axis=0),
        np.cross(k[:3], [1, 2, 3]),
        np.cross(w[:2], v[:2]),
        np.inner(m, t),
        np.inner(v, v),
        np.vdot(z, z),
        np.vecdot(m, t),
        np.vecdot(m, m, axis=0),
        np.matvec(m, f),
        np.vecmat(z, m.T),
        np.kron(x, m),
        np.kron(t, m),
        np.tensordot(m, t, ([0, 1], [1, 2])),
        np.tensordot(w, v, 0),
        np.trace(t, 1, 1, 2),
        np.dot(b, b),
        np.dot(u, u),
    )


def case_polynomials(v=VECTOR, w=WEIGHTS, m=MATRIX, k=DIGITS, f=SINGLES, n=3, x=0.75):
    return (
        np.polyval(w, m),
        np.polyval([1, 2], n),
        np.polyval(k, f),
        np.polyval(f, x),
        np.polyval([], v),
        np.polyder(k, 2),
        np.polyint(k),
        np.polyint(v, 2, [1, 2]),
        np.polyadd(k, w),
        np.polysub(w, k),
        np.polymul(k, w),
        np.polydiv(v, w),
        np.poly(w),
        np.poly([1j * x, -1j * x]),
    )


def case_poly1d(v=VECTOR, w=WEIGHTS, x=0.75):
    p = np.poly1d(w)
    return (
        p(v),
        p.deriv()(x),
        (p * p + 1).c,
        (2 * p - p**2).coeffs,
        p.integ()[1],
        p.order,
        p(p).c,
        np.polyval(p, x),
        (p / 2).c,
    )


def case_power_series(w=WEIGHTS, m=MATRIX, k=DIGITS, f=SINGLES, n=3, x=0.75):
    p = np.polynomial.polynomial
    return (
        p.polyval(m, w),
        p.polyval(x, m),
        p.polyval(f, [1, 2]),
        p.polyadd(w, -w),
        p.polymul(k, w),
        p.polysub(k, w),
        p.polyder(m, 1, 2, 1),
        p.polyder(k, n),
        p.polyvander(m, 2),
        [np.polynomial.legendre.leggauss(n * j - 2) for j in (1, 20)],
    )


def case_polyfit(v=VECTOR, k=DIGITS):
    return np.polyfit(v, k, 2, w=v * v, cov=True)


def case_along_axes(v=VECTOR, m=MATRIX, t=STACK):
    return (
        np.apply_along_axis(np.sort, 1, t),
        np.apply_along_axis(lambda r: np.outer(r, r), 0, m),
        np.apply_along_axis(np.sum, 0, v),
        np.apply_over_axes(np.sum, t, [0, 2]),
    )


def case_vectorize(v=VECTOR, w=WEIGHTS, m=MATRIX, k=DIGITS, f=SINGLES, x=0.75):
    return (
        np.vectorize(lambda a, c2: a if a > c2 else 0)(v, 1),
        np.vectorize(lambda a, p=1: (a * p, a > 0))(m, p=f),
        np.vectorize(math.sin, otypes="f")(x),
        np.vectorize(lambda a, p: a + p[0], excluded=[1])(k, w),
        np.vectorize(lambda a: a * 2)(f),
    )


def case_piecewise(v=VECTOR, k=DIGITS, x=0.75):
    return (
        np.piecewise(v, [v < 0, v > 2], [lambda a: -a, 5, np.sin]),
        np.piecewise(x, [x < 0, x >= 0], [-1, 1]),
        np.piecewise(k, k > 2, [1.5]),
    )


def case_assertions_raises(v=VECTOR):
    return np.testing.assert_allclose(v, v + 1e-3)
