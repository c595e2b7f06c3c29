//! JSON-RPC on standard input and output. What is no message is refused here.
//!
//! `lsp_server`'s reader does not tell broken JSON from a wrong message, and its answers need an ID.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc;

use lsp_server::{ErrorCode, Message, Notification, Request};
use lsp_types::notification;
use serde::Deserialize;
use serde_json::{Value, json};

use super::positions;
use crate::diagnostic::Error;

/// Reads ahead, so that edits which came during a check can be seen to be stale.
pub(super) fn listen() -> Result<mpsc::Receiver<Message>, Error> {
    let (sender, receiver) = mpsc::channel();
    let read = move || {
        while let Some(content) = read_content(&mut io::stdin().lock()) {
            match parse(&content) {
                Ok(Some(message)) => _ = sender.send(message),
                Ok(None) => {}
                Err(refusal) => write(&refusal.to_string()),
            }
        }
    };
    let thread = std::thread::Builder::new().spawn(read);
    thread.map_err(|cause| Error::message(format!("cannot start a thread: {cause}")))?;
    Ok(receiver)
}

/// `None` at the end of the input. Without a length, the content counts as empty.
fn read_content(input: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut length = 0;
    loop {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line).ok().filter(|&count| count > 0)?;
        if line.trim_ascii().is_empty() {
            break;
        }
        // After a wrong length, the rest of that content comes before the next header.
        let line = String::from_utf8_lossy(&line).to_ascii_lowercase();
        if let Some((_, digits)) = line.rsplit_once("content-length:") {
            length = digits.trim().parse().unwrap_or(0);
        }
    }
    let mut content = Vec::new();
    input.take(length).read_to_end(&mut content).ok()?;
    Some(content)
}

/// The message, or else the answer that refuses it. `None` for an answer, since none is awaited.
fn parse(content: &[u8]) -> Result<Option<Message>, Value> {
    let refusal = |id: &Value, code: ErrorCode, message: String| {
        let id = Some(id).filter(|id| id.is_number() || id.is_string());
        json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code as i32, "message": message } })
    };
    let mut value: Value = serde_json::from_slice(content).map_err(|cause| {
        refusal(&Value::Null, ErrorCode::ParseError, format!("this is not JSON: {cause}"))
    })?;
    positions::escape_uris(&mut value);
    let message = match value.as_object() {
        None => Err(serde::de::Error::custom("it is not an object")),
        Some(it) if it.contains_key("result") || it.contains_key("error") => return Ok(None),
        Some(it) if it.contains_key("id") => Request::deserialize(&value).map(Message::from),
        Some(_) => Notification::deserialize(&value).map(Message::from),
    };
    message.map(Some).map_err(|cause| {
        refusal(&value["id"], ErrorCode::InvalidRequest, format!("this is no request: {cause}"))
    })
}

/// If the editor has gone, the end of the input will tell.
fn write(content: &str) {
    let mut output = io::stdout().lock();
    _ = write!(output, "Content-Length: {}\r\n\r\n{content}", content.len());
    _ = output.flush();
}

pub(super) fn send(message: impl Into<Message>) {
    _ = message.into().write(&mut io::stdout().lock());
}

pub(super) fn notify<N: notification::Notification>(params: N::Params) {
    send(Notification::new(N::METHOD.into(), params));
}
