//! Where everything goes: a layered drawing, from top to bottom.
//!
//! Each frame is laid out alone, and is then one large box in the frame around it, with a port on
//! its border for each value that crosses. A value that passes a layer takes one lane there,
//! however many boxes read it. Edges bend only between layers, so none crosses a box or a label.

mod order;
mod place;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::flow::TooLarge;
use super::graph::{Graph, Node, NodeId, ROOT, ValueId, columns};
use crate::diagnostic::recurse;

/// The most boxes and lanes in a picture.
pub(super) const MAX_CELLS: usize = 500_000;

/// Lengths in pixels.
pub(super) const LINE: i32 = 15;
pub(super) const PADDING: i32 = 10;
pub(super) const TITLE: i32 = 24;
const MARGIN: i32 = 14;
const LABEL: i32 = 17;
const PORT_GAP: i32 = 18;

/// The font sizes of a box's first line and of all other text.
pub(super) const FONTS: [i32; 2] = [13, 11];

/// A node and what is in it. Positions are from its top left corner.
#[derive(Default)]
pub(super) struct Drawing {
    pub node: NodeId,
    pub width: i32,
    pub height: i32,
    /// Where a frame's title starts.
    pub title: i32,
    /// Where on its border each value arrives and leaves.
    pub ins: Vec<(ValueId, i32)>,
    pub outs: Vec<(ValueId, i32)>,
    pub children: Vec<([i32; 2], Drawing)>,
    pub paths: Vec<Path>,
}

impl Drop for Drawing {
    fn drop(&mut self) {
        recurse(|| self.children.clear());
    }
}

/// A part of an edge: down at `x[0]`, across between `y[1]` and `y[2]`, and down at `x[1]`.
pub(super) struct Path {
    pub value: ValueId,
    pub x: [i32; 2],
    pub y: [i32; 4],
    /// Whether the whole edge starts here, and whether it ends here.
    pub ends: [bool; 2],
}

/// What takes room in a layer: a node, or else a lane.
#[derive(Default)]
struct Cell {
    drawing: Option<Drawing>,
    layer: usize,
    /// With the labels below a box.
    width: i32,
    height: i32,
    /// The edges that arrive and that leave.
    above: Vec<usize>,
    below: Vec<usize>,
    /// Its edges may arrive in any order.
    is_unordered: bool,
    /// Its edges arrive at fixed places.
    is_frame: bool,
    /// Its position in its layer.
    order: usize,
    x: i32,
}

/// Joins two neighbouring layers. `ports` are offsets from each cell's left side.
struct Edge {
    value: ValueId,
    cells: [usize; 2],
    ports: [i32; 2],
    ends: [bool; 2],
}

#[derive(Default)]
struct Layers {
    cells: Vec<Cell>,
    edges: Vec<Edge>,
    rows: Vec<Vec<usize>>,
}

pub(super) fn lay_out(graph: &Graph) -> Result<Drawing, TooLarge> {
    frame(graph, ROOT, &mut { MAX_CELLS })
}

/// The width of monospaced text.
pub(super) fn width(text: &str, font: i32) -> i32 {
    (columns(text) as i32 * font * 61 + 99) / 100
}

fn frame(graph: &Graph, id: NodeId, budget: &mut usize) -> Result<Drawing, TooLarge> {
    let node = &graph.nodes[id];
    let draw = |&child: &NodeId| match graph.nodes[child].is_frame() {
        true => recurse(|| frame(graph, child, budget)),
        false => Ok(leaf(graph, child)),
    };
    let children = node.children.iter().map(draw).collect::<Result<Vec<_>, _>>()?;
    let last = std::iter::successors(Some(id), |&id| graph.nodes[id].children.last().copied());
    let mut layers = Layers::new(graph, children, last.last().unwrap_or(id), budget)?;
    layers.order();
    layers.place();

    let mut drawing = layers.into_drawing();
    drawing.node = id;
    // The title takes the first gap between the entering edges that is wide enough.
    let title = width(&node.text, FONTS[0]);
    drawing.title = drawing.ins.iter().fold(PADDING, |start, &(_, x)| {
        if x < start + title + PADDING { x + PADDING } else { start }
    });
    drawing.width = drawing.width.max(drawing.title + title + PADDING);
    let step = (title / node.inputs.len().max(1) as i32).min(PORT_GAP);
    let conditions =
        node.inputs.iter().zip(0..).map(|(&value, at)| (value, drawing.title + 6 + at * step));
    drawing.ins.splice(..0, conditions.collect::<Vec<_>>());
    Ok(drawing)
}

fn leaf(graph: &Graph, id: NodeId) -> Drawing {
    let Node { text, details, inputs, outputs, .. } = &graph.nodes[id];
    let text =
        details.iter().map(|line| width(line, FONTS[1])).fold(width(text, FONTS[0]), i32::max);
    let is_shown =
        |&&value: &&ValueId| graph.values[value].last_reader > id || !graph.label(value).is_empty();
    let (back, forward): (Vec<ValueId>, Vec<_>) =
        outputs.iter().filter(is_shown).partition(|&&value| graph.values[value].goes_back);

    let mut drawing = Drawing::default();
    let mut next = 0;
    for &value in &forward {
        drawing.outs.push((value, next));
        next += width(&graph.label(value), FONTS[1]) + PORT_GAP;
    }
    let span = drawing.outs.last().map_or(0, |out| out.1);
    let ports = span.max((inputs.len() as i32 - 1) * 14).max(PORT_GAP + 6);
    drawing.width = (text.max(ports) + 2 * PADDING + 1) & !1;
    drawing.outs.iter_mut().for_each(|out| out.1 += (drawing.width - span) / 2);
    drawing.outs.extend(back.iter().map(|&value| (value, drawing.width / 2 - 12)));
    // Their order is all that counts for now.
    drawing.ins = inputs.iter().copied().zip(0..).collect();
    (drawing.node, drawing.height) = (id, LINE * (details.len() as i32 + 1) + PADDING);
    drawing
}

impl Layers {
    /// The first layer has a lane for each value that enters, and the last for each that is read
    /// after the node `last`.
    fn new(
        graph: &Graph,
        mut children: Vec<Drawing>,
        last: NodeId,
        budget: &mut usize,
    ) -> Result<Self, TooLarge> {
        // An input may have been added after its first reader's frame.
        children.sort_by_key(|child| !child.ins.is_empty());
        let mut layers = Self::default();
        let mut sources = FxHashMap::default();
        let mut readers: IndexMap<ValueId, Vec<(usize, usize)>> = IndexMap::new();
        for (at, child) in children.iter().enumerate() {
            sources.extend(child.outs.iter().map(|&(value, x)| (value, (at, x))));
            for (port, &(value, _)) in child.ins.iter().enumerate() {
                readers.entry(value).or_default().push((at, port));
            }
        }
        let outs = children.iter().flat_map(|child| &child.outs).map(|out| out.0);
        let leaving: IndexSet<_> =
            outs.filter(|&value| graph.values[value].last_reader > last).collect();
        let ranks = rank(&children, &sources, &readers);
        let bottom = ranks.iter().max().map_or(1, |rank| rank + 1);
        layers.rows = vec![Vec::new(); bottom + 1];
        for (drawing, layer) in children.into_iter().zip(ranks) {
            let node = &graph.nodes[drawing.node];
            let labels = drawing.outs.iter().filter(|_| !node.is_frame());
            let labels = labels.map(|&(value, x)| (x, width(&graph.label(value), FONTS[1])));
            let right = labels.filter(|label| label.1 > 0).map(|(x, width)| x + 5 + width).max();
            layers.add(Cell {
                layer,
                width: drawing.width.max(right.unwrap_or(0)),
                height: drawing.height + right.map_or(0, |_| LABEL),
                is_unordered: !node.is_ordered && !node.is_frame(),
                is_frame: node.is_frame(),
                drawing: Some(drawing),
                ..Cell::default()
            });
        }

        leaving.iter().for_each(|&value| _ = readers.entry(value).or_default());
        for (value, readers) in readers {
            let source = sources.get(&value).copied();
            let mut lanes = vec![source.unwrap_or_else(|| (layers.add(Cell::default()), 0))];
            let top = layers.cells[lanes[0].0].layer;
            let lowest = readers.iter().map(|&(cell, _)| layers.cells[cell].layer - 1).max();
            let lowest = if leaving.contains(&value) { bottom } else { lowest.unwrap_or(top) };
            *budget = budget.checked_sub(1 + readers.len() + lowest - top).ok_or(TooLarge)?;
            for layer in top + 1..=lowest {
                let lane = (layers.add(Cell { layer, ..Cell::default() }), 0);
                layers.join(value, [lanes[lanes.len() - 1], lane], false);
                lanes.push(lane);
            }
            for (cell, port) in readers {
                let Cell { drawing: Some(drawing), layer, is_frame, .. } = &layers.cells[cell]
                else {
                    continue;
                };
                let ends = !is_frame || port < graph.nodes[drawing.node].inputs.len();
                layers.join(value, [lanes[layer - 1 - top], (cell, drawing.ins[port].1)], ends);
            }
        }
        Ok(layers)
    }

    fn add(&mut self, cell: Cell) -> usize {
        self.rows[cell.layer].push(self.cells.len());
        self.cells.push(cell);
        self.cells.len() - 1
    }

    fn join(&mut self, value: ValueId, [from, to]: [(usize, i32); 2], ends: bool) {
        let source = &mut self.cells[from.0];
        let ends = [source.drawing.is_some() && !source.is_frame, ends];
        source.below.push(self.edges.len());
        self.cells[to.0].above.push(self.edges.len());
        self.edges.push(Edge { value, cells: [from.0, to.0], ports: [from.1, to.1], ends });
    }

    fn into_drawing(self) -> Drawing {
        let Self { mut cells, edges, rows } = self;
        let xs =
            |edge: &Edge| [0, 1].map(|end| MARGIN + cells[edge.cells[end]].x + edge.ports[end]);
        let mut drawing = Drawing::default();
        let mut tops = vec![0; cells.len()];
        // The top and the bottom of each layer.
        let mut bands = Vec::new();
        for (layer, row) in rows.iter().enumerate() {
            let least = if layer == 0 { TITLE - 8 } else { 0 };
            let height = row.iter().map(|&cell| cells[cell].height).fold(least, i32::max);
            let arriving =
                row.iter().flat_map(|&cell| &cells[cell].above).map(|&edge| xs(&edges[edge]));
            let sideways = arriving.map(|[from, to]| (from - to).abs()).max();
            let gap = sideways.map_or(MARGIN, |sideways| 18 + (sideways / 7).min(70));
            let top = if layer == 0 { 0 } else { drawing.height + gap };
            for &cell in row {
                let is_source = cells[cell].above.is_empty() && layer > 0;
                tops[cell] = top + if is_source { height - cells[cell].height } else { 0 };
            }
            drawing.height = top + height;
            bands.push([top, top + height]);
        }
        for edge in &edges {
            let [from, to] = edge.cells.map(|cell| &cells[cell]);
            let start = tops[edge.cells[0]] + from.drawing.as_ref().map_or(0, |it| it.height);
            let y = [start, bands[from.layer][1], bands[to.layer][0], tops[edge.cells[1]]];
            let x = xs(edge);
            if from.layer == 0 {
                drawing.ins.push((edge.value, x[0]));
            }
            if to.layer + 1 == rows.len() {
                drawing.outs.push((edge.value, x[1]));
            }
            drawing.paths.push(Path { value: edge.value, x, y, ends: edge.ends });
        }
        drawing.ins.sort_by_key(|port| port.1);
        drawing.ins.dedup();
        drawing.width =
            cells.iter().map(|cell| cell.x + cell.width).max().unwrap_or(0) + 2 * MARGIN;
        let placed = cells.iter_mut().zip(tops);
        drawing.children = placed
            .filter_map(|(cell, top)| Some(([MARGIN + cell.x, top], cell.drawing.take()?)))
            .collect();
        drawing
    }
}

/// The layer of each node, from 1: as high as can be, and then lower where that shortens the edges.
fn rank(
    nodes: &[Drawing],
    sources: &FxHashMap<ValueId, (usize, i32)>,
    readers: &IndexMap<ValueId, Vec<(usize, usize)>>,
) -> Vec<usize> {
    let mut ranks = vec![0; nodes.len()];
    // How far down each value goes.
    let mut lowest = FxHashMap::default();
    for (at, node) in nodes.iter().enumerate() {
        let above = node.ins.iter().filter_map(|(value, _)| sources.get(value));
        ranks[at] = 1 + above.map(|source| ranks[source.0]).max().unwrap_or(0);
        for (value, _) in &node.ins {
            let lowest = lowest.entry(*value).or_insert(0);
            *lowest = ranks[at].max(*lowest);
        }
    }
    for (at, node) in nodes.iter().enumerate().rev() {
        let read: Vec<_> = node.outs.iter().filter_map(|(value, _)| readers.get(value)).collect();
        let Some(target) = read.iter().copied().flatten().map(|reader| ranks[reader.0] - 1).min()
        else {
            continue;
        };
        if node.ins.iter().filter(|(value, _)| lowest[value] < target).count() <= read.len() {
            ranks[at] = target;
            node.ins
                .iter()
                .for_each(|(value, _)| _ = lowest.insert(*value, target.max(lowest[value])));
        }
    }
    ranks
}
