//! Restores what lowering made into `If`s and flags: `assert`, `break`, `and`, `or` and `while`.

use super::code::{
    Block, Expr, Function, Head, Kind, Standing, Stmt, UNASSIGNED, Var, Variables, each_block, walk,
};
use super::nest::MAX_DEPTH;
use crate::diagnostic::recurse;
use crate::syntax::tree::{CompareOp, Literal, LogicalOp, UnaryOp};

/// A choice between heavier values than this stays a statement.
const MAX_CHOICE_WEIGHT: usize = 32;

pub(super) fn tidy(function: &mut Function, variables: &Variables) {
    each_block(&mut function.body, &mut |block| {
        for mut stmt in std::mem::take(block) {
            match stmt.kind {
                Kind::If => {
                    stmt =
                        as_assertion(&stmt).or_else(|| as_choice(&stmt, variables)).unwrap_or(stmt)
                }
                Kind::Loop | Kind::For => restore_breaks(&mut stmt.blocks[0], block),
                _ => {}
            }
            block.push(stmt);
        }
    });
}

fn as_assertion(stmt: &Stmt) -> Option<Stmt> {
    let (condition, failure) = match (&stmt.blocks[0][..], &stmt.blocks[1][..]) {
        ([], [failure]) => (stmt.operands[0].clone(), failure),
        ([failure], []) => (stmt.operands[0].clone().negated(), failure),
        _ => return None,
    };
    let always_fails = failure.kind == Kind::Assert && failure.operands[0] == Expr::bool(false);
    let operands =
        || [condition].into_iter().chain(failure.operands[1..].iter().cloned()).collect();
    always_fails.then(|| Stmt::new(Kind::Assert, Vec::new(), operands()))
}

/// `t = a if c else b`, or one of its short forms, for a temporary `t`.
fn as_choice(stmt: &Stmt, variables: &Variables) -> Option<Stmt> {
    let ([then], [otherwise]) = (&stmt.blocks[0][..], &stmt.blocks[1][..]) else { return None };
    let ((target, then), (other, otherwise)) = (then.as_assignment()?, otherwise.as_assignment()?);
    let condition = &stmt.operands[0];
    let parts = [condition, then, otherwise];
    let is_light = parts.iter().map(|part| part.weight()).sum::<usize>() <= MAX_CHOICE_WEIGHT
        && parts.iter().all(|part| part.depth() < MAX_DEPTH && !part.is_call_of(UNASSIGNED));
    if target != other || variables[target].standing != Standing::Temporary || !is_light {
        return None;
    }
    let tested = match condition {
        Expr::Node(Head::Truth, operands) => &operands[0],
        _ => condition,
    };
    let value = match tested {
        Expr::Var(_) if tested == otherwise => {
            Expr::Node(Head::Logical(LogicalOp::And), vec![tested.clone(), then.clone()])
        }
        Expr::Var(_) if tested == then => {
            Expr::Node(Head::Logical(LogicalOp::Or), vec![tested.clone(), otherwise.clone()])
        }
        _ => Expr::Node(Head::Conditional, parts.map(Expr::clone).into()),
    };
    Some(Stmt::assign(target, value))
}

/// In a body that ends in `if stop: break`, breaks wherever `stop` is set and nothing else follows.
fn restore_breaks(body: &mut Block, before: &[Stmt]) {
    let Some(stop) = body.last().and_then(Stmt::as_break).and_then(Expr::as_var) else { return };
    let mut flags = before.iter().rev().map_while(Stmt::as_assignment);
    if !flags.find(|flag| flag.0 == stop).is_some_and(|flag| *flag.1 == Expr::bool(false)) {
        return;
    }
    let mut writes = 0;
    walk(body, &mut |stmt| writes += usize::from(stmt.targets.contains(&stop)));
    let mut changed = body[..body.len() - 1].to_vec();
    if insert_breaks(&mut changed, stop, &mut Vec::new()) == writes {
        *body = changed;
    }
}

/// After `block`, the trip does nothing if one of the flags in `guards` is false. Gives the count.
fn insert_breaks(block: &mut Block, stop: Var, guards: &mut Vec<Option<Var>>) -> usize {
    let is_flag = |stmt: &&Stmt| {
        stmt.as_assignment()
            .is_some_and(|(_, value)| matches!(value, Expr::Literal(Literal::Bool(_))))
    };
    let last_set = |var: Var| {
        let mut flags = block.iter().rev().take_while(is_flag).filter_map(Stmt::as_assignment);
        flags.find(|flag| flag.0 == var).map(|flag| *flag.1 == Expr::bool(true))
    };
    if last_set(stop) == Some(true)
        && guards.iter().all(|guard| guard.and_then(last_set) == Some(false))
    {
        block.push(Stmt::leave());
        return 1;
    }
    let (outer, mut count) = (guards.len(), 0);
    for stmt in block.iter_mut().rev() {
        if stmt.kind != Kind::If {
            break;
        }
        let guard = stmt.operands[0].as_var().filter(|_| stmt.blocks[1].is_empty());
        count += stmt
            .blocks
            .iter_mut()
            .map(|arm| recurse(|| insert_breaks(arm, stop, guards)))
            .sum::<usize>();
        guards.push(guard);
    }
    guards.truncate(outer);
    count
}

/// The rewrites that would hide something from the other passes.
pub(super) fn finish(function: &mut Function, variables: &Variables) {
    each_block(&mut function.body, &mut |block| {
        let mut pending: Block = std::mem::take(block).into_iter().rev().collect();
        while let Some(mut stmt) = pending.pop() {
            match stmt.kind {
                Kind::If => {
                    first_value(&mut stmt, variables);
                    pending.extend(flatten(&mut stmt).into_iter().rev());
                }
                Kind::Loop => {
                    if let Some(condition) = stmt.blocks[0].first().and_then(Stmt::as_break) {
                        (stmt.kind, stmt.operands) =
                            (Kind::While, vec![condition.clone().negated()]);
                        stmt.blocks[0].remove(0);
                    }
                }
                _ => {}
            }
            stmt.operands.iter_mut().for_each(|operand| operand.change(&mut simplify_negation));
            block.push(stmt);
        }
    });
}

fn first_value(stmt: &mut Stmt, variables: &Variables) {
    if let ([], [first]) = (&stmt.blocks[0][..], &stmt.blocks[1][..])
        && let Some((global, value)) = first.as_assignment()
        && variables[global].scope == 0
        && stmt.operands[0] == Expr::call("IsSet", vec![Expr::Var(global)])
    {
        *stmt = Stmt::new(Kind::First, vec![global], vec![value.clone()]);
    }
}

/// Gives the `else` of a branch that breaks, which can as well follow it.
fn flatten(stmt: &mut Stmt) -> Block {
    let breaks = |arm: &Block| arm.last().is_some_and(|last| last.kind == Kind::Break);
    let [then, otherwise] = &mut stmt.blocks[..] else { return Vec::new() };
    if (then.is_empty() && !otherwise.is_empty()) || (breaks(otherwise) && !breaks(then)) {
        std::mem::swap(then, otherwise);
        stmt.operands[0] = stmt.operands[0].clone().negated();
    }
    if breaks(then) { std::mem::take(otherwise) } else { Vec::new() }
}

fn simplify_negation(expr: &mut Expr) {
    let Expr::Node(Head::Unary(UnaryOp::Not), operands) = expr else { return };
    if let Expr::Node(Head::Compare(op @ (CompareOp::Is | CompareOp::In)), sides) = &mut operands[0]
    {
        let opposite = if *op == CompareOp::Is { CompareOp::IsNot } else { CompareOp::NotIn };
        *expr = Expr::Node(Head::Compare(opposite), std::mem::take(sides));
    }
}
