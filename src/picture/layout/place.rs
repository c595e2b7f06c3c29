//! Positions along the layers. Cells are joined by upright edges into columns, which move as one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Cell, Edge, Layers, PORT_GAP};

const ROUNDS: usize = 40;
/// The furthest that a column may step sideways inside a frame.
const MAX_STEP: i32 = 120;

/// The room between two boxes, and beside a lane.
const GAPS: [i32; 2] = [20, 12];

/// A column, and how far to its right the column that holds this should or must be.
type Link = (usize, i32);

impl Layers {
    pub(super) fn place(&mut self) {
        let upright = self.choose_upright();
        (0..self.cells.len()).for_each(|cell| self.spread_ports(cell, upright[cell]));

        // Until the end, a cell's `x` is from its column, which its top cell names.
        let count = self.cells.len();
        let mut column: Vec<_> = (0..count).collect();
        for &cell in self.rows.iter().flatten() {
            if let Some(edge) = upright[cell].map(|edge| &self.edges[edge]) {
                column[cell] = column[edge.cells[0]];
                self.cells[cell].x = self.cells[edge.cells[0]].x + edge.ports[0] - edge.ports[1];
            }
        }
        let [mut lefts, mut rights, mut pulls]: [Vec<Vec<Link>>; 3] =
            std::array::from_fn(|_| vec![Vec::new(); count]);
        for pair in self.rows.iter().flat_map(|row| row.windows(2)) {
            let [left, right] = [&self.cells[pair[0]], &self.cells[pair[1]]];
            let gap = GAPS[usize::from(left.drawing.is_none() || right.drawing.is_none())];
            let distance = left.x + left.width + gap - right.x;
            lefts[column[pair[1]]].push((column[pair[0]], distance));
            rights[column[pair[0]]].push((column[pair[1]], -distance));
        }
        for edge in &self.edges {
            let [from, to] = edge.cells.map(|cell| column[cell]);
            let [start, end] = [0, 1].map(|end| self.cells[edge.cells[end]].x + edge.ports[end]);
            if from != to {
                pulls[to].push((from, start - end));
                pulls[from].push((to, end - start));
            }
        }

        // Columns never cross, so they have an order from left to right.
        let mut waiting: Vec<_> = lefts.iter().map(Vec::len).collect();
        let mut sorted: Vec<_> =
            (0..count).filter(|&at| column[at] == at && waiting[at] == 0).collect();
        // How far each column reaches to its left and its right.
        let mut reach = vec![[0; 2]; count];
        for (cell, &column) in self.cells.iter().zip(&column) {
            let [left, right] = reach[column];
            reach[column] = [left.max(-cell.x), right.max(cell.x + cell.width)];
        }
        let mut x = vec![0; count];
        let least = |x: &[i32], at: usize| {
            lefts[at]
                .iter()
                .map(|&(other, distance)| x[other] + distance)
                .fold(reach[at][0], i32::max)
        };
        for next in 0.. {
            let Some(&at) = sorted.get(next) else { break };
            x[at] = least(&x, at);
            for &(right, _) in &rights[at] {
                waiting[right] -= 1;
                sorted.extend((waiting[right] == 0).then_some(right));
            }
        }
        // That is the narrowest arrangement. Within its width, the edges pull at the columns.
        let width = sorted.iter().map(|&at| x[at] + reach[at][1]).max().unwrap_or(0);
        for _ in 0..ROUNDS {
            sorted.reverse();
            for &at in &sorted {
                let target = |&(other, distance): &Link| x[other] + distance;
                let total: i64 = pulls[at].iter().map(|pull| i64::from(target(pull))).sum();
                let wanted =
                    total.checked_div(pulls[at].len() as i64).map_or(x[at], |mean| mean as i32);
                let most = rights[at].iter().map(target).fold(width - reach[at][1], i32::min);
                x[at] = wanted.min(most).max(least(&x, at));
            }
        }
        self.cells.iter_mut().zip(column).for_each(|(cell, column)| cell.x += x[column]);
        let left = self.cells.iter().map(|cell| cell.x).min().unwrap_or(0);
        self.cells.iter_mut().for_each(|cell| cell.x -= left);
    }

    /// For each cell, the edge that arrives upright. No two of them cross or share a cell. Long
    /// edges come first, and then those on the longest chain of boxes.
    fn choose_upright(&self) -> Vec<Option<usize>> {
        let mut chains = vec![[0; 2]; self.cells.len()];
        let all: Vec<_> = self.rows.iter().flatten().copied().collect();
        for end in [0, 1] {
            for step in 0..all.len() {
                let at = all[if end == 0 { step } else { all.len() - 1 - step }];
                let Cell { above, below, drawing, .. } = &self.cells[at];
                let next = [above, below][end]
                    .iter()
                    .map(|&edge| chains[self.edges[edge].cells[end]][end]);
                chains[at][end] = next.max().unwrap_or(0) + usize::from(drawing.is_some());
            }
        }
        let mut edges: Vec<_> = (0..self.edges.len()).collect();
        edges.sort_by_key(|&edge| {
            let [from, to] = self.edges[edge].cells;
            let is_long = self.cells[from].drawing.is_none() && self.cells[to].drawing.is_none();
            Reverse((is_long, chains[from][0] + chains[to][1]))
        });
        // Frames whose edges enter and leave far apart would make a staircase.
        edges.retain(|&edge| {
            let Edge { cells: [from, to], ports, .. } = self.edges[edge];
            let [from, to] = [&self.cells[from], &self.cells[to]];
            let is_near = |&above: &usize| (self.edges[above].ports[1] - ports[0]).abs() < MAX_STEP;
            !from.is_frame || to.below.is_empty() || from.above.iter().all(is_near)
        });
        let mut taken = vec![BTreeMap::new(); self.rows.len()];
        let mut upright = vec![None; self.cells.len()];
        for edge in edges {
            let [from, to] = self.edges[edge].cells.map(|cell| &self.cells[cell]);
            let taken = &mut taken[from.layer];
            let before = taken.range(..=from.order).next_back();
            let after = taken.range(from.order..).next();
            if before.is_none_or(|(_, &end)| end < to.order)
                && after.is_none_or(|(_, &end)| end > to.order)
            {
                taken.insert(from.order, to.order);
                upright[self.edges[edge].cells[1]] = Some(edge);
            }
        }
        upright
    }

    /// Gives each edge into a box its place: the upright one the middle, and the others beside it.
    fn spread_ports(&mut self, at: usize, upright: Option<usize>) {
        let cell = &self.cells[at];
        let Some(drawing) = cell.drawing.as_ref().filter(|_| !cell.is_frame) else { return };
        let (mut edges, middle) = (cell.above.clone(), drawing.width / 2);
        edges.sort_by_key(|&edge| self.place_of(edge, usize::from(!cell.is_unordered)));
        let last = edges.len() as i32 - 1;
        let centre =
            edges.iter().position(|&edge| Some(edge) == upright).map_or(last / 2, |at| at as i32);
        let step = ((middle - 8) / centre.max(last - centre).max(1)).min(PORT_GAP);
        for (edge, at) in edges.into_iter().zip(0..) {
            self.edges[edge].ports[1] = middle + (at - centre) * step;
        }
    }
}
