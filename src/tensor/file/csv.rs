//! Tables of numbers in CSV and its relatives. What could be read in two ways is refused.

use std::io::{self, Write};

use super::Loaded;
use super::tree::has_leading_zero;
use crate::diagnostic::{Lines, plural};
use crate::tensor::number::Number;
use crate::tensor::{Tensor, disk};

/// What other programs write for a missing value.
const MISSING: [&str; 9] =
    ["na", "n/a", "n.a.", "nat", "null", "none", "nil", "missing", "undefined"];

pub(super) fn read(text: &str) -> Result<Loaded, String> {
    // Python's `csv` module ends lines so on Windows, unless told otherwise.
    let mended = text.contains("\r\r\n").then(|| text.replace("\r\r\n", "\n"));
    let text = mended.as_deref().unwrap_or(text);
    read_table(text).map_err(|cause| disk::identify(text.trim().as_bytes()).unwrap_or(cause))
}

fn read_table(text: &str) -> Result<Loaded, String> {
    let (lines, separator) = (Lines::new(text), separator(text));
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (first, counts_from, rises_from) = (None, None, None);
    let mut table =
        Table { separator, first, has_header: false, counts_from, rises_from, numbers: Vec::new() };
    // `unread` is the first line after the last row.
    let (mut record, mut unread) = (csv::StringRecord::new(), 0);
    while reader.read_record(&mut record).map_err(|error| error.to_string())? {
        // A record's position is the end of the one before it.
        let after = record.position().map_or(0, |position| position.byte() as usize);
        let rest = text[after..].trim_start_matches(['\r', '\n']);
        let index = lines.index(text.len() - rest.len());
        if !is_blank(&text[lines.range(index)]) {
            let cells = record.iter().map(unquoted);
            let cells: Vec<_> =
                cells.filter(|cell| separator != b' ' || !cell.is_empty()).collect();
            table.add_row(index + 1, &cells)?;
            if let Some(gap) =
                (unread..index).find(|&at| table.lacks(at + 1, &text[lines.range(at)]))
            {
                return Err(format!(
                    "row {}, column 1: the row is empty; remove it, or write `nan` for each \
                     missing number",
                    gap + 1
                ));
            }
            unread = lines.index(reader.position().byte() as usize - 1) + 1;
        }
    }
    table.finish()
}

/// Whether a line holds no cell: only separators, a comment, or Excel's `sep=;`.
fn is_blank(line: &str) -> bool {
    line.chars().all(|c| c.is_whitespace() || matches!(c, ',' | ';' | '|')) || is_comment(line)
}

fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line.starts_with("sep=")
}

/// Judged by the last row, since a header may hold any text.
fn separator(text: &str) -> u8 {
    let last = text.rsplit(['\r', '\n']).find(|line| !is_blank(line)).unwrap_or("");
    // Next to a comma, a tab is only padding.
    let pieces = || last.split(',').map(str::trim);
    match [b';', b'|'].into_iter().find(|&byte| last.as_bytes().contains(&byte)) {
        Some(separator) => separator,
        None if pieces().any(|piece| piece.contains('\t')) => b'\t',
        None if last.contains(',') => b',',
        None if last.trim().contains(' ') => b' ',
        // One number, perhaps among empty cells.
        None if text.lines().any(|line| line.trim().contains('\t')) => b'\t',
        None => b',',
    }
}

/// Quotes that come after a space are left in the cell by the reader.
fn unquoted(cell: &str) -> &str {
    let cell = cell.trim();
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
}

struct Table {
    separator: u8,
    first: Option<FirstRow>,
    has_header: bool,
    /// Where the first row starts, if it is whole numbers that count up.
    counts_from: Option<i64>,
    /// The same, if they rise by any steps.
    rises_from: Option<u32>,
    numbers: Vec<Number>,
}

#[derive(Clone, Copy)]
struct FirstRow {
    row: usize,
    width: usize,
    /// With the empty cells at its end.
    cells: usize,
}

impl Table {
    fn add_row(&mut self, row: usize, cells: &[&str]) -> Result<(), String> {
        // Spreadsheets end rows with empty cells.
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(1, |last| last + 1);
        let Some(filled) = cells.get(..width) else { return Err(empty(row, 1)) };
        let first = *self.first.get_or_insert(FirstRow { row, width, cells: cells.len() });
        if row == first.row && is_header(filled) {
            self.has_header = true;
            if filled[0].is_empty() {
                let advice = "if it numbers the rows, save the table without it (`index=False`)";
                return Err(format!("row {row}, column 1: the column has no name; {advice}"));
            }
            return Ok(());
        }
        if row == first.row && filled[0].is_empty() && width > 1 && counts_from(0, &filled[1..]) {
            return Err(format!(
                "row {row}, column 1: the cell is empty; if this row is a header and this column \
                 numbers the rows, save the table without them (`header=False, index=False`)"
            ));
        }
        if row == first.row {
            self.counts_from = filled[0].parse().ok().filter(|&start| counts_from(start, filled));
            let whole: Option<Vec<u32>> = filled.iter().map(|cell| cell.parse().ok()).collect();
            let rises = |all: &Vec<u32>| width > 1 && all.is_sorted_by(|a, b| a < b);
            self.rises_from = whole.filter(rises).map(|all| all[0]);
        }
        if self.numbers.is_empty() && is_header(filled) {
            return Err(format!(
                "row {row}, column 1: this row and row {} both hold text; keep one header, with no \
                 title above it",
                first.row
            ));
        }
        for (at, cell) in filled.iter().enumerate() {
            let number = self.number(cell, at);
            self.numbers
                .push(number.map_err(|cause| format!("row {row}, column {}: {cause}", at + 1))?);
        }
        let top = if self.has_header { "the header or title in row" } else { "row" };
        if width == first.width {
            Ok(())
        } else if width < first.width && width < cells.len() {
            Err(empty(row, width + 1))
        } else if width > first.width && first.width < first.cells && !self.has_header {
            Err(empty(first.row, first.width + 1))
        } else {
            Err(format!(
                "row {row}, column {}: the row has {}, but {top} {} has {}",
                width.min(first.width) + 1,
                plural(width, "cell"),
                first.row,
                first.width
            ))
        }
    }

    /// Whether a blank line, with numbers below it, may be a row of missing values.
    fn lacks(&self, row: usize, line: &str) -> bool {
        let Some(first) = self.first.filter(|_| !self.numbers.is_empty()) else { return false };
        let has_cells = self.separator != b' ' && line.as_bytes().contains(&self.separator);
        !is_comment(line) && (has_cells || first.width == 1 && row > first.row)
    }

    fn number(&self, cell: &str, column: usize) -> Result<Number, String> {
        let may_be_split = column > 0 && !self.has_header && b", ".contains(&self.separator);
        let in_number = |c: char| c.is_ascii_digit() || c.is_whitespace() || "+-.,'eE".contains(c);
        match Number::parse(cell) {
            Some(_) if may_be_split && has_leading_zero(cell) => Err(format!(
                "`{cell:.40}` may be the end of the number before it; write numbers with a decimal \
                 point and no thousands separators, or add a header"
            )),
            Some(number) => number,
            None if cell.is_empty() => Err(EMPTY.into()),
            None if cell.contains(',') && cell.chars().all(in_number) => Err(format!(
                "`{cell:.40}` is ambiguous; write it with a decimal point and no thousands separators"
            )),
            None => Err(format!("`{cell:.40}` is not a number")),
        }
    }

    fn finish(self) -> Result<Loaded, String> {
        let first = self.first.filter(|_| !self.numbers.is_empty()).ok_or("it holds no numbers")?;
        let below = self.numbers[first.width..].iter().copied();
        // Years or wavelengths, above measurements of another size.
        let towers = |start: u32| {
            below.clone().any(|it| !matches!(it, Number::Int(_)))
                && !below.clone().any(|it| it.to_f64().abs() * 10.0 >= f64::from(start))
        };
        if self.rises_from.is_some_and(towers)
            || self.counts_from.is_some_and(|start| may_be_header(start, first.width, below))
        {
            return Err(format!(
                "row {}, column 1: the row may be a header that numbers the columns; remove it \
                 (`header=False`), or if it is data, add a header of names",
                first.row
            ));
        }
        let shape = [self.numbers.len() / first.width, first.width];
        Ok(Loaded { table: true, ..Loaded::untyped(&shape, &self.numbers)? })
    }
}

const EMPTY: &str = "the cell is empty; write `nan` for a missing number";

fn empty(row: usize, column: usize) -> String {
    format!("row {row}, column {column}: {EMPTY}")
}

/// Whether the cells are names. A row of damaged or missing numbers must not pass for a header.
fn is_header(cells: &[&str]) -> bool {
    let is_name = |cell: &&str| {
        cell.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && !MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
    };
    cells.iter().any(is_name) && cells.iter().all(|cell| Number::parse(cell).is_none())
}

fn counts_from(start: i64, cells: &[&str]) -> bool {
    cells.iter().zip(i128::from(start)..).all(|(cell, number)| *cell == number.to_string())
}

/// Whether a first row that counts up from `start` stands out from the numbers `below` it.
fn may_be_header(start: i64, width: usize, below: impl Iterator<Item = Number>) -> bool {
    let mut below = below.peekable();
    let is_int = |number| matches!(number, Number::Int(_));
    match (start, width) {
        // pandas names columns 0, 1, 2 unless told otherwise. But many a column starts at 0,
        // and pandas writes every float with a point.
        (0, 1) => below.peek().is_some() && !below.any(is_int),
        (0, _) => !below.zip(width as i64..).all(|(number, next)| number == Number::Int(next)),
        // Years, or channels.
        (_, 3..) => below.peek().is_some() && !below.any(is_int),
        _ => false,
    }
}

/// A vector is written as one column, and bools as 0 and 1.
pub(super) fn write(out: &mut dyn Write, tensor: &Tensor, separator: char) -> io::Result<()> {
    let width = match *tensor.shape() {
        [] | [_] => 1,
        [_, width] => width,
        ref shape => {
            return Err(io::Error::other(format!("a table cannot have the shape {shape:?}")));
        }
    };
    let numbers = || crate::tensor::numbers(tensor.array());
    let written = || numbers().map(|it| it.to_i64().map_or(it, Number::Int));
    // Any reader takes `+0` for 0, and no header starts so.
    if !tensor.dtype().is_inexact()
        && written().take(width).eq((0..width as i64).map(Number::Int))
        && may_be_header(0, width, written().skip(width))
    {
        out.write_all(b"+")?;
    }
    for (number, count) in numbers().zip(1..) {
        let end = if count % width == 0 { '\n' } else { separator };
        write!(out, "{}{end}", number.digits())?;
    }
    Ok(())
}
