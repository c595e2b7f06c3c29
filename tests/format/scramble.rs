//! Lays a program out at random, with numbered comments wherever one can stand.

use fastrand::Rng;

/// The program, which is indented by four spaces, and how many comments `# éN` it was given.
pub fn scramble(rng: &mut Rng, text: &str, is_def: bool) -> (String, usize) {
    let indent = *rng.choice(&["\t", " ", "  ", "        "]).unwrap();
    let rarity = *rng.choice(&[3, 12, 60, 1000]).unwrap();
    let mut writer = Writer { rng, rarity, out: String::new(), comments: 0 };
    let (mut rest, mut depth, mut is_start) = (text, 0, true);
    while !rest.is_empty() {
        if std::mem::take(&mut is_start) {
            let margin = rest.len() - rest.trim_start_matches(' ').len();
            writer.lines_between();
            writer.out += &indent.repeat(margin / 4);
            rest = &rest[margin..];
        }
        let token;
        (token, rest) = rest.split_at(token_length(rest));
        depth += i32::from(matches!(token, "(" | "[" | "{"))
            - i32::from(matches!(token, ")" | "]" | "}"));
        match token {
            "\n" if depth == 0 => {
                writer.end_line();
                is_start = true;
            }
            _ if token.starts_with('#') => {}
            " " if depth == 0 && is_def && !rest.starts_with([' ', '#']) && writer.sometimes() => {
                writer.out += " \\\n ";
            }
            _ => writer.out += token,
        }
        while depth > 0 && writer.sometimes() {
            writer.end_line();
            writer.lines_between();
            writer.blanks();
        }
        if !is_start && !token.starts_with('#') && writer.sometimes() {
            writer.blanks();
        }
    }
    writer.lines_between();
    let line_end = if writer.rng.bool() { "\r\n" } else { "\n" };
    (writer.out.replace('\n', line_end), writer.comments)
}

struct Writer<'a> {
    rng: &'a mut Rng,
    rarity: u32,
    out: String,
    comments: usize,
}

impl Writer<'_> {
    fn sometimes(&mut self) -> bool {
        self.rng.u32(..self.rarity) == 0
    }

    fn blanks(&mut self) {
        self.out += &" ".repeat(self.rng.usize(..14));
    }

    fn end_line(&mut self) {
        if self.rng.u32(..3) == 0 {
            self.blanks();
            self.out += &format!("#{}é{}", self.rng.choice(["", " "]).unwrap(), self.comments);
            self.comments += 1;
        }
        self.out.push('\n');
    }

    fn lines_between(&mut self) {
        while self.rng.u32(..3) == 0 {
            self.end_line();
        }
    }
}

/// The length of a start of `text` that must stay in one piece.
fn token_length(text: &str) -> usize {
    let run = |test: fn(char) -> bool| text.find(|it| !test(it)).unwrap_or(text.len());
    let word = run(|it| it.is_alphanumeric() || it == '_');
    let after = &text[word..];
    if let Some(quote) = ["\"\"\"", "\"", "'"].into_iter().find(|quote| after.starts_with(quote)) {
        return word + 2 * quote.len() + after[quote.len()..].find(quote).unwrap();
    }
    match text.as_bytes()[0] {
        b'#' => run(|it| it != '\n'),
        b'0'..=b'9' => run(|it| it.is_alphanumeric() || "_.-".contains(it)),
        _ if word > 0 => word,
        _ if text.starts_with(":=") => 2,
        _ => run(|it| "+-*/%@&|^<>=!.".contains(it)).max(1),
    }
}
