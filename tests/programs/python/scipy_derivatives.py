# run: --entry special_functions -i x=[0.0,0.3,1.0,2.0,-1.7,9.5,30.0]
# run: --entry transforms -i x=[0.0,0.3,1.0,2.0,-1.7,0.5,0.7]
# run: --entry filters -i x=[0.0,0.3,1.0,2.0,-1.7,0.5,0.7]
# run: --entry draws -i x=[0.0,0.3,1.0,2.0,-1.7,0.5,0.7]
"""Derivatives of SciPy's functions, the FFT and seeded draws, against finite differences."""

import numpy as np
from netc import grad, vmap
from scipy import fft, signal, special
from scipy.spatial.distance import cdist

STEP = 1e-6


def agrees(function, x):
    def total(x):
        return np.sum(np.sin(function(x)))

    direction = np.cos(np.arange(len(x)))
    ends = vmap(total)(np.stack([x + STEP * direction, x - STEP * direction]))
    return abs(grad(total)(x) @ direction - (ends[0] - ends[1]) / (2 * STEP)) < 1e-6


def special_functions(x):
    return (
        agrees(lambda x: special.erfc(x) + special.log_ndtr(x) + special.ndtr(-x), x),
        agrees(lambda x: special.ndtri(special.expit(x / 4)) + special.log_expit(x), x),
        agrees(lambda x: special.gammaln(x + 2) + special.rgamma(x), x),
        agrees(grad(lambda x: special.gammaln(x + 1.5).sum()), x),
        agrees(grad(lambda x: special.digamma(x - 0.5).sum() / 10), x[:2]),
        agrees(lambda x: special.xlogy(x, 2 + x) + special.logsumexp(x), x),
    )


def transforms(x):
    return agrees(lambda x: abs(np.fft.rfft(x, 37)), x), agrees(fft.dst, x)


def filters(x):
    return (
        agrees(lambda x: signal.lfilter(x[:3], [2, x[1]], x), x),
        agrees(lambda x: signal.sosfilt([[x[1], x[2], 0.5, 1, x[5], 0.1]], x), x),
        agrees(lambda x: cdist(x[1:].reshape(3, 2), x[1:].reshape(3, 2)), x),
    )


def draws(x):
    return agrees(lambda x: np.random.default_rng(1).normal(x, 2 + x), x)
