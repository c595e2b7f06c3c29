//! What ONNX cannot say. Prints and asserts are dropped with a warning, and the rest is refused.

use rustc_hash::FxHashSet;

use crate::diagnostic::{Diagnostic, Span};
use crate::ir::optimize::remove_dead;
use crate::ir::{Block, Builder, Instr, Op};

/// Protobuf's readers stop at 100 nested messages. A sub-graph takes three, and some primitives
/// need one of their own.
const MAX_NESTING: usize = 29;

/// The warnings and the errors, one for each place. Without errors, `body` can then be written.
pub(super) fn screen(b: &Builder, body: &mut Block) -> Vec<Diagnostic> {
    let mut screen = Screen { b, reports: Vec::new(), seen: FxHashSet::default() };
    let mut ends =
        body.params.iter().chain(&body.results).filter_map(|&end| b.type_of(end).element());
    if let Some(complex) = ends.find(|end| end.dtype.is_complex()) {
        let error = Diagnostic::error(format!(
            "cannot export a {} input or result: ONNX computes with no complex numbers",
            complex.dtype
        ));
        return vec![
            error.help("pass the parts, with `complex(x, y)`, `z.real` and `z.imag` inside"),
        ];
    }
    screen.block(body, 0);
    remove_dead(b, body);
    screen.reports
}

struct Screen<'b> {
    b: &'b Builder,
    reports: Vec<Diagnostic>,
    seen: FxHashSet<(String, Option<Span>)>,
}

impl Screen<'_> {
    fn block(&mut self, block: &mut Block, depth: usize) {
        block.instrs.retain_mut(|instr| {
            let (report, is_kept) = verdict(instr, depth);
            if let Some(report) = report {
                let report = match instr.op {
                    Op::Fail(_) => report,
                    _ => self.b.site(instr.site).locate(report),
                };
                if self.seen.insert((report.message.clone(), report.origin.map(|it| it.span))) {
                    self.reports.push(report);
                }
            }
            if depth < MAX_NESTING {
                instr.blocks.iter_mut().for_each(|inner| self.block(inner, depth + 1));
            }
            is_kept
        });
    }
}

/// What to say about `instr`, and whether it stays.
fn verdict(instr: &Instr, depth: usize) -> (Option<Diagnostic>, bool) {
    let lacking = |name: &str| {
        Diagnostic::error(format!("cannot export `{name}`: ONNX has no such operator"))
            .help("compute it outside the model, and pass the result in")
    };
    let report = match &instr.op {
        Op::Print { .. } => {
            return (Some(Diagnostic::warning("this print is left out of the ONNX model")), false);
        }
        Op::Check(text) if text.is_assertion => {
            let warning = Diagnostic::warning("this assert is left out of the ONNX model");
            return (Some(warning.note("inputs that fail it give results that mean nothing")), false);
        }
        op if let Some(Some(name)) = op.as_primitive(|it| it.to_onnx().is_none().then(|| it.spelling())) => lacking(&name),
op if op.draws() => Diagnostic::warning("the ONNX model draws other random numbers than netc")
            .help("to get the same results, pass the numbers in"),
        Op::Host(call) => lacking(&call.callee.declaration.name),
        Op::Box | Op::Unbox | Op::Dynamic(_) => {
            Diagnostic::error("cannot export a blob whose rank or dtype changes as the net runs")
                .note("each value of an ONNX model has one type")
        }
        Op::Fail(error) if depth == 0 => Diagnostic::clone(error),
        Op::If | Op::Loop if depth == MAX_NESTING => Diagnostic::error(format!(
            "cannot export branches and loops that are nested past the limit of {MAX_NESTING} levels"
        ))
        .note("ONNX's tools cannot read a deeper model, and each `elif` is a level"),
        _ => return (None, true),
    };
    (Some(report), true)
}
