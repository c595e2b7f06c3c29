"""What a compiled function takes, gives and changes."""

import enum
import random
import tracemalloc
from collections import namedtuple
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import netc
import numpy as np
import pytest
from common import agrees, assert_same

X = np.array([1.0, -2.0, 3.0])
M = np.arange(24.0).reshape(4, 6)
DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16"


@dataclass(frozen=True)
class Layer:
    w: np.ndarray
    gain: float = 2.0
    tags: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Body:
    position: np.ndarray
    time: float = 0.0


class Point(NamedTuple):
    x: float
    y: float = 1.5

    def norm(self) -> float:
        return (self.x**2 + self.y**2) ** 0.5


class Mode(enum.Enum):
    ADD = 1
    SCALE = "scale"


Pair = namedtuple("Pair", "a b")


@pytest.mark.parametrize("dtype", DTYPES.split())
def test_each_dtype(dtype: str) -> None:
    x = np.array([0, 1, 2]).astype(dtype)
    agrees(lambda x, s: (x * s, x[1], s), x, x[2])


@pytest.mark.parametrize(
    "value", [True, 3, -0.0, 2 + 1j, np.float32(2), np.uint8(4), np.array(2.5)]
)
def test_numbers_keep_their_types(value: Any) -> None:
    agrees(lambda a: (a, a * 2, a * np.ones(2, np.float32), a == 3), value)


def test_one_function_takes_many_kinds() -> None:
    double = netc.jit(lambda x: x * 2)
    x: Any
    for x in [
        1,
        1.5,
        True,
        X,
        X.astype(np.float32),
        M,
        M.T,
        np.int8(3),
        [1, 2.0],
        (X,),
        "ab",
        X[:0],
    ] * 2:
        assert_same(double(x), x * 2)


def unaligned() -> np.ndarray:
    array = np.zeros(8 * 6 + 1, np.uint8)[1:].view(np.float64)
    array[:] = range(6)
    return array


@pytest.mark.parametrize(
    "view",
    [
        lambda m: m,
        lambda m: m.T,
        lambda m: m[::2, ::-3],
        lambda m: m[:, 1],
        lambda m: m[1, ::-1],
        lambda m: m.reshape(2, 3, 4).transpose(1, 0, 2),
        lambda m: m[2, 3, ...],
        lambda m: m[:0],
        lambda m: unaligned(),
    ],
)
def test_any_strides_are_read_and_written(view: Any) -> None:
    def bump(a: np.ndarray) -> np.ndarray:
        before = np.cumsum(a)
        a *= 2
        return before

    ours, theirs = M.copy(), M.copy()
    views = view(ours), view(theirs)
    assert_same(netc.jit(bump)(views[0]), bump(views[1]))
    assert_same((views[0], ours), (views[1], theirs))


@pytest.mark.parametrize("view", [lambda m: m, lambda m: m.T, lambda m: m[:, 0], lambda m: m[::2]])
def test_layout_decides_whether_ravel_is_a_view(view: Any) -> None:
    def poke(a: np.ndarray) -> None:
        a.ravel()[1] = -1

    ours, theirs = M.copy(), M.copy()
    poke(view(theirs))
    try:
        netc.jit(poke)(view(ours))
    except netc.Error as error:
        assert "copy" in "".join(error.__notes__)
    else:
        assert_same(ours, theirs)


class Foreign:
    """A tensor of another library."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m.T, Foreign])
def test_contiguous_inputs_are_not_copied(wrap: Any) -> None:
    total = netc.jit(lambda a: np.sum(a), memory_limit=2 << 20)
    big = wrap(np.ones((1000, 1000)))
    total(big)
    tracemalloc.start()
    result, (_, peak) = total(big), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == 1e6 and peak < 100_000


def test_dlpack_tensors_and_mapped_files_are_written(tmp_path: Path) -> None:
    fill = netc.jit(lambda a: a.fill(7))
    tensor, mapped = Foreign(X.copy()), np.memmap(tmp_path / "file", float, "w+", shape=3)
    fill(tensor)
    fill(mapped)
    assert [*tensor.array, *mapped] == [7] * 6


@pytest.mark.parametrize("size", [3, 100_000])
def test_results_are_the_callers_to_write(size: int) -> None:
    make = netc.jit(lambda x: (x + 1, x + 1, np.ones(len(x))))
    first = make(np.zeros(size))
    for at, it in enumerate(first):
        it += at + 1
    assert [it.max() for it in make(np.zeros(size))] == [1, 1, 1]
    assert [it.min() for it in first] == [2, 3, 4]


def test_containers_come_and_go() -> None:
    def shuffle(p: Any, *rest: Any, scale: float = 1.0, **more: Any) -> Any:
        layer = replace(p["layer"], gain=p["layer"].gain * scale)
        made = [Point(rest[0]), Pair(None, "a/b"), SimpleNamespace(k=()), Layer(X * 2), Body(X + 1)]
        return {"l": layer, (1, "t"): made, 2.5: [], "n": p["at"].norm(), "m": {}}, more, {3, 1}

    agrees(shuffle, {"layer": Layer(X), "at": Point(3.0, 4.0)}, 2.0, scale=3.0, z=Pair(1, [X]))


def test_small_things_come_and_go() -> None:
    agrees(
        lambda x, s, r, d: (x[s].astype(d), s, r, x.dtype, sum(r), ""),
        X,
        slice(1, None),
        range(3),
        np.dtype("f4"),
    )


@pytest.mark.parametrize("n", [0, 1, 3])
def test_a_run_decides_types_and_lengths(n: int) -> None:
    def scan(x: np.ndarray, n: int) -> Any:
        total, best, squares, rows = 0, None, [], []
        for i in range(n):
            total += x[i]
            best = x * i if x[i] > 2 else best
            squares.append(i * i)
            rows.append({"at": i, "x": x * i})
        return total, best, squares, rows, "many" if n > 1 else "few"

    agrees(scan, X, n)


def test_a_named_result_of_the_library() -> None:
    result = netc.jit(lambda m: np.linalg.slogdet(m))(np.eye(2) * np.e)
    assert (result.sign, result.logabsdet) == pytest.approx((1, 2))


@pytest.mark.parametrize("mode", Mode)
def test_enums(mode: Mode) -> None:
    agrees(
        lambda x, mode: (x + 1 if mode is Mode.ADD else x * 2, mode, mode.value, Mode(1)), X, mode
    )


def test_identity_is_kept() -> None:
    def pick(a: Any, b: Any, box: Any) -> Any:
        new = a + 1
        return a, a is b, box, new, [new]

    compiled, box = netc.jit(pick), {"k": 1}
    for b in [X, X.copy(), X]:
        a, is_same, again, new, (held,) = compiled(X, b, box)
        assert a is X and is_same == (b is X) and again is box and new is held


def test_a_view_of_an_argument_is_a_copy_that_cannot_be_written() -> None:
    view = netc.jit(lambda x: x[1:])(X)
    assert list(view) == [-2, 3] and not view.flags.writeable


def test_changes_to_containers_are_seen() -> None:
    def step(body: Body, log: list[Any], table: dict[str, Any], tags: set[int]) -> None:
        body.position += 1
        body.time += 0.5
        log.append(body.time)
        table["last"] = body.position * 2
        table["a"], table["b"] = table["b"], table["a"]
        table.pop("old", None)
        tags.add(2)

    agrees(step, Body(X), ["start"], {"a": 1, "b": X + 1, "old": 0}, {1})


@pytest.mark.parametrize("steps", [0, 1, 2])
def test_buffers_that_trade_places_stay_the_callers(steps: int) -> None:
    def run(state: Any, steps: int) -> None:
        for _ in range(steps):
            state.new[:] = state.old + 1
            state.old, state.new = state.new, state.old

    a, b = np.zeros(2), np.zeros(2)
    state = SimpleNamespace(old=a, new=b)
    netc.jit(run)(state, steps)
    assert state.old is (a, b)[steps % 2] and state.new is (b, a)[steps % 2]
    assert state.old[0] == steps


def test_long_lists() -> None:
    def grow(values: list[float]) -> float:
        values.append(values[-1] * 2)
        return sum(values)

    agrees(grow, [0.5] * 1000)
    agrees(lambda values: values[3] + len(values), list(range(1000)))
    compiled, values = netc.jit(grow), [1.0]
    assert [compiled(values) for _ in range(5)] == [3, 7, 15, 31, 63]


def test_an_argument_that_must_be_a_constant(capsys: pytest.CaptureFixture[str]) -> None:
    @netc.jit
    def total(m: np.ndarray, axis: int) -> Any:
        print("summing")
        return m.sum(axis)

    for axis in [0, 1, 0]:
        assert_same(total(M, axis), M.sum(axis))
    assert capsys.readouterr().out == "summing\n" * 3


def test_overlap_matters_only_with_a_write() -> None:
    def add(a: np.ndarray, b: np.ndarray) -> None:
        for i in range(len(a)):
            a[i] += b[i]

    x = np.arange(6.0)
    assert netc.jit(lambda a, b: a @ b)(x[1:], x[:-1]) == 40
    with pytest.raises(ValueError, match="`a` is written, and overlaps `b`"):
        netc.jit(add)(x[1:], x[:-1])
    assert list(x) == [0, 1, 2, 3, 4, 5]
    netc.jit(add)(x[::2], x[1::2])
    netc.jit(add)(x, x)
    assert list(x) == [2, 2, 10, 6, 18, 10]


def test_a_read_only_array_is_not_written() -> None:
    with pytest.raises(ValueError, match="read-only"):
        netc.jit(lambda a: a.fill(0))(np.broadcast_to(1.0, 3))


def test_a_stored_view_is_refused() -> None:
    def keep(state: Any, x: np.ndarray) -> None:
        state.tail = x[1:]

    state = SimpleNamespace()
    with pytest.raises(netc.Error, match="stores a view"):
        netc.jit(keep)(state, X)
    assert vars(state) == {}


@pytest.mark.parametrize(
    "value", [X.astype(">f8"), X.astype(object), np.ma.array(X), Path(), {Path(): 1}]
)
def test_what_cannot_be_taken_matters_only_if_it_is_used(value: Any) -> None:
    size = netc.jit(lambda thing, is_used: len(thing) if is_used else 0)
    assert size(value, False) == 0
    with pytest.raises(netc.Error, match="`thing`"):
        size(value, True)
    assert size(X, True) == 3


def test_what_cannot_leave() -> None:
    with pytest.raises(netc.Error, match="cannot leave"):
        netc.jit(lambda x: lambda: x)(1)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_a_generator_goes_on_as_in_python(make: Any) -> None:
    def draw(rng: Any) -> Any:
        return rng.normal(size=3), rng.random()

    ours, theirs = make(1), make(1)
    function: Any
    for function in [netc.jit(draw), draw, netc.jit(draw), draw]:
        assert_same(function(ours), draw(theirs))


def test_the_shared_generators_go_on_as_in_python() -> None:
    def draw() -> Any:
        return np.random.randn(3), random.random(), random.gauss(0, 1)

    draws = []
    function: Any
    for function in [netc.jit(draw), draw]:
        np.random.seed(3)
        random.seed(4)
        draws.append([function(), draw(), function(), function(), draw()])
    assert_same(*draws)


def test_an_unseeded_generator_differs_between_calls() -> None:
    draw = netc.jit(lambda: np.random.default_rng().random())
    assert draw() != draw()


def test_a_write_to_an_array_that_overlaps_itself_is_refused() -> None:
    def first(x: np.ndarray) -> None:
        x[0] = 1

    with pytest.raises(ValueError, match="elements overlap"):
        netc.jit(first)(np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,)))


class Doubled:
    def __get__(self, holder: Any, owner: Any = None) -> Any:
        return holder.__dict__["x"] * 2

    def __set__(self, holder: Any, value: Any) -> None:
        holder.__dict__["x"] = value


class Described:
    x = Doubled()


def test_a_descriptor_comes_before_a_field() -> None:
    holder = Described()
    holder.x = 1.5
    assert netc.jit(lambda it: it.x)(holder) == 3
