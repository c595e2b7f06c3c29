//! How a graph's parameters come out of a net's blobs, and how its results go into them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Place, Style, Writer};
use crate::ir::rule::{Blob, NetWriter};
use crate::ir::{Text, Value};
use crate::net::proto::{Argument, OperatorDef};
use crate::net::signature::{Annotation, Axis, Signature, Size};

use crate::ops::value::{Num, Val};

#[derive(Clone, Default)]
pub(crate) struct Boundary {
    pub name: String,
    pub signature: Signature,
    /// The first and the last values of blobs.
    pub inputs: Vec<(String, Val)>,
    pub outputs: Vec<(String, Val)>,
    /// The sizes among the parameters, with the names that annotations have for them.
    pub symbols: Vec<(String, Value)>,
    /// Operators that give optional parameters their defaults.
    pub defaults: Vec<OperatorDef>,
    /// Optional parameters whose defaults the graph has built in, so that none may be given.
    pub fixed: Vec<String>,
    /// What the graph assumes of fields of Modules, which a signature cannot say.
    pub assumed: Vec<(String, Value, Annotation)>,
    /// The counters that [`polish`](super::polish) has made count down.
    pub backward: FxHashSet<Value>,
}

impl Writer<'_> {
    pub(super) fn enter(&mut self, boundary: &Boundary) {
        let Boundary { signature, inputs, outputs, symbols, .. } = boundary;
        self.ports.extend(
            signature.params.iter().chain(&signature.globals).map(|port| port.blob.clone()),
        );
        for (blob, val) in outputs {
            if let (Val::Num(number), true) = (val, self.ports.insert(blob.clone())) {
                self.reserved.entry(number.value).or_insert(blob.clone());
            }
        }
        self.ops.extend(boundary.defaults.iter().cloned());
        self.symbols.extend(symbols.iter().map(|(_, symbol)| *symbol));
        self.weak.extend(&self.symbols);
        self.backward.clone_from(&boundary.backward);
        for (blob, val) in inputs {
            self.bind(blob, Vec::new(), val);
        }
        let by_dim: FxHashMap<_, _> =
            symbols.iter().rev().map(|(_, symbol)| (self.b.dim_of(*symbol), *symbol)).collect();
        for value in inputs
            .iter()
            .flat_map(|(_, val)| val.values())
            .filter(|&value| self.b.constant(value).is_none())
        {
            for (axis, dim) in
                self.b.dims(value).iter().enumerate().filter(|_| !self.b.is_list(value))
            {
                if let Some(&symbol) = by_dim.get(dim) {
                    self.places.entry(symbol).or_insert(Place::Size(value, axis));
                }
            }
        }
        self.expect_inputs(boundary);
        for name in &boundary.fixed {
            let is_set = self.call("IsSet", vec![name.clone()]);
            self.raise_if(
                is_set,
                true,
                &Text::literal(&format!("`{name}` cannot be given: its default is built in")),
                &[],
            );
        }
    }

    fn bind(&mut self, blob: &Blob, path: Vec<String>, val: &Val) {
        match val {
            Val::Num(Num { value, .. }) => {
                self.places.insert(
                    *value,
                    if path.is_empty() {
                        Place::Blob(blob.clone())
                    } else {
                        Place::Field(blob.clone(), path)
                    },
                );
            }
            Val::Module(fields) => {
                fields.iter().for_each(|(name, field)| {
                    self.bind(blob, [&path[..], &[name.to_string()]].concat(), field)
                });
            }
            Val::Tuple(items) if !items.is_empty() => {
                let parts =
                    val.values().into_iter().map(|value| self.define(value, "saved")).collect();
                self.push("Unpack", vec![blob.clone()], parts, Vec::new());
            }
            _ => {}
        }
    }

    /// The runner checks the signature, so a net needs `Expect` only to convert or to solve.
    fn expect_inputs(&mut self, boundary: &Boundary) {
        let is_unsolved = |(_, symbol): &(String, Value)| {
            self.used.contains(symbol) && !self.places.contains_key(symbol)
        };
        if self.style == Style::Caffe2
            && boundary.defaults.is_empty()
            && !boundary.symbols.iter().any(is_unsolved)
        {
            return;
        }
        let stated = boundary.signature.params.iter().filter_map(|port| {
            Some((port.name.as_str(), port.blob.clone(), port.annotation.as_ref()?))
        });
        let bound = self.expect(stated.collect(), &[], boundary);
        let assumed = boundary
            .assumed
            .iter()
            .map(|(name, value, annotation)| (name.as_str(), self.number(*value), annotation));
        let assumed = assumed.collect();
        self.expect(assumed, &bound, boundary);
    }

    /// Gives the dimensions that it binds.
    fn expect(
        &mut self,
        tensors: Vec<(&str, Blob, &Annotation)>,
        known: &[(String, Blob)],
        boundary: &Boundary,
    ) -> Vec<(String, Blob)> {
        let sizes = tensors
            .iter()
            .flat_map(|tensor| &tensor.2.axes)
            .filter_map(|axis| if let Axis::Size(size) = axis { Some(size) } else { None });
        let mut names: indexmap::IndexSet<_> = sizes.flat_map(Size::names).collect();
        let known: Vec<_> =
            known.iter().filter(|(name, _)| names.contains(name.as_str())).collect();
        let is_known: FxHashSet<_> = known.iter().map(|(name, _)| name.as_str()).collect();
        names.retain(|name| !is_known.contains(name));
        let bound: Vec<_> = names.iter().map(|&name| (name.to_owned(), self.fresh(name))).collect();
        for (name, symbol) in &boundary.symbols {
            let blob = names.get_index_of(name.as_str()).map(|at| bound[at].1.clone());
            self.places.extend(blob.map(|blob| (*symbol, Place::Blob(blob))));
        }
        let arguments = vec![
            Argument::strings("names", tensors.iter().map(|tensor| tensor.0)),
            Argument::strings("types", tensors.iter().map(|tensor| tensor.2.to_string())),
            Argument::strings("known", known.iter().map(|(name, _)| name)),
            Argument::strings("binds", names),
        ];
        let inputs = tensors
            .iter()
            .map(|tensor| &tensor.1)
            .chain(known.iter().map(|(_, blob)| blob))
            .cloned()
            .collect();
        let checked = tensors.iter().map(|(_, blob, _)| {
            if self.ports.contains(blob) { blob.clone() } else { self.fresh("") }
        });
        let outputs = checked.chain(bound.iter().map(|(_, blob)| blob.clone())).collect();
        if !tensors.is_empty() {
            self.push("Expect", inputs, outputs, arguments);
        }
        bound
    }

    pub(super) fn leave(&mut self, boundary: &Boundary) {
        let copies = boundary
            .outputs
            .iter()
            .map(|(blob, val)| (blob.clone(), self.pack(val, None)))
            .collect();
        self.copy_all(copies);
    }

    /// A blob with all of `val`. With `row`, each list in it stands for its item there.
    fn pack(&mut self, val: &Val, row: Option<&Blob>) -> Blob {
        match val {
            Val::Num(Num { value, .. }) | Val::Boxed(value) => {
                let whole = self.tensor(*value);
                row.map_or(whole.clone(), |row| self.call("Index", vec![whole, row.clone()]))
            }
            Val::Tuple(items) | Val::List(items) => {
                let items = items.iter().map(|item| self.pack(item, row)).collect();
                self.call(if matches!(val, Val::Tuple(_)) { "Tuple" } else { "List" }, items)
            }
            Val::Module(fields) => {
                let values: Vec<_> = fields.values().map(|field| self.pack(field, row)).collect();
                let empty = self.call("Module", Vec::new());
                fields.keys().zip(values).fold(empty, |module, (name, value)| {
                    self.compute(
                        "SetField",
                        vec![module, value],
                        vec![Argument::string("name", name)],
                    )
                })
            }
            Val::Packed(rows) => self.pack(rows, row),
            Val::Rows(item) if matches!(**item, Val::Num(_) | Val::Packed(_)) => {
                self.pack(item, None)
            }
            Val::Rows(item) => {
                let (first, rows, row) =
                    (self.tensor(item.values()[0]), self.call("List", Vec::new()), self.fresh("i"));
                let count = self.call("len", vec![first]);
                let range = self.call("range", vec![count]);
                let body = self.subnet("loop_net", |this| {
                    let item = this.pack(item, Some(&row));
                    this.push("Append", vec![rows.clone(), item], vec![rows.clone()], Vec::new());
                });
                self.push("For", vec![range], vec![row], vec![body]);
                rows
            }
            Val::Str(text) => self.text(text),
            Val::DType(dtype) => self.dtype(dtype.settled()),
            _ => self.none(),
        }
    }
}
