//! Marks the tokens whose part in a line an LR(1) parser could not tell in time.

use super::token::{Spanned, Token};
use super::{Dialect, Source};

/// `is_case` says that the line is directly in the block of a `match`.
pub(super) fn mark(source: Source, line: &mut [Spanned], is_case: bool) {
    if source.dialect == Dialect::C2s {
        return;
    }
    mark_definition(source, line);
    let first = usize::from(line.len() > 1 && line[0].1 == Token::Async);
    let (start, token, end) = line[first];
    match token {
        Token::Def if source.is_python() => line[first].1 = Token::HintedDef,
        Token::With if is_group(&line[first + 1..]) => line[first].1 = Token::WithGroup,
        _ if first > 0 => {}
        Token::Name if is_case && source.slice(start, end) == "case" => mark_case(line),
        Token::Name if source.slice(start, end) == "match" && is_match(source, line) => {
            line[0].1 = Token::Match;
        }
        _ if !source.is_python() && !line[0].1.begins_block() => mark_block_call(line),
        _ => {}
    }
    for at in 1..line.len() {
        if let [before @ .., (start, word @ Token::Name, end), (_, Token::Name, _)] =
            &mut line[..=at]
            && before.last().is_none_or(|it| ends_statement_or_header(it.1))
            && source.slice(*start, *end) == "type"
        {
            *word = Token::Alias;
        }
    }
}

/// `template` and `adjoint` are keywords only before the name that they define.
pub(super) fn mark_definition(source: Source, line: &mut [Spanned]) {
    if let [(start, first @ Token::Name, end), (_, Token::Name, _), ..] = line
        && source.dialect == Dialect::Def
    {
        match source.slice(*start, *end) {
            "template" => *first = Token::Template,
            "adjoint" => *first = Token::Adjoint,
            _ => {}
        }
    }
}

fn ends_statement_or_header(token: Token) -> bool {
    matches!(token, Token::Semicolon | Token::Colon | Token::BlockColon)
}

/// Whether `tokens` begin with parentheses that hold the items of a `with`, and one has an `as`.
fn is_group(tokens: &[Spanned]) -> bool {
    let [(_, Token::OpenParen, _), inside @ ..] = tokens else { return false };
    let length = outermost(tokens).next().map_or(0, |(close, _)| close);
    outermost(&inside[..length]).any(|(_, it)| it.1 == Token::As)
}

/// In `.def`, `match(x):` is the use of a template.
fn is_match(source: Source, line: &[Spanned]) -> bool {
    use Token::*;
    match line {
        [_, (_, OpenParen | OpenBracket | Dot, _), .., (_, CloseParen, _), _] => {
            source.is_python() && line[line.len() - 1].1 == Colon
        }
        _ => matches!(line, [_, _, .., (_, Colon, _)]),
    }
}

/// With `as` for an operator, a pattern has the form of an expression.
fn mark_case(line: &mut [Spanned]) {
    line[0].1 = Token::Case;
    let end = outermost(line).find(|(_, it)| matches!(it.1, Token::If | Token::Colon));
    let Some((end, _)) = end else { return };
    for (at, (_, token, _)) in line[..=end].iter_mut().enumerate() {
        match token {
            Token::As => *token = Token::Capture,
            Token::If if at == end => *token = Token::Guard,
            _ => {}
        }
    }
}

/// Tells `repeat(3): x` from the annotation in `y: x`.
fn mark_block_call(line: &mut [Spanned]) {
    use Token::*;
    let decides = |(_, it): &(usize, &Spanned)| {
        matches!(it.1, Colon | Assign | Update | Return | Lambda | Semicolon)
    };
    let found = outermost(line).enumerate().find(|(_, it)| decides(it));
    if let Some((before, (at, (_, Colon, _)))) = found
        && (before > 1 && line[at - 1].1 == CloseParen || before > 0 && at + 1 == line.len())
    {
        line[at].1 = BlockColon;
    }
}

/// The tokens that are inside no brackets, with their indices; of a pair, the closing one.
pub(super) fn outermost(tokens: &[Spanned]) -> impl Iterator<Item = (usize, &Spanned)> {
    let mut depth = 0;
    tokens.iter().enumerate().filter(move |(_, (_, token, _))| {
        depth += i32::from(token.closer().is_some()) - i32::from(token.closes());
        depth == 0
    })
}
