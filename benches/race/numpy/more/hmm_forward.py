"""Sequences, on small vectors: the forward pass and the best path of a hidden Markov model."""

import numpy as np


def main(transition, emission, observed):
    states = len(transition)
    belief, best = np.ones(states) / states, np.zeros(states)
    log_transition, log_emission = np.log(transition), np.log(emission)
    total = 0.0
    for t in range(len(observed)):
        belief = (belief @ transition) * emission[:, observed[t]]
        scale = belief.sum()
        belief = belief / scale
        total += np.log(scale)
        best = (best[:, None] + log_transition).max(axis=0) + log_emission[:, observed[t]]
    return total, best


def numba_main(transition, emission, observed):
    states = len(transition)
    belief, best = np.ones(states) / states, np.zeros(states)
    log_transition, log_emission = np.log(transition), np.log(emission)
    ahead, peak = np.zeros(states), np.zeros(states)
    total = 0.0
    for t in range(len(observed)):
        ahead[:] = 0
        peak[:] = -np.inf
        for i in range(states):
            for j in range(states):
                ahead[j] += belief[i] * transition[i, j]
                peak[j] = max(peak[j], best[i] + log_transition[i, j])
        scale = 0.0
        for j in range(states):
            ahead[j] *= emission[j, observed[t]]
            scale += ahead[j]
        for j in range(states):
            belief[j] = ahead[j] / scale
            best[j] = peak[j] + log_emission[j, observed[t]]
        total += np.log(scale)
    return total, best


def inputs(rng):
    transition, emission = rng.dirichlet(np.ones(24), 24), rng.dirichlet(np.ones(40), 24)
    return dict(transition=transition, emission=emission, observed=rng.integers(0, 40, 20_000))
