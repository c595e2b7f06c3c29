//! Handing results to the caller, and globals to the context.

use super::calls::Calls;
use super::errors::misfit;
use super::ports::Port;
use super::words::{Words, count, size_of};
use crate::ir::{Op, Site};
use crate::loops::c::{CType, Request, suffix};
use crate::runtime::callee::Passed;

#[derive(Clone, Copy)]
pub(super) enum Destination<'p> {
    Result(&'p Port),
    Global(&'p Port),
}

impl<'c> Calls<'c> {
    /// The result that a callee allocates, if the caller has memory for that.
    pub fn home(&self, callee: u32) -> Option<&'c Port> {
        self.destinations.iter().find_map(|it| match *it {
            (Destination::Result(port), Some(own)) if own == callee && port.shape.is_some() => {
                Some(port)
            }
            _ => None,
        })
    }

    /// Sizes may differ from the stated ones on the way to a check that will fail.
    pub fn check_room(&mut self, port: &Port, elements: &str, site: &Site) -> Option<String> {
        let room = count(port.shape.iter().flatten().map(|size| size.code.clone()));
        (room != elements)
            .then(|| self.fail_if(&format!("({elements}) != ({room})"), site, misfit(&Op::Select)))
    }

    /// All that can fail comes first, so that a call which fails leaves the context as it was.
    pub fn output(&mut self, passed: &[Passed], call: &mut Request) -> Vec<String> {
        let (mut words, mut tries, mut commits) = (Words(call.operands), Vec::new(), Vec::new());
        for (&passed, (destination, home)) in passed.iter().zip(self.destinations.clone()) {
            let (port, target) = match destination {
                Destination::Result(port) if port.shape.is_some() => {
                    (port, port.identifier.clone())
                }
                Destination::Result(port) => {
                    (port, format!("context->results.{}", port.identifier))
                }
                Destination::Global(port) => {
                    (port, format!("context->globals.{}", port.identifier))
                }
            };
            if port.is_list {
                let (list, items) = (&words.next().expr, call.names.fresh(&port.identifier));
                tries.extend(self.keep_list(port, &list.to_string(), &items, call));
                commits.extend([
                    format!("{target}.items = {items};"),
                    format!("{target}.length = {list}->length;"),
                ]);
                continue;
            }
            let x = words.tensor(passed);
            let (elements, size) = (count(x.shape.clone()), size_of(x.dtype));
            if port.shape.is_none() {
                self.demand.is_unknown = true;
                let kept = call.names.fresh(&port.identifier);
                let keep =
                    format!("netc_keep(context, {}, {}, {elements}, {size})", x.block, x.data);
                tries.extend([
                    format!("{} = {keep};", CType::Constants(x.dtype).constant(&kept)),
                    self.or_out_of_memory(&kept),
                ]);
                commits.push(format!("{target}.data = {kept};"));
                commits.extend(
                    x.shape
                        .iter()
                        .enumerate()
                        .map(|(axis, size)| format!("{target}.shape[{axis}] = {size};")),
                );
            } else if home
                .and_then(|callee| self.home(callee))
                .is_none_or(|own| !std::ptr::eq(own, port))
            {
                tries.extend(self.check_room(port, &elements, &Site::default()));
                commits.push(match (x.single, destination) {
                    (Some(value), Destination::Global(_)) if port.is_scalar() => {
                        format!("{target} = {value};")
                    }
                    (Some(value), _) => format!("*{target} = {value};"),
                    (None, _) => format!("netc_copy({target}, {}, {elements}, {size});", x.data),
                });
            }
        }
        commits.extend(self.ports.has_first_values.then(|| "context->has_globals = true;".into()));
        [tries, commits].concat()
    }

    /// Declares `items` as what the header shows of a list.
    fn keep_list(
        &mut self,
        port: &Port,
        list: &str,
        items: &str,
        call: &mut Request,
    ) -> Vec<String> {
        let (block, at) = (call.names.temporary("block"), call.names.temporary("i"));
        let ty = format!("struct {}_{}_item", self.ports.name, port.identifier);
        let sizes = (0..port.rank).map(|axis| {
            format!("    {items}[{at}].shape[{axis}] = netc_shape_at({list}, {at})[{axis}];")
        });
        let start = [
            format!(
                "netc_block *const {block} = netc_allocate(context, {list}->length, sizeof({ty}));"
            ),
            self.or_out_of_memory(&block),
            format!("{block}->is_kept = true;"),
            format!("{ty} *const {items} = netc_data({block});"),
            format!("for (int64_t {at} = 0; {at} < {list}->length; {at}++) {{"),
            format!(
                "    {items}[{at}].data = keep_item_{}(context, {list}, {at});",
                suffix(port.dtype)
            ),
            format!("    {}", self.or_out_of_memory(format!("{items}[{at}].data"))),
        ];
        start.into_iter().chain(sizes).chain(["}".into()]).collect()
    }
}
