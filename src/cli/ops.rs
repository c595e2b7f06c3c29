//! The command `ops`.

use std::fmt::{self, Write};

use super::arguments::Ops;
use super::console::Console;
use crate::api::{Operator, OperatorKind, operators};
use crate::diagnostic::{Diagnostic, Error, mistakable};
use crate::frontend::specialize::catalog;

pub(super) fn ops(options: &Ops, console: &Console) -> Result<(), Error> {
    let all = operators();
    let Some(name) = &options.name else { return console.output(fmt::from_fn(|f| list(f, &all))) };
    let path =
        Vec::from_iter(name.split('.').map(|it| if it == "np" { "numpy" } else { it })).join(".");
    if let Some(members) = catalog::members(&path) {
        return console.output(String::from_iter(members.iter().map(|it| it.call() + "\n")));
    }
    if let Some(entry) = catalog::find(&path) {
        let doc = entry.doc().map_or(String::new(), |doc| doc + "\n\n");
        let module = &path[..path.len() - entry.name.len()];
        return console.output(format_args!(
            "{module}{}\n\n{doc}A part of the library of Python code.\n",
            entry.call()
        ));
    }
    let Some(Operator { parameters, kind, doc, .. }) = all.iter().find(|it| it.name == name) else {
        let error = Diagnostic::error(format!("there is no built-in or operator called `{name}`"));
        return Err(error
            .suggest(name, mistakable(name, all.iter().map(|it| -> &str { it.name })))
            .into());
    };
    let parameters = parameters.map_or(String::new(), |list| format!("({list})"));
    let kind = match kind {
        OperatorKind::Builtin => "A built-in of the .def language.",
        OperatorKind::Caffe2 => "A Caffe2 operator. The parameters after `*` are its arguments.",
    };
    console.output(format_args!("{name}{parameters}\n\n{doc}\n\n{kind}\n"))
}

fn list(f: &mut impl Write, all: &[Operator]) -> fmt::Result {
    for (title, kind) in
        [("Built-ins", OperatorKind::Builtin), ("\nCaffe2 operators", OperatorKind::Caffe2)]
    {
        writeln!(f, "{title}:")?;
        for Operator { name, doc, .. } in all.iter().filter(|it| it.kind == kind) {
            writeln!(
                f,
                "  {name:20} {}",
                doc.split_inclusive(". ").next().unwrap_or(doc).trim_end()
            )?;
        }
    }
    writeln!(f, "\nModules of Python code:")?;
    catalog::modules().try_for_each(|module| writeln!(f, "  {module}"))
}
