# run:
import numpy as np
from netc import checkpoint, grad, hessian, implicit, jacfwd, jacobian, jacrev, jvp, vmap


def path(p, n):
    ys = [p[0]]
    while len(ys) < n:
        ys.append(ys[-1] * p[1] if ys[-1] < 5 else ys[-1] + p[0])
    return np.array(ys)


def root(a):
    x = a
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return x


def main():
    p = np.array([1.0, 2.0])
    print(jvp(path)(p, 5, np.array([0.0, 1.0])))
    print(jvp(lambda a, b: (a * b, a + b), argnums=(0, 1))(2.0, 3.0, 1.0, 10.0))
    print(jvp(lambda a: (a * a, 7), has_aux=True)(3.0, 1.0))
    print(vmap(lambda d: jvp(path)(p, 3, d))(np.eye(2)))
    for mode in (jacobian, jacfwd, jacrev):
        print(mode(path)(p, 5).T)
    print(hessian(lambda p: path(p, 4)[-1])(p))
    print(grad(lambda p: checkpoint(path)(p, 4).sum())(p))
    print(round(grad(grad(implicit(root, lambda x, a: x * x - a)))(4.0), 6))
