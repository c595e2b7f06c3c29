//! Calls of functions and externs: which of the caller's blobs each of the callee's stands for.
//!
//! Nothing is copied, as in the original, except where sharing a blob would change a value.

use rustc_hash::{FxHashMap, FxHashSet};

use super::aliasing::Analysis;
use super::compile::{Compiler, too_deep};
use super::function::{Blob, Form, Function, FunctionId, Inlined, Sharing, Step, is_within, root};
use super::operator::{Attribute, attribute};
use super::{MAX_NAME_BYTES, MAX_OPERATORS, MAX_SHARED_BLOBS};
use crate::diagnostic::{Diagnostic, Span, plural};
use crate::net::MAX_DEPTH;
use crate::syntax::tree::{ExprId, Name};

/// Copies to make, each from a blob to a blob.
#[derive(Default)]
struct Copies {
    before: Vec<(Blob, Blob)>,
    after: Vec<(Blob, Blob)>,
}

impl Compiler<'_> {
    pub fn inline(
        &mut self,
        callee: FunctionId,
        operands: &[ExprId],
        attributes: &[Attribute],
        targets: &[Blob],
        span: Span,
    ) {
        let head = self.free_prefix(callee);
        let arguments = self.values(operands);
        let renames = self.renames(attributes);
        let given = arguments.iter().chain(targets).map(|&blob| self.draft.info(blob).name.len());
        let longest = given.fold(head.len() + 1, usize::max);
        if !self.check_call(callee, &arguments, targets, span)
            || !self.count(callee, (&head, longest), renames, span)
        {
            return;
        }

        let mut copies = Copies::default();
        let mut call = Inlined {
            callee,
            prefix: format!("{head}/"),
            prefixes_calls: renames,
            bindings: Vec::new(),
            span,
            arguments: operands.iter().map(|&operand| self.file.tree[operand].span).collect(),
        };
        let targets = self.pass_through(callee, &arguments, targets, &mut copies);
        self.bind_shared(&mut call, &arguments, &targets);
        self.protect_arguments(&mut call, &mut copies);
        if !renames {
            self.expose_locals(&mut call, "");
            let inner = &self.script.function(callee).prefixes;
            call.prefixes_calls =
                inner.iter().any(|prefix| self.survey.assigned.contains(&**prefix));
            self.draft.function.prefixes.extend_from_slice(inner);
        } else if self.survey.globals.contains(&*head) {
            // `global g0` asks for the locals of the call `g0/`.
            self.expose_locals(&mut call, &format!("{head}/"));
        }
        self.draft.function.prefixes.push(head);

        self.copy(&copies.before, span);
        for &(inner, outer) in &call.bindings {
            let info = &self.script.function(callee).blobs[inner.0 as usize];
            if info.read_first {
                self.draft.read(outer, span);
            }
            if info.written {
                self.draft.write(outer);
            }
        }
        self.draft.function.body.push(Step::Call(Box::new(call)));
        self.copy(&copies.after, span);
    }

    /// The callee's name and the counter, skipping any that is the name of a Module here.
    fn free_prefix(&mut self, callee: FunctionId) -> Name {
        loop {
            let head = format!("{}{}", self.script.function(callee).name, self.counter);
            self.counter += 1;
            if !self.survey.assigned.contains(&*head) {
                return head.into();
            }
        }
    }

    fn renames(&mut self, attributes: &[Attribute]) -> bool {
        let Some(&rename) = attributes.iter().find(|(keyword, _)| &*keyword.name == "rename")
        else {
            return true;
        };
        let argument = attribute(self.file.tree, rename);
        if argument.i.is_none() && argument.f.is_none() {
            self.fail(
                Diagnostic::error("`rename` must be `True` or `False`")
                    .at(self.file.tree[rename.1].span),
            );
        }
        argument.i != Some(0) && argument.f != Some(0.0)
    }

    fn check_call(
        &mut self,
        callee: FunctionId,
        arguments: &[Blob],
        targets: &[Blob],
        span: Span,
    ) -> bool {
        let callee = self.script.function(callee);
        let Function { name, params, results, .. } = callee;
        let mismatch = |message: String| {
            let signature = format!(
                "its signature is `{name}({}) -> ({})`",
                params.join(", "),
                results.join(", ")
            );
            Diagnostic::error(message).at(span).note(signature)
        };
        let error = if arguments.len() != params.len() {
            mismatch(format!(
                "`{name}` takes {}, but is given {}",
                plural(params.len(), "argument"),
                arguments.len()
            ))
        } else if targets.len() != results.len() {
            mismatch(format!(
                "`{name}` has {}, but is used for {}",
                plural(results.len(), "result"),
                targets.len()
            ))
        } else if callee.failed {
            self.draft.function.failed = true;
            return false;
        } else if let Some((blob, read)) = callee.unset_read {
            let unset = callee.blobs[blob.0 as usize].name.replace('/', ".");
            let written = callee.blobs.iter().filter(|blob| blob.written);
            let written: Vec<_> = written.map(|blob| blob.name.replace('/', ".")).collect();
            let unset_text = match unset.split_once('.') {
                _ if !unset.starts_with('$') => format!("`{unset}`"),
                Some((_, field)) => format!("the field `{field}`"),
                None => "the result of a call".into(),
            };
            Diagnostic::error(format!("`{name}` reads {unset_text}, which nothing has assigned"))
                .at(read)
                .related(span, "in this call")
                .suggest(&unset, written.iter().map(String::as_str))
        } else {
            return true;
        };
        self.fail(error);
        false
    }

    /// Adds the callee's size to the caller's, if the sum is within the limits. The call
    /// lengthens no name by more than `longest`.
    fn count(
        &mut self,
        callee: FunctionId,
        (head, longest): (&str, usize),
        renames: bool,
        span: Span,
    ) -> bool {
        let callee = &self.script.functions[callee.0];
        let exposes = !renames || self.survey.globals.contains(head);
        let shares =
            if exposes { callee.blobs.len() + callee.prefixes.len() } else { callee.shared.len() };
        let mut size = self.draft.function.size;
        size.operators += callee.size.operators + 1;
        size.names += callee.size.names + 1;
        size.bytes += callee.size.bytes + (callee.size.names + 1) * longest;
        size.depth = size.depth.max(self.draft.depth + callee.size.depth);

        let over = |limit| {
            Diagnostic::error(format!("inlining `{}` goes over the limit of {limit}", callee.name))
        };
        let error = if size.operators > MAX_OPERATORS {
            over(format!("{MAX_OPERATORS} operators")).help("use a `while` loop to repeat a call")
        } else if size.bytes > MAX_NAME_BYTES {
            over(format!("{} MiB of blob names", MAX_NAME_BYTES >> 20))
        } else if self.script.shared_blobs + shares > MAX_SHARED_BLOBS {
            over(format!("{MAX_SHARED_BLOBS} blobs passed to and from calls"))
        } else if size.depth > MAX_DEPTH {
            too_deep()
        } else {
            self.draft.function.size = size;
            self.script.shared_blobs += shares;
            return true;
        };
        self.exceed(error.at(span));
        false
    }

    /// A result that is also a parameter starts as a copy of the argument. Gives the blobs that
    /// the callee is to write, which are the targets unless that copy would overwrite an argument.
    fn pass_through(
        &mut self,
        id: FunctionId,
        arguments: &[Blob],
        targets: &[Blob],
        copies: &mut Copies,
    ) -> Vec<Blob> {
        let mut outputs = targets.to_vec();
        let callee = self.script.function(id);
        let params: FxHashMap<_, _> = callee.params.iter().zip(arguments).collect();
        let passed: Vec<_> =
            callee.results.iter().map(|it| params.get(it).map(|it| **it)).collect();
        if passed.iter().all(Option::is_none) {
            return outputs;
        }
        let mut parts = vec![Vec::new(); targets.len()];
        for &(blob, sharing) in &callee.shared {
            if let Sharing::Result { index, path } = sharing {
                parts[index].push((blob, path));
            }
        }
        let mut by_root: FxHashMap<Name, Vec<Blob>> = FxHashMap::default();
        for &argument in arguments {
            by_root.entry(root(&self.draft.info(argument).name).into()).or_default().push(argument);
        }
        for (index, &target) in targets.iter().enumerate() {
            let callee = self.script.function(id);
            let Some(argument) = passed[index].filter(|&argument| argument != target) else {
                continue;
            };
            // The fields that the argument is known to have, and those that the callee uses.
            let module = &self.draft.info(argument).name;
            let known = self.draft.within(module).filter(|blob| blob.is_used());
            let mut given: Vec<String> =
                known.map(|blob| blob.name[module.len()..].into()).collect();
            let mut made = Vec::new();
            for &(blob, path) in &parts[index] {
                let info = &callee.blobs[blob.0 as usize];
                let needed = info.read_first || info.name.len() == path;
                if needed { &mut given } else { &mut made }.push(info.name[path..].into());
            }
            if given.is_empty() && made.is_empty() {
                given.push(String::new());
            }
            given.sort_unstable();
            given.dedup();
            made.retain(|path| given.binary_search(path).is_err());

            let name = |blob| &*self.draft.info(blob).name;
            let overlaps = |&other: &Blob| {
                is_within(name(other), name(target)) || is_within(name(target), name(other))
            };
            if by_root.get(root(name(target))).is_some_and(|related| related.iter().any(overlaps)) {
                outputs[index] = self.fresh();
                for path in given.iter().chain(&made) {
                    copies.after.push((
                        self.draft.field(outputs[index], path),
                        self.draft.field(target, path),
                    ));
                }
            }
            for path in &given {
                copies.before.push((
                    self.draft.field(argument, path),
                    self.draft.field(outputs[index], path),
                ));
            }
        }
        outputs
    }

    fn bind_shared(&mut self, call: &mut Inlined, arguments: &[Blob], targets: &[Blob]) {
        let callee = self.script.function(call.callee);
        call.bindings.extend(callee.shared.iter().map(|&(blob, sharing)| {
            let name = &callee.blobs[blob.0 as usize].name;
            let outer = match sharing {
                Sharing::Param { index, path } => self.draft.field(arguments[index], &name[path..]),
                Sharing::Result { index, path } => self.draft.field(targets[index], &name[path..]),
                Sharing::Global => self.draft.blob(name, true),
            };
            (blob, outer)
        }));
    }

    /// In `y = g(y)`, the result goes to a temporary if `g` reads its parameter after writing it.
    fn protect_arguments(&mut self, call: &mut Inlined, copies: &mut Copies) {
        let mut sources: FxHashMap<Blob, Vec<Blob>> = FxHashMap::default();
        let shared = &self.script.function(call.callee).shared;
        let mut results = Vec::new();
        for (at, (&(inner, outer), (_, sharing))) in call.bindings.iter().zip(shared).enumerate() {
            match sharing {
                Sharing::Result { .. } => results.push(at),
                _ => sources.entry(outer).or_default().push(inner),
            }
        }
        for at in results {
            let (result, target) = call.bindings[at];
            let Some(sources) = sources.get(&target) else { continue };
            let mut analysis = Analysis::new(self.script);
            if analysis.flow(call.callee, &[result], sources).misread {
                // What the callee leaves alone, or reads first, is the target's own value.
                let needs_old = analysis.reads_or_keeps(call.callee, result);
                let temporary = self.fresh();
                copies.before.extend(needs_old.then_some((target, temporary)));
                copies.after.push((temporary, target));
                call.bindings[at].1 = temporary;
            }
        }
    }

    /// Makes the callee's locals blobs of the caller, but for temporaries whose names are in use.
    fn expose_locals(&mut self, call: &mut Inlined, prefix: &str) {
        let underscore = self.variables.get("_").copied();
        let underscore = underscore.filter(|_| self.survey.reads_underscore(self.file.tree));
        let in_use = self.waiting.iter().copied().chain(underscore);
        let in_use: FxHashSet<String> =
            in_use.map(|blob| root(&self.draft.info(blob).name).into()).collect();
        let shared: FxHashSet<Blob> = call.bindings.iter().map(|binding| binding.0).collect();
        let mut ports: FxHashMap<Blob, Vec<Blob>> = FxHashMap::default();
        call.bindings
            .iter()
            .for_each(|&(inner, outer)| ports.entry(outer).or_default().push(inner));

        for local in (0..self.script.function(call.callee).blobs.len() as u32).map(Blob) {
            let info = &self.script.function(call.callee).blobs[local.0 as usize];
            if !info.is_used() || shared.contains(&local) {
                continue;
            }
            let name: Name = [prefix, &info.name].concat().into();
            if !self.variables.contains_key(root(&name)) {
                // A `global` that is still to come only reaches this local.
                self.survey.globals.remove(root(&name));
            }
            let outer = self.named(&name);
            let clashes = name.starts_with('$')
                && (in_use.contains(root(&name))
                    || ports.get(&outer).is_some_and(|ports| {
                        Analysis::new(self.script).interfere(call.callee, local, ports)
                    }));
            if !clashes {
                call.bindings.push((local, outer));
            }
        }
    }

    fn copy(&mut self, copies: &[(Blob, Blob)], span: Span) {
        for &(from, to) in copies {
            self.draft.push(Form::Plain("Copy", Box::default()), &[from], &[to], span);
        }
    }
}
