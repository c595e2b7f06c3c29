//! Changes to words and lines. Changes to bytes alone seldom get past a parser.

use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;

const NUMBERS: &str = "0 1 2 3 4 5 7 8 17 33 64 1000 -1 -2 -3 65536 2147483647 2147483648 -2147483648 \
    4294967296 4611686018427387904 9223372036854775807 -9223372036854775808 0.0 0.5 1e30 1e-30";
const SIGNS: &str = "+ - * / // % ** @ < > <= == != & | ^ << >> : ::-";

/// Changes the first `size` bytes of `data`, and gives their new size.
pub fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let rng = &mut Rng::with_seed(seed.into());
    let text = str::from_utf8(&data[..size]).ok().filter(|_| rng.u8(..4) > 0);
    match text.and_then(|text| edited(text, rng)).filter(|text| text.len() <= max_size) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
}

fn edited(text: &str, rng: &mut Rng) -> Option<String> {
    static OPERATORS: LazyLock<Vec<netc::Operator>> = LazyLock::new(netc::operators);
    let words = runs(text, |c| c.is_alphanumeric() || c == '_');
    let starting = |test: fn(char) -> bool| {
        Vec::from_iter(words.iter().filter(|&word| text[word.clone()].starts_with(test)).cloned())
    };
    let (names, numbers) = (starting(char::is_alphabetic), starting(char::is_numeric));
    let lines = runs(text, |c| c != '\n');
    let one_of = |list: &'static str, rng: &mut Rng| rng.choice(Vec::from_iter(list.split(' ')));
    let (old, new): (_, String) = match rng.u8(..8) {
        0 | 1 => (rng.choice(numbers)?, one_of(NUMBERS, rng)?.into()),
        2 | 3 => (rng.choice(&names)?.clone(), text[rng.choice(names)?].into()),
        4 => {
            let find =
                |name: &Range<usize>| OPERATORS.iter().find(|it| it.name == &text[name.clone()]);
            let calls =
                Vec::from_iter(names.iter().filter_map(|name| Some((name, find(name)?.kind))));
            let (call, kind) = rng.choice(calls)?;
            let others = Vec::from_iter(OPERATORS.iter().filter(|it| it.kind == kind));
            (call.clone(), rng.choice(others)?.name.into())
        }
        5 => (rng.choice(runs(text, |c| "+-*/%@<>&|^".contains(c)))?, one_of(SIGNS, rng)?.into()),
        6 => (rng.choice(lines)?, String::new()),
        _ => {
            let (at, line) = (rng.choice(&lines)?.start, rng.choice(lines)?);
            (at..at, format!("{}\n", &text[line]))
        }
    };
    Some([&text[..old.start], &new, &text[old.end..]].concat())
}

/// The longest stretches of characters that pass `test`.
fn runs(text: &str, test: fn(char) -> bool) -> Vec<Range<usize>> {
    let parts = text.split(|c| !test(c)).filter(|part| !part.is_empty());
    let start = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    parts.map(|part| start(part)..start(part) + part.len()).collect()
}
