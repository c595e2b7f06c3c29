"""Loops whose objects take some trips, or some unrolling, to get their types."""

import copy

import numpy as np

X = np.array([1.5, -2.0, 3.25, 0.5, -1.0, 4.0])
A = np.arange(12.0).reshape(3, 4) * 0.5 - 2
K = np.array([3, 1, 4, 1, 5, 0])


class Box:
    def __init__(self, a):
        self.a, self.n = a, 0


def case_table_of_mixed_numbers(n=3, t=0.5):
    table = [[0] * n for _ in range(n)]
    table[0][0] = t
    return np.array(table)


def case_key_of_a_run(n=3):
    return {1: 2.0, 3: 4.0}[n]


def case_message_with_numbers(x=X):
    try:
        for value in x:
            if value < 0:
                raise ValueError(f"bad {value}")
    except ValueError:
        return 1
    return 0


def case_computed_keys(a=A, n=3, t=0.5):
    sizes, weights = [4, 5, 3, 2], {f"k{i}": t for i in range(9)}
    for at in range(1, len(sizes)):
        weights["W" + str(at)] = np.ones((sizes[at - 1], sizes[at])) * t
    for _ in range(n):
        cache = {"A0": a}
        for at in range(1, 4):
            cache[f"A{at}"] = np.tanh(cache[f"A{at - 1}"] @ weights[f"W{at}"])
        for at in reversed(range(1, 4)):
            weights[f"W{at}"] -= 0.1 * cache[f"A{at - 1}"].T @ cache[f"A{at}"]
    return weights


def case_keys_from_the_first_trip(x=X, a=A, n=3):
    groups, speeds = [[x, a], [], [a * 2, x[:2] + 1]], {}
    for _ in range(n):
        for i, group in enumerate(groups):
            for j, p in enumerate(group):
                speed = speeds.setdefault((i, j), np.zeros_like(p))
                speed += np.sin(p)
                p -= 0.1 * speed
    return tuple(groups[2])


def case_list_of_ranks(x=X, a=A, n=3):
    parameters = [x, a, a * 2]
    for _ in range(n):
        for at in range(len(parameters)):
            parameters[at] -= 0.1 * parameters[at]
    return parameters[2]


def case_sorted_on_each_trip(x=X, n=3):
    simplex = [x.copy(), x[::-1] * 0.5, x + 1]
    for _ in range(n):
        simplex.sort(key=lambda p: (p**2).sum())
        simplex[-1] = (simplex[0] + simplex[1]) / 3
    return np.array(simplex)


def case_item_by_a_runs_index(x=X, k=K):
    sums = [x * 1, x * 2]
    for at in k:
        sums[at % 2] += 1
    return sums[0], sums[1]


def case_objects_by_a_runs_index(k=K):
    boxes = [Box(np.zeros(2)), Box(np.zeros(2)), Box(np.zeros(2))]
    for at in k:
        boxes[at % 3].n += 1
        boxes[at % 3].a[0] += at
    return [it.n for it in boxes], [it.a for it in boxes]


def case_field_of_either(x=X, n=3):
    p, q = Box(x * 2), Box(x)
    for at in range(n):
        (p if at % 2 == 0 else q).a = x + at
        (p if at == 1 else q).new = at
    return p.a, q.a, p.new, q.new


def case_annealing(x=X, n=6):
    best = current = Box(x)
    for at in range(n):
        new = copy.deepcopy(current)
        new.a[at] *= -1
        new.n = new.a.sum()
        if new.n < current.n + 4:
            current = new
        if current.n < best.n:
            best = current
    current.a[0] = 77
    return best.a
