"""Shows that the C which netc writes builds without a warning, and gives the expected values.

    python scripts/c_agrees.py target/release/netc CASES [PROGRAMS ...]

It needs numpy and a C compiler, which is `$CC` or `cc`. `agreement.py` says what the cases are.
Each is called with `malloc`, and again with a buffer of just the size that its header gives. It
must print what is expected, and one that must fail has to name the line.
"""

import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

from agreement import Case, Verdict, arguments, compare, export, misplaced, tally
from c_caller import Misfit, Model

SANITIZERS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
FAILED = 3


def check(case: Case, model: Model, flags: list[str]) -> None:
    if (built := model.build(flags)).returncode != 0:
        raise AssertionError(built.stderr)
    status, rounds, printed = model.call()
    if status != (0 if case.failure is None else FAILED):
        raise AssertionError(f"exit status {status}: {printed}")
    if case.failure and f":{case.failure}: " not in printed.splitlines()[-1]:
        raise AssertionError(f"the error is not at line {case.failure}: {printed}")
    for results in rounds:
        compare(case, results)
    if (text := misplaced(case.printed, printed)) is not None:
        raise AssertionError(f"{printed!r} does not have {text!r} in its place")


def judge(flags: list[str], netc: Path, case: Case) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        # A run's error may come when compiling, or be one that the caller cannot make.
        if verdict := export(netc, case, Path(folder), "model.c"):
            return ("agree", "") if case.failure is not None and "wrong" not in verdict else verdict
        try:
            check(case, Model(Path(folder), case.inputs), flags)
        except Exception as error:
            if case.failure is None or not isinstance(error, Misfit):
                return "wrong", f"{type(error).__name__}: {error}"
    return "agree", ""


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--flags", default="", help="for the compiler: --flags='-O3 -march=native'")
    parser.add_argument("--sanitize", action="store_true", help="run under the sanitizers")
    parser.add_argument("--failures", action="store_true", help="take the cases that must fail")
    options = parser.parse_args()
    flags = shlex.split(options.flags) + SANITIZERS * options.sanitize
    return tally(
        options, partial(judge, flags), lambda case: (case.failure is not None) == options.failures
    )


if __name__ == "__main__":
    sys.exit(main())
