//! The language server: the order in which messages are handled, and which function answers each.

mod client;
mod complete;
mod diagnostics;
mod hints;
mod hover;
mod names;
mod outline;
mod positions;
mod signature;
mod transport;
mod workspace;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use client::{Client, Process};
use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self, Notification as _};
use lsp_types::request::{self, Request as _};
use serde_json::{Value, json};
use transport::{listen, notify, send};
use workspace::Workspace;

use crate::diagnostic::Error;
use crate::frontend::lower::Externs;
use crate::net::Net;

/// If checks take longer, answering for each outdated text would fall ever further behind.
const SLOW_CHECK: Duration = Duration::from_millis(250);
/// How often an idle server looks whether the editor's process has ended.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// The code and the message of a request's error.
type Refusal = (ErrorCode, String);

/// Serves until the editor says to exit, or its process ends. `externs` are names and files of nets.
pub(crate) fn serve(externs: &[(String, String)], editor: Option<u32>) -> Result<(), Error> {
    let externs = externs.iter().map(|(name, file)| Ok((name.clone(), Net::load(file)?)));
    let mut server = Server {
        workspace: Workspace::new(externs.collect::<Result<Externs, Error>>()?),
        stage: Stage::Starting,
        queue: VecDeque::new(),
        last_check: Duration::ZERO,
        requests_sent: 0,
        editor: editor.and_then(|id| Process::watched(id.into())),
    };
    let messages = listen()?;
    loop {
        server.queue.extend(messages.try_iter());
        let message = match server.queue.pop_front() {
            Some(message) => message,
            None if server.check_next() => continue,
            None => match messages.recv_timeout(WATCH_INTERVAL) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) if server.editor.iter().all(Process::is_alive) => {
                    continue;
                }
                Err(_) if server.stage == Stage::Starting => return Ok(()),
                Err(_) => break,
            },
        };
        if server.handle(message).is_break() {
            break;
        }
    }
    match server.stage {
        Stage::ShutDown => Ok(()),
        _ => Err(Error::message("the editor left without sending `shutdown`")),
    }
}

struct Server {
    workspace: Workspace,
    stage: Stage,
    /// What has been read and not handled.
    queue: VecDeque<Message>,
    last_check: Duration,
    requests_sent: i32,
    editor: Option<Process>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Running,
    ShutDown,
}

impl Server {
    fn handle(&mut self, message: Message) -> ControlFlow<()> {
        match message {
            Message::Request(request) => {
                let id = request.id.clone();
                send(match self.respond(request) {
                    Ok(result) => Response { id, response_result: Ok(result) },
                    Err((code, message)) => Response::new_err(id, code as i32, message),
                });
            }
            Message::Notification(it) if it.method == notification::Exit::METHOD => {
                return ControlFlow::Break(());
            }
            Message::Notification(it) if self.stage == Stage::Running => {
                _ = guarded(|| self.note(it))
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    /// Diagnostics come before an answer, unless an edit that is waiting would outdate them.
    fn respond(&mut self, Request { id, method, params }: Request) -> Result<Value, Refusal> {
        if self.is_queued(notification::Cancel::METHOD, |it| it["id"] == json!(id)) {
            return Err((ErrorCode::RequestCanceled, "the request was cancelled".into()));
        }
        let edit = notification::DidChangeTextDocument::METHOD;
        let is_same = |it: &Value| it["textDocument"]["uri"] == params["textDocument"]["uri"];
        if self.last_check > SLOW_CHECK && self.is_queued(edit, is_same) {
            return Err((ErrorCode::ContentModified, "the document has changed since".into()));
        }
        if !self.is_queued(edit, |_| true) {
            while self.check_next() {}
        }
        let bug = || Err((ErrorCode::InternalError, "this is a bug in netc".into()));
        guarded(|| self.answer(&method, params)).unwrap_or_else(bug)
    }

    fn is_queued(&self, method: &str, test: impl Fn(&Value) -> bool) -> bool {
        self.queue.iter().any(|message| {
            matches!(message, Message::Notification(it) if it.method == method && test(&it.params))
        })
    }

    /// Checks one document that needs it. False if there is none.
    fn check_next(&mut self) -> bool {
        if self.stage != Stage::Running {
            return false;
        }
        let start = Instant::now();
        if diagnostics::publish_next(&mut self.workspace) {
            self.last_check = start.elapsed();
            return true;
        }
        let Workspace { has_stale_hints, client, .. } = &mut self.workspace;
        if std::mem::take(has_stale_hints) && client.refreshes_hints {
            self.ask(request::InlayHintRefreshRequest::METHOD, Value::Null);
        }
        false
    }

    fn answer(&mut self, method: &str, params: Value) -> Result<Value, Refusal> {
        use request::*;
        let workspace = &self.workspace;
        match (self.stage, method) {
            (Stage::Starting, Initialize::METHOD) => Ok(self.initialize(&params)),
            (Stage::Starting, _) => {
                Err((ErrorCode::ServerNotInitialized, "`initialize` comes first".into()))
            }
            (Stage::ShutDown, _) | (_, Initialize::METHOD) => {
                Err((ErrorCode::InvalidRequest, format!("it is too late for `{method}`")))
            }
            (_, Shutdown::METHOD) => {
                self.stage = Stage::ShutDown;
                Ok(Value::Null)
            }
            (_, HoverRequest::METHOD) => with(workspace, params, hover::hover),
            (_, InlayHintRequest::METHOD) => with(workspace, params, hints::hints),
            (_, GotoDefinition::METHOD) => with(workspace, params, names::definition),
            (_, Completion::METHOD) => with(workspace, params, complete::complete),
            (_, SignatureHelpRequest::METHOD) => with(workspace, params, signature::help),
            (_, DocumentSymbolRequest::METHOD) => with(workspace, params, outline::symbols),
            (_, Formatting::METHOD) => with(workspace, params, Workspace::format),
            _ => Err((ErrorCode::MethodNotFound, format!("netc does not answer `{method}`"))),
        }
    }

    fn initialize(&mut self, params: &Value) -> Value {
        self.stage = Stage::Running;
        self.workspace.client = Client::new(&params["capabilities"]);
        self.editor =
            self.editor.take().or_else(|| Process::watched(params["processId"].as_u64()?));
        json!({
            "serverInfo": { "name": "netc", "version": env!("CARGO_PKG_VERSION") },
            "capabilities": {
                "positionEncoding": self.workspace.client.encoding.name(),
                "textDocumentSync": {
                    "openClose": true,
                    "change": lsp_types::TextDocumentSyncKind::INCREMENTAL,
                    "save": true,
                },
                "hoverProvider": true,
                "inlayHintProvider": true,
                "definitionProvider": true,
                "completionProvider": { "triggerCharacters": ["."] },
                "signatureHelpProvider": { "triggerCharacters": ["(", ","], "retriggerCharacters": ["="] },
                "documentSymbolProvider": true,
                "documentFormattingProvider": true,
            },
        })
    }

    /// A notification has no answer, so one that is not well formed is dropped.
    fn note(&mut self, Notification { method, params }: Notification) -> serde_json::Result<()> {
        use notification::*;
        use serde_json::from_value;
        match &*method {
            Initialized::METHOD if self.workspace.client.watches_files => {
                let options = json!({ "watchers": [{ "globPattern": "**/*.def" }] });
                let method = DidChangeWatchedFiles::METHOD;
                let registration =
                    json!({ "id": "imports", "method": method, "registerOptions": options });
                self.ask(
                    request::RegisterCapability::METHOD,
                    json!({ "registrations": [registration] }),
                );
            }
            DidOpenTextDocument::METHOD => self.workspace.open(from_value(params)?),
            DidChangeTextDocument::METHOD => self.workspace.change(from_value(params)?),
            DidSaveTextDocument::METHOD => self.workspace.save(from_value(params)?),
            DidCloseTextDocument::METHOD => {
                diagnostics::close(&mut self.workspace, from_value(params)?)
            }
            DidChangeWatchedFiles::METHOD => self.workspace.files_changed(from_value(params)?),
            _ => {}
        }
        Ok(())
    }

    /// Sends a request whose answer does not matter.
    fn ask(&mut self, method: &str, params: Value) {
        self.requests_sent += 1;
        send(Request { id: self.requests_sent.into(), method: method.into(), params });
    }
}

/// Answers with `null` if `handler` has nothing, as for a document that is not open.
fn with<P: serde::de::DeserializeOwned, R: serde::Serialize>(
    workspace: &Workspace,
    params: Value,
    handler: fn(&Workspace, P) -> Option<R>,
) -> Result<Value, Refusal> {
    let params = serde_json::from_value(params)
        .map_err(|cause| (ErrorCode::InvalidParams, cause.to_string()))?;
    Ok(json!(handler(workspace, params)))
}

/// A bug costs one answer, not the server. Its message goes to standard error, the editor's log.
fn guarded<R>(work: impl FnOnce() -> R) -> Option<R> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}
