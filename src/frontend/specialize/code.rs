//! The code of a `Function`, whose blobs are its own.

use super::resolve::{Blob, Resolved, site, text, texts};
use crate::diagnostic::{Diagnostic, recurse};
use crate::net::Net;
use crate::net::proto::OperatorDef;

pub(super) struct Code<'n> {
    pub net: Resolved<'n>,
    pub def: &'n OperatorDef,
    pub name: &'n str,
    pub is_python: bool,
    pub params: Vec<Param<'n>>,
    /// Where its last inputs go. `None` for one that it never mentions.
    pub captured: Vec<Option<Blob>>,
    pub result: Blob,
    /// Where a method of `.def` leaves its object.
    pub receiver: Option<Blob>,
}

pub(super) struct Param<'n> {
    pub name: &'n str,
    pub blob: Option<Blob>,
    pub passing: Passing,
    pub has_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passing {
    ByPosition,
    EitherWay,
    Rest,
    ByKeyword,
    Keywords,
}

impl<'n> Code<'n> {
    pub fn new(net: &'n Net, def: &'n OperatorDef) -> Result<Self, Vec<Diagnostic>> {
        let malformed = || {
            let error = Diagnostic::error("the arguments of `Function` do not match its inputs");
            vec![site(net, "", def).locate(error)]
        };
        let body = def.argument("body").and_then(|it| it.n.as_deref()).ok_or_else(malformed)?;
        let (ends, is_python) =
            ([text(def, "result"), text(def, "receiver")], def.argument("python").is_some());
        let resolved = Resolved::with_rules(net, body, &ends, is_python)?;
        let (mut params, mut blobs, mut passing) =
            (Vec::<Param>::new(), texts(def, "params"), Passing::EitherWay);
        for spelled in texts(def, "signature") {
            let name = spelled.trim_start_matches('*').trim_end_matches('=');
            let own =
                [passing, Passing::Rest, Passing::Keywords][spelled.matches('*').count().min(2)];
            passing = if own == Passing::Rest { Passing::ByKeyword } else { passing };
            match name {
                "/" => params.iter_mut().for_each(|param| param.passing = Passing::ByPosition),
                "" => {}
                _ => {
                    let blob = resolved.blob(blobs.next().ok_or_else(malformed)?);
                    params.push(Param {
                        name,
                        blob,
                        passing: own,
                        has_default: spelled.ends_with('='),
                    });
                }
            }
        }
        let captured = Vec::from_iter(texts(def, "captured").map(|name| resolved.blob(name)));
        if def.input.len() != captured.len() + params.iter().filter(|it| it.has_default).count() {
            return Err(malformed());
        }
        let [result, receiver] =
            ends.map(|name| resolved.blob(name).expect("outputs are resolved"));
        let receiver = (!ends[1].is_empty()).then_some(receiver);
        Ok(Self {
            net: resolved,
            def,
            name: text(def, "name"),
            is_python,
            params,
            captured,
            result,
            receiver,
        })
    }
}

impl Drop for Code<'_> {
    fn drop(&mut self) {
        recurse(|| self.net.nodes.clear());
    }
}
