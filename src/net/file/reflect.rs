//! What the text and JSON encodings share: the descriptor, and a scan of their brackets.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage, Value};

use super::{MAX_MESSAGE_DEPTH, MAX_MESSAGES, Refusal, too_many};
use crate::net::proto::NetDef;
use crate::net::too_deep;
use crate::tensor::disk;

pub(super) fn descriptor() -> MessageDescriptor {
    static NET: LazyLock<MessageDescriptor> = LazyLock::new(|| {
        let bytes: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/caffe2.descriptor"));
        let pool = DescriptorPool::decode(bytes).expect("the build script wrote the descriptor");
        pool.get_message_by_name("caffe2.NetDef").expect("the schema has NetDef")
    });
    NET.clone()
}

pub(super) fn to_dynamic(parts: &[&NetDef]) -> DynamicMessage {
    let mut message = DynamicMessage::new(descriptor());
    for part in parts {
        message.merge(part.encode_to_vec().as_slice()).expect("both come from one schema");
    }
    message
}

pub(super) fn from_dynamic(message: DynamicMessage) -> Result<NetDef, Refusal> {
    let def = NetDef::decode(encode(message).as_slice()).expect("both come from one schema");
    if def == NetDef::default() { Err("it is empty".to_owned().into()) } else { Ok(def) }
}

/// Encodes from the inside out. prost-reflect would measure a message again for each level above.
fn encode(mut message: DynamicMessage) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in message.descriptor().fields().filter(|field| field.kind().as_message().is_some()) {
        let values = match message.take_field(&field) {
            Some(Value::List(values)) => values,
            single => Vec::from_iter(single),
        };
        for value in values {
            if let Value::Message(inner) = value {
                prost::encoding::bytes::encode(field.number(), &encode(inner), &mut bytes);
            }
        }
    }
    message.encode_raw(&mut bytes);
    bytes
}

/// The offset and value of each byte that is outside strings and `#` comments.
pub(super) fn code(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut closer, mut escaped) = (None, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        match (closer, byte) {
            _ if escaped => escaped = false,
            (Some(b'"' | b'\''), b'\\') => escaped = true,
            (Some(end), _) => closer = closer.filter(|_| byte != end),
            (None, b'"' | b'\'') => closer = Some(byte),
            (None, b'#') => closer = Some(b'\n'),
            (None, _) => return true,
        }
        false
    })
}

/// How deep the messages in `text` nest, found without recursion.
pub(super) fn scan(text: &str) -> Result<usize, Refusal> {
    if let Some(cause) = disk::identify(text.trim().as_bytes()) {
        return Err(cause.into());
    }
    let (mut depth, mut deepest, mut count) = (0usize, 0, 0);
    for (at, byte) in code(text) {
        match byte {
            b'{' | b'<' => (depth, count) = (depth + 1, count + 1),
            b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => continue,
        }
        deepest = deepest.max(depth);
        // JSON has braces around the outermost message too.
        if depth > MAX_MESSAGE_DEPTH + 1 {
            return Err(Refusal { cause: too_deep(), place: Some(at..at + 1) });
        }
        if count > MAX_MESSAGES + 1 {
            return Err(too_many().into());
        }
    }
    Ok(deepest)
}

/// Indentation stops growing at some depth, or a deep net's text would be quadratic.
pub(super) fn indentation(depth: usize) -> String {
    "  ".repeat(depth.min(40))
}
