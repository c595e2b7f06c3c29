//! The order within each layer, chosen so that few edges cross.

use super::Layers;

const SWEEPS: usize = 12;
/// Counting the crossings of two cells takes the product of their numbers of edges.
const MAX_PAIRS: usize = 400;

/// Where along its layer an edge ends.
type Place = (usize, i32);

impl Layers {
    pub(super) fn order(&mut self) {
        (0..self.rows.len()).for_each(|layer| self.number(layer));
        let mut best = (self.crossings(), self.rows.clone());
        for sweep in 0..SWEEPS {
            if best.0 == 0 {
                break;
            }
            let downwards = sweep % 2 == 0;
            for step in 1..self.rows.len() {
                self.sort(if downwards { step } else { self.rows.len() - 1 - step }, downwards);
            }
            // Swaps that change nothing by themselves may let others help.
            for on_ties in [sweep % 4 >= 2, false] {
                (0..self.rows.len()).for_each(|layer| self.swap_neighbours(layer, on_ties));
            }
            let crossings = self.crossings();
            if crossings < best.0 {
                best = (crossings, self.rows.clone());
            }
        }
        self.rows = best.1;
        (0..self.rows.len()).for_each(|layer| self.number(layer));
    }

    fn number(&mut self, layer: usize) {
        self.rows[layer].iter().enumerate().for_each(|(at, &cell)| self.cells[cell].order = at);
    }

    /// `end` is 0 for the upper end, and 1 for the lower.
    pub(super) fn place_of(&self, edge: usize, end: usize) -> Place {
        let (edge, cell) = (&self.edges[edge], &self.cells[self.edges[edge].cells[end]]);
        (cell.order, if end == 1 && cell.is_unordered { 0 } else { edge.ports[end] })
    }

    /// Sorts the cells by the mean place of their neighbours. One with none stays where it is.
    fn sort(&mut self, layer: usize, downwards: bool) {
        let end = usize::from(!downwards);
        let position = |&edge: &usize| {
            let ((order, port), cell) =
                (self.place_of(edge, end), &self.cells[self.edges[edge].cells[end]]);
            order as f64 + f64::from(port) / f64::from(cell.width + 1)
        };
        let (mut slots, mut moving) = (Vec::new(), Vec::new());
        for (slot, &cell) in self.rows[layer].iter().enumerate() {
            let edges = if downwards { &self.cells[cell].above } else { &self.cells[cell].below };
            if !edges.is_empty() {
                slots.push(slot);
                moving.push((edges.iter().map(position).sum::<f64>() / edges.len() as f64, cell));
            }
        }
        moving.sort_by(|left, right| left.0.total_cmp(&right.0));
        slots.into_iter().zip(moving).for_each(|(slot, (_, cell))| self.rows[layer][slot] = cell);
        self.number(layer);
    }

    fn swap_neighbours(&mut self, layer: usize, on_ties: bool) {
        let pairs = 1..self.rows[layer].len();
        for at in pairs.clone().chain(pairs.rev()) {
            let ids = [self.rows[layer][at - 1], self.rows[layer][at]];
            let [left, right] = ids.map(|cell| &self.cells[cell]);
            let sides = [(&left.above, &right.above, 0), (&left.below, &right.below, 1)];
            if sides.iter().any(|(left, right, _)| left.len() * right.len() > MAX_PAIRS) {
                continue;
            }
            let (mut now, mut swapped) = (0, 0);
            for (left, right, end) in sides {
                for (&left, &right) in
                    left.iter().flat_map(|left| right.iter().map(move |right| (left, right)))
                {
                    let order = self.place_of(left, end).cmp(&self.place_of(right, end));
                    now += usize::from(order.is_gt());
                    swapped += usize::from(order.is_lt());
                }
            }
            if swapped < now || (on_ties && swapped == now && now > 0) {
                self.rows[layer].swap(at - 1, at);
                (self.cells[ids[0]].order, self.cells[ids[1]].order) = (at, at - 1);
            }
        }
    }

    fn crossings(&self) -> usize {
        let below = |row: &Vec<usize>| {
            let edges = row.iter().flat_map(|&cell| &self.cells[cell].below);
            let mut places: Vec<_> =
                edges.map(|&edge| [0, 1].map(|end| self.place_of(edge, end))).collect();
            places.sort_unstable();
            // Each edge crosses the earlier ones that end to its right.
            let mut ends = Vec::new();
            let cross = |[_, end]: [Place; 2]| {
                let at = ends.partition_point(|&other| other <= end);
                ends.insert(at, end);
                ends.len() - 1 - at
            };
            places.into_iter().map(cross).sum::<usize>()
        };
        self.rows.iter().map(below).sum()
    }
}
