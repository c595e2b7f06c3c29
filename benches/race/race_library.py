#!/usr/bin/env python3
"""Race single functions of netc's library against NumPy and SciPy, and in loops against Numba."""

import json
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

import race_numpy as race

IMPORTS = """\
import numpy as np
import scipy.fft
import scipy.signal
import scipy.special
from scipy.spatial.distance import cdist
"""

# Of the arrays that `operands` makes.
COMMON = {
    "exp": "np.exp(x)",
    "log10": "np.log10(p)",
    "sin": "np.sin(x)",
    "arcsin": "np.arcsin(p)",
    "arctan2": "np.arctan2(x, y)",
    "hypot": "np.hypot(x, y)",
    "tanh": "np.tanh(x)",
    "power": "np.power(p, y)",
    "clip": "np.clip(x, -1, 1)",
    "where": "np.where(x > 0, x, y)",
    "round": "np.round(x, 2)",
    "isclose": "np.isclose(x, y, atol=0.1)",
    "sum": "np.sum(m, axis=0)",
    "std": "np.std(m, axis=1)",
    "argmax": "np.argmax(x)",
    "nanmean": "np.nanmean(x)",
    "cumsum": "np.cumsum(x)",
    "norm": "np.linalg.norm(m, axis=1)",
    "sort": "np.sort(x)",
    "argsort": "np.argsort(x)",
    "median": "np.median(x)",
    "percentile": "np.percentile(m, 90, axis=1)",
    "unique": "np.unique(k)",
    "searchsorted": "np.searchsorted(grid, x)",
    "histogram": "np.histogram(x, 100)[0]",
    "bincount": "np.bincount(k)",
    "interp": "np.interp(x, grid, grid * grid)",
    "diff": "np.diff(x)",
    "gradient": "np.gradient(x)",
    "convolve": "np.convolve(x, taps, 'same')",
    "polyval": "np.polyval(taps[:8], x)",
    "concatenate": "np.concatenate((x, y))",
    "repeat": "np.repeat(x[:250000], 4)",
    "roll": "np.roll(m, 3, axis=1)",
    "cov": "np.cov(x.reshape(50, -1))",
    "cross": "np.cross(x[1:].reshape(-1, 3), y[1:].reshape(-1, 3))",
    "erf": "scipy.special.erf(x)",
    "logsumexp": "scipy.special.logsumexp(m, axis=1)",
    "lfilter": "scipy.signal.lfilter(taps[:3], [1, -0.5, 0.2], x)",
    "cdist": "cdist(m[:, :8], m[:, 8:16])",
}

# Of a positive definite `a`. Each result is the same whatever signs the vectors have.
FACTORS = {
    "solve": "np.linalg.solve(a, a[0] + 1)",
    "inv": "np.linalg.inv(a)",
    "cholesky": "np.linalg.cholesky(a)",
    "eigh": "np.abs(np.linalg.eigh(a)[1])",
    "svd": "squares(np.linalg.svd(a))",
    "qr": "squares(np.linalg.qr(a))",
}
SQUARES = """
def squares(factors):
    return factors[0] ** 2 + factors[-1] ** 2
"""
LOOP = """
def main(small):
    total = np.zeros((4, 4))
    for a in small:
        total += {}
    return total
"""
POINTS = (1024, 1000, 1009, 1 << 20)


def operands() -> dict[str, Any]:
    import numpy as np

    rng, count = np.random.default_rng(0), 1_000_000
    small, a = rng.normal(size=(2000, 4, 4)), rng.normal(size=(500, 500))
    return {
        "x": rng.normal(size=count),
        "y": rng.normal(size=count),
        "p": rng.uniform(size=count),
        "k": rng.integers(0, 1000, count),
        "m": rng.normal(size=(1000, 1000)),
        "grid": np.sort(rng.normal(size=1000)),
        "taps": rng.normal(size=31),
        "small": small @ small.mT + np.eye(4),
        "a": a @ a.T + np.eye(500),
    } | {f"z{n}": rng.normal(size=n) + 1j * rng.normal(size=n) for n in POINTS}


def programs(names: list[str]) -> dict[str, dict[str, str]]:
    """By group and name."""

    def giving(expression: str) -> str:
        used = compile(expression, "", "eval").co_names
        parameters = ", ".join(name for name in names if name in used)
        return f"\ndef main({parameters}):\n    return {expression}\n"

    return {
        "common": {name: giving(it) for name, it in COMMON.items()},
        "small": {name: SQUARES + LOOP.format(it) for name, it in FACTORS.items()},
        "large": {name: SQUARES + giving(it) for name, it in FACTORS.items()},
        "fft": {str(n): giving(f"scipy.fft.fft(z{n})") for n in POINTS},
    }


def timed(file: Path, arrays: dict[str, Any], jits: bool, args: Any) -> dict[str, float]:
    import numpy as np

    module = race.load(file, "numba" if jits else "numpy")
    code = module.main.__code__
    inputs = {name: arrays[name] for name in code.co_varnames[: code.co_argcount]}
    peer = partial(race.jitted, module, "main", False) if jits else partial(race.plain, module)
    call, wanted, _ = peer(inputs)
    np.savez(file.with_suffix(".npz"), **inputs)
    options = [file, "--inputs", file.with_suffix(".npz"), "--threads", args.threads]
    race.execute(args.netc, "run", *options, "-o", file.with_suffix(".npy"))
    found = np.load(file.with_suffix(".npy"))
    race.compare([found.real, found.imag], [np.real(wanted), np.imag(wanted)])
    bench = partial(race.execute, args.netc, "bench", *options, "--json", "--runs")
    runs = max(1, round(race.TURN_NS / json.loads(bench(2))["median_ns"]))
    clock = partial(race.clock, call, args.threads)
    return race.interleave({"peer": clock}, lambda: json.loads(bench(runs))["median_ns"])


def main() -> int:
    parser = race.parser_for(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or rows; default: all")
    args = parser.parse_intermixed_args()
    race.restart_among_peers(args.threads)
    arrays, folder, status = operands(), race.CACHE / "library", 0
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{'':22}{'peer us':>12}{'netc us':>12}{'ratio':>8}")
    for group, rows in programs(list(arrays)).items():
        ratios = []
        for name, text in rows.items():
            if args.names and not {group, name} & set(args.names):
                continue
            (file := folder / f"{group}_{name}.py").write_text(IMPORTS + text)
            try:
                peer, netc = timed(file, arrays, group == "small", args).values()
            except race.Failure as failure:
                print(f"{group:8}{name:14}FAILED: {failure}")
                status = 1
                continue
            ratios.append(netc / peer)
            print(f"{group:8}{name:14}{peer / 1e3:12.1f}{netc / 1e3:12.1f}{ratios[-1]:8.2f}")
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"{group}: geometric mean {mean:.3f}, worst {max(ratios):.3f}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
