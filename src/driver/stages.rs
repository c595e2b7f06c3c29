//! The IR of a net at one of its stages, as text.

use super::assumed::{Sizes, Widths, specialize_for};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::Error;
use crate::ir::{Stage, notation};
use crate::loops::Target;
use crate::runtime;
use crate::tensor::Tensor;

/// What can be shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Tensors(Stage),
    Loops,
}

impl Interface {
    /// Sizes are those of the `samples`, as in a run, and else symbols.
    pub fn ir(&self, samples: &[(String, Tensor)], level: Level) -> Result<String, Error> {
        let (mut typed, _) =
            specialize_for(self, samples, Sizes::Exact, Widths::WideFloats, |given| {
                Typed::labelled(self, given)
            })?;
        let names = [&typed.inputs[..], &typed.symbols].concat();
        if level == Level::Tensors(Stage::Specialized) {
            return Ok(notation::print(&typed.b, &typed.body, &names));
        }
        let refuse = |error| self.error(vec![error]);
        let body = typed.optimize(&|_| None, true).map_err(refuse)?;
        if level == Level::Tensors(Stage::Optimized) {
            return Ok(notation::print(&typed.b, &body, &names));
        }
        if level == Level::Loops {
            let text = runtime::loops_text(&mut typed.b, body, Target::current());
            return text.map_err(|problem| refuse(typed.report(&problem)));
        }
        let body =
            runtime::tune(&mut typed.b, body).map_err(|problem| refuse(typed.report(&problem)))?;
        Ok(notation::print(&typed.b, &body, &names))
    }
}
