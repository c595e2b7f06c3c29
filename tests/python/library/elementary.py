"""NumPy's functions of single elements, over the whole range of floats."""

import numpy as np
from numpy import inf, nan

VECTOR = np.array([0.5, -1.25, 3.0, 2.0, -0.75, 2.0, 7.5])
WEIGHTS = np.array([1.0, 2.5, 0.5])
MATRIX = np.sin(np.arange(12.0).reshape(3, 4) * 1.7) * 5
STACK = np.cos(np.arange(24.0).reshape(2, 3, 4) * 2.3)
DIGITS = np.array([3, 1, 4, 1, 5, 0, 2])
PIXELS = np.array([3, 250, 7], np.uint8)
SINGLES = np.array([0.5, -1.5, 2.25, 9], np.float32)
HALVES = np.array([0.5, -1.5, 2.25], np.float16)
COMPLEX = np.array([1 + 2j, -0.5 + 0.25j, 3 - 1j, 1 - 1j])
HOLES = np.array([[1, nan, 3, -2], [nan] * 4, [4, 0.5, inf, 2]])
GAPS = np.array([2, nan, -1, 5, nan, 2])
MASK = np.array([True, False, True])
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


def spread(y):
    """Each element is compared by its own size, however large the others are."""
    size = np.abs(y)
    return np.where(np.isfinite(y) & (size > 0), np.log(size), y), np.sign(y)


def case_real(s=EDGES):
    return tuple(
        spread(function(s))
        for function in (
            np.arcsin,
            np.arccos,
            np.arctan,
            np.sinh,
            np.cosh,
            np.arcsinh,
            np.arccosh,
            np.arctanh,
            np.log2,
            np.log10,
            np.exp2,
            np.cbrt,
            np.i0,
        )
    )


def case_of_two(s=EDGES):
    return tuple(
        spread(function(s, s[:, None]))
        for function in (np.hypot, np.logaddexp2, np.copysign, np.heaviside, np.fmax)
    )


def case_complex(c=PLANE):
    return tuple(
        (spread(function(c).real), spread(function(c).imag))
        for function in (
            np.arcsin,
            np.arccos,
            np.arctan,
            np.arcsinh,
            np.arccosh,
            np.arctanh,
            np.sinh,
            np.cosh,
        )
    )


def case_dtypes(v=VECTOR, k=DIGITS, u=PIXELS, f=SINGLES, h=HALVES, z=COMPLEX, x=0.75):
    return (
        np.hypot(f, 2),
        np.sinh(h),
        np.log2(u),
        np.arcsin(x),
        np.exp2(z),
        np.log10(z),
        np.sinc(k),
        np.sinc(f),
        np.deg2rad(k),
        np.fix(v),
        np.trunc(k),
    )


def case_whole_results_are_exact(n=3):
    tens, twos, cubes = np.arange(-20, 20 + n), np.arange(-1074, 1000 + n), np.arange(n * 1000.0)
    return (
        np.log10(10.0**tens) == tens,
        np.log2(2.0**twos) == twos,
        np.cbrt(cubes**3) == cubes,
        np.hypot(n, 4) == 5,
    )


def case_parts_of_floats(k=DIGITS, f=SINGLES, h=HALVES, s=EDGES):
    return (
        np.frexp(s),
        np.modf(s),
        np.signbit(s),
        spread(np.ldexp(s, k[:, None] * 700 - 2100)),
        spread(np.spacing(s)),
        spread(np.nextafter(s, s[:, None]) - s),
        np.nextafter(f, 0) - f,
        np.nextafter(h, 9) - h,
    )


def case_integers(v=VECTOR, k=DIGITS, g=GAPS, x=0.75):
    return (
        np.gcd(k, -6),
        np.lcm(k, k[:, None]),
        np.bitwise_count(k - 3),
        np.fmax(g, 1),
        np.fmin(g, g[::-1]),
        np.float_power(k, -2),
        np.reciprocal(k + 1),
        np.divmod(v, x),
    )


def case_rounding_and_closeness(
    v=VECTOR, k=DIGITS, u=PIXELS, f=SINGLES, h=HALVES, z=COMPLEX, q=HOLES, g=GAPS, n=3, x=0.75
):
    return (
        np.round(v, 1),
        np.round(k * 17, -1),
        np.round(z, 1),
        np.round(x),
        np.round(h, 1),
        np.round(f, n),
        np.clip(k, 1.5, n),
        np.clip(u, -1, 300),
        np.clip(g, 0, None),
        np.clip(v, 3, 1),
        np.fix(v),
        np.fix(k),
        np.trunc(k),
        np.nan_to_num(q),
        np.nan_to_num(q, nan=1, posinf=2),
        np.nan_to_num(x),
        np.nan_to_num(k),
        np.isclose(q, q, equal_nan=True),
        np.isclose(u, u + 1),
        np.isclose(x, 1),
        np.isposinf(q),
        np.angle(z, True),
        np.angle(v),
        np.angle(k),
        np.iscomplex(z),
        np.sinc(k),
        np.sinc(f),
    )


def case_limits(v=VECTOR, m=MATRIX, k=DIGITS, u=PIXELS, n=3, x=0.75):
    return (
        np.iinfo(np.int8).min,
        np.finfo(np.float16).max,
        np.finfo(np.float32).smallest_subnormal,
        np.finfo(x).resolution,
        np.can_cast(u, "i2"),
        np.can_cast("f8", "f4", "same_kind"),
        np.can_cast("i8", "f8"),
        np.dtype("f4").char == "f",
        np.issubdtype(k.dtype, np.number),
        np.array_equal(m, v),
        np.array_equal(v, v[:n]),
        np.array_equiv(m, m[0]),
    )


def case_scalars_wrap(v=VECTOR, k=DIGITS, u=PIXELS, n=3):
    return (
        np.int8(k[0] * 100),
        (np.uint64(n) - np.uint64(5)).astype(np.int64),
        np.uint8(-k[0]),
        np.int32(max(n, k[1])),
        np.int16(u[1]),
        v[0].astype(int),
    )


def case_bits(v=VECTOR, m=MATRIX, k=DIGITS, u=PIXELS, f=SINGLES, h=HALVES):
    return (
        v[0].view(np.int64),
        f[1].view(np.uint32),
        h[0].view(np.int16),
        k[0].view(float),
        v.view(),
        np.packbits(m > 0, 1),
        np.unpackbits(u, count=30),
    )


def case_views_of_another_dtype(m=MATRIX, k=DIGITS, f=SINGLES, z=COMPLEX, s=EDGES):
    return (
        s[:-1].view(np.int64),
        f.view("u1"),
        z.view(float),
        m.view(complex),
        k.view("i4"),
        spread(s[:-1].view("u8").view(float)),
        f.view(float),
    )


def case_ufunc_methods(v=VECTOR, w=WEIGHTS, m=MATRIX, t=STACK, k=DIGITS, u=PIXELS, q=HOLES, b=MASK):
    return (
        np.add.reduceat(v, [0, 4, 1, 5]),
        np.maximum.reduceat(m, [0, 2], 1),
        np.hypot.reduce(m),
        np.fmax.reduce(q, 1),
        np.gcd.reduce(k * 6),
        np.logical_or.accumulate(k > 3),
        np.logical_xor.reduce(k),
        np.subtract.outer(w, k),
        np.divide.reduce(k[:3]),
        np.logaddexp.accumulate(v),
        np.bitwise_and.reduce(u),
        np.minimum.reduce(t, (0, 2), keepdims=True),
        np.add.accumulate(b),
    )


def case_ufunc_keywords(v=VECTOR, w=WEIGHTS, k=DIGITS, u=PIXELS, x=0.75):
    first = np.zeros(7)
    np.divide(1, v - 2, out=first, where=v != 2)
    second, third = np.zeros(7), np.zeros(7)
    np.modf(v, second, third)
    np.sqrt(w, w)
    np.add(k, x, out=k, casting="unsafe")
    np.negative.at(v, [0, 0, 1])
    return (first, second, third, w, k, v, np.less(v, 1, dtype=bool), np.add(u, u, dtype=int))


def case_a_narrowing_cast_raises(v=VECTOR):
    return v.astype(np.float32, casting="safe")


def refused_the_bits_of_a_nan(s=EDGES):
    """netc does not keep the bits of a NaN"""
    return s.view(np.int64)


def case_complex_near_overflow(z=COMPLEX):
    # Part by part, since one infinite part would hide the other.
    double, single = 709.9 + 1j * z.imag, (88.9 + 1j * z.imag).astype(np.complex64)
    results = [(np.exp(it), np.sin(it * 1j), np.cos(it * 1j)) for it in (double, single)]
    return tuple((it.real, it.imag) for each in results for it in each)


def case_bounds_and_angles_of_other_dtypes(u=PIXELS, mask=MASK):
    return np.clip(u.astype(np.uint64), -1, 9), np.angle(mask), np.angle(u)
