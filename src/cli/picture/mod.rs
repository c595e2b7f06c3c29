//! `show -o`: the dataflow of any net as a picture.

mod control;
mod dot;
mod flow;
mod graph;
mod layout;
mod spell;
mod svg;

use std::io::Write;
use std::path::Path;

use super::arguments::Show;
use super::console::Console;
use super::{load, run};
use crate::api::{Interface, Shapes};
use crate::diagnostic::{Diagnostic, Error};
use crate::tensor::disk;

/// The most boxes and frames in a picture.
const MAX_NODES: usize = 20_000;

pub(super) fn draw(options: &Show, path: &Path, console: &Console) -> Result<(), Error> {
    run::expect_extension(path, &["svg", "dot", "gv"])?;
    let net = load::net(&options.file, &options.source, console)?;
    console.working("drawing");
    let too_large = |what: &str| Diagnostic::error(format!("the net is too large to draw: {what}"));
    let smaller = |error: Diagnostic| match net.sources().calls.is_empty() {
        true => error,
        false => error.help("draw calls as boxes with `--depth 0`, or one function with `--entry`"),
    };
    let too_long =
        || too_large(&format!("reading it is past the limit of {} steps", flow::MAX_WORK));
    // Inferring the shapes of such a net would take seconds.
    if flow::least_work(&net) > flow::MAX_WORK {
        return Err(too_long().into());
    }
    // A picture helps most when something is wrong, so a fault of the net only leaves shapes out.
    let (signature, constants, shapes) = match Interface::new(&net, &[]) {
        Ok(interface) => {
            let (samples, constants) = options.values.samples_and_constants(&interface, console)?;
            let shapes = interface.shapes(&samples, &constants)?;
            (interface.signature, constants, shapes)
        }
        Err(error) => (Interface::stated(&net), Vec::new(), Shapes::none(&error)),
    };
    console.report(&shapes.warnings);

    let constants = constants.iter().map(|(name, _)| name.as_str()).collect();
    let mut graph = flow::graph(&net, &signature, &constants, &shapes).map_err(|_| too_long())?;
    let count = graph.finish(options.depth);
    if count > MAX_NODES {
        let what = format!("it has {count} boxes, and the limit is {MAX_NODES}");
        return Err(smaller(too_large(&what)).into());
    }
    let mut text = String::new();
    let written = if disk::extension(path) == "svg" {
        let what =
            format!("its edges pass more than the limit of {} rows in all", layout::MAX_CELLS);
        let drawing = layout::lay_out(&graph).map_err(|_| smaller(too_large(&what)))?;
        svg::write(&mut text, &graph, &drawing)
    } else {
        dot::write(&mut text, &graph)
    };
    written.expect("a string takes any text");
    disk::write_atomically(path, |file| file.write_all(text.as_bytes()))
}
