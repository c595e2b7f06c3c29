//! The dataflow of any net as a picture.

mod control;
mod dot;
mod flow;
mod graph;
mod layout;
mod spell;
mod svg;

use crate::diagnostic::{Diagnostic, Error, Report};
use crate::driver::{Interface, Shapes};
use crate::net::Net;
use crate::net::signature::Signature;
use crate::tensor::Tensor;

/// The most boxes and frames in a picture.
const MAX_NODES: usize = 20_000;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Svg,
    Dot,
}

type Tensors = Vec<(String, Tensor)>;

/// The text of the picture, in which calls are opened to `depth`, and the warnings.
/// `values` gives the samples and the constants.
pub(crate) fn draw(
    net: &Net,
    values: impl FnOnce(&Interface) -> Result<(Tensors, Tensors), Error>,
    depth: Option<usize>,
    format: Format,
) -> Result<(String, Vec<Report>), Error> {
    // The shapes alone would take seconds to infer.
    if flow::least_work(net) > flow::MAX_WORK {
        return Err(too_long().into());
    }
    // A picture helps most when something is wrong, so a fault of the net only leaves shapes out.
    let (signature, constants, shapes) = match Interface::new(net, &[]) {
        Ok(interface) => {
            let (samples, constants) = values(&interface)?;
            let shapes = interface.shapes(&samples, &constants)?;
            (interface.signature, constants, shapes)
        }
        Err(error) => (Interface::stated(net), Vec::new(), Shapes::none(&error)),
    };
    let constants = Vec::from_iter(constants.iter().map(|(name, _)| name.as_str()));
    Ok((write(net, &signature, &constants, &shapes, depth, format)?, shapes.warnings))
}

fn write(
    net: &Net,
    signature: &Signature,
    constants: &[&str],
    shapes: &Shapes,
    depth: Option<usize>,
    format: Format,
) -> Result<String, Error> {
    let smaller = |error: Diagnostic| match net.sources().calls.is_empty() {
        true => error,
        false => error.help("draw calls as boxes with `--depth 0`, or one function with `--entry`"),
    };
    let constants = constants.iter().copied().collect();
    let mut graph = flow::graph(net, signature, &constants, shapes).map_err(|_| too_long())?;
    let count = graph.finish(depth);
    if count > MAX_NODES {
        let what = format!("it has {count} boxes, and the limit is {MAX_NODES}");
        return Err(smaller(too_large(&what)).into());
    }
    let mut text = String::new();
    let written = match format {
        Format::Svg => {
            let what =
                format!("its edges pass more than the limit of {} rows in all", layout::MAX_CELLS);
            let drawing = layout::lay_out(&graph).map_err(|_| smaller(too_large(&what)))?;
            svg::write(&mut text, &graph, &drawing)
        }
        Format::Dot => dot::write(&mut text, &graph),
    };
    written.expect("a string takes any text");
    Ok(text)
}

fn too_large(what: &str) -> Diagnostic {
    Diagnostic::error(format!("the net is too large to draw: {what}"))
}

fn too_long() -> Diagnostic {
    too_large(&format!("reading it is past the limit of {} steps", flow::MAX_WORK))
}
