//! How much of its source a net gives away: what its reports need, or nothing.

use rustc_hash::FxHashMap;

use super::origin::{decode_origin, encode_origin};
use super::{Net, with_stack};
use crate::diagnostic::{Call, Origin, SourceFile, SourceMap, Span};
use crate::syntax::keep_marked;

impl Net {
    /// The net without its source: no code, file names, lines or columns.
    ///
    /// It keeps the names of variables and functions, which its errors then give instead, and the
    /// strings that it prints. A net that netc did not make loses each operator's `debug_info`.
    ///
    /// ```
    /// let mut unit = netc::CompilationUnit::new();
    /// unit.define("secret.def", "def double(x) -> (y):\n    y = 2 * x")?;
    /// let net = unit.create_net("double")?;
    /// assert!(net.to_text().contains("2 * x") && !net.stripped().to_text().contains("2 * x"));
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[must_use]
    pub fn stripped(&self) -> Self {
        let nowhere = |origin| Origin { span: Span::default(), ..origin };
        let mut def = with_stack(self.def().depth(), || self.def().clone());
        let mut pending = vec![&mut def];
        while let Some(net) = pending.pop() {
            for op in &mut net.op {
                op.debug_info = self.origin(op).map(nowhere).map(encode_origin);
                // It shows what to write in the author's own expressions.
                if op.r#type() == "Refuse" {
                    op.arg.retain(|argument| argument.name() != "help");
                }
            }
            for argument in net.op.iter_mut().flat_map(|op| &mut op.arg).chain(&mut net.arg) {
                pending.extend(argument.n.as_deref_mut().into_iter().chain(&mut argument.nets));
            }
        }
        let Some(signature) = self.signature() else {
            return Self::from_def(def).expect("it passed the same checks before");
        };
        let bare =
            |call: &Call| Call { site: nowhere(call.site), arguments: Vec::new(), ..call.clone() };
        let calls = self.sources().calls.iter().map(bare).collect();
        Self::assemble(
            def,
            signature.clone(),
            SourceMap { files: vec![SourceFile::withheld()], calls },
        )
    }

    /// The sources as a file may hold them: the statements that operators and calls come from, in
    /// files with no folder. Every span means what it did. `more` are those of further operators.
    pub(crate) fn public_sources(&self, more: &[Span]) -> SourceMap {
        let SourceMap { files, calls } = &**self.sources();
        let mut needed =
            Needed { files, is_used: vec![false; files.len()], texts: FxHashMap::default() };
        self.def().each_span(|span| needed.add(span));
        more.iter().for_each(|&span| needed.add(span));
        for Call { site, arguments, .. } in calls {
            needed.add(site.span);
            arguments.iter().for_each(|&(_, span)| needed.add(span));
        }
        // A template's use is in an earlier file than its expansion.
        for (at, file) in files.iter().enumerate().rev() {
            if let Some(usage) = file.expanded_at.filter(|_| needed.is_used[at]) {
                needed.add(usage);
            }
        }
        SourceMap { files: needed.into_files(), calls: calls.clone() }
    }
}

impl super::proto::NetDef {
    /// Visits the span of each operator that has one, at any depth.
    pub(super) fn each_span(&self, mut visit: impl FnMut(Span)) {
        let mut pending = vec![self];
        while let Some(net) = pending.pop() {
            for op in &net.op {
                decode_origin(op.debug_info()).into_iter().for_each(|origin| visit(origin.span));
                pending.extend(op.subnets());
            }
        }
    }
}

struct Needed<'a> {
    files: &'a [SourceFile],
    is_used: Vec<bool>,
    /// By the address of the text, which twins share.
    texts: FxHashMap<*const u8, Marks<'a>>,
}

struct Marks<'a> {
    text: &'a str,
    /// Whether a span starts at each byte. One may end far on, past code that was never compiled.
    starts: Vec<bool>,
    last_end: usize,
}

impl Needed<'_> {
    fn add(&mut self, Span { file, start, end }: Span) {
        let Some(SourceFile { text, .. }) = self.files.get(file.0 as usize) else { return };
        self.is_used[file.0 as usize] = true;
        let unmarked = || Marks { text, starts: vec![false; text.len() + 1], last_end: 0 };
        let marks = self.texts.entry(text.as_ptr()).or_insert_with(unmarked);
        marks.starts[text.len().min(start as usize)] = true;
        marks.last_end = marks.last_end.max(end as usize);
    }

    fn into_files(self) -> Vec<SourceFile> {
        let cut = |(address, Marks { text, starts, last_end })| {
            let kept = keep_marked(text, &starts);
            let length = kept.ceil_char_boundary(last_end).max(kept.trim_end().len());
            (address, SourceFile::new("", &kept[..length]))
        };
        let texts: FxHashMap<_, _> = self.texts.into_iter().map(cut).collect();
        let public = |(file, is_used): (&SourceFile, bool)| match is_used {
            true => texts[&file.text.as_ptr()].twin(own_name(&file.name), file.expanded_at),
            false => SourceFile::withheld(),
        };
        self.files.iter().zip(self.is_used).map(public).collect()
    }
}

/// The net may have been compiled on any system.
fn own_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
