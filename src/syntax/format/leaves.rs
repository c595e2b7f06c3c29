//! The tokens of a logical line as the formatter holds them, each with the comments before it.

use std::borrow::Cow;
use std::ops::Range;

use super::spelling;
use crate::syntax::Source;
use crate::syntax::operators::Precedence;
use crate::syntax::token::{Spanned, Token};

/// A token, a whole string, or a number with its suffix.
pub(super) struct Leaf<'a> {
    /// `OpenQuote` for a string.
    pub token: Token,
    pub text: Cow<'a, str>,
    pub comments: Vec<Comment<'a>>,
    /// Whether a space comes before it, on one line.
    pub is_spaced: bool,
    /// Why a line may break before it.
    pub split: Option<Split>,
    pub role: Role,
    /// For an opening bracket the index of the closing one, and else its own.
    pub last: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Comment<'a> {
    pub text: &'a str,
    pub start: u32,
    /// Code comes before it on its line.
    pub is_trailing: bool,
}

/// A line that is too long breaks at all places of the earliest kind that it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Split {
    Clause,
    Comma,
    Operator(Precedence),
    Strings,
    /// A dot after a call or a subscript.
    Chain,
}

/// What a token is for, where its kind does not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// A sign, the stars of a splice, or the `@` of a decorator.
    Prefix,
    /// The `=` or `+=` of a statement.
    Assignment,
    /// The `:` that ends a header.
    Header,
    /// The `in` of a `for`.
    Iteration,
    SliceColon,

    // The rest are opening brackets.
    /// Parentheses that only group.
    Group,
    Tuple,
    /// Or a set or a dict.
    List,
    Comprehension,
    Call,
    Subscript,
    /// The parameters or the named results of a definition.
    Ports,
}

impl Leaf<'_> {
    pub fn ends_operand(&self) -> bool {
        use Token::*;
        matches!(self.token, Name | Type | Number | OpenQuote | CloseParen | CloseBracket)
            || matches!(self.token, CloseBrace | True | False | None | Ellipsis)
    }
}

/// The comments of a text that have not been placed yet.
pub(super) struct Comments<'a> {
    pub source: Source<'a>,
    pub spans: &'a [(u32, u32)],
}

impl<'a> Comments<'a> {
    pub fn peek(&self) -> Option<Comment<'a>> {
        let &(start, end) = self.spans.first()?;
        let before = self.source.slice(0, start).trim_end_matches([' ', '\t', '\x0B', '\x0C']);
        let is_trailing = !before.is_empty() && !before.ends_with(['\n', '\r', '\u{FEFF}']);
        Some(Comment { text: self.source.slice(start, end), start, is_trailing })
    }

    pub fn take_before(&mut self, position: u32) -> Vec<Comment<'a>> {
        let mut taken = Vec::new();
        while self.spans.first().is_some_and(|&(start, _)| start < position) {
            taken.extend(self.peek());
            self.spans = &self.spans[1..];
        }
        taken
    }
}

/// The leaves of one logical line, which take the comments among them.
pub(super) fn gather<'a>(mut tokens: &[Spanned], comments: &mut Comments<'a>) -> Vec<Leaf<'a>> {
    let source = comments.source;
    let (mut leaves, mut open) = (Vec::<Leaf>::with_capacity(tokens.len()), Vec::new());
    while let [(start, token, end), rest @ ..] = tokens {
        let (before, text) = (comments.take_before(*start), source.slice(*start, *end));
        let (text, count) = match (token, rest) {
            (Token::OpenQuote, _) => {
                let count = string_length(tokens);
                let end = tokens[count - 1].2;
                // A comment in a field of an f-string stays a part of the string.
                comments.take_before(end);
                (spelling::string(source.slice(*start, end)).into(), count)
            }
            (Token::Number, [(from, Token::Name, to), ..]) => {
                (spelling::number(text, source.slice(*from, *to)).into(), 2)
            }
            (Token::Number, _) => (spelling::number(text, "").into(), 1),
            (Token::IsNot, _) => ("is not".into(), 1),
            _ => (text.into(), 1),
        };
        let last = leaves.len();
        if token.closer().is_some() {
            open.push(last);
        } else if let Some(opener) = open.pop_if(|at| leaves[*at].token.closer() == Some(*token)) {
            leaves[opener].last = last;
        }
        let (token, role) = match token {
            Token::BlockColon => (Token::Colon, Role::Header),
            _ => (*token, Role::Plain),
        };
        leaves.push(Leaf {
            token,
            text,
            comments: before,
            is_spaced: true,
            split: None,
            role,
            last,
        });
        tokens = &tokens[count..];
    }
    leaves
}

/// The number of tokens in the string that `tokens` start with.
fn string_length(tokens: &[Spanned]) -> usize {
    let mut depth = 0;
    let closes = |&(_, token, _): &Spanned| {
        depth += i32::from(token == Token::OpenQuote) - i32::from(token == Token::CloseQuote);
        depth == 0
    };
    tokens.iter().position(closes).map_or(tokens.len(), |last| last + 1)
}

/// The indices in `range` that are inside none of its brackets; of a pair, the opening one.
pub(super) fn outermost(leaves: &[Leaf], range: Range<usize>) -> impl Iterator<Item = usize> {
    let within = move |at: &usize| *at < range.end;
    let first = Some(range.start).filter(within);
    std::iter::successors(first, move |&at| Some(leaves[at].last + 1).filter(within))
}

/// Whether the last item before `end` has a comma after it.
pub(super) fn ends_in_comma(leaves: &[Leaf], end: usize) -> bool {
    leaves[end - 1].token == Token::Comma
}

/// Whether `range` has a comma between two items.
pub(super) fn has_several_items(leaves: &[Leaf], range: Range<usize>) -> bool {
    outermost(leaves, range).skip(1).any(|at| leaves[at].split == Some(Split::Comma))
}
