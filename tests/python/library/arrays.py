"""Making, rearranging and reducing arrays."""

import numpy as np

M = np.arange(12.0).reshape(3, 4) ** 1.5 - 7
PIXELS = np.array([3, 250, 7], np.uint8)


def case_making(n=3, x=0.5, m=M):
    return (
        np.zeros((n, 2), int),
        np.ones(n, "f4"),
        np.full((2, n), x),
        np.full_like(m, 2, dtype=np.int8),
        np.arange(n),
        np.arange(0, n, x),
        np.linspace(0, x, n, retstep=True),
        np.eye(n, 4, 1),
        np.array([[x, n], [True, 2]]),
        np.diag(m),
        np.diag(m[0], -1),
        np.triu(m, 1),
    )


def case_reductions(m=M, pixels=PIXELS):
    return (
        m.sum(),
        m.sum(0, keepdims=True),
        pixels.sum(),
        pixels.mean(),
        (m > 0).sum(1),
        m.max(1, initial=3.0),
        m.var(ddof=1),
        m.std(0),
        m.argmin(1),
        np.cumsum(pixels),
        np.maximum.accumulate(np.sin(m), 1),
        np.subtract.reduce(m),
        np.sum(m, where=m > 0),
    )


def case_joining(m=M, pixels=PIXELS, n=3):
    rows = [m[i] * i for i in range(n)]
    return np.concatenate([m[0], pixels]), np.stack(rows, 1), np.concatenate(rows), np.tile(m, 2)


def case_views_write_through(m=M):
    np.swapaxes(m, 0, 1)[0] = 1
    np.expand_dims(m, 0)[0, 1] += 2
    np.split(m, 2, 1)[1][:] *= 3
    np.einsum("ii->i", m[:, :3])[:] = 9
    m.flat[::5] = -1
    return np.moveaxis(m, 0, -1), m.ravel("F")


def case_out_and_at(m=M, pixels=PIXELS):
    np.multiply(m, 2, out=m, where=m > 0)
    np.add.at(m, ([0, 0], [1, 1]), 1)
    np.maximum.at(pixels, [0, 0, 2], [9, 4, 1])
    return np.add.outer(pixels, pixels), np.clip(pixels, -5, 200), np.round(m, 1)


def case_float_into_integers_raises(pixels=PIXELS):
    np.add(pixels, 0.5, out=pixels)


def refused_text_dtype(n=2):
    """netc has no dtype for 'U3'"""
    return np.zeros(n, "U3")


def case_constants_at_the_edges():
    return np.asarray(2**63 + 5), abs(np.complex128(1j)) > 0.5


def refused_integer_past_64_bits():
    """over 64 bits"""
    return np.asarray(2**100).astype(np.uint64)
