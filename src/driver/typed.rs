//! From a net and the types of its inputs to typed SSA with named inputs and results.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::fields::Nested;
use super::inputs::{Given, Known};
use super::interface::Interface;
use super::marker;
use super::results::Layout;
use crate::diagnostic::{Diagnostic, Error, SourceMap};
use crate::frontend::specialize::{Mode, Output, Write, specialize};
use crate::ir::optimize;
use crate::ir::{Block, Builder, Dim, Limits, Optimized, Problem, Stage, TensorType, Type, Value};
use crate::kernels::DType;
use crate::net::signature::Size;
use crate::ops::Dimensions;
use crate::ops::value::{Num, NumType, Val};

pub(crate) struct Typed {
    pub b: Builder,
    /// Its params are `inputs` and then `symbols`. Its results are those that `results` and then
    /// `globals` lay out.
    pub body: Block,
    pub inputs: Vec<(String, Value)>,
    pub symbols: Vec<(String, Value)>,
    pub results: Layout,
    pub globals: Layout,
    /// The first value of each port, and the last of each result, as they were before flattening.
    pub arguments: Vec<Val>,
    pub returned: Vec<Val>,
    /// The last value of each global that `globals` lays out.
    pub state: Vec<Val>,
    pub sources: Arc<SourceMap>,
    pub reports: Vec<Diagnostic>,
    pub needs_sizes: bool,
    pub writes: Vec<Write>,
}

/// The limit that a net is past.
pub(crate) struct Refusal {
    pub reports: Vec<Diagnostic>,
    /// It is one of steps, time or memory, and so too costly to meet again with other sizes.
    pub is_final: bool,
}

impl From<Refusal> for Vec<Diagnostic> {
    fn from(refusal: Refusal) -> Self {
        refusal.reports
    }
}

impl Typed {
    /// Fails only past a limit. Other problems are in `reports`.
    pub fn new(
        interface: &Interface,
        given: &[Given],
        mode: Mode,
    ) -> Result<Self, Vec<Diagnostic>> {
        Ok(Self::build(Params::default(), interface, given, mode)?)
    }

    /// As [`Typed::new`], for a run with `limits`, which the passes that follow heed too.
    pub fn within(
        limits: &Limits,
        interface: &Interface,
        given: &[Given],
        mode: Mode,
    ) -> Result<Self, Refusal> {
        let mut params = Params::default();
        params.b.set_limits(limits);
        Self::build(params, interface, given, mode)
    }

    /// For a graph that will be written out, whose values remember the author's names.
    pub fn labelled(interface: &Interface, given: &[Given]) -> Result<Self, Error> {
        Self::for_export(Params::default(), interface, given, true)
    }

    /// The same, for another runtime than netc's.
    pub fn portable(interface: &Interface, given: &[Given]) -> Result<Self, Error> {
        Self::for_export(Params::default(), interface, given, false)
    }

    /// The same, for one that keeps globals as a session does.
    pub fn standalone(interface: &Interface, given: &[Given]) -> Result<Self, Error> {
        Self::for_export(Params { keeps_state: true, ..Params::default() }, interface, given, false)
    }

    fn for_export(
        mut params: Params,
        interface: &Interface,
        given: &[Given],
        has_kernels: bool,
    ) -> Result<Self, Error> {
        params.b.keep_labels();
        params.b.has_kernels = has_kernels;
        Self::build(params, interface, given, Mode::Run).map_err(|it| interface.error(it.into()))
    }

    /// A check that notes what each operator writes.
    pub fn watched(interface: &Interface, given: &[Given]) -> Result<Self, Vec<Diagnostic>> {
        let mut params = Params::default();
        params.b.keep_labels();
        Ok(Self::build(params, interface, given, Mode::Check)?)
    }

    fn build(
        mut params: Params,
        interface: &Interface,
        given: &[Given],
        mode: Mode,
    ) -> Result<Self, Refusal> {
        let mut leaves: Vec<Vec<_>> = interface.ports().map(|_| Vec::new()).collect();
        for input in given {
            let path = &input.name[interface.port(input.port).name.len()..];
            leaves[input.port].push((path, params.add(input)));
        }
        let arguments: Vec<Val> = leaves
            .into_iter()
            .enumerate()
            .map(|(port, leaves)| match leaves.len() {
                0 => Val::Unset,
                _ => assemble(Nested::new(leaves), interface.is_global(port)),
            })
            .collect();
        let set = interface.ports().zip(&arguments).filter(|(_, val)| !matches!(val, Val::Unset));
        let blobs = set.map(|(port, val)| (port.blob.clone(), val.clone())).collect();

        // A constant that the net leaves alone stays a constant, and no session keeps it.
        let signature = &interface.signature;
        let constants = given.iter().filter(|it| matches!(it.known, Known::Value(..)));
        let constant: FxHashSet<usize> = constants.map(|it| it.port).collect();
        let kept = signature.globals.iter().zip(signature.params.len()..);
        let kept: Vec<_> = kept
            .filter(|&(port, at)| interface.written.contains(&port.blob) || !constant.contains(&at))
            .collect();
        // A net that is written out has one type and one rank for each global.
        let keeps_state = params.keeps_state || !params.b.keeps_labels();
        let wanted = signature
            .results
            .iter()
            .map(|port| (port, !port.optional))
            .chain(kept.iter().map(|&(port, _)| (port, false)));
        let wanted: Vec<_> = wanted
            .map(|(port, required)| Output {
                blob: port.blob.clone(),
                name: port.name.clone(),
                required,
                stays_weak: !required && keeps_state,
            })
            .collect();

        let Params { mut b, inputs, symbols, .. } = params;
        b.host_code.clone_from(&interface.host_code);
        let specialized = specialize(&mut b, &interface.net, blobs, &wanted, mode);
        if specialized.fatal {
            return Err(Refusal { reports: specialized.reports, is_final: b.has_run_out() });
        }
        let (mut body, mut returned) = (specialized.body, specialized.outputs);
        body.params = inputs.iter().chain(&symbols).map(|(_, value)| *value).collect();
        let state = returned.split_off(signature.results.len());
        let results = Layout::of_results(signature, &returned, &mut body.results);
        let values = state.iter().flat_map(Val::values).filter(|_| keeps_state);
        let axes = values.filter_map(|value| Some((value, b.splats.get(&value)?.axes)));
        let mut globals = Layout::of_globals(
            kept.iter().map(|(port, _)| &*port.name).zip(&state),
            axes.collect(),
            &mut body.results,
        );
        if specialized.reports.is_empty() && mode == Mode::Run {
            Stage::Specialized.debug_verify(&b, &body, "specialising");
        }
        let (mut reports, needs_sizes) = (specialized.reports, specialized.needs_sizes);
        for ((port, _), val) in kept.iter().zip(&state) {
            if let Some(error) =
                marker::refusal(&port.name, val).filter(|_| interface.free.contains(&port.blob))
            {
                globals.is_broken = true;
                reports.push(error);
            }
        }
        Ok(Self {
            b,
            body,
            inputs,
            symbols,
            results,
            globals,
            arguments,
            returned,
            state,
            sources: interface.net.sources().clone(),
            reports,
            needs_sizes,
            writes: specialized.writes,
        })
    }

    /// Takes the body and optimises it, with the symbols to which `fixed` gives a value as constants. Without
    /// `fully`, it only removes what no plan can run.
    pub fn optimize(
        &mut self,
        fixed: &dyn Fn(&str) -> Option<i64>,
        fully: bool,
    ) -> Result<Optimized, Diagnostic> {
        let known: Vec<_> = self
            .symbols
            .iter()
            .filter_map(|(name, symbol)| Some((*symbol, self.b.int(fixed(name)?))))
            .collect();
        let pass = if fully { optimize::optimize } else { optimize::plain };
        self.b.reset_work();
        let body = std::mem::take(&mut self.body);
        pass(&mut self.b, &body, &known).map_err(|problem| self.report(&problem))
    }

    /// Whether what it reports is only on paths that a run may not take.
    pub fn is_usable(&self) -> bool {
        let is_broken = self.returned.iter().chain(&self.state).any(|val| val.any(&Val::is_opaque));
        self.reports.is_empty() || !(is_broken || self.needs_sizes)
    }

    /// A problem that a pass over the body met.
    pub fn report(&self, problem: &Problem) -> Diagnostic {
        let error = problem.help.iter().fold(problem.diagnostic(), Diagnostic::help);
        self.b.site(problem.site.unwrap_or(self.b.site)).locate(error)
    }
}

#[derive(Default)]
pub(crate) struct Params {
    pub b: Builder,
    inputs: Vec<(String, Value)>,
    symbols: Vec<(String, Value)>,
    dimensions: Dimensions,
    keeps_state: bool,
}

impl Params {
    /// Starts with the symbols called `names`, which so are the same values in each such graph.
    pub fn with_symbols(names: &[String]) -> Self {
        let mut params = Self::default();
        names.iter().for_each(|name| _ = params.symbol(name));
        params
    }

    pub fn into_symbols(self) -> Vec<String> {
        self.symbols.into_iter().map(|(name, _)| name).collect()
    }

    pub fn add(&mut self, Given { name, known, .. }: &Given) -> Val {
        match known {
            &Known::Value(ref array, strength) => {
                Num { value: self.b.array(array.clone()), strength }.into_val(&self.b)
            }
            Known::Nothing => Val::Unknown,
            &Known::Type(NumType { dtype, strength }, ref sizes) => {
                let of = TensorType::new(dtype, sizes.iter().map(|size| self.dim(size)));
                let value = self.b.input(Type::Tensor(of));
                self.inputs.push((name.clone(), value));
                // A weak sample may be declared at 32 bits, which the specialiser widens.
                let number = Num { value, strength };
                if dtype == DType::Bool { number.into_val(&self.b) } else { number.into() }
            }
        }
    }

    /// A size that is no polynomial is a symbol of its own, named as it is spelled.
    fn dim(&mut self, size: &Size) -> Dim {
        for name in size.names() {
            self.symbol(name);
        }
        let dim = self.dimensions.evaluate(size).filter(|dim| *dim != Dim::Unknown);
        dim.unwrap_or_else(|| self.symbol(&format!("{OPAQUE}{size}")))
    }

    fn symbol(&mut self, name: &str) -> Dim {
        if !self.dimensions.0.contains_key(name) {
            let symbol = self.b.symbol(Some(name).filter(|name| !name.starts_with('#')));
            self.dimensions.0.insert(name.into(), self.b.dim_of(symbol));
            self.symbols.push((name.into(), symbol));
        }
        self.dimensions.0[name].clone()
    }
}

/// Starts the name of the symbol for a size such as `N // M`.
pub(super) const OPAQUE: &str = "#=";

/// A global's numbered fields are a list again, and its markers what they stand for.
pub(super) fn assemble(nested: Nested<Val>, is_global: bool) -> Val {
    let mut fields = match nested {
        Nested::Leaf(val) => return val,
        Nested::Fields(fields) => fields,
    };
    let is_tuple = is_global && fields.first().is_some_and(|(name, _)| *name == marker::TUPLE);
    fields.drain(..usize::from(is_tuple));
    let is_list = fields.iter().enumerate().all(|(at, (name, _))| name.parse() == Ok(at));
    let marker = fields.first().map(|(name, _)| *name).filter(|_| is_global && fields.len() == 1);
    let fields = fields.into_iter().map(|(name, field)| (name.into(), assemble(field, is_global)));
    match marker.and_then(marker::meaning) {
        Some(val) => val,
        _ if is_tuple => Val::Tuple(fields.map(|(_, item)| item).collect()),
        _ if is_global && is_list => Val::List(fields.map(|(_, item)| item).collect()),
        _ => Val::Module(Rc::new(fields.collect())),
    }
}
