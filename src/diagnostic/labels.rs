//! The places that a report points at: its own, and the calls and template uses that led there.

use super::{Call, Diagnostic, Origin, SourceFile, SourceMap, Span};

/// A longer trail shows this many steps at each end.
const STEPS_SHOWN: usize = 4;
/// The most characters of an argument that a label quotes.
const MAX_QUOTED: usize = 40;

pub(crate) struct Label {
    pub span: Span,
    pub text: String,
    pub primary: bool,
}

/// The labels of `diagnostic`, the primary one first, and its notes.
pub(super) fn collect(diagnostic: &Diagnostic, sources: &SourceMap) -> (Vec<Label>, Vec<String>) {
    let secondary = |(span, text)| Label { span, text, primary: false };
    let (mut labels, mut notes) = (Vec::new(), diagnostic.notes.clone());
    if let Some(origin) = diagnostic.origin {
        labels.push(Label { span: origin.span, text: diagnostic.label.clone(), primary: true });
        let mut steps = trail(diagnostic, origin, sources);
        if steps.len() > 2 * STEPS_SHOWN + 1 {
            let hidden = steps.drain(STEPS_SHOWN..steps.len() - STEPS_SHOWN).len();
            notes.push(format!("note: {hidden} more calls in between are not shown"));
        }
        for (span, text) in steps {
            if !labels.iter().any(|label| label.span == span && label.text == text) {
                labels.push(secondary((span, text)));
            }
        }
    }
    labels.extend(diagnostic.related.iter().cloned().map(secondary));
    let file = |span: Span| sources.files.get(span.file.0 as usize);
    labels.retain(|label| file(label.span).is_some_and(|file| !file.is_withheld()));
    labels.retain(|label| label.primary || !file(label.span).is_some_and(SourceFile::is_generated));
    if let Some(origin) = diagnostic.origin
        && file(origin.span).is_some_and(SourceFile::is_withheld)
    {
        notes.splice(..0, in_words(diagnostic, origin, sources));
    }
    (labels, notes)
}

/// What the labels would have said, for a place in a stripped net.
fn in_words(diagnostic: &Diagnostic, origin: Origin, sources: &SourceMap) -> Vec<String> {
    let callees = sources.callers(origin).take(2 * STEPS_SHOWN);
    let callees = Vec::from_iter(callees.map(|call| format!("`{}`", call.callee)));
    let place =
        if callees.is_empty() { "the entry".into() } else { callees.join(", called from ") };
    // An operand with no name is called by its expression, of which only this is left.
    let is_telling = !diagnostic.label.is_empty() && !diagnostic.label.contains("`(...)`");
    let label = is_telling.then(|| format!("note: {}", diagnostic.label));
    label
        .into_iter()
        .chain([format!("note: in {place}; the net is stripped of its source")])
        .collect()
}

/// The template uses and calls around `origin`, innermost first.
fn trail(diagnostic: &Diagnostic, mut origin: Origin, sources: &SourceMap) -> Vec<(Span, String)> {
    let texts = [&diagnostic.message, &diagnostic.label];
    let mut names: Vec<_> = texts.iter().flat_map(|t| t.split('`').skip(1).step_by(2)).collect();
    let mut steps = Vec::new();
    let mut expanded = rustc_hash::FxHashSet::default();
    loop {
        let mut file = origin.span.file;
        while let Some(usage) = sources.files.get(file.0 as usize).and_then(|file| file.expanded_at)
            && expanded.insert(file)
        {
            steps.push((usage, "in this use of the template".into()));
            file = usage.file;
        }
        let Some(call) = origin.call.and_then(|call| sources.calls.get(call.0 as usize)) else {
            return steps;
        };
        steps.push((call.site.span, describe(call, &mut names, sources)));
        origin = call.site;
    }
}

/// Says what the callee's `names` stand for, and replaces them with the caller's words for them.
fn describe<'a>(call: &Call, names: &mut Vec<&'a str>, sources: &'a SourceMap) -> String {
    let (inner, mut facts) = (std::mem::take(names), Vec::new());
    for (parameter, span) in call.arguments.iter().filter(|(name, _)| inner.contains(&&**name)) {
        let argument = sources.snippet(*span);
        names.push(argument);
        if !argument.is_empty() && argument != parameter {
            let line = argument.lines().next().unwrap_or("");
            let quoted: String = line.chars().take(MAX_QUOTED).collect();
            let cut = if quoted.len() < argument.len() { "…" } else { "" };
            facts.push(format!("`{parameter}` is `{quoted}{cut}`"));
        }
    }
    match facts.as_slice() {
        [] => "in this call".into(),
        [only] => format!("in this call, {only}"),
        [most @ .., last] => format!("in this call, {} and {last}", most.join(", ")),
    }
}
