//! An operator's origin as its `debug_info`: `@file:start:end`, then `:call` if it was inlined.

use crate::diagnostic::{CallId, FileId, Origin, Span};

pub(crate) fn encode_origin(origin: Origin) -> String {
    let mut text = Vec::with_capacity(24);
    write_origin(origin, &mut text);
    String::from_utf8(text).expect("digits and signs are text")
}

#[inline]
pub(super) fn write_origin(Origin { span, call }: Origin, out: &mut Vec<u8>) {
    let mut write = |sign, number: u32| {
        out.push(sign);
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    };
    write(b'@', span.file.0);
    write(b':', span.start);
    write(b':', span.end);
    call.into_iter().for_each(|call| write(b':', call.0));
}

pub(super) fn decode_origin(text: &str) -> Option<Origin> {
    let mut numbers = text.strip_prefix('@')?.splitn(4, ':').map(str::parse::<u32>);
    let mut next = || numbers.next()?.ok();
    let span = Span { file: FileId(next()?), start: next()?, end: next()? };
    Some(Origin { span, call: numbers.next().transpose().ok()?.map(CallId) })
}
