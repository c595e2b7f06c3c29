"""Fits a decay to each of many noisy curves, spread over the workers of a Dask cluster.

pip install scipy "dask[distributed]"
python dask_fits.py                        # on two local processes
python dask_fits.py tcp://scheduler:8786   # on a cluster whose workers have netc
"""

import os
import sys
from typing import Any

import netc
import numpy as np
from dask.distributed import Client
from scipy.optimize import minimize

TIMES = np.linspace(0, 4, 200)


# Dask gives each core a task, so a call keeps to one thread.
@netc.jit(threads=1)
def misfit(parameters: np.ndarray, curve: np.ndarray) -> Any:
    height, rate = parameters
    return np.sum((height * np.exp(-rate * TIMES) - curve) ** 2)


# It travels with its source, and each worker compiles it once.
objective = netc.value_and_grad(misfit)


def fit(curves: np.ndarray) -> tuple[list[float], int]:
    """The rate of each curve, and the process that has found them."""
    fits = [minimize(objective, [1.0, 1.0], args=(curve,), jac=True) for curve in curves]
    return [it.x[1] for it in fits], os.getpid()


def main() -> None:
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.5, 2, 64)
    curves = 3 * np.exp(-rates[:, None] * TIMES) + rng.normal(0, 0.02, (64, len(TIMES)))
    if len(sys.argv) > 1:
        client = Client(sys.argv[1])
    else:
        client = Client(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with client:
        found, processes = zip(*client.gather(client.map(fit, np.split(curves, 8))))
    error = np.abs(np.concatenate(found) - rates).max()
    print(f"{len(rates)} fits in {len(set(processes))} processes; the worst is off by {error:.4f}")


if __name__ == "__main__":
    main()
