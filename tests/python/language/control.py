"""Exceptions, loops, closures, and variables whose type depends on the path."""

import math

import numpy as np

X = np.array([0.5, 0.0, 2.0, -4.5, -3.0])


class TooLarge(ValueError):
    def __init__(self, value):
        super().__init__(f"{value} is too large")
        self.value = value


def checked(value, log):
    try:
        if value > 1:
            raise TooLarge(value)
        return math.sqrt(1 / value)
    finally:
        log[0] += 1


def case_exceptions(x=X):
    log, results = [0], []
    for value in x.tolist():
        try:
            result = checked(value, log)
        except TooLarge as error:
            results.append(-error.value)
            continue
        except ZeroDivisionError:
            result = math.inf
        except ValueError:
            break
        else:
            result += 100
        results.append(result)
    return results, log


def case_uncaught_raises(x=X):
    return checked(x[2], [0])


class Doubling:
    def __init__(self, x):
        self.x = x

    def __enter__(self):
        self.x *= 2
        return self.x

    def __exit__(self, kind, error, trace):
        self.x += 1
        return kind is KeyError


def case_with(x=X):
    with Doubling(x) as inner, np.errstate(divide="ignore"):
        total = inner.sum()
        if total < 0:
            raise KeyError("swallowed")
        total = 0
    return total


def case_loops_with_else(x=X, n=7):
    for at, value in enumerate(x):
        if (square := value * value) > n:
            found = at
            break
    else:
        found = None
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
    else:
        n += 10
    return found, square, n


def counter(step):
    total = 0

    def advance():
        nonlocal total
        total += step
        return total

    return advance


def case_closures(n=4, x=0.5):
    ints, floats = counter(2), counter(x)
    late = [lambda: n for n in range(3)]  # noqa: B023
    return [ints() * floats() for _ in range(n)], ints(), [f() for f in late]


def case_type_by_path(x=X, n=0):
    total, best = 0, None
    for value in x[:n]:
        total += value
        best = x * value
    return total, best is None, 2 ** (n - 1), 2 ** (n + 62) + 1, max(n, -0.5), max(n, 0.0)


def case_rank_by_path(x=X):
    total = 0
    for value in x:
        total = total + value * x
    return total, (x if x[0] > 1 else np.outer(x, x)).sum(axis=0)


def case_unassigned_raises(x=X):
    for value in x:
        if value > 9:
            found = value
    return found


def determinant(rows):
    if len(rows) == 1:
        return rows[0][0]
    minors = [[row[:at] + row[at + 1 :] for row in rows[1:]] for at in range(len(rows))]
    return sum((-1) ** at * rows[0][at] * determinant(it) for at, it in enumerate(minors))


def case_recursion_that_constants_end(t=1.5):
    return determinant([[t, 2, 3], [0, t, 1], [4, 1, t]])


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def refused_recursion_on_an_input(n=5):
    """no constant ends the recursion"""
    return factorial(n)


def case_hash(n=9):
    state = 0xCBF29CE484222325
    for byte in range(n):
        state = ((state ^ byte) * 0x100000001B3) & (2**64 - 1)
    return state >> 11, state % 1000, (state >> 40) / 2**24


def refused_integer_past_64_bits(n=30):
    """64"""
    return 7**n


def case_worklist(n=3):
    work = [1, 2, 3]
    for item in work:
        if len(work) < n + 3:
            work.append(item * 2)
        if item == 4:
            break
    return np.array(work), item
