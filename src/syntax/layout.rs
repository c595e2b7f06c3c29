//! Turns indentation into `Indent` and `Dedent`. They always balance, and only follow a line that
//! can open a block, so the grammars recover from any error at the end of its line.

use std::cmp::Ordering;

use super::keywords;
use super::lexer::Lexer;
use super::token::{Spanned, Token};
use super::{Dialect, MAX_BLOCK_DEPTH, MAX_ERRORS, Source};
use crate::diagnostic::Diagnostic;

pub(super) struct Layout<'a> {
    source: Source<'a>,
    lexer: Lexer<'a>,
    queue: Vec<Spanned>,
    next: usize,
    levels: Vec<Level>,
    previous: Previous,
    /// The previous line is the header of a `match`.
    follows_match: bool,
    /// The end of the last token of the previous line.
    previous_end: u32,
    pub line_starts: Vec<u32>,
    /// In tokens.
    pub longest_line: usize,
    /// Each report, with a position in the line that is to blame.
    pub reports: Vec<(u32, Diagnostic)>,
}

#[derive(Clone, Copy)]
struct Level {
    width: Width,
    /// False for the top level, and for a wrong indentation that has been reported.
    is_block: bool,
    holds_cases: bool,
}

impl Level {
    fn without_block(width: Width) -> Self {
        Self { width, is_block: false, holds_cases: false }
    }
}

/// An indentation, measured in two ways that must agree on which of two lines is deeper.
#[derive(Clone, Copy, Default)]
pub(super) struct Width {
    pub columns: usize,
    characters: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Previous {
    Statement,
    Header,
    /// It may or may not have been meant to open a block.
    Invalid,
}

impl Iterator for Layout<'_> {
    type Item = Spanned;

    #[inline]
    fn next(&mut self) -> Option<Spanned> {
        if self.next == self.queue.len() {
            self.refill();
        }
        let token = *self.queue.get(self.next)?;
        self.next += 1;
        Some(token)
    }
}

impl<'a> Layout<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            lexer: Lexer::new(source),
            queue: Vec::new(),
            next: 0,
            levels: Vec::new(),
            previous: Previous::Statement,
            follows_match: false,
            previous_end: 0,
            line_starts: Vec::new(),
            longest_line: 0,
            reports: Vec::new(),
        }
    }

    pub fn into_comments(self) -> Vec<(u32, u32)> {
        self.lexer.comments
    }

    fn refill(&mut self) {
        self.queue.clear();
        self.next = 0;
        if self.reports.len() >= MAX_ERRORS {
            self.lexer.skip_to_file_end();
        }
        let Some(line) = self.lexer.line() else {
            self.require_no_block();
            while !self.levels.is_empty() {
                self.close_level();
            }
            return;
        };
        self.line_starts.push(line.start);
        let tokens = &self.lexer.tokens;
        let (start, (_, last, end)) = (tokens[0].0, tokens[tokens.len() - 1]);
        self.longest_line = self.longest_line.max(tokens.len());

        let misplaced = self.indent(line.start);
        let is_case = self.levels.last().is_some_and(|level| level.holds_cases);
        keywords::mark(self.source, &mut self.lexer.tokens, is_case);
        self.follows_match = self.lexer.tokens[0].1 == Token::Match;
        let error = line.error.map(|error| (start, error)).or(misplaced);
        if let Some(report) = error.or_else(|| Some((start, self.missing_colon()?))) {
            self.reports.push(report);
            self.queue.push((start, Token::Invalid, end));
            self.previous = Previous::Invalid;
        } else {
            self.queue.extend_from_slice(&self.lexer.tokens);
            self.previous =
                if last == Token::Colon { Previous::Header } else { Previous::Statement };
        }
        self.queue.push((end, Token::Newline, end));
        self.previous_end = end;
    }

    fn missing_colon(&self) -> Option<Diagnostic> {
        let tokens = &self.lexer.tokens;
        let ((start, first, end), (last, _, line_end)) = (tokens[0], tokens[tokens.len() - 1]);
        if !first.begins_block() || tokens.iter().rev().any(|token| token.1 == Token::Colon) {
            return None;
        }
        let message =
            format!("this `{}` needs a `:` before its block", self.source.slice(start, end));
        Some(self.source.error(last, line_end, message).label("expected `:` after this"))
    }

    /// Opens or closes blocks for the current line, which starts at `line`. Gives any report.
    fn indent(&mut self, line: u32) -> Option<(u32, Diagnostic)> {
        let (code, _, end) = self.lexer.tokens[0];
        let source = self.source;
        let width = Width::at(source, line);
        let error = |message: &str| source.error(code, end, message);
        let Some(&innermost) = self.levels.last() else {
            self.levels.push(Level::without_block(width));
            let is_wrong = source.is_python() && width.columns > 0;
            return is_wrong.then(|| (code, error("the first statement of a file is indented")));
        };
        let ambiguous = |other: Width| {
            let error = error(
                "tabs and spaces are mixed so that this line's block depends on a tab's width",
            );
            Some((
                code,
                error.help(match other.columns == other.characters {
                    true => "indent with spaces, as the lines above do",
                    false => "indent with the same tabs and spaces as the lines above",
                }),
            ))
        };

        match width.compare(innermost.width) {
            None => {
                if self.previous != Previous::Statement {
                    self.open_level(width, code);
                }
                ambiguous(innermost.width)
            }
            Some(Ordering::Greater) if self.levels.len() > MAX_BLOCK_DEPTH => {
                self.open_level(width, code);
                self.lexer.skip_to_file_end();
                Some((
                    code,
                    error(&format!("blocks are nested deeper than the limit of {MAX_BLOCK_DEPTH}")),
                ))
            }
            Some(Ordering::Greater) if self.previous == Previous::Statement => {
                self.levels.push(Level::without_block(width));
                let error = error("this line is indented, but the line above opens no block");
                Some((
                    self.previous_end,
                    error.help("only a line that ends with `:` opens a block"),
                ))
            }
            Some(Ordering::Greater) => {
                self.open_level(width, code);
                None
            }
            Some(Ordering::Equal) => {
                self.require_no_block();
                None
            }
            Some(Ordering::Less) => {
                self.require_no_block();
                while let Some(level) = self.levels.last() {
                    match width.compare(level.width) {
                        Some(Ordering::Less) => self.close_level(),
                        Some(Ordering::Equal) => return None,
                        Some(Ordering::Greater) => break,
                        None => return ambiguous(level.width),
                    }
                }
                self.levels.push(Level::without_block(width));
                Some((code, error("this line's indentation matches no open block")))
            }
        }
    }

    fn open_level(&mut self, width: Width, at: u32) {
        self.levels.push(Level { width, is_block: true, holds_cases: self.follows_match });
        self.queue.push((at, Token::Indent, at));
    }

    fn close_level(&mut self) {
        if self.levels.pop().is_some_and(|level| level.is_block) {
            self.queue.push((self.previous_end, Token::Dedent, self.previous_end));
        }
    }

    /// No block comes next. If the previous line needs one, it gets a stand-in.
    fn require_no_block(&mut self) {
        if std::mem::replace(&mut self.previous, Previous::Statement) == Previous::Header {
            let end = self.previous_end;
            let error =
                self.source.error(end - 1, end, "expected an indented block after this `:`");
            self.reports.push((end, error));
            let block = [Token::Indent, Token::Invalid, Token::Newline, Token::Dedent];
            self.queue.extend(block.map(|token| (end, token, end)));
        }
    }
}

impl Width {
    /// The indentation of the line that starts at `line`.
    pub fn at(source: Source, line: u32) -> Self {
        let mut width = Width::default();
        let mut rest = &source.text[line as usize..];
        // In Python a continuation at the margin leaves the indentation to the next line.
        while let (true, Some(next)) = (source.is_python(), rest.strip_prefix('\\')) {
            rest = next.trim_start_matches(['\r', '\n']);
        }
        for blank in rest.chars().take_while(|c| c.is_whitespace()) {
            match (source.dialect, blank) {
                (Dialect::Def | Dialect::Python, '\x0C') => width = Width::default(),
                (Dialect::Def | Dialect::Python, '\t') => {
                    width = Width {
                        columns: width.columns / 8 * 8 + 8,
                        characters: width.characters + 1,
                    };
                }
                _ => width = Width { columns: width.columns + 1, characters: width.characters + 1 },
            }
        }
        width
    }

    fn compare(self, other: Width) -> Option<Ordering> {
        let order = self.columns.cmp(&other.columns);
        (order == self.characters.cmp(&other.characters)).then_some(order)
    }
}
