//! Which variables are live where.

use super::code::{Block, Expr, Function, Kind, Stmt, UNASSIGNED, Var, Variables};
use super::live::Live;
use crate::diagnostic::recurse;

/// Is shown each statement with what is live after its targets are written. False drops it.
pub(super) type Visit<'v> = &'v mut dyn FnMut(&Stmt, &Live) -> bool;

/// What is live at the start of `block`, if `after` is at its end.
pub(super) fn live_before(block: &mut Block, after: &[Var], visit: Visit) -> Live {
    let mut live = Live::default();
    live.extend(after.iter().copied());
    backward(block, &mut live, &Live::default(), &mut Some(visit));
    live
}

/// `at_break` is live after the innermost loop.
fn backward(block: &mut Block, live: &mut Live, at_break: &Live, visit: &mut Option<Visit>) {
    let mut kept = Vec::with_capacity(block.len());
    while let Some(mut stmt) = block.pop() {
        let mut skipped = Live::default();
        recurse(|| match (&stmt.kind, &mut stmt.blocks[..]) {
            (Kind::Break, _) => live.clone_from(at_break),
            (Kind::If, [then, otherwise]) => {
                let mut other = live.clone();
                backward(then, live, at_break, visit);
                backward(otherwise, &mut other, at_break, visit);
                live.unite(&other);
            }
            (Kind::Def, [body]) => {
                let mut inner = live.clone();
                backward(body, &mut inner, at_break, visit);
                live.unite(&inner);
            }
            (kind, [body]) => {
                let after = std::mem::take(live);
                if *kind != Kind::Loop {
                    skipped.clone_from(&after);
                }
                live.unite(&skipped);
                if visit.is_some() {
                    // What one trip reads before writing is all that the next can need.
                    backward(body, live, &after, &mut None);
                    stmt.targets.iter().for_each(|&item| live.remove(item));
                    live.unite(&skipped);
                }
                if *kind == Kind::While {
                    stmt.operands[0].each_var(&mut |var| live.insert(var));
                }
                backward(body, live, &after, visit);
            }
            _ => {}
        });
        if visit.as_mut().is_none_or(|visit| visit(&stmt, live)) {
            stmt.targets.iter().for_each(|&target| live.remove(target));
            stmt.each_read(&mut |var| live.insert(var));
            live.unite(&skipped);
            kept.push(stmt);
        }
    }
    kept.reverse();
    *block = kept;
}

/// Drops the copies and literals that nothing reads. Whatever can fail stays.
pub(super) fn remove_dead_copies(function: &mut Function) {
    live_before(&mut function.body, &function.kept, &mut |stmt, live| {
        stmt.as_assignment().is_none_or(|(target, value)| {
            (live.contains(target) || !value.is_inert()) && *value != Expr::Var(target)
        })
    });
}

/// `.def` refuses to read a variable that some path has not assigned, even a path that no run takes.
pub(super) fn declare_unassigned(function: &mut Function, variables: &Variables) {
    let declare = |body: &mut Block, unassigned: &mut dyn Iterator<Item = Var>| {
        let declare = |var| Stmt::assign(var, Expr::call(UNASSIGNED, Vec::new()));
        body.splice(0..0, unassigned.map(declare));
    };
    super::code::each_block(&mut function.body, &mut |block| {
        for def in block.iter_mut().filter(|stmt| stmt.kind == Kind::Def) {
            let outer = variables[def.targets[0]].scope;
            let live = live_before(&mut def.blocks[0], &[], &mut |_, _| true);
            let is_own = |var: &Var| variables[*var].scope > outer && !def.targets.contains(var);
            declare(&mut def.blocks[0], &mut live.to_vec().into_iter().filter(is_own));
        }
    });
    let mut live = live_before(&mut function.body, &function.kept, &mut |_, _| true);
    function.given().for_each(|var| live.remove(var));
    declare(
        &mut function.body,
        &mut live.to_vec().into_iter().filter(|var| variables[*var].scope > 0),
    );
}
