//! Operators written straight to the wire, so that a large net is never in memory as messages.

use prost::Message as _;
use prost::encoding::{self, WireType, encode_varint};

use super::{MAX_MESSAGE_DEPTH, with_stack};
use crate::diagnostic::{Origin, Span};
use crate::net::origin::write_origin;
use crate::net::proto::{Argument, NetDef, OperatorDef};

/// The `op` fields of a NetDef, in the bytes that prost would give them.
#[derive(Default)]
pub(crate) struct EncodedOperators {
    pub(super) bytes: Vec<u8>,
    /// Where the operators come from, at any depth.
    pub(super) spans: Vec<Span>,
}

/// The `arg` fields of the operator being written.
pub(crate) struct Arguments<'a> {
    bytes: &'a mut Vec<u8>,
    spans: &'a mut Vec<Span>,
}

/// Field numbers of NetDef, OperatorDef and Argument.
mod field {
    pub const OPERATOR: u32 = 2;

    pub const INPUT: u32 = 1;
    pub const OUTPUT: u32 = 2;
    pub const TYPE: u32 = 4;
    pub const ARGUMENT: u32 = 5;
    pub const DEBUG_INFO: u32 = 10;

    pub const NAME: u32 = 1;
    pub const FLOAT: u32 = 2;
    pub const INT: u32 = 3;
    pub const INTS: u32 = 6;
    pub const NET: u32 = 8;
}

impl EncodedOperators {
    /// Makes room for about so many operators.
    pub fn reserve(&mut self, operators: usize) {
        self.bytes.reserve(operators * 96);
    }

    #[inline]
    pub fn write<'n>(
        &mut self,
        kind: &str,
        [inputs, outputs]: [impl Iterator<Item = &'n str>; 2],
        origin: Origin,
        arguments: impl FnOnce(&mut Arguments),
    ) {
        self.spans.push(origin.span);
        message(&mut self.bytes, field::OPERATOR, |out| {
            inputs.for_each(|name| bytes(out, field::INPUT, name.as_bytes()));
            outputs.for_each(|name| bytes(out, field::OUTPUT, name.as_bytes()));
            bytes(out, field::TYPE, kind.as_bytes());
            arguments(&mut Arguments { bytes: out, spans: &mut self.spans });
            message(out, field::DEBUG_INFO, |out| write_origin(origin, out));
        });
    }

    pub fn push(&mut self, operator: OperatorDef) {
        let net = NetDef { op: vec![operator], ..NetDef::default() };
        with_stack(3 * net.depth(), || net.encode_raw(&mut self.bytes));
        net.each_span(|span| self.spans.push(span));
        net.dismantle();
    }

    pub fn decode(&self) -> Vec<OperatorDef> {
        // Each level of messages takes at least two bytes.
        let depth = MAX_MESSAGE_DEPTH.min(self.bytes.len() / 2);
        with_stack(depth, || NetDef::decode(&self.bytes[..])).expect("netc wrote the bytes").op
    }
}

impl Arguments<'_> {
    #[inline(always)]
    fn named(&mut self, name: &str, value: impl FnOnce(&mut Vec<u8>)) {
        message(self.bytes, field::ARGUMENT, |out| {
            bytes(out, field::NAME, name.as_bytes());
            value(out);
        });
    }

    #[inline(always)]
    pub fn float(&mut self, name: &str, value: f32) {
        self.named(name, |out| {
            out.push(key(field::FLOAT, WireType::ThirtyTwoBit));
            out.extend(value.to_le_bytes());
        });
    }

    #[inline(always)]
    pub fn int(&mut self, name: &str, value: i64) {
        self.named(name, |out| integer(out, field::INT, value));
    }

    #[inline(always)]
    pub fn ints(&mut self, name: &str, values: &[i64]) {
        self.named(name, |out| values.iter().for_each(|&value| integer(out, field::INTS, value)));
    }

    pub fn net(&mut self, name: &str, operators: &EncodedOperators) {
        self.named(name, |out| bytes(out, field::NET, &operators.bytes));
        self.spans.extend(&operators.spans);
    }

    pub fn push(&mut self, argument: &Argument) {
        encoding::message::encode(field::ARGUMENT, argument, self.bytes);
    }
}

/// Every field here has a number below 16, and so a key of one byte.
#[inline(always)]
fn key(field: u32, wire: WireType) -> u8 {
    (field << 3) as u8 | wire as u8
}

#[inline(always)]
fn integer(out: &mut Vec<u8>, field: u32, value: i64) {
    out.push(key(field, WireType::Varint));
    if let 0..0x80 = value { out.push(value as u8) } else { encode_varint(value as u64, out) }
}

#[inline(always)]
fn bytes(out: &mut Vec<u8>, field: u32, value: &[u8]) {
    message(out, field, |out| out.extend_from_slice(value));
}

/// A length-delimited field. Most are short, so the length is given one byte and moved if need be.
#[inline(always)]
fn message(out: &mut Vec<u8>, field: u32, content: impl FnOnce(&mut Vec<u8>)) {
    out.extend([key(field, WireType::LengthDelimited), 0]);
    let start = out.len();
    content(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        lengthen(out, start)
    }
}

/// Writes the length of what lies from `start` on, which needs more than the one byte before that.
#[inline(never)]
fn lengthen(out: &mut Vec<u8>, start: usize) {
    let (end, length) = (out.len(), out.len() - start);
    out[start - 1] = length as u8 | 0x80;
    encode_varint(length as u64 >> 7, out);
    let rest = out.len() - end;
    out[start..].rotate_right(rest);
}
