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

/// How a string is written.
#[derive(Clone, Copy)]
pub(super) struct Quoting<'a> {
    quote: &'a str,
    pub is_raw: bool,
    pub is_format: bool,
    pub is_bytes: bool,
}

impl<'a> Quoting<'a> {
    /// `opener` is the prefix and the opening quote.
    pub fn of(opener: &'a str) -> Self {
        Self {
            quote: opener.trim_start_matches(char::is_alphabetic),
            is_raw: opener.contains(['r', 'R']),
            is_format: opener.contains(['f', 'F']),
            is_bytes: opener.contains(['b', 'B']),
        }
    }
}

/// The rest of the line cannot be read. The reason is in `Lexer::error`.
struct Abandon;

impl<'a> Lexer<'a> {
    pub fn new(source: Source<'a>) -> Self {
        let mut lexer = Self {
            source,
            raw: Token::lexer(source.text),
            ascii: source.text[source.start as usize..].is_ascii(),
            return_ends_line: source.dialect != Dialect::C2s || !source.text.contains('\n'),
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
            self.go_back(line, count);
        }
    }

    /// Resumes at `position`, with only the first `count` tokens.
    fn go_back(&mut self, position: u32, count: usize) {
        self.wasted += self.tokens.len() - count;
        self.tokens.truncate(count);
        self.comments.truncate(self.comments.partition_point(|comment| comment.0 < position));
        let is_too_slow = self.wasted > MAX_STATEMENT_TOKENS;
        self.seek(if is_too_slow { self.source.text.len() as u32 } else { position });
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
                Token::Continuation
                    if self.source.is_python() && self.raw.remainder().is_empty() =>
                {
                    Token::Invalid
                }
                Token::CarriageReturn | Token::Continuation => continue,
                Token::Type | Token::Where if !c2s => Token::Name,
                Token::Number if self.source.is_python() => return Some(self.number(start, end)),
                _ if c2s && token.is_def_keyword() => Token::Name,
                _ => token,
            };
            return Some((start, token, end));
        }
    }

    /// Python has no hexadecimal floats: `0xf.bit_length()` is a call.
    fn number(&mut self, start: u32, end: u32) -> Spanned {
        let text = self.source.slice(start, end);
        if let [b'0', b'x' | b'X', ..] = text.as_bytes()
            && let Some(length) = text.find(['.', 'p', 'P'])
        {
            self.seek(start + if length == 2 { 1 } else { length as u32 });
        }
        (start, Token::Number, self.position())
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
        let unicode = self.source.dialect != Dialect::C2s;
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
        let quoting @ Quoting { quote, .. } = Quoting::of(source.slice(start, end));
        if source.dialect == Dialect::C2s {
            let message = format!("unexpected `{quote}`: Caffe2 script has no strings");
            self.fail(source.error(start, end, message));
        }
        let Some(at) = self.text(end, quoting, false, strings)? else {
            let error = source.error(start, end, "this string is never closed");
            self.fail(error.help(format!("end it with `{quote}`")));
            return Err(Abandon);
        };
        let end = at + quote.len() as u32;
        self.tokens.push((at, Token::CloseQuote, end));
        self.seek(end);
        Ok(())
    }

    /// Reads text and fields up to the closing quote, or the `}` of a format spec. Gives where that is.
    fn text(
        &mut self,
        mut from: u32,
        quoting @ Quoting { quote, is_raw, is_format, .. }: Quoting,
        is_spec: bool,
        strings: usize,
    ) -> Result<Option<u32>, Abandon> {
        let (source, mut at) = (self.source, from);
        // In `.def` a spec may fill with the quote.
        let stops_at_quote = !is_spec || source.is_python();
        let is_closed = loop {
            let rest = &source.text.as_bytes()[at as usize..];
            match rest {
                _ if stops_at_quote && rest.starts_with(quote.as_bytes()) => break !is_spec,
                // The end of a line ends a spec in single quotes, if only the `}` is left.
                [b'\n' | b'\r', ..]
                    if is_spec
                        && quote.len() == 1
                        && let blanks = rest.trim_ascii_start()
                        && blanks.starts_with(b"}") =>
                {
                    self.tokens.push((from, Token::Text, at));
                    return Ok(Some((source.text.len() - blanks.len()) as u32));
                }
                [] | [b'\n' | b'\r', ..] if rest.is_empty() || quote.len() == 1 => break false,
                [b'\\', b'\r', b'\n', ..] => at += 3,
                [b'\\', b'N', b'{', name @ ..] if !is_raw => {
                    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b" -".contains(byte);
                    let length = name.iter().take_while(in_name).count();
                    at += 3 + length as u32 + u32::from(name.get(length) == Some(&b'}'));
                }
                [b'\\', next, ..] if !matches!(next, b'{' | b'}') => at += 2,
                [b'}', ..] if is_spec => break true,
                [b'{', b'{', ..] | [b'}', b'}', ..] if is_format && !is_spec => {
                    self.push((from, Token::Text, at + 1), strings)?;
                    at += 2;
                    from = at;
                }
                [b'{', ..] if is_format => {
                    self.tokens.push((from, Token::Text, at));
                    at = self.field(at, quoting, strings + 1)?;
                    from = at;
                }
                [b'}', ..] if is_format => {
                    let error = source.error(at, at + 1, "this `}` closes nothing");
                    self.fail(error.help("write `}}` for a brace in an f-string"));
                    at += 1;
                }
                _ => at += 1,
            }
        };
        match is_closed {
            true => self.tokens.push((from, Token::Text, at)),
            false => self.seek(at),
        }
        Ok(is_closed.then_some(at))
    }

    /// Reads `{value=!r:spec}` and gives its end.
    fn field(&mut self, open: u32, quoting: Quoting, strings: usize) -> Result<u32, Abandon> {
        let source = self.source;
        if strings > MAX_NESTED_STRINGS {
            let message =
                format!("f-strings are nested deeper than the limit of {MAX_NESTED_STRINGS}");
            self.give_up(source.error(open, open + 1, message))?;
        }
        self.push((open, Token::OpenField, open + 1), strings)?;
        self.seek(open + 1);
        let (earlier, mut line_end) = (self.error.is_some(), None);
        let outcome = self.inside_field(quoting, strings, &mut line_end);
        match (outcome, line_end) {
            (Ok(Some(close)), _) if earlier || self.error.is_none() || line_end.is_none() => {
                self.tokens.push((close, Token::CloseField, close + 1));
                return Ok(close + 1);
            }
            // The lines below were most likely not meant to be in the string.
            (_, Some((position, count))) => {
                self.error.take_if(|_| !earlier);
                self.go_back(position, count);
            }
            _ => {}
        }
        let error = source.error(open, open + 1, "this `{` is never closed");
        self.fail(error.help("write `{{` for a brace in an f-string"));
        Err(Abandon)
    }

    /// Gives where the `}` is. In single quotes, notes the first `line_end` and the tokens before it.
    fn inside_field(
        &mut self,
        quoting: Quoting,
        strings: usize,
        line_end: &mut Option<(u32, usize)>,
    ) -> Result<Option<u32>, Abandon> {
        let (source, depth) = (self.source, self.brackets.len());
        while let Some(spanned @ (start, token, end)) = self.token() {
            match token {
                Token::Newline if quoting.quote.len() == 1 => {
                    line_end.get_or_insert((start, self.tokens.len()));
                }
                Token::Newline => {}
                _ if line_end.is_some() && token.only_begins_statement() => break,
                _ if self.brackets.len() > depth => self.push(spanned, strings)?,
                Token::Assign => self.push((start, Token::Echo, end), strings)?,
                Token::CloseBrace => return Ok(Some(start)),
                Token::Colon | Token::Walrus => {
                    self.tokens.push((start, Token::Spec, start + 1));
                    return self.text(start + 1, quoting, true, strings);
                }
                Token::Invalid if source.slice(start, end) == "!" => {
                    if self.raw.remainder().starts_with(['r', 's', 'a']) {
                        self.seek(end + 1);
                    } else {
                        let message = "expected `r`, `s` or `a` after this `!`";
                        self.fail(source.error(start, end, message));
                    }
                    self.push((start, Token::Conversion, self.position()), strings)?;
                }
                Token::OpenQuote if self.follows_operand() => break,
                _ => self.push(spanned, strings)?,
            }
        }
        Ok(None)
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

pub(super) fn with_line_feeds(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
