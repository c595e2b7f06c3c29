//! A drawing as SVG.

use std::fmt::{self, Write};

use super::graph::{Graph, Kind, Node};
use super::layout::{Drawing, FONTS, LINE, PADDING, Path, TITLE};
use crate::diagnostic::recurse;

const ARROW: i32 = 6;

pub(super) fn write(f: &mut impl Write, graph: &Graph, drawing: &Drawing) -> fmt::Result {
    let (Drawing { width, height, node, .. }, [large, small]) = (drawing, FONTS);
    let [_, back] = Kind::Loop.colors();
    writeln!(
        f,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" xml:space="preserve">
<title>{}</title>
<style>
text {{ font: {large}px "DejaVu Sans Mono", Menlo, Consolas, monospace; fill: #1f2328 }}
.detail, .label {{ font-size: {small}px; fill: #57606a }}
.label {{ fill: #1a5499 }}
path {{ fill: none; stroke: #57606a }}
path.back {{ stroke: {back}; stroke-dasharray: 4 3 }}
polygon {{ fill: #57606a }}
polygon.back {{ fill: {back} }}
</style>"#,
        escape(&graph.nodes[*node].text),
    )?;
    draw(f, graph, drawing, [0, 0])?;
    writeln!(f, "</svg>")
}

/// Positions are absolute, because viewers limit how deeply elements nest.
fn draw(f: &mut impl Write, graph: &Graph, drawing: &Drawing, [x, y]: [i32; 2]) -> fmt::Result {
    let Drawing { width, height, .. } = drawing;
    let node @ Node { kind, text, details, .. } = &graph.nodes[drawing.node];
    let ([fill, line], text) = (kind.colors(), escape(text));
    let (radius, outline) = match kind {
        Kind::Net => (0, "none"),
        Kind::Port | Kind::Variable => (12, line),
        _ => (4, line),
    };
    writeln!(
        f,
        r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}" fill="{fill}" stroke="{outline}"/>"#
    )?;
    if node.is_frame() || *kind == Kind::Net {
        let (left, base) = (x + drawing.title, y + TITLE - 7);
        writeln!(
            f,
            r#"<text x="{left}" y="{base}" style="font-weight: bold; fill: {line}">{text}</text>"#
        )?;
        for ([right, down], child) in &drawing.children {
            recurse(|| draw(f, graph, child, [x + right, y + down]))?;
        }
        return drawing.paths.iter().try_for_each(|path| edge(f, graph, path, [x, y]));
    }
    let (middle, base) = (x + width / 2, y + LINE + 2);
    let weight = if *kind == Kind::Call { r#" style="font-weight: bold""# } else { "" };
    writeln!(f, r#"<text x="{middle}" y="{base}" text-anchor="middle"{weight}>{text}</text>"#)?;
    for (detail, row) in details.iter().zip(1..) {
        let (left, base) = (x + PADDING, base + row * LINE);
        writeln!(f, r#"<text class="detail" x="{left}" y="{base}">{}</text>"#, escape(detail))?;
    }
    for &(value, port) in &drawing.outs {
        let (label, left, base) = (escape(&graph.label(value)), x + port + 5, y + height + 13);
        if !label.is_empty() {
            writeln!(f, r#"<text class="label" x="{left}" y="{base}">{label}</text>"#)?;
        }
    }
    Ok(())
}

fn edge(f: &mut impl Write, graph: &Graph, path: &Path, [x, y]: [i32; 2]) -> fmt::Result {
    let ([from, to], [top, leave, arrive, bottom]) =
        (path.x.map(|it| x + it), path.y.map(|it| y + it));
    let goes_back = graph.values[path.value].goes_back;
    let class = if goes_back { r#" class="back""# } else { "" };
    write!(f, r#"<path{class} d="M{from} {top}"#)?;
    if from != to {
        let arrive = arrive - ARROW;
        let half = leave.midpoint(arrive);
        write!(f, "V{leave}C{from} {half} {to} {half} {to} {arrive}")?;
    }
    writeln!(f, r#"V{bottom}"/>"#)?;
    let (x, tip, base) = match path.ends {
        [true, _] if goes_back => (from, top, top + ARROW),
        [_, true] if !goes_back => (to, bottom, bottom - ARROW),
        _ => return Ok(()),
    };
    writeln!(f, r#"<polygon{class} points="{x},{tip} {},{base} {},{base}"/>"#, x - 3, x + 3)
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
