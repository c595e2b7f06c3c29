//! Choosing, making and keeping the plan for each set of input types.
//!
//! The first plan for some dtypes and ranks fixes every size. Sizes that then turn out to vary stay
//! symbols, so that further batch sizes cost no new plan.

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::inputs::{self, Bound, Given, Known};
use super::interface::Interface;
use super::results::Layout;
use super::typed::{OPAQUE, Typed};
use crate::diagnostic::Diagnostic;
use crate::kernels::DType;
use crate::net::signature::Size;
use crate::runtime::{Plan, fusion};
use crate::specialize::Mode;

/// The most plans that a program keeps, and the most families whose sizes it remembers.
const MAX_KEPT: usize = 64;
/// Sizes up to this are always fixed: they pick the kernels, and there are few of them.
const MAX_FIXED_SIZE: i64 = 8;

/// A plan, with what a session needs to feed it and to name its results.
pub(super) struct Compiled {
    pub plan: Arc<Plan>,
    pub results: Layout,
    pub globals: Layout,
    /// What specialising reported. A run that comes to the place fails there.
    pub reports: Vec<Diagnostic>,
    /// It was specialised for exact sizes, so no richer reports can be had.
    pub is_exact: bool,
    /// The symbols that follow the tensors among the plan's inputs.
    symbols: Vec<String>,
}

type Symbols = IndexMap<String, i64>;
/// Each input's name, and unless it is a constant its dtype and what is of interest of its shape.
type Key<T> = Vec<(String, Option<(DType, T)>)>;

#[derive(Default)]
pub(super) struct Plans {
    /// The most recently used first.
    kept: VecDeque<Kept>,
    families: VecDeque<Family>,
}

struct Kept {
    types: Key<Vec<Size>>,
    /// The value of each symbol, if the plan depends on it.
    fixed: Vec<Option<i64>>,
    compiled: Arc<Compiled>,
}

/// The inputs that have the same dtypes and ranks.
struct Family {
    ranks: Key<usize>,
    /// The size of each axis, if it has always been the same.
    steady: Vec<Option<usize>>,
}

impl Plans {
    /// The plan for `bound`, and the values of its symbols.
    pub fn get(
        &mut self,
        interface: &Interface,
        bound: &[Bound],
        optimize: bool,
    ) -> Result<(Arc<Compiled>, Vec<i64>), Vec<Diagnostic>> {
        let dimensions = inputs::solve(interface, bound)?;
        let (given, symbols) = inputs::symbolic_types(interface, bound, &dimensions);
        let types = key(&given, <[Size]>::to_vec);
        let fits = |kept: &Kept| {
            let agrees = |(fixed, &value): (&Option<i64>, _)| {
                fixed.map_or(value > MAX_FIXED_SIZE, |it| it == value)
            };
            kept.fixed.iter().zip(symbols.values()).all(agrees) && kept.types == types
        };
        let kept = match self.kept.iter().position(fits).and_then(|at| self.kept.remove(at)) {
            Some(kept) => kept,
            None => {
                let mut fixed = self.steady_symbols(bound, &given, &symbols);
                let compiled = compile_symbolic(interface, &given, &fixed, optimize);
                let mut compiled = compiled.map(Ok).unwrap_or_else(|| {
                    fixed = symbols.clone();
                    let typed = Typed::new(interface, &inputs::exact_types(bound), Mode::Run)?;
                    compile(typed, &fixed, optimize).map_err(|error| vec![error])
                })?;
                let plan = Arc::get_mut(&mut compiled.plan).expect("the plan is new");
                plan.share_weights(self.kept.iter().map(|kept| &*kept.compiled.plan));
                let fixed = symbols.keys().map(|name| fixed.get(name).copied()).collect();
                Kept { types, fixed, compiled: Arc::new(compiled) }
            }
        };
        let compiled = kept.compiled.clone();
        self.kept.push_front(kept);
        self.kept.truncate(MAX_KEPT);
        let sizes = compiled.symbols.iter().map(|name| symbols[name]).collect();
        Ok((compiled, sizes))
    }

    /// Notes the sizes of `bound`, and gives the symbols that a new plan should fix.
    fn steady_symbols(&mut self, bound: &[Bound], given: &[Given], symbols: &Symbols) -> Symbols {
        let ranks = key(given, <[Size]>::len);
        let sizes = || {
            bound
                .iter()
                .filter(|input| input.value.is_none())
                .flat_map(|input| input.shape)
                .copied()
        };
        let known = self
            .families
            .iter()
            .position(|family| family.ranks == ranks)
            .and_then(|at| self.families.remove(at));
        let mut family =
            known.unwrap_or_else(|| Family { ranks, steady: sizes().map(Some).collect() });
        for (steady, size) in family.steady.iter_mut().zip(sizes()) {
            steady.take_if(|steady| *steady != size);
        }
        let (mut pinned, mut varied) = (FxHashSet::default(), FxHashSet::default());
        for (size, steady) in given.iter().flat_map(|it| it.known.sizes()).zip(&family.steady) {
            match (size, steady) {
                (Size::Name(name), Some(_)) => pinned.extend([name.as_str()]),
                (_, Some(_)) => {}
                (_, None) => varied.extend(size.names()),
            }
        }
        let is_steady = |name: &str| pinned.contains(name) || !varied.contains(name);
        let mut fixed = symbols.clone();
        fixed.retain(|name, value| *value <= MAX_FIXED_SIZE || is_steady(name));
        self.families.push_front(family);
        self.families.truncate(MAX_KEPT);
        fixed
    }
}

impl Known {
    fn sizes(&self) -> &[Size] {
        if let Self::Type(_, sizes) = self { sizes } else { &[] }
    }
}

fn key<T>(given: &[Given], shape: fn(&[Size]) -> T) -> Key<T> {
    let of = |known: &Known| {
        if let Known::Type(dtype, sizes) = known { Some((*dtype, shape(sizes))) } else { None }
    };
    given.iter().map(|input| (input.name.clone(), of(&input.known))).collect()
}

/// `None` if the net needs exact sizes, or has a problem that they would show better.
///
/// Where paths meet in a checked net, whether sizes are known to agree can change a result's shape.
/// Its sizes are therefore fixed only after specialising, so that every plan gives the same.
fn compile_symbolic(
    interface: &Interface,
    given: &[Given],
    fixed: &Symbols,
    optimize: bool,
) -> Option<Compiled> {
    let mut given = given.to_vec();
    if !interface.signature.checked {
        let replace = |name: &str| {
            Some(fixed.get(name).map_or_else(|| Size::Name(name.into()), |&it| Size::Const(it)))
        };
        for input in &mut given {
            if let Known::Type(_, sizes) = &mut input.known {
                *sizes = sizes
                    .iter()
                    .map(|size| inputs::substitute(size, &replace))
                    .collect::<Option<_>>()?;
            }
        }
    }
    let typed = Typed::new(interface, &given, Mode::Run).ok()?;
    let is_sound = typed.reports.is_empty()
        && !typed.needs_sizes
        && !typed.symbols.iter().any(|(name, _)| name.starts_with(OPAQUE));
    (is_sound || typed.symbols.is_empty()).then(|| compile(typed, fixed, optimize).ok())?
}

fn compile(mut typed: Typed, fixed: &Symbols, optimize: bool) -> Result<Compiled, Diagnostic> {
    typed.optimize(&|name| fixed.get(name).copied(), optimize)?;
    let mut body = std::mem::take(&mut typed.body);
    if optimize {
        body = fusion::tune(&mut typed.b, body).map_err(|problem| typed.report(&problem))?;
    }
    let plan = Arc::new(Plan::new(&typed.b.graph, &body, optimize));
    let Typed { results, globals, reports, symbols, .. } = typed;
    let symbols: Vec<_> = symbols.into_iter().map(|(name, _)| name).collect();
    Ok(Compiled { plan, results, globals, reports, is_exact: symbols.is_empty(), symbols })
}
