"""Cases with known results, and the tally of how an export does on them. Other scripts import it.

Each path is a file, or a folder to search:

- `.jsonl` or `.jsonl.gz` holds one case a line, as `Case.from_json` reads it.
- A program has a case for each line `# run: -i NAME=LITERAL ...`, whose expected values are netc's
  own. Its runs must succeed, unless a `.out` file beside it says what they print.

A case agrees, is refused by netc, or is wrong. None may be wrong, and 95% must agree: of `def`,
`grad` and `reports` together, and of each other suite. Each path must have a case.
"""

import argparse
import base64
import gzip
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

LEAST_SHARE = 0.95
# The suites of `.def` programs must reach that share together, and each other suite alone.
POOLED = ("def", "grad", "reports", "faults")
Tensors = dict[str, np.ndarray]
# One of "agree", "refused" and "wrong", and the reason for it.
Verdict = tuple[str, str]


@dataclass
class Case:
    name: str
    arguments: list[str]
    inputs: Tensors
    outputs: Tensors
    files: dict[str, bytes] = field(default_factory=dict)
    rtol: float = 1e-4
    atol: float = 1e-5
    # Texts that the run prints, in order.
    printed: list[str] = field(default_factory=list)
    # If the run must fail, the line at which it does, or else 0.
    failure: int | None = None

    @classmethod
    def from_json(cls, case: dict[str, Any]) -> "Case":
        """A program's `source` or a base64 `net`, with its `inputs` and `outputs`."""
        files = {name: text.encode() for name, text in case.get("files", {}).items()}
        main = f"program.{case['dialect']}" if "source" in case else "net.pb"
        files[main] = case["source"].encode() if "source" in case else base64.b64decode(case["net"])
        files["inputs.json"] = json.dumps(case.get("inputs", {})).encode()
        arguments = [main, "--inputs", "inputs.json"]
        arguments += ["--entry", case["entry"]] if "entry" in case else []
        for name, net in case.get("externs", {}).items():
            files[f"extern_{name}.pb"] = base64.b64decode(net)
            arguments += ["--extern", f"{name}=extern_{name}.pb"]
        inputs, outputs = tensors(case.get("inputs", {})), tensors(case.get("outputs", {}))
        stated = {key: case[key] for key in ("rtol", "atol", "printed") if key in case}
        failure = case["error"].get("line", 0) if "error" in case else None
        return cls(case["name"], arguments, inputs, outputs, files, failure=failure, **stated)


def tensors(named: dict[str, Any]) -> Tensors:
    return {
        name: np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])
        for name, tensor in named.items()
    }


def records(path: Path) -> Iterator[dict[str, Any]]:
    """The JSON on each line of a file, which may be gzipped."""
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return map(json.loads, filter(bytes.strip, text.split(b"\n")))


def listed_cases(path: Path) -> Iterator[Case]:
    for case in records(path):
        if case["error"]["stage"] == "run" if "error" in case else "outputs" in case:
            yield Case.from_json(case)


def program_cases(netc: Path, path: Path) -> Iterator[Case]:
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if not line.startswith("# run:"):
            continue
        words = line.split()[2:]
        arguments = [str(path.resolve()), *words]
        ran = subprocess.run([netc, "run", *arguments, "--json"], capture_output=True)
        if ran.returncode not in ((0, 1) if path.with_suffix(".out").exists() else (0,)):
            sys.exit(f"{path}: `{line}` failed\n{ran.stderr.decode()}")
        if ran.returncode != 0:
            continue
        outputs, printed = tensors(json.loads(ran.stdout)), ran.stderr.decode()
        given = (word.split("=") for flag, word in zip(words, words[1:]) if flag == "-i")
        inputs = {name: np.array(json.loads(text.replace("nan", "NaN"))) for name, text in given}
        is_wide = all(output.dtype != np.float32 for output in outputs.values())
        tolerances = (1e-9, 1e-11) if is_wide else (Case.rtol, Case.atol)
        name, texts = " ".join([path.name, *words]), [printed] * ("warning: " not in printed)
        yield Case(name, arguments, inputs, outputs, {}, *tolerances, texts)


def compare(case: Case, results: Tensors) -> None:
    for name, expected in case.outputs.items():
        rtol, atol = (case.rtol, case.atol) if expected.dtype.kind == "f" else (0, 0)
        if rtol or atol:
            np.testing.assert_allclose(results[name], expected, rtol, atol, True, name, strict=True)
        else:
            np.testing.assert_array_equal(results[name], expected, name, strict=True)


def misplaced(texts: list[str], printed: str) -> str | None:
    """The first of `texts` that `printed` does not have after those before it."""
    for text in texts:
        if text not in printed:
            return text
        printed = printed[printed.index(text) + len(text) :]
    return None


def export(netc: Path, case: Case, folder: Path, output: str) -> Verdict | None:
    """Runs `netc compile` in `folder`. Gives a verdict if that fails."""
    for name, content in case.files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)
    command = [str(netc), "compile", *case.arguments, "-o", output]
    exported = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    errors = [line for line in exported.stderr.splitlines() if line.startswith("error")]
    if exported.returncode == 1 and errors:
        return "refused", errors[0]
    return ("wrong", exported.stderr) if exported.returncode != 0 else None


def suites(netc: Path, paths: list[Path]) -> Iterator[tuple[str, list[Case]]]:
    for path in paths:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        lists = [file for file in files if ".jsonl" in file.suffixes]
        found = [(file.name.split(".")[0], list(listed_cases(file))) for file in lists]
        programs = [file for file in files if file.suffix in (".def", ".c2s", ".py")]
        found.append((str(path), [case for file in programs for case in program_cases(netc, file)]))
        if not any(cases for _, cases in found):
            sys.exit(f"{path} has no cases")
        yield from found


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("netc", type=Path)
    parser.add_argument("cases", type=Path, nargs="+")
    parser.add_argument("-k", default="", help="only the cases whose name contains this")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only one case in N")
    return parser


def tally(
    options: argparse.Namespace,
    judge: Callable[[Path, Case], Verdict],
    wants: Callable[[Case], bool],
) -> int:
    """Judges the cases, prints what it finds, and gives the exit status."""
    netc = options.netc.resolve()
    pools: dict[str, Counter[str]] = {}
    for suite, cases in suites(netc, options.cases):
        cases = [case for case in cases if options.k in case.name and wants(case)]
        cases = cases[:: options.every]
        counts: Counter[str] = Counter()
        with ThreadPoolExecutor(2) as pool:
            for case, (verdict, why) in zip(cases, pool.map(judge, [netc] * len(cases), cases)):
                counts[verdict] += 1
                if why:
                    print(f"{verdict}: {suite} {case.name}: {' '.join(why.split())[:500]}")
        if cases:
            totals = (f"{counts[verdict]} {verdict}" for verdict in ("agree", "refused", "wrong"))
            print(f"{suite}: {', '.join(totals)}", flush=True)
            pools.setdefault(POOLED[0] if suite in POOLED else suite, Counter()).update(counts)
    passed = [not it["wrong"] and it["agree"] >= LEAST_SHARE * it.total() for it in pools.values()]
    return 0 if passed and all(passed) else 1
