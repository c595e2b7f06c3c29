# run: --entry elementary -i x=[0.0,0.3,1.0,2.0,-1.7,0.5]
# run: --entry summaries -i x=[0.0,0.3,1.0,2.0,-1.7,0.5]
# run: --entry samples -i x=[0.0,0.3,1.0,2.0,-1.7,0.5]
"""Derivatives of NumPy's functions, against finite differences.

An element is zero, where a formula that is put together from cases is most apt to lose its slope.
"""

import numpy as np
from netc import grad
from scipy.special import logsumexp
from scipy_derivatives import agrees


def elementary(x):
    return (
        agrees(lambda x: np.sinh(x) + np.cosh(x) + np.arcsinh(x) + np.arctanh(x / 3), x),
        agrees(lambda x: np.log10(x + 2) + np.hypot(x, 1 - x) + np.logaddexp2(x, -x), x),
        agrees(grad(lambda x: np.sum(np.sinc(x) + np.cosh(x))), x),
        agrees(lambda x: abs(np.exp(x * (1 + 1j)) + np.sin(x * (1 - 1j))), x),
    )


def summaries(x):
    return (
        agrees(lambda x: np.median(x) + np.percentile(x, [10, 70]), x),
        agrees(lambda x: np.nanstd(x + np.array([0, np.nan, 0, 0, 0, 0])), x),
        agrees(lambda x: np.cov(x.reshape(2, 3), aweights=x[1:4]), x),
        agrees(lambda x: np.cumprod(x[::-1]) + logsumexp(x, b=x + x * x), x),
    )


def samples(x):
    return (
        agrees(lambda x: np.interp(x, x[1:4] - 0.1, x[3:]), x),
        agrees(lambda x: np.convolve(x, x[:3], "same") + np.gradient(x, x[2]), x),
        agrees(lambda x: np.pad(np.polyval(x[:3], x), 2, "reflect"), x),
    )
