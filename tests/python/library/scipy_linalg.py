"""`scipy.linalg`."""

import numpy as np
from scipy import linalg as la

RANDOM = np.random.default_rng(2)
A = RANDOM.normal(size=(5, 5))
TALL = RANDOM.normal(size=(5, 2))
STACK = RANDOM.normal(size=(3, 5, 5))
Z = RANDOM.normal(size=(5, 5)) + 1j * RANDOM.normal(size=(5, 5))
DEFINITE = Z @ Z.conj().T + np.eye(5)


def case_solve(a=A, b=TALL, stack=STACK, z=Z, definite=DEFINITE):
    return (
        la.solve(stack, b[:, 0], transposed=True),
        la.solve(np.triu(definite), b, assume_a="pos"),
        la.solve(z, b, lower=True, assume_a="sym"),
        la.solve(a, b, assume_a="tridiagonal"),
        la.solve(a[0, 0], 2),
        la.inv(a.astype("f4"), assume_a="lower triangular"),
        la.det(stack),
        la.det(np.diag(np.rint(4 * a[0])).astype("f4")),
        la.norm(a[0] * 1e200),
        la.norm(a.astype("f4"), axis=0),
    )


def case_not_finite_raises(a=A):
    return la.solve(a, a * np.inf)


def case_triangles(a=A, b=TALL, stack=STACK, z=Z, definite=DEFINITE):
    return (
        la.solve_triangular(z, b, "C", lower=True),
        la.solve_triangular(stack, b[:, 0], unit_diagonal=True),
        la.solve_triangular(a.astype("f4"), b.astype("i2"), trans=1),
        la.cholesky(definite),
        la.cho_solve(la.cho_factor(definite), b),
        la.cho_solve((a, True), b[:, 0]),
    )


def case_zero_on_the_diagonal_raises(a=A):
    return la.solve_triangular(np.triu(a, 1), a)


def case_lu(a=A, b=TALL, stack=STACK, z=Z):
    factors = la.lu_factor(z)
    return (
        factors,
        [la.lu_solve(factors, b, trans) for trans in (0, 2)],
        la.lu(stack[:, :3]),
        la.lu(b, permute_l=True),
        la.lu(a.astype("f4"), p_indices=True),
    )


def case_bands(a=A, b=TALL, z=Z):
    bands = z[:2] + np.array([[0], [9]])
    return (
        la.solve_banded((1, 2), a[:4], b),
        la.solve_banded((2, 0), z[:3], b[:, 0]),
        la.solveh_banded(bands.real, b),
        la.solveh_banded(bands[::-1], b, lower=True),
        la.solve_toeplitz((a[0], a[1]), b),
    )


def case_orthogonal(a=A, b=TALL, z=Z):
    null, basis = la.null_space(z[:2]), la.orth(b @ b.T)
    return (
        la.qr(b),
        la.qr(z[:, :3], mode="economic", pivoting=True),
        la.qr(b, mode="r"),
        la.rq(z[:3]),
        null @ null.conj().T,
        basis @ basis.T,
        la.polar(b, "left"),
        la.orthogonal_procrustes(b, a[:, :2]),
        la.diagsvd(a[0, :2], 3, 2),
    )


def case_least_squares(a=A, b=TALL, z=Z):
    return (
        la.lstsq(b, a[0]),
        la.lstsq(z[:3], b[:3], cond=0.5),
        la.pinv(a, atol=1.0, return_rank=True),
        la.pinvh(z, lower=False),
    )


def case_eigenvalues(a=A, z=Z, definite=DEFINITE):
    w, v = la.eigh(z, definite, lower=False, subset_by_index=[1, 3])
    return (
        w,
        v @ v.conj().T,
        abs(la.eigh(a, definite.real, type=3)[1]),
        la.eigvalsh(a, subset_by_value=(0, np.inf)),
        la.eigvalsh_tridiagonal(a[0], a[1, 1:]),
        la.eigvals(a + a.T),
        la.hessenberg(z, calc_q=True),
        abs(la.schur(a)[0]),
    )


def refused_generalised_eig(a=A):
    """lacks the generalised problem"""
    return la.eig(a, a.T)


def case_expm(a=A, stack=STACK, z=Z):
    return (
        la.expm(stack * np.array([1e-9, 1, 30])[:, None, None]),
        la.expm(z.astype("c8")),
        la.expm([[1, 10**9], [0, -1]]),
        la.expm([[-1e12, 1], [0, a[0, 0]]]),
        la.expm(a[:0, :0]),
        la.expm_frechet(a, stack[0], compute_expm=False),
        la.sinm(a),
    )


def case_roots_and_logarithms(a=A, z=Z):
    return (
        la.sqrtm(z),
        la.sqrtm((np.abs(a[:2, :2]) + np.eye(2) * 4 + 2).astype("f4")),
        la.sqrtm(np.diag([0, 4, 0])),
        la.logm(z),
        la.logm(np.triu(a, 1) + np.eye(5)),
    )


def refused_root_that_is_not_real(a=A):
    """of this real matrix is complex"""
    return la.sqrtm(a + a.T)


def case_linear_equations(a=A, b=TALL, z=Z):
    return (
        la.solve_sylvester(a, b[:2], b),
        la.solve_continuous_lyapunov(z, a + 0j),
        la.solve_discrete_lyapunov(a, b @ b.T),
    )


def case_riccati(a=A, b=TALL, z=Z):
    # The second problem has no cost at all on its unstable states.
    q = np.stack([a @ a.T + np.eye(5), 0 * a])
    return (
        la.solve_discrete_are(a, b, q, np.eye(2)),
        la.solve_continuous_are(z, b, q[0], np.diag([1, 3]), s=0.1 * b),
    )


def case_unreachable_state_raises(a=A):
    return la.solve_discrete_are(np.diag([2.0, a[0, 0]]), [[0], [1]], np.eye(2), 1)


def case_patterns(a=A, stack=STACK, z=Z, n=4):
    return (
        la.block_diag(stack[:, :2], [1, 2], 3, a[:0, :2]),
        la.block_diag(),
        la.toeplitz(z[0]),
        la.toeplitz(a[:2], [1, 2, 3]),
        la.hankel(a[0], [1, 2]),
        la.circulant(a[:2]),
        la.companion([2, n, 1, 5]),
        [la.convolution_matrix(a[0, :4], n + 2, it) for it in ("full", "same", "valid")],
        la.hilbert(n),
        la.hadamard(n),
        la.dft(n, "sqrtn"),
        la.khatri_rao(a[:2], z),
        la.issymmetric(z + z.T),
        la.ishermitian(z + z.T, atol=0.1),
    )


def refused_write_through_the_layout_of_lapack(definite=DEFINITE):
    """cannot tell whether a write"""
    factor = la.cholesky(definite)
    factor.ravel()[1] = 99
    return factor
