"""SciPy's functions of sampled data: spectra, neighbourhoods, splines, roots and statistics."""

import bisect

import numpy as np
from scipy import (
    constants,
    fftpack,
    integrate,
    interpolate,
    ndimage,
    optimize,
    signal,
    special,
    stats,
)

X = np.sin(np.arange(120.0) ** 1.5).reshape(40, 3)
GRID = X.reshape(12, 10)
T = np.cumsum(1.1 + X[:9, 0])


def case_fftpack(x=X):
    cosines = fftpack.dct(x, axis=0, norm="ortho"), fftpack.idct(x), fftpack.idst(x, 3)
    return cosines, fftpack.ifft(x, 5), fftpack.fft2(x), fftpack.next_fast_len(49)


def case_windows(n=6):
    names = "hann", "hamming", "blackman", "bartlett", ("tukey", 0.6), ("gaussian", 2), 4.0
    ends = signal.windows.hann(n - 5), signal.windows.blackmanharris(n + 1)
    return np.array([signal.get_window(it, n) for it in names]), ends


def case_spectra(x=X):
    return (
        signal.welch(x, 8.0, nperseg=15, axis=0, detrend="linear"),
        signal.welch(x[:, 0] * 1j, window=np.hanning(8), noverlap=3, scaling="spectrum"),
        signal.periodogram(x[:, 1].astype("f4"), nfft=64, detrend=False),
        signal.firwin(9, 0.3),
        signal.firwin(8, [1, 2], pass_zero=False, fs=10),
    )


def case_smoothing(x=X):
    return (
        signal.savgol_filter(x, 7, 2, axis=0),
        signal.savgol_filter(x[:, 0], 6, 3, 1, 0.5),
        signal.savgol_filter(x[:, 0], 5, 2, mode="mirror"),
        signal.medfilt(x[:, 0], 5),
    )


def case_peaks(x=X):
    return (
        signal.find_peaks(np.round(x.ravel()), 0, (None, 1))[0],
        signal.find_peaks(x.ravel(), height=(0, 0.99), distance=6, prominence=1.2),
        signal.argrelmax(x, order=2),
    )


def case_neighbourhoods(x=X):
    modes = "reflect", "mirror", "nearest", "wrap", "constant"
    return (
        np.array(
            [ndimage.convolve1d(x[:, 0], x[:4, 1], mode=it, cval=2, origin=1) for it in modes]
        ),
        ndimage.convolve(x, x[:3, :2]),
        ndimage.gaussian_filter(x, (1.5, 0.7), (2, 0)),
        ndimage.uniform_filter1d(x, 4, 0),
        ndimage.median_filter((x * 9).astype(int), (4, 1)),
        ndimage.maximum_filter1d(x, 3, 0),
    )


def case_integrals(x=X, t=T):
    sums = integrate.cumulative_trapezoid(x[:9], t, axis=0, initial=0)
    return sums, integrate.simpson(x, dx=0.5), integrate.simpson(x[:8], t[:8], axis=0)


def case_interp1d(x=X, t=T):
    places, kinds = np.append(t, t[:, None] * [0.8, 1.2]), ("linear", "nearest", "previous", "next")
    lines = [interpolate.interp1d(t, x[:9, 0], it, fill_value="extrapolate") for it in kinds]
    cubic = interpolate.interp1d(t[::-1], x[:9].T, "cubic", bounds_error=False, fill_value=(1, 2))
    return np.array([it(places) for it in lines]), cubic(places), interpolate.interp1d(t, t)(3)


def case_interp1d_outside_raises(t=T):
    return interpolate.interp1d(t, t)(-1.0)


def case_splines(x=X, t=T):
    bent = interpolate.CubicSpline(t, x[:9], bc_type=((2, np.ones(3)), "clamped"))
    natural = interpolate.CubicSpline(t, x[:9, 0], bc_type="natural", extrapolate=False)
    return bent(x[:2] * 9, 1), natural(t + 0.5), natural(2.0)


def case_roots(a=2.0):
    def f(x, a):
        return x**3 - a - np.cos(x)

    # A coarse tolerance shows whether the steps are the same.
    bracketed = optimize.brentq(f, 0, 9, a, xtol=0.01), optimize.bisect(f, 0, 9, (a,), xtol=0.01)
    secant = optimize.newton(f, 3, args=(a,), tol=0.01)
    return bracketed, secant, optimize.newton(f, 3, lambda x, a: 3 * x * x + np.sin(x), (a,))


def case_root_without_a_bracket_raises(a=2.0):
    return optimize.brentq(lambda x: x + a, 0, 1)


def case_summaries(x=X):
    ranks = stats.rankdata(np.round(x[:9, 0])), stats.rankdata(x[:4].round(), "dense")
    shapes = stats.skew(x), stats.skew(x, None, False), stats.kurtosis(x, bias=False)
    return ranks, shapes, stats.zscore(x, 1, 1), stats.sem(x), stats.entropy(x**2 + 1, x + 2, 2)


def case_correlations(x=X):
    a, b = x[:, 0], x[:, 1] + x[:, 0] / 2
    return tuple(stats.pearsonr(a, b)), stats.spearmanr(a, b).pvalue, tuple(stats.linregress(a, b))


def case_student_and_chi_square(t=T):
    z, q, df = (
        np.append(t - 4, [0, np.inf]),
        np.array([0, 1e-9, 0.3, 0.5, 0.975, 1, 2]),
        t[:3, None],
    )
    return tuple(
        (it.pdf(z[:-1], df, 1, 2), it.cdf(z, df), it(400).sf(z * 40), it.ppf(q, df))
        for it in (stats.t, stats.chi2)
    )


def case_sorted_lists(t=T):
    items = list(t)
    bisect.insort(items, 4.0)
    mapped = np.polynomial.polyutils.mapdomain(t, np.polynomial.polyutils.getdomain(t), (-1, 1))
    return np.array(items), bisect.bisect_left(t, t[2]), bisect.bisect(t, t[2]), mapped


def case_constants(a=1.0):
    exact = constants.c, constants.g, constants.h, constants.hbar, constants.e, constants.k
    return tuple(a * it for it in (*exact, constants.N_A, constants.R, constants.golden))


def case_polynomial_class(x=X, t=T):
    fitted = np.polynomial.Polynomial.fit(t, x[:9, 0], 3)
    roots = np.polynomial.Polynomial([1, 1, 2], (0, 4)).roots()
    return fitted(t), fitted.coef, fitted.convert().coef, fitted.deriv(2)(1.5), np.sort(roots.imag)


def case_rank_filters(x=X[:7]):
    shape = [[1, 0], [1, 1], [0, 1]]
    return (
        ndimage.median_filter(x, footprint=shape),
        ndimage.rank_filter(x, -2, (3, 2), mode="wrap"),
        ndimage.percentile_filter(x[:, 0], -30, 4),
        ndimage.percentile_filter(x, 100, footprint=shape),
    )


def case_grey_morphology(x=X[:7]):
    return (
        ndimage.grey_opening(x[:, 0], [4]),
        ndimage.grey_closing(x, footprint=[[1, 0], [1, 1], [0, 1]], mode="nearest"),
        ndimage.grey_dilation(x, (3, 2), origin=(1, -1)),
    )


def case_binary_morphology(x=GRID, n=2):
    return (
        ndimage.binary_dilation(x > 0.9, iterations=n, mask=x > -0.5),
        ndimage.binary_erosion(x > -0.9, [[1, 1], [0, 1]], border_value=1),
        ndimage.binary_opening(x[0] > -0.5, np.ones(2)),
        ndimage.binary_closing(x > 0.7, [[1, 1], [0, 1]]),
        ndimage.binary_fill_holes(x > 0),
    )


def case_resample(x=X[:8]):
    return (
        [signal.resample(x, it) for it in (5, 8, 11)],
        signal.resample(x[:, 0] + 1j * x[:, 1], 4, np.arange(8) / 2),
        signal.resample(x.astype("f4"), 6, axis=1),
        signal.savgol_coeffs(6, 3),
        signal.savgol_coeffs(5, 2, 1, 0.5, 1, "dot"),
    )


def case_robust_summaries(x=X):
    return (
        stats.gmean(x + 1.5),
        stats.hmean(x + 0.9, 1, weights=[1, 2, 3]),
        stats.trim_mean(x, 0.13),
        stats.iqr(x, scale="normal"),
        stats.iqr(x, 0, (90, 20)),
        stats.median_abs_deviation(x, scale="normal"),
        stats.median_abs_deviation(x, None, np.mean),
    )


def case_monotone_cubics(t=T, x=X[:9]):
    at = np.linspace(0, 12, 25)
    return (
        interpolate.PchipInterpolator(t, x)(at),
        interpolate.PchipInterpolator(t[:2], x[:2, 0], extrapolate=False)(at, 1),
        interpolate.pchip_interpolate(t, x.T.round(), at, axis=1),
        interpolate.CubicHermiteSpline(t, x[:, 0], x[:, 1])(at),
    )


def case_surfaces(x=X[:4]):
    series = np.polynomial.polynomial
    terms = series.polyvander2d(x[0], x[1], [1, 2])
    return terms, series.polyval2d(x[0], x[1], x), special.binom(x + 4, np.arange(3))
