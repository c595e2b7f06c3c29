//! The statements for each call of the loop IR.

use super::buffer::Demand;
use super::errors::Errors;
use super::outputs::Destination;
use super::ports::Ports;
use super::words::{BLOCK, address, count, size_of};
use crate::diagnostic::Diagnostic;
use crate::ir::{Graph, Op, Site, SiteId};
use crate::kernels::DType;
use crate::loops::c::{CType, Callees, Expr, Request, Term, suffix};
use crate::runtime::callee::{Action, CAPACITY, Callee, LENGTH, Passed, Routine, START};

/// For one version of the function.
pub(super) struct Calls<'c> {
    pub ports: &'c Ports,
    pub graph: &'c Graph,
    pub callees: &'c [Callee],
    /// Where each result of the graph goes, and the callee that allocates it.
    pub destinations: Vec<(Destination<'c>, Option<u32>)>,
    pub is_tuned: bool,
    pub errors: &'c mut Errors,
    pub demand: Demand,
    /// The highest of the items of its lists.
    pub rank: usize,
    pub prints: bool,
    pub draws: bool,
    /// The first thing that C source cannot have.
    pub refusal: Option<Diagnostic>,
}

impl Callees for Calls<'_> {
    fn result_types(&self, callee: u32, first: Option<CType>) -> Vec<CType> {
        let tensor = |dtype: DType| vec![BLOCK, CType::Elements(dtype.part())];
        match &self.callees[callee as usize].action {
            &(Action::Allocate(dtype, _) | Action::Reuse(dtype, _) | Action::Unshare(dtype, _)) => {
                tensor(dtype)
            }
            Action::NewList(kind) => vec![CType::Object("netc_list", Some(kind.dtype))],
            Action::CopyList | Action::UnshareList => first.into_iter().collect(),
            Action::Instruction { results, .. } if let [Passed::Tensor(dtype, _)] = results[..] => {
                tensor(dtype)
            }
            _ => Vec::new(),
        }
    }

    fn member(&self, word: i64) -> (&'static str, CType) {
        match word {
            START => ("slots", CType::Elements(DType::Int64)),
            LENGTH => ("length", CType::INT),
            CAPACITY => ("capacity", CType::INT),
            _ => unreachable!("a list has three words"),
        }
    }

    fn call(&mut self, mut call: Request) -> Vec<String> {
        let Callee { site, action } = &self.callees[call.callee as usize];
        let site = self.graph.site(*site);
        match action {
            &Action::Allocate(dtype, _) => self.allocate(&mut call, dtype, site),
            &Action::Reuse(dtype, _) => self.replace(&call, dtype, false),
            &Action::Unshare(dtype, _) => self.replace(&call, dtype, true),
            Action::Retain | Action::Release => {
                self.change_holds(&call, matches!(action, Action::Release))
            }
            Action::NewList(_)
            | Action::CopyList
            | Action::UnshareList
            | Action::AssignList
            | Action::Grow
            | Action::Lengthen => self.manage_list(action, &call, site),
            Action::Routine(routine) => vec![self.routine(routine, call.operands, site)],
            Action::Output(passed) => self.output(passed, &mut call),
            Action::Instruction { op: Op::List(op), operands, results } => {
                self.list(op, operands, results, &mut call, site)
            }
            Action::Instruction { op: Op::Print { text, every }, operands, .. } => {
                self.print(text, *every, operands, &mut call, site)
            }
            Action::Index { .. }
            | Action::ListIndex
            | Action::Fault(_)
            | Action::Misfit(..)
            | Action::Instruction { op: Op::Check(_) | Op::Fail(_), .. } => {
                vec![format!("return {};", self.failure(call.callee))]
            }
            Action::Instruction { op: Op::Box | Op::Unbox | Op::Dynamic(_), .. } => {
                self.refuse(site, "a blob whose rank or dtype changes as the net runs")
            }
            Action::Instruction { op: Op::Host(host), .. } => {
                self.refuse(site, &host.callee.describe())
            }
            Action::Instruction { op, .. } => self.refuse(site, &format!("`{}`", op.name())),
            Action::Copied | Action::PrepareOnce(..) => unreachable!("it is for plans"),
        }
    }

    fn failure(&mut self, callee: u32) -> String {
        let Callee { site, action } = &self.callees[callee as usize];
        self.errors.number_of(self.graph.site(*site), action).to_string()
    }

    fn place(&mut self, site: u32) -> Option<String> {
        self.errors.source_line(self.graph.site(SiteId(site)))
    }
}

impl Calls<'_> {
    pub fn refuse(&mut self, site: &Site, what: &str) -> Vec<String> {
        self.refusal.get_or_insert_with(|| {
            site.locate(Diagnostic::error(format!("cannot write {what} in C")))
        });
        Vec::new()
    }

    /// The statement that ends the call with a message if a condition holds.
    pub fn fail_if(&mut self, condition: &str, site: &Site, message: &str) -> String {
        format!("if ({condition}) return {};", self.errors.number(site.origin, message))
    }

    /// The statement that ends the call unless a pointer or a bool says that there was memory.
    pub fn or_out_of_memory(&self, outcome: impl std::fmt::Display) -> String {
        format!("if (!{outcome}) return {};", self.ports.named("$MODEL_OUT_OF_MEMORY"))
    }

    fn allocate(&mut self, call: &mut Request, dtype: DType, site: &Site) -> Vec<String> {
        let elements = count(call.operands.iter().map(|size| size.expr.to_string()));
        if let Some(port) = self.home(call.callee) {
            (call.results[0].expr, call.results[1].expr) =
                (Expr::atom("NULL"), Expr::atom(&port.identifier));
            return self.check_room(port, &elements, site).into_iter().collect();
        }
        let [block, data] = &*call.results else { unreachable!("a handle and a pointer") };
        self.demand.allocate(call, dtype.size(), call.operands);
        vec![
            block.define(format!("netc_allocate(context, {elements}, {})", size_of(dtype))),
            self.or_out_of_memory(&block.expr),
            data.define(format!("netc_data({})", block.expr)),
        ]
    }

    /// Gives the same memory if nothing else holds it, and otherwise other memory.
    fn replace(&mut self, call: &Request, dtype: DType, copies: bool) -> Vec<String> {
        let ([block, data], [old, pointer, sizes @ ..]) = (&*call.results, call.operands) else {
            unreachable!("a handle and a pointer")
        };
        self.demand.allocate(call, dtype.size(), sizes);
        let (old, pointer, size) = (old.to(BLOCK), pointer.to(data.ty), size_of(dtype));
        let (new, elements) = (&block.expr, count(sizes.iter().map(|size| size.expr.to_string())));
        vec![
            block.define(match copies {
                true => format!("netc_unshare(context, {old}, {pointer}, {elements}, {size})"),
                false => format!("netc_reuse(context, {old}, {elements}, {size})"),
            }),
            self.or_out_of_memory(new),
            data.define(format!("{new} == {old} ? {pointer} : netc_data({new})")),
        ]
    }

    fn change_holds(&mut self, call: &Request, releases: bool) -> Vec<String> {
        self.demand.change_holds(call, releases);
        let handle = &call.operands[0];
        vec![match (handle.ty, releases) {
            (CType::Object(_, Some(_)), true) => {
                format!("netc_release_list(context, {});", handle.expr)
            }
            (CType::Object(_, Some(_)), false) => {
                format!("netc_retain(netc_block_of({}));", handle.expr)
            }
            (_, true) => format!("netc_release(context, {});", handle.to(BLOCK)),
            (_, false) => format!("netc_retain({});", handle.to(BLOCK)),
        }]
    }

    fn routine(&mut self, routine: &Routine, words: &[Term], site: &Site) -> String {
        let Routine { name, dtype, ref pointers, draws, ref failure } = *routine;
        let (starts, rest) = words.split_at(pointers.len());
        let (offsets, integers) = rest.split_at(pointers.len());
        self.draws |= draws;
        let mut args = Vec::from_iter(draws.then(|| "context->own.draws".to_owned()));
        args.extend((0..pointers.len()).map(|at| address(&starts[at], &offsets[at], pointers[at])));
        args.extend(integers.iter().map(|integer| integer.expr.to_string()));
        let manner = if name == "multiply" && self.is_tuned && dtype.is_float() {
            "_in_vectors"
        } else {
            ""
        };
        let call = format!("{name}{manner}_{}({})", suffix(dtype), args.join(", "));
        match failure {
            Some(cause) => self.fail_if(&format!("!{call}"), site, &cause.to_string()),
            None => call + ";",
        }
    }
}
