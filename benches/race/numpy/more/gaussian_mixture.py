"""Statistics, by broadcasting: a mixture of Gaussians with diagonal covariances, fitted by EM."""

import numpy as np

prange = range  # Numba's, when it compiles this file


def main(points, start, steps):
    means, variances = start.copy(), np.ones_like(start)
    weights = np.ones(len(start)) / len(start)
    for _ in range(steps):
        apart = points[:, None, :] - means[None, :, :]
        fit = np.log(weights) - 0.5 * (apart**2 / variances + np.log(variances)).sum(axis=2)
        share = np.exp(fit - fit.max(axis=1, keepdims=True))
        share = share / share.sum(axis=1, keepdims=True)
        counts = share.sum(axis=0)
        weights = counts / len(points)
        means = share.T @ points / counts[:, None]
        variances = share.T @ points**2 / counts[:, None] - means**2 + 1e-6
    return weights, means, variances


def numba_main(points, start, steps):
    means, variances = start.copy(), np.ones_like(start)
    weights = np.ones(len(start)) / len(start)
    share, squares = np.zeros((len(points), len(start))), points**2
    for _ in range(steps):
        base, precision = np.log(weights) - 0.5 * np.log(variances).sum(axis=1), 1 / variances
        for i in prange(len(points)):
            peak, total = -np.inf, 0.0
            for k in range(len(means)):
                fit = base[k]
                for d in range(points.shape[1]):
                    fit -= 0.5 * (points[i, d] - means[k, d]) ** 2 * precision[k, d]
                share[i, k] = fit
                peak = max(peak, fit)
            for k in range(len(means)):
                share[i, k] = np.exp(share[i, k] - peak)
                total += share[i, k]
            for k in range(len(means)):
                share[i, k] /= total
        counts = share.sum(axis=0)
        weights = counts / len(points)
        means = share.T @ points / counts[:, None]
        variances = share.T @ squares / counts[:, None] - means**2 + 1e-6
    return weights, means, variances


def inputs(rng):
    centres = 3 * rng.normal(size=(6, 5))
    points = centres[rng.integers(0, 6, 10_000)] + rng.normal(size=(10_000, 5))
    return dict(points=points, start=centres + rng.normal(size=(6, 5)), steps=10)
