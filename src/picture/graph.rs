//! What a picture shows: boxes, nested in frames, and the values that flow between them.

use indexmap::IndexSet;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::diagnostic::printable;

/// The most columns in a line of text, and the most lines below a box's first.
pub(super) const MAX_COLUMNS: usize = 56;
const MAX_DETAILS: usize = 12;

pub(super) type NodeId = usize;
pub(super) type ValueId = usize;

/// The frame of the whole net.
pub(super) const ROOT: NodeId = 0;

/// A node reads only values of earlier nodes. A frame comes just before the nodes in it.
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    pub values: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// An input or a result.
    Port,
    Operator,
    /// A variable where paths meet, or where a transform binds it.
    Variable,
    Net,
    Call,
    Loop,
    Branch,
    Transform,
}

pub(super) struct Node {
    pub kind: Kind,
    pub parent: NodeId,
    pub text: String,
    pub details: Vec<String>,
    /// Of a frame, the values that decide whether it runs.
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    /// Only the order of the edges tells the operands apart.
    pub is_ordered: bool,
    /// It is left out unless something needs it.
    pub is_optional: bool,
    /// Empty until [`Graph::finish`].
    pub children: Vec<NodeId>,
}

#[derive(Default)]
pub(super) struct Value {
    pub source: NodeId,
    pub name: String,
    pub of_type: String,
    /// It stands for the way back to a loop's next trip, and is drawn from its reader to its source.
    pub goes_back: bool,
    /// The last node that reads it, after [`Graph::finish`].
    pub last_reader: NodeId,
}

impl Kind {
    /// The fill and the outline.
    pub fn colors(self) -> [&'static str; 2] {
        match self {
            Self::Port => ["#d7e8fb", "#2f6db3"],
            Self::Operator | Self::Net => ["#ffffff", "#57606a"],
            Self::Variable => ["#eceff2", "#57606a"],
            Self::Call => ["#f5f6f8", "#7d8792"],
            Self::Loop => ["#fff7e6", "#b36b00"],
            Self::Branch => ["#edf8ee", "#2c7d3f"],
            Self::Transform => ["#f5effd", "#7a4bc2"],
        }
    }
}

impl Node {
    pub fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            parent: ROOT,
            text: text.into(),
            details: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            is_ordered: false,
            is_optional: !matches!(kind, Kind::Port | Kind::Operator | Kind::Net),
            children: Vec::new(),
        }
    }

    pub fn is_frame(&self) -> bool {
        !self.children.is_empty()
    }
}

impl Graph {
    /// Drops what nothing needs, closes the calls below `depth`, and makes each text fit to show.
    /// Gives the number of nodes that are left.
    pub fn finish(&mut self, depth: Option<usize>) -> usize {
        let mut is_shown = self.needed();
        for node in &mut self.nodes {
            node.inputs.retain(|&value| is_shown[self.values[value].source]);
        }
        if let Some(depth) = depth {
            self.close_calls(depth, &mut is_shown);
        }
        let shown: Vec<_> = (1..self.nodes.len()).filter(|&id| is_shown[id]).collect();
        for &id in &shown {
            let parent = self.nodes[id].parent;
            self.nodes[parent].children.push(id);
            self.nodes[id].inputs.iter().for_each(|&value| self.values[value].last_reader = id);
        }
        for node in &mut self.nodes {
            if node.details.len() > MAX_DETAILS {
                node.details.splice(MAX_DETAILS - 1.., ["…".into()]);
            }
            node.details.iter_mut().chain([&mut node.text]).for_each(|text| *text = fit(text));
        }
        shown.len()
    }

    /// The text beside the edges of a value.
    pub fn label(&self, value: ValueId) -> String {
        let Value { source, name, of_type, last_reader, .. } = &self.values[value];
        if *last_reader == ROOT && self.nodes[*source].kind == Kind::Variable {
            return String::new();
        }
        let is_named = !name.is_empty() && fit(name) != self.nodes[*source].text;
        match (is_named, of_type.is_empty()) {
            (true, false) => format!("{}: {}", fit(name), fit(of_type)),
            (true, true) => fit(name),
            (false, _) => fit(of_type),
        }
    }

    fn needed(&self) -> Vec<bool> {
        let mut is_needed = vec![false; self.nodes.len()];
        let mut pending: Vec<_> =
            (0..self.nodes.len()).filter(|&id| !self.nodes[id].is_optional).collect();
        while let Some(id) = pending.pop() {
            if std::mem::replace(&mut is_needed[id], true) {
                continue;
            }
            let node = &self.nodes[id];
            pending.push(node.parent);
            let inputs = node.inputs.iter().map(|&value| &self.values[value]);
            // A loop that does not run leaves a variable as it was, if it had a value.
            let matters =
                |value: &&Value| !value.goes_back || !self.nodes[value.source].inputs.is_empty();
            pending.extend(inputs.filter(matters).map(|value| value.source));
            // A loop's variable needs what the trip before left in it.
            let back = node.outputs.iter().map(|&value| &self.values[value]);
            pending.extend(back.filter(|value| value.goes_back).map(|value| value.last_reader));
        }
        is_needed
    }

    /// Makes one box of each call that is inside `depth` others.
    fn close_calls(&mut self, depth: usize, is_shown: &mut [bool]) {
        let mut calls = vec![0; self.nodes.len()];
        let mut shown_as: Vec<_> = (0..self.nodes.len()).collect();
        let mut inputs = vec![IndexSet::<ValueId>::new(); self.nodes.len()];
        for id in (1..self.nodes.len()).filter(|&id| is_shown[id]) {
            let node = &self.nodes[id];
            calls[id] = calls[node.parent] + usize::from(node.kind == Kind::Call);
            if calls[node.parent] > depth {
                shown_as[id] = shown_as[node.parent];
            }
            let is_outside =
                |value: &&ValueId| shown_as[self.values[**value].source] != shown_as[id];
            inputs[shown_as[id]].extend(node.inputs.iter().filter(is_outside));
        }
        for (id, inputs) in inputs.into_iter().enumerate() {
            is_shown[id] &= shown_as[id] == id;
            for &value in &inputs {
                let source = &mut self.values[value].source;
                if shown_as[*source] != *source {
                    *source = shown_as[*source];
                    self.nodes[*source].outputs.push(value);
                }
            }
            self.nodes[id].inputs = inputs.into_iter().collect();
        }
    }
}

/// One line of at most [`MAX_COLUMNS`], of characters that XML allows.
fn fit(text: &str) -> String {
    let line = printable(&clip(text, MAX_COLUMNS));
    line.replace(['\n', '\t', '\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// The start of `text`, with an ellipsis if it is wider than `columns`.
pub(super) fn clip(text: &str, columns: usize) -> String {
    let mut used = 0;
    let cut = text.char_indices().find(|(_, c)| {
        used += c.width().unwrap_or(1).max(1);
        used > columns
    });
    let Some((end, _)) = cut else { return text.into() };
    let mut start = text[..end].to_owned();
    start.pop();
    start + "…"
}

pub(super) fn columns(text: &str) -> usize {
    text.width()
}

/// Enough of the start of some source text to fill a line.
pub(super) fn one_line(source: &str) -> String {
    Vec::from_iter(source.split_whitespace().take(MAX_COLUMNS)).join(" ")
}
