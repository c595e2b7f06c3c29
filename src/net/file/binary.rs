//! The binary encoding. It needs no descriptor, so it costs nothing at start-up.

use prost::Message as _;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::{EncodedOperators, MAX_BYTES, MAX_MESSAGE_DEPTH, Refusal, with_stack};
use crate::net::origin::decode_origin;
use crate::net::proto::NetDef;
use crate::net::too_deep;
use crate::tensor::disk;

const FOREIGN: &str = "it is damaged, or is not a Caffe2 NetDef";
/// The number of `NetDef.op`.
const OPERATOR: u32 = 2;

pub(super) fn decode(bytes: &[u8]) -> Result<NetDef, Refusal> {
    let decoded = scan(bytes).and_then(|depth| {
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
        if hollow && !named { Err(FOREIGN.into()) } else { Ok(def) }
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
    let size = operators.0.len() + parts.iter().map(|part| part.encoded_len()).sum::<usize>();
    if size > limit {
        return Err(too_large(size) + "; keep the weights in a file of their own");
    }
    let (mut bytes, mut middle, mut last) =
        (Vec::with_capacity(size - operators.0.len()), &operators.0[..], Vec::new());
    parts.iter().for_each(|part| part.encode_raw(&mut bytes));
    if let [before, def, ..] = parts {
        let name = NetDef { name: def.name.clone(), ..NetDef::default() };
        if next_field(&mut middle).is_ok() {
            last = bytes.split_off(before.encoded_len() + name.encoded_len());
            bytes.extend_from_slice(&operators.0[..operators.0.len() - middle.len()]);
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

pub(super) fn too_large(size: impl std::fmt::Display) -> String {
    format!("the net takes {size} bytes, past protobuf's limit of 2 GB")
}

/// The messages that hold other messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Message {
    Net,
    Operator,
    Argument,
    Tensor,
    Partition,
    Backend,
    Leaf,
}

impl Message {
    pub fn child(self, field: u32) -> Option<Self> {
        Some(match (self, field) {
            (Self::Argument, 8 | 9) => Self::Net,
            (Self::Net, 2) => Self::Operator,
            (Self::Net, 6) | (Self::Operator, 5) => Self::Argument,
            (Self::Argument, 10 | 11) => Self::Tensor,
            (Self::Net, 9) => Self::Partition,
            (Self::Partition, 4) => Self::Backend,
            (Self::Net, 5) | (Self::Operator, 6) | (Self::Argument, 12) => Self::Leaf,
            (Self::Tensor, 8 | 11 | 14) | (Self::Backend, 2) => Self::Leaf,
            _ => return None,
        })
    }
}

/// How deep the messages in `bytes` nest, found without recursion.
fn scan(bytes: &[u8]) -> Result<usize, String> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large(bytes.len()));
    }
    let (mut open, mut deepest) = (vec![(Message::Net, bytes)], 0);
    while let outermost = open.len() == 1
        && let Some((message, rest)) = open.last_mut()
    {
        if rest.is_empty() {
            open.pop();
            continue;
        }
        let (field, body) = match next_field(rest) {
            Ok(field) => field,
            Err(Flaw::Short) if outermost => {
                let size = bytes.len();
                return Err(format!(
                    "it is truncated after {size} bytes, or is not a Caffe2 NetDef"
                ));
            }
            Err(_) => return Err(FOREIGN.into()),
        };
        if let Some(child) = message.child(field) {
            deepest = deepest.max(open.len());
            open.push((child, body));
        }
        if deepest > MAX_MESSAGE_DEPTH {
            return Err(too_deep());
        }
    }
    Ok(deepest)
}

enum Flaw {
    Short,
    Invalid,
}

/// Takes one field off `rest`: its number and its bytes, which are none for a varint.
fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Flaw> {
    let (field, wire_type) = decode_key(rest).map_err(|_| Flaw::Invalid)?;
    let length = match wire_type {
        WireType::Varint => decode_varint(rest).map(|_| 0),
        WireType::LengthDelimited => decode_varint(rest),
        WireType::ThirtyTwoBit => Ok(4),
        WireType::SixtyFourBit => Ok(8),
        // No NetDef has groups, and prost would recurse to skip them.
        WireType::StartGroup | WireType::EndGroup => return Err(Flaw::Invalid),
    };
    let length = length.ok().and_then(|length| usize::try_from(length).ok());
    Ok((field, length.and_then(|length| rest.split_off(..length)).ok_or(Flaw::Short)?))
}
