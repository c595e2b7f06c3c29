"""Shows that netc's derivatives of random Python programs agree with CPython's finite differences.

    python scripts/random_gradients.py target/release/netc --seeds 0..1000

The programs are those of `random_python.py`. Each is differentiated along one direction: forward,
in reverse, through a checkpoint, and in reverse under a memory limit that has its loops cut.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from python_programs import Program, Writer
from random_python import REFUSED_SHARE, SECONDS, Unfit, expected, options, run_cpython, seed_range

STEP = 1e-6
TRUNCATION, ROUNDING = 1e-6, 1e-9
# With these trips the tape of `ballast` takes 100 MB, so all outer loops are cut, or the inner too.
LIMITED = [["-i", f"trips={trips}", "--max-memory", "64M"] for trips in ("[400,1]", "[1,400]")]

LOSS = """
def ramp(x):
    return np.cos(np.arange(x.size)).reshape(x.shape)


def loss({all}):
    {all} = {copies}
    results = body({all})
    total = 0.0
    for value in [{floats}, *(results if isinstance(results, tuple) else [results])]:
        value = np.asarray(value, dtype=np.float64)
        total += np.sum(value * ramp(value))
    return total
"""
DIFFERENCE = """
def main({all}):
    return loss({moved})
"""
DERIVATIVES = """
import netc


def ballast(x, trips):
    for _ in range(trips[0]):
        for _ in range(trips[1]):
            x = x * x
    return np.sum(x)


def main({all}, trips):
    def f({floats}):
        return loss({all})

    def along(gradients):
        return sum([np.sum(gradient * ramp(gradient)) for gradient in gradients])

    forward = netc.jvp(f, argnums={places})({floats}, {ramps})
    reverse = along(netc.grad(f, argnums={places})({floats}))
    again = along(netc.grad(netc.checkpoint(f), argnums={places})({floats}))
    return forward, reverse, again, netc.grad(ballast)(np.ones(32768), trips)[0]
"""


def completed(program: Program, main: str, step: float = 0.0) -> Program:
    names = list(program.inputs)
    floats = [name for name in names if np.array(program.inputs[name]).dtype == np.float64]
    moved = (f"{it} + {step} * ramp({it})" if it in floats else it for it in names)
    holes = {
        "all": ", ".join(names),
        "copies": ", ".join(it if it == "n" else f"{it}.copy()" for it in names),
        "floats": ", ".join(floats),
        "moved": ", ".join(moved),
        "ramps": ", ".join(f"ramp({it})" for it in floats),
        "places": tuple(range(len(floats))),
    }
    source = program.source.replace("def main(", "def body(")
    return Program("\n".join([source, LOSS.format(**holes), main.format(**holes)]), program.inputs)


def difference(program: Program) -> tuple[float, float]:
    """The slope, and the size that errors are measured by. A kink or a sharp bend is unfit."""
    steps = (-STEP, 0.0, STEP)
    low, middle, high = (run_cpython(completed(program, DIFFERENCE, it))["out"] for it in steps)
    slope = float(high - low) / (2 * STEP)
    size = 1 + abs(slope) + abs(float(middle)) / 100
    if abs(high - 2 * middle + low) / STEP > 100 * TRUNCATION * size:
        raise Unfit
    return slope, size


def generate(seed: int) -> tuple[Program, float, float]:
    rng = random.Random(seed)
    while True:
        program = Writer(rng).program()
        try:
            expected(program)
            return completed(program, DERIVATIVES), *difference(program)
        except Unfit:
            continue


def attempt(netc: Path, seed: int) -> tuple[str, str]:
    """The verdict, and what shows it."""
    program, slope, size = generate(seed)
    slopes: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(program.source)
        for more in (["-i", "trips=[0,0]"], LIMITED[seed % 2]):
            command = [str(netc), "run", "program.py", "--json", *options(program), *more]
            ran = subprocess.run(
                command, cwd=folder, capture_output=True, encoding="utf-8", timeout=SECONDS
            )
            if ran.returncode:
                is_refused = ran.returncode == 1 and not slopes and "bug in netc" not in ran.stderr
                return "refused" if is_refused else "crashed", ran.stderr
            slopes += [np.ravel(json.loads(ran.stdout)[f"out{at}"]["data"])[0] for at in range(3)]
    agree = np.ptp(slopes) <= ROUNDING * size and abs(slopes[0] - slope) <= TRUNCATION * size
    return "agrees" if agree else "differs", f"netc: {np.array(slopes)}\nCPython: {slope}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("netc", type=Path)
    parser.add_argument("--seeds", type=seed_range, default=range(30), metavar="FIRST..END")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show", action="store_true", help="only print the programs")
    args = parser.parse_args()
    if args.show:
        for program, *_ in map(generate, args.seeds):
            print(f"# run: {' '.join(options(program))} -i trips=[0,0]\n{program.source}")
        return 0
    counts = dict.fromkeys(["agrees", "differs", "crashed", "refused"], 0)
    with ProcessPoolExecutor(args.jobs) as pool:
        verdicts = pool.map(partial(attempt, args.netc.resolve()), args.seeds)
        for seed, (kind, detail) in zip(args.seeds, verdicts):
            counts[kind] += 1
            if kind != "agrees":
                print(f"seed {seed} {kind}: {detail.rstrip()}\n", flush=True)
    print(
        "{agrees} agree, {differs} differ, {crashed} crash, {refused} are refused".format(**counts)
    )
    too_many = counts["refused"] > REFUSED_SHARE * len(args.seeds)
    return int(counts["differs"] > 0 or counts["crashed"] > 0 or too_many)


if __name__ == "__main__":
    sys.exit(main())
