"""`numpy.linalg`. Vectors whose signs are free are compared through their products."""

import numpy as np
from numpy import linalg as la

RANDOM = np.random.default_rng(1)
A = RANDOM.normal(size=(5, 5))
TALL = RANDOM.normal(size=(7, 4))
STACK = RANDOM.normal(size=(2, 3, 4, 4))
Z = RANDOM.normal(size=(5, 5)) + 1j * RANDOM.normal(size=(5, 5))
LOW_RANK = RANDOM.normal(size=(6, 2)) @ RANDOM.normal(size=(2, 4))
SINGULAR = np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]])
LARGE = np.random.default_rng(2).normal(size=(70, 60))
WHOLE = np.array([[2, 1], [7, 4]])
SIDE = np.arange(12)
# Matrices on which the iterations are known to stall, overflow or lose digits.
HARD = np.stack(
    [
        RANDOM.normal(size=(12, 12)),
        np.zeros((12, 12)),
        np.ones((12, 12)),
        np.eye(12),
        np.eye(12, k=1),
        np.roll(np.eye(12), 1, 0),
        np.eye(12) + np.eye(12, k=-1),
        1 / (1 + SIDE + SIDE[:, None]),
        np.diag(abs(SIDE - 5.5)) + np.eye(12, k=1) + np.eye(12, k=-1),
        np.kron(np.eye(6), [[0, 1], [-1, 0]]) + 1e-9 * np.eye(12, k=2),
        RANDOM.normal(size=(12, 12)) * 1e200,
        RANDOM.normal(size=(12, 12)) * 1e-200,
        RANDOM.normal(size=(12, 12)) * 10.0 ** (2 * (SIDE + SIDE[:, None])),
        RANDOM.normal(size=(12, 12)) * 10.0 ** (-3 * SIDE),
        np.outer(SIDE, SIDE % 3),
    ]
)


def adjoint(a):
    return a.conj().mT


def agree(got, want):
    """For each matrix, whether the two differ by rounding alone."""
    return abs(got - want).max((-2, -1)) <= 1e-13 * abs(want).max((-2, -1))


def is_unitary(q):
    return agree(adjoint(q) @ q, np.eye(q.shape[-1]))


def case_systems(a=A, stack=STACK, z=Z, whole=WHOLE):
    return (
        la.solve(stack, a[0, :4]),
        la.solve(stack[0], stack[1, :1]),
        la.solve(a.astype("f4"), z),
        la.inv(stack.astype("f4")),
        la.inv(whole),
        la.inv(a[:0, :0]),
        la.cholesky(z @ adjoint(z), upper=True),
        la.cholesky(stack @ stack.mT + np.triu(stack, 1)),
        la.tensorsolve(stack[0, 0].reshape(2, 4, 2), a[0, :4], axes=(0,)),
        la.tensorinv(stack[0, 0].reshape(4, 2, 2), 1),
    )


def case_determinants(a=A, stack=STACK, z=Z, whole=WHOLE, singular=SINGULAR):
    return (
        la.det(stack.astype("f4")),
        la.det(stack[:0]),
        la.det(z),
        la.det(whole),
        la.det(singular),
        la.det(a[:0, :0]),
        la.slogdet(z),
        la.slogdet(singular),
        la.slogdet(a * 1e200).logabsdet,
        la.slogdet(a * np.nan).logabsdet,
    )


def case_failures_are_caught(a=A, singular=SINGULAR):
    def fails(function, matrix):
        try:
            function(matrix)
        except la.LinAlgError:
            return True
        return False

    return (
        fails(la.inv, np.stack([a[:3, :3], singular])),
        fails(la.inv, a),
        fails(la.inv, a[:2]),
        fails(la.cholesky, a + a.T),
        fails(la.cholesky, a @ a.T),
        fails(la.svdvals, a * np.nan),
        fails(la.eigvalsh, a * np.nan),
        fails(la.eigvals, a * np.inf),
    )


def case_singular_raises(singular=SINGULAR):
    return la.inv(singular)


def case_half_precision_raises(a=A):
    return la.det(a.astype(np.float16))


def case_qr(tall=TALL, stack=STACK, z=Z):
    return (
        la.qr(tall, "complete"),
        la.qr(z[:3]),
        la.qr(np.triu(stack)).Q,
        la.qr(tall.astype("f4"), mode="r"),
        la.qr(z[:, :3], mode="raw"),
        la.qr(tall[:, :0], mode="complete"),
    )


def case_eigh(a=A, stack=STACK, z=Z):
    w, v = la.eigh(z, "U")
    graded = np.diag([1.0, 1e-20, 1e20])
    return (
        w,
        (v * np.sin(w)) @ adjoint(v),
        la.eigvalsh(stack.astype("f4")),
        la.eigh(a[:0, :0]),
        np.log(la.eigh(graded).eigenvalues),
        la.eigvalsh(a[:2, :2] * np.nan),
    )


def case_svd(tall=TALL, stack=STACK, z=Z):
    u, s, vh = la.svd(z[:3])
    thin = la.svd(tall.astype("f4"), full_matrices=False)
    return (
        s,
        u @ vh[:3],
        adjoint(vh[3:]) @ vh[3:],
        abs(thin.U),
        la.svd(stack, compute_uv=False, hermitian=True),
        np.log(la.svdvals(np.diag([1.0, 1e-30, 1e30]))),
        la.svd(tall[:0]),
    )


def case_eig(a=A, stack=STACK, z=Z):
    w, v = la.eig(a)
    return (
        w,
        v**2,
        la.eig(z),
        la.eigvals(stack.astype("f4")) + 0j,
        la.eigvals(np.tril(a)) + 0j,
        la.eigvals(a[:0, :0]) + 0j,
    )


def are_factors_sound(a):
    q, r = la.qr(a)
    u, s, vh = la.svd(a, full_matrices=False)
    square = a @ np.eye(a.shape[-1], a.shape[-2])
    w, v = la.eigh(square + adjoint(square))
    return (
        agree(q @ r, a) & is_unitary(q),
        agree(u * s[:, None] @ vh, a) & is_unitary(u) & is_unitary(adjoint(vh)),
        agree(v * w[:, None] @ adjoint(v), square + adjoint(square)) & is_unitary(v),
    )


def case_hard_matrices(a=HARD):
    values, vectors = la.eig(a)
    errors = abs(a @ vectors - vectors * values[:, None]).max((1, 2))
    return are_factors_sound(a), errors <= 1e-13 * abs(a).max((1, 2))


def case_hard_small_matrices(a=HARD):
    return are_factors_sound(a[:, :6, :5])


def case_hard_complex_matrices(a=HARD):
    z = a + 1j * a[:, ::-1]
    return np.array([are_factors_sound(z[:, :rows, : rows + 1]) for rows in np.arange(2) * 6 + 5])


def case_large_factors(a=LARGE):
    u, s, vh = la.svd(a[:, :9])
    return (
        la.qr(a),
        la.qr(a[:, :40], "complete"),
        la.qr(a[:30]),
        la.eigvalsh(a[:60]),
        la.svdvals(a.T),
        u[:, :9] @ vh,
        u[:, 9:] @ u[:, 9:].T,
    )


def case_least_squares(tall=TALL, low=LOW_RANK, z=Z):
    return (
        la.lstsq(tall, np.sin(tall[:, :2])),
        la.lstsq(low, tall[:6, 0])[:3],
        la.lstsq(z[:3], tall[:3, 0].astype("f4"), rcond=0.5),
        la.lstsq(tall[:0], tall[:0, 0]),
    )


def case_pinv_and_rank(low=LOW_RANK, stack=STACK, z=Z):
    return (
        la.pinv(low),
        la.pinv(stack[0], rcond=[0.0, 0.3, 0.6]),
        la.pinv(z, hermitian=True, rtol=None),
        la.matrix_rank(low.astype("f4")),
        la.matrix_rank(stack, tol=1.0),
        la.matrix_rank(low[0]),
    )


def case_norms(a=A, stack=STACK, z=Z, whole=WHOLE, p=3):
    return (
        [la.norm(z[0], it) for it in (None, 0, 1, 2, -1, 0.5, np.inf, -np.inf)],
        [la.norm(a, it) for it in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)],
        la.norm(whole[0], p),
        la.norm(stack.astype("f4"), 1, (3, 1), True),
        la.norm(stack, keepdims=True),
        la.norm(a[:0], np.inf, 0),
        la.vector_norm(stack, axis=(0, 2, 3), ord=p, keepdims=True),
        la.vector_norm(a[0, 0]),
        la.matrix_norm(stack),
    )


def case_cond(tall=TALL, stack=STACK, singular=SINGULAR):
    return (
        la.cond(tall),
        la.cond(stack.astype("f4"), "fro"),
        la.cond(singular, 1),
        la.cond(0 * tall, -2),
    )


def case_products(a=A, stack=STACK, z=Z, whole=WHOLE, n=5):
    return (
        la.matrix_power(whole, n),
        la.matrix_power(whole, -2),
        la.matrix_power(stack, -n),
        la.matrix_power(z, 0),
        la.multi_dot([a[0], z, a, a[1]]),
        la.multi_dot((a, a[:, :2], whole)),
        la.trace(stack, offset=1),
        la.diagonal(stack, offset=-1),
        la.cross(stack[0], stack[1], axis=0),
        la.outer(a[0], z[0]),
        la.tensordot(stack, stack[0, 0]),
        la.vecdot(z, a, axis=0),
        la.matmul(la.matrix_transpose(stack), stack),
    )


def refused_power_of_another_dtype(whole=WHOLE, n=-1):
    """a negative power of an integer matrix"""
    return la.matrix_power(whole, n)
