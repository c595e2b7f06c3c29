//! Splits the tiny tensors of a loop into one value for each element, so that they live in
//! registers and the loop can become native code.
//!
//! `choice` decides which loops gain, and `elements` and its siblings rewrite single instructions.
//! This file takes elements through branches, loops and lists.

mod algebra;
mod choice;
mod classes;
mod elements;
mod folds;
mod subscripts;

use rustc_hash::FxHashMap;

use crate::diagnostic::recurse;
use crate::ir::Optimized;
use crate::ir::optimize::{count_to, optimize, rebuilt};
use crate::ir::{
    Block, Builder, Built, Dim, Graph, Instr, Item, ListOp, Op, Rewrite, Substitution, TensorType,
    Value,
};
use crate::kernels::{BinaryOp, Dims};
use choice::Choice;

const MAX_ELEMENTS: usize = 36;
const MAX_SIZE: usize = 8;

pub(super) fn scalarize(b: &mut Builder, body: Block) -> Built<Block> {
    let Some(choice) = Choice::make(b, &body) else { return Ok(body) };
    let mut pass = Scalarize {
        choice,
        wholes: Substitution::default(),
        split: FxHashMap::default(),
        is_active: false,
    };
    let body = rebuilt(b, &body, &[], &mut pass)?;
    optimize(b, &body, &[]).map(Optimized::into_block)
}

/// The shape of a tensor that is small enough to split, or of such items of a list.
fn tiny_shape(graph: &Graph, value: Value) -> Option<Dims> {
    let shape = graph.type_of(value).element()?.exact_shape()?;
    let is_tiny = shape.iter().all(|size| (1..=MAX_SIZE).contains(size))
        && shape.iter().copied().fold(1, usize::saturating_mul) <= MAX_ELEMENTS;
    is_tiny.then_some(shape)
}

/// How many elements such a tensor has.
fn count(graph: &Graph, value: Value) -> usize {
    graph.tensor(value).exact_len().expect("a tiny tensor has constant sizes")
}

/// Its methods take values of the old graph, and give values of the new one.
struct Scalarize {
    choice: Choice,
    wholes: Substitution,
    /// The rank-0 elements, row by row, of each value that has no whole.
    split: FxHashMap<Value, Vec<Value>>,
    /// Inside a chosen loop.
    is_active: bool,
}

impl Rewrite for Scalarize {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.wholes
    }

    fn inline(&mut self, b: &mut Builder, body: &Block, _: &[Value]) -> Built<Vec<Value>> {
        self.block(b, body)?;
        self.wholes(b, &body.results)
    }
}

impl Scalarize {
    fn block(&mut self, b: &mut Builder, block: &Block) -> Built<()> {
        for instr in &block.instrs {
            b.site = instr.site;
            let flat = instr.args.first().is_some_and(|&list| self.choice.is_flat(list));
            match &instr.op {
                Op::If => self.branch(b, instr)?,
                Op::Loop => self.repetition(b, instr)?,
                Op::List(op) if flat || self.choice.is_flat(instr.outs[0]) => {
                    self.list(b, instr, op)?
                }
                _ if self.is_active && elements::cost(b, instr).is_some() => {
                    self.by_element(b, instr)?
                }
                _ => {
                    let args = self.wholes(b, &instr.args)?;
                    self.wholes.bind(&instr.outs, &b.re_emit(instr, &args)?);
                }
            }
        }
        Ok(())
    }

    fn whole(&self, b: &mut Builder, old: Value) -> Built<Value> {
        let Some(elements) = self.split.get(&old) else { return Ok(self.wholes.get(old)) };
        let shape = b.shape(old)?;
        let flat = if let [only] = elements[..] { only } else { b.stack(elements)? };
        b.reshape(flat, &shape)
    }

    fn wholes(&self, b: &mut Builder, old: &[Value]) -> Built<Vec<Value>> {
        old.iter().map(|&old| self.whole(b, old)).collect()
    }

    fn elements(&self, b: &mut Builder, old: Value) -> Built<Vec<Value>> {
        if let Some(elements) = self.split.get(&old) {
            return Ok(elements.clone());
        }
        let whole = self.wholes.get(old);
        if b.is_single(old) {
            return Ok(vec![b.reshape(whole, &[])?]);
        }
        let places = self.places(b, old, &[])?;
        let read = |place: &Vec<Value>| {
            b.index(whole, &place.iter().copied().map(Item::At).collect::<Vec<_>>())
        };
        places.iter().map(read).collect()
    }

    fn define(&mut self, b: &Builder, old: Value, elements: Vec<Value>) {
        match b.rank(old) {
            0 => self.wholes.bind(&[old], &elements),
            _ => _ = self.split.insert(old, elements),
        }
    }

    /// Whether the values that meet in `joined` go there element by element.
    fn travels_split(&self, b: &Builder, joined: Value) -> bool {
        self.is_active && self.choice.classes.can_travel_split(b, joined)
    }

    /// What to pass along an edge on which `values` become `joined`.
    fn send(&self, b: &mut Builder, values: &[Value], joined: &[Value]) -> Built<Vec<Value>> {
        let mut sent = Vec::new();
        for (&value, &joined) in values.iter().zip(joined) {
            match self.travels_split(b, joined) {
                true => sent.extend(self.elements(b, value)?),
                false => sent.push(self.whole(b, value)?),
            }
        }
        Ok(sent)
    }

    fn receive(&mut self, b: &Builder, joined: &[Value], mut sent: &[Value]) {
        for &old in joined {
            let is_split = self.travels_split(b, old);
            let own =
                sent.split_off(..if is_split { count(b, old) } else { 1 }).expect("each was sent");
            if is_split { self.define(b, old, own.to_vec()) } else { self.wholes.bind(&[old], own) }
        }
    }

    fn branch(&mut self, b: &mut Builder, instr: &Instr) -> Built<()> {
        let condition = self.whole(b, instr.args[0])?;
        let outs = b.branch(condition, &mut |b, taken| {
            let arm = &instr.blocks[usize::from(!taken)];
            recurse(|| self.block(b, arm))?;
            self.send(b, &arm.results, &instr.outs)
        })?;
        self.receive(b, &instr.outs, &outs);
        Ok(())
    }

    fn repetition(&mut self, b: &mut Builder, instr: &Instr) -> Built<()> {
        let was_active = self.is_active;
        self.is_active |= self.choice.loops.contains(&instr.outs[0]);
        let (body, carried) = (&instr.blocks[0], &instr.outs[1..]);
        let mut args = self.wholes(b, &instr.args[..2])?;
        let mut types = Vec::new();
        for (&first, &joined) in instr.args[2..].iter().zip(carried) {
            for sent in self.send(b, &[first], &[joined])? {
                // The old loop shows which sizes stay as they start.
                let stays = |axis: usize| b.dims(first)[axis].is_same(&b.dims(joined)[axis]);
                types.push(
                    b.type_of(sent).map_dims(
                        |axis, dim| {
                            if stays(axis) { dim.clone() } else { Dim::Unknown }
                        },
                    ),
                );
                args.push(sent);
            }
        }
        let (mut scope, results) = b.scoped(|b| {
            let trip = b.trip_param();
            count_to(b, trip, args[0]);
            self.wholes.bind(&body.params[..1], &[trip]);
            let params: Vec<_> = types.iter().map(|of| b.param(of.clone())).collect();
            self.receive(b, &body.params[1..], &params);
            self.block(b, body)?;
            Ok([vec![self.whole(b, body.results[0])?], self.send(b, &body.results[1..], carried)?]
                .concat())
        })?;
        (scope.block.results, b.site) = (results, instr.site);
        let outs = b.finish_loop(&args, scope, types);
        self.wholes.bind(&instr.outs[..1], &outs);
        self.receive(b, carried, &outs[1..]);
        self.is_active = was_active;
        Ok(())
    }

    /// An instruction on a list that now holds its items' elements one after another.
    fn list(&mut self, b: &mut Builder, instr: &Instr, op: &ListOp) -> Built<()> {
        if let ListOp::New { dtype, .. } = *op {
            self.wholes.bind(&instr.outs, &[b.empty_list(&TensorType::scalar(dtype))?]);
            return Ok(());
        }
        let (old, mut list) = (instr.args[0], self.wholes.get(instr.args[0]));
        let out = match op {
            ListOp::Push => {
                let elements = self.elements(b, instr.args[1])?;
                elements
                    .into_iter()
                    .try_fold(list, |list, element| b.list(ListOp::Push, &[list, element]))?
            }
            ListOp::Pop => {
                let (mut elements, mut pop) = (Vec::new(), instr.clone());
                for _ in 0..count(b, old) {
                    let outs = b.re_emit(&pop, &[list])?;
                    (list, pop.can_fail) = (outs[0], false);
                    elements.insert(0, outs[1]);
                }
                self.define(b, instr.outs[1], elements);
                list
            }
            _ => {
                let (elements, each) = (b.list(ListOp::Len, &[list])?, count(b, old) as u32);
                let items = b.with_number(BinaryOp::FloorDiv, elements, each)?;
                if *op == ListOp::Len {
                    items
                } else {
                    let (flat, shape) =
                        (b.join_list(list, 0, true)?, [vec![items], b.shape(old)?].concat());
                    b.re_emit(
                        &Instr { op: Op::Reshape, can_fail: false, ..instr.clone() },
                        &[vec![flat], shape].concat(),
                    )?[0]
                }
            }
        };
        self.wholes.bind(&instr.outs[..1], &[out]);
        Ok(())
    }
}
