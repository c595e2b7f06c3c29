"""Top-level statements that change what an entry uses, though they do not name it."""

import copy
import operator
import os

import numpy as np

A, B, C, D, E, F = np.zeros(2), np.zeros(2), np.zeros(2), np.zeros(2), np.zeros(2), np.zeros(2)
np.array(A, copy=False)[0] = 1
same = B.astype(float, copy=False)
same[0] = 2
np.flipud(C)[0] = 3
np.add(np.ones(2), 3, D)
operator.setitem(E, 0, 5)
_ = np.exp(np.zeros(2), F)
NANS = np.array([np.nan, 1.0])
np.nan_to_num(NANS, copy=False)


def case_library(t=2.0):
    return np.stack([A, B, C, D, E, F, NANS]) * t


G = np.zeros(2)
slots = [None]
other_name = slots
other_name[0] = G
slots[0][1] = 4
H = np.zeros(2)
both = (H,) + (np.ones(2),)
both[0][0] = 5
ROWS = [np.zeros(2), np.zeros(2)]
ROWS.copy()[0][0] = 1
TABLE = {"w": np.zeros(2)}
shallow = copy.copy(TABLE)
shallow["w"] += 1
GRID = np.zeros((2, 2))
[row.fill(2) for row in GRID]
MAPPED = np.zeros((2, 2))
list(map(lambda row: row.fill(3), MAPPED))


def case_containers(t=2.0):
    return G * t, H, ROWS, TABLE, GRID, MAPPED


J, K, L, M, N = np.zeros(2), np.zeros(2), np.zeros(2), np.zeros(2), np.zeros(2)
current = None


def get():
    return J


def fill(a=K):
    a[0] = 1


def ping(a):
    pong(a)


def pong(a, again=False):
    a[0] += 1
    if again:
        ping(a)


def put(where, what):
    where.append(what)


def choose():
    global current
    current = N


get()[0] = 3
fill()
pong(np.zeros(2), True)
ping(L)
kept = []
put(kept, M)
kept[0][1] = 7
choose()
current[0] = 8


def case_functions(t=2.0):
    return J * t, K, L, M, N


P, Q, R = np.ones(2), np.ones(2), np.ones(2)


class Base:
    made = 0
    P[0] = 4

    def __init__(self, a):
        a *= 2
        self.ticks, self.values = 0, [1.0, 2.0]
        type(self).made += 1


class Child(Base):
    def get(self):
        return self.values.pop()

    def write(self, a):
        a[0] = 9

    @property
    def tick(self):
        self.ticks += 1
        return self.ticks


CHILD = Child(Q)
Child(np.ones(1))
CHILD.get()
CHILD.write(R)
first = CHILD.tick


def case_classes(t=2.0):
    return P * t, Q, R, Child.made, CHILD.values, CHILD.ticks


MATRIX, STEPS = np.array([[0.5, 0.1], [0.0, 0.9]]), 3


def step(x, matrix):
    x[:] = matrix @ x + matrix[0]


def simulate(x):
    out, left = np.zeros((STEPS, 2)), STEPS
    for at in range(STEPS):
        step(x, MATRIX)
        out[at] = x * MATRIX[0, 0]
        left -= 1
    return out


# netc would refuse these, so it must see that they leave `MATRIX` alone.
demo = simulate(np.full(2, float(len(os.getcwd()))))
scaled = MATRIX * os.cpu_count()
scaled[0][0] = np.interp(os.cpu_count(), MATRIX[0], MATRIX[1])


def case_a_demo_is_left_out(t=2.0):
    return simulate(np.full(2, t))
