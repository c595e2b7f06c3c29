"""Prints the polynomials of `scipy.special`. It needs mpmath.

python scripts/fit_special.py > src/ops/prelude/python/scipy/polynomials.prelude
"""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

import mpmath as mp

mp.mp.dps = 60
TOLERANCE = 6e-17
# The compiler unrolls a loop over a tuple up to this length.
MOST_TERMS = 32


def fit(name: str, comment: str, function: Callable[[Any], Any], low: float, high: float) -> None:
    """Prints the shortest interpolant at Chebyshev's nodes that is within the tolerance."""
    middle, half = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    size = min(abs(function(middle + half * t)) for t in (-0.99, 0.01, 0.99))
    # An even count keeps the nodes off the middle, where some of the functions are 0 / 0.
    for count in range(8, MOST_TERMS + 1, 2):
        nodes = [mp.cospi((at + mp.mpf(0.5)) / count) for at in range(count)]
        powers = mp.matrix([[t**k for k in reversed(range(count))] for t in nodes])
        terms = list(mp.lu_solve(powers, [function(middle + half * t) for t in nodes]))
        trials = [mp.cospi((at + mp.mpf(0.3)) / 41) for at in range(41)]
        values = [mp.fdot(terms, [t**k for k in reversed(range(count))]) for t in trials]
        if all(
            abs(y - function(middle + half * t)) < TOLERANCE * size for t, y in zip(trials, values)
        ):
            numbers = ", ".join(repr(float(it)) for it in terms) + ","
            lines = textwrap.indent(textwrap.fill(numbers, 116), "    ")
            print(f"\n# {comment}\n{name} = {float(middle)}, {float(1 / half)}, (\n{lines}\n)")
            return
    raise SystemExit(f"{name} needs more than {MOST_TERMS} terms")


def scaled_bessel(n: int, u: Any) -> Any:
    return mp.besseli(n, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)


def scaled_erfc(t: Any) -> Any:
    x = 4 * (1 + t) / (1 - t)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-w))
    rest = mp.exp(-w) / (1 + x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y) / rest), mp.sqrt(w)) / x


def main() -> None:
    root = mp.findroot(mp.digamma, 1.46)
    print('"""Made by `scripts/fit_special.py`. Each is a centre, a scale and falling terms."""')
    fit("_ERFCX", "(x + 1/2) erfcx(x), by (x - 4) / (x + 4)", scaled_erfc, -1, 1)
    fit("_ERFINV_NEAR", "erfinv(x) / x, by w = -log(1 - x^2)", erfinv_ratio, 0, 6)
    far = lambda u: erfinv_ratio(mp.exp(u)) / mp.exp(u / 2)  # noqa: E731
    fit("_ERFINV_FAR", "erfinv(x) / (x sqrt(w)), by log(w)", far, 1.75, 3.75)
    fit("_ERFINV_FARTHEST", "The same from w = 42 up", far, 3.625, 6.625)
    fit("_LOG_GAMMA", "gammaln(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, -0.5, 0.5)
    fit("_DIGAMMA", "digamma(x) / (x - root)", lambda x: mp.digamma(x) / (x - root), 1, 2)
    print(f"_DIGAMMA_ROOT = {float(root)}, {float(root - float(root))}")
    for n in (0, 1):
        fit(f"_I{n}_FAR", f"sqrt(x) i{n}e(x), by 1 / x", partial(scaled_bessel, n), 0, 0.125)


if __name__ == "__main__":
    main()
