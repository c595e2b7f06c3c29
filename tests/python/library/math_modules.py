"""`math` and `cmath`, with the exceptions that they raise."""

import cmath
import math

import numpy as np
from numpy import inf, nan

VECTOR = np.array([0.5, -1.25, 3.0, 2.0, -0.75, 2.0, 7.5])
WEIGHTS = np.array([1.0, 2.5, 0.5])
STACK = np.cos(np.arange(24.0).reshape(2, 3, 4) * 2.3)
DIGITS = np.array([3, 1, 4, 1, 5, 0, 2])
COMPLEX = np.array([1 + 2j, -0.5 + 0.25j, 3 - 1j, 1 - 1j])
HOLES = np.array([[1, nan, 3, -2], [nan] * 4, [4, 0.5, inf, 2]])
GAPS = np.array([2, nan, -1, 5, nan, 2])
EMPTY = np.zeros(0)
EDGES = np.array(
    [
        0,
        -0.0,
        5e-324,
        1e-200,
        1e-9,
        -1e-5,
        0.3,
        -0.999999,
        1,
        -1,
        1.001,
        -8,
        81,
        710.3,
        -1e19,
        1.7e308,
        inf,
        -inf,
        nan,
    ]
)
PLANE = np.array(
    [
        complex(a, b)
        for a in (0, 1e-200, 0.5, -1, -2, 30, 1e200)
        for b in (0, -0.0, 0.5, 1, -2, -1e200)
    ]
)


def outcomes(function, *columns):
    """The results, with a mark for each exception."""
    found = []
    for row in zip(*columns):
        try:
            found.append(function(*row))
        except ValueError:
            found.append(-7.0)
        except OverflowError:
            found.append(-8.0)
    return np.array(found)


def case_of_one(s=EDGES):
    return tuple(
        np.arcsinh(outcomes(function, s))
        for function in (
            math.asin,
            math.acosh,
            math.atanh,
            math.sinh,
            math.exp2,
            math.log2,
            math.cbrt,
            math.erfc,
            math.gamma,
            math.lgamma,
            math.ulp,
        )
    )


def case_of_two(s=EDGES):
    return tuple(
        np.arcsinh(outcomes(function, np.repeat(s, len(s)), np.tile(s, len(s))))
        for function in (math.remainder, math.fmod, math.pow, math.hypot)
    )


def case_complex(z=COMPLEX, n=3, x=0.75, c=PLANE):
    return (
        [
            np.tanh(outcomes(function, c).real)
            for function in (cmath.sin, cmath.cosh, cmath.acos, cmath.atanh, cmath.log10)
        ],
        cmath.polar(z[0]),
        cmath.rect(x, n),
        cmath.log(z[1], n),
        cmath.isclose(z[0], z[1]),
    )


def case_sums(t=STACK, q=HOLES, g=GAPS, e=EMPTY, n=3, x=0.75):
    return (
        math.fsum([1e100, x, -1e100, 1e-100]),
        math.fsum(0.1 for _ in range(n + 7)) == 1,
        math.fsum(e),
        math.fsum([1, 2.0**-53, 2.0**-200 * x]) - 1,
        math.fsum(q[2]),
        math.fsum(g),
        math.fsum(t.ravel()),
    )


def case_integers(k=DIGITS, n=3, x=0.75):
    return (
        math.comb(n * 22, 33),
        math.comb(n, 5),
        math.perm(n + 5, 3),
        math.factorial(20),
        math.factorial(k[0]),
        math.gcd(),
        math.gcd(n * 4, -18, k[2]),
        math.lcm(n, 4, 0),
        math.lcm(n, 4),
        math.isqrt(n**36 - 1),
        math.prod(k[:4]),
        math.prod([]),
        math.floor(-x),
        math.ceil(n),
        math.trunc(-x),
    )


def case_lengths_and_parts(v=VECTOR, w=WEIGHTS, n=3, x=0.75):
    return (
        math.hypot(),
        math.hypot(n, 4, 12),
        math.hypot(1e200, 1e200, x),
        math.dist(w, v[:3]),
        math.dist((0, x), (1, 2)),
        math.isclose(x, x + 1e-10),
        math.isclose(inf, inf),
        math.isclose(x, inf),
        math.modf(-x),
        math.frexp(x),
        math.ldexp(x, n),
        math.remainder(n + 0.5, 1),
        math.remainder(n - 0.5, 1),
        math.gamma(n + 12) == 87178291200,
        math.lgamma(n - 1),
        math.log(8, 2),
        math.log(1000, 10) == 3,
    )


def case_a_negative_factorial_raises(n=3):
    return math.factorial(-n)
