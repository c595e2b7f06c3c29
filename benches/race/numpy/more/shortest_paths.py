"""Graphs, on slices: all shortest paths, by Floyd and Warshall's method."""

import numpy as np


def main(lengths):
    distance = lengths.copy()
    for k in range(len(distance)):
        distance = np.minimum(distance, distance[:, k][:, None] + distance[k][None, :])
    return distance


def numba_main(lengths):
    distance = lengths.copy()
    n = len(distance)
    for k in range(n):
        via = distance[k].copy()
        for i in range(n):
            first, row = distance[i, k], distance[i]
            for j in range(n):
                row[j] = min(row[j], first + via[j])
    return distance


def inputs(rng):
    return dict(lengths=rng.uniform(1, 100, (300, 300)) * (1 - np.eye(300)))
