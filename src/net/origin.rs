//! An operator's origin as its `debug_info`: `@file:start:end`, then `:call` if it was inlined.

use crate::diagnostic::{CallId, FileId, Origin, Span};

pub(crate) fn encode_origin(Origin { span, call }: Origin) -> String {
    let numbers = [span.file.0, span.start, span.end].into_iter().chain(call.map(|call| call.0));
    let mut text = String::with_capacity(24);
    for number in numbers {
        text.push(if text.is_empty() { '@' } else { ':' });
        text.push_str(itoa::Buffer::new().format(number));
    }
    text
}

pub(super) fn decode_origin(text: &str) -> Option<Origin> {
    let mut numbers = text.strip_prefix('@')?.splitn(4, ':').map(str::parse::<u32>);
    let mut next = || numbers.next()?.ok();
    let span = Span { file: FileId(next()?), start: next()?, end: next()? };
    Some(Origin { span, call: numbers.next().transpose().ok()?.map(CallId) })
}
