//! Moves the value of a temporary that is used once to the place of its use.

use super::code::{
    Block, Counts, Expr, Function, Head, Kind, Standing, Stmt, Var, Variables, each_block,
};
use crate::syntax::tree::Literal;

/// An expression of more names and operators than this is easier to read in two lines.
const MAX_WEIGHT: usize = 26;
/// How many statements a value may move past.
const MAX_DISTANCE: usize = 64;
pub(super) const MAX_DEPTH: usize = 32;

pub(super) fn nest(function: &mut Function, variables: &Variables) {
    let nester = Nester { counts: function.counts(), variables };
    each_block(&mut function.body, &mut |block| {
        for mut stmt in std::mem::take(block) {
            nester.fill(&mut stmt, block);
            block.push(stmt);
        }
    });
}

struct Nester<'a> {
    counts: Counts,
    variables: &'a Variables,
}

/// A use of a variable, which a value may replace.
#[derive(Clone, Copy)]
struct Slot {
    var: Var,
    in_text: bool,
}

impl Nester<'_> {
    /// Takes what `stmt` uses out of the statements before it.
    fn fill(&self, stmt: &mut Stmt, before: &mut Block) {
        // A first value is not always evaluated, and neither is an assertion's message.
        let eager = match stmt.kind {
            Kind::First | Kind::While => 0,
            Kind::Assert if stmt.operands[0] != Expr::bool(false) => 1,
            _ => stmt.operands.len(),
        };
        let mut slots = Vec::new();
        stmt.operands[..eager].iter().for_each(|operand| find_slots(operand, false, &mut slots));
        let mut weight: usize = stmt.operands.iter().map(Expr::weight).sum();
        let mut has_effect = stmt.operands.iter().any(Expr::has_effect);
        let mut moved = rustc_hash::FxHashMap::default();
        while let Some(Slot { var, in_text }) = slots.pop() {
            let Some(at) = self.movable(var, before) else { continue };
            let value = &before[at].operands[0];
            let is_ordered = !value.has_effect() || (!has_effect && at + 1 == before.len());
            let is_part = value.is_constant()
                || matches!(
                    value,
                    Expr::Var(_)
                        | Expr::Node(
                            Head::Slice
                                | Head::Tuple
                                | Head::List
                                | Head::Format { .. }
                                | Head::Truth
                                | Head::Field(_),
                            _
                        )
                );
            let is_whole = stmt.operands[0] == Expr::Var(var) && stmt.operands.len() == 1;
            let fits = is_whole
                || (is_part || weight + value.weight() <= MAX_WEIGHT) && value.depth() < MAX_DEPTH;
            let is_quoted = |expr: &Expr| {
                matches!(expr, Expr::Literal(Literal::Str(_)) | Expr::Node(Head::Format { .. }, _))
            };
            if is_ordered && fits && !(in_text && value.any(&mut |expr| is_quoted(expr))) {
                weight += value.weight() - 1;
                has_effect |= value.has_effect();
                moved.insert(var, before.remove(at).operands.remove(0));
            }
        }
        for operand in &mut stmt.operands {
            operand.change(&mut |expr| {
                if let Some(value) = expr.as_var().and_then(|var| moved.remove(&var)) {
                    *expr = value;
                }
            });
        }
    }

    /// The position of the assignment to `var`, if its value would be the same after `before`.
    fn movable(&self, var: Var, before: &[Stmt]) -> Option<usize> {
        let (count, variable) = (self.counts[var], &self.variables[var]);
        if (count.reads, count.writes) != (1, 1) || variable.is_bound {
            return None;
        }
        let distance =
            before.iter().rev().take(MAX_DISTANCE).position(|stmt| stmt.targets.contains(&var))?;
        let at = before.len() - 1 - distance;
        let (_, value) = before[at].as_assignment()?;
        let is_wanted = match variable.standing {
            Standing::Temporary => true,
            Standing::Inlined => {
                value.is_inert() || matches!(value, Expr::Node(Head::Field(_) | Head::Subscript, _))
            }
            _ => false,
        };
        let passes = |stmt: &Stmt| {
            let is_plain =
                matches!(stmt.kind, Kind::Assign | Kind::Unpack | Kind::Change(_) | Kind::Def)
                    && !stmt.operands.iter().any(Expr::has_effect);
            value.is_constant()
                || is_plain
                    && !value.any(&mut |expr| {
                        expr.as_var().is_some_and(|var| stmt.targets.contains(&var))
                    })
        };
        let is_value = !value.is_call_of(super::code::UNASSIGNED);
        (is_wanted && is_value && before[at + 1..].iter().all(passes)).then_some(at)
    }
}

fn find_slots(expr: &Expr, in_text: bool, slots: &mut Vec<Slot>) {
    match expr {
        Expr::Var(var) => slots.push(Slot { var: *var, in_text }),
        Expr::Node(head, operands) => {
            let in_text = in_text || matches!(head, Head::Format { .. });
            operands
                .iter()
                .take(head.eager())
                .for_each(|operand| find_slots(operand, in_text, slots));
        }
        _ => {}
    }
}
