"""Implicit solvers, on columns: heat in many rods, with a tridiagonal solve for each step."""

import numpy as np

prange = range  # Numba's, when it compiles this file


def main(start, ratios, steps):
    heat = start.copy()
    n = heat.shape[1]
    upper = np.zeros_like(heat)
    for _ in range(steps):
        upper[:, 0] = -ratios / (1 + 2 * ratios)
        heat[:, 0] /= 1 + 2 * ratios
        for i in range(1, n):
            pivot = 1 + 2 * ratios + ratios * upper[:, i - 1]
            upper[:, i] = -ratios / pivot
            heat[:, i] = (heat[:, i] + ratios * heat[:, i - 1]) / pivot
        for i in range(n - 2, -1, -1):
            heat[:, i] -= upper[:, i] * heat[:, i + 1]
    return heat


def numba_main(start, ratios, steps):
    heat = start.copy()
    n = heat.shape[1]
    for rod in prange(len(heat)):
        ratio, upper = ratios[rod], np.zeros(n)
        for _ in range(steps):
            upper[0] = -ratio / (1 + 2 * ratio)
            heat[rod, 0] /= 1 + 2 * ratio
            for i in range(1, n):
                pivot = 1 + 2 * ratio + ratio * upper[i - 1]
                upper[i] = -ratio / pivot
                heat[rod, i] = (heat[rod, i] + ratio * heat[rod, i - 1]) / pivot
            for i in range(n - 2, -1, -1):
                heat[rod, i] -= upper[i] * heat[rod, i + 1]
    return heat


def inputs(rng):
    return dict(start=rng.random((300, 150)), ratios=rng.uniform(0.5, 2, 300), steps=25)
