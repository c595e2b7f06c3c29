//! Tensors in literals and JSON: nested lists, typed tensors, and objects of those.

use std::fmt;

use super::tree::{self, Block, Node};
use super::{Contents, Loaded, METADATA, NOTE};
use crate::kernels::{DType, element_count};
use crate::tensor::convert::{collect, from_pairs};
use crate::tensor::number::Number;
use crate::tensor::{Tensor, disk, numbers};

/// The most bytes in a name, with those of the objects around it.
const MAX_NAME: usize = 4096;

/// Reads a value such as `3`, `-1e-3`, `true`, `nan` or `[[1, 2.5]]`.
pub(crate) fn parse_literal(text: &str) -> Result<Loaded, String> {
    tensor(tree::parse(text)?)
}

pub(super) fn read(text: &str) -> Result<Contents, String> {
    let named_cause = |cause| disk::identify(text.trim().as_bytes()).unwrap_or(cause);
    match tree::parse(text).map_err(named_cause)? {
        Node::Object(mut fields) if !is_typed(&fields) => {
            let (note, mut entries) = (take_note(&mut fields), Vec::new());
            flatten("", fields, &mut entries)?;
            Ok(Contents::Named(entries, note))
        }
        node => tensor(node).map(Contents::One),
    }
}

fn take_note(fields: &mut Vec<(String, Node)>) -> Option<String> {
    let (at, note) = fields.iter().enumerate().find_map(|(at, field)| match field {
        (name, Node::Object(inner)) if name == METADATA => match &inner[..] {
            [(key, Node::Text(note))] if key == NOTE => Some((at, note.clone())),
            _ => None,
        },
        _ => None,
    })?;
    fields.remove(at);
    Some(note)
}

fn flatten(
    prefix: &str,
    fields: Vec<(String, Node)>,
    entries: &mut Vec<(String, Result<Loaded, String>)>,
) -> Result<(), String> {
    for (name, node) in fields {
        let name = format!("{prefix}{name}");
        if name.len() > MAX_NAME {
            return Err(format!("the name `{name:.40}…` is past the limit of {MAX_NAME} bytes"));
        }
        match node {
            Node::Object(inner) if !is_typed(&inner) => flatten(&(name + "/"), inner, entries)?,
            node => entries.push((name, tensor(node))),
        }
    }
    Ok(())
}

fn is_typed(fields: &[(String, Node)]) -> bool {
    fields.iter().any(|(name, node)| name == "dtype" && matches!(node, Node::Text(_)))
        && fields.iter().any(|(name, _)| name == "data" || name == "shape")
}

fn tensor(node: Node) -> Result<Loaded, String> {
    match node {
        Node::Object(fields) if is_typed(&fields) => typed_tensor(fields),
        node => block(node).and_then(|block| Loaded::untyped(&block.shape, &block.numbers)),
    }
}

fn block(node: Node) -> Result<Block, String> {
    match node {
        Node::Numbers(block) => block,
        Node::Text(text) => Err(format!("the string \"{text:.40}\" is not a number")),
        Node::Object(_) => Err("an object is not a number or a list".into()),
    }
}

fn typed_tensor(fields: Vec<(String, Node)>) -> Result<Loaded, String> {
    let (mut dtype, mut shape, mut data) = (None, None, None);
    for (name, node) in fields {
        match (name.as_str(), node) {
            ("dtype", Node::Text(text)) if dtype.is_none() => dtype = Some(dtype_named(&text)?),
            ("shape", node) if shape.is_none() => shape = Some(sizes(block(node)?)?),
            ("data", node) if data.is_none() => data = Some(block(node)?),
            ("name", Node::Text(_)) => {}
            _ => {
                let expected = "a typed tensor has `dtype`, `shape` and `data` once each";
                return Err(format!("`{name:.40}` is one field too many: {expected}"));
            }
        }
    }
    let (dtype, mut data) = dtype.zip(data).ok_or("a typed tensor needs `data`")?;
    let has_pairs = dtype.is_complex() && !data.numbers.is_empty();
    if has_pairs && data.shape.pop() != Some(2) {
        return Err(format!("each element of a {dtype} tensor must be `[re, im]`"));
    }
    let shape = shape.unwrap_or_else(|| data.shape.clone());
    let (count, given) = (element_count(dtype, &shape)?, data.numbers.len() >> u8::from(has_pairs));
    if count != given {
        return Err(format!("the shape {shape:?} holds {count} elements, but `data` has {given}"));
    }
    if data.shape.len() > 1 && data.shape != shape && count > 0 {
        return Err(format!("the shape is {shape:?}, but `data` is nested as {:?}", data.shape));
    }
    let mut numbers = data.numbers.into_iter();
    if has_pairs {
        from_pairs(&shape, dtype, &mut numbers)
    } else {
        collect(&shape, dtype, numbers)
    }
    .map(Loaded::typed)
}

fn dtype_named(name: &str) -> Result<DType, String> {
    let dtype = DType::from_name(if name == "bfloat16" { "float32" } else { name });
    dtype.ok_or_else(|| {
        format!("`{name:.40}` is not a dtype, such as bool, uint8, int64, float32 or complex128")
    })
}

fn sizes(block: Block) -> Result<Vec<usize>, String> {
    let sizes = block.numbers.iter().map(|number| usize::try_from(number.to_i64()?).ok());
    let sizes = sizes.collect::<Option<_>>().filter(|_| block.shape.len() == 1);
    sizes.ok_or_else(|| "`shape` must be a list of whole numbers, none of them negative".into())
}

/// One object of typed tensors, on one line.
pub(crate) fn to_json(tensors: &[(String, Tensor)]) -> String {
    object(tensors, None).to_string()
}

pub(super) fn object(tensors: &[(String, Tensor)], note: Option<&str>) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut gap = "";
        f.write_str("{")?;
        for (name, tensor) in tensors {
            write!(f, "{gap}{}: {}", serde_json::Value::from(name.as_str()), typed(tensor))?;
            gap = ", ";
        }
        if let Some(note) = note.map(serde_json::Value::from) {
            write!(f, r#"{gap}"{METADATA}": {{"{NOTE}": {note}}}"#)?;
        }
        f.write_str("}")
    })
}

pub(super) fn typed(tensor: &Tensor) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        write!(f, r#"{{"dtype": "{dtype}", "shape": {shape:?}, "data": ["#)?;
        for (at, number) in numbers(tensor.array()).enumerate() {
            f.write_str(if at == 0 { "" } else { ", " })?;
            write_element(f, number)?;
        }
        f.write_str("]}")
    })
}

fn write_element(f: &mut fmt::Formatter, number: Number) -> fmt::Result {
    match number {
        Number::Bool(value) => write!(f, "{value}"),
        _ if let Some(parts) = number.parts() => {
            let [real, imaginary] = parts.map(|part| fmt::from_fn(move |f| write_element(f, part)));
            write!(f, "[{real}, {imaginary}]")
        }
        _ if number.to_f64().is_finite() => f.write_str(&number.digits()),
        _ => write!(f, "\"{number}\""),
    }
}
