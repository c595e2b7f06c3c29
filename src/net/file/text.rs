//! Protobuf's text format.

use std::borrow::Cow;
use std::fmt::{self, Write};

use miette::Diagnostic;
use prost_reflect::{DynamicMessage, FieldDescriptor, Value};

use super::{Refusal, reflect, with_stack};
use crate::net::proto::NetDef;
use crate::tensor::float32_digits;

pub(super) fn parse(text: &str) -> Result<NetDef, Refusal> {
    with_stack(reflect::scan(text)?, || {
        match DynamicMessage::parse_text_format(reflect::descriptor(), &modernized(text)) {
            Ok(message) => reflect::from_dynamic(message),
            Err(error) => Err(match error.labels().and_then(|mut labels| labels.next()) {
                Some(label) => {
                    let place = Some(label.offset()..label.offset() + label.len());
                    Refusal { cause: format!("{:.200}", error.to_string()), place }
                }
                None => format!("it is truncated: {error}").into(),
            }),
        }
    })
}

/// Gives the field `cuda_gpu_id` its later name, and leaves every offset as it is.
fn modernized(text: &str) -> Cow<'_, str> {
    const OLD: &str = "cuda_gpu_id";
    let mut modern = Cow::Borrowed(text);
    for (at, _) in reflect::code(text).filter(|&(_, byte)| byte == b'c') {
        if text[at..].starts_with(OLD) {
            modern.to_mut().replace_range(at..at + OLD.len(), "device_id  ");
        }
    }
    modern
}

/// Prints a line for each value, as protoc does. prost-reflect would print lists in brackets.
pub(super) fn print(parts: &[&NetDef]) -> String {
    let mut text = String::new();
    for part in parts {
        write_fields(&mut text, &reflect::to_dynamic(&[part]), 0).expect("a string takes any text");
    }
    text
}

fn write_fields(out: &mut String, message: &DynamicMessage, depth: usize) -> fmt::Result {
    let indent = reflect::indentation(depth);
    for (field, value) in message.fields() {
        for value in value.as_list().unwrap_or(std::slice::from_ref(value)) {
            if let Value::Message(inner) = value {
                writeln!(out, "{indent}{} {{", field.name())?;
                write_fields(out, inner, depth + 1)?;
                writeln!(out, "{indent}}}")?;
            } else {
                writeln!(out, "{indent}{}: {}", field.name(), scalar(&field, value))?;
            }
        }
    }
    Ok(())
}

fn scalar(field: &FieldDescriptor, value: &Value) -> String {
    match *value {
        Value::F32(value) => float32_digits(value).to_lowercase(),
        Value::F64(value) => format!("{value:?}").to_lowercase(),
        Value::EnumNumber(number) => {
            let name = field.kind().as_enum().and_then(|kind| kind.get_value(number));
            name.map_or(number.to_string(), |name| name.name().into())
        }
        _ => value.to_string(),
    }
}
