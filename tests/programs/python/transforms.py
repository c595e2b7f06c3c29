# run: -i 'x=[1.0,2,3,4]'
# run: --entry outside -i 'x=[1.0,2]'
from dataclasses import dataclass

import numpy as np
from netc import grad, hessian, jacobian, value_and_grad, vjp, vmap


@dataclass
class Model:
    gain: float
    steps: int = 2


def energy(model, x):
    old, new = x.copy(), np.zeros_like(x)
    for _ in range(model.steps):
        new[1:] = model.gain * old[:-1]
        new[0] = old[-1]
        old, new = new, old
    return np.sum(old**2)


def main(x):
    value, (by_model, by_x) = value_and_grad(energy, argnums=(0, 1))(Model(0.5), x)
    rows = vmap(lambda row: energy(Model(2.0), row))(x.reshape(2, 2))
    curvature = hessian(lambda v: v[0] * v[1] ** 2)(x[:2])
    pulled = vjp(np.cumsum)(x, x)
    return value, by_model.gain, by_x, rows, curvature, jacobian(np.square)(x[:2]), pulled


def outside(x):
    def scaled(t):
        x[0] = t
        return t * t

    return grad(scaled)(2.0)
