//! What any net takes, gives and keeps, and which port a caller's name means.

use std::borrow::Cow;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::{Diagnostic, Error};
use crate::frontend::specialize::{Usage, verify};
use crate::ir::HostCode;
use crate::net::Net;
use crate::net::signature::{Annotation, Port, Signature};

/// A net with its ports.
pub(crate) struct Interface {
    pub net: Net,
    pub signature: Signature,
    /// The blobs that some operator writes.
    pub written: FxHashSet<String>,
    /// Those that may be read before they are written.
    pub free: FxHashSet<String>,
    /// The application's own operators.
    pub host_code: Vec<HostCode>,
    /// Positions among [`Interface::ports`].
    by_name: FxHashMap<String, usize>,
}

/// What a caller's name means.
pub(crate) struct Target<'a> {
    /// Its position among [`Interface::ports`].
    pub port: usize,
    /// The port's name, then `/field` for each level of a Module.
    pub name: Cow<'a, str>,
}

impl Interface {
    /// `fetched` are blobs to give as results too.
    pub fn new(net: &Net, fetched: &[String]) -> Result<Self, Error> {
        let usage = verify(net).map_err(|errors| Error::new(errors, net.sources().clone()))?;
        let mut signature =
            net.signature().cloned().unwrap_or_else(|| derive(net, &usage, fetched));
        for name in fetched {
            if signature.results.iter().all(|result| result.name != *name) {
                signature.results.push(Port::named(name));
            }
        }
        let ports = || signature.params.iter().chain(&signature.globals);
        let blobs = || usage.written.iter().chain(ports().map(|port| &port.blob));
        let exists = |name| usage.written.contains(name) || ports().any(|port| port.blob == *name);
        if let Some(name) = fetched.iter().find(|&name| !exists(name)) {
            let error =
                Diagnostic::error(format!("cannot fetch `{name}`: the net has no such blob"));
            return Err(error.suggest(name, blobs().map(String::as_str)).into());
        }
        let (written, free) = (usage.written, usage.free.into_iter().collect());
        Ok(Self { written, free, ..Self::unverified(net, signature) })
    }

    /// The ports that a net states, for one that cannot be verified.
    pub fn stated(net: &Net) -> Signature {
        let usage = Usage { free: Vec::new(), written: FxHashSet::default() };
        let derived = || {
            let params = net.def().external_input.iter().collect::<IndexSet<_>>();
            let params = params.iter().map(|name| Port::named(name)).collect();
            Signature { params, ..derive(net, &usage, &[]) }
        };
        net.signature().cloned().unwrap_or_else(derived)
    }

    /// Enough for checking, which verifies the net as it goes.
    pub(super) fn unverified(net: &Net, signature: Signature) -> Self {
        let mut by_name = FxHashMap::default();
        for (at, port) in signature.params.iter().chain(&signature.globals).enumerate() {
            by_name.entry(port.name.clone()).or_insert(at);
        }
        let (written, free, host_code) = Default::default();
        Self { net: net.clone(), signature, written, free, host_code, by_name }
    }

    /// The parameters, then the globals.
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        self.signature.params.iter().chain(&self.signature.globals)
    }

    pub fn port(&self, at: usize) -> &Port {
        let Signature { params, globals, .. } = &self.signature;
        params.get(at).unwrap_or_else(|| &globals[at - params.len()])
    }

    /// For each of the ports, those of `items` that belong to it.
    pub fn by_port<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        port: fn(&T) -> usize,
    ) -> Vec<Vec<T>> {
        let mut groups = Vec::from_iter(self.ports().map(|_| Vec::new()));
        items.into_iter().for_each(|item| groups[port(&item)].push(item));
        groups
    }

    pub fn is_global(&self, port: usize) -> bool {
        port >= self.signature.params.len()
    }

    /// `a.b` and `a/b` both name a field. Only in a checked net is a port a whole Module.
    pub fn find<'a>(&self, name: &'a str) -> Option<Target<'a>> {
        if let Some(&port) = self.by_name.get(name) {
            return Some(Target { port, name: name.into() });
        }
        let name: Cow<str> =
            if name.contains('.') { name.replace('.', "/").into() } else { name.into() };
        let whole = if self.signature.checked { name.split('/').next()? } else { &name };
        Some(Target { port: *self.by_name.get(whole)?, name })
    }

    /// The annotation of the tensor that a caller knows as `name`.
    pub fn annotation(&self, name: &str) -> Option<&Annotation> {
        self.port(*self.by_name.get(name)?).annotation.as_ref()
    }

    pub fn error(&self, reports: Vec<Diagnostic>) -> Error {
        Error::new(reports, self.net.sources().clone())
    }
}

/// The signature of a net that netc did not make.
fn derive(net: &Net, usage: &Usage, fetched: &[String]) -> Signature {
    let def = net.def();
    let mut results: IndexSet<&String> = def.external_output.iter().collect();
    if results.is_empty() && fetched.is_empty() {
        results.extend(def.op.last().into_iter().flat_map(|op| &op.output));
    }
    let unwritten = |blob: &&String| !usage.written.contains(*blob);
    let needed: IndexSet<&String> =
        usage.free.iter().chain(results.iter().copied()).filter(unwritten).collect();
    let params: IndexSet<&String> =
        def.external_input.iter().chain(&usage.free).chain(needed.iter().copied()).collect();
    Signature {
        params: params
            .iter()
            .map(|name| Port { optional: !needed.contains(name), ..Port::named(name) })
            .collect(),
        results: results.iter().map(|name| Port::named(name)).collect(),
        ..Signature::default()
    }
}
