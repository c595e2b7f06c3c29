//! The top level of Python files, their imports, and a Python entry.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::captures::Mentions;
use super::code::{Arg, Blob, Op, Role};
use super::finish::{Terminal, Terminals, finish};
use super::library::{Item, Library, MAIN, ModuleId};
use super::lowerer::Lowerer;
use super::needed::Needs;
use super::package::member_name;
use super::value::Value;
use crate::diagnostic::{Diagnostic, Error, SourceMap, Span};
use crate::kernels::DType;
use crate::net::Net;
use crate::net::signature::Annotation;
use crate::syntax::tree::*;

impl Library {
    /// Whether the Python function `name` has one of netc's annotations.
    pub fn states_types(&self, name: &str) -> bool {
        let Some(&Item::Python { def: Some(def), .. }) = self.module(MAIN).item(name) else {
            return false;
        };
        self.tree[def]
            .params
            .iter()
            .filter_map(|it| it.hint)
            .any(|hint| stated_dtype(&self.tree, hint).is_some())
    }

    /// The net called `name` that has the code of a module with the one statement `text`, of the library.
    pub fn statement_net(name: &str, text: &str) -> Net {
        let (mut library, mut sources, mut reports, externs) =
            <(Self, SourceMap, Vec<_>, _)>::default();
        library.define_python(
            &mut sources,
            name,
            text,
            &mut |_, _| Err(String::new()),
            &mut reports,
        );
        let mut lowerer = Lowerer::new(&library, &externs, &sources);
        let (module, body) = (ModuleId(1), library.expanded().1);
        lowerer.top_level(module, Span::default(), |this| {
            this.frame_mut().captured = Rc::new(Mentions::of(this.tree, body).captured);
            this.block(body);
        });
        reports.append(&mut lowerer.errors);
        assert!(reports.is_empty(), "{}", Error::new(reports, sources.clone().into()));
        finish(name, lowerer.code, Terminals::default(), &sources)
    }
}

impl Lowerer<'_> {
    /// Writes the code of each file that the net needs, before all else.
    pub fn python_modules(&mut self) {
        // A `.def` file that Python code imports is lowered later, so all that it imports counts.
        let mut importers = FxHashSet::default();
        for (item, span) in self.library.modules.iter().flat_map(|it| it.items.values()) {
            if let Item::Python { module, member, def: None } = item {
                self.python_uses.insert((module.clone(), member.clone()));
                importers.insert(span.file);
            }
        }
        let (modules, members): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.python_uses).into_iter().unzip();
        let modules = Vec::from_iter(modules.iter().map(|it| &**it));
        let attributes = self.tree.exprs.iter().filter_map(|it| match &it.kind {
            ExprKind::Field(_, field) if importers.contains(&field.span.file) => {
                Some(field.name.clone())
            }
            _ => None,
        });
        let needs = self
            .library
            .needed(&modules, &Vec::from_iter(attributes.chain(members.iter().flatten().cloned())));
        let (mut ops, ()) = self.capture(|this| {
            needs.iter().for_each(|(module, needs)| this.python_module(*module, needs))
        });
        ops.append(&mut self.code.preamble);
        self.code.preamble = ops;
    }

    fn python_module(&mut self, module: ModuleId, needs: &Needs) {
        let Some(script) = &self.library.module(module).script else {
            return self.def_module(module, needs);
        };
        let span = script.body.first().map_or(Span::default(), |it| self.tree[*it].span);
        let first = needs
            .statements()
            .next()
            .map_or(Span { end: span.start, ..span }, |it| self.tree[it.id].span);
        self.top_level(module, Span { end: first.start, ..first }, |this| {
            if let Some(failure) = &script.failure {
                this.report(failure.clone());
            }
            for statement in needs.statements() {
                let (block, span) = ([statement.id], this.tree[statement.id].span);
                this.frame_mut().captured = Rc::new(Mentions::of(this.tree, &block).captured);
                let (body, ()) = this.capture(|this| this.block(&block));
                this.frame_mut().is_reachable = true;
                let attempt = this
                    .op("Try", &[], &[], Span { end: span.start, ..span })
                    .with("body", Arg::Net(body))
                    .with("attempt", Arg::Int(1));
                let [names, changes] = [&statement.binds, &statement.changes]
                    .map(|it| Arg::Strings(it.iter().cloned().collect()));
                this.produce(attempt.with("names", names).with("changes", changes));
            }
        });
    }

    /// A `.def` file as Python code imports it. Its functions are values, and its constants what such give.
    fn def_module(&mut self, module: ModuleId, needs: &Needs) {
        let (mut members, mut place) = (Vec::new(), Span::default());
        let preamble = std::mem::take(&mut self.code.preamble);
        for name in &needs.names {
            place = self.library.module(module).items[name].1;
            let (ops, value) = self.capture(|this| {
                this.in_frame(None, module, None, None, |this| this.exported(module, name, place))
            });
            members.push((name, ops, value, place));
        }
        self.code.preamble = preamble;
        self.top_level(module, place, |this| {
            for (name, ops, value, span) in members {
                this.code.ops.extend(ops);
                let value = this.operand(&value, span);
                this.emit(
                    this.op("SetGlobal", &[value], &[], span).with("name", Arg::Str(name.clone())),
                );
            }
        });
    }

    fn top_level(&mut self, module: ModuleId, span: Span, lower: impl FnOnce(&mut Self)) {
        let result = self.code.temporary();
        self.in_frame(None, module, None, None, |this| {
            let (body, ()) = this.capture(|this| {
                lower(this);
                this.write(result, &Value::NONE, span);
            });
            let op = this
                .op("Function", &[], &[], span)
                .with("name", Arg::Str(this.library.module(module).name.as_str().into()));
            let op = op.with("module", Arg::Int(1)).with("python", Arg::Int(1));
            Value::Blob(
                this.produce(op.with("body", Arg::Net(body)).with("result", Arg::Blob(result))),
            )
        });
    }

    pub fn import_module(&mut self, name: &str, span: Span) -> Op {
        self.op("Import", &[], &[], span).with("name", Arg::Str(name.into()))
    }

    /// What `.def` code means by a module of Python's, or by a member of one.
    pub fn python_item(&mut self, module: &Name, member: Option<&Name>, span: Span) -> Value {
        self.python_uses.insert((module.clone(), member.cloned()));
        // Its top level runs before any branch.
        self.at_top_level(self.frame().module, |this| {
            let op = this.import_module(module, span);
            let whole = this.produce(op);
            let item = member.map_or(whole, |name| this.get_field(whole, name, span));
            this.code.pin(item);
            Value::Blob(item)
        })
    }

    pub fn import_statement(&mut self, stmt: &StmtKind, span: Span) {
        let script =
            self.library.module(self.frame().module).script.as_ref().expect("it is Python");
        let import = |this: &mut Self, name: &str| {
            let op = this.import_module(name, span);
            this.produce(op)
        };
        match stmt {
            StmtKind::Import { module, alias: Some(alias) } => {
                let whole = import(self, &module.name);
                self.assign_name(&alias.name, Value::Blob(whole), span);
            }
            StmtKind::Import { module, alias: None } => {
                let root = module.name.split('.').next().unwrap_or_default();
                import(self, &module.name);
                let whole = import(self, root);
                self.assign_name(&root.into(), Value::Blob(whole), span);
            }
            StmtKind::FromImport { module, names } => {
                let module = script.resolve(&module.name);
                for (name, alias) in names {
                    let member = match (&*module, &*name.name) {
                        (_, "*") => {
                            let op = self.import_module(&module, span).with("star", Arg::Int(1));
                            self.produce(op);
                            continue;
                        }
                        ("", _) => import(self, &member_name("", &name.name)),
                        _ => {
                            let whole = import(self, &module);
                            let op = self
                                .op("GetField", &[whole], &[], name.span)
                                .with("name", Arg::Str(name.name.clone()));
                            self.produce(op.with("imports", Arg::Int(1)))
                        }
                    };
                    self.assign_name(
                        &alias.as_ref().unwrap_or(name).name,
                        Value::Blob(member),
                        span,
                    );
                }
            }
            _ => {}
        }
    }

    /// Calls the function that `def` defines in `module` with the net's inputs.
    pub fn python_entry(&mut self, module: &Name, id: DefId) -> Terminals {
        let (def, mut terminals) = (&self.tree[id], Terminals::default());
        let terminal = |this: &mut Self, name: &str, optional| {
            let blob = this.code.blob(Role::Local { name: name.into(), call: None });
            Terminal { name: name.into(), blob, annotation: None, optional }
        };
        let params = Vec::from_iter(def.params.iter().filter(|it| it.splice == Splice::None));
        terminals.results.push(terminal(self, "out", false));
        for param in &params {
            let annotation = param.hint.and_then(|hint| self.stated_by(hint));
            terminals.params.push(Terminal {
                annotation,
                ..terminal(self, &param.name.name, param.default.is_some())
            });
            // A parameter called `out` must not hide the result.
            let suffix = if &*param.name.name == "out" && has_result(self.tree, &def.body) {
                "_"
            } else {
                ""
            };
            terminals.results.push(terminal(self, &format!("{}{suffix}", param.name.name), true));
        }
        let blobs = |all: &[Terminal]| Vec::<Blob>::from_iter(all.iter().map(|it| it.blob));
        let passing = params.iter().map(|it| {
            if it.passing == Passing::ByKeyword {
                format!("*{}", it.name.name).into()
            } else {
                it.name.name.clone()
            }
        });
        let op = Op::new(
            "Enter",
            &blobs(&terminals.params),
            &blobs(&terminals.results),
            def.name.span.into(),
        );
        let op = op
            .with("module", Arg::Str(module.clone()))
            .with("name", Arg::Str(def.name.name.clone()));
        self.emit(op.with("passing", Arg::Strings(passing.collect())));
        self.python_uses.insert((module.clone(), Some(def.name.name.clone())));
        self.python_modules();
        Terminals { is_python: true, ..terminals }
    }

    /// What a hint such as `netc.float32["N", 3]` states. Python ignores any other, and so does netc.
    fn stated_by(&mut self, hint: ExprId) -> Option<Annotation> {
        let ((name, dims), span) = (stated_dtype(self.tree, hint)?, &self.tree[hint].span);
        let sizes = dims.iter().map(|&dim| match &self.tree[dim].kind {
            ExprKind::Literal(Literal::Str(text)) => text,
            ExprKind::Literal(Literal::None) => "_",
            ExprKind::Literal(_) => self.sources.snippet(self.tree[dim].span),
            _ => "?",
        });
        let text = if dims.is_empty() {
            name.to_string()
        } else {
            format!("{name}[{}]", Vec::from_iter(sizes).join(", "))
        };
        let parsed = text.parse().ok().filter(|_| DType::from_name(name).is_some());
        if parsed.is_none() {
            let error = Diagnostic::error("this is not an annotation of netc's").at(*span);
            self.errors.push(error.help("write a dtype, with sizes that are integers, names in quotes or `...`, as in `netc.float32[\"N\", 3]`"));
        }
        parsed
    }
}

fn has_result(tree: &Tree, block: &Block) -> bool {
    block.iter().map(|it| &tree[*it].kind).any(|it| {
        matches!(it, StmtKind::Return(Some(_)))
            || it.blocks().any(|it| crate::diagnostic::recurse(|| has_result(tree, it)))
    })
}

/// The member of netc's package that a hint names, and its subscripts.
fn stated_dtype(tree: &Tree, hint: ExprId) -> Option<(&Name, &[ExprId])> {
    let Expr { kind, span } = &tree[hint];
    let (dtype, dims) = if let ExprKind::Subscript(dtype, dims) = kind {
        (*dtype, &dims[..])
    } else {
        (hint, &[][..])
    };
    let imports = tree.stmts.iter().filter(|it| it.span.file == span.file);
    let name = imports.into_iter().find_map(|stmt| match (&stmt.kind, &tree[dtype].kind) {
            (StmtKind::Import { module, alias }, ExprKind::Field(base, field)) if &*module.name == "netc" => {
                matches!(&tree[*base].kind, ExprKind::Name(it) if *it == alias.as_ref().unwrap_or(module).name).then_some(&field.name)
            }
            (StmtKind::FromImport { module, names }, ExprKind::Name(own)) if &*module.name == "netc" => {
                names.iter().find(|(name, alias)| alias.as_ref().unwrap_or(name).name == *own).map(|it| &it.0.name)
            }
            _ => None,
        })?;
    Some((name, dims))
}
