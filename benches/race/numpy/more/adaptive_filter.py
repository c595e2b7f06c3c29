"""Audio, on short slices: an echo canceller, by normalised least mean squares."""

import numpy as np


def main(played, heard, taps, rate):
    weights, residue = np.zeros(taps), np.zeros(len(heard))
    for t in range(taps, len(heard)):
        window = played[t - taps : t][::-1]
        residue[t] = heard[t] - np.dot(weights, window)
        weights += rate * residue[t] / (np.sum(window * window) + 1e-3) * window
    return weights, residue


def numba_main(played, heard, taps, rate):
    weights, residue = np.zeros(taps), np.zeros(len(heard))
    for t in range(taps, len(heard)):
        echo, power = 0.0, 0.0
        for k in range(taps):
            echo += weights[k] * played[t - 1 - k]
            power += played[t - 1 - k] ** 2
        residue[t] = heard[t] - echo
        step = rate * residue[t] / (power + 1e-3)
        for k in range(taps):
            weights[k] += step * played[t - 1 - k]
    return weights, residue


def inputs(rng):
    played = rng.normal(size=60_000)
    heard = np.convolve(played, rng.normal(size=40))[: len(played)] + rng.normal(size=len(played))
    return dict(played=played, heard=heard, taps=64, rate=0.2)
