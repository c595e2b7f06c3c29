"""Signals, in loops: the distance between two recordings, by dynamic time warping in a band."""

import numpy as np


def main(first, second, band):
    n, m = len(first), len(second)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            apart = np.sqrt(np.sum((first[i - 1] - second[j - 1]) ** 2))
            cost[i, j] = apart + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[n, m]


def numba_main(first, second, band):
    n, m = len(first), len(second)
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, n + 1):
        for j in range(max(1, i - band), min(m, i + band) + 1):
            squared = 0.0
            for k in range(first.shape[1]):
                squared += (first[i - 1, k] - second[j - 1, k]) ** 2
            cost[i, j] = np.sqrt(squared) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[n, m]


def inputs(rng):
    return dict(first=rng.normal(size=(1000, 13)), second=rng.normal(size=(1000, 13)), band=250)
