"""The states of generators as arrays, so that a call draws what Python would, and moves them on."""

from __future__ import annotations

import random
from collections.abc import Callable
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple

import numpy as np

from ._errors import Error

HALF = 2**64


class Kind(NamedTuple):
    read: Callable[[Any], np.ndarray]
    restore: Callable[[Any, np.ndarray], None]
    # The functions of `netc._boundary` that do the same in the net.
    builder: str
    reader: str
    # What holds the state.
    bits: Callable[[Any], Any] = attrgetter("_bit_generator")

    def move_on(self, title: str, generator: Any, states: dict[int, np.ndarray]) -> None:
        """`states` has those before and after a run, during which other threads have gone on."""
        before, after = states[0].tobytes(), states[1].tobytes()
        if before != after:
            if self.read(generator).tobytes() != before:
                raise Error(
                    f"another thread has drawn the same numbers from `{title}`: "
                    "give each thread a generator of its own"
                )
            self.restore(generator, states[1])


def _pcg_words(generator: np.random.Generator) -> np.ndarray:
    if type(generator.bit_generator) is not np.random.PCG64:
        raise TypeError("it is another kind of generator")
    state: Any = generator.bit_generator.state
    halves = (*divmod(state["state"]["state"], HALF), *divmod(state["state"]["inc"], HALF))
    return np.array([*halves, state["uinteger"], state["has_uint32"]], np.uint64)


def _restore_pcg(generator: np.random.Generator, words: np.ndarray) -> None:
    high, low, step_high, step_low, spare, has_spare = words.tolist()
    generator.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": high * HALF + low, "inc": step_high * HALF + step_low},
        "has_uint32": has_spare,
        "uinteger": spare,
    }


def _twister_words(generator: Any) -> np.ndarray:
    state = generator.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise TypeError("it is another kind of generator")
    rest = [state["state"]["pos"], state["has_gauss"], state["gauss"]]
    return np.concatenate([state["state"]["key"], rest], dtype=np.float64)


def _restore_twister(generator: Any, words: np.ndarray) -> None:
    key = words[:624].astype(np.uint32)
    generator.set_state(("MT19937", key, int(words[624]), int(words[625]), float(words[626])))


def _python_words(_: object) -> np.ndarray:
    _, words, spare = random.getstate()
    return np.array([*words, spare is not None, spare or 0.0], np.float64)


def _restore_python(_: object, words: np.ndarray) -> None:
    spare = float(words[626]) if words[625] else None
    random.setstate((3, tuple(words[:625].astype(np.int64).tolist()), spare))


TWISTER = Kind(_twister_words, _restore_twister, "twister", "twister_words")
# By the name of the module whose functions share one.
SHARED = {
    "numpy.random": TWISTER._replace(
        builder="numpy_twister", bits=methodcaller("get_bit_generator")
    ),
    "random": Kind(_python_words, _restore_python, "python_twister", "python_twister_words", vars),
}


def kind_of(value: Any) -> Kind | None:
    if type(value).__module__.startswith("numpy.random"):
        kinds = {
            np.random.Generator: Kind(_pcg_words, _restore_pcg, "generator", "generator_words"),
            np.random.RandomState: TWISTER,
        }
        return kinds.get(type(value))
    return None
