"""Saving, loading, the command, and the examples."""

import ctypes
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import netc
import numpy as np
import onnxruntime
import pytest
from common import assert_same, run_script

PACKAGE = Path(__file__).parents[1]
X = np.array([1.0, -2.0, 3.0])
W = np.arange(6.0).reshape(3, 2)


@netc.jit
def predict(x: Any, gain: float = 2.0, activation: Any = np.tanh) -> Any:
    return activation(x @ W / 10) * gain


def command(*words: Any) -> subprocess.CompletedProcess[str]:
    program = Path(sys.executable).with_name("netc")
    return subprocess.run([program, *words], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["model.pb", "model.pbtxt", "model.json"])
def test_a_saved_function_loads(tmp_path: Path, name: str) -> None:
    predict.save(tmp_path / name)
    model = netc.load(tmp_path / name)
    assert (model.inputs, model.outputs) == (["x", "gain"], ["out"])
    assert_same(model(X), predict(X))
    assert_same(pickle.loads(pickle.dumps(model))(gain=3.0, x=X[::-1]), predict(X[::-1], 3.0))


def test_the_command(tmp_path: Path) -> None:
    netc.grad(lambda x: np.sum(x @ W)).save(tmp_path / "slope.pb")
    assert (
        command("run", tmp_path / "slope.pb", "-i", "x=[0.0,0,0]").stdout
        == "out: float64[3] = [1. 5. 9.]\n"
    )
    assert command("--version").stdout == f"netc {netc.__version__}\n"
    assert [command("run", "absent.pb").returncode, command("nonsense").returncode] == [1, 2]


def test_onnx_from_samples_or_annotations(tmp_path: Path) -> None:
    def layer(p: Any, x: Any, scale: float) -> Any:
        return x @ p["w"] * scale + p["b"][1]

    def double(x: netc.float32["N", 3]) -> Any:  # type: ignore[valid-type,name-defined]  # noqa: F821
        return 2 * x

    netc.jit(layer).save(tmp_path / "a.onnx", {"w": W, "b": [X[:2], X[:2]]}, X, 2.0)
    given = {"p/w": W, "p/b/0": X[:2], "p/b/1": X[1:], "x": X, "scale": np.array(3.0)}
    assert_same(
        onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, given), [X @ W * 3 + X[1:]]
    )
    netc.jit(double).save(tmp_path / "b.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "b.onnx").get_inputs()[0].shape == ["N", 3]
    with pytest.raises(netc.Error, match="`x`"):
        predict.save(tmp_path / "c.onnx")


def test_c_source(tmp_path: Path) -> None:
    predict.save(tmp_path / "model.c", X, 0.5)
    subprocess.run("cc -shared -fPIC model.c -o model.so -lm".split(), cwd=tmp_path, check=True)
    out = np.empty(2)
    given = (ctypes.c_int64(3), X.ctypes, ctypes.c_double(0.1), out.ctypes, None)
    assert ctypes.CDLL(str(tmp_path / "model.so")).model(*given) == 0
    assert_same(out, predict(X, 0.1))


def test_a_saved_function_writes_arrays_and_nothing_else(tmp_path: Path) -> None:
    def step(state: Any) -> Any:
        state["x"] *= 2
        return state["x"].sum(), {"k": [1, 2]}

    def tick(state: Any) -> None:
        state["t"] += 1

    netc.jit(step).save(tmp_path / "step.pb", {"x": X})
    state = {"x": X.copy()}
    assert netc.load(tmp_path / "step.pb")(state) == (4, {"k": [1, 2]})
    assert_same(state["x"], 2 * X)
    with pytest.raises(netc.Error, match="not change it otherwise"):
        netc.jit(tick).save(tmp_path / "tick.pb", {"t": 0})
        netc.load(tmp_path / "tick.pb")({"t": 0})


def test_a_def_file_with_state_and_constants(tmp_path: Path) -> None:
    file = tmp_path / "count.def"
    file.write_text(
        "def count(step: float32, m) -> (total, noise):\n"
        "    global total = float32(0)\n"
        "    total += step * m.gain\n"
        "    noise = uniform([])\n"
        "def other(x):\n    return x + 1\n"
    )
    model = netc.load(file, entry="count", constants={"m": {"gain": 2}}, seed=1)
    first = model(1)
    assert_same(first[0], np.float32(2))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(it[0] for it in pool.map(model, [0.5] * 50)) == list(range(3, 53))
    model.reset()
    assert model(step=1) == first
    assert_same(netc.load(file)(1.5), np.float32(2.5))
    with pytest.raises(netc.Error, match="must be float32"):
        model(X)
    with pytest.raises(FileNotFoundError):
        netc.load(tmp_path / "absent.pb")


def test_the_guide(tmp_path: Path) -> None:
    """Each print is followed by a comment with what it gives."""
    page = (PACKAGE.parents[1] / "docs/guides/python.md").read_text()
    script = "\n".join(re.findall(r"(?s)```py\n(.*?)```", page))
    stated = re.findall(r"(?m)print\(.*\)  # (.*)$", script)
    assert stated and run_script(tmp_path, script).splitlines() == stated


def test_fits_on_a_dask_cluster_of_processes(tmp_path: Path) -> None:
    printed = run_script(tmp_path, (PACKAGE / "examples/dask_fits.py").read_text())
    count, processes, error = re.findall(r"[\d.]+", printed)
    assert (count, processes) == ("64", "2") and float(error) < 0.05
