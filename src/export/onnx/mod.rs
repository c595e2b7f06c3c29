//! An optimised graph as an ONNX model that computes the same values, in standard operators.

mod boundary;
mod control;
mod instruction;
mod journal;
mod list;
mod screen;

mod survey;

use rustc_hash::FxHashMap;

pub(crate) use boundary::Ports;

use crate::diagnostic::Diagnostic;
use crate::ir::{Atom, Block, Builder, Constant, Dim, Optimized, Value};
use crate::kernels::BinaryOp;
use crate::onnx::graph::{Graph, Wire};
use crate::onnx::{Model, elementwise};
use list::{List, Table};
use survey::Survey;

/// The model and its warnings, or else the errors with them.
pub(crate) fn export(
    b: &Builder,
    mut body: Optimized,
    ports: &Ports,
) -> Result<(Model, Vec<Diagnostic>), Vec<Diagnostic>> {
    let reports = screen::screen(b, &mut body);
    if reports.iter().any(Diagnostic::is_error) {
        return Err(reports);
    }
    let (g, mut entered) = (Graph::default(), Ok(()));
    let (held, sizes, originals) = Default::default();
    let mut writer =
        Writer { g: &g, b, survey: Survey::new(b, &body), held, sizes, originals, draws: 0 };
    let main = g.main(|| {
        entered = writer.enter(ports);
        let results = if entered.is_ok() { writer.block(&body) } else { Vec::new() };
        results.iter().map(Held::output).collect()
    });
    entered.map_err(|error| vec![error])?;
    Ok((Model::new(&g, main, &ports.name, ports.declare(b, &body.results)), reports))
}

/// A value of the IR, as the model has it.
#[derive(Clone)]
enum Held<'g> {
    Tensor(Wire<'g>),
    /// Also the writes to a tensor that a loop has put off.
    List(List<'g>),
    Table(Table<'g>),
}

impl<'g> Held<'g> {
    fn tensor(&self) -> Wire<'g> {
        let Self::Tensor(tensor) = self else { unreachable!("the value is a tensor") };
        *tensor
    }

    fn list(self) -> List<'g> {
        let Self::List(list) = self else { unreachable!("the value is a list") };
        list
    }

    fn output(&self) -> Wire<'g> {
        if let Self::List(list) = self { list.items().sequence() } else { self.tensor() }
    }
}

struct Writer<'a, 'g> {
    g: &'g Graph,
    b: &'a Builder,
    survey: Survey<'a>,
    held: FxHashMap<Value, Held<'g>>,
    /// The values that sizes are made of, from where the survey says that they are at hand.
    sizes: FxHashMap<Value, Wire<'g>>,
    /// By a loop's parameter whose writes are put off, the tensor from before the loop.
    originals: FxHashMap<Value, Wire<'g>>,
    /// How many random draws have been written.
    draws: u32,
}

impl<'g> Writer<'_, 'g> {
    fn block(&mut self, block: &Block) -> Vec<Held<'g>> {
        for instr in &block.instrs {
            let results = self.instr(instr);
            instr.outs.iter().zip(results).for_each(|(&out, held)| self.bind(out, held));
        }
        block.results.iter().map(|&result| self.held(result)).collect()
    }

    fn bind(&mut self, value: Value, held: Held<'g>) {
        if let Held::Tensor(tensor) = held {
            let dims = self.b.dims(value);
            self.g.describe(tensor, dims.iter().map(Dim::constant).collect(), self.b.label(value));
            self.sizes.entry(value).or_insert(tensor);
            for (axis, size) in
                dims.iter().enumerate().filter_map(|(at, dim)| Some((at, dim.as_value()?)))
            {
                self.sizes.entry(size).or_insert_with(|| tensor.size(axis));
            }
        }
        self.held.insert(value, held);
    }

    fn held(&mut self, value: Value) -> Held<'g> {
        let (g, b) = (self.g, self.b);
        let constant = || {
            let tensor = match b.constant(value).expect("a value is made before it is used") {
                Constant::Single(bits) => {
                    g.constant(b.dtype(value), &vec![1; b.rank(value)], vec![*bits])
                }
                Constant::Array(array) => g.array((**array).clone()),
            };
            g.describe(tensor, Vec::new(), b.label(value));
            Held::Tensor(tensor)
        };
        self.held.entry(value).or_insert_with(constant).clone()
    }

    fn wire(&mut self, value: Value) -> Wire<'g> {
        self.held(value).tensor()
    }

    fn wires(&mut self, values: &[Value]) -> Vec<Wire<'g>> {
        values.iter().map(|&value| self.wire(value)).collect()
    }

    fn sizes(&self, dims: &[Dim]) -> Vec<Wire<'g>> {
        dims.iter().map(|dim| self.size(dim)).collect()
    }

    /// A size that is at hand.
    fn size(&self, dim: &Dim) -> Wire<'g> {
        let Dim::Sum(terms) = dim else {
            return self.g.int(dim.constant().expect("an unknown size is not at hand"));
        };
        let factor = |atom: &Atom| match atom {
            Atom::Value { value, .. } => self.sizes[value],
            Atom::Broadcast(sizes) => {
                let each = sizes.iter().map(|size| self.size(size));
                each.reduce(|common, size| common.unless(common.eq(1), size)).expect("two sizes")
            }
            Atom::Max(a, b) => self.size(a).max(self.size(b)),
            Atom::Min(a, b) => self.size(a).min(self.size(b)),
            Atom::Div(a, n) => {
                elementwise::binary(BinaryOp::FloorDiv, self.size(a), self.g.int(*n))
            }
        };
        terms.iter().fold(self.g.int(0), |sum, (atoms, n)| {
            sum + atoms.iter().fold(self.g.int(*n), |term, atom| term * factor(atom))
        })
    }
}
