"""Shows that the models which netc exports give the expected values in ONNX Runtime.

    python scripts/onnx_agrees.py target/release/netc CASES [PROGRAMS ...]

It needs onnx, onnxruntime and numpy. `agreement.py` says what the cases are.
"""

import sys
import tempfile
from pathlib import Path

import onnx
import onnxruntime
from agreement import Case, Tensors, Verdict, arguments, compare, export, tally


def run_model(path: Path, inputs: Tensors) -> Tensors:
    """The results, under the names that `netc run` gives them."""
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    given = {name.replace(".", "/"): value for name, value in inputs.items()} | inputs
    feed = {}
    for port in onnx.load(path, load_external_data=False).graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        feed[port.name] = given[port.name].astype(dtype)
    results: Tensors = {}
    for port, value in zip(session.get_outputs(), session.run(None, feed)):
        stem = port.name.removesuffix("_out")
        name = stem if stem in feed else port.name
        if isinstance(value, list):
            head, slash, tail = name.partition("/")
            results |= {f"{head}/{at}{slash}{tail}": item for at, item in enumerate(value)}
        else:
            results[name] = value
    return results


def judge(netc: Path, case: Case) -> Verdict:
    with tempfile.TemporaryDirectory() as folder:
        if verdict := export(netc, case, Path(folder), "model.onnx"):
            return verdict
        try:
            compare(case, run_model(Path(folder, "model.onnx"), case.inputs))
        except Exception as error:  # Those of onnx and onnxruntime share no other base.
            return "wrong", f"{type(error).__name__}: {error}"
    return "agree", ""


def main() -> int:
    options = arguments(__doc__).parse_args()
    onnxruntime.set_default_logger_severity(4)
    return tally(options, judge, lambda case: bool(case.outputs) and case.failure is None)


if __name__ == "__main__":
    sys.exit(main())
