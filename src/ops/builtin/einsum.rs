//! `einsum`, as a sequence of batched matrix products.

use indexmap::IndexMap;

use crate::diagnostic::plural;
use crate::ir::{Builder, Built, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};
use crate::ops::value::at_least;
use crate::ops::value::{Num, Val, unify};
use crate::ops::{Arg, Call};

/// What a size that is not a constant counts as when orders of contraction are compared.
const TYPICAL_SIZE: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Label {
    /// An axis of `...`, counted from its end.
    Batch(std::cmp::Reverse<usize>),
    Letter(char),
}

struct Term {
    value: Value,
    labels: Vec<Label>,
}

struct Equation {
    inputs: Vec<Vec<Label>>,
    output: Vec<Label>,
    sizes: IndexMap<Label, Value>,
}

pub(super) fn einsum(b: &mut Builder, call: &Call) -> Built<Val> {
    let [text, operands, sizes] = call.args();
    let numbers =
        operands.each(b)?.iter().map(|operand| operand.number(b)).collect::<Built<Vec<_>>>()?;
    let (values, strength) = unify(b, &numbers)?;
    // Each contraction is chosen among all pairs.
    b.spend(values.len().saturating_pow(3) / 6)?;
    let equation = Equation::new(b, &text, &values, &sizes)?;
    let dtype = b.dtype(values[0]);
    let mut terms = Vec::new();
    for (value, labels) in values.into_iter().zip(&equation.inputs) {
        let value = b.cast(value, at_least(dtype, DType::Int32))?;
        terms.push(equation.term(b, value, labels)?);
    }
    while terms.len() > 1 {
        let (i, j) = equation.cheapest_pair(b, &terms);
        let (right, left) = (terms.remove(j), terms.remove(i));
        let kept = equation.still_needed(terms.iter());
        terms.insert(i, equation.contract(b, left, right, &kept)?);
    }
    let last = terms.remove(0).summed_except(b, &equation.output)?;
    let value = last.arranged(b, &equation.output)?;
    Ok(Num { value: b.cast(value, dtype)?, strength }.into_val(b))
}

/// The letters of each operand, with `.` for its `...`. They settle the shape of a factory.
pub(crate) fn einsum_terms(equation: &str) -> Vec<Vec<char>> {
    let inputs = equation.split("->").next().unwrap_or_default().replace("...", ".");
    inputs.split(',').map(|term| term.chars().filter(|c| !c.is_whitespace()).collect()).collect()
}

/// The axis that `letter` stands for in `term`. After a `...` it counts from the end.
pub(crate) fn einsum_axis(term: &[char], letter: char) -> Option<i64> {
    let axis = term.iter().position(|&other| other == letter && letter != '.')?;
    Some(axis as i64 - if term[..axis].contains(&'.') { term.len() as i64 } else { 0 })
}

/// The labels of one side, with `batch(letters)` axes for its `...`.
fn parse_labels(text: &str, batch: impl FnOnce(usize) -> usize) -> Built<Vec<Label>> {
    let (before, after) = text.split_once("...").unwrap_or((text, ""));
    let letter = |c: char| match c.is_alphabetic() {
        true => Ok(Label::Letter(c)),
        false => Err(Problem::mistyped(format!("`{c}` cannot stand here in an einsum equation"))),
    };
    let count = if text.contains("...") {
        batch(before.chars().count() + after.chars().count())
    } else {
        0
    };
    let batch = (0..count).rev().map(|axis| Ok(Label::Batch(std::cmp::Reverse(axis))));
    before.chars().map(letter).chain(batch).chain(after.chars().map(letter)).collect()
}

impl Equation {
    fn new(b: &mut Builder, text: &Arg, operands: &[Value], given_sizes: &Arg) -> Built<Self> {
        let text: String = text.text(b)?.split_whitespace().collect();
        let (left, right) =
            text.split_once("->").map_or((&text[..], None), |(left, right)| (left, Some(right)));
        let sides: Vec<_> = left.split(',').collect();
        if sides.len() != operands.len() {
            let message = format!(
                "the equation has {}, but is given {}",
                plural(sides.len(), "operand"),
                operands.len()
            );
            return Err(Problem::mistyped(message));
        }
        let mut equation = Self { inputs: Vec::new(), output: Vec::new(), sizes: IndexMap::new() };
        let mut owners = IndexMap::new();
        for (side, &x) in sides.into_iter().zip(operands) {
            let labels = parse_labels(side, |letters| b.rank(x).saturating_sub(letters))?;

            if labels.len() != b.rank(x) {
                return Err(Problem::mistyped(format!(
                    "`{side}` does not fit an operand of shape {:?}",
                    b.show(b.dims(x))
                )));
            }
            for (axis, &label) in labels.iter().enumerate() {
                // Only across operands does a size of 1 stretch.
                if let Some(first) = labels[..axis].iter().position(|other| *other == label) {
                    let pattern =
                        format!("`{side}` repeats an index on axes of sizes {{}} and {{}}");
                    b.check_sizes((x, first), (x, axis), &pattern)?;
                }
                let (size, owner) = (b.size(x, axis)?, *owners.entry(label).or_insert((x, axis)));
                equation
                    .learn(b, label, size)
                    .map_err(|problem| problem.clash(owner, (x, axis)))?;
            }
            equation.inputs.push(labels);
        }
        let Val::Module(given) = &given_sizes.val else { unreachable!("keywords are a Module") };
        for (name, size) in given.iter() {
            let label = name
                .parse()
                .ok()
                .map(Label::Letter)
                .filter(|label| equation.inputs.iter().flatten().any(|used| used == label));
            let label = label
                .ok_or_else(|| Problem::mistyped(format!("the equation has no index `{name}`")))?;
            let size = given_sizes.with(size).count(b)?;
            equation.learn(b, label, size)?;
        }
        equation.output = equation.output_labels(right)?;
        Ok(equation)
    }

    /// Notes one more size for `label`. As in NumPy, a size of 1 stretches.
    fn learn(&mut self, b: &mut Builder, label: Label, size: Value) -> Built<()> {
        let known = *self.sizes.entry(label).or_insert(size);
        let (old, new) = (b.dim_of(known), b.dim_of(size));
        if old.is_one() || new.is_one() || old.is_same(&new) {
            self.sizes[&label] = if old.is_one() { size } else { known };
        } else if b.differ(&old, &new) {
            let name =
                if let Label::Letter(letter) = label { letter.to_string() } else { "...".into() };
            let (old, new) = (b.show_dim(&old), b.show_dim(&new));
            return Err(Problem::mistyped(format!(
                "the index `{name}` has size {old:?} in one place and {new:?} in another"
            )));
        } else if old.constant().is_none() {
            let stretches = b.with_number(BinaryOp::Eq, known, 1)?;
            self.sizes[&label] =
                if new.constant().is_some() { size } else { b.select(stretches, size, known)? };
        }
        Ok(())
    }

    fn output_labels(&self, text: Option<&str>) -> Built<Vec<Label>> {
        let uses =
            |label: &Label| self.inputs.iter().flatten().filter(|used| *used == label).count();
        let batch = self.sizes.keys().filter(|label| matches!(label, Label::Batch(_))).count();
        let Some(text) = text else {
            let mut once: Vec<_> = self
                .inputs
                .iter()
                .flatten()
                .copied()
                .filter(|label| matches!(label, Label::Batch(_)) || uses(label) == 1)
                .collect();
            once.sort();
            once.dedup();
            return Ok(once);
        };
        let labels = parse_labels(text, |_| batch)?;
        let wrong = |(at, label): (usize, &Label)| uses(label) == 0 || labels[..at].contains(label);
        if labels.iter().enumerate().any(wrong) || (batch > 0 && !text.contains("...")) {
            return Err(Problem::mistyped(format!(
                "the result `{text}` must name each of its axes once, from the operands, and keep their `...`"
            )));
        }
        Ok(labels)
    }

    /// An operand at its full size, with the diagonal taken wherever a label repeats.
    fn term(&self, b: &mut Builder, value: Value, labels: &[Label]) -> Built<Term> {
        let shape: Vec<_> = labels.iter().map(|label| self.sizes[label]).collect();
        let mut term = Term { value: b.broadcast(value, &shape)?, labels: labels.to_vec() };
        while let Some(&label) = term
            .labels
            .iter()
            .find(|&label| term.labels.iter().filter(|other| *other == label).count() > 1)
        {
            let mut order: Vec<_> = (0..term.labels.len()).collect();
            order.sort_by_key(|&axis| term.labels[axis] != label);
            let repeats = term.labels.iter().filter(|&&other| other == label).count();
            let (moved, diagonal) =
                (b.transpose(term.value, order)?, b.emit(Op::Iota, &[self.sizes[&label]])?);
            term.value = b.index(moved, &vec![Item::Take(diagonal); repeats])?;
            term.labels.retain(|&other| other != label);
            term.labels.insert(0, label);
        }
        Ok(term)
    }

    fn still_needed<'t>(&self, terms: impl Iterator<Item = &'t Term>) -> Vec<Label> {
        terms
            .flat_map(|term| term.labels.iter().copied())
            .chain(self.output.iter().copied())
            .collect()
    }

    /// Greedy: the pair whose product shrinks the data most, then the one that takes least work.
    fn cheapest_pair(&self, b: &Builder, terms: &[Term]) -> (usize, usize) {
        let mut uses = vec![0; self.sizes.len()];
        let place = |label: &Label| self.sizes.get_index_of(label).expect("each label has a size");
        self.still_needed(terms.iter()).iter().for_each(|label| uses[place(label)] += 1);
        let axes: Vec<Vec<_>> =
            terms.iter().map(|term| term.labels.iter().map(place).collect()).collect();
        let size = |&size: &Value| b.dim_of(size).constant().map_or(TYPICAL_SIZE, |n| n as f64);
        let sizes: Vec<_> = self.sizes.values().map(size).collect();
        let cost = |&(i, j): &(usize, usize)| {
            let (left, right) = (&axes[i], &axes[j]);
            let (mut made, mut work) = (1.0, 1.0);
            for axis in left.iter().chain(right.iter().filter(|axis| !left.contains(axis))) {
                let own = usize::from(left.contains(axis)) + usize::from(right.contains(axis));
                made *= if uses[*axis] > own { sizes[*axis] } else { 1.0 };
                work *= sizes[*axis];
            }
            let extent = |axes: &[usize]| axes.iter().map(|&axis| sizes[axis]).product::<f64>();
            (made - extent(left) - extent(right), work)
        };
        let pairs = (0..terms.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        let costs = pairs.map(|pair| (cost(&pair), pair));
        let cheapest =
            costs.min_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        cheapest.expect("two terms").1
    }

    fn contract(&self, b: &mut Builder, left: Term, right: Term, kept: &[Label]) -> Built<Term> {
        let left = left.summed_except(b, &[kept, &right.labels].concat())?;
        let right = right.summed_except(b, &[kept, &left.labels].concat())?;
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            left.labels.iter().partition(|label| right.labels.contains(label));
        let (batch, inner): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|label| kept.contains(label));
        let columns: Vec<_> =
            right.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let sizes =
            |labels: &[Label]| labels.iter().map(|label| self.sizes[label]).collect::<Vec<_>>();
        let mut matrices = |term: &Term, first: &[Label], second: &[Label]| {
            let arranged = term.arranged(b, &[&batch, first, second].concat())?;
            let matrix = [b.product(&sizes(first))?, b.product(&sizes(second))?];
            b.reshape(arranged, &[&sizes(&batch)[..], &matrix].concat())
        };
        let operands = [matrices(&left, &rows, &inner)?, matrices(&right, &inner, &columns)?];
        let product = b.emit(
            if inner.is_empty() { Op::Binary(BinaryOp::Mul) } else { Op::MatMul },
            &operands,
        )?;
        let labels = [batch, rows, columns].concat();
        Ok(Term { value: b.reshape(product, &sizes(&labels))?, labels })
    }
}

impl Term {
    fn summed_except(mut self, b: &mut Builder, kept: &[Label]) -> Built<Self> {
        let axes = self
            .labels
            .iter()
            .enumerate()
            .filter(|(_, label)| !kept.contains(label))
            .fold(0, |axes, (axis, _)| axes | 1 << axis);
        self.labels.retain(|label| kept.contains(label));
        Ok(Self { value: b.reduce(ReduceOp::Sum, self.value, axes, false)?, labels: self.labels })
    }

    fn arranged(&self, b: &mut Builder, order: &[Label]) -> Built<Value> {
        b.transpose(
            self.value,
            order.iter().filter_map(|label| self.labels.iter().position(|own| own == label)),
        )
    }
}
