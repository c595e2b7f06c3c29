//! Tells what each token of a line is for, and so where spaces go and where the line may break.

use std::ops::Range;

use super::leaves::{Leaf, Role, Split, outermost};
use crate::diagnostic::recurse;
use crate::syntax::operators::Precedence;
use crate::syntax::token::Token;
use crate::syntax::tree::BinaryOp;

pub(super) fn assign(leaves: &mut [Leaf]) {
    between_brackets(leaves, 0..leaves.len(), None);
    move_comments(leaves);
}

/// What has been passed between one pair of brackets.
#[derive(Default)]
struct Passed {
    /// The `lambda`s whose `:` is yet to come.
    lambdas: usize,
    is_in_target: bool,
    has_clause: bool,
    has_comma: bool,
    has_header: bool,
    /// Between the `from` and the `import` of a statement.
    is_in_module: bool,
    /// The current parameter has an annotation.
    is_annotated: bool,
    /// The next token takes no space.
    is_tight: bool,
    item_start: usize,
}

/// `around` is the role of the brackets around `range`. Gives it back, made more exact.
fn between_brackets(
    leaves: &mut [Leaf],
    range: Range<usize>,
    around: Option<Role>,
) -> Option<Role> {
    let mut passed = Passed { is_tight: true, item_start: range.start, ..Passed::default() };
    let mut at = range.start;
    while at < range.end {
        let (last, item_start) = (leaves[at].last, passed.item_start);
        leaves[at].is_spaced = !std::mem::take(&mut passed.is_tight);
        if last == at {
            token(leaves, at, around, &mut passed);
        } else {
            let role = bracket(leaves, at, around.is_none());
            leaves[at].is_spaced &= !leaves[..at].last().is_some_and(Leaf::ends_operand);
            let exact = recurse(|| between_brackets(leaves, at + 1..last, Some(role)));
            leaves[at].role = exact.unwrap_or(role);
            leaves[last].is_spaced = false;
        }
        if around == Some(Role::Subscript) && (last + 1 == range.end || passed.item_start > at) {
            space_slice(leaves, item_start..last + 1);
        }
        at = last + 1;
    }
    match around? {
        _ if passed.has_clause => Some(Role::Comprehension),
        Role::Group if passed.has_comma || range.is_empty() => Some(Role::Tuple),
        role => Some(role),
    }
}

fn bracket(leaves: &[Leaf], at: usize, is_outermost: bool) -> Role {
    let previous = leaves[..at].last();
    let defines = is_outermost
        && at == 2
        && leaves[0].token.begins_definition()
        && leaves[at].token == Token::OpenParen;
    match (leaves[at].token, previous.is_some_and(Leaf::ends_operand)) {
        _ if defines || previous.is_some_and(|it| it.token == Token::Arrow) => Role::Ports,
        (Token::OpenParen, true) => Role::Call,
        (Token::OpenParen, false) => Role::Group,
        (_, true) => Role::Subscript,
        (_, false) => Role::List,
    }
}

fn token(leaves: &mut [Leaf], at: usize, around: Option<Role>, passed: &mut Passed) {
    use Token::*;
    let is_hugged = leaves[at].token == StarStar && has_simple_operands(leaves, at);
    let (before, after) = leaves.split_at_mut(at);
    let [leaf, after @ ..] = after else { return };
    let follows_operand = before.last().is_some_and(Leaf::ends_operand);
    let previous = before.last().map(|it| it.token);
    let has_block = before.first().is_some_and(|first| first.token.begins_block());
    let operator = |precedence| Some(Split::Operator(precedence));
    let mut hug = |leaf: &mut Leaf| (leaf.is_spaced, passed.is_tight) = (false, true);
    match leaf.token {
        From if matches!(previous, Option::None | Some(Semicolon | Colon)) => {
            passed.is_in_module = true
        }
        Import => passed.is_in_module = false,
        _ if passed.is_in_module => leaf.is_spaced = previous == Some(From),
        At if previous.is_none() => (leaf.role, passed.is_tight) = (Role::Prefix, true),
        Star if previous == Some(Except) => leaf.is_spaced = false,
        Comma => {
            leaf.is_spaced = false;
            if passed.lambdas == 0 && !(passed.is_in_target && passed.has_clause) {
                (passed.has_comma, passed.is_annotated, passed.item_start) = (true, false, at + 1);
                after.iter_mut().take(1).for_each(|next| next.split = Some(Split::Comma));
            }
        }
        Colon if passed.lambdas == 0 && around == Some(Role::Subscript) => {
            leaf.role = Role::SliceColon;
            leaf.is_spaced = previous == Some(Comma);
            passed.is_tight = true;
        }
        Colon => {
            leaf.is_spaced = false;
            match (passed.lambdas, around) {
                (1.., _) => passed.lambdas -= 1,
                (0, Option::None) if has_block && !passed.has_header => {
                    (leaf.role, passed.has_header) = (Role::Header, true);
                }
                (0, _) => passed.is_annotated = true,
            }
        }
        Assign | Update | OtherUpdate if passed.lambdas == 0 && around.is_none() => {
            leaf.role = Role::Assignment;
        }
        Assign if passed.lambdas > 0 || !passed.is_annotated => hug(leaf),
        Dot => {
            hug(leaf);
            // The dot would become a part of the number.
            let is_whole = |text: &str| !text.contains('.') || text.starts_with("0x");
            leaf.is_spaced =
                before.last().is_some_and(|it| it.token == Number && is_whole(&it.text));
            leaf.split =
                matches!(previous, Some(CloseParen | CloseBracket)).then_some(Split::Chain);
        }
        Minus | Plus | Tilde | Star | StarStar if !follows_operand => {
            (leaf.role, passed.is_tight) = (Role::Prefix, true);
        }
        StarStar if is_hugged => hug(leaf),
        Lambda => passed.lambdas += 1,
        For => {
            (passed.is_in_target, passed.has_clause) = (true, around.is_some());
            leaf.split = (previous != Some(Async)).then_some(Split::Clause);
        }
        Async => leaf.split = Some(Split::Clause),
        In if passed.is_in_target => (leaf.role, passed.is_in_target) = (Role::Iteration, false),
        _ if !follows_operand => {}
        If if passed.has_clause => leaf.split = Some(Split::Clause),
        If | Else => leaf.split = operator(Precedence::Conditional),
        And | Or => leaf.split = operator(Precedence::Or),
        Lt | Le | Gt | Ge | Eq | Ne | Is | IsNot | In | Not => {
            leaf.split = operator(Precedence::Compare);
        }
        OpenQuote => leaf.split = Some(Split::Strings),
        _ => {
            let precedence = BinaryOp::of_symbol(&leaf.text).map(BinaryOp::precedence);
            leaf.split = leaf.split.or(precedence.and_then(operator));
        }
    }
}

/// Whether both sides of the `**` at `at` are numbers or dotted names, as in `x**-2`.
fn has_simple_operands(leaves: &[Leaf], at: usize) -> bool {
    use Token::*;
    let in_path = |leaf: &&Leaf| matches!(leaf.token, Name | Dot | Number | True | False | None);
    let left = leaves[..at].iter().rev().take_while(in_path).last();
    let signs = leaves[at + 1..].iter().take_while(|it| matches!(it.token, Minus | Plus | Tilde));
    let right = &leaves[at + 1 + signs.count()..];
    let length = right.iter().take_while(in_path).count();
    let goes_on = |next: &Leaf| matches!(next.token, OpenParen | OpenBracket);
    left.is_some_and(|first| first.token != Dot)
        && length > 0
        && !right.get(length).is_some_and(goes_on)
}

/// Spaces the colons of the item in `range` like operators, unless its bounds are simple.
fn space_slice(leaves: &mut [Leaf], range: Range<usize>) {
    use Token::*;
    let item: Vec<_> = outermost(leaves, range).collect();
    let is_simple = |leaf: &Leaf| {
        matches!(leaf.role, Role::Prefix | Role::SliceColon | Role::Group)
            || matches!(leaf.token, Name | Number | OpenQuote | True | False | None | Ellipsis)
            || matches!(leaf.token, Comma | CloseParen)
    };
    if item.iter().all(|&at| leaves[at..=leaves[at].last].iter().all(is_simple)) {
        return;
    }
    for at in item {
        if leaves[at].role == Role::SliceColon {
            leaves[at].is_spaced |= leaves[at - 1].ends_operand();
            leaves[at + 1].is_spaced =
                !matches!(leaves[at + 1].token, Colon | Comma | CloseBracket);
        }
    }
}

/// Lines break after commas and before operators, so that is where comments go.
fn move_comments(leaves: &mut [Leaf]) {
    for at in 1..leaves.len() {
        let (before, after) = leaves.split_at_mut(at);
        let (previous, leaf) = (&mut before[at - 1], &mut after[0]);
        if matches!(previous.split, Some(Split::Clause | Split::Operator(_) | Split::Chain)) {
            previous.comments.append(&mut leaf.comments);
        } else if previous.token == Token::Comma {
            leaf.comments.splice(0..0, previous.comments.drain(..));
        }
    }
}
