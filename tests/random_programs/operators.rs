//! Any operator with any operands and arguments gives a result or an error, wherever a net can go.

use std::time::Duration;

use fastrand::Rng;
use netc::{DType, Net, OperatorKind, Program, Tensor};

const CASES_FOR_A_SEED: u64 = 25;

const INTEGERS: &[i64] =
    &[0, 0, 1, 1, 1, 2, 2, 3, -1, -1, -2, 31, 33, 1 << 31, 1 << 40, i64::MAX, i64::MIN];
const STRINGS: &[&str] = &[
    "",
    "NHWC",
    "ij,jk",
    "...ii->i",
    "reflect",
    "right",
    "int64",
    ">9.2f",
    "float32[N, ...]",
    "x",
];
const SHAPES: &[&[usize]] =
    &[&[], &[1], &[2], &[2], &[0], &[2, 2], &[2, 2], &[2, 0], &[2, 1, 2], &[1, 2, 2, 2], &[1; 32]];

/// The operators that `netc::operators` does not list, with parameters as it would give them.
const GENERIC: &[(&str, &str)] = &[
    ("Unpack", "x"),
    ("Contains", "x, v"),
    ("GetField", "x, *, name"),
    ("SetField", "x, v, *, name"),
    ("Index", "x, at, at=0"),
    ("SetIndex", "x, v, at, at=0"),
    ("AddIndex", "x, v, at, at=0, *, subtract=0"),
    ("Append", "x, v"),
    ("Pop", "x"),
    ("Truth", "x, *, negate=0"),
    ("Raise", "x=0"),
    ("Print", "x, *, every_n=1, limit=0"),
];

#[test]
fn any_operator_gives_a_result_or_an_error() {
    let listed =
        netc::operators().into_iter().filter_map(|op| Some((op.name, op.parameters?, op.kind)));
    let generic = GENERIC.iter().map(|&(name, params)| (name, params, OperatorKind::Caffe2));
    let operators: Vec<_> = listed.chain(generic.cycle().take(4 * GENERIC.len())).collect();
    let (seeds, scratch) = (crate::generate::seeds(), tempfile::tempdir().unwrap());
    let (mut failures, mut results) = (Vec::new(), 0);
    let cases = seeds.start * CASES_FOR_A_SEED..seeds.end * CASES_FOR_A_SEED;
    for case in cases.clone() {
        let mut writer =
            Writer { rng: Rng::with_seed(case), ops: String::new(), blobs: 0, inputs: Vec::new() };
        let text = writer.net(operators[case as usize % operators.len()]);
        let try_it = || try_everywhere(&text, &writer.inputs, &scratch.path().join("net.onnx"));
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(try_it)) {
            Ok(has_result) => results += usize::from(has_result),
            Err(_) => {
                eprintln!("case {case}:\n{text}{:?}", writer.inputs);
                failures.push(case);
            }
        }
    }
    assert!(failures.is_empty(), "these cases failed: {failures:?}");
    assert!(10 * results >= cases.count(), "only {results} cases had a result");
}

#[test]
fn a_net_touches_no_file() {
    let scratch = tempfile::tempdir().unwrap();
    let (x, path) = (Tensor::from(vec![1f32]), scratch.path().join("file"));
    let place = format!("arg {{ name: 'db' s: {path:?} }} arg {{ name: 'absolute_path' i: 1 }}");
    for op in [
        "type: 'Print' input: 'x' arg { name: 'to_file' i: 1 }",
        "type: 'Save' input: 'x'",
        "type: 'Checkpoint' input: 'x'",
        "type: 'Load' output: 'x'",
        "type: 'CreateDB' output: 'reader'",
    ] {
        let text = format!("op {{ {op} {place} }} external_input: 'x' external_output: 'x'");
        let program = Program::new(&Net::from_text(&text).unwrap());
        let error =
            program.and_then(|program| program.session().run([("x", x.view())])).unwrap_err();
        assert!(error.to_string().contains("a net never reads or writes a file"), "{error}");
        assert!(!path.exists());
    }
}

/// Whether the net has a result.
fn try_everywhere(text: &str, inputs: &[(String, Tensor)], model: &std::path::Path) -> bool {
    let net = Net::from_text(text).unwrap();
    let types = |net: &Net, optimize| {
        let mut session = Program::builder(net).optimize(optimize).build().ok()?.session();
        session.set_printer(|_| {});
        session.set_memory_limit(Some(1 << 24));
        session.set_timeout(Some(Duration::from_secs(1)));
        let outputs =
            session.run(inputs.iter().map(|(name, tensor)| (&name[..], tensor.view()))).ok()?;
        Some(Vec::from_iter(
            outputs
                .into_vec()
                .iter()
                .map(|(_, it)| (it.dtype(), it.shape().iter().product::<usize>())),
        ))
    };
    let (plain, written) = (types(&net, false), net.optimized(inputs).ok());
    if let (Some(plain), Some(optimised)) = (&plain, types(&net, true)) {
        assert_eq!(*plain, optimised);
    }
    if let (Some(plain), Some(other)) = (&plain, written.and_then(|net| types(&net, false))) {
        // It gives an inner list of numbers as one tensor.
        let elements = |results: &[(_, usize)]| {
            Vec::from_iter(
                results.iter().flat_map(|&(dtype, count)| std::iter::repeat_n(dtype, count)),
            )
        };
        let is_nested = text.contains("tolist");
        assert!(
            *plain == other || is_nested && elements(plain) == elements(&other),
            "{plain:?} became {other:?}"
        );
    }
    drop((net.to_source(), net.save_onnx(model, inputs, &[])));
    plain.is_some()
}

struct Writer {
    rng: Rng,
    ops: String,
    blobs: usize,
    inputs: Vec<(String, Tensor)>,
}

impl Writer {
    fn net(&mut self, (name, params, kind): (&str, &str, OperatorKind)) -> String {
        let (operands, named) = params.split_once("*, ").unwrap_or((params, ""));
        let (mut inputs, mut arguments, mut keywords) = (Vec::new(), String::new(), Vec::new());
        for param in operands.split(", ").filter(|param| !param.is_empty()) {
            if self.rng.u8(..20) < if param.contains(['=', '*']) { 8 } else { 1 }
                && !inputs.is_empty()
            {
                break;
            }
            let is_data = inputs.is_empty() || param.len() <= 2 || kind == OperatorKind::Caffe2;
            inputs.push(if is_data && self.rng.u8(..4) > 0 {
                self.tensor()
            } else {
                self.value(2)
            });
        }
        for param in named.split(", ").filter(|param| !param.is_empty()) {
            let name = param.split('=').next().unwrap();
            match self.rng.u8(..if param.contains('=') { 18 } else { 6 }) {
                0 => {
                    inputs.push(self.value(1));
                    keywords.push(name);
                }
                1..6 => arguments += &self.argument(name),
                _ => {}
            }
        }
        if !keywords.is_empty() {
            arguments += &format!("arg {{ name: 'keywords' strings: {keywords:?} }}");
        }
        let outputs = match name {
            "Raise" | "Print" => 0,
            "Pop" | "Reshape" | "Concat" | "TopK" | "Split" | "Unpack" | "LSTMUnit"
            | "SoftmaxWithLoss" => 2,
            "LayerNorm" => 3,
            _ => 1,
        };
        let outputs = &["y", "y1", "y2"][..outputs];
        let mut op =
            format!("op {{ type: '{name}' input: {inputs:?} output: {outputs:?} {arguments} }}\n");
        if outputs.is_empty() {
            op += "op { type: 'Tuple' output: 'y' }\n";
        }
        let op = self.surround(op, inputs.first().map_or("y", String::as_str));
        let inputs: Vec<_> = self.inputs.iter().map(|(name, _)| name).collect();
        format!("{}{op}external_input: {inputs:?} external_output: 'y'\n", self.ops)
    }

    /// Perhaps puts `op`, which reads `x` and writes `y`, under a transform or into a loop.
    fn surround(&mut self, op: String, x: &str) -> String {
        let names =
            format!("arg {{ name: 'params' strings: '{x}' }} arg {{ name: 'result' s: 'y' }}");
        let body = |name: &str| format!("arg {{ name: '{name}' n {{ {op} }} }}");
        match self.rng.u8(..8) {
            0 => format!(
                "op {{ type: 'Jacobian' input: '{x}' output: ['_', 'y'] {names} {} }}\n",
                body("body")
            ),
            1 => {
                let (batch, axis) =
                    (self.op("List", &[x.into(), x.into()], ""), self.literal("int", "i: 0"));
                let inputs = [self.op("stack", &[batch], ""), axis.clone(), axis];
                format!(
                    "op {{ type: 'Vmap' input: {inputs:?} output: 'y' {names} {} }}\n",
                    body("body")
                )
            }
            2 => format!(
                "op {{ type: 'For' input: '{}' output: '{x}' {} }}\n",
                self.value(2),
                body("loop_net")
            ),
            _ => op,
        }
    }

    fn op(&mut self, name: &str, inputs: &[String], arguments: &str) -> String {
        self.blobs += 1;
        let blob = format!("b{}", self.blobs);
        self.ops +=
            &format!("op {{ type: '{name}' input: {inputs:?} output: '{blob}' {arguments} }}\n");
        blob
    }

    fn literal(&mut self, kind: &str, value: &str) -> String {
        self.op("Literal", &[], &format!("arg {{ name: '{kind}' {value} }}"))
    }

    fn integer(&mut self) -> i64 {
        *self.rng.choice(INTEGERS).unwrap()
    }

    fn argument(&mut self, name: &str) -> String {
        let value = match self.rng.u8(..10) {
            0 => format!("s: {:?}", self.rng.choice(STRINGS).unwrap()),
            1 => format!("f: {}", self.rng.choice(["0.5", "nan", "-inf", "1e30"]).unwrap()),
            2..4 => {
                format!("ints: {:?}", Vec::from_iter((0..self.rng.u8(..5)).map(|_| self.integer())))
            }
            _ => format!("i: {}", self.integer()),
        };
        format!("arg {{ name: '{name}' {value} }} ")
    }

    /// An input or a constant, often of the same shape as the last input.
    fn tensor(&mut self) -> String {
        let shape = match self.inputs.last() {
            Some((_, last)) if self.rng.bool() => last.shape().to_vec(),
            _ => self.rng.choice(SHAPES).unwrap().to_vec(),
        };
        let numbers = Vec::from_iter((0..shape.iter().product::<usize>()).map(|_| self.integer()));
        let tensor = match self.rng.u8(..10) {
            0 => {
                let arguments = format!(
                    "arg {{ name: 'shape' ints: {shape:?} }} arg {{ name: 'values' ints: {numbers:?} }}"
                );
                let fill = self.rng.choice(["GivenTensorFill", "GivenTensorInt64Fill"]).unwrap();
                return self.op(fill, &[], &arguments);
            }
            1 => Tensor::new(&shape, numbers.iter().map(|&n| n > 0).collect()),
            2..4 => Tensor::new(&shape, numbers),
            4..7 => {
                let last = self.inputs.last().map(|it| it.1.dtype()).filter(|_| self.rng.bool());
                let dtype = last.or(self.rng.choice(DType::ALL)).unwrap();
                Ok(crate::dtypes::tensor(dtype, &shape, &mut || self.integer().into()))
            }
            _ => Tensor::new(&shape, numbers.iter().map(|&n| n as f32).collect()),
        };
        self.inputs.push((format!("x{}", self.inputs.len()), tensor.unwrap()));
        self.inputs[self.inputs.len() - 1].0.clone()
    }

    /// Anything that a blob can hold, with up to `depth` levels.
    fn value(&mut self, depth: u8) -> String {
        let values =
            |this: &mut Self, count| Vec::from_iter((0..count).map(|_| this.value(depth - 1)));
        let count = self.rng.u8(..4);
        let (name, inputs, arguments) = match self.rng.u8(..if depth == 0 { 13 } else { 24 }) {
            0..7 => {
                let value = format!("i: {}", self.integer());
                return self.literal("int", &value);
            }
            7..9 => return self.tensor(),
            9 => {
                return self
                    .literal(["none", "none", "ellipsis", "bool"][usize::from(count)], "i: 1");
            }
            10 => {
                let value = format!("s: {:?}", self.rng.choice(STRINGS).unwrap());
                return self.literal("string", &value);
            }
            11 => {
                let value = format!("s: '{}'", self.rng.choice(DType::ALL).unwrap());
                return self.literal("dtype", &value);
            }
            12 => ("size", vec![self.tensor()], ""),
            13..16 => ("Tuple", values(self, count), ""),
            16..18 => ("List", values(self, count), ""),
            18 => ("slice", values(self, 3), ""),
            19 => (
                ["range", "unroll", "reversed", "enumerate"][usize::from(count)],
                values(self, 1),
                "",
            ),
            20 => (
                "SetField",
                vec![self.op("Module", &[], ""), self.value(depth - 1)],
                "arg { name: 'name' s: 'x' }",
            ),
            // A list whose length only a run knows.
            21 => {
                let (list, item, trips) =
                    (self.op("List", &[], ""), self.value(depth - 1), self.tensor());
                let append =
                    format!("op {{ type: 'Append' input: ['{list}', '{item}'] output: '{list}' }}");
                self.ops += &format!(
                    "op {{ type: 'For' input: '{trips}' output: '_' arg {{ name: 'loop_net' n {{ {append} }} }} }}\n"
                );
                return list;
            }
            // What two paths leave, by the rules of Caffe2 or of the language.
            unify => {
                let ([one, other], tested) =
                    ([(); 2].map(|()| self.value(depth - 1)), self.tensor());
                let condition = self.op("any", &[tested], "");
                let copy = format!(
                    "arg {{ name: 'then_net' n {{ op {{ type: 'Copy' input: '{other}' output: '{one}' }} }} }}"
                );
                self.ops += &format!(
                    "op {{ type: 'If' input: '{condition}' {copy} arg {{ name: 'unify' i: {} }} }}\n",
                    unify % 2
                );
                return one;
            }
        };
        self.op(name, &inputs, arguments)
    }
}
