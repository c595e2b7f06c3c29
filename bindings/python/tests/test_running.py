"""Errors, limits, threads, Ctrl-C, pickling and forking."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cloudpickle
import netc
import numpy as np
import pytest
from common import run_script

X = np.array([1.0, -2.0, 3.0])


class Diverged(ArithmeticError):
    def __init__(self, step: int) -> None:
        self.step = step

    def __str__(self) -> str:
        return f"at step {self.step}"


def throw(exception: Any) -> None:
    raise exception


def insist(holds: bool) -> None:
    assert holds


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x[n],
        lambda x, n: [1, 2][n],
        lambda x, n: x + np.ones(n),
        lambda x, n: x.reshape(2, 2),
        lambda x, n: x.sum(axis=2),
        lambda x, n: 1 // (n - 5),
        lambda x, n: 1 / (n - 5.0),
        lambda x, n: np.linalg.inv(np.outer(x, x) * 0),
        lambda x, n: {"a": 1}["b"],
        lambda x, n: x.nothing,
        lambda x, n: n + None,
        lambda x, n: len(n),
        lambda x, n: insist(n < 0),
        lambda x, n: throw(Diverged(n)),
        lambda x: x,
    ],
)
def test_errors_are_pythons(function: Any) -> None:
    with pytest.raises(Exception) as plain:  # noqa: B017
        function(X, 5)
    for _ in range(2):
        with pytest.raises(plain.type):
            netc.jit(function)(X, 5)


def test_an_error_has_its_message_and_a_report_and_changes_nothing() -> None:
    def fill(x: np.ndarray, n: int) -> None:
        x[0] = 9
        if n > 3:
            raise ValueError(f"{n} is too many")

    x = X.copy()
    with pytest.raises(ValueError) as raised:
        netc.jit(fill)(x, 4)
    (report,) = raised.value.__notes__
    assert str(raised.value) == "4 is too many" and x[0] == 1
    assert f"{__file__}:{fill.__code__.co_firstlineno + 3}:13" in report and "<netc" not in report
    with pytest.raises(Diverged, match="^at step 7"):
        netc.jit(lambda n: throw(Diverged(n)))(7)


def spin(n: int) -> int:
    print("spinning")
    while n < 0:
        n = n % 7 - 7
    return n


def test_limits() -> None:
    with pytest.raises(TimeoutError):
        netc.jit(timeout=0.05)(spin)(-1)
    with pytest.raises(MemoryError):
        netc.jit(lambda n: np.sort(np.sin(np.arange(n))), memory_limit=32 << 20)(1 << 27)
    with pytest.raises(ValueError, match="`threads` must be positive"):
        netc.jit(spin, threads=0)


class Interrupter:
    """Stands for `sys.stdout`. After a print, a thread that needs the GIL sends Ctrl-C."""

    def __init__(self, times: int) -> None:
        self.times, self.printed = times, ""

    def write(self, text: str) -> None:
        self.printed += text
        threading.Thread(target=self.interrupt).start()

    def interrupt(self) -> None:
        for _ in range(self.times):
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_ends_a_run_that_has_released_the_gil(monkeypatch: pytest.MonkeyPatch) -> None:
    compiled = netc.jit(spin)
    for _ in range(2):
        # As a notebook does before each cell.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        monkeypatch.setattr(sys, "stdout", Interrupter(1))
        with pytest.raises(KeyboardInterrupt):
            compiled(-1)
    monkeypatch.undo()
    assert compiled(3) == 3


def test_a_handler_may_let_a_run_go_on(monkeypatch: pytest.MonkeyPatch) -> None:
    heard, stdout = [], Interrupter(2)

    def handle(*_: Any) -> None:
        heard.append(stdout.printed)
        if len(heard) == 2:
            raise InterruptedError

    monkeypatch.setattr(sys, "stdout", stdout)
    signal.signal(signal.SIGINT, handle)
    try:
        with pytest.raises(InterruptedError):
            netc.jit(spin)(-1)
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    assert heard == ["spinning\n"] * 2


def test_a_failed_print_ends_the_call(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys, "stdout", object())
    with pytest.raises(AttributeError, match="write"):
        netc.jit(spin)(-1)


@netc.jit(threads=2)
def product(n: int) -> Any:
    return float((np.ones((n, n)) @ np.ones((n, n))).min())


def test_threads_share_a_function() -> None:
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(product, range(1, 200))) == list(range(1, 200))


def test_pickling() -> None:
    assert pickle.loads(pickle.dumps(product)) is product
    assert pickle.loads(pickle.dumps(netc.jit(spin)))(4) == 4
    scale = 3.0
    slope = netc.grad(lambda x: scale * x * x)
    assert pickle.loads(cloudpickle.dumps(slope))(2.0) == 12


def test_a_function_of_a_script_travels_with_its_source(tmp_path: Path) -> None:
    script = """
        import os, pickle, subprocess, sys, cloudpickle, netc

        def helper(x):
            return x * 3

        @netc.jit
        def f(x, n=2):
            return helper(x) if n == 0 else f(x + 1, 0)

        print(pickle.loads(pickle.dumps(f))(1.0))
        data = cloudpickle.dumps(f)
        os.remove(__file__)
        other = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2.0))"
        sys.stdout.flush()
        subprocess.run([sys.executable, "-c", other], input=data, check=True)
    """
    assert run_script(tmp_path, script) == "6.0\n9.0\n"


limited = netc.jit(spin, timeout=2)
fresh = netc.jit(lambda: np.random.default_rng().random())


def in_child(_: int) -> Any:
    with pytest.raises(TimeoutError):
        limited(-1)
    return product(300), fresh()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_children_have_threads_time_limits_and_their_own_draws() -> None:
    assert (product(300), limited(1)) == (300, 1) and 0 <= fresh() < 1
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        (first, ours), (second, theirs) = pool.map(in_child, range(2))
    assert first == second == 300 and ours != theirs


def test_threads_lose_no_change_and_repeat_no_draw() -> None:
    @netc.jit
    def note(log: list[float], rng: np.random.Generator, n: int) -> None:
        log.append(float(rng.random(n).sum()))

    log, rng = [0.5] * 40, np.random.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: note(log, rng, 50_000), range(100)))
    expected = np.random.default_rng(0).random((100, 50_000)).sum(axis=1)
    np.testing.assert_allclose(log[40:], expected)
