//! Calling the functions of the prelude, each loaded when it is first used.

use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::State;
use super::resolve::Resolved;
use crate::diagnostic::{Error, SourceMap};
use crate::ir::{Builder, Built, Problem};
use crate::lower::def::Library;
use crate::net::Net;
use crate::ops;
use crate::ops::prelude::{FILES, STORED};
use crate::ops::value::Val;

/// Specialises the prelude's `function` for `args`, in the open block and at the current site.
pub(crate) fn prelude(b: &mut Builder, function: &str, args: &[Val]) -> Built<Val> {
    let resolved = compiled(function);
    let signature = resolved.net.signature().expect("netc made the net");
    assert_eq!(signature.params.len(), args.len(), "the arguments of {function}");
    let mut state = State::new(resolved, None);
    for (port, arg) in signature.params.iter().zip(args) {
        if let Some(blob) = resolved.blob(&port.blob) {
            state.set(blob, arg.clone());
        }
    }
    state.run(b, &resolved.nodes).map_err(|problem| in_the_callers_words(problem, function))?;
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
fn compiled(function: &str) -> &'static Resolved<'static> {
    static NETS: LazyLock<Mutex<FxHashMap<String, &Resolved>>> = LazyLock::new(Mutex::default);
    let mut nets = NETS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(resolved) = nets.get(function) {
        return resolved;
    }
    let net = if const { STORED.is_some() } { load(function) } else { compile(function) };
    let net: &Net = Box::leak(Box::new(net.unwrap_or_else(|error| panic!("{error}"))));
    let results: Vec<_> = net
        .signature()
        .iter()
        .flat_map(|signature| &signature.results)
        .map(|port| port.blob.as_str())
        .collect();
    let resolved =
        Box::leak(Box::new(Resolved::new(net, &results).expect("the prelude is well formed")));
    nets.insert(function.to_owned(), resolved);
    resolved
}

fn load(function: &str) -> Result<Net, Error> {
    let mut rest = STORED.unwrap_or_default();
    let mut next = || {
        let length = prost::decode_length_delimiter(&mut rest).ok()?;
        rest.split_off(..length)
    };
    let mut nets = std::iter::from_fn(|| Some((next()?, next()?)));
    Net::from_bytes(
        nets.find(|(name, _)| *name == function.as_bytes()).ok_or_else(|| lacks(function))?.1,
    )
}

fn lacks(function: &str) -> Error {
    Error::message(format!("the prelude lacks `{function}`"))
}

fn compile(function: &str) -> Result<Net, Error> {
    static LIBRARIES: [OnceLock<(Library, SourceMap)>; FILES.len()] =
        [const { OnceLock::new() }; FILES.len()];
    let header = format!("\ndef {function}(");
    let at =
        FILES.iter().position(|(_, text)| text.contains(&header)).ok_or_else(|| lacks(function))?;
    let mut reports = Vec::new();
    let (library, sources) = LIBRARIES[at].get_or_init(|| {
        let (mut library, mut sources) = (Library::default(), SourceMap::default());
        library.define(
            &mut sources,
            FILES[at].0,
            FILES[at].1,
            &mut |_, name| Err(format!("no `{name}`")),
            &mut reports,
        );
        (library, sources)
    });
    let net = library.create_net(function, &Default::default(), sources, &mut reports);
    net.ok_or_else(|| Error::new(reports, sources.clone().into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::proto::NetDef;
    use crate::ops::Rule;

    /// A problem in the prelude is reported at its caller, so its nets need no origins.
    fn strip(net: &mut NetDef) {
        for op in &mut net.op {
            op.debug_info = None;
            op.arg.iter_mut().filter_map(|argument| argument.n.as_deref_mut()).for_each(strip);
        }
    }

    #[test]
    fn the_compiled_nets_are_those_of_the_files() {
        let functions = FILES
            .iter()
            .flat_map(|(_, text)| text.lines())
            .filter_map(|line| line.strip_prefix("def ")?.split('(').next());
        let mut bytes = ops::prelude::checksum().to_le_bytes().to_vec();
        for function in functions {
            let net = compile(function).unwrap();
            let mut def = net.def().clone();
            strip(&mut def);
            let net = Net::assemble(def, net.signature().unwrap().clone(), SourceMap::default());
            for part in [function.as_bytes(), &net.to_bytes().unwrap()] {
                prost::encode_length_delimiter(part.len(), &mut bytes).unwrap();
                bytes.extend(part);
            }
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/ops/prelude/compiled.bin");
        if std::env::var_os("NETC_BLESS").is_some() {
            std::fs::write(path, &bytes).unwrap();
        }
        assert!(
            std::fs::read(path).unwrap() == bytes,
            "run `NETC_BLESS=1 cargo test --lib prelude`"
        );
    }

    #[test]
    fn each_composite_takes_its_operators_parameters() {
        for op in ops::all().filter(|op| matches!(op.rule, Rule::Prelude)) {
            let net = compile(&format!("builtin_{}", op.name)).unwrap();
            let declared = op.params.split(", ").filter(|param| *param != "*").count();
            assert_eq!(net.signature().unwrap().params.len(), declared, "{}", op.name);
        }
    }
}
