"""`numpy.random`. A wrong count of bits in any draw would change all those after it."""

import numpy as np

M = np.arange(12.0).reshape(3, 4)
P = np.array([0.1, 0.2, 0.3, 0.4])
SHAPES = np.array([0.0, 0.3, 1.0, 2.5, 40.0])


def bits(x):
    """What shows every digit of many floats."""
    return (x * 2.0**58).astype(np.int64).sum()


def case_seeds(seed=5, wide=2**40 + 3):
    first, second = np.random.default_rng([seed, wide, 3, 4]).spawn(2)
    twister = np.random.Generator(np.random.MT19937(seed))
    return (
        np.random.SeedSequence(wide).generate_state(3),
        (first.random(), second.random(2, np.float32), twister.random(700)),
        np.random.RandomState([seed]).rand(),
        np.random.RandomState(np.array([seed])).rand(),
    )


def case_ziggurats(seed=1, n=200_000):
    rng = np.random.default_rng(seed)
    normal, exponential = rng.standard_normal(n), rng.standard_exponential(n)
    single = rng.standard_normal(n, np.float32)
    exact = bits(normal[abs(normal) < 3.6]), bits(exponential[exponential < 7.6])
    return exact, normal.max(), exponential.max(), single[abs(single) > 3]


def integers(draw, n):
    return (
        draw(n),
        draw(-n, [[n], [2**32 - n], [2**32], [2**62], [1 - n]], (5, 9)),
        draw(0, np.uint64(3) << 62, 9, dtype=np.uint64),
        draw(-100, 100, 9, dtype=np.int8),
        draw(40000, size=9, dtype="u2"),
        draw(2, size=40, dtype=bool),
        draw(0, 0, 0),
        draw(n, dtype=np.int32),
    )


def case_integers(n=7):
    rng = np.random.default_rng(n)
    return integers(rng.integers, n), rng.integers(0, 255, 5, np.uint8, endpoint=True)


def case_legacy_integers(n=7):
    np.random.seed(n)
    return integers(np.random.randint, n)


def orders(rng, m, p, n):
    items = [1.5, 2.5, 3.5, 4.5]
    rng.shuffle(m)
    rng.shuffle(items)
    chosen = rng.choice(n), rng.choice(m[0], (2, 3), p=p), rng.choice(4, 3, False, p)
    return items, rng.permutation(m), chosen, rng.choice(n, n - 1, replace=False)


def case_orders(m=M, p=P, n=9):
    rng = np.random.default_rng(n)
    many = rng.choice(20000, 500, replace=False)
    return orders(rng, m, p, n), many, rng.permuted(m, axis=0), rng.choice(m, axis=1)


def case_legacy_orders(m=M, p=P, n=9):
    return orders(np.random.RandomState(n), m, p, n)


def continuous(rng, a, n):
    size = n, len(a)
    return (
        (rng.uniform(-a, 2), rng.normal(a, 2, size), rng.lognormal(), rng.exponential(a)),
        (rng.laplace(a), rng.logistic(a), rng.gumbel(a), rng.rayleigh(a), rng.weibull(a)),
        (rng.triangular(0, a, 50), rng.pareto(a + 1), rng.power(a + 1)),
        (rng.gamma(a, 2, size), rng.beta(a + 0.1, 0.5, size), rng.standard_t(3, n)),
        rng.dirichlet(a + 0.5, 2),
        rng.multivariate_normal(a, np.diag(a[np.array([1, 4, 0, 2, 3])]), 2),
        rng.multivariate_normal(a, np.eye(5)),
    )


def case_continuous(a=SHAPES, n=200):
    rng = np.random.default_rng(n)
    cov = np.eye(5) + 0.5
    return continuous(rng, a, n), rng.multivariate_normal(a, cov, method="cholesky")


def case_legacy_continuous(a=SHAPES, n=200):
    return continuous(np.random.RandomState(n), a, n)


def discrete(rng, a, p, n):
    return (
        rng.poisson(a, (n, 5)),
        rng.binomial([[0], [20], [200], [9000]], 2.5 * p, (n, 4, 4)),
        rng.geometric(p, (9, 4)),
        rng.multinomial(3, p, 9),
    )


def case_discrete(a=SHAPES, p=P, n=3000):
    return discrete(np.random.default_rng(n), a, p, n), discrete(np.random.RandomState(n), a, p, n)


def case_unseeded(n=2000):
    total = 0.0
    for _ in range(n):
        total += np.random.rand()
    spread = np.random.default_rng().normal(size=n).std()
    return abs(total / n - 0.5) < 0.1, abs(spread - 1) < 0.2


def case_empty_range_raises(n=0):
    return np.random.default_rng(0).integers(n)


def refused_rotated_normal(m=M):
    """under a seed"""
    return np.random.default_rng(0).multivariate_normal(m[:, 0], m @ m.T)


def case_seeds_beyond_int64():
    return (
        np.random.default_rng(2**63 + 5).random(),
        np.random.default_rng(2**64).random(),
        np.random.default_rng(0x8C3C010CB4754C905776BDAC5EE7501).spawn(1)[0].random(),
    )


def case_legacy_seed_beyond_int64_raises():
    return np.random.RandomState(2**64).rand()


def case_integers_up_to_the_end_of_a_dtype(seed=1):
    generator = np.random.default_rng(seed)
    return (
        generator.integers(2**63),
        generator.integers(0, 2**64, 2, np.uint64),
        generator.integers(5, 2**64 - 1, dtype=np.uint64, endpoint=True),
    )


def case_integers_past_the_end_of_a_dtype_raises(seed=1):
    return np.random.default_rng(seed).integers(2**63 + 1)


def case_pythons_own_streams(seed=7):
    import random

    random.seed(seed)
    own, items = random.Random(seed << 40), [1, 2, 3, 4, 5]
    own.shuffle(items)
    floats = [random.gauss(1, 2) for _ in range(3)], own.normalvariate(0, 1), random.uniform(1, 3)
    whole = random.randint(-5, 5), own.randrange(0, 10**12, 3), random.choice(items)
    return floats, whole, np.array(items)
