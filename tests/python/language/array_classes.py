"""Objects that NumPy takes as arrays."""

import copy

import numpy as np

V = np.array([0.5, -1.25, 2.0])
M = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 5.0]])


class Tagged(np.ndarray):
    def __new__(cls, values, tag=1.0):
        self = np.array(values, float).view(cls)
        self.tag = tag
        return self

    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", -1.0)

    def __mul__(self, other):
        return np.dot(self, other) + self.tag


class Buffered(np.ndarray):
    def __new__(cls, values):
        self = super().__new__(cls, values.shape, float, values)
        self.source = values
        return self


class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def __array__(self, dtype=None, copy=None):
        return np.array([self.a, self.b], dtype)


def seen(value):
    return np.asarray(value), value.tag if isinstance(value, Tagged) else 0.0


def case_subclass_operators(v=V):
    t, plain = Tagged(v, 7.0), v.copy()
    plain += t
    same = t
    t /= 2
    results = t * v, v * t, 2 * t, t + 1, -t, t[1:], t[0], t > 0, v[t > 0], plain, same, t @ v
    return tuple(
        seen(it) for it in (*results, t.sum(), t.copy(), copy.deepcopy(t), t.view(np.ndarray))
    )


def case_functions_that_keep_a_subclass(v=V, m=M):
    t, s = Tagged(v, 7.0), Tagged(m, 3.0)
    results = np.sin(t), np.reshape(t, (3, 1)), s.T, np.clip(t, 0, 1), np.cumsum(t), np.diff(t)
    more = np.linalg.inv(s), np.linalg.solve(m, t), np.dot(s, v), s.mean(0), np.zeros_like(t)
    return tuple(seen(it) for it in results + more)


def case_functions_that_drop_a_subclass(v=V, m=M):
    t, s = Tagged(v, 7.0), Tagged(m, 3.0)
    results = np.array([t, t]), np.copy(t), np.linalg.norm(t), np.concatenate([t, v]), np.r_[t, 1]
    more = np.cross(t, v), np.outer(t, t), np.dot(m, t), np.linalg.solve(s, v), np.trace(s)
    return tuple(seen(it) for it in results + more)


def case_subclass_shares_its_buffer(v=V, n=3):
    rows, b = np.zeros((n, 3)), Buffered(v)
    for at in range(n):
        b += 1
        b.source[0] *= 2
        rows[at] = b
    return rows, b


def refused_function_of_a_subclass(v=V):
    """`polyval` cannot take a `Tagged`"""
    return np.polyval(Tagged(v), 2.0)


def case_array_protocol(a=1.5):
    return np.linalg.norm(Pair(a, 2)), np.array([Pair(a, 1), Pair(2, a)]), np.sin(Pair(a, a))


def case_matrix(v=V, m=M):
    a, x = np.matrix(m), np.matrix(v).T
    k = a * x * (x.T * a * x).I
    a[0, 1] = 2
    rest = a[:, 1], a[1], a**2, 2 * a - m, m * x, a.sum(1), a.max(), np.vstack([a, x.T]) * x
    return k, np.multiply(a, a), x.A1, np.matrix("1 2; 3 4") * [[1], [2]], *rest


def case_array_of_none(v=V):
    last = np.array([[None] * 2]).T
    shape = np.atleast_2d(np.array([None] * len(v))).T[:, 0].shape
    was_none = last[0, 0] is None
    for x in v:
        last = np.array([x])
    return last, shape, was_none


def case_array_of_functions(v=V):
    steps = np.atleast_1d(np.sin(v).dot), np.array([lambda x: x + 1, lambda x: x * 2])
    for at in range(len(v) - 1):
        v = steps[1][at](v)
    v[0] = None
    return v, len(steps[0]), np.array([1, None], float)


def refused_arithmetic_on_none(v=V):
    """can only read and rearrange an array of objects"""
    return np.array([None] * 3) + v


def case_masked_rows(m=M):
    rows = np.ma.asarray(m.copy())
    rows[1] = np.ma.masked
    level = np.zeros(3)
    for row in np.ma.atleast_2d(rows):
        if not np.any(np.ma.getmask(row)):
            level = level + np.dot(m, row - level)
    return np.asarray(level), rows.mask, rows.mean(), rows.count(), rows[1, 0] is np.ma.masked


def case_masked_arithmetic(v=V):
    a, b = np.ma.masked_where(v < 0, v), np.ma.masked_invalid(np.log(v - 1))
    c = 2 * a - np.ma.array(v, mask=[0, 0, 1])
    return c.data, c.mask, c.filled(9), b.compressed(), a.T.mask, np.sum(a), np.ma.is_masked(a[2:])


def case_nothing_masked(m=M):
    arrays = np.ma.array(m), np.ma.array(m, mask=m > 9)
    results = [np.sum(np.linalg.solve(m, it) ** 2, axis=1) for it in arrays]
    return tuple((it.data, it.mask) for it in results)


def refused_function_of_masked_elements(v=V):
    """has masked elements"""
    return np.dot(np.ma.masked_where(v < 0, v), v)


def case_matrix_or_number(x=1):
    either = np.matrix(np.eye(2)) if x > 5 else 2.0
    return np.sum(either)
