//! Files that are past a limit. The benchmark `growth` measures what refusing them costs.

use std::io::{Cursor, Write};
use std::path::Path;

use netc::{CompilationUnit, Error, Net, Program, Tensor, load_tensors};

const MANY: usize = 100_000;

/// The name of a file, words of its refusal, and its contents.
pub type Hostile = (&'static str, &'static str, fn() -> Vec<u8>);

pub const QUICK: &[Hostile] = &[
    ("brackets.def", "limit of 5000", || returning(&nested("[", "x", "]"))),
    ("brackets.c2s", "limit of 5000", || script(&nested("(", "x", ")"))),
    ("unclosed.def", "limit of 5000", || returning(&"(".repeat(MANY))),
    ("sum.def", "limit of 5000", || returning(&nested("", "x", " + x"))),
    ("sum.c2s", "limit of 5000", || script(&nested("", "x", " + x"))),
    ("signs.def", "limit of 5000", || returning(&nested("-", "x", ""))),
    ("blocks.def", "limit of 200", || {
        main(&(lines(1000, |i| format!("{:i$}if x:", "")) + &" ".repeat(1000) + "pass"))
    }),
    ("doubling.c2s", "limit of 2000000 operators", || {
        let call = |i| format!("def f{}(x) -> (y):\n  y = f{i}(f{i}(x))", i + 1);
        let functions = format!("def f0(x) -> (y):\n  y = Relu(x)\n{}", lines(40, call));
        [functions.into(), script("f40(x)")].concat()
    }),
    ("unrolled.def", "limit of 2000000 operators", || {
        main("for i in unroll(1000000000):\n    x = sin(x)\nreturn x")
    }),
    ("template.def", "itself", || {
        [b"template again(y):\n    again(y)\n".into(), main("again(x)\nreturn x")].concat()
    }),
    ("cycle.def", "import cycle", || [b"import cycle\n".into(), returning("x")].concat()),
    ("long.def", "limit of 64 MiB", || vec![b'#'; 65 << 20]),
    ("names.def", "aac", || main(&format!("{0}b = x\nreturn {0}c", "a".repeat(MANY)))),
    ("huge.def", "limit", || returning("zeros([100000, 100000, 100000])")),
    ("overflow.def", "limit", || returning("zeros([4294967296, 4294967296, 4294967296])")),
    ("rank.def", "limit of 32", || returning(&format!("zeros({:?})", [1; 33]))),
    ("deep.pb", "limit of 1000 levels", deep_binary_net),
    ("deep.pbtxt", "limit of 1000 levels", || b"op { arg { n {".repeat(MANY)),
    ("deep.json", "limit of 1000 levels", || br#"{"op": [{"arg": [{"n": "#.repeat(MANY)),
    ("lying.npy", "takes 40000000000 bytes, but there are 0", || npy(MANY * MANY)),
    ("lying.safetensors", "its tensors take 40000000000 bytes", || {
        let header =
            br#"{"x":{"dtype":"F32","shape":[10000000000],"data_offsets":[0,40000000000]}}"#;
        [&(header.len() as u64).to_le_bytes()[..], header].concat()
    }),
    ("inflating.npz", "past the limit", || npz(1_000_000_000)),
    ("understated.npz", "larger than its declared", || npz(1000)),
];

/// Too slow to refuse, or to make, without optimisation.
pub const SLOW: &[Hostile] = &[
    ("doubling.def", "limit of 2000000 operators", || doubling("f#(f#(x))")),
    ("gradients.def", "limit", || doubling("grad(f#)(x)")),
    ("templates.def", "limit", || {
        let uses = |i| format!("template t{}(y):\n    t{i}(y)\n    t{i}(y)", i + 1);
        let templates = format!("template t0(y):\n    y = sin(y)\n{}", lines(40, uses));
        [templates.into(), main("t40(x)\nreturn x")].concat()
    }),
    ("derivative.def", "limit of 2000000 operators", || {
        let nest = format!("{}lambda x: sin(x) * exp(x){}", "grad(".repeat(24), ")".repeat(24));
        returning(&format!("{nest}(x)"))
    }),
    ("chain.def", "limit of 1000000 operators", || gradient_of_chain(450_000)),
    ("shorter_chain.def", "limit of 2000000 operators", || gradient_of_chain(166_000)),
    ("tuples.def", "limit", || main(&format!("{}return x", "x = (x, x)\n".repeat(60)))),
    ("strings.def", "limit", || {
        main(&format!("s = 'ab'\n{}print(s)\nreturn x", "s = f'{s}{s}'\n".repeat(60)))
    }),
    ("lines.def", "limit", || main(&format!("{}return x", "x = x + 1\n".repeat(30 * MANY)))),
    ("operators.pb", "limit of 10000000", || b"\x12\x00".repeat(300 * MANY)),
    ("operators.pbtxt", "limit of 10000000", || b"op{}".repeat(300 * MANY)),
];

/// Does with the file what its extension calls for, up to running it.
pub fn attempt(path: &Path) -> Result<(), Error> {
    let net = match path.extension().unwrap().to_str().unwrap() {
        "def" | "c2s" => {
            let mut unit = CompilationUnit::new();
            unit.define_file(path)?;
            unit.create_net("main")?
        }
        "pb" | "pbtxt" | "json" => Net::load(path)?,
        _ => return load_tensors(path).map(drop),
    };
    Program::new(&net)?.session().run([("x", Tensor::scalar(1f32).view())]).map(drop)
}

pub fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

fn nested(before: &str, inmost: &str, after: &str) -> String {
    before.repeat(MANY) + inmost + &after.repeat(MANY)
}

fn main(body: &str) -> Vec<u8> {
    format!("def main(x):\n    {}\n", body.replace('\n', "\n    ")).into()
}

fn returning(expression: &str) -> Vec<u8> {
    main(&format!("return {expression}"))
}

fn script(expression: &str) -> Vec<u8> {
    format!("def main(x) -> (y):\n  y = {expression}\n").into()
}

/// Forty functions, of which each returns `expression` of the one before it, `f#`.
fn doubling(expression: &str) -> Vec<u8> {
    let function = |i: usize| {
        format!("def f{}(x):\n    return {}", i + 1, expression.replace('#', &i.to_string()))
    };
    let functions = format!("def f0(x):\n    return sin(x) * exp(x)\n{}", lines(40, function));
    [functions.into(), returning("f40(x)")].concat()
}

fn gradient_of_chain(links: usize) -> Vec<u8> {
    let f =
        format!("def f(x):\n    for i in unroll({links}):\n        x = sin(x) * x\n    return x\n");
    [f.into(), returning("grad(f)(x)")].concat()
}

/// Arguments and nets within each other, written from the inside out.
fn deep_binary_net() -> Vec<u8> {
    let mut reversed = Vec::new();
    for key in [0x42, 0x32].repeat(MANY) {
        let mut head = vec![key];
        prost::encode_length_delimiter(reversed.len(), &mut head).unwrap();
        reversed.extend(head.iter().rev());
    }
    reversed.into_iter().rev().collect()
}

/// The header of so many floats.
fn npy(count: usize) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({count},)}}\n");
    [&b"\x93NUMPY\x01\x00"[..], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat()
}

/// An archive whose entry claims to be so many floats, whatever it holds.
fn npz(count: usize) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file("x.npy", zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(&[npy(count), vec![0; 1 << 20]].concat()).unwrap();
    let mut bytes = archive.finish().unwrap().into_inner();
    let directory = bytes.windows(4).rposition(|it| it == b"PK\x01\x02").unwrap();
    for size in [22, directory + 24] {
        bytes[size..][..4].copy_from_slice(&((npy(count).len() + 4 * count) as u32).to_le_bytes());
    }
    bytes
}
