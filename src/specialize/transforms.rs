//! The operators that transform a sub-net.

use super::State;
use super::resolve::{Nested, Node};
use crate::ir::{Builder, Built, Problem};

impl State<'_> {
    // `self.read_inputs(b, node)` gives the inputs, `self.set(self.net.blob(name), val)` binds a
    // parameter, `self.run(b, &nested.nets[0])` specialises the body into the open block (problems
    // become reports and set `self.place.ended`), `self.read` takes the result, `self.assign` gives
    // a tuple's parts to the outputs, and `super::prelude` calls a rule.
    pub(super) fn run_transform(&mut self, _: &mut Builder, node: &Node, _: &Nested) -> Built<()> {
        Err(Problem::misuse(format!("`{}` is not supported", node.op.name)))
    }
}
