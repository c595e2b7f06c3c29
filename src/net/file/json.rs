//! Protobuf's JSON mapping, with the schema's own field names.

use std::io::{self, Write};

use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::ser::Formatter;

use super::{Refusal, reflect, with_stack};
use crate::net::proto::NetDef;
use crate::tensor::float32_digits;

pub(super) fn parse(text: &str) -> Result<NetDef, Refusal> {
    with_stack(reflect::scan(text)?, || {
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.disable_recursion_limit();
        let message = DynamicMessage::deserialize(reflect::descriptor(), &mut reader)
            .and_then(|message| reader.end().map(|()| message));
        reflect::from_dynamic(message.map_err(|error| refusal(&error, text))?)
    })
}

fn refusal(error: &serde_json::Error, text: &str) -> Refusal {
    if error.is_eof() {
        return format!("it is truncated: {error}").into();
    }
    let (line, column) = (error.line().saturating_sub(1), error.column().saturating_sub(1));
    let at = text.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column;
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
    Refusal { cause: format!("{cause:.200}"), place: Some(at..at + 1) }
}

pub(super) fn print(parts: &[&NetDef]) -> String {
    let mut writer = serde_json::Serializer::with_formatter(Vec::new(), Layout { depth: 0 });
    let options = SerializeOptions::new().use_proto_field_name(true);
    let written = reflect::to_dynamic(parts).serialize_with_options(&mut writer, &options);
    written.expect("every net has a JSON form");
    String::from_utf8(writer.into_inner()).expect("JSON is UTF-8") + "\n"
}

/// A line for each field, and lists on one line.
struct Layout {
    depth: usize,
}

impl Formatter for Layout {
    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth += 1;
        out.write_all(b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        write!(out, "{}\n{}", if first { "" } else { "," }, reflect::indentation(self.depth))
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        write!(out, "\n{}}}", reflect::indentation(self.depth))
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn write_f32<W: Write + ?Sized>(&mut self, out: &mut W, value: f32) -> io::Result<()> {
        out.write_all(float32_digits(value).as_bytes())
    }
}
