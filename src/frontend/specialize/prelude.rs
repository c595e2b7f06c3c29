//! Calling the functions of the prelude and the formulas of derivatives. Each is compiled when it is
//! first used, with only the functions that it mentions, so that a run starts at once.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::State;
use super::resolve::Resolved;
use crate::diagnostic::{Error, SourceMap};
use crate::frontend::lower::def::Library;
use crate::ir::rule::Formula;
use crate::ir::{Builder, Built, Problem, Value};
use crate::net::Net;
use crate::ops;
use crate::ops::prelude::{DERIVATIVES, OPERATORS};
use crate::ops::value::Val;

/// Specialises the prelude's `function` for `args`, in the open block and at the current site.
pub(crate) fn prelude(b: &mut Builder, function: &str, args: &[Val]) -> Built<Val> {
    let resolved = cached(function, || operator(function));
    run(b, resolved, args).map_err(|problem| in_the_callers_words(problem, function))
}

/// The same for a derivative's formula.
pub(super) fn formula(b: &mut Builder, formula: Formula, args: &[Value]) -> Built<Value> {
    let resolved = cached(formula, || {
        let (params, body) = formula.split_once(": ").expect("a formula has parameters");
        compile("formula", &format!("def formula({params}):\n    return {body}\n"), DERIVATIVES)
    });
    let (site, args) = (b.site, Vec::from_iter(args.iter().map(|&arg| Val::from(arg))));
    let result = run(b, resolved, &args)?;
    b.site = site;
    result.numbers()[0].tensor(b)
}

fn run(b: &mut Builder, resolved: &'static Resolved<'static>, args: &[Val]) -> Built<Val> {
    let signature = resolved.net.signature().expect("netc made the net");
    assert_eq!(signature.params.len(), args.len());
    let mut state = State::new(resolved, None);
    for (port, arg) in signature.params.iter().zip(args) {
        if let Some(blob) = resolved.blob(&port.blob) {
            state.set(blob, arg.clone());
        }
    }
    state.run(b, &resolved.nodes)?;
    let blobs = signature.results.iter().filter_map(|port| resolved.blob(&port.blob));
    let mut results = blobs.map(|blob| state.read(b, blob)).collect::<Built<Vec<_>>>()?;
    let is_alone = matches!(&signature.results[..], [only] if only.name != "out0");
    Ok(if is_alone { results.remove(0) } else { Val::tuple(results) })
}

/// Keeps a message from naming a parameter of a built-in that only the prelude has called.
fn in_the_callers_words(problem: Problem, function: &str) -> Problem {
    let called = function.strip_prefix("builtin_").and_then(ops::find);
    let (Some(called), Some((name, demand))) = (called, &problem.demand) else { return problem };
    if called.params.split(", ").any(|param| param.split('=').next() == Some(*name)) {
        return problem;
    }
    let message = format!("an argument of `{}` {demand}", called.name);
    problem.help.iter().fold(Problem::new(problem.kind, message), Problem::help)
}

/// The prelude is finite, so its nets are kept for as long as the process lives.
fn cached(key: &str, compile: impl FnOnce() -> Net) -> &'static Resolved<'static> {
    static NETS: LazyLock<Mutex<FxHashMap<String, &Resolved>>> = LazyLock::new(Mutex::default);
    let mut nets = NETS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(resolved) = nets.get(key) {
        return resolved;
    }
    let net: &Net = Box::leak(Box::new(compile()));
    let results: Vec<_> = net
        .signature()
        .iter()
        .flat_map(|signature| &signature.results)
        .map(|port| port.blob.as_str())
        .collect();
    let resolved =
        Box::leak(Box::new(Resolved::new(net, &results).expect("the prelude is well formed")));
    nets.insert(key.to_owned(), resolved);
    resolved
}

/// The name of each function of a `file`, and its text after `def`.
fn functions(file: &str) -> impl Iterator<Item = (&str, &str)> {
    file.split("\ndef ").skip(1).filter_map(|text| Some((text.split_once('(')?.0, text)))
}

fn operator(function: &str) -> Net {
    let found =
        |file| functions(file).find(|(name, _)| *name == function).map(|(_, text)| (text, file));
    let (text, file) = OPERATORS.into_iter().find_map(found).expect("the prelude has the function");
    compile(function, &format!("def {text}"), file)
}

/// The net of `entry`, which `text` defines. What that mentions comes from `file`.
fn compile(entry: &str, text: &str, file: &str) -> Net {
    let mut unused: FxHashMap<_, _> = functions(file).filter(|(name, _)| *name != entry).collect();
    let (mut source, mut pending) = (text.to_owned(), vec![text]);
    while let Some(text) = pending.pop() {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        for helper in words.filter_map(|word| unused.remove(word)) {
            source.extend(["\ndef ", helper]);
            pending.push(helper);
        }
    }
    let (mut library, mut sources, mut reports) =
        (Library::default(), SourceMap::default(), Vec::new());
    let no_imports = &mut |_: &str, name: &str| Err(format!("no `{name}`"));
    library.define(&mut sources, "prelude.def", &source, no_imports, &mut reports);
    let net = library.create_net(entry, &Default::default(), &sources, &mut reports);
    net.unwrap_or_else(|| panic!("{}", Error::new(reports, sources.into())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::Rule;

    #[test]
    fn each_function_compiles_with_only_what_it_mentions() {
        for file in OPERATORS.into_iter().chain([DERIVATIVES]) {
            for (name, text) in functions(file) {
                assert_eq!(compile(name, &format!("def {text}"), file).name(), name);
            }
        }
    }

    #[test]
    fn each_composite_takes_its_operators_parameters() {
        for op in ops::all().filter(|op| matches!(op.rule, Rule::Prelude)) {
            let net = operator(&format!("builtin_{}", op.name));
            let declared = op.params.split(", ").filter(|param| *param != "*").count();
            assert_eq!(net.signature().unwrap().params.len(), declared, "{}", op.name);
        }
    }
}
