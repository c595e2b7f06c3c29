//! Nets through each encoding and back, and files that are not nets.

use prost::Message as _;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor, Value};

use super::wire::Message;
use super::*;
use crate::diagnostic::{Call, Origin};
use crate::kernels::{Array, DType};
use crate::net::proto::{Argument, DataType, OperatorDef, TensorProto};
use crate::net::signature::{Port, Signature};
use crate::net::{encode_origin, tensor_proto};
use crate::tensor::numbers;

fn operator(kind: &str, arg: Vec<Argument>) -> OperatorDef {
    OperatorDef { r#type: Some(kind.into()), arg, ..OperatorDef::default() }
}

fn compiled() -> Net {
    let mut sources = SourceMap::default();
    let file = sources.add_file("dir/\"é\".def", "\u{feff}def f(x):\r\n\treturn '{#' \\ x\n");
    let span = Span { file, start: 3, end: 6 };
    let twin = Span { file: sources.add_expansion(file, span), ..span };
    let (callee, prefix, arguments) = ("g".into(), "g0/".into(), vec![("x".into(), twin)]);
    let call = sources.add_call(Call { site: span.into(), callee, prefix, arguments });
    let hard = f32::from_bits(0x15ae_43fd); // Its shortest digits round wrongly through float64.
    let floats = [f32::NAN, f32::INFINITY, -f32::INFINITY, -0.0, f32::MAX, f32::MIN, 1e-45, hard];
    let doubles = Array::from_vec(&[4], vec![f64::NAN, -0.0, f64::MAX, 0.1]).unwrap();
    let arg = vec![
        Argument::floats("floats", floats),
        Argument::ints("ints", [i64::MIN, i64::MAX]),
        Argument::float("f", 0.0),
        Argument::int("i", 0),
        Argument::string("empty", ""),
        Argument { s: Some((0..=255).collect()), ..Argument::default() },
        Argument::net("body", NetDef::default()),
        Argument::tensor("t", tensor_proto::from_array(&doubles)),
    ];
    let debug_info = Some(encode_origin(Origin { span: twin, call: Some(call) }));
    let op = vec![OperatorDef { debug_info, ..operator("Fill", arg) }, operator("Relu", vec![])];
    let port = |annotation: Option<&str>, optional| Port {
        name: "m/w".into(),
        blob: "w".into(),
        annotation: annotation.map(|text| text.parse().unwrap()),
        optional,
    };
    let params = vec![port(Some("float32[..., 3 * D]"), false), port(None, true)];
    let signature = Signature {
        globals: params.clone(),
        params,
        results: vec![],
        checked: true,
        is_python: false,
    };
    Net::assemble(NetDef { name: Some("f".into()), op, ..NetDef::default() }, signature, sources)
}

fn refusal(name: &str, bytes: &[u8]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    Net::load(folder.path().join(name)).unwrap_err().to_string()
}

#[test]
fn each_encoding_keeps_every_bit() {
    let (net, folder) = (compiled(), tempfile::tempdir().unwrap());
    for name in ["a.pb", "a.pbtxt", "a.JSON"] {
        net.save(folder.path().join(name)).unwrap();
        let back = Net::load(folder.path().join(name)).unwrap();
        assert_eq!(back.to_bytes().unwrap(), net.to_bytes().unwrap(), "{name}");
        assert_eq!(
            (back.signature(), back.sources()),
            (net.signature(), &net.public_sources(&[]).into())
        );
        assert_eq!(&*back.sources().files[0].name, "\"é\".def");
        let origins = back.def().op.iter().map(|op| back.origin(op).map(encode_origin));
        assert!(origins.eq([Some("@1:3:6:0".into()), None]));
    }
    assert!(net.save(folder.path().join("a.txt")).is_err());
}

/// A message with each field of its schema set.
fn filled(descriptor: MessageDescriptor, depth: usize) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor.clone());
    for field in descriptor.fields() {
        let value = match field.kind() {
            Kind::Message(_) if depth == 0 => continue,
            Kind::Message(inner) => Value::Message(filled(inner, depth - 1)),
            Kind::Enum(kind) => Value::EnumNumber(kind.values().last().unwrap().number()),
            Kind::String => Value::String(field.name().into()),
            kind => Value::default_value(&kind),
        };
        message.set_field(&field, if field.is_list() { Value::List(vec![value]) } else { value });
    }
    message
}

#[test]
fn a_strangers_net_loses_no_field() {
    let bytes = filled(reflect::descriptor(), 4).encode_to_vec();
    let net = Net::from_bytes(&bytes).unwrap();
    for back in [Net::from_text(&net.to_text()), Net::from_json(&net.to_json()), Ok(net)] {
        assert_eq!(back.unwrap().to_bytes().unwrap(), bytes);
    }

    // An operator with the field 100, which Caffe2 never had.
    let (folder, bytes) = (tempfile::tempdir().unwrap(), b"\x12\x09\x22\x04Relu\xa0\x06\x01");
    let (net, path) = (Net::from_bytes(bytes).unwrap(), folder.path().join("a.pb"));
    net.save(&path).unwrap();
    assert_eq!(Net::load(path).unwrap().to_bytes().unwrap(), bytes);
}

#[test]
fn text_is_read_as_people_save_it() {
    let text = "\u{feff}# it's {{{\r\nname: 'cuda_gpu_id'\r\ndevice_option < cuda_gpu_id: 2 >\r\n";
    let net = Net::from_text(text).unwrap();
    assert_eq!(net.to_text(), "name: \"cuda_gpu_id\"\ndevice_option {\n  device_id: 2\n}\n");
    assert_eq!(net.signature(), None);
    let json = format!("\u{feff}{}", net.to_json().replace('\n', "\r\n"));
    assert_eq!(Net::from_json(&json).unwrap().def(), net.def());
}

#[test]
fn a_compiled_net_that_is_cut_anywhere_is_refused() {
    let (bytes, text) = (compiled().to_bytes().unwrap(), compiled().to_text());
    for end in 2..bytes.len() {
        let error = Net::from_bytes(&bytes[..end]).unwrap_err().to_string();
        assert!(error.contains("truncated"), "{end}: {error}");
    }
    for (end, _) in text.trim_end().match_indices('\n') {
        assert!(Net::from_text(&text[..end]).unwrap_err().to_string().contains("truncated"));
    }
}

#[test]
fn a_compiled_net_starts_with_an_operator_as_netron_expects() {
    assert_eq!(compiled().to_bytes().unwrap()[0], 0x12);
}

#[test]
fn foreign_files_are_named() {
    let table: [(&str, &[u8], &str); 16] = [
        ("a.pb", b"", "is empty"),
        ("a.pbtxt", b" \n", "is empty"),
        ("a.json", b"{}", "is empty"),
        ("a.pb", b"\x08\x07\x12\x07pytorch", "ONNX"),
        ("a.pb", b"PK\x03\x04\x14\x00", "zip"),
        ("a.pb", b"\x93NUMPY\x01\x00", "NumPy"),
        ("a.pb", b"name: \"x\"\n", "is text"),
        ("a.pb", b"\x0a\x04\x0a\x02ab", "not a Caffe2 NetDef"),
        ("a.pb", &[0x7b, 0x01].repeat(100_000), "not a Caffe2 NetDef"),
        ("a.pbtxt", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.pbtxt", b"name: 'x'\nlayer {}", "a.pbtxt:2:1"),
        ("a.pbtxt", b"name: 'x'\n\xff", "line 2 is not UTF-8"),
        ("a.json", b"{\n \"dtype\": 1}", "a.json:2:8"),
        ("a.json", b"{\"op\": [", "truncated"),
        ("a.json", &[&b"{\"op\":"[..], &[b'['; 100_000]].concat(), "invalid type"),
        ("a.pbtxt", b"arg { name: 'netc.format' i: 3 }", "newer netc"),
    ];
    for (name, bytes, expected) in table {
        let error = refusal(name, bytes);
        assert!(error.contains(expected) && error.contains(name), "{error}");
    }
}

#[test]
fn a_net_past_the_size_limit_is_refused() {
    assert!(
        binary::encode(&[compiled().def()], &Default::default(), 100).unwrap_err().contains("2 GB")
    );
}

#[test]
fn damage_to_the_source_map_is_refused_or_harmless() {
    let bytes = compiled().to_bytes().unwrap();
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..1000 {
        let mut def = NetDef::decode(bytes.as_slice()).unwrap();
        let table = rng.choice(def.arg.iter_mut()).unwrap();
        if let Some(cell) = rng.choice(table.ints.iter_mut()) {
            *cell = rng.choice([-2, -1, 0, 1, 2, 99, u32::MAX.into(), i64::MAX]).unwrap();
        }
        let Ok(net) = Net::from_def(def) else {
            refused += 1;
            continue;
        };
        if let Some(origin) = net.origin(&net.def().op[0]) {
            assert_eq!(net.sources().callers(origin).take(9).count(), 1);
            let error =
                Error::new(vec![Diagnostic::error("`x`").at(origin)], net.sources().clone());
            assert!(error.to_string().contains("in this call"));
        }
    }
    assert!(refused > 0);
}

fn nested(depth: usize) -> Net {
    let wrap = |def, _| {
        let op = vec![operator("If", vec![Argument::net("else_net", def)])];
        NetDef { op, ..NetDef::default() }
    };
    let def = (compiled().def().depth()..depth).fold(compiled().def().clone(), wrap);
    Net::assemble(def, Signature::default(), SourceMap::default())
}

#[test]
fn the_deepest_net_needs_only_a_small_stack() {
    let work = || {
        let net = nested(MAX_DEPTH);
        let (text, json) = (net.to_text(), net.to_json());
        let loaded = [
            Net::from_bytes(&net.to_bytes().unwrap()),
            Net::from_text(&text),
            Net::from_json(&json),
        ];
        for back in loaded {
            assert_eq!(back.unwrap().def().depth(), MAX_DEPTH);
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

#[test]
fn the_binary_scan_follows_the_schema() {
    let mut seen: Vec<(MessageDescriptor, _)> = vec![(reflect::descriptor(), Message::Net)];
    let mut next = 0;
    while let Some((descriptor, message)) = seen.get(next).cloned() {
        let numbers = descriptor.fields().map(|field| field.number());
        assert!(numbers.eq(1..=message.last_field()), "{}", descriptor.name());
        for field in descriptor.fields() {
            let (inner, child) =
                (field.kind().as_message().cloned(), message.child(field.number()));
            assert_eq!(inner.is_some(), child.is_some(), "{}", field.full_name());
            seen.extend(inner.zip(child).filter(|pair| !seen.contains(pair)));
        }
        next += 1;
    }
}

#[test]
fn tensors_in_nets() {
    let source = Array::from_vec(&[2, 2], vec![1i64, 0, 1, 1]).unwrap().permuted(&[1, 0]);
    for dtype in DType::ALL {
        let array = crate::tensor::convert(&source, dtype).unwrap().permuted(&[1, 0]);
        let back = tensor_proto::to_array(&tensor_proto::from_array(&array)).unwrap();
        assert!(back.dtype() == dtype && numbers(&back).eq(numbers(&array)));
    }
    let tensor = |kind: DataType, dims, int32_data| TensorProto {
        data_type: Some(kind.into()),
        dims,
        int32_data,
        ..TensorProto::default()
    };
    let half = tensor_proto::to_array(&tensor(DataType::Float16, vec![], vec![0xc100])).unwrap();
    assert_eq!(half.as_slice(), Some(&[crate::f16::from_f32(-2.5)][..]));
    assert!(tensor_proto::to_array(&tensor(DataType::Uint8, vec![1], vec![256])).is_err());
    for (kind, dims) in [(DataType::String, 1), (DataType::Int32, -1), (DataType::Int32, 1 << 60)] {
        assert!(tensor_proto::to_array(&tensor(kind, vec![dims], vec![1])).is_err());
    }
}
