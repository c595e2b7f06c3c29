//! A graph in Graphviz's language, which leaves the layout to Graphviz.

use std::fmt::{self, Write};

use super::graph::{Graph, Kind, Node, NodeId, ROOT};
use crate::diagnostic::recurse;

pub(super) fn write(f: &mut impl Write, graph: &Graph) -> fmt::Result {
    writeln!(
        f,
        r##"digraph {{
graph [label="{}", labelloc=t, labeljust=l, fontname=monospace, compound=true, ranksep=0.25]
node [shape=box, fontname=monospace, fontsize=13, height=0.3]
edge [fontname=monospace, fontsize=11, color="#57606a", fontcolor="#1a5499", arrowsize=0.7]"##,
        escape(&graph.nodes[ROOT].text)
    )?;
    let mut shown = Vec::new();
    declare(f, graph, ROOT, &mut shown)?;
    // An edge that is named inside a cluster would draw both its ends into it.
    let mut is_labelled = vec![false; graph.values.len()];
    for &id in &shown {
        let first =
            std::iter::successors(Some(id), |&id| graph.nodes[id].children.first().copied());
        let head = first.last().unwrap_or(id);
        for &input in &graph.nodes[id].inputs {
            let value = &graph.values[input];
            let mut attributes = Vec::new();
            if value.goes_back {
                attributes
                    .push(format!("dir=back, style=dashed, color=\"{}\"", Kind::Loop.colors()[1]));
            } else if !std::mem::replace(&mut is_labelled[input], true) {
                attributes.push(format!("label=\" {}\"", escape(&graph.label(input))));
            }
            attributes.extend((head != id).then(|| format!("lhead=cluster{id}")));
            writeln!(f, "n{} -> n{head} [{}]", value.source, attributes.join(", "))?;
        }
    }
    writeln!(f, "}}")
}

fn declare(
    f: &mut impl Write,
    graph: &Graph,
    frame: NodeId,
    shown: &mut Vec<NodeId>,
) -> fmt::Result {
    for &id in &graph.nodes[frame].children {
        shown.push(id);
        let node @ Node { kind, text, details, is_ordered, .. } = &graph.nodes[id];
        let ([fill, line], text) = (kind.colors(), escape(text));
        let colors = format!(r#"fillcolor="{fill}", color="{line}""#);
        if node.is_frame() {
            writeln!(
                f,
                r#"subgraph cluster{id} {{ graph [label="{text}", style=filled, {colors}]"#
            )?;
            recurse(|| declare(f, graph, id, shown))?;
            writeln!(f, "}}")?;
            continue;
        }
        let details: String = details.iter().map(|line| escape(line) + "\\l").collect();
        let style =
            if matches!(kind, Kind::Port | Kind::Variable) { "filled,rounded" } else { "filled" };
        let ordering = if *is_ordered { ", ordering=in" } else { "" };
        writeln!(f, r#"n{id} [label="{text}\n{details}", style="{style}", {colors}{ordering}]"#)?;
    }
    Ok(())
}

/// Graphviz also reads HTML's entities in a label.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
