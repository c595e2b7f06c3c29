//! NumPy's choice of one notation for all the floats of a tensor.

use crate::tensor::number::{Decimal, Number};

/// The most digits after the point.
const PRECISION: usize = 8;

/// A word for each number, such that the points line up when the words are aligned to the right.
pub(super) fn words(numbers: &[Number]) -> Vec<String> {
    let finite: Vec<_> = numbers.iter().copied().filter(|n| n.to_f64().is_finite()).collect();
    let magnitudes =
        if needs_exponents(&finite) { scientific(&finite) } else { positional(&finite) };
    let mut magnitudes = magnitudes.into_iter();
    let word = |number: &Number| {
        let value = number.to_f64();
        match value.is_finite().then(|| magnitudes.next()).flatten() {
            Some(magnitude) if value.is_sign_negative() => format!("-{magnitude}"),
            Some(magnitude) => magnitude,
            None => number.to_string(),
        }
    };
    numbers.iter().map(word).collect()
}

/// Each part has a notation and a width of its own.
pub(super) fn complex_words(numbers: &[Number]) -> Vec<String> {
    let [real, mut imaginary] = [0, 1].map(|which| {
        words(&Vec::from_iter(numbers.iter().filter_map(|z| Some(z.parts()?[which]))))
    });
    imaginary.iter_mut().filter(|word| !word.starts_with('-')).for_each(|word| word.insert(0, '+'));
    let width = imaginary.iter().map(String::len).max().unwrap_or(0);
    let word = |(real, imaginary): (&String, &String)| {
        let padded = format!("{imaginary:>width$}");
        let (digits, spaces) = padded.split_at(padded.trim_end().len());
        format!("{real}{digits}j{spaces}")
    };
    real.iter().zip(&imaginary).map(word).collect()
}

fn needs_exponents(numbers: &[Number]) -> bool {
    let sizes = || numbers.iter().map(|number| number.to_f64().abs()).filter(|&size| size != 0.0);
    let (least, most) = (sizes().fold(f64::INFINITY, f64::min), sizes().fold(0.0, f64::max));
    match numbers.first() {
        Some(Number::F16(_)) => most >= 1e3 || least < 1e-4 || most / least > 1000.25,
        Some(Number::F32(_)) => most >= 1e6 || (least as f32) < 1e-4 || (most / least) as f32 > 1e3,
        _ => most >= 1e8 || least < 1e-4 || most / least > 1e3,
    }
}

fn positional(numbers: &[Number]) -> Vec<String> {
    let word = |number: &Number| match number.shortest().positional() {
        (before, after) if after.len() <= PRECISION => format!("{before}.{after}"),
        _ => format!("{:.PRECISION$}", number.to_f64().abs()).trim_end_matches('0').into(),
    };
    let words: Vec<_> = numbers.iter().map(word).collect();
    let decimals = |word: &String| word.bytes().rev().take_while(u8::is_ascii_digit).count();
    let most = words.iter().map(decimals).max().unwrap_or(0);
    words.iter().map(|word| format!("{word}{}", " ".repeat(most - decimals(word)))).collect()
}

fn scientific(numbers: &[Number]) -> Vec<String> {
    let needed = |number: &Number| match number.shortest() {
        decimal if decimal.digits.len() <= PRECISION + 1 => decimal,
        _ => Decimal::rounded(number.to_f64(), PRECISION + 1).without_trailing_zeros(),
    };
    let decimals: Vec<_> = numbers.iter().map(needed).collect();
    let count = decimals.iter().map(|decimal| decimal.digits.len()).max().unwrap_or(1);
    let width = if decimals.iter().any(|decimal| decimal.exponent.abs() >= 100) { 4 } else { 3 };
    let word = |(number, mut decimal): (&Number, Decimal)| {
        if decimal.digits.len() < count {
            decimal = Decimal::rounded(number.to_f64(), count);
        }
        let (first, rest) = decimal.digits.split_at(1);
        format!("{first}.{rest}e{:+0width$}", decimal.exponent)
    };
    numbers.iter().zip(decimals).map(word).collect()
}
