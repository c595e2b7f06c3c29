//! Writes random programs in NumPy's manner: slices, masks, gathers, and nested loops that write.
//! Whatever they sum is a small whole number, so every order of summing gives the same.

use fastrand::Rng;
use netc::{DType, Tensor};

const MATRICES: [&str; 3] = ["A", "B", "C"];

/// These keep both parts whole numbers.
const COMPLEX_HELPERS: &str = "def whole(z):
    return complex(clip(z.real, -20, 20), clip(z.imag, -20, 20))

def sign(z):
    return complex(clip(z.imag, -1, 1), clip(z.real, -1, 1))

def abs(z):
    return conj(z)
";

/// What belongs to one of the two axes.
struct Axis {
    size: &'static str,
    vectors: [&'static str; 2],
    positions: &'static str,
}

const AXES: [Axis; 2] = [
    Axis { size: "N", vectors: ["u", "v"], positions: "rows" },
    Axis { size: "M", vectors: ["p", "q"], positions: "columns" },
];

/// How much shorter than its axis a slice is.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    By(usize),
    /// The input `k`.
    Variable,
    Halved,
}

pub fn program(rng: &mut Rng, dtype: DType) -> String {
    let mut writer = Writer { rng, dtype, text: String::new(), depth: 0, counters: Vec::new() };
    writer.line(match dtype {
        DType::Complex64 | DType::Complex128 => COMPLEX_HELPERS.into(),
        _ if dtype.is_int() && !dtype.is_core() => {
            format!("def whole(x):\n    return {dtype}(int64(x) % 101)\n")
        }
        _ => "def whole(x):\n    return clip(x, -40, 40)\n".into(),
    });
    writer.line(format!(
        "def main(A: {dtype}[N, M], B: {dtype}[N, M], u: {dtype}[N], p: {dtype}[M], \
         rows: int64[N], columns: int64[M], k: int64) -> (A, B, C, u, v, p, q, s, t):"
    ));
    writer.depth = 1;
    writer.line(format!("C, v, q, s, t = A - B, 1 - u, 2 * p, {dtype}(1), {dtype}(k)"));
    writer.statements(6);
    writer.text
}

pub fn inputs(rng: &mut Rng, dtype: DType, [n, m]: [usize; 2]) -> Vec<(&'static str, Tensor)> {
    let mut tensor = |dtype: DType, shape: &[usize], numbers: std::ops::Range<i32>| {
        super::dtypes::tensor(dtype, shape, &mut || rng.i32(numbers.clone()).into())
    };
    vec![
        ("A", tensor(dtype, &[n, m], -9..10)),
        ("B", tensor(dtype, &[n, m], -9..10)),
        ("u", tensor(dtype, &[n], -9..10)),
        ("p", tensor(dtype, &[m], -9..10)),
        ("rows", tensor(DType::Int64, &[n], -(n as i32)..n as i32)),
        ("columns", tensor(DType::Int64, &[m], 0..m as i32)),
        ("k", tensor(DType::Int64, &[], 0..4)),
    ]
}

struct Writer<'r> {
    rng: &'r mut Rng,
    dtype: DType,
    text: String,
    depth: usize,
    /// Each open loop over an axis: its counter, the axis, and how far it keeps from the ends.
    counters: Vec<(String, usize, usize)>,
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.depth), line.as_ref());
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn nested(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(head);
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    fn statements(&mut self, most: usize) {
        (0..self.rng.usize(most.div_ceil(2)..=most)).for_each(|_| self.statement());
    }

    /// A statement that costs no more than a few passes over a matrix, given the loops around it.
    fn statement(&mut self) {
        let (can_nest, open) = (self.depth < 5, self.counters.len());
        match self.rng.u32(0..12) {
            0..=2 if can_nest && open < 2 => self.sweep(),
            3 if self.depth < 3 && open == 0 => {
                let trips = self.pick(&["2", "k", "9"]);
                self.nested(format!("for _ in range({trips}):"), |this| this.statements(4));
            }
            4 if can_nest => {
                let head = format!("if {}:", self.condition(2));
                self.nested(head, |this| this.statements(2));
                if self.rng.bool() {
                    self.nested("else:", |this| this.statements(2));
                }
            }
            5.. if open == 0 => self.write_matrix(),
            6.. | 0 if open < 2 => self.write_vector(),
            _ if open == 0 => self.write_vector(),
            _ => self.write_scalar(),
        }
    }

    /// A loop over an axis.
    fn sweep(&mut self) {
        let axis = self.counters.first().map_or(self.rng.usize(..3) / 2, |outer| 1 - outer.1);
        let (counter, size) = (["i", "j"][axis], AXES[axis].size);
        let (range, margin) = match self.rng.u32(0..8) {
            0 => (format!("{size} - 2, 0, -1"), 1),
            1 => (format!("k, {size}, 2"), 0),
            2 if let Some(outer) = self.counters.first() => (format!("{} % 7, {size}", outer.0), 0),
            3..=5 => (format!("1, {size} - 1"), 1),
            _ => (size.into(), 0),
        };
        self.counters.push((counter.into(), axis, margin));
        let head = match (self.rng.u32(0..6), margin) {
            (0, 0) => {
                self.line(format!("n{counter} = k"));
                let step = format!(
                    "{}{counter}, n{counter} = n{counter}, n{counter} + {}",
                    "    ".repeat(self.depth + 1),
                    self.rng.u32(1..4)
                );
                format!("while n{counter} {} {size}:\n{step}", self.pick(&["<", "<= -1 +"]))
            }
            _ => format!("for {counter} in range({range}):"),
        };
        self.nested(head, |this| match this.rng.u32(0..3) {
            0 if this.counters.len() == 1 => this.sweep(),
            _ => this.statements(2),
        });
        self.counters.pop();
    }

    fn assign(&mut self, target: String, value: String) {
        match self.rng.u32(0..4) {
            0 => self.line(format!("{target} = whole({target} - {value})")),
            // A sum of such terms could pass what a float holds exactly.
            1 if self.counters.is_empty() || !self.is_float() => {
                self.line(format!("{target} += whole({value})"));
            }
            _ => self.line(format!("{target} = whole({value})")),
        }
    }

    fn is_float(&self) -> bool {
        self.dtype.is_inexact()
    }

    fn write_matrix(&mut self) {
        let ([x, y], all) = ([(); 2].map(|()| self.pick(&MATRICES)), [Cut::By(0); 2]);
        match self.rng.u32(0..12) {
            0 if x != y => self.line(format!("{x}, {y} = {y}, {x}")),
            1 | 2 => {
                let value = self.matrix(all, 3);
                self.assign(x.into(), value);
            }
            3 | 4 => {
                let mask = format!("mask = {} > {}", self.matrix(all, 1), self.rng.i32(-5..5));
                self.line(mask);
                let line = self.pick(&[
                    format!("{x}[mask] = whole({x}[mask] * {y}[mask] + s)"),
                    format!("{x}[mask] += 1"),
                    format!("old = {x}[mask]\n{x}[mask] = -{y}[mask]\n{y}[mask] = old"),
                    format!("s = whole(sum(whole({y}[mask])))"),
                    format!("t = {}(len({y}[mask]) % 9)", self.dtype),
                    format!("{x}[mask] = whole(cumsum(whole({y}[mask])))"),
                ]);
                line.lines().for_each(|line| self.line(line));
            }
            5 => {
                let (at, value) = (self.pick(&["rows", ":, columns"]), self.matrix(all, 2));
                self.assign(format!("{x}[{at}]"), value);
            }
            6 => {
                let ([a, b], value) =
                    ([0; 2].map(|axis| self.position(axis)), self.vector(1, all[1], 1));
                self.line(format!("saved = {x}[{a}]"));
                self.assign(format!("{x}[{a}]"), value);
                self.line(format!("{y}[{b}] = saved"));
            }
            _ => {
                let cuts = [(); 2].map(|()| self.cut());
                let (target, value) = (self.window(x, cuts), self.matrix(cuts, 3));
                self.assign(target, value);
            }
        }
    }

    fn write_vector(&mut self) {
        let (axis, cut) = (self.rng.usize(..2), self.cut());
        let name = self.pick(&AXES[axis].vectors);
        let (target, cut) = match self.rng.u32(0..7) {
            0 => (name.into(), Cut::By(0)),
            1 => (format!("{name}[{}[{}]]", AXES[axis].positions, self.slice(axis, cut)), cut),
            2 | 3 => (format!("{name}[{}]", self.slice(axis, cut)), cut),
            4 => {
                let (name, total) = (self.pick(&["s", "t"]), self.reduction());
                let terms = self.vector(axis, cut, 2);
                return self.line(format!("{name} = whole({total}(whole({terms})))"));
            }
            _ => (self.line_of(axis, cut), cut),
        };
        let value = self.vector(axis, cut, 2);
        match self.rng.u32(0..6) {
            0 => self.line(format!("{target} = cumsum(sign({value}))")),
            _ => self.assign(target, value),
        }
    }

    fn write_scalar(&mut self) {
        let (name, value) = (self.pick(&["s", "t"]), self.scalar(2));
        match self.rng.u32(0..12) {
            0 => self.line(format!("{name} += sign({value})")),
            1 => self.line(format!("{name} = max({name}, whole({value}))")),
            2 => self.line(format!("{name} = whole({value})")),
            3 => {
                let (limit, exit) = (self.rng.i32(0..30), self.pick(&["break", "continue"]));
                self.line(format!("if {value} > {limit}: {exit}"));
            }
            4 | 5 => {
                let (step, target) = (self.element(), self.element());
                self.line(format!("x, count = whole({value}), 0"));
                let head = format!(
                    "while count < 6 and (x > 0 {} {}):",
                    self.pick(&["and", "or"]),
                    self.condition(1)
                );
                self.nested(head, |this| {
                    this.line(format!("x, count = x - abs(whole({step})), count + 1"));
                });
                self.line(format!("{target} = x + {}(count)", self.dtype));
            }
            _ => {
                let target = self.element();
                self.assign(target, value);
            }
        }
    }

    fn condition(&mut self, depth: usize) -> String {
        match depth.checked_sub(1).filter(|_| self.rng.bool()) {
            Some(depth) => {
                let [x, y] = [(); 2].map(|()| self.condition(depth));
                format!("({x} {} {y})", self.pick(&["and", "or", "and not"]))
            }
            None => format!("{} > {}", self.scalar(1), self.rng.i32(-5..5)),
        }
    }

    fn cut(&mut self) -> Cut {
        self.pick(&[
            Cut::By(0),
            Cut::By(0),
            Cut::By(1),
            Cut::By(2),
            Cut::By(2),
            Cut::Variable,
            Cut::Halved,
        ])
    }

    fn slice(&mut self, axis: usize, cut: Cut) -> String {
        let size = AXES[axis].size;
        match cut {
            Cut::By(0) => self.pick(&[":", ":", ":", ":", "::-1"]).into(),
            Cut::By(1) => self.pick(&["1:", ":-1", "1:", ":-1", ":0:-1"]).into(),
            Cut::By(_) => self.pick(&["2:", "1:-1", ":-2"]).into(),
            Cut::Variable => self.pick(&["k:".into(), format!(":max({size} - k, 0)")]),
            Cut::Halved => self.pick(&["::2", "::2", "::-2"]).into(),
        }
    }

    fn window(&mut self, name: &str, cuts: [Cut; 2]) -> String {
        format!("{name}[{}, {}]", self.slice(0, cuts[0]), self.slice(1, cuts[1]))
    }

    /// Part of a row or a column.
    fn line_of(&mut self, axis: usize, cut: Cut) -> String {
        let mut items = [self.slice(axis, cut), self.position(1 - axis)];
        items.rotate_left(axis);
        format!("{}[{}]", self.pick(&MATRICES), items.join(", "))
    }

    /// A position on an axis, which is nearly always in range.
    fn position(&mut self, axis: usize) -> String {
        let Axis { size, positions, .. } = AXES[axis];
        let own = self.counters.iter().find(|it| it.1 == axis).cloned();
        match (self.rng.u32(0..40), own) {
            (0, Some((counter, ..))) => format!("{counter} + k"),
            (1..=3, Some((counter, ..))) => format!("{positions}[{counter}]"),
            (4..=7, Some((counter, ..))) => format!("{counter} - 1"),
            (8..=11, Some((counter, _, 1))) => format!("{counter} + 1"),
            (12, Some((counter, ..))) => format!("({counter} + 1) % {size}"),
            (13, Some((counter, ..))) => format!("{size} - 1 - {counter}"),
            (15.., Some((counter, ..))) => counter,
            _ => self.pick(&["0".into(), "-1".into(), format!("k % {size}")]),
        }
    }

    fn element(&mut self) -> String {
        match self.rng.usize(..5) {
            axis @ ..2 => format!("{}[{}]", self.pick(&AXES[axis].vectors), self.position(axis)),
            _ => format!("{}[{}, {}]", self.pick(&MATRICES), self.position(0), self.position(1)),
        }
    }

    fn reduction(&mut self) -> &'static str {
        self.pick(&["sum", "sum", "sum", "max", "min"])
    }

    /// An elementwise function of operands of one shape.
    fn combined(&mut self, operand: &mut dyn FnMut(&mut Self) -> String) -> String {
        let [x, y] = [(); 2].map(|()| operand(self));
        match self.rng.u32(0..9) {
            0 => format!("where({x} > 0, {y}, {})", self.scalar(0)),
            1 => format!("maximum({x}, {y})"),
            2 => format!("(abs({x}) - {})", self.scalar(0)),
            3 if self.dtype.is_complex() => format!("({x} * complex(0, 1))"),
            3 if self.is_float() => format!("floor(9 * tanh({x} / 8))"),
            3 => format!("({x} // ({y} | 1) % 7)"),
            4 => format!("(whole({x}) * whole({y}))"),
            5 | 6 => format!("({x} - {y})"),
            _ => format!("({x} + {y})"),
        }
    }

    fn scalar(&mut self, depth: usize) -> String {
        match (depth.checked_sub(1), self.rng.u32(0..10)) {
            (Some(depth), 2..) => self.combined(&mut |this| this.scalar(depth)),
            (_, 0) => self.pick(&["s", "t"]).into(),
            _ => self.element(),
        }
    }

    fn vector(&mut self, axis: usize, cut: Cut, depth: usize) -> String {
        let (name, is_free) = (self.pick(&AXES[axis].vectors), self.counters.is_empty());
        let mut cuts = [cut, self.pick(&[Cut::By(0), Cut::Halved])];
        cuts.rotate_left(axis);
        match (depth.checked_sub(1), self.rng.u32(0..12)) {
            (Some(depth), 0..=2) if is_free => {
                let (total, terms) = (self.reduction(), self.matrix(cuts, depth));
                format!("{total}(whole({terms}), axis={})", 1 - axis)
            }
            (Some(depth), 3) if is_free => {
                let (x, y) = (self.matrix(cuts, depth), self.vector(1 - axis, cuts[1 - axis], 0));
                format!("(whole({x}){} @ whole({y}))", ["", ".T"][axis])
            }
            (Some(depth), 4) => format!("cumsum(whole({}))", self.vector(axis, cut, depth)),
            (Some(depth), 5..=10) => self.combined(&mut |this| this.vector(axis, cut, depth)),
            (_, 0..=2) => format!("{name}[{}[{}]]", AXES[axis].positions, self.slice(axis, cut)),
            (_, 3..=6) => self.line_of(axis, cut),
            _ => format!("{name}[{}]", self.slice(axis, cut)),
        }
    }

    fn matrix(&mut self, cuts: [Cut; 2], depth: usize) -> String {
        let (name, axis) = (self.pick(&MATRICES), self.rng.usize(..2));
        let Some(depth) = depth.checked_sub(1) else { return self.window(name, cuts) };
        match self.rng.u32(0..20) {
            0 => format!("cumsum(whole({}), axis={axis})", self.matrix(cuts, depth)),
            1 | 2 => {
                let (total, x) = (self.reduction(), self.matrix(cuts, depth));
                format!("({x} - {total}(whole({x}), axis={axis}, keepdims=True))")
            }
            3 | 4 => {
                let [x, y] = [0, 1].map(|axis| self.vector(axis, cuts[axis], depth));
                format!("({x}[:, None] - {y})")
            }
            5 => self.window(&format!("{name}[{}]", ["rows", ":, columns"][axis]), cuts),
            6 => format!("({}.T + {}).T", self.matrix(cuts, depth), self.vector(0, cuts[0], 0)),
            // A stencil of a value that is in no memory.
            7..=9 => {
                let whole = self.matrix([Cut::By(0); 2], depth);
                self.combined(&mut |this| this.window(&whole, cuts))
            }
            10 | 11 => self.window(name, cuts),
            _ => self.combined(&mut |this| this.matrix(cuts, depth)),
        }
    }
}
