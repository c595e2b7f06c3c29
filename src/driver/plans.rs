//! Choosing, making and keeping the plan for each set of input types.
//!
//! The first plan for some dtypes and ranks fixes every size. Sizes that then turn out to vary stay
//! symbols, so that further batch sizes cost no new plan.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::inputs::{self, Bound, Given, Known};
use super::interface::Interface;
use super::results::Layout;
use super::typed::{OPAQUE, Refusal, Typed};
use crate::diagnostic::Diagnostic;
use crate::frontend::specialize::Mode;
use crate::ir::Limits;
use crate::ir::transform::Thrift;
use crate::kernels::Stop;
use crate::net::signature::Size;
use crate::ops::value::NumType;
use crate::runtime::{Plan, Way};

/// The most plans that a program keeps, and the most families whose sizes it remembers.
pub(crate) const MAX_KEPT: usize = 1024;
/// A new plan shares the constants of so many of the latest.
const MAX_CONSULTED: usize = 64;
/// Sizes up to the first are fixed, so that their loops are written out. Once a family has had many
/// plans only those up to the second are, which broadcast.
const MAX_FIXED_SIZE: [i64; 2] = [8, 1];
const MANY_PLANS: usize = 12;

/// A plan, with what a session needs to feed it and to name its results.
pub(crate) struct Compiled {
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

type Manner = (Way, Thrift);
type Symbols = IndexMap<String, i64>;
/// Each input's name, and unless it is a constant its dtype and what is of interest of its shape.
type Key<T> = Vec<(String, Option<(NumType, T)>)>;

/// No lock is held while a plan is made, so a session waits only for the one that it needs itself.
#[derive(Default)]
pub(crate) struct Plans {
    shelf: Mutex<Shelf>,
    /// Told when a plan has been made or given up.
    settled: Condvar,
}

#[derive(Default)]
struct Shelf {
    /// The most recently used first.
    kept: VecDeque<(Domain, Arc<Compiled>)>,
    /// Those of the plans that sessions are making.
    promised: Vec<Domain>,
    families: VecDeque<Family>,
}

/// The inputs that a plan is for.
#[derive(Clone, PartialEq)]
struct Domain {
    manner: Manner,
    types: Key<Vec<Size>>,
    /// The value of each symbol, if the plan depends on it.
    fixed: Vec<Option<i64>>,
    /// The other symbols are above this.
    floor: i64,
}

impl Domain {
    fn new(
        manner: Manner,
        types: &Key<Vec<Size>>,
        symbols: &Symbols,
        (fixed, floor): (&Symbols, i64),
    ) -> Self {
        let fixed = symbols.keys().map(|name| fixed.get(name).copied()).collect();
        Self { manner, types: types.clone(), fixed, floor }
    }

    fn has(&self, manner: Manner, types: &Key<Vec<Size>>, symbols: &Symbols) -> bool {
        let agrees =
            |(fixed, &value): (&Option<i64>, _)| fixed.map_or(value > self.floor, |it| it == value);
        self.fixed.iter().zip(symbols.values()).all(agrees)
            && self.manner == manner
            && self.types == *types
    }
}

/// Holds back the sessions that need a plan while it is made. A failure may be due to the limits of
/// its maker, so they then try for themselves.
struct Promise<'p>(&'p Plans, Domain);

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        self.0.shelf().promised.retain(|domain| *domain != self.1);
        self.0.settled.notify_all();
    }
}

/// How a plan is to run, and those whose constants it may share.
#[derive(Clone, Copy)]
struct Planning<'p> {
    way: Way,
    earlier: &'p [Arc<Plan>],
}

/// The inputs that have the same dtypes and ranks.
struct Family {
    ranks: Key<usize>,
    /// The size of each axis, if it has always been the same.
    steady: Vec<Option<usize>>,
    plans: usize,
}

impl Plans {
    /// The plan for `bound`, and the values of its symbols.
    pub fn get(
        &self,
        interface: &Interface,
        bound: &[Bound],
        way: Way,
        limits: &Limits,
    ) -> Result<(Arc<Compiled>, Vec<i64>), Vec<Diagnostic>> {
        let dimensions = inputs::solve(interface, bound)?;
        let (given, symbols) = inputs::symbolic_types(interface, bound, &dimensions);
        let (types, manner) = (key(&given, <[Size]>::to_vec), (way, limits.thrift));
        let with_sizes = |compiled: Arc<Compiled>| {
            let sizes = compiled.symbols.iter().map(|name| symbols[name]).collect();
            Ok((compiled, sizes))
        };
        let mut shelf = self.shelf();
        loop {
            if let Some(compiled) = shelf.find(manner, &types, &symbols) {
                return with_sizes(compiled);
            }
            limits.stop.heed().map_err(|fault| vec![Diagnostic::caused(&fault.into_cause())])?;
            if !shelf.promised.iter().any(|domain| domain.has(manner, &types, &symbols)) {
                break;
            }
            let woken = self.settled.wait_timeout(shelf, Stop::POLL);
            shelf = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        let (mut fixed, floor) = shelf.steady_symbols(bound, &given, &symbols);
        let domain = Domain::new(manner, &types, &symbols, (&fixed, floor));
        shelf.promised.push(domain.clone());
        let earlier =
            Vec::from_iter(shelf.kept.iter().take(MAX_CONSULTED).map(|(_, it)| it.plan.clone()));
        drop(shelf);
        let planning = Planning { way, earlier: &earlier };
        let _promise = Promise(self, domain);

        let compiled = match compile_symbolic(interface, &given, &fixed, planning, limits)? {
            Some(compiled) => compiled,
            None => {
                fixed = symbols.clone();
                let typed =
                    Typed::within(limits, interface, &inputs::exact_types(bound), Mode::Run)?;
                compile(typed, &fixed, planning)?
            }
        };
        with_sizes(self.keep(Domain::new(manner, &types, &symbols, (&fixed, floor)), compiled))
    }

    fn keep(&self, domain: Domain, compiled: Compiled) -> Arc<Compiled> {
        let (compiled, mut shelf) = (Arc::new(compiled), self.shelf());
        shelf.kept.push_front((domain, compiled.clone()));
        let oldest = (shelf.kept.len() > MAX_KEPT).then(|| shelf.kept.pop_back());
        // Freeing a plan is slow too.
        drop((shelf, oldest));
        compiled
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.shelf.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelf {
    fn find(
        &mut self,
        manner: Manner,
        types: &Key<Vec<Size>>,
        symbols: &Symbols,
    ) -> Option<Arc<Compiled>> {
        let at = self.kept.iter().position(|(domain, _)| domain.has(manner, types, symbols))?;
        let kept = self.kept.remove(at)?;
        self.kept.push_front(kept);
        Some(self.kept[0].1.clone())
    }

    /// Notes the sizes of `bound`, and gives the symbols that a new plan should fix, and what the others are above.
    fn steady_symbols(
        &mut self,
        bound: &[Bound],
        given: &[Given],
        symbols: &Symbols,
    ) -> (Symbols, i64) {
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
        let mut family = known.unwrap_or_else(|| Family {
            ranks,
            steady: sizes().map(Some).collect(),
            plans: 0,
        });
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
        let floor = MAX_FIXED_SIZE[usize::from(family.plans >= MANY_PLANS)];
        fixed.retain(|name, value| *value <= floor || is_steady(name));
        family.plans += 1;
        self.families.push_front(family);
        self.families.truncate(MAX_KEPT);
        (fixed, floor)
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
    planning: Planning,
    limits: &Limits,
) -> Result<Option<Compiled>, Refusal> {
    let mut given = given.to_vec();
    if !interface.signature.checked {
        let replace = |name: &str| {
            Some(fixed.get(name).map_or_else(|| Size::Name(name.into()), |&it| Size::Const(it)))
        };
        for input in &mut given {
            if let Known::Type(_, sizes) = &mut input.known {
                let replaced = sizes.iter().map(|size| inputs::substitute(size, &replace));
                let Some(replaced) = replaced.collect() else { return Ok(None) };
                *sizes = replaced;
            }
        }
    }
    let compiled = Typed::within(limits, interface, &given, Mode::Run).and_then(|typed| {
        let is_sound = typed.reports.is_empty()
            && !typed.needs_sizes
            && !typed.symbols.iter().any(|(name, _)| name.starts_with(OPAQUE));
        (is_sound || typed.symbols.is_empty()).then(|| compile(typed, fixed, planning)).transpose()
    });
    compiled.or_else(|refusal| if refusal.is_final { Err(refusal) } else { Ok(None) })
}

fn compile(mut typed: Typed, fixed: &Symbols, planning: Planning) -> Result<Compiled, Refusal> {
    let plan = plan(&mut typed, fixed, planning).map_err(|error| Refusal {
        reports: vec![error],
        is_final: typed.b.has_run_out() || typed.b.stop().is_requested(),
    })?;
    let Typed { results, globals, reports, symbols, .. } = typed;
    let symbols: Vec<_> = symbols.into_iter().map(|(name, _)| name).collect();
    let (plan, is_exact) = (Arc::new(plan), symbols.is_empty());
    Ok(Compiled { plan, results, globals, reports, is_exact, symbols })
}

fn plan(typed: &mut Typed, fixed: &Symbols, planning: Planning) -> Result<Plan, Diagnostic> {
    let body = typed.optimize(&|name| fixed.get(name).copied(), planning.way != Way::Plain)?;
    Plan::new(&mut typed.b, body, planning.way, planning.earlier.iter().map(|plan| &**plan))
        .map_err(|problem| typed.report(&problem))
}
