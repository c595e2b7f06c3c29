//! How large a buffer is sure to be enough for a call.
//!
//! A block goes only to a request of its own size until the buffer is full. So for each size, a call
//! takes as many blocks as it ever holds at once.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::ports::Ports;
use super::version::Version;
use crate::loops::c::{Request, Term, identifiers};

/// What one version of the function has asked for so far.
#[derive(Default)]
pub(super) struct Demand {
    /// By the formula for their bytes, how many blocks are held, and the most that have been.
    blocks: IndexMap<String, [usize; 2]>,
    /// By handle, the size and the depth of each block that nothing else holds.
    sole: FxHashMap<String, (usize, usize)>,
    pub is_unknown: bool,
}

impl Demand {
    /// Notes a call that may make a block for its first result.
    pub fn allocate(&mut self, call: &Request, element: usize, sizes: &[Term]) {
        let known =
            sizes.iter().filter_map(|size| size.known).try_fold(element as i64, i64::checked_mul);
        let others =
            sizes.iter().filter(|size| size.known.is_none()).map(|size| size.formula.clone());
        let factors = [known.map(|it| it.to_string())].into_iter().chain(others);
        let Some(factors) = factors.collect::<Option<Vec<_>>>() else {
            self.is_unknown = true;
            return;
        };
        let entry = self.blocks.entry(factors.join(" * "));
        if call.carriers == 0 {
            self.sole.insert(call.results[0].expr.to_string(), (entry.index(), call.depth));
        }
        let [held, most] = entry.or_default();
        *held += 1 + call.carriers;
        *most = (*held).max(*most);
    }

    /// Notes a call that gives up a hold on its first operand, or else takes another.
    pub fn change_holds(&mut self, call: &Request, releases: bool) {
        let block = self.sole.remove(&call.operands[0].expr.to_string());
        // A deeper release is in one arm of a branch, and the other arm still has the block.
        if let Some((size, _)) = block.filter(|&(_, depth)| releases && depth == call.depth) {
            self.blocks[size][0] -= 1;
        }
    }

    fn formula(&self) -> Option<String> {
        let term = |(bytes, [_, most]): (&String, &[usize; 2])| match most {
            1 => format!("$MODEL_BLOCK({bytes})"),
            _ => format!("{most} * $MODEL_BLOCK({bytes})"),
        };
        let terms = Vec::from_iter(
            ["$MODEL_BLOCK(0)".into()].into_iter().chain(self.blocks.iter().map(term)),
        );
        (!self.is_unknown).then(|| terms.join(" + "))
    }
}

/// The definition of the header's macro, if the size can be known. A version that alone would spoil that is kept from buffers.
pub(super) fn size(ports: &Ports, versions: &mut [Version]) -> Option<String> {
    let mut formulas = Vec::new();
    for version in versions.iter().filter(|version| !version.is_tuned) {
        formulas.push(version.demand.formula()?);
    }
    for version in versions.iter_mut().filter(|version| version.is_tuned) {
        match version.demand.formula() {
            Some(formula) if formulas.contains(&formula) => {}
            Some(formula) if version.sizes.is_empty() => formulas.push(formula),
            Some(formula) => {
                let tests =
                    Vec::from_iter(version.sizes.iter().map(|[a, b]| format!("({a}) == ({b})")));
                formulas.push(format!("{} ? {formula} : 0", tests.join(" && ")));
            }
            None => version.conditions.push("!context->buffer".into()),
        }
    }
    let formula =
        formulas.into_iter().reduce(|a, b| format!("$MODEL_GREATER({a}, \\\n    {b})"))?;
    let mut parameters = Vec::from_iter(ports.parameters().into_iter().map(|it| it.0));
    parameters.retain(|name| identifiers(&formula).any(|it| it == *name));
    let list =
        if parameters.is_empty() { String::new() } else { format!("({})", parameters.join(", ")) };
    Some(format!("#define $MODEL_BUFFER_SIZE{list} \\\n    ((size_t)({formula}))"))
}
