//! Source text, places in it, and the inlined calls that lead to a place.

use std::sync::Arc;

use super::lines::{LineStarts, Lines};

/// A longer call is not quoted as the name of its result.
const MAX_QUOTED: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FileId(pub u32);

/// A range of bytes in one file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallId(pub u32);

/// A span, and the innermost inlined call that it runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub span: Span,
    pub call: Option<CallId>,
}

impl From<Span> for Origin {
    fn from(span: Span) -> Self {
        Self { span, call: None }
    }
}

/// One inlined call. Its own `site.call` is always an earlier entry of the table.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub site: Origin,
    pub callee: String,
    /// What inlining put before the callee's blobs, such as `outer0/inner2/`.
    pub prefix: String,
    /// Each parameter and the span of the argument that it was given.
    pub arguments: Vec<(String, Span)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SourceFile {
    pub name: Arc<str>,
    pub text: Arc<str>,
    /// Each use of a template is a file of its own that shares the template's text, so a bare
    /// span is enough to find the use. The span is always in an earlier file.
    pub expanded_at: Option<Span>,
    line_starts: Arc<LineStarts>,
}

impl SourceFile {
    pub fn new(name: &str, text: &str) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            expanded_at: None,
            line_starts: Arc::default(),
        }
    }

    /// Stands in for source that a net does not hold.
    pub fn withheld() -> Self {
        Self::new("", "")
    }

    pub fn is_withheld(&self) -> bool {
        self.name.is_empty() && self.text.is_empty()
    }

    /// Whether the Python package wrote it, so that its calls would tell a reader nothing.
    pub fn is_generated(&self) -> bool {
        self.name.starts_with("<netc")
    }

    pub fn lines(&self) -> Lines<'_> {
        Lines::cached(&self.text, &self.line_starts)
    }

    /// The same text under another name.
    pub fn twin(&self, name: &str, expanded_at: Option<Span>) -> Self {
        Self { name: name.into(), expanded_at, ..self.clone() }
    }

    /// The name of the file that the text is from, and how many lines and columns come before it.
    ///
    /// A net from the tracer has none of the Rust source. Each call is a file of one line, whose
    /// name is the call's place: `main.rs:12:5`.
    pub fn start(&self) -> (&str, usize, usize) {
        let place = || {
            let mut parts = self.name.rsplitn(3, ':');
            let mut before = || Some(parts.next()?.parse::<u32>().ok()?.checked_sub(1)? as usize);
            let (columns, lines) = (before()?, before()?);
            Some((parts.next().filter(|name| name.ends_with(".rs"))?, lines, columns))
        };
        place().unwrap_or((&self.name, 0, 0))
    }
}

/// Everything that spans and origins refer to.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SourceMap {
    pub files: Vec<SourceFile>,
    pub calls: Vec<Call>,
}

impl SourceMap {
    pub fn add_file(&mut self, name: &str, text: &str) -> FileId {
        self.push(SourceFile::new(name, text))
    }

    /// A twin of `template`, for the spans of its expansion at `usage`.
    pub fn add_expansion(&mut self, template: FileId, usage: Span) -> FileId {
        self.push(SourceFile { expanded_at: Some(usage), ..self.file(template).clone() })
    }

    fn push(&mut self, file: SourceFile) -> FileId {
        self.files.push(file);
        FileId(self.files.len() as u32 - 1)
    }

    pub fn add_call(&mut self, call: Call) -> CallId {
        self.calls.push(call);
        CallId(self.calls.len() as u32 - 1)
    }

    /// Adds all of `other`, as if it were inlined under the call `site`. The result maps an origin
    /// in `other` to the same place in this map.
    pub fn absorb(
        &mut self,
        other: &Self,
        site: Option<CallId>,
    ) -> impl Fn(Origin) -> Origin + Copy + use<> {
        let (files, calls) = (self.files.len() as u32, self.calls.len() as u32);
        let move_span = move |span: Span| Span { file: FileId(span.file.0 + files), ..span };
        let move_origin = move |origin: Origin| Origin {
            span: move_span(origin.span),
            call: origin.call.map(|call| CallId(call.0 + calls)).or(site),
        };
        self.files.extend(other.files.iter().map(|file| SourceFile {
            expanded_at: file.expanded_at.map(move_span),
            ..file.clone()
        }));
        let prefix = site.map_or(String::new(), |site| self.call(site).prefix.clone());
        for mut call in other.calls.iter().cloned() {
            call.site = move_origin(call.site);
            call.prefix.insert_str(0, &prefix);
            call.arguments.iter_mut().for_each(|(_, span)| *span = move_span(*span));
            self.calls.push(call);
        }
        move_origin
    }

    /// Whether the span and the call of `origin` are in this map.
    pub fn contains(&self, Origin { span, call }: Origin) -> bool {
        let file = self.files.get(span.file.0 as usize);
        file.is_some_and(|file| span.start <= span.end && span.end as usize <= file.text.len())
            && call.is_none_or(|call| (call.0 as usize) < self.calls.len())
    }

    pub fn file(&self, id: FileId) -> &SourceFile {
        &self.files[id.0 as usize]
    }

    pub fn call(&self, id: CallId) -> &Call {
        &self.calls[id.0 as usize]
    }

    /// The calls that led to `origin`, innermost first.
    pub fn callers(&self, origin: Origin) -> impl Iterator<Item = &Call> {
        let first = origin.call.map(|id| self.call(id));
        std::iter::successors(first, |call| call.site.call.map(|id| self.call(id)))
    }

    /// The name of the variable that `blob` is at `origin`, without what inlining and templates
    /// added; for the result of a call, the text of that call. `None` for a temporary.
    pub fn variable(&self, blob: &str, origin: Origin) -> Option<String> {
        if blob.rsplit('/').next().is_some_and(|last| last.starts_with('$')) {
            return None;
        }
        let open = self.callers(origin).find_map(|call| blob.strip_prefix(&call.prefix));
        let mut name = open.unwrap_or(blob);
        let owns = |call: &&Call| blob.starts_with(&call.prefix);
        let ended = name.contains('/').then(|| self.calls.iter().filter(owns));
        if let Some(call) = ended.and_then(|calls| calls.max_by_key(|call| call.prefix.len()))
            && blob.len() - call.prefix.len() < name.len()
        {
            name = &blob[call.prefix.len()..];
            let (Span { file, start, end }, site) = (origin.span, call.site.span);
            let is_operand = site.file == file && start <= site.start && site.end <= end;
            let text = self.snippet(site);
            let is_short = (1..=MAX_QUOTED).contains(&text.len()) && !text.contains('\n');
            if is_operand || name == "out" {
                return Some(if is_short { text.into() } else { format!("{}(...)", call.callee) });
            }
        }
        Some(name.split('$').next()?.replace('/', "."))
    }

    /// The text under `span`; empty if the span is not in its file.
    pub fn snippet(&self, span: Span) -> &str {
        let file = self.files.get(span.file.0 as usize);
        file.and_then(|file| file.text.get(span.start as usize..span.end as usize)).unwrap_or("")
    }
}
