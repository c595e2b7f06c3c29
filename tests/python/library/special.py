"""`scipy.special`. Tails are compared as logarithms, so that their small values count."""

import numpy as np
from scipy import special

EDGES = np.array([-np.inf, -2, -1, -0.0, 0, 0.5, 1, 2, np.inf, np.nan])
LINE = np.linspace(-26, 26, 209) + 0.01
UNIT = np.concatenate([10.0 ** np.arange(-300, 0, 13), np.linspace(0.01, 0.99, 30)])
WIDE = np.concatenate([LINE, [-170.3, -1e-30, 1e-30, 1e-5, 1 + 1e-9, 99.5, 171.2]])
M = np.arange(12.0).reshape(3, 4) ** 1.5 - 7


def case_error_functions(x=LINE, p=UNIT):
    tails = np.log(special.erfc(x)), np.log(special.ndtr(x)), np.log(special.erfcx(x))
    inverses = special.erfinv(2 * p - 1), special.erfcinv(p), special.ndtri(p)
    return tails, inverses, np.log(-special.log_ndtr(x)), special.erf(x)


def case_gamma_functions(x=WIDE):
    whole = special.gamma(np.arange(1, 21)).astype(int)
    logs = np.log(abs(special.gamma(x))), np.log(abs(special.rgamma(x))), special.gammaln(x)
    return whole, logs, np.log(abs(special.digamma(x))), special.gammasgn(x)


def case_edges(x=EDGES):
    names = """erfc erfcx erfinv erfcinv ndtr log_ndtr ndtri gamma rgamma gammaln loggamma gammasgn
        psi expit log_expit logit entr exprel i0 i0e i1 i1e exp2 softplus"""
    return {name: getattr(special, name)(x) for name in tuple(names.split())}


def case_pairs(x=EDGES):
    names = "xlogy xlog1py rel_entr kl_div huber"
    results = {name: getattr(special, name)(x[:, None], x) for name in tuple(names.split())}
    a, b = x[1:-2, None], x[1:-2]
    return results, special.beta(a, b), special.boxcox(a, b), special.pseudo_huber(a, b)


def case_others(x=LINE, p=UNIT):
    bessels = special.i0e(x), special.i1e(x), np.log(special.i0(x))
    return bessels, special.logit(p), special.betaln(x, 3.3), special.exprel(x / 100)


def case_dtypes(m=M, n=3):
    single, small = m.astype("f4"), m.astype("i1")
    out = np.zeros_like(m)
    special.expit(m, out=out, where=m > 0)
    return (
        (special.erfc(single), special.erf(small), special.entr(small), special.ndtr(n), out),
        (special.xlogy(single, 2.0), special.huber(2.0, single), special.xlogy(m, m + 1j)),
    )


def case_logsumexp(m=M, x=EDGES):
    return (
        special.logsumexp(m),
        special.logsumexp(m.astype("f4"), (0, 1), keepdims=True),
        special.logsumexp(m.astype(int), -1, m[0], return_sign=True),
        special.logsumexp(m, 0, 0.5),
        special.logsumexp(np.stack([x, x[::-1], x]), 0),
        special.logsumexp(np.stack([x, x]), 0),
        special.logsumexp([0, -50 + m[0, 0]]),
        special.logsumexp(m[:0], 0),
        special.logsumexp(m[0, 0]),
        special.softmax(m * 100),
        special.softmax(m.astype(int), 0),
        special.log_softmax(m * 100, axis=-1),
    )


def refused_complex(m=M):
    """takes no complex numbers"""
    return special.gamma(m * 1j)


def case_incomplete_gamma(x=EDGES, p=UNIT):
    a, y = np.array([[0.01], [0.5], [3], [9], [200]]), 3 * p[-30:]
    tails = np.log(special.gammainc(a, a * y)), np.log(special.gammaincc(a, a * y))
    return tails, special.gammainc(x[:, None], x), special.gammaincc(x[:, None], x)


def case_counting(n=40):
    k = np.arange(-1, n + 2)
    exact = special.comb(n, 7, exact=True), special.factorial(n // 2, exact=True)
    return exact, np.log(special.factorial(k / 2)), special.comb(n, k), special.comb(2.5 * n, k)


def case_far_poles_and_terms_of_no_weight(x=EDGES):
    return special.rgamma(x * 200), special.logsumexp(x * 1000, b=(x == 0) * 2.0)
