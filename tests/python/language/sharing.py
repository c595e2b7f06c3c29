"""Writes that Python shows through other names."""

import numpy as np

M = np.arange(12.0).reshape(3, 4)


def case_buffers_trade_places(m=M, n=3):
    old, new, first = m, np.zeros_like(m), m[0]
    for _ in range(n):
        new[1:] = old[:-1] + first
        old, new = new, old
    return old, new, old is m


def case_alias_by_path(m=M, n=1):
    other = np.ones(4)
    row = m[n] if n > 0 else other
    row *= 2
    m[n, 0] = -1
    return row, other


def case_views_of_reshapes(m=M):
    halves = m.reshape(2, -1)
    flat = halves.reshape(-1)
    flat += flat[::-1]
    m.T.ravel()[0] = 99
    m[:, ::2].reshape(-1)[1] = 77
    m[:, :3].reshape(-1)[2] = 55
    return halves


def case_rows_in_a_list(m=M, n=2):
    rows = [m[0], m[1], m[2]]
    rows[n] += 100
    for row in rows:
        row[0] = -1
    return rows[n]


def case_history_of_copies(m=M, n=3):
    history = []
    for _ in range(n):
        m *= 2
        history.append(m.copy())
    history[0][0, 0] = 5
    return np.array(history)


def refused_history_of_one_array(m=M, n=3):
    """.copy()"""
    history = []
    for _ in range(n):
        m *= 2
        history.append(m)
    return np.array(history)


def case_repeated_index_counts_once(m=M):
    m[[0, 0, 1], 1] += 1
    m[m > 9] -= 5
    m[[0, 1]][0] = 7


def case_swapped_buffer_that_may_have_a_view(m=M, n=2):
    old, new = np.ones((4, 3)), 0.5 * m.T
    for _ in range(n):
        new[:] = old + m.T
        old, new = new, old
    if n > 5:
        old.reshape(-1)[...] = old.ravel()
    return old


def case_shape_from_inputs(n=2):
    return np.full((n, n), -1), np.ones(n * n).reshape((n, n))


def case_single_bool_as_an_index(a=1.5):
    x, box, rows = np.float64(a), np.zeros(()), np.zeros((2, 3))
    box[x > 0] = x[x > 0] * 2
    box[x < 0] = 9
    rows[a > 1] += 1
    return box, x[x < 0], rows[True], rows


def case_index_without_axes_copies(n=1):
    rows = np.zeros((2, 3))
    rows[np.array(n), :][0] = 1
    rows[np.array(n) :][0] = 2
    return rows


def case_strided_frames(n=3):
    x = np.arange(12.0) * n
    frames = np.lib.stride_tricks.as_strided(x, (4, n), (2 * x.strides[0], x.itemsize))
    x[2] = -1
    return frames, x.reshape(3, 4)[::2].T.strides
