//! Calling the functions of the prelude, each compiled when it is first used.

use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

use super::State;
use super::resolve::Resolved;
use crate::diagnostic::{Error, SourceMap};
use crate::ir::{Builder, Built};
use crate::lower::def::Library;
use crate::net::Net;
use crate::ops::prelude::FILES;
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
    state.run(b, &resolved.nodes)?;
    let blobs = signature.results.iter().filter_map(|port| resolved.blob(&port.blob));
    let mut results = blobs.map(|blob| state.read(b, blob)).collect::<Built<Vec<_>>>()?;
    let is_alone = matches!(&signature.results[..], [only] if only.name != "out0");
    Ok(if is_alone { results.remove(0) } else { Val::tuple(results) })
}

/// The prelude is finite, so its nets are kept for as long as the process lives.
fn compiled(function: &str) -> &'static Resolved<'static> {
    static NETS: LazyLock<Mutex<FxHashMap<String, &Resolved>>> = LazyLock::new(Mutex::default);
    let mut nets = NETS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(resolved) = nets.get(function) {
        return resolved;
    }
    let net: &Net =
        Box::leak(Box::new(compile(function).unwrap_or_else(|error| panic!("{error}"))));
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

fn compile(function: &str) -> Result<Net, Error> {
    static LIBRARIES: [OnceLock<(Library, SourceMap)>; FILES.len()] =
        [const { OnceLock::new() }; FILES.len()];
    let header = format!("\ndef {function}(");
    let at = FILES
        .iter()
        .position(|(_, text)| text.contains(&header))
        .ok_or_else(|| Error::message(format!("the prelude lacks `{function}`")))?;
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
    use crate::ops::{self, Rule};

    #[test]
    fn every_function_compiles() {
        let functions = FILES
            .iter()
            .flat_map(|(_, text)| text.lines())
            .filter_map(|line| line.strip_prefix("def ")?.split('(').next());
        let errors: Vec<_> = functions.filter_map(|function| compile(function).err()).collect();
        assert!(errors.is_empty(), "{errors:?}");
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
