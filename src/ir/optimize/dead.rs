//! Removes what no result, effect or possible failure depends on, carried values included.

use crate::diagnostic::recurse;
use crate::ir::{Block, Graph, Instr, Op, Value};

/// A loop that may make more trips than this is taken to be one that may never end.
const MAX_SURE_TRIPS: i64 = 1 << 40;

pub(crate) fn remove_dead(graph: &Graph, body: &mut Block) {
    let mut marker = Marker {
        nodes: Vec::new(),
        sources: vec![None; graph.value_count()],
        live: Live { instrs: Vec::new(), values: vec![false; graph.value_count()] },
        pending: body.results.clone(),
    };
    marker.enter(graph, body, None);
    marker.spread();
    let live = marker.live;
    live.sweep(body, &mut 0);
}

struct Live {
    /// In the order of a walk that visits an instruction before its blocks.
    instrs: Vec<bool>,
    values: Vec<bool>,
}

struct Marker<'a> {
    /// Each instruction, and the one whose block it is in.
    nodes: Vec<(&'a Instr, Option<u32>)>,
    /// By value: the instruction that has it as a result or as a parameter, and in which place.
    sources: Vec<Option<(u32, u32)>>,
    live: Live,
    pending: Vec<Value>,
}

impl<'a> Marker<'a> {
    fn enter(&mut self, graph: &Graph, block: &'a Block, parent: Option<u32>) {
        for instr in &block.instrs {
            let node = self.nodes.len() as u32;
            self.nodes.push((instr, parent));
            self.live.instrs.push(false);
            for values in
                instr.blocks.iter().map(|block| &block.params[..]).chain([&instr.outs[..]])
            {
                for (place, value) in (0..).zip(values) {
                    self.sources[value.0 as usize] = Some((node, place));
                }
            }
            let may_not_end = instr.op == Op::Loop
                && graph.known_int(instr.args[0]).is_some_and(|most| most > MAX_SURE_TRIPS);
            if instr.can_fail
                || may_not_end
                || instr.op.has_effect()
                || matches!(instr.op, Op::Restore(_))
            {
                self.keep(node);
            }
            if may_not_end && graph.known_int(instr.blocks[0].results[0]) == Some(1) {
                // Only a limit can end it, so what it piles up must still reach the memory limit.
                self.pending.extend(&instr.outs);
            }
            instr.blocks.iter().for_each(|block| recurse(|| self.enter(graph, block, Some(node))));
        }
    }

    /// Keeps an instruction, those around it, and what they need in order to run at all.
    fn keep(&mut self, node: u32) {
        let mut next = Some(node);
        while let Some(node) = next.filter(|&node| !self.live.instrs[node as usize]) {
            self.live.instrs[node as usize] = true;
            let (instr, parent) = self.nodes[node as usize];
            match instr.op {
                Op::If => self.pending.push(instr.args[0]),
                Op::Loop => {
                    self.pending.extend([instr.args[0], instr.args[1], instr.blocks[0].results[0]])
                }
                _ => self.pending.extend(
                    instr.args.iter().chain(instr.blocks.iter().flat_map(|block| &block.results)),
                ),
            }
            next = parent;
        }
    }

    fn spread(&mut self) {
        while let Some(value) = self.pending.pop() {
            let was_live = std::mem::replace(&mut self.live.values[value.0 as usize], true);
            let (Some((node, place)), false) = (self.sources[value.0 as usize], was_live) else {
                continue;
            };
            self.keep(node);
            let (instr, place) = (self.nodes[node as usize].0, place as usize);
            match instr.op {
                Op::If => self.pending.extend(instr.blocks.iter().map(|arm| arm.results[place])),
                Op::Loop if place > 0 => {
                    self.pending.extend([
                        instr.outs[place],
                        instr.args[place + 1],
                        instr.blocks[0].results[place],
                    ]);
                }
                _ => {}
            }
        }
    }
}

impl Live {
    fn sweep(&self, block: &mut Block, node: &mut usize) {
        block.instrs.retain_mut(|instr| {
            let is_live = self.instrs[*node];
            *node += 1;
            instr.blocks.iter_mut().for_each(|block| recurse(|| self.sweep(block, node)));
            if is_live && matches!(instr.op, Op::If | Op::Loop) {
                self.narrow(instr);
            }
            is_live
        });
    }

    /// Drops the dead results of a branch or a loop.
    fn narrow(&self, instr: &mut Instr) {
        let mut kept: Vec<_> = instr.outs.iter().map(|out| self.values[out.0 as usize]).collect();
        if instr.op == Op::Loop {
            kept[0] = true;
            instr.args = [instr.args[0]].into_iter().chain(only(&instr.args[1..], &kept)).collect();
        }
        instr.outs = only(&instr.outs, &kept).collect();
        for block in &mut instr.blocks {
            block.params = only(&block.params, &kept).collect();
            block.results = only(&block.results, &kept).collect();
        }
    }
}

fn only(values: &[Value], kept: &[bool]) -> impl Iterator<Item = Value> {
    values.iter().zip(kept).filter(|(_, kept)| **kept).map(|(value, _)| *value)
}
