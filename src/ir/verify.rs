//! The rules that every pass keeps:
//!
//! - A value is a constant or is defined once, and is read only where its definition is in scope.
//! - The values that meet after a branch or round a loop agree in kind, dtype and rank.
//! - A condition is one bool.
//! - Each instruction belongs to the stage.

use rustc_hash::FxHashSet;

use super::{Block, Graph, Instr, Op, Stage, Value};
use crate::diagnostic::recurse;
use crate::kernels::DType;

/// Names the first rule that `body` breaks.
pub(crate) fn verify(graph: &Graph, body: &Block, stage: Stage) -> Result<(), String> {
    Verifier { graph, stage, in_scope: FxHashSet::default() }.block(body)
}

struct Verifier<'g> {
    graph: &'g Graph,
    stage: Stage,
    in_scope: FxHashSet<Value>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        self.define(&block.params)?;
        for instr in &block.instrs {
            let context = |error| format!("{error}, in {:?}", instr.op);
            if !self.stage.admits(&instr.op) {
                return Err(context(format!("no such instruction is {:?}", self.stage)));
            }
            self.read(&instr.args).map_err(context)?;
            instr.blocks.iter().try_for_each(|block| recurse(|| self.block(block)))?;
            self.edges(instr).map_err(context)?;
            self.define(&instr.outs)?;
        }
        self.read(&block.results)?;
        for value in block.params.iter().chain(block.instrs.iter().flat_map(|instr| &instr.outs)) {
            self.in_scope.remove(value);
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value]) -> Result<(), String> {
        let twice = values.iter().find(|&&value| !self.in_scope.insert(value));
        twice.map_or(Ok(()), |value| Err(format!("{value:?} is defined twice")))
    }

    fn read(&self, values: &[Value]) -> Result<(), String> {
        let absent = values.iter().find(|&&value| {
            !self.in_scope.contains(&value) && self.graph.constant(value).is_none()
        });
        absent.map_or(Ok(()), |value| Err(format!("{value:?} is not in scope")))
    }

    fn edges(&self, instr: &Instr) -> Result<(), String> {
        match (&instr.op, &instr.blocks[..]) {
            (Op::If, [then, otherwise]) => {
                self.condition(instr.args[0])?;
                self.meet(&instr.outs, &then.results)?;
                self.meet(&instr.outs, &otherwise.results)
            }
            (Op::Loop, [body]) => {
                self.condition(instr.args[1])?;
                self.condition(body.results[0])?;
                self.meet(&instr.outs, &body.params)?;
                self.meet(&instr.outs[1..], &instr.args[2..])?;
                self.meet(&instr.outs[1..], &body.results[1..])
            }
            _ => Ok(()),
        }
    }

    fn condition(&self, value: Value) -> Result<(), String> {
        let fits = self.graph.is_single(value) && self.graph.dtype(value) == DType::Bool;
        if fits { Ok(()) } else { Err(format!("{value:?} is not one bool")) }
    }

    fn meet(&self, a: &[Value], b: &[Value]) -> Result<(), String> {
        let outline = |&value: &Value| {
            let of = self.graph.type_of(value);
            (
                std::mem::discriminant(of),
                of.element().map(|tensor| (tensor.dtype, tensor.dims.len())),
            )
        };
        let agree = a.iter().map(outline).eq(b.iter().map(outline));
        if agree { Ok(()) } else { Err(format!("{a:?} and {b:?} differ in type")) }
    }
}
