"""Joining, indexing, padding and grids."""

import numpy as np

VECTOR = np.array([0.5, -1.25, 3.0, 2.0, -0.75, 2.0, 7.5])
WEIGHTS = np.array([1.0, 2.5, 0.5])
MATRIX = np.sin(np.arange(12.0).reshape(3, 4) * 1.7) * 5
STACK = np.cos(np.arange(24.0).reshape(2, 3, 4) * 2.3)
DIGITS = np.array([3, 1, 4, 1, 5, 0, 2])
PIXELS = np.array([3, 250, 7], np.uint8)
SINGLES = np.array([0.5, -1.5, 2.25, 9], np.float32)
MASK = np.array([True, False, True])


def case_stacking(v=VECTOR, w=WEIGHTS, m=MATRIX, k=DIGITS, n=3, x=0.75):
    return (
        np.hstack([v, x, k]),
        np.vstack([m, m[0]]),
        np.column_stack([w, m]),
        np.hstack([m[i] for i in range(n)]),
    )


def case_lists_of_any_length(v=VECTOR, w=WEIGHTS, n=3, x=0.75):
    return (
        np.hstack([v[: i + 1] * x for i in range(n)]),
        np.vstack([w * i for i in range(n)]),
        np.mean([w * i for i in range(n)], 0),
        np.median([i * x for i in range(n)]),
        np.concatenate([v[i:] for i in range(n)], None),
    )


def case_turning(v=VECTOR, m=MATRIX, t=STACK, n=3, x=0.75):
    return (
        np.rot90(m),
        np.rot90(m, n),
        np.rot90(t, 2, (1, 2)),
        np.rollaxis(t, 2),
        np.roll(m, (1, n), (0, 1)),
        np.atleast_3d(v),
        np.atleast_2d(x, v),
        np.dstack([m, m]),
        np.unstack(m, axis=1),
        np.hsplit(m, 2),
        np.vsplit(m, [1]),
        np.array_split(v, n),
        np.squeeze(m[:1]),
        np.tile(x, n),
        np.block([x, v]),
        np.block([[np.eye(n), m]]),
        np.broadcast_shapes((n, 1), 4),
    )


def case_squeeze(v=VECTOR, m=MATRIX, t=STACK, x=0.75):
    return (
        np.squeeze(m[m[:, 0] > -9]),
        np.squeeze(v[v > 7]),
        np.squeeze(t[:1, :, :1]),
        np.squeeze(x),
        np.squeeze(v[0]),
    )


def case_insert(v=VECTOR, w=WEIGHTS, m=MATRIX, k=DIGITS, n=3, x=0.75):
    return (
        np.insert(v, 2, x),
        np.insert(m, 1, w, 1),
        np.insert(m, [1], w[:, None], 1),
        np.insert(k, [1, 1, -1], [7, 8, 9]),
        np.insert(m, slice(0, 2), 0, 0),
        np.insert(v, n, w),
        np.insert(m, 0, 1, axis=1),
        np.insert(v, [], 1),
    )


def case_delete_and_repeat(v=VECTOR, m=MATRIX, k=DIGITS, n=3, x=0.75):
    return (
        np.delete(v, -1),
        np.delete(m, [0, 2], 1),
        np.delete(v, v > 1),
        np.delete(m, slice(1, None, 2)),
        np.delete(v, []),
        np.append(m, x),
        np.append(m, m, 0),
        np.append([], k),
        np.resize(v, (3, 4)),
        np.trim_zeros(k * (k < 4) * (k != 3) * (k != 2)),
        np.repeat(m, n, 1),
        np.repeat(v, k),
    )


def case_subscripts_that_join(v=VECTOR, w=WEIGHTS, m=MATRIX, u=PIXELS, f=SINGLES, n=3, x=0.75):
    return (
        np.r_[1:n, x, v],
        np.r_[0:1:5j],
        np.c_[w, m],
        np.r_["0,2", w, w],
        np.r_[f, 1],
        np.r_[u, 1],
        np.c_[1, 2],
        np.r_[-1:1:x],
        np.r_[[1, 2], [x]],
    )


def case_grids(w=WEIGHTS, k=DIGITS, f=SINGLES, n=3, x=0.75):
    return (
        np.mgrid[0:n, 0:1:3j],
        np.ogrid[0:n, 1:4],
        np.mgrid[0:1:x],
        np.meshgrid(w, k),
        np.meshgrid(w, k, f, indexing="ij", sparse=True),
        np.indices((2, n)),
        np.fromfunction(lambda i, j: i * j, (n, 2), dtype=int),
        np.fromiter((i * x for i in range(n)), float),
        np.mgrid[-1:1:0.1, 0:2],
    )


def case_progressions(w=WEIGHTS, m=MATRIX, k=DIGITS, f=SINGLES, n=3, x=0.75):
    return (
        np.logspace(0, x, n, base=2),
        np.geomspace(1, 1000, 4),
        np.geomspace(-1, -w, n, axis=1),
        np.geomspace(1j, 8, 4),
        np.logspace(0, 2, 3, base=w),
        np.geomspace(1, 256, 9, dtype=int),
        np.vander(k, 3),
        np.vander(f, increasing=True),
        np.tri(n, 4, -1, int),
        np.diagflat(m[:2, :2], 1),
    )


def case_taking(v=VECTOR, m=MATRIX, k=DIGITS, b=MASK, n=3):
    return (
        np.take(m, [[0, 5]]),
        np.take(m, n, 1),
        np.take(v, [9, -9], mode="wrap"),
        np.take(v, [9, -9], mode="clip"),
        np.choose(k % 2, [v, 0]),
        np.choose([0, 1, 2, 0], m),
        np.select([v < 0, v > 2], [k, v], -1),
        np.compress(b, m, 0),
        np.extract(m > 0, m),
        np.argwhere(m > 0),
        np.count_nonzero(m > 0, 1),
        np.count_nonzero(k),
        m[np.ix_(b, [0, 3])],
    )


def case_putting(v=VECTOR, m=MATRIX, t=STACK, k=DIGITS):
    np.put(m, [0, 5, 5], [1, 2])
    np.putmask(v, v > 1, [1, 2])
    np.place(k, k > 2, [7, 8])
    np.put_along_axis(t, t.argmax(1, keepdims=True), 9, 1)
    return (m, v, k, t)


def case_flat_writes(v=VECTOR, w=WEIGHTS, m=MATRIX, t=STACK, n=3, x=0.75):
    np.fill_diagonal(m, [1, 2])
    first = np.zeros((7, n))
    np.fill_diagonal(first, x, True)
    m.T.flat[1:6:2] = [7, 8]
    v.flat[-1] = 3
    t.flat = w
    return (m, first, v, t, m.flat[n], m.T.flat[[1, 2]], m.flat[::5], sum(m.flat))


def case_positions(v=VECTOR, m=MATRIX, k=DIGITS, n=3):
    return (
        np.unravel_index(k, (2, n)),
        np.unravel_index(n, (2, 3), "F"),
        np.ravel_multi_index((k, k), (3, 4), mode=("clip", "wrap"), order="F"),
        np.ravel_multi_index((1, n), (3, 4)),
        np.tril_indices(n, -1, 4),
        np.triu_indices_from(m),
        np.diag_indices(n),
        [i + j for i, j in np.ndindex(2, n)],
        [a * i[0] for i, a in np.ndenumerate(m)],
        v[np.s_[1::2]],
    )


def case_padding(w=WEIGHTS, m=MATRIX, n=3):
    return (
        [
            np.pad(m, ((1, 7), (9, n)), mode)
            for mode in ("reflect", "symmetric", "mean", "linear_ramp")
        ],
        np.pad(m, 1, constant_values=((1, 2), (3, 4))),
        np.pad(w, 8, "reflect", reflect_type="odd"),
        np.pad(m, {1: 2}),
    )


def case_sliding_windows(v=VECTOR, m=MATRIX, n=3):
    view = np.lib.stride_tricks.sliding_window_view
    windows = view(v, n)
    v[2] = 9
    return (windows, view(m, (2, 2)), view(m, 2, 0).mean(-1))


def case_copies_are_not_views(v=VECTOR, m=MATRIX):
    for made in (
        np.take(v[None], 0, 0),
        np.tile(v, 1),
        np.hstack([v]),
        np.pad(v, 0),
        np.repeat(v, 1),
        np.block([v]),
        np.meshgrid(v)[0],
    ):
        made[0] = 9
    np.atleast_2d(v)[0, 1] = 8
    np.rot90(m)[0, 0] = 7
    np.hsplit(m, 2)[1][1] = 6
    return (v, m)


def case_an_index_out_of_bounds_raises(v=VECTOR, n=3):
    return np.delete(v, n + 4)


def case_results_by_columns_ravel_to_copies(m=MATRIX):
    results = np.argwhere(m > 0), np.cross(m, m[::-1], axis=0)
    for it in results:
        it.ravel()[1] = 99
    return results


def refused_write_through_the_layout_of_an_operand(m=MATRIX):
    """cannot tell whether a write"""
    kept = np.delete(m.T, 1, 0)
    kept.ravel()[1] = 99
    return kept
