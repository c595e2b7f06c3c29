"""Shows that nets which netc compiles from Caffe2 script give the same values in Caffe2 itself.

Run it with a Python 3.7 that has torch==1.0.0, numpy, protobuf and future:

    python scripts/caffe2_agrees.py target/release/netc

It takes each `.c2s` program in the repository that has a line `# run: -i NAME=VALUE ...`.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace

ROOT = Path(__file__).resolve().parent.parent


def caffe2_values(net: Path, inputs: list[str], wanted: list[str]) -> dict[str, Any]:
    workspace.ResetWorkspace()
    for given in inputs:
        name, text = given.split("=")
        value = np.array(json.loads(text))
        narrow = {"f": np.float32, "i": np.int32}.get(value.dtype.kind, value.dtype)
        workspace.FeedBlob(name, value.astype(narrow))
    workspace.RunNetOnce(caffe2_pb2.NetDef.FromString(net.read_bytes()))
    return {name: workspace.FetchBlob(name) for name in wanted}


def agrees(netc: str, program: Path, arguments: list[str], net: Path) -> bool:
    subprocess.run([netc, "compile", str(program), "-o", str(net)], check=True)
    ours = json.loads(subprocess.check_output([netc, "run", str(net), "--json", *arguments]))
    theirs = caffe2_values(net, arguments[1::2], list(ours))
    return all(
        (value.dtype.name, list(value.shape)) == (ours[name]["dtype"], ours[name]["shape"])
        and np.allclose(value.ravel(), ours[name]["data"], rtol=1e-5, atol=1e-6)
        for name, value in theirs.items()
    )


def main() -> int:
    outcomes = []
    programs = [*ROOT.glob("examples/*.c2s"), *ROOT.glob("tests/programs/caffe2/*.c2s")]
    with tempfile.TemporaryDirectory() as folder:
        for program in sorted(programs):
            lines = program.read_text().splitlines()
            for run in (line.split()[2:] for line in lines if line.startswith("# run:")):
                outcomes.append(agrees(sys.argv[1], program, run, Path(folder, "net.pb")))
                print("agrees " if outcomes[-1] else "DIFFERS", program.relative_to(ROOT), *run)
    return 0 if outcomes and all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
