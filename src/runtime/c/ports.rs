//! What the function takes, gives and keeps, and what C calls each.

use super::Entry;
use super::size::Size;
use crate::diagnostic::Diagnostic;
use crate::ir::{Dim, Optimized, Value};
use crate::kernels::DType;
use crate::loops::c::{CType, Names};

/// A context that a call makes for itself is on the stack, and so may have only so many bytes of globals.
const MAX_LOCAL_BYTES: usize = 16 << 10;

pub(super) struct Ports {
    /// That of the function.
    pub name: String,
    /// Each symbol that is a parameter, and its identifier.
    pub dimensions: Vec<(String, String)>,
    pub inputs: Vec<Port>,
    pub results: Vec<Port>,
    pub globals: Vec<Port>,
    /// The first call gives some globals their values.
    pub has_first_values: bool,
    pub needs_context: bool,
    /// Those that the function's body cannot have.
    pub names: Names,
}

pub(super) struct Port {
    /// As `netc run` has it.
    pub name: String,
    pub identifier: String,
    pub dtype: DType,
    pub rank: usize,
    /// `None` if only a run can tell. The context then has the elements and the shape.
    pub shape: Option<Vec<Size>>,
    pub is_list: bool,
    /// A global that has no first value.
    pub is_supplied: bool,
}

impl Port {
    fn new(
        entry: &Entry,
        (name, value): (&str, Value),
        identifier: String,
        shape: Option<Vec<Size>>,
    ) -> Self {
        let (dtype, rank, is_list) =
            (entry.b.dtype(value), entry.b.rank(value), entry.b.is_list(value));
        Self { name: name.into(), identifier, dtype, rank, shape, is_list, is_supplied: false }
    }

    /// Whether C has it as a number, and not as an array.
    pub fn is_scalar(&self) -> bool {
        self.rank == 0 && !self.dtype.is_complex() && !self.is_list
    }

    /// How many numbers it has, if that is a constant. A complex element is two.
    pub fn numbers(&self) -> Option<usize> {
        let sizes = self.shape.as_ref()?.iter().map(|size| size.code.parse::<usize>().ok());
        sizes
            .product::<Option<usize>>()
            .map(|count| count * (1 + usize::from(self.dtype.is_complex())))
    }
}

impl Ports {
    /// `bodies` are those of the entries.
    pub fn new(name: String, entries: &[Entry], bodies: &[Optimized]) -> Result<Self, Diagnostic> {
        let (first, last, mut names) = (&entries[0], &entries[entries.len() - 1], Names::default());
        names.reserve("context");
        names.reserve(&name);
        names.reserve(format!("{name}_context"));
        // The author's own names come first, so that none of them gets a number.
        let identifiers = Vec::from_iter(first.inputs.iter().map(|input| names.fresh(&input.0)));
        let is_dimension = |(_, symbol): &&(String, Value)| {
            let dims = first.globals.iter().flat_map(|global| first.b.dims(global.1));
            dims.into_iter().all(|dim| dim.as_value() != Some(*symbol))
        };
        let dimensions = first.symbols.iter().filter(is_dimension);
        let dimensions =
            dimensions.map(|(symbol, _)| (symbol.clone(), names.fresh(symbol))).collect();
        let (inputs, results, globals) = Default::default();
        let has_first_values = entries.len() > 1;
        let mut ports = Self {
            name,
            dimensions,
            inputs,
            results,
            globals,
            has_first_values,
            needs_context: false,
            names,
        };

        for ((name, value), identifier) in first.inputs.iter().zip(identifiers) {
            let shape = ports.shape(first, *value).expect("its sizes are made of symbols");
            ports.inputs.push(Port::new(first, (name, *value), identifier, Some(shape)));
        }
        let mut members = Names::default();
        for (at, name) in first.results.iter().enumerate() {
            let (value, later) = (bodies[0].results[at], bodies[bodies.len() - 1].results.get(at));
            let kind =
                |entry: &Entry, it| (entry.b.dtype(it), entry.b.rank(it), entry.b.is_list(it));
            let Some(&later) = later.filter(|&&it| {
                last.results == first.results && kind(last, it) == kind(first, value)
            }) else {
                let error = Diagnostic::error(format!("cannot write the result `{name}` in C"));
                return Err(error.note("the first run, which sets the globals, gives it another type than later runs do"));
            };
            let shape = ports
                .shape(first, value)
                .filter(|it| ports.shape(last, later).as_ref() == Some(it));
            let identifier = match shape {
                None => members.fresh(name),
                Some(_) if ports.inputs.iter().any(|input| input.name == *name) => {
                    ports.names.fresh(&format!("{name}_out"))
                }
                Some(_) => ports.names.fresh(name),
            };
            ports.results.push(Port::new(first, (name, value), identifier, shape));
        }
        let mut members = Names::default();
        for (name, value) in &last.globals {
            let is_supplied = first.globals.iter().any(|global| global.0 == *name);
            let port =
                Port::new(last, (name, *value), members.fresh(name), ports.shape(last, *value));
            ports.globals.push(Port { is_supplied, ..port });
        }
        let bytes =
            ports.globals.iter().filter_map(|it| Some(it.numbers()? * it.dtype.part().size()));
        ports.needs_context = bytes.sum::<usize>() > MAX_LOCAL_BYTES
            || ports.globals.iter().any(|global| global.is_supplied)
            || ports.results.iter().any(|result| result.shape.is_none());
        Ok(ports)
    }

    /// The identifier of a dimension or of an input.
    pub fn parameter(&self, entry: &Entry, value: Value) -> Option<String> {
        let symbol = entry.symbols.iter().find(|symbol| symbol.1 == value);
        let dimension =
            symbol.and_then(|symbol| self.dimensions.iter().find(|it| it.0 == symbol.0));
        let input = entry.inputs.iter().zip(&self.inputs).find(|(input, _)| input.1 == value);
        dimension.map(|it| it.1.clone()).or(input.map(|(_, port)| port.identifier.clone()))
    }

    pub fn size(&self, entry: &Entry, dim: &Dim) -> Option<Size> {
        Size::of(dim, &|value| self.parameter(entry, value))
    }

    fn shape(&self, entry: &Entry, value: Value) -> Option<Vec<Size>> {
        let sizes = entry.b.dims(value).iter().map(|dim| self.size(entry, dim));
        sizes.collect::<Option<_>>().filter(|_| !entry.b.is_list(value))
    }

    /// Each parameter's identifier and declarator.
    pub fn parameters(&self) -> Vec<(&str, String)> {
        let dimensions = self.dimensions.iter().map(|(_, name)| (&**name, CType::INT));
        let inputs = self.inputs.iter().map(|it| {
            (
                &*it.identifier,
                if it.is_scalar() { CType::Number(it.dtype) } else { CType::Constants(it.dtype) },
            )
        });
        let results = self.results.iter().filter(|it| it.shape.is_some());
        let all = dimensions
            .chain(inputs)
            .chain(results.map(|it| (&*it.identifier, CType::Elements(it.dtype))));
        let context = ("context", format!("{}_context *context", self.name));
        all.map(|(name, ty)| (name, ty.variable(name))).chain([context]).collect()
    }

    /// That of the function, or of one that takes the same.
    pub fn prototype(&self, name: &str) -> String {
        let declarators = Vec::from_iter(self.parameters().into_iter().map(|it| it.1));
        format!("int {name}({})", declarators.join(", "))
    }

    /// Puts the function's name into text of netc's own.
    pub fn named(&self, text: &str) -> String {
        text.replace("$model", &self.name).replace("$MODEL", &self.name.to_ascii_uppercase())
    }
}
