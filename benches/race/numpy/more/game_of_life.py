"""Automata, with whole-array shifts: Conway's Life on a torus."""

import numpy as np

prange = range  # Numba's, when it compiles this file


def main(start, steps):
    alive = start.copy()
    for _ in range(steps):
        rows = alive + np.roll(alive, 1, axis=0) + np.roll(alive, -1, axis=0)
        around = rows + np.roll(rows, 1, axis=1) + np.roll(rows, -1, axis=1) - alive
        alive = np.where((around == 3) | ((around == 2) & (alive == 1)), 1, 0)
    return alive


def numba_main(start, steps):
    alive, new = start.copy(), start.copy()
    n, m = alive.shape
    for _ in range(steps):
        for i in prange(n):
            up, down = (i + n - 1) % n, (i + 1) % n
            for j in range(m):
                left, right = j - 1, j + 1 if j + 1 < m else 0
                around = alive[up, left] + alive[up, j] + alive[up, right] + alive[i, left]
                around += alive[i, right] + alive[down, left] + alive[down, j] + alive[down, right]
                new[i, j] = 1 if around == 3 or (around == 2 and alive[i, j] == 1) else 0
        alive, new = new, alive
    return alive


def inputs(rng):
    return dict(start=rng.integers(0, 2, (256, 256)), steps=60)
