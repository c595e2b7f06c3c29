//! The IR of a net at one of its stages, as text.

use super::assumed::{Floats, Sizes, specialize_for};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::Error;
use crate::ir::{Stage, notation};
use crate::runtime::fusion;
use crate::tensor::Tensor;

impl Interface {
    /// Sizes are those of the `samples`, as in a run, and else symbols.
    pub fn ir(&self, samples: &[(String, Tensor)], stage: Stage) -> Result<String, Error> {
        let (mut typed, _) = specialize_for(self, samples, Sizes::Exact, Floats::Weak, |given| {
            Typed::labelled(self, given)
        })?;
        let names = [&typed.inputs[..], &typed.symbols].concat();
        if stage == Stage::Specialized {
            return Ok(notation::print(&typed.b, &typed.body, &names));
        }
        let refuse = |error| self.error(vec![error]);
        let body = typed.optimize(&|_| None, true).map_err(refuse)?;
        if stage == Stage::Optimized {
            return Ok(notation::print(&typed.b, &body, &names));
        }
        let body =
            fusion::tune(&mut typed.b, body).map_err(|problem| refuse(typed.report(&problem)))?;
        Ok(notation::print(&typed.b, &body, &names))
    }
}
