//! NumPy's arrangement of a tensor's elements in brackets and lines.

use crate::kernels::Array;
use crate::tensor::number::Number;

const LINE_WIDTH: usize = 75;
/// A tensor with more elements shows only the ends of its long axes.
const ABRIDGE_ABOVE: usize = 1000;
const EDGE: usize = 3;
/// Many short axes leave nothing to abridge. Past this, no element is shown.
const MAX_SHOWN: usize = 1 << 20;

/// For each axis, the positions that are shown, and `None` for a gap.
type Shown = [Vec<Option<usize>>];

/// Lays out the words that `spell` gives for the elements shown, aligned to the right.
pub(super) fn arrange(array: &Array, spell: impl FnOnce(&[Number]) -> Vec<String>) -> String {
    if array.is_empty() {
        return "[]".into();
    }
    let positions = |&size: &usize| -> Vec<_> {
        if array.len() > ABRIDGE_ABOVE && size > 2 * EDGE {
            (0..EDGE).map(Some).chain([None]).chain((size - EDGE..size).map(Some)).collect()
        } else {
            (0..size).map(Some).collect()
        }
    };
    let shown: Vec<_> = array.shape().iter().map(positions).collect();
    if shown.iter().map(Vec::len).product::<usize>() > MAX_SHOWN {
        return "[...]".into();
    }
    let mut numbers = Vec::new();
    gather(array, &shown, &mut Vec::new(), &mut numbers);
    let words = spell(&numbers);
    let width = words.iter().map(|word| word.chars().count()).max().unwrap_or(0);
    let mut words = words.iter().map(|word| format!("{word:>width$}"));
    if array.rank() == 0 {
        return words.collect();
    }
    let mut text = String::new();
    write_block(&mut text, &shown, 1, &mut words);
    text
}

fn gather(array: &Array, shown: &Shown, index: &mut Vec<i64>, numbers: &mut Vec<Number>) {
    let Some((positions, inner)) = shown.split_first() else {
        return numbers.push(Number::at(array, index.iter().copied()));
    };
    for &position in positions.iter().flatten() {
        index.push(position as i64);
        gather(array, inner, index, numbers);
        index.pop();
    }
}

/// Writes the bracket that is `depth` deep.
fn write_block(
    text: &mut String,
    shown: &Shown,
    depth: usize,
    words: &mut dyn Iterator<Item = String>,
) {
    let (inner, mut column) = (&shown[1..], depth);
    let break_line = |text: &mut String, count: usize| {
        text.truncate(text.trim_end_matches(' ').len());
        text.extend(std::iter::repeat_n('\n', count).chain(std::iter::repeat_n(' ', depth)));
    };
    text.push('[');
    for (at, position) in shown[0].iter().enumerate() {
        if inner.is_empty() {
            let word = position.and_then(|_| words.next()).unwrap_or_else(|| "...".into());
            let width = word.chars().count();
            if at > 0 && column + width + depth > LINE_WIDTH {
                break_line(text, 1);
                column = depth;
            } else if at > 0 {
                text.push(' ');
            }
            text.push_str(&word);
            column += width + 1;
        } else {
            if at > 0 {
                break_line(text, inner.len());
            }
            match position {
                Some(_) => write_block(text, inner, depth + 1, words),
                None => text.push_str("..."),
            }
        }
    }
    text.push(']');
}
