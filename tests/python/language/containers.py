"""Lists, tuples, dicts, sets, strings and the built-in functions."""

import functools
import itertools
import operator

import numpy as np

X = np.array([0.5, -1.25, 2.0, 4.5, -3.0])


def case_lists(x=X, n=3):
    items = list(x)
    items[1:n] = [7.0, 8.0, 9.0]
    del items[0]
    items.insert(n, -1.0)
    items.remove(8)
    items.reverse()
    first, *middle, last = items
    return items, first, middle, last, items.index(9), 7 in items, items[::2] + [1.0] * n


def case_grid_of_lists(n=4):
    table = [[0] * (n + 1) for _ in range(n + 1)]
    for i in range(n + 1):
        table[i][0] = 1
        for j in range(1, i + 1):
            table[i][j] = table[i - 1][j - 1] + table[i - 1][j]
    return np.array(table)


def case_one_row_many_times(n=2):
    rows = [[0, 0]] * 3
    rows[0][1] = n
    return np.array(rows)


def case_sorting(x=X):
    pairs = sorted(((abs(v) // 2, at) for at, v in enumerate(x)), reverse=True)
    names = sorted({"b": 2, "a": 1})
    return sorted(x), sorted(x, key=abs, reverse=True), pairs, names == ["a", "b"], min(x, key=abs)


def case_dicts(x=X, n=2):
    totals = dict(low=0, high=0.0) | {"none": 0}
    for value in x:
        totals["high" if value > 1 else "low"] += value
    totals.setdefault("count", len(x))
    totals.pop("none")
    table = {1: 0.5, 2: 1.5}
    return totals, {k: 2 * v for k, v in totals.items()}, table[n], table.get(n + 1, -1), n in table


def case_missing_key_raises(n=3):
    return {1: 0.5}[n]


def case_sets(n=2):
    seen = {1, 2} | {5}
    seen.add(3)
    return n in seen, len(seen & {2, 3, 9}), sorted(seen - {1}), [it for it in seen], seen >= {1}


def refused_order_of_a_set(n=2):
    """depends on Python's hashes"""
    return [len(name) * n for name in {"a", "bb"}]


def refused_comparing_a_formatted_number(n=2):
    """must be known when compiling"""
    return f"{n}" == "2"


def case_strings():
    words = " Runge-Kutta  4 ".lower().split()
    return (
        words == ["runge-kutta", "4"],
        int(words[1]),
        "%5.2f|%-3d|%s" % (1.5, 2, "a") == " 1.50|2  |a",
        "{}:{k:>{}}{{".format(1, 3, k="x") == "1:  x{",
        "-".join("ab").replace("-", "+") == "a+b",
        words[0].startswith(("r", "s")),
    )


def case_rounding(x=2.675, y=0.125, n=1250):
    return round(x, 2), round(y, 2), round(x), round(n, -2), divmod(-n, 7), pow(n, 77, 1009)


def case_generators_are_lazy(x=X):
    seen = []

    def noted(value):
        seen.append(value)
        return value

    found = any(noted(v) > 1 for v in x), next((v for v in x if v < -2), None)
    return found, seen, list(map(operator.mul, x, x)), list(filter(None, x > 0))


def case_itertools(x=X, n=3):
    return (
        [i * j for i, j in itertools.product(range(n), repeat=2)],
        [a - b for a, b in itertools.combinations(x, 2)],
        list(itertools.accumulate(x, max)),
        list(itertools.islice(itertools.count(n, 2), 1, n)),
        [b - a for a, b in itertools.pairwise(itertools.chain([0], x))],
        functools.reduce(lambda a, b: a * 0.5 + b, x),
        functools.partial(np.sum, axis=0)(x),
    )


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def case_cached_recursion():
    return fibonacci(60)


def case_blanks_that_a_loop_fills(n=3):
    nothing, boxes, zeros = [None] * n, [[None]] * n, [0] * n
    for at in range(n):
        nothing[at], boxes[at], zeros[at] = at / 2, np.eye(2) * at, np.ones(2) * at
    return np.array(nothing), np.array(boxes), np.array(zeros)


def refused_blank_that_a_loop_leaves(n=3):
    """are not all alike"""
    rows = [None] * n
    for at in range(1, n):
        rows[at] = np.ones(2)
    return np.array(rows)


def case_shared_blanks_of_known_number(a=1.5):
    boxes, power = [[None]] * 4, np.eye(2)
    boxes[3] = power
    for at in range(3):
        power = power * a
        boxes[at] = power + at
    return sum(np.array(boxes[at + 1]).T for at in range(2, -1, -1))
