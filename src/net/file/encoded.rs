//! Operators written straight to the wire, so that a large net is never in memory as messages.

use prost::Message as _;
use prost::encoding::{self, WireType, encode_key, encode_varint};

use super::{MAX_MESSAGE_DEPTH, with_stack};
use crate::net::proto::{Argument, NetDef, OperatorDef};

/// The `op` fields of a NetDef, in the bytes that prost would give them.
#[derive(Default)]
pub(crate) struct EncodedOperators(pub(super) Vec<u8>);

/// The `arg` fields of the operator being written.
pub(crate) struct Arguments<'a>(&'a mut Vec<u8>);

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
    pub fn write<'n>(
        &mut self,
        kind: &str,
        [inputs, outputs]: [impl Iterator<Item = &'n str>; 2],
        debug_info: &str,
        arguments: impl FnOnce(&mut Arguments),
    ) {
        message(&mut self.0, field::OPERATOR, |out| {
            inputs.for_each(|name| bytes(out, field::INPUT, name.as_bytes()));
            outputs.for_each(|name| bytes(out, field::OUTPUT, name.as_bytes()));
            bytes(out, field::TYPE, kind.as_bytes());
            arguments(&mut Arguments(out));
            bytes(out, field::DEBUG_INFO, debug_info.as_bytes());
        });
    }

    pub fn push(&mut self, operator: OperatorDef) {
        let net = NetDef { op: vec![operator], ..NetDef::default() };
        with_stack(3 * net.depth(), || net.encode_raw(&mut self.0));
        net.dismantle();
    }

    pub fn decode(&self) -> Vec<OperatorDef> {
        // Each level of messages takes at least two bytes.
        let depth = MAX_MESSAGE_DEPTH.min(self.0.len() / 2);
        with_stack(depth, || NetDef::decode(&self.0[..])).expect("netc wrote the bytes").op
    }
}

impl Arguments<'_> {
    fn named(&mut self, name: &str, value: impl FnOnce(&mut Vec<u8>)) {
        message(self.0, field::ARGUMENT, |out| {
            bytes(out, field::NAME, name.as_bytes());
            value(out);
        });
    }

    pub fn float(&mut self, name: &str, value: f32) {
        self.named(name, |out| encoding::float::encode(field::FLOAT, &value, out));
    }

    pub fn int(&mut self, name: &str, value: i64) {
        self.named(name, |out| encoding::int64::encode(field::INT, &value, out));
    }

    pub fn ints(&mut self, name: &str, values: &[i64]) {
        self.named(name, |out| encoding::int64::encode_repeated(field::INTS, values, out));
    }

    pub fn net(&mut self, name: &str, operators: &EncodedOperators) {
        self.named(name, |out| bytes(out, field::NET, &operators.0));
    }

    pub fn push(&mut self, argument: &Argument) {
        encoding::message::encode(field::ARGUMENT, argument, self.0);
    }
}

#[inline]
fn bytes(out: &mut Vec<u8>, field: u32, value: &[u8]) {
    message(out, field, |out| out.extend_from_slice(value));
}

/// A length-delimited field. Most are short, so the length is given one byte and moved if need be.
#[inline]
fn message(out: &mut Vec<u8>, field: u32, content: impl FnOnce(&mut Vec<u8>)) {
    encode_key(field, WireType::LengthDelimited, out);
    out.push(0);
    let start = out.len();
    content(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let end = out.len();
        out[start - 1] = length as u8 | 0x80;
        encode_varint(length as u64 >> 7, out);
        let rest = out.len() - end;
        out[start..].rotate_right(rest);
    }
}
