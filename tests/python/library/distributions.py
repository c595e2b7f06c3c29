"""`scipy.stats` and `scipy.spatial.distance`."""

import numpy as np
from scipy.spatial import distance
from scipy.stats import multivariate_normal, norm

X = np.sin(np.arange(21.0) ** 1.5).reshape(7, 3)
W = np.array([0.5, 0.0, 2.0])
METRICS = "braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "hamming"


def case_distances(x=X, w=W):
    a, b = x[:4], x[3:].astype("f4")
    return (
        [distance.cdist(a, x[4:], metric, w=w + 1) for metric in METRICS],
        [distance.cdist(a, b, metric) for metric in ("euclidean", "seuclidean", "mahalanobis")],
        distance.cdist(a > 0, b > 0, "jaccard"),
        distance.cdist(a, b, lambda u, v: u @ v),
        distance.squareform(distance.pdist(x, "minkowski", p=3, w=w)),
        distance.squareform(distance.cdist(a, a)),
        (distance.euclidean([1, 2], [3, 5]), distance.cityblock([1, 2], [3, 5])),
        (distance.sqeuclidean([1, 2], [3, 5]), distance.cosine(x[0], x[1], w)),
    )


def case_norm(x=X, w=W):
    frozen = norm(1, scale=w)
    return (
        (norm.pdf(x.astype("f4")), frozen.logpdf(x), norm.cdf(1), frozen.logsf(x * 50)),
        (frozen.ppf(x), norm.isf(w / 2), frozen.interval(0.9), frozen.var(), frozen.entropy()),
        (norm.fit(x), frozen.rvs((2, 3), 5), norm.rvs(random_state=np.random.default_rng(1))),
    )


def case_multivariate_normal(x=X, w=W):
    frozen = multivariate_normal(w, x.T @ x)
    return (
        (frozen.pdf(x), frozen.logpdf(x[0]), frozen.logpdf(x[:1]), frozen.entropy()),
        frozen.pdf(x[x[:, 0] > 0]),
        multivariate_normal.pdf(x[0], 0.5, 2),
        multivariate_normal.logpdf(np.stack([x[0] * w, x[1]]), w, w, allow_singular=True),
    )


def case_singular_raises(w=W):
    return multivariate_normal.pdf(w, w, w)


def case_distances_of_gaps(x=X, w=W):
    x = np.where(x > 0.8, np.nan, x)
    return (
        distance.cdist(x, x[:2], "chebyshev"),
        distance.cdist(x[:, :0], x[:, :0], "chebyshev"),
        distance.pdist(x, "minkowski", p=np.inf),
        [distance.chebyshev(row, x[0]) for row in x],
    )


def case_euclidean_of_gaps_raises(w=W):
    return distance.euclidean(w, w / w)


def refused_complex_density(w=W):
    """take no complex numbers"""
    return norm.pdf(w * 1j)
