"""Shows that netc gives what CPython gives, on random programs whose arrays share memory.

    python scripts/random_python.py target/release/netc --seeds 0..5000 --failures DIR

It needs NumPy 2. A program agrees, differs, crashes netc, or is refused with an error. None may
differ or crash, and fewer than 2% may be refused. Each that does not agree is shrunk and saved in
DIR, with its arguments for `netc run` in its first line.
"""

import argparse
import ast
import json
import os
import random
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import numpy as np
from python_programs import Program, Writer

REFUSED_SHARE = 0.02
MAX_VALUE = 1e6
MAX_STEPS = 20_000
TOLERANCE = 1e-8
SECONDS = 60
Tensors = dict[str, np.ndarray]


class Unfit(Exception):
    """A program that runs too long, or whose values are too large or depend on rounding."""


@dataclass(frozen=True)
class Verdict:
    kind: str
    detail: str = ""

    def cause(self) -> str:
        """What is the same for all programs that are refused for one reason."""
        first = re.search(r"(?m)^error.*", self.detail) if self.kind == "refused" else None
        return re.sub(r"`[^`]*`|\d+", "_", first[0]) if first else self.kind


def arguments_of(program: Program, scale: float = 1.0) -> dict[str, Any]:
    arrays = {name: np.array(it) for name, it in program.inputs.items() if isinstance(it, list)}
    scaled = {name: it * scale for name, it in arrays.items() if it.dtype == np.float64}
    return program.inputs | arrays | scaled


class ReadFirst(ast.NodeTransformer):
    """Copies what a slice is given. NumPy forgets to for some vectors, as in `x[::2] = x[:3]`."""

    def visit_Assign(self, node: ast.Assign) -> ast.Assign:
        target = node.targets[0]
        if len(node.targets) == 1 and isinstance(target, ast.Subscript):
            copied = "(lambda v, a: v.copy() if hasattr(a, 'ndim') and hasattr(v, 'ndim') else v)"
            source = f"{copied}({ast.unparse(node.value)}, {ast.unparse(target.value)})"
            node.value = ast.parse(source, mode="eval").body
        return node


def run_cpython(program: Program, scale: float = 1.0) -> Tensors:
    """The results, and each array among the arguments as it is afterwards."""
    steps = iter(range(MAX_STEPS))

    def trace(frame: FrameType, _event: str, _argument: Any) -> Any:
        if frame.f_code.co_filename != "program.py":
            return None
        if next(steps, None) is None:
            raise Unfit
        return trace

    # `dataclass` looks its module up.
    module = sys.modules["program"] = ModuleType("program")
    exec(compile(program.source, "program.py", "exec"), vars(module))
    arguments = arguments_of(program, scale)
    sys.settrace(trace)
    try:
        with np.errstate(all="raise", under="ignore"):
            value = module.main(**arguments)
    except FloatingPointError as error:
        raise Unfit from error
    finally:
        sys.settrace(None)
    results = {name: it for name, it in arguments.items() if isinstance(it, np.ndarray)}
    if isinstance(value, tuple):
        results |= {f"out{at}": np.asarray(item) for at, item in enumerate(value)}
    elif value is not None:
        results["out"] = np.asarray(value)
    return results


def is_near(got: np.ndarray, want: np.ndarray, tolerance: float) -> bool:
    if got.dtype != want.dtype or got.shape != want.shape:
        return False
    return np.allclose(got, want, rtol=tolerance, atol=tolerance)


def expected(program: Program) -> Tensors:
    """What CPython gives, if neither rounding nor the order of a copy can change that."""
    careful = replace(program, source=ast.unparse(ReadFirst().visit(ast.parse(program.source))))
    results, nudged = run_cpython(program), run_cpython(careful, 1 + 1e-14)
    for name, value in results.items():
        if np.abs(value).max() > MAX_VALUE or not is_near(nudged[name], value, TOLERANCE / 100):
            raise Unfit
    return results


def generate(seed: int) -> tuple[Program, Tensors]:
    rng = random.Random(seed)
    while True:
        program = Writer(rng).program()
        try:
            return program, expected(program)
        except Unfit:
            continue


def options(program: Program) -> list[str]:
    literals = (f"{name}={json.dumps(value)}" for name, value in program.inputs.items())
    return [word for literal in literals for word in ("-i", literal.replace(" ", ""))]


def compare(program: Program, printed: str, want: Tensors) -> Verdict:
    try:
        got = {
            name: np.array(it["data"], it["dtype"]).reshape(it["shape"])
            for name, it in json.loads(printed).items()
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        return Verdict("crashed", f"its results cannot be read: {error}\n{printed}")
    # An argument that is no result is as it was given.
    got = {name: it for name, it in arguments_of(program).items() if name in want} | got
    if got.keys() != want.keys():
        return Verdict("differs", f"netc gives {sorted(got)}, and CPython {sorted(want)}")
    for name, value in want.items():
        if not is_near(got[name], value, TOLERANCE):
            ours, theirs = (f"{it.dtype} {it.tolist()}" for it in (got[name], value))
            return Verdict("differs", f"{name}\nnetc:    {ours}\nCPython: {theirs}")
    return Verdict("agrees")


def judge(netc: Path, program: Program, want: Tensors) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "program.py").write_text(program.source)
        command = [str(netc), "run", "program.py", "--json", *options(program)]
        try:
            ran = subprocess.run(
                command, cwd=folder, capture_output=True, encoding="utf-8", timeout=SECONDS
            )
        except subprocess.TimeoutExpired:
            return Verdict("crashed", f"it did not end within {SECONDS} s")
    if ran.returncode == 0:
        return compare(program, ran.stdout, want)
    has_place = re.search(r"program\.py:\d+:\d+", ran.stderr)
    if ran.returncode == 1 and has_place and "bug in netc" not in ran.stderr:
        return Verdict("refused", ran.stderr)
    return Verdict("crashed", f"status {ran.returncode}\n{ran.stderr}")


def simpler(source: str) -> Iterator[str]:
    """`source` without one statement or one result, or with a block in the place of its owner."""
    tree = ast.parse(source)
    for node in list(ast.walk(tree)):
        for name in ("body", "orelse", "elts"):
            items = getattr(node, name, None)
            if not isinstance(items, list):
                continue
            for at, item in reversed(list(enumerate(items))):
                rests: list[list[ast.stmt]] = [[]]
                if isinstance(item, ast.If | ast.For | ast.While):
                    rests += [item.body, item.orelse]
                for rest in rests:
                    setattr(node, name, items[:at] + rest + items[at + 1 :])
                    yield ast.unparse(tree) + "\n"
            setattr(node, name, items)


def shrink(netc: Path, program: Program, verdict: Verdict) -> tuple[Program, Verdict]:
    """Goes on from where it last succeeded, until a whole pass removes nothing."""
    start = 0
    while True:
        sources = list(dict.fromkeys(simpler(program.source)))
        for at in [*range(start, len(sources)), *range(min(start, len(sources)))]:
            smaller = replace(program, source=sources[at])
            try:
                want = expected(smaller)
            except Exception:  # Most removals leave something undefined.
                continue
            # netc may spell a tuple of one result in another way.
            if "out0" in want and "out1" not in want:
                continue
            found = judge(netc, smaller, want)
            if found.cause() == verdict.cause():
                program, verdict, start = smaller, found, at
                break
        else:
            return program, verdict


def attempt(netc: Path, seed: int) -> Verdict:
    return judge(netc, *generate(seed))


def text_of(program: Program) -> str:
    return f"# run: {shlex.join(options(program))}\n{program.source}"


def save(netc: Path, folder: Path, seed: int, verdict: Verdict, shrinks: bool) -> None:
    program, _ = generate(seed)
    if shrinks:
        program, verdict = shrink(netc, program, verdict)
    report = "".join(f"# {line}\n" for line in verdict.detail.splitlines())
    (folder / f"{verdict.kind}_{seed}.py").write_text(f"{text_of(program)}\n\n{report}")


def seed_range(text: str) -> range:
    first, _, end = text.partition("..")
    seeds = range(int(first), int(end or int(first) + 1))
    if not seeds:
        raise argparse.ArgumentTypeError(f"there is no seed in {text}")
    return seeds


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("netc", type=Path)
    parser.add_argument("--seeds", type=seed_range, default=range(200), metavar="FIRST..END")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--failures", type=Path, metavar="DIR")
    parser.add_argument(
        "--shrink", type=int, default=3, metavar="N", help="how many to shrink of each cause"
    )
    parser.add_argument("--show", action="store_true", help="only print the programs")
    args = parser.parse_args()
    if args.show:
        print("\n\n".join(text_of(generate(seed)[0]) for seed in args.seeds))
        return 0
    netc = args.netc.resolve()
    if not netc.is_file():
        parser.error(f"there is no file {netc}")
    if args.failures:
        args.failures.mkdir(parents=True, exist_ok=True)

    kinds, causes, saving = Counter[str](), Counter[str](), []
    with ProcessPoolExecutor(args.jobs) as pool:
        for seed, verdict in zip(args.seeds, pool.map(partial(attempt, netc), args.seeds)):
            kinds[verdict.kind] += 1
            if verdict.kind == "agrees":
                continue
            causes[verdict.cause()] += 1
            if verdict.kind != "refused" or causes[verdict.cause()] == 1:
                print(f"seed {seed} {verdict.kind}: {verdict.detail.rstrip()}\n", flush=True)
            if args.failures:
                shrinks = causes[verdict.cause()] <= args.shrink
                saving.append(pool.submit(save, netc, args.failures, seed, verdict, shrinks))
        for future in saving:
            future.result()
    for cause, count in causes.most_common():
        print(f"{count:6} {cause}")
    share = kinds["refused"] / len(args.seeds)
    print(
        f"{kinds['agrees']} agree, {kinds['differs']} differ, {kinds['crashed']} crash, "
        f"{kinds['refused']} are refused ({share:.1%})"
    )
    return int(kinds["differs"] > 0 or kinds["crashed"] > 0 or share >= REFUSED_SHARE)


if __name__ == "__main__":
    sys.exit(main())
