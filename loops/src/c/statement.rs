//! Blocks as statements. A value that has no name and is read once is written where it is read.

use rustc_hash::{FxHashMap, FxHashSet};

use super::formula::Formulas;
use super::operation::constant;
use super::syntax::{CType, Expr, Level, comment};
use super::types::Types;
use super::vector::{constant_vector, repeats_operands};
use super::{Callees, Names, Request, Term, identifiers};
use crate::ir::{Access, Block, Function, Instr, Op, Type, Value};
use crate::recurse;

/// The most operations in one expression.
const MAX_OPERATIONS: usize = 10;
/// Deeper blocks are not indented further, so that the text stays linear in the function.
const MAX_INDENT: usize = 32;

/// The statements of a function that [`optimize_for_c`](crate::optimize_for_c) gave. `names` must have those of `params`.
pub fn print(f: &Function, params: &[Term], names: Names, callees: &mut dyn Callees) -> String {
    let mut readers = FxHashMap::default();
    find_readers(&f.body, &mut readers);
    let (types, formulas) = (Types::of(f, params, callees), Formulas::new(f, params));
    let variables =
        f.body.params.iter().zip(params).map(|(&it, term)| (it, term.expr.clone())).collect();
    let (pending, loads, carried, lines, declared, place) = Default::default();
    #[rustfmt::skip]
    let mut printer = Printer {
        f, types, formulas, callees, names, readers, variables, pending, loads, carried, lines,
        declared, place, depth: 1,
    };
    printer.block(&f.body);
    printer.finish()
}

pub(super) struct Printer<'f> {
    pub f: &'f Function,
    pub types: Types<'f>,
    formulas: Formulas<'f>,
    callees: &'f mut dyn Callees,
    names: Names,
    /// The block that reads a value, if that happens once.
    readers: FxHashMap<Value, Option<*const Block>>,
    variables: FxHashMap<Value, Expr>,
    /// What waits for its reader, with its number of operations, and the loads among that.
    pending: FxHashMap<Value, (&'f Instr, usize)>,
    loads: Vec<Value>,
    /// The parameters of the open loops.
    carried: Vec<Value>,
    /// Each with its depth.
    lines: Vec<(usize, String)>,
    /// By the line after which they have values.
    declared: FxHashMap<usize, Vec<String>>,
    place: Option<String>,
    depth: usize,
}

fn find_readers(block: &Block, readers: &mut FxHashMap<Value, Option<*const Block>>) {
    let mut read = |value: Value, is_once: bool| {
        let reader = is_once.then_some(std::ptr::from_ref(block));
        readers.entry(value).and_modify(|reader| *reader = None).or_insert(reader);
    };
    for instr in &block.instrs {
        instr.args.iter().for_each(|&arg| read(arg, !repeats_operands(instr.op)));
    }
    block.results.iter().for_each(|&result| read(result, true));
    let inner = block.instrs.iter().flat_map(|instr| &instr.blocks);
    inner.for_each(|inner| recurse(|| find_readers(inner, readers)));
}

impl<'f> Printer<'f> {
    /// Says of each variable that nothing reads that this is meant, as a call may ignore an operand.
    fn finish(self) -> String {
        let mut read = FxHashSet::default();
        for (at, (_, line)) in self.lines.iter().enumerate() {
            let own = self.declared.get(&at).map_or(&[][..], Vec::as_slice);
            let target = line.split_once(['[', ' ']).map_or("", |it| it.0);
            let is_read = |&(at, name): &(usize, &str)| {
                (at > 0 || name != target) && own.iter().all(|own| own != name)
            };
            read.extend(identifiers(line).enumerate().filter(is_read).map(|it| it.1));
        }
        let mut text = String::new();
        for (at, (depth, line)) in self.lines.iter().enumerate() {
            let indent = "    ".repeat(MAX_INDENT.min(*depth));
            text += &format!("{indent}{line}\n");
            let own = self.declared.get(&at).into_iter().flatten();
            own.filter(|&name| !read.contains(&**name))
                .for_each(|name| text += &format!("{indent}(void){name};\n"));
        }
        text
    }

    fn line(&mut self, text: String) {
        self.lines.push((self.depth, text));
    }

    /// A statement that comes from `instr`.
    fn statement(&mut self, instr: &Instr, text: String) {
        let place = self.callees.place(instr.site);
        if let Some(new) = place.filter(|new| self.place.as_ref() != Some(new)) {
            self.line(format!("/* {} */", comment(&new)));
            self.place = Some(new);
        }
        self.line(text);
    }

    fn label(&self, value: Value) -> Option<&'f str> {
        self.f.notes.get(&value)?.name.as_deref()
    }

    /// Makes a variable for a value, which is named after the first of `kin` that has a name.
    fn name(&mut self, value: Value, kin: &[Value], stem: &str) -> String {
        let name = match [value].iter().chain(kin).find_map(|&it| self.label(it)) {
            Some(label) => self.names.fresh(label),
            None => self.names.temporary(stem),
        };
        self.variables.insert(value, Expr::atom(&name));
        name
    }

    /// Notes that the last line has declared a variable which may go unread.
    fn declare(&mut self, name: String) {
        self.declared.entry(self.lines.len() - 1).or_default().push(name);
    }

    fn declarator(&self, value: Value, name: &str, is_constant: bool) -> String {
        match (self.f.ty(value), self.types.get(value)) {
            (ty, _) if ty.is_vector() => {
                format!("{}{} {name}", if is_constant { "const " } else { "" }, ty.held().c_name())
            }
            (_, ty) if is_constant => ty.constant(name),
            (_, ty) => ty.variable(name),
        }
    }

    pub fn term(&mut self, value: Value) -> Term {
        let (f, ty) = (self.f, self.f.ty(value));
        let expr = match (self.pending.remove(&value), f.bits(value)) {
            (Some((instr, _)), _) => self.expression(instr),
            _ if f.is_constant(value) && ty.is_vector() => constant_vector(ty, f.definition(value)),
            (_, Some(bits)) => constant(ty.dtype, bits),
            _ => self.variables[&value].clone(),
        };
        Term { expr, ty: self.types.get(value), known: f.known(value), formula: None }
    }

    /// A value as the type that the IR gives it.
    pub fn number(&mut self, value: Value) -> Expr {
        self.term(value).to(CType::Number(self.f.dtype(value)))
    }

    pub fn subscript(&mut self, value: Value) -> Expr {
        match self.pending.get(&value) {
            Some(&(instr, _)) if instr.op.is_pure() => {
                self.pending.remove(&value);
                self.operation(instr, true)
            }
            _ => self.number(value),
        }
    }

    /// That of an access.
    pub fn pointer(&mut self, instr: &Instr, access: Access) -> Expr {
        let is_load = matches!(instr.op, Op::Load(_));
        let ty = if is_load { CType::Constants } else { CType::Elements };
        self.term(instr.args[0]).to(ty(access.stored))
    }

    fn element(&mut self, instr: &Instr, access: Access) -> Expr {
        match (self.types.get(instr.args[0]), self.f.known(instr.args[1])) {
            (CType::Object(..), Some(word)) => {
                let object = self.term(instr.args[0]).expr.within(Level::Atom);
                Expr::atom(format!("{object}->{}", self.callees.member(word).0))
            }
            _ => self.pointer(instr, access).at(&self.subscript(instr.args[1])),
        }
    }

    fn expression(&mut self, instr: &Instr) -> Expr {
        match instr.op {
            Op::Load(access) if access.ty.is_vector() => self.load_vector(instr, access),
            Op::Load(access) if access.is_packed() => {
                self.element(instr, access).cast(access.ty.c_name())
            }
            Op::Load(access) => self.element(instr, access),
            _ => self.operation(instr, false),
        }
    }

    fn evaluate(&mut self, instr: &Instr) {
        let (out, expr) = (instr.outs[0], self.expression(instr));
        let name = self.name(out, &[], "t");
        self.statement(instr, format!("{} = {expr};", self.declarator(out, &name, true)));
        self.declare(name);
    }

    /// Does the loads that are waiting, since memory is about to change.
    fn settle(&mut self) {
        for load in std::mem::take(&mut self.loads) {
            self.pending.remove(&load).into_iter().for_each(|(instr, _)| self.evaluate(instr));
        }
    }

    fn block(&mut self, block: &'f Block) {
        for instr in &block.instrs {
            match instr.op {
                Op::If { is_rare } => recurse(|| self.branch(instr, is_rare)),
                Op::Loop(info) => recurse(|| self.repeat(instr, info.step)),
                Op::Store(access) => self.store(instr, access),
                Op::Scratch(bytes) => self.scratch(instr, bytes as usize),
                Op::Position(callee) => {
                    let [index, size] = [0, 1].map(|at| self.number(instr.args[at]));
                    let name = self.name(instr.outs[0], &[], "at");
                    self.statement(instr, format!("int64_t {name} = {index};"));
                    let failure = self.callees.failure(callee);
                    self.line(format!("if (!netc_find(&{name}, {size})) return {failure};"));
                }
                Op::Check { callee, .. } => {
                    let (fails, failure) =
                        (self.number(instr.args[0]).negated(), self.callees.failure(callee));
                    self.statement(instr, format!("if ({fails}) return {failure};"));
                }
                Op::Call(call) => self.call(instr, call.callee),
                Op::Parallel { .. } | Op::Mark => unreachable!("C has no threads and no profile"),
                _ => self.defer(instr, block),
            }
        }
    }

    fn defer(&mut self, instr: &'f Instr, block: &Block) {
        let out = instr.outs[0];
        let inner = instr.args.iter().filter_map(|arg| self.pending.get(arg));
        let size = 1 + inner.map(|it| it.1).sum::<usize>();
        if self.readers.get(&out) != Some(&Some(std::ptr::from_ref(block)))
            || size >= MAX_OPERATIONS
            || self.label(out).is_some()
            || self.types.is_address(out)
        {
            return self.evaluate(instr);
        }
        self.pending.insert(out, (instr, size));
        self.loads.extend((!instr.op.is_pure()).then_some(out));
    }

    fn store(&mut self, instr: &Instr, access: Access) {
        let statements = if access.ty.is_vector() {
            self.store_vector(instr, access)
        } else {
            let value = self.term(instr.stored()).to(CType::Number(access.stored));
            vec![format!("{} = {value};", self.element(instr, access))]
        };
        self.settle();
        statements.into_iter().for_each(|text| self.statement(instr, text));
    }

    fn scratch(&mut self, instr: &Instr, bytes: usize) {
        let CType::Elements(dtype) = self.types.get(instr.outs[0]) else {
            unreachable!("it is an address")
        };
        let (name, count) = (self.name(instr.outs[0], &[], "array"), bytes.div_ceil(dtype.size()));
        self.statement(instr, format!("{} {name}[{}];", CType::Number(dtype), count.max(1)));
        self.declare(name);
    }

    fn call(&mut self, instr: &Instr, callee: u32) {
        self.settle();
        let operand = |&arg: &Value| Term { formula: self.formulas.get(arg), ..self.term(arg) };
        let operands = Vec::from_iter(instr.args.iter().map(operand));
        let result = |&out: &Value| {
            let ty = self.types.get(out);
            let stem = if let CType::Object(name, _) = ty {
                name.trim_start_matches("netc_")
            } else {
                "t"
            };
            Term::new(self.name(out, &[], stem), ty)
        };
        let mut results = Vec::from_iter(instr.outs.iter().map(result));
        let mut undeclared = Vec::from_iter(results.iter().map(|result| result.expr.to_string()));
        let class = instr.outs.first().map(|&out| self.types.class(out));
        let carriers =
            self.carried.iter().filter(|&&it| Some(self.types.class(it)) == class).count();
        let request = Request {
            callee,
            operands: &operands,
            results: &mut results,
            carriers,
            depth: self.depth,
            names: &mut self.names,
        };
        for text in self.callees.call(request) {
            let own = Vec::from_iter(
                undeclared.extract_if(.., |name| identifiers(&text).any(|it| it == name)),
            );
            self.statement(instr, text);
            own.into_iter().for_each(|name| self.declare(name));
        }
        self.variables
            .extend(instr.outs.iter().copied().zip(results.into_iter().map(|it| it.expr)));
    }

    /// Gives variables their next values, all at once.
    fn assign(&mut self, targets: &[Value], sources: &[Value]) {
        let pair = |(&target, &source): (&Value, &Value)| {
            let value = self.term(source).to(self.types.get(target));
            (target, self.variables[&target].to_string(), value.to_string())
        };
        let mut moves = Vec::from_iter(targets.iter().zip(sources).map(pair));
        moves.retain(|(_, name, value)| name != value);
        let mut changed = FxHashSet::default();
        for (target, name, value) in &mut moves {
            if identifiers(value).any(|read| changed.contains(read)) {
                let next = self.names.fresh(&format!("next_{name}"));
                self.line(format!("{} = {value};", self.declarator(*target, &next, true)));
                *value = next;
            }
            changed.insert(name.clone());
        }
        moves.into_iter().for_each(|(_, name, value)| self.line(format!("{name} = {value};")));
    }

    fn branch(&mut self, instr: &'f Instr, is_rare: bool) {
        let (mut test, mut arms) =
            (self.number(instr.args[0]), [&instr.blocks[0], &instr.blocks[1]]);
        self.settle();
        for (at, &out) in instr.outs.iter().enumerate() {
            let name = self.name(out, &arms.map(|arm| arm.results[at]), "t");
            self.statement(instr, format!("{};", self.declarator(out, &name, false)));
            self.declare(name);
        }
        if is_rare {
            test = Expr::call("NETC_RARELY", &[test]);
        }
        let is_empty = |arm: &Block| arm.instrs.is_empty() && arm.results.is_empty();
        // The usual case reads better first.
        if is_empty(arms[0]) || is_rare && !arms[1].instrs.is_empty() {
            (test, arms) = (test.negated(), [arms[1], arms[0]]);
        }
        self.statement(instr, format!("if ({test}) {{"));
        for (at, arm) in arms.into_iter().enumerate().filter(|it| !is_empty(it.1)) {
            (at > 0).then(|| self.line("} else {".into()));
            self.depth += 1;
            self.block(arm);
            self.assign(&instr.outs, &arm.results);
            self.depth -= 1;
        }
        self.line("}".into());
    }

    fn repeat(&mut self, instr: &'f Instr, step: u32) {
        let (f, body) = (self.f, &instr.blocks[0]);
        self.settle();
        for (at, &param) in body.params[1..].iter().enumerate() {
            let (first, out) = (instr.args[at + 3], instr.outs[at]);
            let value = self.term(first).to(self.types.get(param));
            let name = self.name(param, &[body.results[at + 1], out, first], "t");
            self.statement(instr, format!("{} = {value};", self.declarator(param, &name, false)));
            self.variables.insert(out, Expr::atom(&name));
            self.declare(name);
        }
        let [start, end, enters] = [0, 1, 2].map(|at| self.number(instr.args[at]));
        let counter = self.name(body.params[0], &[], "i");
        let mut test = Expr::atom(&counter).infix("<", &end);
        if f.known(instr.args[2]) != Some(1) {
            test = enters.infix("&&", &test);
        }
        let step = if step == 1 { "++".into() } else { format!(" += {step}") };
        self.statement(
            instr,
            format!("for (int64_t {counter} = {start}; {test}; {counter}{step}) {{"),
        );
        let outer = self.carried.len();
        self.carried.extend(body.params[1..].iter().filter(|&&param| f.ty(param) == Type::INT));
        self.depth += 1;
        self.block(body);
        let goes_on = (f.known(body.results[0]) != Some(1)).then(|| {
            let (test, name) = (self.number(body.results[0]), self.names.fresh("goes_on"));
            self.line(format!("const bool {name} = {test};"));
            name
        });
        self.assign(&body.params[1..], &body.results[1..]);
        goes_on.into_iter().for_each(|name| self.line(format!("if (!{name}) break;")));
        self.depth -= 1;
        self.carried.truncate(outer);
        self.line("}".into());
    }
}
