//! A model's inputs and outputs: their names, and the names and values of their sizes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Held, Writer};
use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Dim, Value};
use crate::onnx::Declared;
use crate::onnx::graph::{Kind, Wire};
use crate::onnx::proto::Dimension;

pub(crate) struct Ports {
    pub name: String,
    pub inputs: Vec<(String, Value)>,
    /// The sizes among the parameters. The name of one that no annotation names starts with `#`.
    pub symbols: Vec<(String, Value)>,
    /// One for each result of the graph.
    pub outputs: Vec<String>,
}

impl Ports {
    /// The inputs and then the outputs. No two values of a model may share a name.
    pub(super) fn declare(&self, b: &Builder, results: &[Value]) -> Vec<Declared> {
        let mut taken: FxHashSet<_> = self.symbols.iter().map(|(name, _)| name.clone()).collect();
        let mut names = FxHashMap::default();
        for (name, symbol) in self.symbols.iter().filter(|(name, _)| !name.starts_with('#')) {
            names.insert(*symbol, name.clone());
        }
        for (name, input) in &self.inputs {
            for (axis, dim) in b.dims(*input).iter().enumerate() {
                dim.as_value().inspect(|&symbol| {
                    names
                        .entry(symbol)
                        .or_insert_with(|| unique(format!("{name}_{axis}"), "_", &mut taken));
                });
            }
        }
        let dimension = |dim: &Dim| Dimension {
            dim_value: dim.constant(),
            dim_param: dim
                .spelled(&|size| names.get(&size).cloned())
                .filter(|_| dim.constant().is_none()),
        };

        let inputs = self.inputs.iter().map(|(name, input)| (name, *input));
        let ports = Vec::from_iter(inputs.chain(self.outputs.iter().zip(results.iter().copied())));
        let mut taken = ports.iter().map(|(name, _)| (*name).clone()).collect();
        // To ONNX, an empty name means no value.
        let (nameless, mut seen) = (String::new(), FxHashSet::default());
        seen.insert(&nameless);
        let declared = |(name, value)| Declared {
            name: if seen.insert(name) {
                String::clone(name)
            } else {
                unique(String::clone(name), "_out", &mut taken)
            },
            dims: b.dims(value).iter().map(dimension).collect(),
        };
        ports.into_iter().map(declared).collect()
    }
}

fn unique(mut name: String, suffix: &str, taken: &mut FxHashSet<String>) -> String {
    while !taken.insert(name.clone()) {
        name += suffix;
    }
    name
}

impl<'g> Writer<'_, 'g> {
    /// Makes the inputs, and reads the symbols off their shapes.
    pub(super) fn enter(&mut self, ports: &Ports) -> Result<(), Diagnostic> {
        // By symbol, the axes whose sizes mention it.
        let (b, mut axes) = (self.b, FxHashMap::<_, Vec<_>>::default());
        for (_, input) in &ports.inputs {
            let tensor = self.g.input(Kind::new(b.dtype(*input), b.rank(*input)));
            self.bind(*input, Held::Tensor(tensor));
            for axis in b.dims(*input).iter().zip(tensor.sizes()) {
                axis.0
                    .values()
                    .into_iter()
                    .for_each(|symbol| axes.entry(symbol).or_default().push(axis));
            }
        }
        let mut open: Vec<_> = ports.symbols.iter().map(|&(_, symbol)| symbol).collect();
        loop {
            let before = open.len();
            open.retain(|&symbol| {
                let size = axes
                    .get(&symbol)
                    .into_iter()
                    .flatten()
                    .find_map(|axis| self.solve(symbol, axis));
                self.sizes.extend(size.map(|size| (symbol, size)));
                size.is_none()
            });
            if open.len() == before {
                break;
            }
        }
        for (name, symbol) in &ports.symbols {
            let Some(&size) = self.sizes.get(symbol) else {
                let message = format!("cannot export: the inputs' shapes do not settle `{name}`");
                return Err(Diagnostic::error(message).help("give each axis a name of its own"));
            };
            self.held.insert(*symbol, Held::Tensor(size));
        }
        // A runtime does not hold dimensions to their names.
        for (name, input) in &ports.inputs {
            let sizes = self.wire(*input).sizes();
            for (axis, (dim, size)) in b.dims(*input).iter().zip(sizes).enumerate() {
                if *dim != Dim::Unknown && self.size(dim) != size {
                    let message = format!("axis {axis} of `{name}` does not have its stated size");
                    self.g.check(size.eq(self.size(dim)), &message);
                }
            }
        }
        Ok(())
    }

    /// The value of `symbol`, if `dim` is linear in it and has no other unknown.
    fn solve(&self, symbol: Value, &(dim, size): &(&Dim, Wire<'g>)) -> Option<Wire<'g>> {
        let at = |n| dim.evaluated(&|value| (value == symbol).then_some(Dim::Const(n)));
        let (offset, slope) = (at(0), at(1).minus(&at(0)));
        let is_known = |dim: &Dim| dim.all_values(&|value| self.sizes.contains_key(&value));
        let is_linear = offset.plus(&slope.times(&self.b.dim_of(symbol))) == *dim;
        (is_linear && slope != Dim::ZERO && is_known(&offset) && is_known(&slope)).then(|| {
            let slope = self.size(&slope);
            (size - self.size(&offset)) / (slope + slope.eq(0).cast(slope.dtype()))
        })
    }
}
