//! Writes random programs that are well typed, and end.

use std::ops::Range;

use fastrand::Rng;
use netc::DType::{self, Bool, Float32, Float64, Int32, Int64};

/// `None` is the dimension `N`.
pub type Size = Option<usize>;
type Shape = Vec<Size>;

pub const INPUTS: &[(&str, DType, &[Size])] = &[
    ("a", Float32, &[None, Some(3)]),
    ("b", Float32, &[None, Some(20)]),
    ("c", Float32, &[Some(20), Some(20)]),
    ("d", Float64, &[Some(3), Some(3)]),
    ("e", Float32, &[Some(2), Some(3)]),
    ("f", Int32, &[None]),
    ("g", Int32, &[Some(20), Some(3)]),
];

const HELPERS: &str = "\
def whole(x):
    return floor(clip(x, -8, 8))

def first_above(x, limit):
    for at, element in enumerate(flatten(x)):
        if element > limit:
            return int32(at)
    return int32(-1)

def set_first(x, value):
    x[0] = value
    return x
";

/// The usual ones, or those of `NETC_SEEDS=FIRST..END`.
pub fn seeds() -> Range<u64> {
    std::env::var("NETC_SEEDS").map_or(0..24, |seeds| {
        let (first, end) = seeds.split_once("..").expect("a range");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

pub fn program(rng: &mut Rng) -> String {
    // Loops over tiny tensors alone take a path of their own.
    let sizes =
        if rng.bool() { vec![Some(2), Some(3), Some(3)] } else { vec![Some(3), Some(20), None] };
    let main = *rng.choice(&[Float32, Float32, Float64, Int32]).unwrap();
    let mut writer = Writer {
        rng,
        sizes,
        main,
        text: HELPERS.to_owned(),
        variables: Vec::new(),
        counters: Vec::new(),
        depth: 0,
    };
    writer.differentiable();
    writer.main();
    writer.text
}

struct Writer<'r> {
    rng: &'r mut Rng,
    sizes: Vec<Size>,
    /// The dtype of most variables.
    main: DType,
    text: String,
    variables: Vec<(String, DType, Shape)>,
    /// One for each open loop.
    counters: Vec<String>,
    depth: usize,
}

impl Writer<'_> {
    fn main(&mut self) {
        let params: Vec<_> = INPUTS
            .iter()
            .map(|(name, dtype, shape)| format!("{name}: {dtype}{}", spelled(shape)))
            .collect();
        let names: Vec<_> = (0..7).map(|at| format!("v{at}")).collect();
        self.line(format!(
            "def main({}) -> ({}, stacked, gradient):",
            params.join(", "),
            names.join(", ")
        ));
        self.depth = 1;
        self.line("gradient = grad(smooth)(d[0], d, float64(a))");
        for name in names {
            let (dtype, shape) = (self.dtype(), self.shape());
            let first = self.input(dtype, &shape);
            self.line(format!("{name} = {first}"));
            self.variables.push((name, dtype, shape));
        }
        self.line("items = [v0]");
        self.statements(5);
        self.line("stacked = stack(items)");
    }

    /// A function whose derivative needs tapes. Its steps are damped, so that the trips do not
    /// magnify a rounding.
    fn differentiable(&mut self) {
        self.line("def smooth(x, m, rows):\n    total = float64(0)\n    for row in rows:");
        self.depth = 2;
        for _ in 0..self.rng.usize(1..4) {
            let step = self.pick(&[
                "x = tanh(m @ x + row)",
                "x = stack([x[1] * x[2], x[0] - row[1], sin(x[2])]) / 4",
                "x[1] = cos(x[0] * row[2])",
                "x = x * 0.5 if row[0] > 0 else sin(x) + row",
                "x = softmax(x) * row + log_softmax(m)[1] / 9",
                "x = solve(m @ m.T + eye(3), x)",
                "x = cholesky(outer(x, x) + eye(3))[:, 0] / 2",
                "for _ in range(2): x = sin(x[::-1] * row) / 4",
                "if row[1] > 4: break",
                "if row[2] < -2: continue",
            ]);
            self.line(step);
        }
        self.line("total += sum(square(x - row))\n    return total");
        self.depth = 0;
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "    ".repeat(self.depth), line.as_ref());
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn dtype(&mut self) -> DType {
        if self.rng.u32(0..3) > 0 {
            self.main
        } else {
            self.pick(&[Bool, Int32, Int64, Float32, Float64])
        }
    }

    fn size(&mut self) -> Size {
        self.pick(&self.sizes.clone())
    }

    fn shape(&mut self) -> Shape {
        (0..self.rng.usize(0..3)).map(|_| self.size()).collect()
    }

    fn statements(&mut self, most: usize) {
        (0..self.rng.usize(most.div_ceil(2)..=most)).for_each(|_| self.statement());
    }

    fn nested(&mut self, head: String) {
        self.line(head);
        self.depth += 1;
        self.statements(3);
        self.depth -= 1;
    }

    fn statement(&mut self) {
        let (name, dtype, shape) = self.pick(&self.variables.clone());
        let (can_nest, in_loop) = (self.depth < 4, !self.counters.is_empty());
        let line = match self.rng.u32(0..24) {
            0..=5
                if can_nest && self.counters.len() < 2 && (!in_loop || self.rng.u32(0..3) == 0) =>
            {
                return self.repetition();
            }
            6..=7 if can_nest => {
                let condition = self.expr(Bool, &[], 2);
                self.nested(format!("if {condition}:"));
                return if self.rng.bool() {
                    self.nested("else:".into())
                };
            }
            8..=9 if in_loop => {
                format!("if {}: {}", self.expr(Bool, &[], 2), self.pick(&["break", "continue"]))
            }
            10..=13 if !shape.is_empty() => {
                let (subscript, selected) = self.subscript(&shape);
                let sign = if dtype == Bool { "=" } else { self.pick(&["=", "+="]) };
                format!("{name}[{subscript}] {sign} {}", self.operand(dtype, &selected, 2))
            }
            14..=15 => {
                let (_, dtype, shape) = self.variables[0].clone();
                match self.rng.u32(0..3) {
                    0 => "if len(items) > 1: v0 = items.pop()".into(),
                    _ => format!("items.append({})", self.expr(dtype, &shape, 1)),
                }
            }
            16 => format!("print({})", self.expr(Int32, &[], 1)),
            17 if self.rng.u32(0..3) == 0 => {
                format!("assert {} != 3, \"three\"", self.expr(Int32, &[], 1))
            }
            _ => format!("{name} = {}", self.expr(dtype, &shape, 3)),
        };
        self.line(line);
    }

    fn repetition(&mut self) {
        let counter = format!("t{}", self.text.len());
        let trips = self.pick(&["0", "1", "3", "5", "6", "N", "f[0] % 6"]);
        let head = match self.rng.u32(0..3) {
            0 => {
                self.line(format!("{counter} = -1"));
                format!(
                    "while {counter} + 1 < {trips}:\n{}{counter} += 1",
                    "    ".repeat(self.depth + 1)
                )
            }
            _ => format!("for {counter} in range({trips}):"),
        };
        self.counters.push(counter);
        self.nested(head);
        self.counters.pop();
    }

    /// A position on an axis, which is nearly always in range.
    fn position(&mut self, size: Size) -> String {
        let (bound, counter) = (spelled_size(size), self.rng.choice(&self.counters).cloned());
        match (self.rng.u32(0..30), counter) {
            (0, Some(counter)) => counter,
            (1, _) => "int32(f[0] // 2)".into(),
            (2..=9, Some(counter)) => format!("{counter} % {bound}"),
            (10..=11, _) => format!("{} % {bound}", self.expr(Int32, &[], 1)),
            _ => self.rng.isize(-1..size.unwrap_or(1) as isize).to_string(),
        }
    }

    /// A subscript of a tensor of `shape`, and the shape that it selects.
    fn subscript(&mut self, shape: &[Size]) -> (String, Shape) {
        let (mut items, mut selected) = (Vec::new(), Vec::new());
        for &size in shape {
            let (item, size) = match self.rng.u32(0..6) {
                0 => (self.pick(&[":", "::-1"]).into(), Some(size)),
                1 if size.is_some_and(|size| size > 2) => {
                    (self.pick(&[":2", "-2:", "2:0:-1"]).into(), Some(Some(2)))
                }
                _ => (self.position(size), None),
            };
            items.push(item);
            selected.extend(size);
        }
        (items.join(", "), selected)
    }

    /// An expression that broadcasts to `shape`.
    fn operand(&mut self, dtype: DType, shape: &[Size], depth: usize) -> String {
        match (self.rng.u32(0..8), shape) {
            (0, _) if dtype != Bool => {
                format!("{dtype}({})", self.pick(&["0", "1", "2", "-3", "0.5"]))
            }
            (1, [_, rest @ ..]) => self.expr(dtype, rest, depth),
            (2, [rows, _]) => format!("{}[:, None]", self.expr(dtype, &[*rows], depth)),
            _ => self.expr(dtype, shape, depth),
        }
    }

    fn expr(&mut self, dtype: DType, shape: &[Size], depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(dtype, shape) };
        let (size, is_float) = (self.size(), matches!(dtype, Float32 | Float64));
        let longer = [shape, &[size]].concat();
        match (self.rng.u32(0..25), shape) {
            (0, _) => self.leaf(dtype, shape),
            (1, _) => {
                let [condition, x] = [Bool, dtype].map(|dtype| self.expr(dtype, shape, depth));
                format!("where({condition}, {x}, {})", self.operand(dtype, shape, depth))
            }
            (2, _) => {
                let [x, y] = [(); 2].map(|()| self.expr(dtype, shape, depth));
                format!("({x} if {} else {y})", self.expr(Bool, &[], depth))
            }
            (3, [] | [_]) => {
                let rows = self.expr(dtype, &[&[size], shape].concat(), depth);
                format!("{rows}[{}]", self.position(size))
            }
            (4, [rows, columns]) => format!("{}.T", self.expr(dtype, &[*columns, *rows], depth)),
            (5, [Some(count @ ..=3), rest @ ..]) => {
                let parts: Vec<_> = (0..*count).map(|_| self.expr(dtype, rest, 0)).collect();
                format!("stack([{}])", parts.join(", "))
            }
            (6, [rest @ .., Some(3)]) => {
                let [x, y] = [[rest, &[Some(2)]].concat(), rest.to_vec()]
                    .map(|shape| self.expr(dtype, &shape, depth));
                format!("concatenate([{x}, {y}[..., None]], axis=-1)")
            }
            (7, [_, rest @ ..]) => format!(
                "set_first({}, {})",
                self.expr(dtype, shape, depth),
                self.expr(dtype, rest, 0)
            ),
            _ if dtype == Bool => self.condition(shape, depth),
            (17, [] | [_]) => {
                let x = self.expr(self.main, &longer, depth);
                format!("{dtype}({}({x}, axis=-1))", self.pick(&["argmax", "argmin"]))
            }
            (18, [_, ..]) => format!("cumsum({}, axis=0)", self.expr(dtype, shape, depth)),
            (19, [Some(size @ ..=3), ..]) if !self.counters.is_empty() => {
                let (rows, at) =
                    (self.expr(dtype, &[&[Some(20)], &shape[1..]].concat(), 0), &self.counters[0]);
                format!("{rows}[{at} : {at} + {size}]")
            }
            (8..=9, [] | [_]) => format!("{}, axis=-1)", self.reduction(dtype, &longer, depth)),
            (10..=11, [.., _]) => {
                let x = self.expr(dtype, shape, depth);
                format!(
                    "({x} - {}, axis={}, keepdims=True))",
                    self.reduction(dtype, shape, depth),
                    self.pick(&[-1, -1, 0])
                )
            }
            (12..=14, [rows @ .., columns]) => {
                let [x, y] = [[rows, &[size]].concat(), vec![size, *columns]]
                    .map(|shape| self.exact(dtype, &shape, depth));
                let (scale, addend) =
                    (self.pick(&["", "", "2 * ", "-4 * "]), self.operand(dtype, shape, 0));
                format!(
                    "{}({addend} {} {scale}({x} @ {y}))",
                    self.pick(&["", "relu"]),
                    self.pick(&["+", "-"])
                )
            }
            (15, []) if dtype == Int32 => {
                format!("first_above({}, 1)", self.expr(self.main, &longer, depth))
            }
            (15..=16, _) => {
                let functions =
                    ["-", "abs", "relu", "sign", "tanh", "sigmoid", "sin", "floor", "exp"];
                format!(
                    "({}({}))",
                    self.pick(&functions[..if is_float { 9 } else { 4 }]),
                    self.expr(dtype, shape, depth)
                )
            }
            _ => {
                let (x, y) = (self.expr(dtype, shape, depth), self.operand(dtype, shape, depth));
                match self.pick(&["+", "+", "-", "*", "*", "maximum", "/"]) {
                    "maximum" => format!("maximum({x}, {y})"),
                    "/" if is_float => format!("({x} / (1 + abs({y})))"),
                    "/" => format!(
                        "({x} {} ({y} {}))",
                        self.pick(&["//", "%"]),
                        self.pick(&["| 1", "| 1", "| 2", "+ 4"])
                    ),
                    sign if self.rng.bool() => format!("({x} {sign} {y})"),
                    sign => format!("({y} {sign} {x})"),
                }
            }
        }
    }

    /// A call that lacks its axis and its closing bracket.
    fn reduction(&mut self, dtype: DType, shape: &[Size], depth: usize) -> String {
        match self.pick(&["sum", "sum", "max", "min"]) {
            "sum" => format!("sum({}", self.exact(dtype, shape, depth)),
            name => format!("{name}({}", self.expr(dtype, shape, depth)),
        }
    }

    /// Numbers whose sums and products are the same in any order.
    fn exact(&mut self, dtype: DType, shape: &[Size], depth: usize) -> String {
        let x = self.expr(dtype, shape, depth);
        if matches!(dtype, Float32 | Float64) { format!("whole({x})") } else { x }
    }

    fn condition(&mut self, shape: &[Size], depth: usize) -> String {
        let (dtype, signs) = match (self.rng.u32(0..4), shape) {
            (0, []) => (Bool, &["and", "or", "and not"][..]),
            (0, _) => (Bool, &["&", "|", "^"][..]),
            _ => (self.main, &["<", "<=", ">", "==", "!="][..]),
        };
        format!(
            "({} {} {})",
            self.expr(dtype, shape, depth),
            self.pick(signs),
            self.operand(dtype, shape, depth)
        )
    }

    fn leaf(&mut self, dtype: DType, shape: &[Size]) -> String {
        let fitting = self
            .variables
            .iter()
            .filter(|(_, _, own)| own.ends_with(shape))
            .cloned()
            .collect::<Vec<_>>();
        match (self.rng.u32(0..8), self.rng.choice(fitting), self.rng.choice(&self.counters)) {
            (0, _, Some(counter)) if shape.is_empty() => format!("{dtype}({counter})"),
            (1.., Some((name, own_dtype, own)), _) => {
                let positions: String = own[..own.len() - shape.len()]
                    .iter()
                    .map(|&size| format!("[{}]", self.position(size)))
                    .collect();
                converted(name + &positions, own_dtype, dtype)
            }
            _ => self.input(dtype, shape),
        }
    }

    /// A part of an input, or a product of two.
    fn input(&mut self, dtype: DType, shape: &[Size]) -> String {
        let covers = |own: &Size, size: &Size| own.is_some() == size.is_some() && own >= size;
        let fits = |own: &[Size]| {
            own.len() >= shape.len() && own.iter().zip(shape).all(|(own, size)| covers(own, size))
        };
        let Some(&(name, own_dtype, own)) =
            self.rng.choice(INPUTS.iter().filter(|input| fits(input.2)).collect::<Vec<_>>())
        else {
            let [rows, columns] = [0, 1].map(|axis| self.input(dtype, &shape[axis..=axis]));
            return format!(
                "({rows}[:, None] {} {columns})",
                if dtype == Bool { "^" } else { "-" }
            );
        };
        let item =
            |axis| shape.get(axis).map_or("0".into(), |&size| format!(":{}", spelled_size(size)));
        converted(
            format!("{name}[{}]", (0..own.len()).map(item).collect::<Vec<_>>().join(", ")),
            own_dtype,
            dtype,
        )
    }
}

fn converted(x: String, from: DType, to: DType) -> String {
    match to {
        _ if from == to => x,
        Bool => format!("({x} > 0)"),
        _ => format!("{to}({x})"),
    }
}

fn spelled_size(size: Size) -> String {
    size.map_or("N".into(), |size| size.to_string())
}

fn spelled(shape: &[Size]) -> String {
    format!("[{}]", shape.iter().map(|&size| spelled_size(size)).collect::<Vec<_>>().join(", "))
}
