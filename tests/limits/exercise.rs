//! All that a service might do with a stranger's bytes. The fuzz targets call these functions too.
//!
//! Any error is fine. A panic is a fault, and so are two paths that should agree and do not.

use std::time::Duration;

use netc::{CompilationUnit, Dialect, Error, Net, Program, Tensor};

type Tensors = Vec<(String, Tensor)>;

pub fn def(bytes: &[u8]) {
    source(bytes, Dialect::Def);
}

pub fn c2s(bytes: &[u8]) {
    source(bytes, Dialect::C2s);
}

fn source(bytes: &[u8], dialect: Dialect) {
    let mut unit = CompilationUnit::new();
    unit.add_import("library", "def twice(x):\n    return 2 * x\n");
    let net = unit.define_as("fuzz", &String::from_utf8_lossy(bytes), dialect).and_then(|()| {
        let entry = unit.default_entry().unwrap_or_default().to_owned();
        unit.create_net(&entry)
    });
    unit.warnings().iter().for_each(|warning| drop(warning.to_json()));
    if let Some(net) = shown(net) {
        drop(unit.expanded());
        use_net(&Net::from_bytes(&net.to_bytes().unwrap()).expect("a compiled net loads"));
    }
}

/// A net in any of the three encodings.
pub fn net(bytes: &[u8]) {
    let loaded = match str::from_utf8(bytes) {
        Ok(text) if text.starts_with('{') => Net::from_json(text),
        Ok(text) if text.starts_with(char::is_alphabetic) => Net::from_text(text),
        _ => Net::from_bytes(bytes),
    };
    let Some(net) = shown(loaded) else { return };
    let text = net.to_text();
    let copies = [Net::from_text(&text), Net::from_json(&net.to_json())];
    for copy in copies.into_iter().filter(|_| !net.name().is_empty()) {
        assert_eq!(copy.expect("a saved net loads").to_text(), text);
    }
    use_net(&net);
}

fn use_net(net: &Net) {
    drop(net.to_source());
    let Some(program) = shown(Program::new(net)) else { return };
    let inputs = inputs_for(&program);
    let plain = run(&Program::builder(net).optimize(false).build().unwrap(), &inputs);
    assert_agree(&plain, &run(&program, &inputs));
    if let Some(optimized) = shown(net.optimized(&inputs)) {
        Net::from_bytes(&optimized.to_bytes().unwrap()).expect("an optimised net loads");
        let program = Program::new(&optimized).expect("an optimised net is valid");
        if plain.is_ok() {
            assert_agree(&plain, &run(&program, &inputs));
        }
    }
    shown(net.save_onnx(tempfile::tempdir().unwrap().path().join("a.onnx"), &inputs, &[]));
}

fn run(program: &Program, inputs: &Tensors) -> Result<Tensors, String> {
    let mut session = program.session();
    session.set_threads(1);
    session.set_timeout(Some(Duration::from_millis(100)));
    session.set_memory_limit(Some(16 << 20));
    let outputs = session.run(inputs.iter().map(|(name, tensor)| (name.as_str(), tensor.view())));
    outputs.map(netc::Outputs::into_vec).map_err(|error| error.to_string())
}

/// Inputs of the annotated types, with 3 for each size that is left open.
fn inputs_for(program: &Program) -> Tensors {
    let (signature, mut rng) = (program.signature(), fastrand::Rng::with_seed(0));
    let input = |name: &str| {
        let stated = |before| signature.split_once(&format!("{before}{name}: "));
        let stated = stated('(').or(stated(' ')).map_or("float32[3]", |(_, rest)| rest);
        let (dtype, rest) = stated.split_at(stated.find(['[', ',', ')']).unwrap_or(0));
        let axes = rest.strip_prefix('[').and_then(|rest| Some(rest.split_once(']')?.0));
        let sizes = axes.unwrap_or("").split_terminator(',');
        let shape = Vec::from_iter(sizes.map(|size| size.trim().parse().unwrap_or(3usize)));
        let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size));
        let values = (0..count.filter(|&count| count < 1 << 14)?).map(|_| rng.u8(..8));
        let tensor = match dtype {
            "bool" => Tensor::new(&shape, values.map(|it| it < 4).collect()),
            "int32" => Tensor::new(&shape, values.map(|it| i32::from(it % 3)).collect()),
            "int64" => Tensor::new(&shape, values.map(|it| i64::from(it % 3)).collect()),
            "float64" => {
                Tensor::new(&shape, values.map(|it| f64::from(it) / 4.0 - 0.375).collect())
            }
            _ => Tensor::new(&shape, values.map(|it| f32::from(it) / 4.0 - 0.375).collect()),
        };
        Some((name.to_owned(), tensor.ok()?))
    };
    program.input_names().filter_map(input).collect()
}

/// Floats need only be near, since the paths round differently.
fn assert_agree(plain: &Result<Tensors, String>, other: &Result<Tensors, String>) {
    let (plain, other) = match (plain, other) {
        (Ok(plain), Ok(other)) => (plain, other),
        (Err(_), Err(_)) => return,
        (Err(error), _) | (_, Err(error)) => {
            return assert!(error.contains("limit"), "only one path fails: {error}");
        }
    };
    let floats = |tensor: &Tensor| {
        let narrow = tensor.as_slice::<f32>().map(|all| all.iter().map(|&it| it.into()).collect());
        narrow.or(tensor.as_slice::<f64>().map(<[f64]>::to_vec))
    };
    assert_eq!(plain.len(), other.len());
    for ((name, a), (_, b)) in plain.iter().zip(other) {
        let is_near = |(a, b): (Vec<f64>, Vec<f64>)| {
            let scale = a.iter().chain(&b).fold(1.0, |most, it| it.abs().max(most));
            !a.iter().zip(&b).any(|(a, b)| (a - b).abs() > 0.01 * scale)
        };
        let agree = (a.dtype(), a.shape()) == (b.dtype(), b.shape())
            && floats(a).zip(floats(b)).map_or(a == b, is_near);
        assert!(agree, "`{name}` is {a:?} on the plain path, but {b:?} on another");
    }
}

/// A tensor file, which is tried as each kind.
pub fn tensors(bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    for extension in ["npy", "npz", "safetensors", "json", "csv"] {
        let path = folder.path().join("a").with_extension(extension);
        std::fs::write(&path, bytes).unwrap();
        let Some(tensors) = shown(netc::load_tensors(&path)) else { continue };
        let texts = |tensors: &Tensors| {
            let mut texts = Vec::from_iter(tensors.iter().map(|entry| format!("{entry:?}")));
            texts.sort();
            texts
        };
        let before = texts(&tensors);
        // A table does not state its dtype.
        if shown(netc::save_tensors(&path, &tensors)).is_some() && extension != "csv" {
            assert_eq!(texts(&netc::load_tensors(&path).expect("a saved file loads")), before);
        }
    }
}

/// The value, or nothing once the error has been rendered.
fn shown<T>(result: Result<T, Error>) -> Option<T> {
    let render = |error: Error| error.reports().iter().for_each(|report| drop(report.to_json()));
    result.map_err(render).ok()
}
