"""Fits a damped wave to 2,000 samples by Levenberg-Marquardt. The Jacobian is tall, so it goes forward."""

# run:
import numpy as np
from netc import jacobian


def model(p, t):
    return p[0] * np.exp(-p[1] * t) * np.cos(p[2] * t)


def fit(p, t, y):
    damping = 1.0
    for _ in range(50):
        j, misses = jacobian(model)(p, t), model(p, t) - y
        trial = p - np.linalg.solve(j.T @ j + damping * np.eye(len(p)), j.T @ misses)
        if np.sum((model(trial, t) - y) ** 2) < np.sum(misses**2):
            p, damping = trial, damping / 3
        else:
            damping *= 4
    return p


def main():
    t = np.linspace(0, 10, 2000)
    y = model(np.array([2.0, 0.3, 1.5]), t) + 0.01 * np.sin(97 * t)
    return np.round(fit(np.array([1.0, 0.5, 1.3]), t, y), 3)
