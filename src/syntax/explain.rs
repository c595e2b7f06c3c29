//! Syntax errors in plain words, with what to write instead.

use lalrpop_util::ParseError;

use super::builder::Failure;
use super::lexer::Lexer;
use super::token::{Spanned, Token};
use super::{Dialect, MAX_EXPRESSION_DEPTH, Source};
use crate::diagnostic::{Diagnostic, Span};

/// A token that the grammar had no place for.
pub(super) struct Unexpected {
    pub start: u32,
    token: Token,
    end: u32,
    /// The grammar's names for the tokens that could have come.
    expected: Vec<String>,
}

impl Unexpected {
    pub fn from_error(error: Failure) -> Option<Self> {
        let ((start, token, end), expected) = match error {
            ParseError::UnrecognizedToken { token, expected } => (token, expected),
            ParseError::ExtraToken { token } => (token, Vec::new()),
            ParseError::UnrecognizedEof { location, expected } => {
                ((location, Token::Newline, location), expected)
            }
            ParseError::InvalidToken { location } => {
                ((location, Token::Invalid, location), Vec::new())
            }
            ParseError::User { .. } => return None,
        };
        Some(Self { start, token, end, expected })
    }

    fn expects(&self, terminal: &str) -> bool {
        self.expected.iter().any(|expected| expected.trim_matches('"') == terminal)
    }
}

/// The report for an unexpected token in the line that starts at `line`.
pub(super) fn explain(source: Source, line: u32, found: &Unexpected) -> Diagnostic {
    let mut lexer = Lexer::new(source);
    lexer.seek(line);
    lexer.line();
    let index = lexer.tokens.partition_point(|token| token.0 < found.start);
    let (before, after) = lexer.tokens.split_at(index);
    let context = Context { source, found, before, after };
    let habit = match source.dialect {
        Dialect::Def | Dialect::Python => context.python_habit(),
        Dialect::C2s => context.def_habit(),
    };
    let report = habit.or_else(|| context.slip()).unwrap_or_else(|| context.expectation());
    // The end of a line has nothing to underline.
    let (start, _, end) =
        after.first().or(before.last()).copied().unwrap_or((line, Token::Newline, line));
    report.at(source.span(start, end))
}

struct Context<'a> {
    source: Source<'a>,
    found: &'a Unexpected,
    /// The tokens of the line, split at the unexpected one.
    before: &'a [Spanned],
    after: &'a [Spanned],
}

fn lacks(message: impl Into<String>, help: impl std::fmt::Display) -> Option<Diagnostic> {
    Some(Diagnostic::error(message).help(help))
}

impl<'a> Context<'a> {
    fn text(&self, token: Option<&Spanned>) -> &'a str {
        token.map_or("", |&(start, _, end)| self.source.slice(start, end))
    }

    fn first(&self) -> &'a str {
        self.text(self.before.first().or(self.after.first()))
    }

    fn previous(&self) -> &'a str {
        self.text(self.before.last())
    }

    fn current(&self) -> &'a str {
        self.source.slice(self.found.start, self.found.end)
    }

    fn python_habit(&self) -> Option<Diagnostic> {
        let is_python = self.source.is_python();
        let in_signature = !is_python && matches!(self.first(), "def" | "template" | "adjoint");
        match (self.first(), self.found.token) {
            ("print", _) if self.before.len() == 1 => {
                lacks("`print` is a function", format!("write `print({})`", self.rest_of_line()))
            }
            ("template" | "adjoint", Token::Name) if is_python && self.before.len() == 1 => lacks(
                format!("Python has no `{}`", self.first()),
                "it is part of the `.def` language, which a file ending in `.def` gets",
            ),
            (_, Token::Walrus) => lacks(
                "`:=` cannot stand here",
                "it assigns one name, and needs brackets: `(x := 1)`",
            ),
            (_, Token::Yield) if !self.wants_name() => {
                lacks("`yield` needs brackets here", "write `(yield x)`")
            }
            ("except", Token::Comma) => {
                lacks("several classes of exceptions need brackets", "write `except (A, B):`")
            }
            (_, token)
                if in_signature
                    && (self.previous() == ":"
                        && self.found.expects("Name")
                        && !self.found.expects("Number")
                        || matches!(token, Token::Dot | Token::OpenBracket)) =>
            {
                lacks(
                    "this is not an annotation that netc knows",
                    "write `x: float32[N, D]`, and for results `-> float32[N]` or `-> (y: float32[N], z)`",
                )
            }
            (_, Token::CloseField | Token::Spec | Token::Conversion) if self.previous() == "{" => {
                lacks(
                    "this field of an f-string is empty",
                    "put a value in it, or write `{{}}` for the braces",
                )
            }
            (_, Token::For) if self.follows_starred() => {
                lacks("a comprehension cannot unpack its element", "add a `for` over the items")
            }
            (_, Token::For) if self.found.expects(")") => {
                lacks("a generator beside other arguments needs brackets", "write `[x for ...]`")
            }
            _ if self.before.is_empty()
                && self.found.expects("@")
                && !self.found.expects("Name") =>
            {
                lacks("expected `def` or `class` after a decorator", "remove the line with the `@`")
            }
            _ => None,
        }
    }

    /// Whether the innermost open bracket begins with stars.
    fn follows_starred(&self) -> bool {
        let mut depth = 0;
        let open = self.before.iter().rposition(|(_, token, _)| {
            depth += i32::from(token.closes()) - i32::from(token.closer().is_some());
            depth < 0
        });
        matches!(self.text(open.and_then(|open| self.before.get(open + 1))), "*" | "**")
    }

    /// What `.def` has and Caffe2 script lacks.
    fn def_habit(&self) -> Option<Diagnostic> {
        let advice = "it is part of the `.def` language, which a file ending in `.def` gets";
        let in_attribute = self.found.expects("Number") && !self.found.expects("(");
        match (self.first(), self.found.token) {
            ("return", _) if self.before.len() == 1 => {
                lacks("Caffe2 script has no `return`", "assign to the results that `-> (y)` names")
            }
            (word @ ("for" | "import" | "from" | "assert" | "template"), _)
                if self.before.len() == 1 =>
            {
                lacks(format!("Caffe2 script has no `{word}`"), advice)
            }
            ("def", Token::Colon) if self.found.expects("->") => lacks(
                "a function in Caffe2 script names its results",
                "write `-> (y)` before the `:`",
            ),
            _ if in_attribute => lacks(
                format!("an attribute must be a constant, but this is {}", self.description()),
                "write a number, `True`, `False`, or a list of those",
            ),
            (
                _,
                Token::SlashSlash | Token::Percent | Token::StarStar | Token::At | Token::Tilde,
            )
            | (_, Token::Ampersand | Token::Bar | Token::Caret | Token::Shl | Token::Shr)
            | (_, Token::OtherUpdate | Token::Semicolon | Token::Ellipsis) => {
                lacks(format!("Caffe2 script has no `{}`", self.current()), advice)
            }
            _ => None,
        }
    }

    /// Mistakes that all dialects share.
    fn slip(&self) -> Option<Diagnostic> {
        let word = self.current();
        match (self.previous(), self.found.token) {
            ("", Token::Else | Token::Elif) => {
                lacks(format!("this `{word}` follows no `if`"), "indent it as far as its `if`")
            }
            ("", Token::Except | Token::Finally) => {
                lacks(format!("this `{word}` follows no `try`"), "indent it as far as its `try`")
            }
            ("else", Token::If) if self.before.len() == 1 => {
                lacks("expected `:` after `else`", "write `elif`")
            }
            (_, Token::Assign) if matches!(self.first(), "if" | "elif" | "while" | "assert") => {
                lacks("a condition cannot assign", "write `==` to compare")
            }
            ("&", Token::Ampersand) => lacks("netc has no `&&`", "write `and`"),
            ("|", Token::Bar) => lacks("netc has no `||`", "write `or`"),
            ("+", Token::Newline) if self.text(self.before.iter().nth_back(1)) == "+" => {
                lacks("netc has no `++`", "write `+= 1`")
            }
            ("", Token::SlashSlash) => lacks("`//` does not start a comment", "write `#`"),
            ("lambda", token) if !matches!(token, Token::Name | Token::Number) => {
                keyword_as_name("lambda")
            }
            (_, token)
                if token != Token::Name
                    && word.chars().all(char::is_alphabetic)
                    && !word.is_empty()
                    && self.wants_name() =>
            {
                keyword_as_name(word)
            }
            _ => None,
        }
    }

    fn wants_name(&self) -> bool {
        self.found.expects("Name")
            && (!self.found.expects("Number") || self.text(self.after.get(1)) == "=")
    }

    fn expectation(&self) -> Diagnostic {
        let expects = |terminal| self.found.expects(terminal);
        let choices = [
            ("Number", if self.before.is_empty() { "a statement" } else { "a value" }),
            ("else", "`else`"),
            ("Name", "a name"),
            (")", if expects(",") { "`,` or `)`" } else { "`)`" }),
            ("]", if expects(",") { "`,` or `]`" } else { "`]`" }),
            ("}", if expects(",") { "`,` or `}`" } else { "`}`" }),
            ("CloseField", "`}`"),
            (
                "Newline",
                if expects("+") {
                    "an operator or the end of the line"
                } else {
                    "the end of the line"
                },
            ),
            (":", "`:`"),
            ("in", "`in`"),
            ("import", "`import`"),
            ("=", "`=`"),
            ("->", "`->`"),
            ("(", "`(`"),
        ];
        // A name could follow a number only as its suffix.
        let after_number = matches!(self.before.last(), Some((_, Token::Number, _)));
        let choice = choices
            .iter()
            .find(|(terminal, _)| expects(terminal) && !(after_number && *terminal == "Name"));
        Diagnostic::error(match choice {
            Some((_, wanted)) => format!("expected {wanted}, but found {}", self.description()),
            None => format!("did not expect {} here", self.description()),
        })
    }

    fn description(&self) -> String {
        match self.found.token {
            Token::Newline | Token::Indent | Token::Dedent => "the end of the line".into(),
            Token::OpenQuote => "a string".into(),
            _ => format!("`{:.60}`", self.current()),
        }
    }

    fn rest_of_line(&self) -> &'a str {
        let rest = self
            .source
            .slice(self.found.start, self.after.last().map_or(self.found.end, |last| last.2));
        if rest.len() <= 60 { rest } else { "..." }
    }
}

fn keyword_as_name(word: &str) -> Option<Diagnostic> {
    lacks(format!("`{word}` is a keyword, so it cannot be a name"), "choose another name")
}

pub(super) fn python_library(module: &str) -> Option<Diagnostic> {
    matches!(module, "jax" | "torch" | "tensorflow").then(|| {
        Diagnostic::error(format!("netc cannot import Python's `{module}`")).help(
            "NumPy's functions are built in, as `sum(x)`, and `import numpy as np` gives the rest",
        )
    })
}

pub(super) fn too_deep(span: Span) -> Diagnostic {
    Diagnostic::error(format!(
        "this expression is nested deeper than the limit of {MAX_EXPRESSION_DEPTH}"
    ))
    .at(Span { end: span.start, ..span })
    .help("split it into several statements")
}

/// The report for a character that no token has.
pub(super) fn stray_character(source: Source, at: u32) -> Diagnostic {
    let character = source.text[at as usize..].chars().next().unwrap_or_default();
    let (name, help) = match character {
        '“' | '”' | '„' => ("curly quote", "write a straight `\"`"),
        '‘' | '’' | '‚' => ("curly quote", "write a straight `'`"),
        '\u{A0}' | '\u{202F}' | '\u{2007}' => ("non-breaking space", "write a plain space"),
        '\u{200B}'..='\u{200F}' | '\u{2060}' | '\u{AD}' => ("invisible character", "delete it"),
        '\u{FEFF}' => ("byte-order mark", "delete it: one belongs only at the start of a file"),
        '−' | '‐'..='―' => ("typographic dash", "write `-`"),
        '×' | '·' | '∗' => ("multiplication sign", "write `*`"),
        '÷' => ("division sign", "write `/`"),
        '≤' | '≥' | '≠' => ("comparison sign", "write `<=`, `>=` or `!=`"),
        '…' => ("ellipsis", "write `...`"),
        '→' => ("arrow", "write `->`"),
        '²' | '³' => ("superscript", "write a power with `**`"),
        '！'..='～' => ("full-width character", "write its ASCII form"),
        '\0' => ("NUL character", "if the file is UTF-16, save it as UTF-8"),
        '\\' if source.text[at as usize + 1..].starts_with(['\r', '\n']) => {
            ("backslash", "no line follows it, so remove it")
        }
        '\\' => ("backslash", "to continue a line, it must be the line's last character"),
        '!' => ("character", "write `not` to negate, or `!=` to compare"),
        '?' => ("character", "write `a if condition else b` to choose"),
        _ if character.is_whitespace() => ("special space", "write a plain space"),
        _ if character.is_control() => ("control character", "delete it"),
        _ if character.is_alphabetic() => ("letter", "names in Caffe2 script are ASCII"),
        _ => ("character", "remove it"),
    };
    let code = format!("U+{:04X}", u32::from(character));
    let shown = match character {
        _ if character.is_ascii_graphic() => format!("`{character}`"),
        _ if character.escape_debug().len() == 1 && !character.is_whitespace() => {
            format!("`{character}` ({code})")
        }
        _ => format!("({code})"),
    };
    source
        .error(at, at + character.len_utf8() as u32, format!("unexpected {name} {shown}"))
        .help(help)
}
