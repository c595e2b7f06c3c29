//! The function that stands for a whole net: its parameters, results, globals and Modules.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Block, Change, Expr, Function, Kind, Parameter, Standing, Stmt, Var, Variables};
use super::operators::field;
use super::read::{Reader, subnet, texts};
use crate::diagnostic::recurse;
use crate::net::Net;
use crate::net::proto::{NetDef, OperatorDef};
use crate::net::signature::{Annotation, Axis, Port, Signature};
use crate::ops::CAFFE2_JOINS;

const ENTRY_SCOPE: u32 = 1;
/// A name with more levels than this is not taken for a field of a Module.
const MAX_FIELD_DEPTH: usize = 32;

/// The functions of the program, of which the last is the net.
pub(super) fn read(net: &Net) -> (Variables, Vec<Function>) {
    let mut mentions = Mentions::default();
    mentions.add(net.def());
    let signature = net.signature().cloned().unwrap_or_else(|| mentions.signature(net.def()));
    mentions
        .read
        .extend(signature.results.iter().chain(&signature.globals).map(|port| port.blob.as_str()));
    let (variables, blobs, helpers, checkers, optional, texts) = Default::default();
    let (scope, last_scope, read) = (ENTRY_SCOPE, ENTRY_SCOPE, mentions.read);
    let mut reader = Reader {
        net,
        variables,
        blobs,
        scope,
        last_scope,
        helpers,
        checkers,
        optional,
        texts,
        read,
    };
    let name = reader.variables.add(
        if net.name().is_empty() { "main" } else { net.name() },
        Standing::Named,
        0,
    );
    let mut entry = Entry {
        function: Function::new(name, &[], Vec::new()),
        reader,
        ports: IndexMap::new(),
        signature: &signature,
    };
    if mentions.joins == [true, false] {
        let statement = Expr::Predefined(CAFFE2_JOINS.into()).called(Vec::new(), Vec::new(), true);
        entry.function.body.push(Stmt::new(Kind::Assign, Vec::new(), vec![statement]));
    }
    entry.parameters();
    let stores = entry.globals(&mentions.read_first, &mentions.written);
    let results = entry.result_variables();
    entry.body();
    entry.store_globals(stores);
    entry.results(results);
    let Entry { function, mut reader, .. } = entry;
    reader.helpers.push(function);
    (reader.variables, reader.helpers)
}

/// What the operators do with blobs, in the order in which they stand.
#[derive(Default)]
struct Mentions<'n> {
    read: FxHashSet<&'n str>,
    written: FxHashSet<&'n str>,
    read_first: IndexSet<&'n str>,
    /// Whether some `If` or `While` follows Caffe2's rule, and whether some follows the language's.
    joins: [bool; 2],
}

impl<'n> Mentions<'n> {
    fn add(&mut self, net: &'n NetDef) {
        for op in &net.op {
            if matches!(op.r#type(), "If" | "While") {
                self.joins[usize::from(op.argument("unify").is_some_and(|unify| unify.i() != 0))] =
                    true;
            }
            let test = subnet(op, "cond_net");
            test.inspect(|test| recurse(|| self.add(test)));
            let inputs = op.input.iter().map(String::as_str);
            self.read_first.extend(inputs.clone().filter(|blob| !self.written.contains(blob)));
            let taken =
                texts(op, "gradients").into_iter().flatten().chain(super::read::text(op, "result"));
            self.read.extend(inputs.chain(taken));
            let others =
                op.subnets().filter(|&net| test.is_none_or(|test| !std::ptr::eq(test, net)));
            others.for_each(|net| recurse(|| self.add(net)));
            self.written.extend(op.output.iter().map(String::as_str));
        }
    }

    /// For a net that netc did not make.
    fn signature(&self, net: &'n NetDef) -> Signature {
        let mut results: IndexSet<&str> = net.external_output.iter().map(String::as_str).collect();
        if results.is_empty() {
            results.extend(net.op.last().into_iter().flat_map(|op| &op.output).map(String::as_str));
        }
        let needed = |blob: &&str| {
            self.read_first.contains(blob)
                || (results.contains(blob) && !self.written.contains(blob))
        };
        let declared = net.external_input.iter().map(String::as_str);
        let params: IndexSet<&str> = declared
            .chain(self.read_first.iter().chain(&results).copied().filter(needed))
            .collect();
        let port = |blob: &str, optional| Port {
            name: blob.into(),
            blob: blob.into(),
            annotation: None,
            optional,
        };
        Signature {
            params: params.iter().map(|blob| port(blob, !needed(blob))).collect(),
            results: results.iter().map(|blob| port(blob, false)).collect(),
            ..Signature::default()
        }
    }
}

struct Entry<'n> {
    reader: Reader<'n>,
    signature: &'n Signature,
    function: Function,
    /// The variables that callers know by name.
    ports: IndexMap<&'n str, Var>,
}

struct GlobalModule<'n> {
    var: Var,
    fields: Vec<(Vec<&'n str>, Var)>,
    is_written: bool,
}

/// The Module and the path of fields that a port stands for, unless `all` has a tensor in the way.
fn as_field<'n>(port: &'n Port, all: &FxHashSet<&str>) -> Option<(&'n str, Vec<&'n str>)> {
    let mut parts = port.name.split('/');
    let (whole, path) = (parts.next()?, parts.collect::<Vec<_>>());
    let is_free = port.name.match_indices('/').all(|(at, _)| !all.contains(&port.name[..at]));
    (is_free && (1..=MAX_FIELD_DEPTH).contains(&path.len()) && super::names::is_identifier(whole))
        .then_some((whole, path))
}

fn names(ports: &[Port]) -> FxHashSet<&str> {
    ports.iter().map(|port| port.name.as_str()).collect()
}

impl<'n> Entry<'n> {
    fn port(&mut self, name: &'n str) -> Var {
        *self
            .ports
            .entry(name)
            .or_insert_with(|| self.reader.variables.add(name, Standing::Port, ENTRY_SCOPE))
    }

    /// The annotation's dimensions are variables too.
    fn annotate(&mut self, annotation: &'n Option<Annotation>) -> Option<Annotation> {
        for axis in annotation.iter().flat_map(|annotation| &annotation.axes) {
            let Axis::Size(size) = axis else { continue };
            for name in size.names() {
                let var = self.port(name);
                self.function.implicit.push(var);
            }
        }
        annotation.clone()
    }

    fn parameters(&mut self) {
        let (all, mut modules) = (names(&self.signature.params), FxHashSet::default());
        for port in &self.signature.params {
            match as_field(port, &all) {
                Some(_) if port.optional && !self.reader.read.contains(port.blob.as_str()) => {}
                Some((whole, path)) => {
                    let module = self.port(whole);
                    if modules.insert(whole) {
                        self.function.params.push(module.into());
                    }
                    // A field that may be written first need not be there.
                    if !port.optional {
                        let var =
                            self.reader.variables.add(&port.name, Standing::Inlined, ENTRY_SCOPE);
                        self.reader.blobs.insert(&port.blob, var);
                        self.function.body.push(Stmt::assign(
                            var,
                            path.into_iter().fold(Expr::Var(module), field),
                        ));
                    }
                }
                None => {
                    let (var, annotation) =
                        (self.port(&port.name), self.annotate(&port.annotation));
                    self.reader.blobs.insert(&port.blob, var);
                    self.function.params.push(Parameter {
                        var,
                        annotation,
                        default: port.optional.then_some(Expr::NONE),
                    });
                }
            }
        }
        self.function.params.sort_by_key(|param| param.default.is_some());
    }

    /// Gives the global Modules whose fields the net writes.
    fn globals(
        &mut self,
        read_first: &IndexSet<&str>,
        written: &FxHashSet<&str>,
    ) -> Vec<GlobalModule<'n>> {
        let (ops, all) = (&self.reader.net.def().op, names(&self.signature.globals));
        let copies =
            ops.iter().filter_map(|op| match (op.r#type(), &op.input[..], &op.output[..]) {
                ("Copy", [from], [to]) => Some((from.as_str(), to.as_str())),
                _ => None,
            });
        let copies: FxHashSet<_> = copies.collect();
        let results: FxHashMap<_, _> =
            self.signature.results.iter().map(|port| (&*port.name, &*port.blob)).collect();
        let mut modules: IndexMap<&str, GlobalModule> = IndexMap::new();
        for port in &self.signature.globals {
            if let Some((whole, path)) = as_field(port, &all) {
                let module = modules.entry(whole).or_insert_with(|| {
                    let var = self.reader.variables.add(whole, Standing::Port, 0);
                    self.function.globals.push(var);
                    self.function.kept.push(var);
                    GlobalModule { var, fields: Vec::new(), is_written: false }
                });
                let var = self.reader.var(&port.blob);
                if read_first.contains(port.blob.as_str()) {
                    self.function.body.push(Stmt::assign(
                        var,
                        path.iter().copied().fold(Expr::Var(module.var), field),
                    ));
                }
                module.is_written |= written.contains(port.blob.as_str());
                module.fields.push((path, var));
                continue;
            }
            let var = self.reader.variables.add(&port.name, Standing::Port, 0);
            self.reader.blobs.insert(&port.blob, var);
            self.function.globals.push(var);
            self.function.kept.push(var);
            let is_copied = |blob: &str| blob == port.blob || copies.contains(&(&*port.blob, blob));
            if results.get(&*port.name).is_some_and(|blob| is_copied(blob)) {
                self.ports.entry(&port.name).or_insert(var);
            }
        }
        modules.into_values().filter(|module| module.is_written).collect()
    }

    fn store_globals(&mut self, modules: Vec<GlobalModule>) {
        for GlobalModule { var, fields, .. } in modules {
            let fields: Vec<_> = fields.iter().map(|(path, var)| (&path[..], *var)).collect();
            let module = self.assemble(&fields);
            self.function.body.push(Stmt::copy(var, module));
        }
    }

    /// For each result, its variable or its Module's, and its fields there.
    fn result_variables(&mut self) -> Vec<(Var, Vec<&'n str>)> {
        let (ports, all) = (&self.signature.results, names(&self.signature.results));
        let mut listed = FxHashSet::default();
        let result = |port: &'n Port| {
            let (name, path) = as_field(port, &all).unwrap_or((&port.name, Vec::new()));
            let is_new = !self.ports.contains_key(name);
            let var = self.port(name);
            if is_new && path.is_empty() {
                self.reader.blobs.entry(&port.blob).or_insert(var);
            }
            if listed.insert(var) {
                let annotation =
                    if path.is_empty() { self.annotate(&port.annotation) } else { None };
                self.function.results.push(Parameter { annotation, ..var.into() });
                self.function.kept.push(var);
            }
            (var, path)
        };
        ports.iter().map(result).collect()
    }

    /// Reads the operators, apart from those that the function's first line stands for.
    fn body(&mut self) {
        let ops = &self.reader.net.def().op;
        let places = self.function.params.iter().enumerate().map(|(at, it)| (it.var, at)).collect();
        let (mut at, mut has_checked) = (0, false);
        while let Some(op) = ops.get(at) {
            at += 1;
            let is_check = op.r#type() == "Expect";
            let is_first_check = is_check && !std::mem::replace(&mut has_checked, true);
            if self.default(op, ops.get(at), &places) {
                at += 1;
            } else if is_first_check && self.is_signature(op, &self.signature.params) {
                let binds = texts(op, "binds").unwrap_or_default();
                for (name, blob) in binds.iter().zip(&op.output[op.output.len() - binds.len()..]) {
                    let (bound, var) = (self.port(name), self.reader.var(blob));
                    self.function.body.push(Stmt::copy(var, bound));
                }
            } else if is_check && at == ops.len() && self.is_signature(op, &self.signature.results)
            {
                let copies = op
                    .output
                    .iter()
                    .zip(&op.input)
                    .take(texts(op, "names").map_or(0, |names| names.len()));
                let copies: Vec<_> =
                    copies.map(|(to, from)| (self.reader.var(to), self.reader.var(from))).collect();
                self.copy_all(&copies);
            } else {
                let block = self.reader.block([op]);
                self.function.body.extend(block);
            }
        }
    }

    /// Whether the `Expect` `op` checks just what the annotations of `ports` say.
    fn is_signature(&self, op: &OperatorDef, ports: &[Port]) -> bool {
        let listed = self.function.params.iter().chain(&self.function.results);
        let listed = listed.filter(|it| it.annotation.is_some() && it.default != Some(Expr::NONE));
        let listed: FxHashSet<_> = listed.map(|it| it.var).collect();
        let is_listed = |port: &&Port| {
            self.ports.get(port.name.as_str()).is_some_and(|var| listed.contains(var))
        };
        let stated = ports
            .iter()
            .filter(is_listed)
            .filter_map(|port| Some((port, port.annotation.as_ref()?.to_string())));
        let (ports, types): (Vec<_>, Vec<_>) = stated.unzip();
        texts(op, "types").is_some_and(|checked| checked == types)
            && texts(op, "binds").is_some_and(|binds| op.output.len() == ports.len() + binds.len())
            && op.output.iter().zip(&ports).all(|(blob, port)| *blob == port.blob)
    }

    /// Takes `If(IsSet(p)) {} {p = ...}` as the default of `p`, if that is one expression of constants.
    fn default(
        &mut self,
        test: &'n OperatorDef,
        branch: Option<&'n OperatorDef>,
        places: &FxHashMap<Var, usize>,
    ) -> bool {
        let ("IsSet", [blob]) = (test.r#type(), &test.input[..]) else { return false };
        let var = self.reader.var(blob);
        let is_open = |at: &&usize| self.function.params[**at].default == Some(Expr::NONE);
        let Some(&at) = places.get(&var).filter(is_open) else {
            return false;
        };
        let is_plain = |branch: &&OperatorDef| {
            branch.input == test.output
                && subnet(branch, "then_net").is_some_and(|net| net.op.is_empty())
        };
        if let Some(branch) = branch.filter(is_plain) {
            let mut first = Function::new(var, &[var], self.reader.subnet(branch, "else_net"));
            first.kept.push(var);
            super::nest::nest(&mut first, &self.reader.variables);
            if let [only] = &first.body[..]
                && let Some((_, value)) = only.as_assignment().filter(|(target, _)| *target == var)
                && !value.any(&mut |expr| expr.as_var().is_some())
            {
                self.function.params[at].default = Some(value.clone());
                return true;
            }
        }
        self.reader.optional.insert(var);
        false
    }

    /// Assigns all the targets at once.
    fn copy_all(&mut self, copies: &[(Var, Var)]) {
        let held: Vec<_> = copies.iter().map(|_| self.reader.temporary()).collect();
        let (reads, writes): (Block, Block) = copies
            .iter()
            .zip(held)
            .map(|(&(target, source), held)| (Stmt::copy(held, source), Stmt::copy(target, held)))
            .unzip();
        self.function.body.extend(reads.into_iter().chain(writes));
    }

    fn results(&mut self, results: Vec<(Var, Vec<&'n str>)>) {
        let mut wholes: IndexMap<Var, Vec<(&[&str], Var)>> = IndexMap::new();
        for ((whole, path), port) in results.iter().zip(&self.signature.results) {
            wholes.entry(*whole).or_default().push((path, self.reader.var(&port.blob)));
        }
        let copies: Vec<_> =
            wholes.iter().map(|(&whole, fields)| (whole, self.assemble(fields))).collect();
        self.copy_all(
            &copies.into_iter().filter(|(target, source)| target != source).collect::<Vec<_>>(),
        );
    }

    /// A variable that has each value at its path of fields.
    fn assemble(&mut self, fields: &[(&[&str], Var)]) -> Var {
        let mut groups: IndexMap<&str, Vec<_>> = IndexMap::new();
        for &(path, var) in fields {
            let Some((name, rest)) = path.split_first() else { return var };
            groups.entry(name).or_default().push((rest, var));
        }
        let values: Vec<_> = groups.values().map(|group| self.assemble(group)).collect();
        let module = self.reader.temporary();
        self.function.body.push(Stmt::assign(module, Expr::call("Module", Vec::new())));
        for (&name, value) in groups.keys().zip(values) {
            self.function.body.push(Stmt::new(
                Kind::Change(Change::Field(name.into())),
                vec![module],
                vec![Expr::Var(value)],
            ));
        }
        module
    }
}
