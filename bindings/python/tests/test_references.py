"""The functions, classes, constants and variables that a compiled function refers to."""

import abc
import contextlib
import dataclasses
import enum
import functools
import importlib
import math
import operator
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from math import tau
from pathlib import Path
from typing import Any

import netc
import numpy as np
import pytest
import settings
from common import agrees, assert_same, run_script
from numpy.linalg import norm
from scipy.special import erf

X = np.array([1.0, -2.0, 3.0])
GAIN: Any = 2
TABLE: Any = {"w": X.copy()}
calls = 0
THIS = sys.modules[__name__]


def helper(x: Any, offset: Any = X * 2, *, power: int = 1) -> Any:
    return (x * GAIN + offset) ** power


def test_libraries_by_any_name() -> None:
    add = operator.add
    agrees(
        lambda x: (add(norm(x), tau), erf(x), math.sqrt(2), np.float32(1), helper(x, power=2)), X
    )


def test_a_global_is_never_stale(monkeypatch: pytest.MonkeyPatch) -> None:
    def plain(x: Any) -> Any:
        return helper(x) + TABLE["w"] + abs(x) + settings.scaled(x) + settings.RATE

    compiled = netc.jit(plain)
    changes: list[Callable[[], Any]] = [
        lambda: None,
        *(functools.partial(monkeypatch.setattr, THIS, "GAIN", it) for it in (3, 4, 0.5, X)),
        lambda: TABLE["w"].fill(5),
        lambda: monkeypatch.setitem(TABLE, "w", 7),
        lambda: monkeypatch.setattr(settings, "RATE", -1.0),
        lambda: monkeypatch.setattr(helper, "__defaults__", (1.0,)),
        lambda: monkeypatch.setitem(helper.__kwdefaults__ or {}, "power", 2),
        lambda: monkeypatch.setattr(THIS, "helper", lambda x: -x),
        lambda: monkeypatch.setattr(THIS, "abs", np.square, raising=False),
    ]
    for change in changes:
        change()
        assert_same(compiled(X), plain(X))


def test_a_closure_is_never_stale() -> None:
    axis, scale = 0, 0.0
    compiled = netc.jit(lambda m: m.sum(axis) * scale)
    for axis, scale in [(0, 1.0), (1, 2.0), (0, -0.0), (1, 3.0)]:
        assert_same(compiled(np.eye(2, 3)), np.eye(2, 3).sum(axis) * scale)


def test_closures_of_one_definition_stay_apart() -> None:
    def times(k: float) -> Callable[[Any], Any]:
        return lambda x: k * x

    assert [netc.jit(times(k))(1.0) for k in (2.0, 3.0, 4.0, 2.0)] == [2, 3, 4, 2]
    apply = netc.jit(lambda f, g: f(1.0) + 10 * g(1.0))
    two = times(2.0)
    assert [apply(two, two), apply(two, times(3.0)), apply(np.exp, math.cos)] == pytest.approx(
        [22, 32, math.e + 10 * math.cos(1)]
    )


def test_lambdas_on_one_line() -> None:
    functions = [lambda x: x + 1, lambda x: x * 3, (lambda x: lambda x: x - 5)(0), lambda x: 7]
    assert [netc.jit(it)(2) for it in functions] == [3, 6, -3, 7]


def count() -> None:
    global calls
    calls += 1


def test_assignments_to_outer_variables_are_seen() -> None:
    total = 0.0

    def add(x: float) -> None:
        nonlocal total
        total += x

    @netc.jit
    def step(x: float) -> Any:
        count()
        add(x)
        return calls, total

    first = calls
    assert [step(1.5), step(2.0), step(3.0)] == [
        (first + 1, 1.5),
        (first + 2, 3.5),
        (first + 3, 6.5),
    ]
    assert (calls, total) == (first + 3, 6.5)


def test_an_assignment_to_a_module_is_refused() -> None:
    def change() -> None:
        settings.RATE = 5.0

    with pytest.raises(netc.Error, match="assigns an attribute of `settings`"):
        netc.jit(change)()


class Filter(abc.ABC):
    made = 0
    rate = 0.5

    def __init__(self, level: Any) -> None:
        self.__level = level
        Filter.made += 1

    @property
    def level(self) -> Any:
        return self.__level

    def update(self, x: Any) -> Any:
        self.__level += self.rate * (self.clean(x) - self.__level)
        return self.level

    @staticmethod
    @abc.abstractmethod
    def clean(x: Any) -> Any: ...

    def plot(self) -> None:
        Path("plot.txt").write_text(str(self.level))


class Clipped(Filter):
    @classmethod
    def at_rest(cls) -> "Clipped":
        return cls(0.0)

    @staticmethod
    def clean(x: Any) -> Any:
        return min(x, 2.0)

    def update(self, x: Any) -> Any:
        return super().update(x) * 2

    @netc.jit
    def sum(self, xs: np.ndarray) -> Any:
        return sum([self.update(x) for x in xs])


def test_classes() -> None:
    agrees(lambda f, x: (f.update(x), isinstance(f, Filter), Clipped.at_rest()), Clipped(1.0), 5.0)


def test_methods_and_class_variables(monkeypatch: pytest.MonkeyPatch) -> None:
    ours, theirs = Clipped(1.0), Clipped(1.0)
    bound = netc.jit(ours.update)
    changes: list[Any] = [
        (Filter, "rate", 0.25),
        (Clipped, "rate", 0.1),
        (Clipped, "clean", staticmethod(lambda x: -x)),
    ]
    for change in changes:
        assert ours.sum(X) == pytest.approx(sum(theirs.update(x) for x in X))
        monkeypatch.setattr(*change, raising=False)
        assert bound(3.0) == pytest.approx(theirs.update(3.0))
    made = Filter.made
    netc.jit(lambda: Clipped(1.0).level)()
    assert Filter.made == made + 1


@dataclass
class Base:
    a: float
    b: float = 2.0


@dataclass
class Derived(Base):
    c: float = 3.0

    def __post_init__(self) -> None:
        self.c += self.a

    def __call__(self, x: float) -> float:
        return self.c * x


def test_dataclasses_inherit() -> None:
    agrees(lambda a: (Derived(a, c=1.0), Derived(a) == Derived(1.0), Derived(a)(2.0)), 1.0)
    assert netc.jit(Derived(1.0))(2.0) == 8


def test_a_member_by_a_name_that_is_given_or_computed() -> None:
    assert netc.jit(lambda f, name: getattr(f, name)(9.0))(Clipped(0.0), "clean") == 2
    with pytest.raises(netc.Error, match="`Clipped.clean` is reached by a name that is computed"):
        netc.jit(lambda f, start: getattr(f, start + "an")(9.0))(Clipped(0.0), "cle")


def logged(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any) -> Any:
        return function(*args) + 100

    return wrapper


@functools.cache
def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@netc.jit
@logged
def decorated(x: Any) -> Any:
    return x + fibonacci(10)


def test_decorators_and_partials() -> None:
    assert decorated(1) == 156 and decorated.__name__ == "decorated"
    assert netc.jit(lambda x: decorated(x) * 2)(1) == 312
    agrees(functools.partial(helper, power=2), X)


def test_a_package_that_netc_lacks_costs_nothing_until_it_is_used() -> None:
    compiled = netc.jit(lambda x, is_shown: pytest.approx(x) if is_shown else x)
    assert compiled(1, False) == 1
    with pytest.raises(netc.Error, match="netc does not have `pytest`"):
        compiled(1, True)


def test_source_that_is_missing_or_edited(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(netc.Error, match="has not kept the source"):
        netc.jit(eval("lambda x: x"))(1)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    module = importlib.import_module("edited")
    (tmp_path / "edited.py").write_text("def f(x):\n    return x + 2\n")
    with pytest.raises(netc.Error, match="no longer the source of `f`"):
        netc.jit(module.f)(1)


def test_a_notebook(tmp_path: Path) -> None:
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        from traitlets.config import Config

        shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))
        for cell in [
            "k = 2",
            "import netc, numpy as np\\n%colors nocolor\\ndef g(x):\\n    return np.sum(x) * k",
            "@netc.jit\\ndef f(x):\\n    return g(x) + 1\\nprint(f(np.ones(2)))",
            "k = 3\\nprint(f(np.ones(2)))",
            "%%time\\n\\ndef g(x):\\n    return x[0]",
            "assert f(np.ones(2)) == 2",
            "g = lambda x: x[5]",
            "try:\\n    f(np.ones(2))\\nexcept IndexError as e:\\n    print(*e.__notes__)",
        ]:
            shell.run_cell(cell, store_history=True).raise_error()
    """
    printed = run_script(tmp_path, script)
    assert printed.startswith("5.0\n7.0\n") and "x[5]" in printed and "return g(x) + 1" in printed


def test_a_module_shows_what_its_functions_assign(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "counter.py").write_text("N = 1\ndef bump():\n    global N\n    N += 1\n")
    counter: Any = importlib.import_module("counter")
    compiled = netc.jit(lambda: (counter.N, counter.bump(), counter.N))
    assert [compiled(), compiled(), counter.N] == [(1, None, 2), (2, None, 3), 3]

    def briefly() -> None:
        old, counter.N = counter.N, 5
        counter.N = old

    with pytest.raises(netc.Error, match="assigns an attribute of `counter`"):
        netc.jit(briefly)()


def test_members_that_come_and_change() -> None:
    @dataclasses.dataclass
    class Config:
        rate: float = 1.0
        spare = 0

    class Mode(enum.Enum):
        FAST = 1

    config: Any = Config
    mode: Any = Mode.FAST

    def read() -> Any:
        return config.rate, config().rate, getattr(config, "new", 0), getattr(mode, "uses", 0)

    def use() -> None:
        mode.uses += 1

    compiled = netc.jit(read)
    assert compiled() == read()
    del config.spare
    config.new = 5
    assert compiled() == read()
    config.rate = 4.0
    assert compiled() == read()
    mode.uses = 1
    netc.jit(use)()
    assert compiled() == read() == (4.0, 1.0, 5, 2)


def test_equal_values_are_told_apart() -> None:
    compiled = netc.jit(lambda it: it.stop if isinstance(it, (range, slice)) else sorted(it))
    for it in ({1}, {1.0}, {(1,): 0}, {(1.0,): 0}, range(0, 4, 2), range(0, 3, 2)):
        assert repr(compiled(it)) == repr(compiled.__wrapped__(it))  # type: ignore[attr-defined]

    def scale(items: list[Any], factor: float) -> None:
        for at in range(len(items)):
            items[at] *= factor

    agrees(scale, [1] * 40, 1.0)
    zeros = [0.0] * 40
    netc.jit(scale)(zeros, -1.0)
    assert np.signbit(zeros).all()


def test_bound_methods_of_libraries() -> None:
    log: list[float] = []
    note, draw = log.append, np.random.default_rng(0).normal
    compiled = netc.jit(lambda: note(draw()))
    compiled(), compiled()
    assert log == np.random.default_rng(0).normal(size=2).tolist()


def test_scipy_draws_from_the_shared_generator() -> None:
    from scipy.stats import norm

    np.random.seed(1)
    got = netc.jit(lambda: norm.rvs(size=2))()
    np.random.seed(1)
    assert got == pytest.approx(norm.rvs(size=2))


def test_no_number_is_drawn_twice() -> None:
    first = np.random.default_rng(0)
    with pytest.raises(netc.Error, match="bit generator of another"):
        netc.jit(lambda a, b: a.random() - b.random())(
            first, np.random.Generator(first.bit_generator)
        )

    @netc.jit
    def draw() -> Any:
        print(end=".")
        return first.random()

    with meanwhile(first.random), pytest.raises(netc.Error, match="another thread has drawn"):
        draw()


def test_entries_that_are_made_meanwhile_stay() -> None:
    table = {"a": 1, "b": 2, "c": 3}

    @netc.jit
    def change() -> None:
        print(end=".")
        del table["c"]
        table["a"] = table.pop("a")

    with meanwhile(lambda: table.update(other=0)):
        change()
    assert [*table.items()] == [("other", 0), ("b", 2), ("a", 1)]


def meanwhile(action: Any) -> Any:
    """Does at each print what another thread could do during a run."""
    stream: Any = types.SimpleNamespace(write=lambda _: action(), flush=lambda: None)
    return contextlib.redirect_stdout(stream)


def test_a_cached_result_is_not_made_again() -> None:
    noise = functools.cache(lambda: np.random.default_rng().random(2))
    first, compiled = noise(), netc.jit(lambda: noise())
    assert compiled() is first
    noise.cache_clear()
    second = noise()
    assert compiled() is second


def test_slices_and_strings_that_come_out_of_arrays() -> None:
    compiled = netc.jit(lambda x, at, how: x[at].sum() if how == "sum" else x[at].max())
    for start, how in zip(np.arange(1, 3), np.array(["sum", "max"])):
        assert compiled(np.arange(5), slice(start, None), how) == (10 if start == 1 else 4)


def test_a_message_has_the_authors_name_for_an_object() -> None:
    history: list[int] = []

    def loss(x: Any) -> Any:
        history.append(1)
        return x * x

    with pytest.raises(netc.Error, match="cannot change `history`"):
        netc.grad(loss)(1.0)
