//! Blanking out all of a text but some of its statements, so that nothing that stays moves.

use std::ops::Range;

use super::lexer::Lexer;
use super::token::{Spanned, Token};
use super::{Dialect, Source};
use crate::diagnostic::FileId;

/// `text` with only the logical lines in which a byte is `marked`, and no comment or docstring.
/// Spaces take the place of the rest, but for its line breaks.
pub(crate) fn keep_marked(text: &str, marked: &[bool]) -> String {
    // Caffe2 script has no token that this dialect would read past.
    let mut lexer = Lexer::new(Source { file: FileId(0), text, start: 0, dialect: Dialect::Def });
    let mut copy = Copy { text, made: String::with_capacity(text.len()) };
    copy.keep(0..text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len());
    while let Some(line) = lexer.line() {
        let whole = line.start as usize..range(&lexer.tokens).end;
        let mut cuts =
            Vec::from_iter(lexer.comments.drain(..).map(|(a, b)| a as usize..b as usize));
        if !marked[whole.clone()].contains(&true) {
            continue;
        }
        cuts.extend(bare_strings(&lexer.tokens).filter(|it| !marked[it.clone()].contains(&true)));
        cuts.sort_by_key(|cut| cut.start);
        copy.blank_to(whole.start);
        for cut in cuts.into_iter().filter(|cut| whole.contains(&cut.start)) {
            copy.keep(copy.made.len()..cut.start);
            copy.blank_within_line(cut);
        }
        copy.keep(copy.made.len()..whole.end);
    }
    copy.blank_to(text.len());
    copy.made
}

fn range(tokens: &[Spanned]) -> Range<usize> {
    tokens[0].0 as usize..tokens[tokens.len() - 1].2 as usize
}

/// The statements of a line that are only a string, as in `def f(x): "doc"; return x`.
fn bare_strings(tokens: &[Spanned]) -> impl Iterator<Item = Range<usize>> {
    use Token::*;
    tokens.split(|it| it.1 == Semicolon).filter_map(|statement| {
        let is_string = |it: &&Spanned| matches!(it.1, OpenQuote | Text | CloseQuote);
        let count = statement.iter().rev().take_while(is_string).count();
        let (before, string) = statement.split_at(statement.len() - count);
        (count > 0 && before.last().is_none_or(|it| it.1 == Colon)).then(|| range(string))
    })
}

/// Each byte of `made` stands for the byte of `text` at the same offset.
struct Copy<'a> {
    text: &'a str,
    made: String,
}

impl Copy<'_> {
    fn keep(&mut self, range: Range<usize>) {
        self.made += &self.text[range];
    }

    fn blank_to(&mut self, end: usize) {
        let blank = |&byte| if matches!(byte, b'\r' | b'\n') { char::from(byte) } else { ' ' };
        self.made.extend(self.text.as_bytes()[self.made.len()..end].iter().map(blank));
    }

    /// If code follows on the line, its columns count characters, so each gives a blank as long.
    fn blank_within_line(&mut self, range: Range<usize>) {
        const BLANKS: [char; 4] = [' ', '\u{a0}', '\u{2002}', '\u{1d159}'];
        if self.text[range.end..].starts_with(['\r', '\n']) {
            return self.blank_to(range.end);
        }
        let blank = |c: char| if matches!(c, '\r' | '\n') { c } else { BLANKS[c.len_utf8() - 1] };
        self.made.extend(self.text[range].chars().map(blank));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each `x` is marked.
    fn kept(text: &str) -> String {
        keep_marked(text, &Vec::from_iter(text.bytes().map(|byte| byte == b'x')))
    }

    #[test]
    fn only_marked_code_stays_and_in_its_place() {
        for (text, expected) in [
            ("\u{feff}# é\r\na = 1\r\n\tb = x # c", "\u{feff}    \r\n     \r\n\tb = x    "),
            ("a = f(1, # é\n  # c\n  x)\n", "a = f(1,     \n     \n  x)\n"),
            ("'''a\nb'''\nprint(x, '#')", "    \n    \nprint(x, '#')"),
            ("def f(x): 'é'; y = 'b'", "def f(x):  \u{a0} ; y = 'b'"),
            ("'x'\ny = \\\n x", "'x'\ny = \\\n x"),
        ] {
            assert_eq!(kept(text), expected);
        }
    }

    #[test]
    fn any_text_keeps_its_length_and_its_lines() {
        let pieces = [
            "x", "é", "#", "'", "'''", "f'", "{", "}", "(", ")", ":", ";", "\\", "\n", "\r", " ",
            "def ",
        ];
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..14)).map(|_| rng.choice(pieces).unwrap()).collect();
            let breaks = |text: &str| Vec::from_iter(text.bytes().map(|it| b"\r\n".contains(&it)));
            assert_eq!(breaks(&kept(&text)), breaks(&text), "{text:?}");
        }
    }
}
