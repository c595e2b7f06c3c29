//! The versions of the function. The plain one is complete and is written to be read. The tuned ones
//! are what a session's plans would be: for any sizes, for sizes like those of the samples, and for just those.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Entry;
use super::buffer::Demand;
use super::calls::Calls;
use super::errors::Errors;
use super::outputs::Destination;
use super::ports::{Port, Ports};
use crate::diagnostic::Diagnostic;
use crate::ir::optimize::{optimize, remove_dead};
use crate::ir::{Block, Builder, Dim, Epilogue, Op, Optimized, Problem, Value};
use crate::kernels::{Array, DType, Fault};
use crate::loops::c::{self, CType, Names, Term, identifiers};
use crate::loops::optimize_for_c;
use crate::runtime::callee::Action;
use crate::runtime::lower::{Param, Standalone, lower_standalone};
use crate::runtime::schedule::{MAX_UNROLLED_AXIS, Schedule};
use crate::runtime::tune::{each_block, tune_loops};

/// In the plain version, a product of more terms is a call.
const MAX_WRITTEN_TERMS: i64 = 64;
/// A tuned version of more bytes would keep a C compiler for minutes.
const MAX_TUNED_BYTES: usize = 1 << 20;

pub(super) struct Version {
    pub name: String,
    pub purpose: &'static str,
    pub is_tuned: bool,
    /// What must hold of the context for a call to take it, and the dimensions that must equal something.
    pub conditions: Vec<String>,
    pub sizes: Vec<[String; 2]>,
    /// The statements.
    pub body: String,
    pub demand: Demand,
    pub prints: bool,
    pub draws: bool,
}

/// The constant arrays by their names. Versions share those that are equal.
pub(super) type Tables = IndexMap<(DType, Vec<u8>), (String, Array<'static>)>;

/// What the versions have in common.
pub(super) struct Writer<'p> {
    pub ports: &'p Ports,
    pub errors: Errors,
    pub tables: Tables,
    /// The highest of the items of any list.
    pub rank: usize,
}

impl Entry {
    /// With other values for some symbols.
    pub(super) fn optimized(&mut self, known: &[(Value, Value)]) -> Result<Optimized, Diagnostic> {
        optimize(&mut self.b, &self.body, known).map_err(|problem| self.report(&problem))
    }

    fn report(&self, problem: &Problem) -> Diagnostic {
        let error = problem.help.iter().fold(Diagnostic::error(&problem.message), Diagnostic::help);
        self.b.site(problem.site.unwrap_or(self.b.site)).locate(error)
    }
}

fn unlocated(fault: Fault) -> Diagnostic {
    Diagnostic::error(fault.to_string())
}

impl<'p> Writer<'p> {
    /// Those of one entry, of which a call takes the first that suits it.
    pub fn versions(
        &mut self,
        entry: &mut Entry,
        body: Optimized,
        is_later: bool,
        samples: &FxHashMap<String, i64>,
    ) -> Result<Vec<Version>, Diagnostic> {
        let (stage, state) = match (self.ports.has_first_values, is_later) {
            (false, _) => ("", None),
            (true, false) => ("_first", Some("!context->has_globals".to_owned())),
            (true, true) => ("_later", Some("context->has_globals".to_owned())),
        };
        let stem = format!("{}{stage}", self.ports.name);
        let mut versions = Vec::new();
        let mut add = |version: Option<Version>, name: &str, purpose, sizes| {
            let (name, conditions) = (format!("{stem}_{name}"), state.iter().cloned().collect());
            versions
                .splice(..0, version.map(|it| Version { name, purpose, conditions, sizes, ..it }));
        };
        let plain = self.version(entry, body.part(Block::clone(&body)), false, false)?;
        add(plain, "plain", "The program, for any processor.", Vec::new());
        add(
            self.version(entry, body, true, false)?,
            "in_vectors",
            "The same in vectors.",
            Vec::new(),
        );

        // Samples whose axes are all short are taken for mere examples of dtypes and ranks.
        let sampled = || entry.symbols.iter().filter_map(|symbol| samples.get(&symbol.0));
        let has_long = sampled().any(|&size| size > MAX_UNROLLED_AXIS);
        let has_short = sampled().any(|&size| size <= MAX_UNROLLED_AXIS);
        for (is_wanted, most, name, purpose) in [
            (
                has_short,
                MAX_UNROLLED_AXIS,
                "like_samples",
                "The same for the short axes of the samples.",
            ),
            (true, i64::MAX, "as_samples", "The same for just the sizes of the samples."),
        ] {
            if has_long && is_wanted {
                let (known, sizes) = self.fixed(entry, samples, most);
                let body = entry.optimized(&known)?;
                add(self.version(entry, body, true, true)?, name, purpose, sizes);
            }
        }
        Ok(versions)
    }

    /// Gives dimensions of up to `most` their sizes in the samples, and makes one of the others that are equal there.
    fn fixed(
        &self,
        entry: &mut Entry,
        samples: &FxHashMap<String, i64>,
        most: i64,
    ) -> (Vec<(Value, Value)>, Vec<[String; 2]>) {
        let (mut known, mut sizes, mut firsts) = (Vec::new(), Vec::new(), FxHashMap::default());
        for (symbol, value) in &entry.symbols {
            let (Some(&size), Some(name)) =
                (samples.get(symbol), self.ports.parameter(entry, *value))
            else {
                continue;
            };
            let (other, spelled) = match size <= most {
                true => (entry.b.int(size), size.to_string()),
                false => firsts.entry(size).or_insert((*value, name.clone())).clone(),
            };
            if other != *value {
                known.push((*value, other));
                sizes.push([name, spelled]);
            }
        }
        (known, sizes)
    }

    /// `None` for a tuned one that would gain nothing.
    fn version(
        &mut self,
        entry: &mut Entry,
        body: Optimized,
        is_tuned: bool,
        has_sizes: bool,
    ) -> Result<Option<Version>, Diagnostic> {
        let mut body = tune_loops(&mut entry.b, body).map_err(|problem| entry.report(&problem))?;
        let destinations = self.destinations(entry, &mut body);
        if !is_tuned {
            call_products(&entry.b, &mut body);
        }
        let (g, schedule) = (&entry.b, Schedule::fused(&entry.b, body));
        let Standalone { entry: function, callees, params, homes } =
            lower_standalone(g, &schedule, entry.symbols.len(), entry.results.len())
                .map_err(unlocated)?;
        let function = optimize_for_c(function, is_tuned, g.stop()).map_err(unlocated)?;
        let multiplies = callees
            .iter()
            .any(|it| matches!(&it.action, Action::Routine(it) if it.name == "multiply"));
        if is_tuned && !(has_sizes || multiplies || function.has_vectors()) {
            return Ok(None);
        }

        let (mut names, mut prologue) = (self.ports.names.clone(), Vec::new());
        let params = Vec::from_iter(
            params.into_iter().map(|param| self.bind(entry, param, &mut names, &mut prologue)),
        );
        let (demand, refusal) = Default::default();
        #[rustfmt::skip]
        let mut calls = Calls {
            ports: self.ports, graph: g, callees: &callees, destinations: destinations.into_iter().zip(homes).collect(),
            is_tuned, errors: &mut self.errors, demand, rank: self.rank, prints: false, draws: false, refusal,
        };
        let statements = c::print(&function, &params, names, &mut calls);
        let Calls { demand, rank, prints, draws, refusal, .. } = calls;
        self.rank = rank;
        refusal.map_or(Ok(()), Err)?;
        let body = self.whole_body(prologue, &statements);
        let (name, purpose, conditions, sizes) = Default::default();
        let version =
            Version { name, purpose, is_tuned, conditions, sizes, body, demand, prints, draws };
        Ok(Some(version).filter(|it| !is_tuned || it.body.len() <= MAX_TUNED_BYTES))
    }

    /// Those of the body's results, from which it drops the globals that stay where and as they are.
    fn destinations(&self, entry: &Entry, body: &mut Block) -> Vec<Destination<'p>> {
        let mut destinations = Vec::from_iter(self.ports.results.iter().map(Destination::Result));
        for (name, value) in entry.updated.iter().zip(body.results.split_off(entry.results.len())) {
            let port = self.global(name);
            if port.shape.is_none() || !entry.globals.contains(&(name.clone(), value)) {
                destinations.push(Destination::Global(port));
                body.results.push(value);
            }
        }
        remove_dead(&entry.b, body);
        destinations
    }

    fn global(&self, name: &str) -> &'p Port {
        self.ports.globals.iter().find(|port| port.name == name).expect("later calls take each")
    }

    /// What a parameter of the loop IR is in C. Adds any variable for it to the prologue, with its statements.
    fn bind(
        &mut self,
        entry: &Entry,
        param: Param,
        names: &mut Names,
        prologue: &mut Vec<(String, Vec<String>)>,
    ) -> Term {
        let (ports, g) = (self.ports, &entry.b);
        let mut variable = |wanted: &str, ty: CType, value: String, is_size: bool| {
            let term = Term::new(names.fresh(wanted), ty);
            let mut lines = vec![term.define(value)];
            lines.extend(is_size.then(|| size_check(ports, &term.expr.to_string())));
            prologue.push((term.expr.to_string(), lines));
            term
        };
        let (value, axis) = match param {
            Param::Table(array) => {
                let name = format!("netc_table{}", self.tables.len() + 1);
                let key = (array.dtype(), array.as_bytes().unwrap_or_default().to_vec());
                let (name, array) = self.tables.entry(key).or_insert((name, array));
                return Term::new(&*name, CType::Constants(array.dtype().part()));
            }
            Param::Given(value) => (value, None),
            Param::Size(value, axis) => (value, Some(axis)),
        };
        // The symbol for an axis of a global stands for that axis.
        let of_global = |(name, global): &(String, Value)| match g
            .dims(*global)
            .iter()
            .position(|dim| dim.as_value() == Some(value))
        {
            Some(axis) => Some((self.global(name), Some(axis))),
            None => (*global == value).then(|| (self.global(name), axis)),
        };
        let (dtype, is_single) = (g.dtype(value), g.is_single(value));
        let (text, is_scalar) = match (entry.globals.iter().find_map(of_global), axis) {
            (Some((Port { identifier, .. }, Some(axis))), _) => {
                let size = format!("context->globals.{identifier}.shape[{axis}]");
                return variable(&format!("{identifier}_{axis}"), CType::INT, size, true);
            }
            (None, Some(axis)) => {
                let size = ports.size(entry, &g.dims(value)[axis]).expect("it is made of symbols");
                let wanted =
                    format!("{}_{axis}", ports.parameter(entry, value).expect("it is an input"));
                return Term {
                    formula: Some(size.formula),
                    ..variable(&wanted, CType::INT, size.code, true)
                };
            }
            (Some((port, None)), _) => {
                let member = format!(
                    "context->globals.{}{}",
                    port.identifier,
                    if port.shape.is_none() { ".data" } else { "" }
                );
                // A number is read at once, since the call will write its place.
                let (ty, value) = match (is_single, port.is_scalar()) {
                    (true, is_scalar) => {
                        (CType::Number(dtype), member + if is_scalar { "" } else { "[0]" })
                    }
                    (false, _) => (CType::Constants(dtype.part()), member),
                };
                (variable(&port.identifier, ty, value, false).expr.to_string(), true)
            }
            (None, None) => (ports.parameter(entry, value).expect("it is one"), g.rank(value) == 0),
        };
        if !is_single {
            return Term::new(text, CType::Constants(dtype.part()));
        }
        let is_integer = is_scalar && dtype.is_int() && ports.parameter(entry, value).is_some();
        let formula = is_integer.then(|| format!("({text})"));
        let element = Term::new(if is_scalar { text } else { text + "[0]" }, CType::Number(dtype));
        // The loop IR takes the others as words.
        let ty = if dtype.is_core() { element.ty } else { CType::INT };
        Term { expr: element.to(ty), ty, known: None, formula }
    }

    /// The statements, after as much of the prologue as they need.
    fn whole_body(&self, prologue: Vec<(String, Vec<String>)>, statements: &str) -> String {
        let read = FxHashSet::from_iter(identifiers(statements));
        let needed =
            prologue.iter().filter(|(name, lines)| lines.len() > 1 || read.contains(&**name));
        let start =
            String::from_iter(needed.flat_map(|it| &it.1).map(|line| format!("    {line}\n")));
        let parameters = self.ports.parameters().into_iter().map(|it| it.0);
        let unread = parameters
            .filter(|name| !read.contains(name) && identifiers(&start).all(|it| it != *name));
        String::from_iter(unread.map(|name| format!("    (void){name};\n")))
            + &start
            + statements
            + "    return 0;\n"
    }
}

/// The loop IR relies on these bounds.
pub(super) fn size_check(ports: &Ports, name: &str) -> String {
    format!("if ({name} < 0 || {name} > NETC_MAX_BYTES) return {};", ports.named("$MODEL_BAD_SIZE"))
}

/// Keeps products of small matrices from being written out, which would take kilobytes of code for each.
fn call_products(b: &Builder, body: &mut Block) {
    each_block(body, &mut |block| {
        for instr in block.instrs.iter_mut().filter(|instr| instr.op == Op::MatMul) {
            let (dims, depth) = (b.dims(instr.outs[0]), b.dims(instr.args[0]).last());
            let terms = Dim::product(dims[dims.len() - 2..].iter().chain(depth));
            if terms.constant() > Some(MAX_WRITTEN_TERMS) {
                instr.op = Op::Product(Op::MatMul.into(), Epilogue::default());
            }
        }
    });
}
