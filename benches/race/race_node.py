#!/usr/bin/env python3
"""Race the npm package against netc itself on one thread, on the programs of `race_numpy.py`.

bindings/js/build && python benches/race/race_node.py target/release/netc [NAME ...]
"""

import json
import runpy
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from race_numpy import TOLERANCE

HERE = Path(__file__).resolve().parent
RUNS = 15


def output(*command: object) -> str:
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE).stdout.decode()


def race(netc: str, file: Path, folder: Path) -> tuple[float, float, float]:
    """The milliseconds of netc, of Node's first run, and of its later ones."""
    made = runpy.run_path(str(file))["inputs"](np.random.default_rng(0))
    inputs = {name: np.asarray(value) for name, value in made.items()}
    for name, value in inputs.items():
        value.tofile(folder / f"{name}.in")
    layout = {name: {"dtype": it.dtype.name, "shape": it.shape} for name, it in inputs.items()}
    times = json.loads(
        output("node", HERE / "race_node.mjs", file, folder, json.dumps(layout), RUNS)
    )

    np.savez(folder / "in.npz", allow_pickle=False, **inputs)
    given = [file, "--entry", "main", "--inputs", folder / "in.npz", "--threads", 1]
    output(netc, "run", *given, "-o", folder / "out.npz")
    with np.load(folder / "out.npz") as saved:
        for name, wanted in saved.items():
            found = np.fromfile(folder / f"{name}.out", wanted.dtype).reshape(wanted.shape)
            allowed = TOLERANCE.get(wanted.dtype.name, 0) * np.abs(wanted).max()
            np.testing.assert_allclose(found, wanted, 0, allowed)
    native = json.loads(output(netc, "bench", *given, "--json", "--runs", RUNS))["min_ns"] / 1e6
    return native, times[0], min(times[1:])


def main() -> None:
    netc, *names = sys.argv[1:]
    ratios = []
    print(f"{'ms':18}{'netc':>8}{'first':>8}{'later':>8}{'ratio':>8}")
    for file in [HERE / f"numpy/{it}.py" for it in names] or sorted(HERE.glob("numpy/*.py")):
        with tempfile.TemporaryDirectory() as folder:
            times = race(netc, file, Path(folder))
        ratios.append(times[2] / times[0])
        print(f"{file.stem:18}" + "".join(f"{it:8.2f}" for it in (*times, ratios[-1])), flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
