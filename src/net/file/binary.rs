//! The binary encoding. It needs no descriptor, so it costs nothing at start-up.

use prost::Message as _;

use super::wire::{FOREIGN, Survey, next_field, survey};
use super::{EncodedOperators, Refusal, too_large, with_stack};
use crate::net::origin::decode_origin;
use crate::net::proto::NetDef;
use crate::tensor::disk;

/// The number of `NetDef.op`.
const OPERATOR: u32 = 2;

/// The net, and whether `bytes` have fields that it lacks.
pub(super) fn decode(bytes: &[u8]) -> Result<(NetDef, bool), Refusal> {
    let decoded = survey(bytes).and_then(|Survey { depth, has_unknown_fields }| {
        let def = with_stack(depth, || NetDef::decode(bytes)).map_err(|error| {
            // The middle of the message is the path to the field, which may be very long.
            let cause = error.to_string();
            format!("{FOREIGN} ({})", cause.rsplit(": ").next().unwrap_or_default())
        })?;
        // Only its first operator comes before the argument that marks a net as netc's.
        if let [first] = &def.op[..]
            && decode_origin(first.debug_info()).is_some()
            && prost::encoding::message::encoded_len(OPERATOR, first) == bytes.len()
        {
            return Err("it is truncated after its first operator".into());
        }
        // Nearly any protobuf message decodes as a net that has nothing in it.
        let named = !def.name().is_empty() && !def.name().contains(char::is_control);
        let hollow = def.op.is_empty() && def.arg.is_empty() && def.external_output.is_empty();
        if hollow && !named { Err(FOREIGN.into()) } else { Ok((def, has_unknown_fields)) }
    });
    decoded.map_err(|cause| disk::identify(bytes).or(identify_text(bytes)).unwrap_or(cause).into())
}

fn identify_text(bytes: &[u8]) -> Option<String> {
    let plain = |text: &str| !text.contains(|c: char| c.is_control() && !c.is_ascii_whitespace());
    // A binary net starts with a line feed, which is the key of its name.
    (!bytes.starts_with(b"\n") && str::from_utf8(bytes).is_ok_and(plain)).then(|| {
        "it is text, not binary protobuf; a net in text must be named `.pbtxt` or `.json`".into()
    })
}

/// The bytes before the encoded operators, those, and the bytes after them.
type Stretches<'o> = (Vec<u8>, &'o [u8], Vec<u8>);

/// `operators` are those of the middle one of `parts`, if that has none itself. The bytes come in
/// three stretches, so that those need no copy. Without them, the first stretch is all.
pub(super) fn encode<'o>(
    parts: &[&NetDef],
    operators: &'o EncodedOperators,
    limit: usize,
) -> Result<Stretches<'o>, String> {
    let size = operators.bytes.len() + parts.iter().map(|part| part.encoded_len()).sum::<usize>();
    if size > limit {
        return Err(too_large(size) + "; keep the weights in a file of their own");
    }
    let (mut bytes, mut middle, mut last) =
        (Vec::with_capacity(size - operators.bytes.len()), &operators.bytes[..], Vec::new());
    parts.iter().for_each(|part| part.encode_raw(&mut bytes));
    if let [before, def, ..] = parts {
        let name = NetDef { name: def.name.clone(), ..NetDef::default() };
        if next_field(&mut middle).is_ok() {
            last = bytes.split_off(before.encoded_len() + name.encoded_len());
            bytes.extend_from_slice(&operators.bytes[..operators.bytes.len() - middle.len()]);
        }
        lead_with_operator(&mut bytes);
    }
    Ok((bytes, middle, last))
}

/// Moves the first operator to the front, since that is how Netron knows a NetDef.
fn lead_with_operator(bytes: &mut [u8]) {
    let (mut rest, mut start) = (&*bytes, 0);
    while let Ok((field, _)) = next_field(&mut rest) {
        let end = bytes.len() - rest.len();
        if field == OPERATOR {
            return bytes[..end].rotate_left(start);
        }
        start = end;
    }
}
