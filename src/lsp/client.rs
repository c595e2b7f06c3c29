//! What the editor can do, and whether it still runs.

use lsp_types::{Documentation, MarkupContent, MarkupKind};
use serde_json::Value;

use super::positions::Encoding;

/// What the editor has not claimed, it is not sent.
#[derive(Default)]
pub(super) struct Client {
    pub encoding: Encoding,
    pub watches_files: bool,
    pub refreshes_hints: bool,
    pub nests_symbols: bool,
    pub takes_label_offsets: bool,
    pub takes_active_parameter: bool,
    pub takes_related_places: bool,
    /// Those that came after the protocol's first version.
    pub takes_all_completion_kinds: bool,
    pub hover_format: Format,
    pub completion_format: Format,
    pub signature_format: Format,
}

#[derive(Clone, Copy, Default)]
pub(super) enum Format {
    #[default]
    Plain,
    Markdown,
}

impl Client {
    pub fn new(capabilities: &Value) -> Self {
        let (workspace, document) = (&capabilities["workspace"], &capabilities["textDocument"]);
        let (completion, signature) =
            (&document["completion"], &document["signatureHelp"]["signatureInformation"]);
        let encodings = capabilities["general"]["positionEncodings"].as_array();
        let takes_utf8 = encodings.is_some_and(|all| all.contains(&Encoding::Utf8.name().into()));
        Self {
            encoding: if takes_utf8 { Encoding::Utf8 } else { Encoding::Utf16 },
            watches_files: workspace["didChangeWatchedFiles"]["dynamicRegistration"] == true,
            refreshes_hints: workspace["inlayHint"]["refreshSupport"] == true,
            nests_symbols: document["documentSymbol"]["hierarchicalDocumentSymbolSupport"] == true,
            takes_label_offsets: signature["parameterInformation"]["labelOffsetSupport"] == true,
            takes_active_parameter: signature["activeParameterSupport"] == true,
            takes_related_places: document["publishDiagnostics"]["relatedInformation"] == true,
            takes_all_completion_kinds: completion["completionItemKind"]["valueSet"].is_array(),
            hover_format: Format::preferred(&document["hover"]["contentFormat"]),
            completion_format: Format::preferred(
                &completion["completionItem"]["documentationFormat"],
            ),
            signature_format: Format::preferred(&signature["documentationFormat"]),
        }
    }
}

impl Format {
    fn preferred(formats: &Value) -> Self {
        if formats[0] == "markdown" { Self::Markdown } else { Self::Plain }
    }

    /// Plain text keeps all but the fences around code.
    pub fn content(self, markdown: String) -> MarkupContent {
        match self {
            Self::Markdown => MarkupContent { kind: MarkupKind::Markdown, value: markdown },
            Self::Plain => {
                let lines = Vec::from_iter(markdown.lines().filter(|it| !it.starts_with("```")));
                MarkupContent { kind: MarkupKind::PlainText, value: lines.join("\n") }
            }
        }
    }

    pub fn documentation(self, markdown: String) -> Documentation {
        match self {
            Self::Markdown => Documentation::MarkupContent(self.content(markdown)),
            Self::Plain => Documentation::String(self.content(markdown).value),
        }
    }
}

/// The editor's process.
pub(super) struct Process(u64);

impl Process {
    /// `None` if it cannot be seen, as from a container. Then only the end of the input tells.
    pub fn watched(id: u64) -> Option<Self> {
        Some(Self(id)).filter(Self::is_alive)
    }

    pub fn is_alive(&self) -> bool {
        let status = std::fs::read(format!("/proc/{}/stat", self.0)).unwrap_or_default();
        // The state follows the name, which is in parentheses.
        let state = status.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1));
        state.is_some_and(|&state| state != b'Z')
    }
}
