//! The format version, signature and source map, as arguments of the outermost net.
//!
//! Each table is one argument, whose rows take their texts from `strings` and their numbers from
//! `ints`. `docs/reference/net-format.md` lists the columns.

use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::proto::{Argument, NetDef};
use super::signature::{Port, Signature};
use crate::diagnostic::{Call, CallId, FileId, Origin, SourceFile, SourceMap, Span};

const VERSION: i64 = 2;
const NONE: i64 = -1;
const ARGUMENTS: [&str; 8] = [
    "netc.format",
    "netc.params",
    "netc.results",
    "netc.globals",
    "netc.texts",
    "netc.files",
    "netc.calls",
    "netc.checked",
];

/// What a file holds before and after the net proper. Protobuf has no end marker, so the two are
/// also what shows that a file was cut between fields.
pub(super) fn write(signature: &Signature, sources: &SourceMap) -> [NetDef; 2] {
    let [texts, files] = write_files(&sources.files);
    let tables = [
        write_ports("netc.params", &signature.params),
        write_ports("netc.results", &signature.results),
        write_ports("netc.globals", &signature.globals),
        texts,
        files,
        write_calls(&sources.calls),
    ];
    let checked = Argument::int(
        "netc.checked",
        i64::from(signature.checked) + i64::from(signature.is_python),
    );
    let tables = tables.into_iter().filter(|table| !table.strings.is_empty());
    [vec![Argument::int("netc.format", VERSION)], tables.chain([checked]).collect()]
        .map(|arg| NetDef { arg, ..NetDef::default() })
}

/// Removes what [`write`] wrote from `def`. `None` if netc did not make the net.
pub(super) fn take(def: &mut NetDef) -> Result<Option<(Signature, SourceMap)>, String> {
    let mut remove = |name: &str| {
        let at = def.arg.iter().position(|argument| argument.name() == name)?;
        let mut argument = def.arg.remove(at);
        let (n, nets) = (argument.n.take(), std::mem::take(&mut argument.nets));
        n.map(|net| *net).into_iter().chain(nets).for_each(NetDef::dismantle);
        Some(argument)
    };
    match remove("netc.format").map(|argument| argument.i()) {
        None => return Ok(None),
        Some(1..=VERSION) => {}
        Some(version) if version > VERSION => {
            return Err(format!(
                "the net has format version {version}, but this netc reads only up to version \
                 {VERSION}: it needs a newer netc"
            ));
        }
        Some(version) => return Err(format!("the net has the invalid format version {version}")),
    }
    let rules = remove("netc.checked").ok_or("it is truncated: its last part is missing")?.i();
    let mut table = |name| Table::new(remove(name).unwrap_or_default());
    let mut ports = |name| read_ports(table(name)).ok_or("the net's signature is damaged");
    let (params, results) = (ports("netc.params")?, ports("netc.results")?);
    let signature = Signature {
        params,
        results,
        globals: ports("netc.globals")?,
        checked: rules != 0,
        is_python: rules == 2,
    };
    let sources = read_sources(table("netc.texts"), table("netc.files"), table("netc.calls"));
    if def.arg.iter().any(|argument| ARGUMENTS.contains(&argument.name())) {
        return Err("the net has two signatures, as if two files had been joined".into());
    }
    Ok(Some((signature, sources.ok_or("the net's source map is damaged")?)))
}

fn write_ports(name: &str, ports: &[Port]) -> Argument {
    let texts = ports.iter().flat_map(|port| {
        let annotation = port.annotation.as_ref().map(ToString::to_string);
        [port.name.clone(), port.blob.clone(), annotation.unwrap_or_default()]
    });
    let ints = ports.iter().map(|port| port.optional.into()).collect();
    Argument { ints, ..Argument::strings(name, texts) }
}

fn read_ports(mut table: Table) -> Option<Vec<Port>> {
    let mut ports = Vec::new();
    while !table.is_done() {
        let (name, blob, text) = (table.text()?, table.text()?, table.text()?);
        let annotation = if text.is_empty() { None } else { Some(text.parse().ok()?) };
        ports.push(Port { name, blob, annotation, optional: table.number()? != 0 });
    }
    let mut blobs = FxHashMap::default();
    let is_sound = ports.iter().all(|it| *blobs.entry(&it.name).or_insert(&it.blob) == &it.blob);
    is_sound.then_some(ports)
}

fn span_columns(span: Span) -> [i64; 3] {
    [span.file.0, span.start, span.end].map(i64::from)
}

/// The distinct texts, and the files that refer to them.
fn write_files(files: &[SourceFile]) -> [Argument; 2] {
    // Twins share their text, which is then hashed only once.
    let (mut texts, mut by_address) = (IndexSet::new(), FxHashMap::default());
    let mut table = Argument::strings("netc.files", files.iter().map(|file| &file.name));
    for SourceFile { text, expanded_at, .. } in files {
        let index =
            by_address.entry(Arc::as_ptr(text)).or_insert_with(|| texts.insert_full(text).0);
        table.ints.push(*index as i64);
        table.ints.extend(expanded_at.map_or([NONE; 3], span_columns));
    }
    [Argument::strings("netc.texts", texts), table]
}

fn write_calls(calls: &[Call]) -> Argument {
    let mut table = Argument::ints("netc.calls", []);
    for Call { site, callee, prefix, arguments } in calls {
        table.strings.extend([callee, prefix].map(|text| text.as_bytes().to_vec()));
        table.ints.extend(span_columns(site.span));
        table.ints.extend([site.call.map_or(NONE, |call| call.0.into()), arguments.len() as i64]);
        for (parameter, span) in arguments {
            table.strings.push(parameter.as_bytes().to_vec());
            table.ints.extend(span_columns(*span));
        }
    }
    table
}

/// A row may refer only to the rows before it, so the map has no cycles.
fn read_sources(texts: Table, mut files: Table, mut calls: Table) -> Option<SourceMap> {
    let texts = texts.strings.map(|text| Some(SourceFile::new("", str::from_utf8(&text).ok()?)));
    let texts: Vec<_> = texts.collect::<Option<_>>()?;
    let mut map = SourceMap::default();
    while !files.is_done() {
        let (name, text) = (files.text()?, texts.get(files.number()? as usize)?);
        let expanded_at = if files.skip_none(3) { None } else { Some(files.span(&map)?) };
        map.files.push(text.twin(&name, expanded_at));
    }
    while !calls.is_done() {
        let (callee, prefix, span) = (calls.text()?, calls.text()?, calls.span(&map)?);
        let call = if calls.skip_none(1) { None } else { Some(CallId(calls.number()?)) };
        let site = Origin { span, call };
        if call.is_some_and(|call| call.0 as usize >= map.calls.len()) {
            return None;
        }
        let arguments = (0..calls.number()?).map(|_| Some((calls.text()?, calls.span(&map)?)));
        let arguments = arguments.collect::<Option<_>>()?;
        map.add_call(Call { site, callee, prefix, arguments });
    }
    Some(map)
}

/// The cells of a table that have not been read yet.
struct Table {
    strings: std::vec::IntoIter<Vec<u8>>,
    ints: std::vec::IntoIter<i64>,
}

impl Table {
    fn new(argument: Argument) -> Self {
        Self { strings: argument.strings.into_iter(), ints: argument.ints.into_iter() }
    }

    fn is_done(&self) -> bool {
        self.strings.len() == 0 && self.ints.len() == 0
    }

    fn text(&mut self) -> Option<String> {
        String::from_utf8(self.strings.next()?).ok()
    }

    fn number(&mut self) -> Option<u32> {
        self.ints.next()?.try_into().ok()
    }

    /// Passes over an absent value of `columns` numbers, if that comes next.
    fn skip_none(&mut self, columns: usize) -> bool {
        self.ints.as_slice().first() == Some(&NONE) && self.ints.nth(columns - 1).is_some()
    }

    fn span(&mut self, map: &SourceMap) -> Option<Span> {
        let span =
            Span { file: FileId(self.number()?), start: self.number()?, end: self.number()? };
        // Offsets are clamped where they are used.
        ((span.file.0 as usize) < map.files.len()).then_some(span)
    }
}
