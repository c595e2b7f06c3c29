//! The one spelling of numbers, quotes, docstrings and comments.

use super::INDENT;
use crate::syntax::lexer::with_line_feeds;

/// Lower case but for hexadecimal digits, and a digit on each side of the point.
pub(super) fn number(digits: &str, suffix: &str) -> String {
    let (digits, suffix) = (digits.to_ascii_lowercase(), suffix.replace('J', "j"));
    if let Some(digits) = digits.strip_prefix("0x") {
        // In Caffe2 script a blank may keep the suffix `f` from being a digit.
        let gap = if suffix == "f" && !digits.contains('p') { " " } else { "" };
        return format!("0x{}{gap}{suffix}", digits.to_ascii_uppercase().replace('P', "p"));
    }
    let (mantissa, exponent) = digits.split_at(digits.find('e').unwrap_or(digits.len()));
    let zero_if = |is_needed| if is_needed { "0" } else { "" };
    let (before, after) = (zero_if(mantissa.starts_with('.')), zero_if(mantissa.ends_with('.')));
    format!("{before}{mantissa}{after}{}{suffix}", exponent.replace('+', ""))
}

/// In double quotes, unless those take more backslashes.
pub(super) fn string(text: &str) -> String {
    let text = with_line_feeds(text);
    let (prefix, quote, body) = open_up(&text);
    let prefix = prefix.replace(['u', 'U'], "").replace('F', "f").replace('B', "b");
    let [singles, doubles] = ['\'', '"'].map(|quote| body.matches(quote).count());
    let (quote, body) = match quote.len() {
        1 if prefix.is_empty() && doubles > singles => ("'", escaped(body, '\'')),
        1 if prefix.is_empty() => ("\"", escaped(body, '"')),
        // A quote in a raw string or in a field has no other spelling.
        1 if doubles == 0 => ("\"", body.into()),
        3 if !body.contains("\"\"\"")
            && !body.ends_with('"')
            && (doubles == 0 || prefix.is_empty()) =>
        {
            ("\"\"\"", body.into())
        }
        _ => (quote, body.into()),
    };
    format!("{prefix}{quote}{body}{quote}")
}

/// The prefix of a string, its quote, and what is between the quotes.
fn open_up(text: &str) -> (&str, &str, &str) {
    let (prefix, quoted) = text.split_at(text.find(['"', '\'']).unwrap_or(0));
    let width = if quoted.starts_with("\"\"\"") || quoted.starts_with("'''") { 3 } else { 1 };
    (prefix, &quoted[..width], &quoted[width..quoted.len() - width])
}

/// `body` with a backslash before each `quote`, and before no quote of the other kind.
fn escaped(body: &str, quote: char) -> String {
    let (mut out, mut characters) = (String::with_capacity(body.len()), body.chars());
    while let Some(character) = characters.next() {
        let escape = if character == '\\' { characters.next() } else { None };
        match escape.unwrap_or(character) {
            same if same == quote => out.extend(['\\', quote]),
            other @ ('"' | '\'') => out.push(other),
            _ => out.extend(std::iter::once(character).chain(escape)),
        }
    }
    out
}

/// Trimmed, with its lines indented like a statement at `depth`.
pub(super) fn docstring(text: &str, depth: usize) -> String {
    let (prefix, quote, body) = open_up(text);
    let lines: Vec<_> = body.split('\n').map(str::trim_end).collect();
    if prefix.contains(['f', 'b'])
        || body.trim().is_empty()
        || lines.iter().any(|line| line.ends_with('\\'))
    {
        return text.into();
    }
    let blanks = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let columns = |line: &str| {
        let step = |column, blank| if blank == b'\t' { column / 8 * 8 + 8 } else { column + 1 };
        line.bytes().take(blanks(line)).fold(0, step)
    };
    let written = lines.iter().rposition(|line| !line.is_empty()).unwrap_or(0);
    let later = &lines[1..=written];
    let margin = later.iter().filter(|line| !line.is_empty()).map(|line| columns(line)).min();
    let indent = INDENT.repeat(depth);
    let mut body = lines[0].trim_start().to_owned();
    for line in later {
        body.push('\n');
        if !line.is_empty() {
            let extra = " ".repeat(columns(line) - margin.unwrap_or(0));
            body.extend([&indent, &extra, &line[blanks(line)..]]);
        }
    }
    if written > 0 && written + 1 < lines.len() {
        body.extend(["\n", &indent]);
    }
    let pad = |touches| if touches && quote.len() == 3 { " " } else { "" };
    let (before, after) = (pad(body.starts_with(&quote[..1])), pad(body.ends_with(&quote[..1])));
    format!("{prefix}{quote}{before}{body}{after}{quote}")
}

/// With a space after the `#`, unless it is one of `#!`, `#:`, `#'` and `##`.
pub(super) fn comment(text: &str) -> String {
    let words = text[1..].trim_end();
    let is_fine = words.is_empty() || words.starts_with([' ', '!', ':', '\'', '#']);
    format!("#{}{words}", if is_fine { "" } else { " " })
}
