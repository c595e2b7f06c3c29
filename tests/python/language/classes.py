"""Classes, and the modules that make them."""

import copy
import enum
import functools
from abc import ABC, abstractmethod
from collections import deque, namedtuple
from dataclasses import asdict, astuple, dataclass, field, replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

X = np.array([0.5, -1.25, 2.0, 4.5, -3.0])


class Filter(ABC):
    made = 0

    def __init__(self, gain):
        self.gain, self._level = gain, None
        Filter.made += 1

    @property
    def level(self):
        return 0.0 if self._level is None else self._level

    @level.setter
    def level(self, value):
        self._level = value

    @abstractmethod
    def step(self, x): ...

    def __call__(self, xs):
        return np.array([self.step(x) for x in xs])


class Smooth(Filter):
    def step(self, x):
        self.level += self.gain * (x - self.level)
        return self.level


class Limited(Smooth):
    def __init__(self, gain, *, most=1.0):
        super().__init__(gain)
        self.most = most

    @classmethod
    def halving(cls):
        return cls(0.5)

    def step(self, x):
        return min(super().step(x), self.most)


def case_inheritance(x=X, flag=True):
    chosen = Limited.halving() if flag else Smooth(0.1)
    return chosen(x), Smooth(0.25)(x), Filter.made, isinstance(chosen, Limited), chosen.level


class Dual:
    def __init__(self, value, slope=0.0):
        self.value, self.slope = value, slope

    def __add__(self, other):
        other = other if isinstance(other, Dual) else Dual(other)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other):
        if not isinstance(other, Dual):
            return NotImplemented
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)

    def __rmul__(self, factor):
        return Dual(factor * self.value, factor * self.slope)

    def __lt__(self, other):
        return self.value < other.value

    __radd__ = __add__


def case_operators(x=X, t=0.5):
    total = 0
    for c in x:
        total = Dual(t, 1.0) * (total + Dual(c))
    return total, sum(2 * Dual(c, 1) for c in x), max(Dual(c, i) for i, c in enumerate(x))


@dataclass(order=True)
class Body:
    mass: float
    place: np.ndarray = field(default_factory=lambda: np.zeros(2), compare=False)
    hits: int = 0

    def __post_init__(self):
        self.hits += self.mass > 1


@dataclass(frozen=True)
class Settings:
    rate: float = 0.5
    steps: int = 3


def case_dataclasses(x=X, n=3):
    bodies = [Body(m) for m in x]
    for body in bodies:
        body.place += body.mass
    bodies[n].hits += 10
    faster = replace(Settings(), rate=x[0])
    return bodies, asdict(faster), astuple(faster), faster == Settings(), bodies[0] < bodies[n]


def case_frozen_raises(n=2):
    Settings().steps = n


class Mode(enum.Enum):
    IDLE = enum.auto()
    RISING = enum.auto()
    FALLING = 7


class Axis(enum.IntEnum):
    X = 0
    Z = 2


def case_enums(x=X, code=7):
    mode, counts = Mode.IDLE, {mode: 0 for mode in Mode}
    for a, b in zip(x, x[1:]):
        mode = Mode.RISING if b > a else Mode.FALLING
        counts[mode] += 1
    return (
        list(counts.values()),
        mode.value,
        Mode(code) is Mode["FALLING"],
        x[Axis.Z] * Axis.Z,
        {2: 1.5}[Axis.Z],
        len(Mode),
    )


class Best(NamedTuple):
    score: float
    at: int = -1


Pair = namedtuple("Pair", "low, high", defaults=[9])


def case_named_tuples(x=X):
    best = Best(-np.inf)
    for at, score in enumerate(x):
        best = max(best, Best(score, at))
    low, high = Pair(1)._replace(low=x[0])
    return best.score, best[1], best._asdict(), low, high


def case_copies(x=X):
    state = SimpleNamespace(a=x, b=x, items=[x[:2], [1, 2]])
    shallow, deep = copy.copy(state), copy.deepcopy(state)
    shallow.a[0] = 9
    deep.a[1] = 7
    deep.items[1].append(3)
    return state, deep, shallow.items is state.items


def case_deque(x=X):
    window, means = deque(maxlen=3), []
    for value in x:
        window.append(value)
        means.append(sum(window) / len(window))
    return np.array(means), np.array(window), window.popleft()


class Countdown:
    def __init__(self, n):
        self.n = n

    def __iter__(self):
        return self

    def __next__(self):
        if self.n == 0:
            raise StopIteration
        self.n -= 1
        return self.n

    @functools.cached_property
    def first(self):
        return self.n


def case_iterator_objects(x=X, n=9):
    count = Countdown(n)
    return count.first, next(count), sum(v * k for v, k in zip(x, count)), list(count), count.first
