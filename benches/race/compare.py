#!/usr/bin/env python3
"""Time netc and its peers side by side, on the same inputs. See docs/reference/performance.md."""

import argparse
import json
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS_HOME = Path(os.environ.get("NETC_PEERS", "~/.cache/netc-peers")).expanduser().absolute()
CACHE = Path(os.environ.get("NETC_BENCH_CACHE", "~/.cache/netc-bench")).expanduser().absolute()

# This script needs NumPy too, and borrows the peers' where there is one.
MODERN = PEERS_HOME / "modern" / "bin" / "python"
if __name__ == "__main__" and MODERN.exists() and not os.environ.get("NETC_BENCH_RESTARTED"):
    os.execve(MODERN, [str(MODERN), *sys.argv], os.environ | {"NETC_BENCH_RESTARTED": "1"})
sys.dont_write_bytecode = True
try:
    import numpy as np
    from cases import CASES, Arrays, Case
except ModuleNotFoundError as absent:
    sys.exit(f"{absent}: run setup-peers.sh modern")

# Each peer's environment, and a package that shows it to be installed there.
PEERS = {
    "jax": ("modern", "jax"),
    "ort": ("modern", "onnxruntime"),
    "torch": ("torch", "torch"),
    "numba": ("modern", "numba"),
    "caffe2": ("caffe2", "caffe2"),
}
MIN_ROUNDS, MAX_ROUNDS, ROUNDS_SECONDS = 3, 9, 10
TURN_NS = 200_000_000
TIMEOUT_SECONDS = 180

Timer = Callable[[], float]


class Failure(Exception):
    """Why a contender has no time."""


@dataclass
class Entry:
    """One contender on one workload."""

    status: str = "ok"  # or missing, failed, wrong
    detail: str = ""
    median_ns: float | None = None  # of its fastest way
    scaled: bool = False
    rounds_ns: dict[str, list[float]] = field(default_factory=dict)  # by way

    def reject(self, status: str, detail: object) -> None:
        self.status, self.detail = status, str(detail)


@dataclass
class Row:
    name: str
    in_mean: bool
    entries: dict[str, Entry] = field(default_factory=dict)

    @property
    def ratio(self) -> float | None:
        times = {name: e.median_ns for name, e in self.entries.items() if e.median_ns}
        netc = times.pop("netc", None)
        return netc / min(times.values()) if netc and times else None


@dataclass(frozen=True)
class Files:
    program: Path
    inputs: Path
    reduced_inputs: Path
    weights: Path | None
    scratch: Path


def main() -> int:
    args = parse_arguments()
    if hasattr(os, "sched_setaffinity"):  # inherited, and the only limit that XLA heeds
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    load = os.getloadavg()[0]
    rows = []
    for name in args.workloads:
        print(f"{name} ...", file=sys.stderr, flush=True)
        rows += compare(name, CASES[name], args.netc, args.threads)

    statuses = {entry.status for row in rows for entry in row.entries.values()}
    ratios = [row.ratio for row in rows if row.in_mean]
    known = [ratio for ratio in ratios if ratio]
    mean = statistics.geometric_mean(known) if known and known == ratios else None
    if args.json:
        report = {
            "threads": args.threads,
            "load_at_start": load,
            "workloads": {row.name: asdict(row) | {"ratio": row.ratio} for row in rows},
            "complete": statuses == {"ok"},
            "geometric_mean": mean,
        }
        print(json.dumps(report, indent=1))
    else:
        print(f"threads: {args.threads}, load average at the start: {load:.2f}")
        print_table(rows)
        caveat = "" if statuses == {"ok"} else " (incomplete)"
        print(f"geometric mean of netc ÷ fastest peer: {f'{mean:.3f}' if mean else '-'}{caveat}")
    return 1 if statuses & {"failed", "wrong"} else 3 if "missing" in statuses else 0


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(CASES))
    parser.add_argument("--netc", type=Path, metavar="PATH", help="the binary to check and time")
    parser.add_argument("--models", action="store_true", help="add gpt2 and resnet18")
    parser.add_argument("--threads", type=int, default=cores, metavar="N", help="default: all")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.workloads if name not in CASES]:
        parser.error(f"no workload {unknown[0]}; choose from {', '.join(CASES)}")
    if not 1 <= args.threads <= (cores or 1):
        parser.error(f"--threads must be from 1 to {cores}")
    if args.netc:
        if not (args.netc.is_file() and os.access(args.netc, os.X_OK)):
            parser.error(f"{args.netc} is not a program")
        args.netc = args.netc.absolute()
    if not args.workloads:
        args.workloads = [name for name, case in CASES.items() if args.models or not case.model]
    elif args.models:
        args.workloads += [name for name, case in CASES.items() if case.model]
    args.workloads = list(dict.fromkeys(args.workloads))
    return args


def compare(name: str, case: Case, netc: Path | None, threads: int) -> list[Row]:
    """Checks every contender's results, then times those that are right."""
    row = Row(name, in_mean=case.source is None)
    timers: dict[tuple[str, str], Timer] = {}
    cold_timers: dict[tuple[str, str], Timer] = {}
    agreed: list[np.ndarray] = []
    with ExitStack() as stack:
        CACHE.mkdir(parents=True, exist_ok=True)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
        try:
            files = prepare(name, case, scratch)
        except Failure as failure:
            row.entries = {peer: Entry("failed", str(failure)) for peer in case.peers}
            return [row]

        workers = {}  # all started before any is waited for, as importing and compiling is slow
        for peer in case.peers:
            entry = row.entries[peer] = Entry()
            if not installed(peer):
                entry.reject("missing", f"run setup-peers.sh {PEERS[peer][0]}")
                continue
            entry.scaled = case.reduced is not None and peer in case.reduced.peers
            command = peer_command(peer, name, case, files, entry.scaled, threads)
            environment = peer_environment(threads)
            workers[peer] = Worker(command, environment, scratch / peer)
            stack.callback(workers[peer].close)
            cold_timers[peer, "cold"] = partial(wall_ns, [*command, "--cold"], environment)

        for peer, worker in workers.items():
            entry = row.entries[peer]
            reduced = case.reduced if entry.scaled else None
            try:
                ways = worker.ways()
            except Failure as failure:
                entry.reject("failed", failure)
                continue
            for way, results in ways.items():
                if not reduced:
                    agreed = agreed or results
                if difference := differ(case, results, reduced.expected if reduced else agreed):
                    entry.reject("wrong", f"{way}: {difference}")
                timers[peer, way] = partial(worker.time, way, reduced.scale if reduced else 1)

        if netc:
            entry = row.entries["netc"] = Entry()
            try:
                results, timers["netc", "netc"], cold_timers["netc", "cold"] = start_netc(
                    netc, case, files, threads
                )
                if not agreed:
                    entry.reject("missing", "no peer to check it against")
                elif difference := differ(case, results, agreed, exact_dtypes=True):
                    entry.reject("wrong", difference)
            except Failure as failure:
                entry.reject("failed", failure)

        interleave(row, timers, MAX_ROUNDS)
        if not case.cold:
            return [row]
        entries = {who: Entry(entry.status, entry.detail) for who, entry in row.entries.items()}
        cold = Row(f"{name} cold", in_mean=False, entries=entries)
        interleave(cold, cold_timers, MIN_ROUNDS)
        return [row, cold]


def interleave(row: Row, timers: dict[tuple[str, str], Timer], most: int) -> None:
    """Gives every timer one turn in each round, so that drift affects them all alike."""
    turns, began = list(timers.items()), time.monotonic()
    for done in range(most):
        if done >= MIN_ROUNDS and time.monotonic() - began > ROUNDS_SECONDS:
            break
        for (who, way), timer in turns:
            entry = row.entries[who]
            try:
                if entry.status == "ok":
                    entry.rounds_ns.setdefault(way, []).append(timer())
            except Failure as failure:
                entry.reject("failed", failure)
        turns.reverse()
    for entry in row.entries.values():
        if entry.status == "ok":
            entry.median_ns = min(map(statistics.median, entry.rounds_ns.values()))


def differ(
    case: Case, got: list[np.ndarray], wanted: list[np.ndarray], exact_dtypes: bool = False
) -> str | None:
    if len(got) != len(case.results):
        return f"{len(got)} results, not {len(case.results)}"
    for name, a, b in zip(case.results, got, wanted):
        dtype = np.dtype(np.float32 if b.dtype.kind == "f" else np.int64)
        if a.shape != b.shape or (exact_dtypes and a.dtype != dtype):
            return f"{name} is {a.dtype}{list(a.shape)}, not {dtype}{list(b.shape)}"
        error = np.abs(a.astype(np.float64) - b).max()
        allowed = case.tolerance * np.abs(b).max() if dtype.kind == "f" else 0
        if not error <= allowed:
            return f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed"
    return None


def prepare(name: str, case: Case, scratch: Path) -> Files:
    """Writes the inputs afresh. They stay in the cache, for running netc on them by hand."""
    folder = CACHE / name
    folder.mkdir(exist_ok=True)

    def keep(file_name: str, content: bytes) -> Path:
        (scratch / file_name).write_bytes(content)
        return (scratch / file_name).replace(folder / file_name)

    inputs = keep("in.safetensors", safetensors(case.inputs(np.random.RandomState(case.seed))))
    reduced = inputs
    if case.reduced:
        reduced = keep("reduced.safetensors", safetensors(case.reduced.inputs))
    program = HERE / "workloads" / f"{name}.def"
    if case.source:
        program = keep("program.c2s", case.source().encode())
    weights = download(case.model, folder / "model.safetensors") if case.model else None
    return Files(program, inputs, reduced, weights, scratch)


def safetensors(arrays: Arrays) -> bytes:
    header, data = {}, b""
    for name, value in arrays.items():
        dtype = {"float32": "F32", "int64": "I64"}[value.dtype.name]
        offsets = [len(data), len(data) + value.nbytes]
        header[name] = {"dtype": dtype, "shape": value.shape, "data_offsets": offsets}
        data += value.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def download(model: str, link: Path) -> Path:
    if not link.exists():
        try:
            from huggingface_hub import hf_hub_download

            path = hf_hub_download(model, link.name)
        except Exception as error:
            raise Failure(f"cannot download {model}: {error}") from error
        link.unlink(missing_ok=True)
        link.symlink_to(path)
    return link


def interpreter(peer: str) -> Path:
    return PEERS_HOME / PEERS[peer][0] / "bin" / "python"


def installed(peer: str) -> bool:
    folder, package = PEERS[peer]
    found = (PEERS_HOME / folder).glob(f"lib/python*/site-packages/{package}")
    return interpreter(peer).exists() and any(found)


def peer_command(
    peer: str, name: str, case: Case, files: Files, reduced: bool, threads: int
) -> list:
    command = [interpreter(peer), "-B", HERE / "peers" / f"{peer}_peer.py", name]
    command += ["--inputs", files.reduced_inputs if reduced else files.inputs]
    command += ["--threads", str(threads), "--scratch", files.scratch / peer]
    command += ["--weights", files.weights] if files.weights else []
    return command + (["--source", files.program] if case.source else [])


def peer_environment(threads: int) -> dict[str, str]:
    unwanted = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        environment[f"{library}_NUM_THREADS"] = str(threads)
    # Keeps glibc from handing large buffers back, to fault them in again on the next call.
    environment["MALLOC_MMAP_THRESHOLD_"] = str(32 << 20)
    environment["MALLOC_TRIM_THRESHOLD_"] = str(1 << 30)
    return environment | {"JAX_PLATFORMS": "cpu"}


class Worker:
    """A peer's process. It is stopped between turns, as its idle threads would go on spinning."""

    def __init__(self, command: list, environment: dict[str, str], folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
                bufsize=0,
                process_group=0,  # if this script is killed, the system hangs up on the group
            )

    def ways(self) -> dict[str, list[np.ndarray]]:
        with self.turn():
            labels = json.loads(self.answer())
        return {way: list(np.load(self.folder / f"{way}.npz").values()) for way in labels}

    def time(self, way: str, scale: float) -> float:
        assert self.process.stdin
        with self.turn():
            self.process.stdin.write(f"{way}\n".encode())
            return scale * json.loads(self.answer())

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGCONT)
        try:
            yield
        except BrokenPipeError as error:
            raise Failure("its process is gone") from error
        finally:
            self.process.send_signal(signal.SIGSTOP)

    def answer(self) -> bytes:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)[0]:
            raise Failure(f"no answer in {TIMEOUT_SECONDS} s")
        if line := self.process.stdout.readline():
            return line
        raise Failure(exit_report(self.process.wait(), (self.folder / "log").read_bytes()))

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def start_netc(
    netc: Path, case: Case, files: Files, threads: int
) -> tuple[list[np.ndarray], Timer, Timer]:
    """netc's results, a timer for the workload, and one for a whole process."""
    options = ["--inputs", files.inputs, "--threads", str(threads)]
    options += ["--const", f"w={files.weights}"] if files.weights else []
    program, out = files.program, files.scratch / "out.npz"

    def bench(runs: int) -> float:
        printed = execute([netc, "bench", program, *options, "--json", "--runs", str(runs)])
        try:
            median = float(json.loads(printed)["median_ns"])
        except (ValueError, KeyError, TypeError):
            median = 0
        if not median > 0:
            raise Failure(f"bench printed no positive median_ns: {printed[:200]!r}")
        return median

    if case.source:
        program = files.scratch / "net.pb"
        timer = partial(wall_ns, [netc, "compile", files.program, "-o", program])
        timer()
    run = [netc, "run", program, *options, "-o", out]
    execute(run)
    try:
        with np.load(out) as saved:
            results = [saved[name] for name in case.results]
    except Exception as error:
        raise Failure(f"cannot read its results: {error}") from error
    if not case.source:
        timer = partial(bench, max(1, round(TURN_NS / bench(1))))
    return results, timer, partial(wall_ns, run)


def execute(command: list, environment: dict[str, str] | None = None) -> bytes:
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(error) from error
    if done.returncode:
        raise Failure(exit_report(done.returncode, done.stderr))
    return done.stdout


def wall_ns(command: list, environment: dict[str, str] | None = None) -> float:
    start = time.perf_counter_ns()
    execute(command, environment)
    return time.perf_counter_ns() - start


def exit_report(status: int, log: bytes) -> str:
    tail = log.decode(errors="replace").splitlines()[-8:]
    return "\n    ".join([f"exit status {status}", *tail])


def print_table(rows: list[Row]) -> None:
    columns = [*PEERS, "netc"]
    print(f"{'':12}" + "".join(f"{name:>11}" for name in columns) + "  netc ÷ fastest")
    for row in sorted(rows, key=lambda row: not row.in_mean):
        cells = "".join(f"{cell(row.entries.get(name)):>11}" for name in columns)
        ratio = f"{row.ratio:.3f}" if row.ratio else "-"
        print(f"{row.name + ('' if row.in_mean else ' *'):12}{cells}{ratio:>16}")
    if any(entry.scaled for row in rows for entry in row.entries.values()):
        print("~ scaled up from a smaller problem")
    if not all(row.in_mean for row in rows):
        print("* not in the mean")
    for row in rows:
        for name, entry in row.entries.items():
            if entry.status != "ok":
                print(f"{row.name}: {name} {entry.status}: {entry.detail}")


def cell(entry: Entry | None) -> str:
    if entry is None:
        return "-"
    if entry.median_ns is None:
        return entry.status
    value, units = entry.median_ns, ["ns", "µs", "ms", "s"]
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{'~' * entry.scaled}{f'{value:#.3g}'.rstrip('.')} {units[0]}"


if __name__ == "__main__":
    sys.exit(main())
