//! Cuts text into logical lines of tokens: joins lines, matches brackets and opens up strings.

use logos::Logos;

use super::token::{Spanned, Token};
use super::{Dialect, MAX_EXPRESSION_DEPTH, MAX_STATEMENT_TOKENS, Source, explain};
use crate::diagnostic::Diagnostic;

const MAX_NESTED_STRINGS: usize = 16;

pub(super) struct Lexer<'a> {
    source: Source<'a>,
    raw: logos::Lexer<'a, Token>,
    ascii: bool,
    /// In Caffe2 script a lone CR is a blank, unless the file has no other line ends.
    return_ends_line: bool,
    brackets: Vec<Spanned>,
    error: Option<Diagnostic>,
    /// The tokens that were read in search of a closing bracket that never came.
    wasted: usize,
    pub tokens: Vec<Spanned>,
    /// The start and the end of each comment so far.
    pub comments: Vec<(u32, u32)>,
}

/// A logical line, whose tokens are in [`Lexer::tokens`].
pub(super) struct Line {
    /// Where its indentation starts.
    pub start: u32,
    pub error: Option<Diagnostic>,
}

/// The rest of the line cannot be read. The reason is in `Lexer::error`.
struct Abandon;

impl<'a> Lexer<'a> {
    pub fn new(source: Source<'a>) -> Self {
        let mut lexer = Self {
            source,
            raw: Token::lexer(source.text),
            ascii: source.text[source.start as usize..].is_ascii(),
            return_ends_line: source.dialect == Dialect::Def || !source.text.contains('\n'),
            brackets: Vec::new(),
            error: None,
            wasted: 0,
            tokens: Vec::new(),
            comments: Vec::new(),
        };
        if source.start > 0 {
            lexer.seek(source.start);
        } else if source.text.starts_with('\u{FEFF}') {
            lexer.seek('\u{FEFF}'.len_utf8() as u32);
        }
        lexer
    }

    /// Reads the next line that has any code.
    pub fn line(&mut self) -> Option<Line> {
        self.tokens.clear();
        self.brackets.clear();
        let mut start = self.position();
        // The end of each physical line inside brackets, and how many tokens precede it.
        let mut breaks = Vec::new();
        while let Some(spanned @ (_, token, end)) = self.token() {
            match token {
                Token::Newline if self.tokens.is_empty() => start = end,
                Token::Newline if self.brackets.is_empty() => break,
                Token::Newline => breaks.push((end, self.tokens.len())),
                _ if token.only_begins_statement()
                    && breaks.last().is_some_and(|&(_, count)| count == self.tokens.len()) =>
                {
                    break;
                }
                _ => {
                    if self.push(spanned, 0).is_err() {
                        self.brackets.clear();
                        self.skip_to_line_end();
                    }
                }
            }
        }
        if let Some(&(open, _, end)) = self.brackets.last() {
            let bracket = self.source.slice(open, end);
            self.fail(self.source.error(open, end, format!("this `{bracket}` is never closed")));
            self.resume_after_unclosed(start, &breaks);
        }
        (!self.tokens.is_empty()).then(|| Line { start, error: self.error.take() })
    }

    /// Goes back to the first line that looks like the next statement.
    fn resume_after_unclosed(&mut self, start: u32, breaks: &[(u32, usize)]) {
        let indentation = self.tokens[0].0 - start;
        let begins_statement = |&&(line, count): &&(u32, usize)| {
            let outdented = |&(first, _, _): &Spanned| first - line <= indentation;
            self.tokens[count - 1].1 == Token::Colon
                || self.tokens.get(count).is_some_and(outdented)
        };
        if let Some(&(line, count)) = breaks.iter().find(begins_statement).or(breaks.last()) {
            self.wasted += self.tokens.len() - count;
            self.tokens.truncate(count);
            let is_too_slow = self.wasted > MAX_STATEMENT_TOKENS;
            self.seek(if is_too_slow { self.source.text.len() as u32 } else { line });
        }
    }

    /// The next token as this dialect sees it.
    #[inline]
    fn token(&mut self) -> Option<Spanned> {
        let c2s = self.source.dialect == Dialect::C2s;
        loop {
            let token = self.raw.next()?.unwrap_or(Token::Invalid);
            let (start, end) = (self.raw.span().start as u32, self.position());
            let token = match token {
                Token::Comment => {
                    self.skip_to_line_end();
                    self.comments.push((start, self.position()));
                    continue;
                }
                Token::CarriageReturn if self.return_ends_line => Token::Newline,
                Token::CarriageReturn | Token::Continuation => continue,
                Token::Type | Token::Where if !c2s => Token::Name,
                _ if c2s && token.is_def_keyword() => Token::Name,
                _ => token,
            };
            return Some((start, token, end));
        }
    }

    /// Adds a token to the line, inside `strings` f-strings.
    #[inline]
    fn push(&mut self, spanned: Spanned, strings: usize) -> Result<(), Abandon> {
        let (start, token, end) = spanned;
        if self.tokens.len() >= MAX_STATEMENT_TOKENS {
            let message =
                format!("this statement is over the limit of {MAX_STATEMENT_TOKENS} tokens");
            return self.give_up(self.source.error(start, end, message));
        }
        self.tokens.push(spanned);
        match token {
            Token::Name if !self.ascii => self.check_name(start, end),
            Token::OpenParen | Token::OpenBracket | Token::OpenBrace => {
                if self.brackets.len() >= MAX_EXPRESSION_DEPTH {
                    let message = format!(
                        "brackets are nested deeper than the limit of {MAX_EXPRESSION_DEPTH}"
                    );
                    return self.give_up(self.source.error(start, end, message));
                }
                self.brackets.push(spanned);
            }
            Token::CloseParen | Token::CloseBracket | Token::CloseBrace => self.close(spanned),
            Token::OpenQuote => return self.string(start, end, strings),
            Token::Not => {
                if let [.., is @ (_, Token::Is, _), _] = &mut self.tokens[..] {
                    *is = (is.0, Token::IsNot, end);
                    self.tokens.pop();
                }
            }
            Token::Invalid => self.fail(explain::stray_character(self.source, start)),
            _ => {}
        }
        Ok(())
    }

    fn check_name(&mut self, start: u32, end: u32) {
        let unicode = self.source.dialect == Dialect::Def;
        let allowed = |&(offset, character): &(usize, char)| match offset {
            _ if character.is_ascii() => true,
            // Joiners may continue a name in Unicode, but nobody can see them.
            _ if !unicode || matches!(character, '\u{200C}' | '\u{200D}') => false,
            0 => unicode_ident::is_xid_start(character),
            _ => unicode_ident::is_xid_continue(character),
        };
        if let Some((offset, _)) =
            self.source.slice(start, end).char_indices().find(|c| !allowed(c))
        {
            self.fail(explain::stray_character(self.source, start + offset as u32));
        }
    }

    fn close(&mut self, (start, token, end): Spanned) {
        let source = self.source;
        match self.brackets.pop() {
            Some((_, opener, _)) if opener.closer() == Some(token) => {}
            _ if self.error.is_some() => {}
            Some((open, _, _)) => {
                let (closer, opener) = (source.slice(start, end), source.slice(open, open + 1));
                let message = format!("`{closer}` does not match the open `{opener}`");
                let opened = source.span(open, open + 1);
                self.fail(source.error(start, end, message).related(opened, "opened here"));
            }
            None => {
                let message = format!("this `{}` closes nothing", source.slice(start, end));
                self.fail(source.error(start, end, message));
            }
        }
    }

    /// Reads on from an opening quote: text, the fields of an f-string, and the closing quote.
    fn string(&mut self, start: u32, end: u32, strings: usize) -> Result<(), Abandon> {
        let source = self.source;
        let opener = source.slice(start, end);
        let quote = opener.trim_start_matches(char::is_alphabetic);
        let (raw, format) = (opener.contains(['r', 'R']), opener.contains(['f', 'F']));
        if source.dialect == Dialect::C2s {
            self.fail(source.error(
                start,
                end,
                format!("unexpected `{quote}`: Caffe2 script has no strings"),
            ));
        } else if opener.contains(['b', 'B']) {
            self.fail(source.error(start, end, "netc has no bytes").help("remove the `b`"));
        } else if strings >= MAX_NESTED_STRINGS {
            let message =
                format!("f-strings are nested deeper than the limit of {MAX_NESTED_STRINGS}");
            return self.give_up(source.error(start, end, message));
        }

        let text = if raw { Token::RawText } else { Token::Text };
        let (mut from, mut at) = (end, end);
        loop {
            let rest = &source.text.as_bytes()[at as usize..];
            match rest {
                _ if rest.starts_with(quote.as_bytes()) => break,
                [] | [b'\n' | b'\r', ..] if rest.is_empty() || quote.len() == 1 => {
                    self.seek(at);
                    let error = source.error(start, end, "this string is never closed");
                    self.fail(error.help(format!("end it with `{quote}`")));
                    return Err(Abandon);
                }
                [b'\\', b'\r', b'\n', ..] => at += 3,
                [b'\\', next, ..] if !matches!(next, b'{' | b'}') => at += 2,
                [b'{', b'{', ..] | [b'}', b'}', ..] if format => {
                    self.push((from, text, at + 1), strings)?;
                    at += 2;
                    from = at;
                }
                [b'{', ..] if format => {
                    self.tokens.push((from, text, at));
                    at = self.field(at, quote, strings + 1)?;
                    from = at;
                }
                [b'}', ..] if format => {
                    let error = source.error(at, at + 1, "this `}` closes nothing");
                    self.fail(error.help("write `}}` for a brace in an f-string"));
                    at += 1;
                }
                _ => at += 1,
            }
        }
        let end = at + quote.len() as u32;
        self.tokens.extend([(from, text, at), (at, Token::CloseQuote, end)]);
        self.seek(end);
        Ok(())
    }

    /// Reads `{value=:spec}` and gives its end.
    fn field(&mut self, open: u32, quote: &str, strings: usize) -> Result<u32, Abandon> {
        let source = self.source;
        let depth = self.brackets.len();
        self.tokens.push((open, Token::OpenField, open + 1));
        self.seek(open + 1);
        let unclosed = || {
            let error = source.error(open, open + 1, "this `{` is never closed");
            error.help("write `{{` for a brace in an f-string")
        };
        let error = loop {
            let Some(spanned @ (start, token, end)) = self.token() else { break unclosed() };
            let outermost = self.brackets.len() <= depth;
            match token {
                Token::Newline if quote.len() == 1 => {
                    self.seek(start);
                    break unclosed();
                }
                Token::Newline => {}
                Token::Assign if outermost => self.tokens.push((start, Token::Echo, end)),
                Token::CloseBrace if outermost => {
                    self.tokens.push((start, Token::CloseField, end));
                    return Ok(end);
                }
                Token::Colon | Token::Walrus if outermost => {
                    let rest = &source.text[start as usize..];
                    let Some(length) = rest.find(['{', '}', '\n', '\r']) else { break unclosed() };
                    let close = start + length as u32;
                    match rest.as_bytes()[length] {
                        b'}' => {}
                        b'{' => {
                            let error =
                                source.error(close, close + 1, "a format spec cannot have fields");
                            break error.help("write the number itself, as in `{x:.3f}`");
                        }
                        _ => break unclosed(),
                    }
                    self.tokens.extend([
                        (start, Token::Spec, close),
                        (close, Token::CloseField, close + 1),
                    ]);
                    return Ok(close + 1);
                }
                Token::Invalid if source.slice(start, end) == "!" => {
                    let error = source.error(start, end, "f-strings have no `!r`, `!s` or `!a`");
                    break error.help("remove it: a value prints in one way");
                }
                Token::OpenQuote if outermost && self.follows_operand() => break unclosed(),
                _ => self.push(spanned, strings)?,
            }
        };
        self.fail(error);
        Err(Abandon)
    }

    fn follows_operand(&self) -> bool {
        use Token::*;
        matches!(self.tokens.last(), Some((_, Name | Number | CloseParen | CloseBracket, _)))
    }

    fn fail(&mut self, error: Diagnostic) {
        self.error.get_or_insert(error);
    }

    /// Past a limit, the rest of the file is not read.
    fn give_up(&mut self, error: Diagnostic) -> Result<(), Abandon> {
        self.error = Some(error);
        self.skip_to_file_end();
        Err(Abandon)
    }

    pub fn skip_to_file_end(&mut self) {
        self.seek(self.source.text.len() as u32);
    }

    fn skip_to_line_end(&mut self) {
        let rest = self.raw.remainder();
        let ends = |byte| byte == b'\n' || (byte == b'\r' && self.return_ends_line);
        self.raw.bump(rest.bytes().position(ends).unwrap_or(rest.len()));
    }

    fn position(&self) -> u32 {
        self.raw.span().end as u32
    }

    pub fn seek(&mut self, position: u32) {
        self.raw = Token::lexer(self.source.text);
        self.raw.bump(position as usize);
    }
}
