"""Quantiles, moments, histograms and sets."""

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
EMPTY = np.zeros(0)
MASK = np.array([True, False, True])


def case_median(t=STACK, k=DIGITS, f=SINGLES, q=HOLES, e=EMPTY):
    return (
        np.median(t, (0, 2), keepdims=True),
        np.median(k),
        np.median(f),
        np.median(q, 1),
        np.median(e),
        np.nanmedian(q, 1),
    )


def case_quantile(t=STACK, k=DIGITS, f=SINGLES, q=HOLES, x=0.75):
    return (
        np.quantile(t, [[0.1], [0.9]], (0, 2), keepdims=True),
        np.quantile(f, x),
        np.quantile(k, 1),
        np.percentile(f, [30, 40]),
        np.nanquantile(q, [0, 0.3, 1], 1),
    )


def case_quantile_methods(k=DIGITS):
    return tuple(
        np.quantile(k, [0, 0.1, 0.25, 0.5, 3 / 7, 1], method=mode)
        for mode in (
            "lower",
            "nearest",
            "inverted_cdf",
            "closest_observation",
            "midpoint",
            "averaged_inverted_cdf",
            "hazen",
        )
    )


def case_average(w=WEIGHTS, m=MATRIX, t=STACK, k=DIGITS, u=PIXELS, f=SINGLES):
    return (
        np.average(m, 0, w),
        np.average(m, weights=m * m, returned=True),
        np.average(t, (2, 1), m.T**2, True, keepdims=True),
        np.average(k),
        np.average(f, weights=f),
        np.average(m, 1, returned=True),
        np.average(u, weights=u),
    )


def case_covariance(v=VECTOR, m=MATRIX, k=DIGITS, f=SINGLES, z=COMPLEX):
    return (
        np.cov(m),
        np.cov(v),
        np.cov(v, k),
        np.cov(m, rowvar=False, bias=True),
        np.cov(m, fweights=[1, 2, 3, 1], aweights=f * f),
        np.cov(z, z * z),
        np.cov(f),
        np.cov(m, m, False, ddof=0),
        np.cov(m[:1]),
        np.cov(m[:1], rowvar=False),
        np.corrcoef(m),
        np.corrcoef(z, z * z),
    )


def case_moments(
    v=VECTOR, m=MATRIX, k=DIGITS, u=PIXELS, f=SINGLES, h=HALVES, z=COMPLEX, g=GAPS, e=EMPTY, x=0.75
):
    return (
        np.var(z),
        np.var(v, ddof=0.5),
        np.var(v, ddof=9),
        np.std(m, 1, where=m > 0),
        np.mean(h),
        np.mean(e),
        np.mean(k, dtype=int),
        np.var(m, 1, mean=m.mean(1, keepdims=True)),
        np.mean(f, dtype=float),
        np.std(k),
        np.cumulative_sum(m, axis=1, include_initial=True),
        np.cumprod(u),
        np.sum([]),
        np.prod(e),
        np.sum(x),
        np.max(x),
        np.mean(x),
        np.all(e),
        np.sum(m, ()),
        np.max(g),
        np.argmax(g),
        np.cumsum(x),
        np.std(x),
    )


def case_without_nan(k=DIGITS, f=SINGLES, q=HOLES, g=GAPS):
    return (
        np.nansum(q, 1),
        np.nanmean(q, 1),
        np.nanstd(q, 0),
        np.nanvar(g, ddof=1),
        np.nanmax(q, 1),
        np.nanmin(q),
        np.nanargmax(g),
        np.nanargmin(q, 0),
        np.nancumsum(q, 1),
        np.nanprod(g),
        np.nanmean(k),
        np.nanmax(k),
        np.nanmean(f),
        np.nanvar(q, 0, ddof=2),
        np.nanmax(q, 1, initial=0),
    )


def case_only_nan_raises(q=HOLES):
    return np.nanargmax(q, 1)


def case_histogram(v=VECTOR, t=STACK, k=DIGITS, f=SINGLES, e=EMPTY, n=3):
    return (
        np.histogram(f, 4),
        np.histogram(v, [0, 1, 2, 7.5]),
        np.histogram(v, 4, (0, 2), True),
        np.histogram(v, n, weights=k),
        np.histogram(e),
        np.histogram(t, "auto"),
        np.histogram(np.arange(n * 7) / 10, 20),
        np.histogram2d(v, k, [2, 3], [[0, 3], [0, 5]], True),
    )


def case_counts(v=VECTOR, w=WEIGHTS, k=DIGITS, u=PIXELS, g=GAPS, b=MASK, x=0.75):
    return (
        np.bincount(k),
        np.bincount(k, v, 9),
        np.bincount(k[:0]),
        np.bincount(b),
        np.bincount(u),
        np.digitize(v, [0, 1, 2]),
        np.digitize(v, [2, 1, 0], True),
        np.digitize(x, w[:2]),
        np.digitize(g, [0, 1]),
    )


def case_unique(m=MATRIX, k=DIGITS, z=COMPLEX, g=GAPS, e=EMPTY):
    return (
        np.unique(k, True, True, True),
        np.unique(g, return_counts=True),
        np.unique(m > 0, True, True, True, 0),
        np.unique(m > 0, axis=1),
        np.unique(e),
        np.unique(m > 0, return_inverse=True),
        np.unique(z),
        np.unique(g, equal_nan=False),
    )


def case_order(v=VECTOR, m=MATRIX, k=DIGITS, h=HALVES, z=COMPLEX, g=GAPS, b=MASK):
    return (
        np.sort(z),
        np.argsort(z),
        np.sort(g),
        np.sort(b),
        np.sort(m, None),
        np.argsort(m, 0),
        np.lexsort((v, k % 2)),
        np.lexsort(m > 0),
        np.sort_complex(k),
        np.sort(h),
    )


def case_sets(v=VECTOR, m=MATRIX, k=DIGITS, u=PIXELS, g=GAPS, x=0.75):
    return (
        np.isin(m.astype(int), k),
        np.isin(x, v),
        np.isin(k, [], invert=True),
        np.isin(g, g),
        np.intersect1d(k, v, return_indices=True),
        np.union1d(k, v),
        np.setdiff1d(k, [1]),
        np.setxor1d(k, u),
        np.searchsorted(np.sort(g), g, "right"),
        np.searchsorted(np.sort(v), x),
    )
