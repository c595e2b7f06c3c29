//! The text of C source, and what cannot be written so. `scripts/c_agrees.py` and
//! `scripts/test-c-source` build it and run it.

#[path = "common/bless.rs"]
mod bless;

use std::fs;
use std::path::Path;

use netc::{CompilationUnit, Net, Tensor};

type Named = [(String, Tensor)];

fn net(file: &str, source: &str) -> Net {
    let mut unit = CompilationUnit::new();
    unit.define(file, source).unwrap();
    unit.create_net("main").unwrap()
}

/// The source and the header.
fn written(net: &Net, stem: &str, samples: &Named, constants: &Named) -> [String; 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("{stem}.c"));
    net.save_c(&path, samples, constants).unwrap();
    [path.clone(), path.with_extension("h")].map(|path| fs::read_to_string(path).unwrap())
}

fn header(source: &str) -> String {
    let [_, header] = written(&net("p.def", source), "f", &[], &[]);
    header
}

fn refusal(source: &str, file: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let error = net("p.def", source).save_c(folder.path().join(file), &[], &[]).unwrap_err();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    error.to_string()
}

fn ones(name: &str, shape: &[usize]) -> (String, Tensor) {
    (name.into(), Tensor::new(shape, vec![1f32; shape.iter().product()]).unwrap())
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

#[test]
fn a_program_gives_the_expected_text() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c_source");
    let net = net("smooth.def", &fs::read_to_string(folder.join("smooth.def")).unwrap());
    for (text, name) in written(&net, "smooth", &[], &[]).iter().zip(["c", "h"]) {
        let path = folder.join(format!("smooth.{name}.out"));
        if bless::blessing() {
            fs::write(&path, text).unwrap();
        }
        assert_eq!(*text, fs::read_to_string(path).unwrap());
    }
}

#[test]
fn dimensions_come_first_and_then_inputs_results_and_the_context() {
    let text = header(
        "def main(k: int32, a: float64[N, 2 * M], b: uint8[M, P]) -> (a, d, odd):\n    \
         d = b[1:]\n    odd = b[b > 3]\n    a = a * k",
    );
    assert_has(
        &text,
        "int f(int64_t N, int64_t M, int64_t P, int32_t k, const double *a, const uint8_t *b, \
         double *a_out, uint8_t *d, f_context *context);",
    );
    assert_has(&text, "d: uint8[max(M - 1, 0), P]");
    assert_has(&text, "struct { const uint8_t *data; int64_t shape[1]; } odd;");
    assert_has(&text, "Only a run can tell");
}

#[test]
fn samples_name_their_axes_and_constants_become_tables() {
    let net = net("p.def", "def main(x, w) -> (y):\n    y = x @ w");
    let [source, header] = written(&net, "my-layer", &[ones("x", &[20, 3])], &[ones("w", &[3, 9])]);
    assert_has(&header, "int my_layer(int64_t x_0, int64_t x_1, const float *x, float *y, my_");
    assert_has(&source, "#include \"my-layer.h\"");
    assert_eq!(source.matches("static const float netc_table1[27] = {").count(), 1);
    assert_has(&source, "if (x_0 == 20 && x_1 == 3)\n        return my_layer_as_samples(");
    assert_has(&source, "if (x_1 == 3)\n        return my_layer_like_samples(");
}

#[test]
fn the_header_gives_the_size_of_a_buffer() {
    let text = header("def main(a: float32[N, N], unused: int64[M]):\n    return sum(a @ a @ a)");
    assert_has(&text, "#define F_BUFFER_SIZE(N) ");
    assert_has(&text, "2 * F_BLOCK(4 * (N) * (N))");
}

#[test]
fn globals_are_members_of_the_context() {
    let text = header(
        "def main(by: int32):\n    global total = 0\n    global recent = zeros([2, 3])\n    \
         total += by\n    recent = recent + 1\n    return total",
    );
    for member in ["int32_t total;", "double recent[6];", "bool has_globals;"] {
        assert_has(&text, member);
    }
}

#[test]
fn names_and_strings_stay_text() {
    let source = "def main(double: float32, context: float32, NAN: float32, θ: float32, expf: float32) -> (auto):\n    \
        assert θ > 0, \"*/ \\\" \\\\ ??/ é\\n$model\"  # */ /* \\\n    \
        auto = exp(double) + context + NAN + expf";
    let [source, header] = written(&net("a*/b.def", source), "f", &[], &[]);
    assert_has(
        &header,
        "(float double_, float context_2, float NAN_, float u03b8, float expf_, float *auto_, f_",
    );
    assert_has(&source, r#""a*/b.def:2: assertion failed: */ \" \\ ?\?/ \303\251\n$model","#);
    let comment = source.lines().find(|line| line.contains("/* a* /b.def:2")).unwrap();
    assert_eq!((comment.matches("/*").count(), comment.matches("*/").count()), (1, 1));
    assert!(!comment.contains('\\') && !comment.contains("??"), "{comment}");
}

#[test]
fn what_c_cannot_have_is_refused() {
    let fine = "def main(x: float32):\n    return x";
    assert_has(&refusal(fine, "main.c"), "the function cannot be called `main`");
    assert_has(&refusal(fine, "sinf.c"), "the function cannot be called `sinf`");
    assert_has(&refusal(fine, "a'b.c"), "cannot include a header that has '\\''");
    assert_has(&refusal(fine, "f.h"), "its header would be the same file");
    assert_has(&refusal("def main(x):\n    return x", "f.c"), "dtype and rank of `x`");
    let grows =
        "def main(x: float32):\n    global all = []\n    all.append(x)\n    return len(all)";
    assert_has(&refusal(grows, "f.c"), "cannot keep the global `all` in C");
    let pools =
        refusal("def main(x: float32[1, 1, 4, 4]):\n    return MaxPool(x, kernel=2)", "f.c");
    assert_has(&pools, "cannot write `Pool` in C");
    assert_has(&pools, "p.def:2:12");
}

#[test]
fn neither_file_is_written_unless_both_can_be() {
    let folder = tempfile::tempdir().unwrap();
    let (source, header) = (folder.path().join("f.c"), folder.path().join("f.h"));
    fs::create_dir(&source).unwrap();
    fs::write(&header, "old").unwrap();
    assert!(net("p.def", "def main(x: float32):\n    return x").save_c(source, &[], &[]).is_err());
    assert_eq!(fs::read_to_string(header).unwrap(), "old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_result_has_the_type_that_the_samples_and_the_other_results_imply() {
    let squeezed = net("p.py", "def main(x):\n    return x.squeeze()");
    let [_, header] = written(&squeezed, "f", &[ones("x", &[1, 3])], &[]);
    assert_has(&header, "out: float32[3]");

    let powers = net("p.py", "def main(n):\n    big = 3 ** int(n)\n    return big, big % 10");
    let [_, header] = written(&powers, "f", &[("n".into(), Tensor::scalar(2i64))], &[]);
    assert_has(&header, "int64_t *out0, int64_t *out1");
}

#[test]
fn a_sample_with_no_dtype_keeps_64_bits() {
    let net = net("p.py", "def main(k, x):\n    return k * x");
    let program = netc::Program::new(&net).unwrap();
    let samples = [("k", Tensor::scalar(3i64)), ("x", Tensor::scalar(0.5f64))]
        .map(|(name, value)| (name.into(), program.literal(name, value).unwrap()));
    assert_has(&written(&net, "f", &samples, &[])[1], "(int64_t k, double x, double *out,");
}
