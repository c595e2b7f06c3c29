"""Shows that `netc check` reads real Python: the standard library, NumPy and SciPy.

    python scripts/check_python_corpus.py target/release/netc [FOLDER ...]

The files are those of the interpreter that runs this, unless folders are given. On each, netc must
end within 2 s with status 0 or 1, and must report no syntax error if CPython compiles the file.
"""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

SECONDS = 2.0
# netc puts this under each syntax error in a Python file, and under no other report.
SYNTAX_NOTE = re.compile(r"(?m)^\s*= .*netc reads the syntax of Python")


def installed() -> list[Path]:
    folders = [Path(sysconfig.get_path("stdlib"))]
    for package in ("numpy", "scipy"):
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            sys.exit(f"{package} is not installed")
        folders.append(Path(spec.origin).parent)
    return folders


def files_in(folder: Path) -> list[Path]:
    """Without the packages that are installed inside the standard library's folder."""
    found = sorted(path for path in folder.rglob("*.py") if path.is_file())
    return [path for path in found if "site-packages" not in path.relative_to(folder).parts]


def compiles(path: Path) -> bool:
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(path.read_bytes(), path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return False
    return True


def syntax_errors(messages: str, path: Path) -> list[str]:
    """Without those in the files that `path` imports, which have their own turn."""
    reports = re.split(r"(?m)^(?=error)", messages)
    return [report for report in reports if SYNTAX_NOTE.search(report) and f"{path}:" in report]


def check(netc: Path, path: Path) -> tuple[float, str | None]:
    """The time that netc takes, and what is wrong."""
    start = time.perf_counter()
    try:
        ran = subprocess.run([netc, "check", path], capture_output=True, timeout=10 * SECONDS)
    except subprocess.TimeoutExpired:
        return 10 * SECONDS, f"it did not end within {10 * SECONDS} s"
    seconds, messages = time.perf_counter() - start, ran.stderr.decode(errors="replace")
    if ran.returncode not in (0, 1):
        return seconds, f"status {ran.returncode}\n{messages}"
    if seconds > SECONDS:
        return seconds, f"it took {seconds:.1f} s"
    own = syntax_errors(messages, path)
    return seconds, own[0] if own and compiles(path) else None


def shows_syntax_errors(netc: Path) -> bool:
    """If it does not, every file would pass."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "broken.py").resolve()
        path.write_text("x = = 1\n")
        ran = subprocess.run([netc, "check", path], capture_output=True, encoding="utf-8")
    return bool(syntax_errors(ran.stderr, path))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("netc", type=Path)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_intermixed_args()
    netc = args.netc.resolve()
    if not netc.is_file():
        parser.error(f"there is no file {netc}")
    if not shows_syntax_errors(netc):
        sys.exit("netc does not report a syntax error in a .py file as this script expects")
    paths = []
    for folder in args.folders or installed():
        paths += files_in(folder.resolve()) or parser.error(f"there is no .py file in {folder}")

    times, failures = {}, 0
    with ProcessPoolExecutor(args.jobs) as pool:
        for path, (seconds, fault) in zip(paths, pool.map(partial(check, netc), paths)):
            times[path] = seconds
            if fault:
                failures += 1
                print(f"{path}: {fault.rstrip()}\n", flush=True)
    slowest = max(paths, key=lambda path: times[path])
    print(
        f"{len(paths)} files, {failures} failed; the slowest took {times[slowest]:.2f} s: {slowest}"
    )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
