//! Programs, and the instructions that are left of them once they are optimised.

use crate::frontend::lower::def::Library;
use crate::frontend::specialize::{Mode, Output, specialize};
use crate::ir::optimize::optimize;
use crate::ir::{Block, Builder, Dim, Instr, Op, TensorType, Type};
use crate::kernels::Array;
use crate::net::signature::{Axis, Port, Size};
use crate::ops::value::Val;

/// The optimised body of `main`. A parameter whose name starts with `k_` is a float32 constant.
pub(crate) fn optimized(source: &str) -> (Builder, Block) {
    let (mut library, mut sources, mut reports) =
        (Library::default(), Default::default(), Vec::new());
    library.define(&mut sources, "main", source, &mut |_, _| Err(String::new()), &mut reports);
    let net = library.create_net("main", &Default::default(), &sources, &mut reports);
    let net = net.unwrap_or_else(|| panic!("{reports:?}"));
    let signature = net.signature().unwrap();

    let mut b = Builder::default();
    let n = b.symbol(Some("N"));
    let mut params = vec![n];
    let mut input = |port: &Port| {
        let annotation = port.annotation.as_ref().unwrap();
        let dim = |axis: &Axis| {
            if let Axis::Size(Size::Const(size)) = axis { Dim::Const(*size) } else { b.dim_of(n) }
        };
        let of = TensorType::new(annotation.dtype, annotation.axes.iter().map(dim));
        if port.name.starts_with("k_") {
            let twos =
                Array::from_vec(&of.exact_shape().unwrap(), vec![2f32; of.exact_len().unwrap()]);
            return (port.blob.clone(), Val::from(b.array(twos.unwrap())));
        }
        params.push(b.input(Type::Tensor(of)));
        (port.blob.clone(), Val::from(params[params.len() - 1]))
    };
    let inputs = signature.params.iter().map(&mut input).collect();
    let output = |port: &Port| Output {
        blob: port.blob.clone(),
        name: port.name.clone(),
        required: true,
        stays_weak: false,
    };
    let outputs: Vec<_> = signature.results.iter().map(output).collect();
    let mut made = specialize(&mut b, &net, inputs, &outputs, Mode::Run);
    assert!(made.reports.is_empty(), "{:?}", made.reports);
    (made.body.params, made.body.results) =
        (params, made.outputs.iter().flat_map(Val::values).collect());
    let body = optimize(&mut b, &made.body, &[]).unwrap();
    (b, body.into_block())
}

/// The instructions' names. `?` marks one that can fail, and a loop shows how much it carries.
pub(crate) fn outline(block: &Block) -> String {
    let spell = |instr: &Instr| {
        let detail = match &instr.op {
            Op::Loop => format!("{}", instr.outs.len() - 1),
            Op::Product(_, with) => {
                let flags = [with.prepared, with.scale, with.bias, with.addend, with.relu];
                let names =
                    ["+prepared", "+scale", "+bias", "+addend", "+relu"].into_iter().zip(flags);
                names.filter_map(|(name, is_set)| is_set.then_some(name)).collect()
            }
            _ => String::new(),
        };
        let blocks: String =
            instr.blocks.iter().map(|block| format!("{{{}}}", outline(block))).collect();
        format!("{}{detail}{}{blocks}", instr.op.name(), if instr.can_fail { "?" } else { "" })
    };
    block.instrs.iter().map(spell).collect::<Vec<_>>().join(" ")
}

/// Checks the outline of each case's statements, as the body of `head`.
pub(crate) fn check(head: &str, cases: &[(&str, &str)], finish: fn(&mut Builder, Block) -> Block) {
    let mismatch = |(statements, expected): &(&str, &str)| {
        let (mut b, body) = optimized(&format!("{head}\n {}", statements.replace('\n', "\n ")));
        let found = outline(&finish(&mut b, body));
        (found != *expected)
            .then(|| format!("{statements}\n  expected {expected}\n  found    {found}"))
    };
    let mismatches: Vec<_> = cases.iter().filter_map(mismatch).collect();
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn needless_work_goes_and_failures_stay() {
    let cases = [
        ("unused = exp(x)\nx = sin(x) + sin(x)", "Sin Add"),
        ("unused = x[i]", "Cast Index?"),
        ("for t in range(0): x = sin(x)", ""),
        ("y = x\nfor t in range(N): y = sin(y)", ""),
        ("while i > 0: i -= 2", "Gt Loop1{Sub Gt}"),
        ("y = x\nfor t in range(N):\n y = cos(y)\n x = sin(x)", "Loop1{Sin}"),
        // Invariants leave a loop, but not if they may fail and it may not run.
        ("for t in range(N): x = x + exp(v)", "Exp Loop1{Add}"),
        ("for t in range(5): x = x + sum(exp(rows), axis=0)", "Exp ReduceSum Loop1{Add}"),
        ("for t in range(N): x = x + sum(exp(rows), axis=0)", "Gt If{Exp ReduceSum Loop1{Add}}{}"),
        ("for t in range(N): x = x + v[i]", "Cast Loop1{Index? Add}"),
        ("for t in range(5): x = x + v[i]", "Cast Index? Loop1{Add}"),
        ("for t in range(5):\n print(t)\n x = x + v[i]", "Cast Loop1{Print Index? Add}"),
        ("for t in range(5):\n if x[0] > 0: x = x + exp(v)", "Loop1{Index Gt If{Exp Add}{}}"),
        // What is known of counters and conditions.
        ("for t in range(10): x[t] = v[9 - t]", "Loop1{Sub Index Update}"),
        ("for t in range(11): x[t] = 1", "Loop1{Update?}"),
        ("for t in range(N): x = x + rows[t]", "Loop1{Index Add}"),
        ("for t in range(10): x[i + t] = 1", "Loop1{Cast Add Cast Update?}"),
        ("for t in range(8): x[:3] += v[t : t + 3]", "Loop1{Add Index Update}"),
        ("if i > 0:\n if i > 0: x = sin(x)", "Gt If{Sin}{}"),
        ("for t in range(N):\n if x[0] > 0: break\n x = sin(x)", "Loop1{Index Gt If{}{Sin} Not}"),
    ];
    check(
        "def main(x: float32[10], v: float32[10], rows: float32[N, 10], i: int32) -> (x):",
        &cases,
        |_, body| body,
    );
}

#[test]
fn deep_loops_whose_sizes_vary_are_built_few_times() {
    let nest =
        (1..=12).map(|depth| format!("{:depth$}x = x[:4]\n{:depth$}for t in range(N):\n", "", ""));
    let source =
        format!("def main(x: float32[N]) -> (x):\n{}{:13}x = sin(x)", nest.collect::<String>(), "");
    assert_eq!(outline(&optimized(&source).1).matches("Loop").count(), 12);
}
