//! The syntax of literals and JSON files, with nested lists flattened as they are read.
//!
//! This is JSON with Python's spellings added (`NaN`, `True`, `.5`), which serde_json refuses.

use std::cell::LazyCell;

use crate::diagnostic::{Lines, plural};
use crate::tensor::number::Number;

/// The most levels of lists and objects. It is also what bounds the recursion here.
const MAX_NESTING: usize = 100;

pub(super) enum Node {
    /// A number or nested lists of them, or why the value is neither.
    Numbers(Result<Block, String>),
    Text(String),
    Object(Vec<(String, Node)>),
}

pub(super) struct Block {
    pub shape: Vec<usize>,
    pub numbers: Vec<Number>,
}

pub(super) fn parse(text: &str) -> Result<Node, String> {
    let lines = LazyCell::new(|| Lines::new(text));
    let locate = |at| match lines.position(at) {
        (_, column) if lines.count() == 1 => format!("column {column}"),
        (line, column) => format!("line {line}, column {column}"),
    };
    let mut parser = Parser { text, at: 0, depth: 0, locate: &locate };
    let node = parser.node()?;
    match parser.peek() {
        None => Ok(node),
        Some(_) => Err(parser.expected("nothing more")),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    locate: &'a dyn Fn(usize) -> String,
}

/// A block while it is read.
#[derive(Default)]
struct Filling {
    /// The length of the lists at each level, once one of them has ended.
    sizes: Vec<Option<usize>>,
    numbers: Vec<Number>,
    /// The first thing that keeps the value from being a tensor, and its offset.
    flaw: Option<(usize, String)>,
}

impl Filling {
    fn reject(&mut self, at: usize, cause: impl FnOnce() -> String) {
        self.flaw.get_or_insert_with(|| (at, cause()));
    }
}

impl<'a> Parser<'a> {
    fn node(&mut self) -> Result<Node, String> {
        match self.peek() {
            Some(b'{') => return self.object(),
            Some(b'"') => {
                let text = self.string()?;
                let block = |number| Block { shape: Vec::new(), numbers: vec![number] };
                return Ok(
                    non_finite(&text).map_or(Node::Text(text), |n| Node::Numbers(Ok(block(n))))
                );
            }
            _ => {}
        }
        let mut filling = Filling::default();
        self.fill(&mut filling, 0)?;
        let Filling { sizes, numbers, flaw } = filling;
        Ok(Node::Numbers(match flaw {
            Some((at, cause)) => Err(self.error(at, &cause)),
            None => Ok(Block { shape: sizes.into_iter().flatten().collect(), numbers }),
        }))
    }

    fn object(&mut self) -> Result<Node, String> {
        let mut fields = Vec::new();
        self.items(b'}', &mut |parser| {
            let name = parser.string()?;
            if !parser.eat(b':') {
                return Err(parser.expected("`:`"));
            }
            fields.push((name, parser.node()?));
            Ok(())
        })?;
        Ok(Node::Object(fields))
    }

    /// Reads a value that lies within `level` lists.
    fn fill(&mut self, filling: &mut Filling, level: usize) -> Result<(), String> {
        let (next, start) = (self.peek(), self.at);
        let number = match next {
            Some(b'[') => return self.list(filling, level),
            Some(b'{') => self.object().map(|_| Err("an object is not a number".into()))?,
            Some(b'"') => {
                let text = self.string()?;
                non_finite(&text)
                    .ok_or_else(|| format!("the string \"{text:.40}\" is not a number"))
            }
            _ => self.word()?,
        };
        if level != filling.sizes.len() {
            filling.reject(start, || "the lists are ragged: a list belongs here".into());
        }
        match number {
            Ok(number) => filling.numbers.push(number),
            Err(cause) => filling.reject(start, || cause),
        }
        Ok(())
    }

    fn list(&mut self, filling: &mut Filling, level: usize) -> Result<(), String> {
        let start = self.at;
        if level == filling.sizes.len() {
            if !filling.numbers.is_empty() {
                filling.reject(start, || "the lists are ragged: a number belongs here".into());
            }
            filling.sizes.push(None);
        }
        let count = self.items(b']', &mut |parser| parser.fill(filling, level + 1))?;
        let size = *filling.sizes[level].get_or_insert(count);
        if size != count {
            let count = plural(count, "element");
            filling.reject(start, || {
                format!("the lists are ragged: this one has {count}, but the first has {size}")
            });
        }
        Ok(())
    }

    /// Reads from an opening bracket to `close`, and counts the items.
    fn items(
        &mut self,
        close: u8,
        item: &mut dyn FnMut(&mut Self) -> Result<(), String>,
    ) -> Result<usize, String> {
        if self.depth == MAX_NESTING {
            let cause = format!("brackets are nested past the limit of {MAX_NESTING} levels");
            return Err(self.error(self.at, &cause));
        }
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        let mut count = 0;
        while !self.eat(close) {
            item(self)?;
            count += 1;
            if !self.eat(b',') && self.peek() != Some(close) {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
        }
        self.depth -= 1;
        Ok(count)
    }

    /// Reads a bare value. The inner error is for one that is well formed but is not a number.
    fn word(&mut self) -> Result<Result<Number, String>, String> {
        let word = self.next_word();
        let number = match word {
            "null" | "None" => Err(format!("`{word}` is not a number")),
            // `[1,000]` must not become two numbers.
            _ if self.depth > 0 && has_leading_zero(word) => {
                return Err(self.expected("a number with no leading zero or thousands separator"));
            }
            _ => Number::parse(word).ok_or_else(|| self.expected("a number or a list"))?,
        };
        self.at += word.len();
        Ok(number)
    }

    fn next_word(&self) -> &'a str {
        let rest = &self.text[self.at..];
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-._".contains(byte);
        &rest[..rest.bytes().take_while(in_word).count()]
    }

    fn string(&mut self) -> Result<String, String> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a name in double quotes"));
        }
        let mut strings = serde_json::Deserializer::from_str(&self.text[self.at..]).into_iter();
        let string = strings.next().and_then(Result::ok);
        let string =
            string.ok_or_else(|| self.error(self.at, "the string is unclosed or invalid"))?;
        self.at += strings.byte_offset();
        Ok(string)
    }

    /// The next byte that is not blank.
    fn peek(&mut self) -> Option<u8> {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest.bytes().next()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> String {
        let found = match (self.next_word(), self.text[self.at..].chars().next()) {
            (_, None) => "the text ends".into(),
            ("", Some(other)) => format!("found `{other}`"),
            (word, _) => format!("found `{word:.40}`"),
        };
        self.error(self.at, &format!("expected {what}, but {found}"))
    }

    fn error(&self, at: usize, cause: &str) -> String {
        format!("{}: {cause}", (self.locate)(at))
    }
}

/// JSON has no NaN and no infinities, so they are written as strings.
fn non_finite(text: &str) -> Option<Number> {
    Number::parse(text)?.ok().filter(|number| number.is_float() && !number.to_f64().is_finite())
}

pub(super) fn has_leading_zero(number: &str) -> bool {
    matches!(number.as_bytes(), [b'0', b'0'..=b'9', ..])
}
