"""Times the C that netc writes against netc itself on one thread, and checks that they agree.

    python scripts/c_race.py target/release/netc [NAME ...]

The programs are those of `benches/race/race_numpy.py`, whose inputs serve as the samples. Times are
the processor's for one warm call, so that a busy machine matters little. It needs numpy and `cc`.
"""

import argparse
import json
import os
import resource
import runpy
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from c_caller import Model

PROGRAMS = Path(__file__).resolve().parent.parent / "benches/race/numpy"
TOLERANCE = {"float64": 1e-6, "float32": 1e-3}
ROUNDS, TURN_SECONDS = 3, 0.2
# As in the race, `malloc` keeps what is freed, which netc's pool does too.
KEEP_BUFFERS = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def processor_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def race(file: Path, folder: Path, options: argparse.Namespace) -> tuple[float, float]:
    """The seconds of netc and of the C."""
    inputs = runpy.run_path(str(file))["inputs"](np.random.default_rng(0))
    np.savez(folder / "in.npz", **inputs)
    given = [file, "--entry", "main", "--inputs", folder / "in.npz"]
    processor_seconds(options.writer or options.netc, "compile", *given, "-o", folder / "model.c")
    model = Model(folder, {name: np.asarray(value) for name, value in inputs.items()})
    if (built := model.build(shlex.split(options.flags))).returncode != 0:
        sys.exit(f"{file.stem}: {built.stderr}")
    processor_seconds(options.netc, "run", *given, "-o", folder / "out.npz")
    bench = [options.netc, "bench", *given, "--threads", 1, "--json", "--runs"]
    trial = subprocess.run([*map(str, bench), "1"], check=True, capture_output=True)
    runs = max(3, round(TURN_SECONDS * 1e9 / json.loads(trial.stdout)["min_ns"]))
    ours, theirs = [], []
    for _ in range(ROUNDS):
        theirs.append((processor_seconds(*bench, 1 + runs), processor_seconds(*bench, 1)))
        status, rounds, printed = model.call(1 + runs)
        if status != 0:
            sys.exit(f"{file.stem}: {printed}")
        ours.append(statistics.mean(map(float, printed.split()[1:])))
    with np.load(folder / "out.npz") as saved:
        for name, wanted in saved.items():
            allowed = TOLERANCE.get(wanted.dtype.name, 0) * np.abs(wanted).max()
            np.testing.assert_allclose(rounds[0][name], wanted, 0, allowed, strict=True)
    many, one = map(min, zip(*theirs))
    return (many - one) / runs, min(ours)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("netc", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: every program")
    parser.add_argument("--dir", type=Path, default=PROGRAMS)
    parser.add_argument("--flags", default="-O3 -march=native", help="for the compiler")
    parser.add_argument("--writer", type=Path, help="another build of netc, to write the C")
    options = parser.parse_intermixed_args()
    os.environ.update(KEEP_BUFFERS)
    files = [options.dir / f"{name}.py" for name in options.names]
    ratios = []
    print(f"{'':18}{'netc ms':>10}{'C ms':>10}{'ratio':>8}")
    for file in files or sorted(options.dir.glob("*.py")):
        with tempfile.TemporaryDirectory() as folder:
            theirs, ours = race(file, Path(folder), options)
        ratios.append(ours / theirs)
        print(f"{file.stem:18}{1e3 * theirs:10.2f}{1e3 * ours:10.2f}{ratios[-1]:8.2f}", flush=True)
    means = statistics.geometric_mean(ratios), statistics.mean(ratios), max(ratios)
    print("geometric mean {:.3f}, arithmetic mean {:.3f}, worst {:.3f}".format(*means))
    return 0


if __name__ == "__main__":
    sys.exit(main())
