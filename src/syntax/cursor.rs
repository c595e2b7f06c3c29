//! What surrounds a cursor, read from tokens, since the line that is being typed rarely parses.

use std::ops::Range;

use super::keywords::{mark_definition, outermost};
use super::lexer::Lexer;
use super::token::{Spanned, Token};
use super::{Dialect, Source};
use crate::diagnostic::FileId;

pub(crate) struct Cursor<'a> {
    /// The name or the keyword that the cursor touches; empty if there is none.
    pub word: Range<usize>,
    pub place: Place<'a>,
    /// The innermost call whose brackets are open.
    pub call: Option<OpenCall<'a>>,
}

/// What can be written at the word.
#[derive(PartialEq)]
pub(crate) enum Place<'a> {
    /// A comment, a string or a number.
    Text,
    Statement,
    Expression,
    /// The start of an argument, which may be a keyword.
    Argument,
    /// The keyword of an argument, before its `=`.
    Keyword,
    /// After a dot. The names of `a.b.`, or none if something else comes before the dot.
    Member(Vec<&'a str>),
    /// A name that is being introduced.
    NewName,
    Dtype,
    /// The file of an import.
    File,
    /// A name that is imported from this file.
    Imported(&'a str),
}

pub(crate) struct OpenCall<'a> {
    /// Where the name of the callee ends.
    pub callee: usize,
    /// The number of arguments before the cursor's.
    pub position: usize,
    /// The keywords of those arguments.
    pub given: Vec<&'a str>,
    /// The keyword of the cursor's argument.
    pub keyword: Option<&'a str>,
}

impl<'a> Cursor<'a> {
    pub fn at(text: &'a str, dialect: Dialect, offset: usize) -> Self {
        let (source, at) = (Source { file: FileId(0), text, start: 0, dialect }, offset as u32);
        let (mut lexer, mut tokens) = (Lexer::new(source), Vec::new());
        while lexer.line().is_some_and(|line| line.start <= at) {
            std::mem::swap(&mut tokens, &mut lexer.tokens);
        }
        mark_definition(source, &mut tokens);
        let is_word = |&(start, token, end): &Spanned| {
            (start..=end).contains(&at)
                && !matches!(token, Token::OpenQuote | Token::Text)
                && source.slice(start, end).starts_with(|it: char| it.is_alphabetic() || it == '_')
        };
        let word = tokens.iter().position(is_word);
        let count = word.unwrap_or_else(|| tokens.partition_point(|token| token.0 < at));
        let (start, _, end) = word.map_or((at, Token::Name, at), |word| tokens[word]);
        let (mut before, open) = (&tokens[..count], open_brackets(&tokens[..count]));
        let gap = before.last().map_or("", |last| source.slice(last.2.min(start), start));
        if open.is_empty() && word.is_none() && gap.contains(['\n', '\r']) {
            before = &[];
        }
        let follows_number = |&(_, token, last): &Spanned| token == Token::Number && last >= start;
        let is_text = lexer.comments.iter().any(|&(start, end)| start < at && at <= end)
            || before.last().is_some_and(|last| follows_number(last) || is_in_string(last, at));
        let is_keyword = word.and_then(|word| tokens.get(word + 1)).is_some_and(is_equals);
        let place = match place(source, before, &open) {
            _ if is_text => Place::Text,
            Place::Argument if is_keyword => Place::Keyword,
            place => place,
        };
        let mut call = open.iter().rev().find_map(|&open| open_call(source, before, open));
        if let (Some(call), Place::Keyword) = (&mut call, &place) {
            call.keyword = Some(source.slice(start, end));
        }
        Self { word: start as usize..end as usize, place, call }
    }
}

/// Where the `:` is that ends the header with which `definition` starts.
pub(crate) fn header_end(definition: &str, dialect: Dialect) -> Option<usize> {
    let mut lexer = Lexer::new(Source { file: FileId(0), text: definition, start: 0, dialect });
    lexer.line()?;
    outermost(&lexer.tokens).find(|(_, it)| it.1 == Token::Colon).map(|(_, it)| it.0 as usize)
}

fn place<'a>(source: Source<'a>, before: &[Spanned], open: &[usize]) -> Place<'a> {
    use Token::*;
    let text = |&(start, _, end): &Spanned| source.slice(start, end);
    let (Some(first), Some(last)) = (before.first(), before.last()) else {
        return Place::Statement;
    };
    let is_in_header =
        first.1.begins_definition() && !outermost(before).any(|(_, it)| it.1 == Colon);
    match (first.1, last.1) {
        (_, Dot) => {
            let mut path = Vec::new();
            let mut rest = before;
            while let [earlier @ .., name @ (_, Name, _), (_, Dot, _)] = rest {
                path.insert(0, text(name));
                rest = earlier;
            }
            Place::Member(if matches!(rest, [.., (_, Dot, _)]) { Vec::new() } else { path })
        }
        (_, Def | Class | Template | As | Lambda | For) => Place::NewName,
        (Import | From, _) if before.len() == 1 => Place::File,
        (From, Import | Comma | OpenParen) => Place::Imported(text(&before[1])),
        (_, Arrow | Colon) if is_in_header && source.is_python() => Place::Expression,
        (_, Arrow) => Place::Dtype,
        (_, Colon) if is_in_header => Place::Dtype,
        (_, OpenParen | Comma | Star | StarStar) if is_in_header && open.len() == 1 => {
            Place::NewName
        }
        (_, Colon | Semicolon) if open.is_empty() => Place::Statement,
        (_, OpenParen | Comma) if open.last().is_some_and(|&at| is_call(before, at)) => {
            Place::Argument
        }
        _ => Place::Expression,
    }
}

fn is_call(tokens: &[Spanned], open: usize) -> bool {
    match &tokens[..=open] {
        [(_, keyword, _), _, _] if keyword.begins_definition() => false,
        tokens => {
            matches!(tokens, [.., (_, Token::Name | Token::Type, _), (_, Token::OpenParen, _)])
        }
    }
}

fn open_call<'a>(source: Source<'a>, before: &[Spanned], open: usize) -> Option<OpenCall<'a>> {
    let callee = is_call(before, open).then(|| before[open - 1].2 as usize)?;
    let mut call = OpenCall { callee, position: 0, given: Vec::new(), keyword: None };
    let (inside, mut lambdas) = (&before[open + 1..], 0);
    for (at, token) in outermost(inside) {
        match token.1 {
            Token::Lambda => lambdas += 1,
            Token::Colon if lambdas > 0 => lambdas -= 1,
            _ if lambdas > 0 => {}
            Token::Comma => {
                call.position += 1;
                call.given.extend(call.keyword.take());
            }
            Token::Assign => call.keyword = inside[..at].last().map(|it| source.slice(it.0, it.2)),
            _ => {}
        }
    }
    Some(call)
}

/// The indices of the brackets that `tokens` leave open.
fn open_brackets(tokens: &[Spanned]) -> Vec<usize> {
    let mut open = Vec::new();
    for (at, (_, token, _)) in tokens.iter().enumerate() {
        open.extend(token.closer().map(|_| at));
        open.pop_if(|_| token.closes());
    }
    open
}

fn is_equals(token: &Spanned) -> bool {
    token.1 == Token::Assign
}

/// Whether the cursor is in the text of a string, given the last token that starts before it.
fn is_in_string(&(_, token, end): &Spanned, cursor: u32) -> bool {
    use Token::*;
    matches!(token, OpenQuote | Text | Spec | CloseField) || token == CloseQuote && cursor < end
}
