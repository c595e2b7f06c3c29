//! What the protocol asks of any server: errors, capabilities, URIs, its end, and keeping up.

use std::io::{BufRead, Read, Write};

use serde_json::{Value, json};

use super::editor::Editor;
use super::{LAYERS, MODEL, assert_starts};

impl Editor {
    /// Sends what is no message, and gives the ID and the code of the error that comes next.
    fn refusal(&mut self, content: &[u8]) -> Value {
        write!(self.input, "Content-Length: {}\r\n\r\n", content.len()).unwrap();
        self.input.write_all(content).unwrap();
        let mut header = String::new();
        (0..2).for_each(|_| _ = self.output.read_line(&mut header).unwrap());
        let length = header.trim().strip_prefix("Content-Length: ").unwrap().parse().unwrap();
        let answer: Value = serde_json::from_reader(self.output.by_ref().take(length)).unwrap();
        json!([answer.get("id").unwrap(), answer["error"]["code"]])
    }
}

#[test]
fn a_wrong_message_gets_an_error_and_the_server_goes_on() {
    let mut editor = Editor::spawn(&["--stdio"]);
    let code = |editor: &mut Editor, method, params| {
        editor.request(method, params).err().map(|it| it.code)
    };
    assert_eq!(code(&mut editor, "textDocument/hover", json!({})), Some(-32002));
    assert_eq!(code(&mut editor, "initialize", Value::Null), None);
    for (content, expected) in [
        (&br#"{"id":1"#[..], json!([null, -32700])),
        (b"\"\xff\"", json!([null, -32700])),
        (b"", json!([null, -32700])),
        (b"[]", json!([null, -32600])),
        (br#"{"method":1}"#, json!([null, -32600])),
        (br#"{"id":"a"}"#, json!(["a", -32600])),
        (br#"{"id":1.5,"method":"shutdown"}"#, json!([1.5, -32600])),
    ] {
        assert_eq!(editor.refusal(content), expected);
    }
    editor.notify("textDocument/didOpen", json!({ "textDocument": 3 }));
    editor.edit("never_opened.def", [0, 0], [9, 9], "x");
    assert_eq!(code(&mut editor, "textDocument/hover", json!({})), Some(-32602));
    assert_eq!(code(&mut editor, "textDocument/moniker", json!({})), Some(-32601));

    let document =
        json!({ "uri": "untitled:1", "languageId": "netc", "version": 1, "text": "import a" });
    editor.notify("textDocument/didOpen", json!({ "textDocument": document }));
    let document =
        json!({ "uri": "file:///[é].def", "languageId": "netc", "version": 1, "text": "" });
    editor.notify("textDocument/didOpen", json!({ "textDocument": document }));
    assert_eq!(code(&mut editor, "shutdown", Value::Null), None);
    assert!(editor.published.contains_key("file:///%5B%C3%A9%5D.def"));
    assert!(editor.published["untitled:1"].to_string().contains("save it first"));
    assert_eq!(code(&mut editor, "shutdown", Value::Null), Some(-32600));
    editor.notify("exit", Value::Null);
    assert!(editor.server.wait().unwrap().success());
}

#[test]
fn exit_without_shutdown_is_a_failure() {
    for mut editor in [Editor::spawn(&[]), Editor::plain()] {
        editor.notify("exit", Value::Null);
        assert_eq!(editor.server.wait().unwrap().code(), Some(1));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_server_ends_with_the_editors_process() {
    let mut parent = Editor::spawn(&[]);
    let id = parent.server.id();
    let mut editors = [Editor::spawn(&[&format!("--clientProcessId={id}")]), Editor::spawn(&[])];
    for (editor, id) in editors.iter_mut().zip([None, Some(id)]) {
        editor.request("initialize", json!({ "processId": id })).unwrap();
    }
    parent.server.kill().unwrap();
    for editor in &mut editors {
        assert_eq!(editor.server.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn an_editor_gets_only_what_it_has_claimed() {
    let formats = json!(["markdown", "plaintext"]);
    let rich = json!({ "textDocument": {
        "hover": { "contentFormat": formats },
        "completion": {
            "completionItem": { "documentationFormat": formats },
            "completionItemKind": { "valueSet": [21] },
        },
        "signatureHelp": {
            "signatureInformation": { "documentationFormat": formats, "activeParameterSupport": true },
        },
        "publishDiagnostics": { "relatedInformation": true },
    }});
    for (capabilities, is_rich) in [(json!({}), false), (rich, true)] {
        let mut editor = Editor::start(capabilities);
        editor.open("a.def", "K = 2\ndef main(x):\n    def g(): pass\n    return sum(x, wrong)\n");
        let hover = &editor.ask_at("hover", "a.def", [3, 12])["contents"];
        let signature = &editor.ask_at("signatureHelp", "a.def", [3, 15])["signatures"][0];
        let items = editor.ask_at("completion", "a.def", [3, 11]);
        let item =
            |label| items.as_array().unwrap().iter().find(|it| it["label"] == label).unwrap();
        let diagnostic = &editor.published[&editor.uri("a.def")]["diagnostics"][0];
        let used = [
            hover["kind"] == "markdown",
            hover["value"].as_str().unwrap().contains("```"),
            !signature["documentation"].is_string(),
            signature["activeParameter"].is_number(),
            !item("sum")["documentation"].is_string(),
            item("K")["kind"].as_u64().unwrap() > 18,
            diagnostic["relatedInformation"].is_array(),
        ];
        assert_eq!(used, [is_rich; 7]);
        let symbols = editor.ask("documentSymbol", "a.def", json!({}));
        assert_eq!([&symbols[2]["name"], &symbols[2]["containerName"]], ["g", "main"]);
        assert_eq!(symbols[2]["location"]["uri"], editor.uri("a.def"));
    }
}

#[cfg(unix)]
#[test]
fn a_file_on_another_host_imports_from_that_host() {
    let mut editor = Editor::plain();
    editor.save("layers.def", LAYERS);
    let [model, layers] = ["model.def", "layers.def"].map(|name| editor.uri(name));
    let on = |host: &str, uri: &str| uri.replace("file://", &format!("file://{host}"));
    let open = |editor: &mut Editor, uri: &str, text| {
        let document = json!({ "uri": uri, "languageId": "netc", "version": 1, "text": text });
        editor.notify("textDocument/didOpen", json!({ "textDocument": document }));
    };
    let definition = |editor: &mut Editor, host| {
        let (uri, position) = (on(host, &model), json!({ "line": 2, "character": 11 }));
        let params = json!({ "textDocument": { "uri": uri }, "position": position });
        editor.request("textDocument/definition", params).unwrap()["uri"].clone()
    };
    open(&mut editor, &on("localhost", &model), MODEL);
    assert_eq!(definition(&mut editor, "localhost"), layers);
    open(&mut editor, &on("share", &model), MODEL);
    assert_ne!(definition(&mut editor, "share"), layers);
    assert!(editor.published[&on("share", &model)].to_string().contains("open what it imports"));
    open(&mut editor, &on("share", &layers), LAYERS);
    assert_eq!(definition(&mut editor, "share"), on("share", &layers));
}

/// The check reads an import from a pipe, so it lasts until the test closes that.
#[cfg(unix)]
#[test]
fn a_slow_check_leaves_no_backlog() {
    let mut editor = Editor::plain();
    let gate = editor.folder.path().join("gate.def");
    assert!(std::process::Command::new("mkfifo").arg(&gate).status().unwrap().success());
    editor.open("a.def", "\nimport gate\ndef main(x: float32):\n    return x * gate.K\n");
    let pipe = std::fs::File::options().write(true).open(&gate).unwrap();
    std::fs::remove_file(&gate).unwrap();
    editor.save("gate.def", "K = 2\n");

    let position = json!({ "line": 2, "character": 9 });
    let hover = json!({ "textDocument": { "uri": editor.uri("a.def") }, "position": position });
    (0..100).for_each(|column| editor.edit("a.def", [0, column], [0, column], "#"));
    editor.send("textDocument/hover", hover.clone());
    editor.edit("a.def", [3, 13], [3, 14], "+");
    editor.send("textDocument/hover", hover);
    editor.notify("$/cancelRequest", json!({ "id": editor.count }));
    // The reader refuses this at once, and so shows that it has queued all of the above.
    assert_eq!(editor.refusal(b"?")[1], -32700);
    // Any longer wait would do as well.
    std::thread::sleep(std::time::Duration::from_millis(260));
    drop(pipe);

    assert_eq!([(); 2].map(|()| editor.answer().unwrap_err().code), [-32801, -32800]);
    assert_starts(&editor.diagnostics("a.def"), &[]);
    assert_eq!(editor.published[&editor.uri("a.def")]["version"], 103);
    assert_eq!(editor.heard.len(), 2, "one check of the first text, and one of the last");
}
