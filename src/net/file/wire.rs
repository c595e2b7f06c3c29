//! A look over a binary net before it is decoded, with no recursion and no memory for its messages.

use prost::encoding::{WireType, decode_key, decode_varint};

use super::{MAX_BYTES, MAX_MESSAGE_DEPTH, MAX_MESSAGES, too_large, too_many};
use crate::net::too_deep;

pub(super) const FOREIGN: &str = "it is damaged, or is not a Caffe2 NetDef";

#[derive(Default)]
pub(super) struct Survey {
    /// How deep the messages nest.
    pub depth: usize,
    /// Whether some field is not in the schema, and so is lost in decoding.
    pub has_unknown_fields: bool,
}

pub(super) fn survey(bytes: &[u8]) -> Result<Survey, String> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large(bytes.len()));
    }
    let (mut open, mut survey, mut count) = (vec![(Message::Net, bytes)], Survey::default(), 0);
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
        survey.has_unknown_fields |= field > message.last_field();
        if let Some(child) = message.child(field) {
            (survey.depth, count) = (survey.depth.max(open.len()), count + 1);
            open.push((child, body));
        }
        if survey.depth > MAX_MESSAGE_DEPTH {
            return Err(too_deep());
        }
        if count > MAX_MESSAGES {
            return Err(too_many());
        }
    }
    Ok(survey)
}

/// A message of the schema.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Message {
    Net,
    Operator,
    Argument,
    Tensor,
    Partition,
    Backend,
    /// One that holds no others, with its last field.
    Leaf(u32),
}

impl Message {
    /// The schema leaves out no number below it.
    pub fn last_field(self) -> u32 {
        match self {
            Self::Net => 9,
            Self::Operator | Self::Argument => 12,
            Self::Tensor => 15,
            Self::Partition => 4,
            Self::Backend => 2,
            Self::Leaf(last) => last,
        }
    }

    pub fn child(self, field: u32) -> Option<Self> {
        Some(match (self, field) {
            (Self::Argument, 8 | 9) => Self::Net,
            (Self::Net, 2) => Self::Operator,
            (Self::Net, 6) | (Self::Operator, 5) => Self::Argument,
            (Self::Argument, 10 | 11) => Self::Tensor,
            (Self::Net, 9) => Self::Partition,
            (Self::Partition, 4) => Self::Backend,
            (Self::Net, 5) | (Self::Operator, 6) | (Self::Tensor, 8) => Self::Leaf(6),
            (Self::Argument, 12) => Self::Leaf(12),
            (Self::Tensor, 14) => Self::Leaf(5),
            (Self::Tensor, 11) | (Self::Backend, 2) => Self::Leaf(2),
            _ => return None,
        })
    }
}

pub(super) enum Flaw {
    Short,
    Invalid,
}

/// Takes one field off `rest`: its number and its bytes, which are none for a varint.
pub(super) fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, &'a [u8]), Flaw> {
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
