//! An editor that drives `netc lsp` over standard input and output.

use std::collections::HashMap;
use std::io::BufReader;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};

pub struct Editor {
    pub folder: tempfile::TempDir,
    pub server: Child,
    pub input: ChildStdin,
    pub output: BufReader<ChildStdout>,
    /// What the server last published for each URI.
    pub published: HashMap<String, Value>,
    /// The method of each notification and request from the server.
    pub heard: Vec<String>,
    pub count: i32,
}

impl Editor {
    /// Starts the server in a folder whose name needs escapes, and does not initialise it.
    pub fn spawn(options: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_netc"));
        command.arg("lsp").args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        Self {
            folder: tempfile::Builder::new().prefix("né #1 ").tempdir().unwrap(),
            input: server.stdin.take().unwrap(),
            output: BufReader::new(server.stdout.take().unwrap()),
            server,
            published: HashMap::new(),
            heard: Vec::new(),
            count: 0,
        }
    }

    pub fn start(capabilities: Value) -> Self {
        let mut editor = Self::spawn(&[]);
        editor.request("initialize", json!({ "capabilities": capabilities })).unwrap();
        editor.notify("initialized", json!({}));
        editor
    }

    pub fn uri(&self, name: &str) -> String {
        let path = self.folder.path().join(name);
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        format!("file://{}", path.to_str().unwrap().bytes().map(escape).collect::<String>())
    }

    pub fn open(&mut self, name: &str, text: &str) {
        let document =
            json!({ "uri": self.uri(name), "languageId": "netc", "version": 0, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    /// Replaces a range of `[line, column]`s.
    pub fn edit(&mut self, name: &str, from: [usize; 2], to: [usize; 2], text: &str) {
        self.count += 1;
        let document = json!({ "uri": self.uri(name), "version": self.count });
        let changes = json!([{ "range": range(from, to), "text": text }]);
        self.notify(
            "textDocument/didChange",
            json!({ "textDocument": document, "contentChanges": changes }),
        );
    }

    /// Sends the request `textDocument/METHOD`, which must succeed.
    pub fn ask(&mut self, method: &str, name: &str, mut params: Value) -> Value {
        params["textDocument"] = json!({ "uri": self.uri(name) });
        let answer = self.request(&format!("textDocument/{method}"), params.clone());
        answer.unwrap_or_else(|error| panic!("{method} {params}: {error:?}"))
    }

    pub fn ask_at(&mut self, method: &str, name: &str, [line, character]: [usize; 2]) -> Value {
        self.ask(method, name, json!({ "position": { "line": line, "character": character } }))
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        Message::from(Notification { method: method.into(), params })
            .write(&mut self.input)
            .unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, ResponseError> {
        self.send(method, params);
        self.answer()
    }

    pub fn send(&mut self, method: &str, params: Value) {
        self.count += 1;
        let request = Request { id: self.count.into(), method: method.into(), params };
        Message::from(request).write(&mut self.input).unwrap();
    }

    pub fn answer(&mut self) -> Result<Value, ResponseError> {
        std::iter::repeat_with(|| self.listen()).flatten().next().unwrap()
    }

    /// Reads one message, and gives it if it is an answer.
    pub fn listen(&mut self) -> Option<Result<Value, ResponseError>> {
        match Message::read(&mut self.output).unwrap().expect("the server has ended") {
            Message::Response(response) => return Some(response.response_result),
            Message::Request(Request { method, .. }) => self.heard.push(method),
            Message::Notification(Notification { method, params }) => {
                self.published
                    .extend(params["uri"].as_str().map(|uri| (uri.into(), params.clone())));
                self.heard.push(method);
            }
        }
        None
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

pub fn range(from: [usize; 2], to: [usize; 2]) -> Value {
    let [start, end] =
        [from, to].map(|[line, character]| json!({ "line": line, "character": character }));
    json!({ "start": start, "end": end })
}
