//! Writes out a short loop over a small tensor whose slices change their size with the trip, as
//! `a[k:, k]` does. They then have fixed sizes, and stay in registers.

use rustc_hash::FxHashSet;

use super::rebuild::Rebuild;
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Instr, Rewrite, Value};
use crate::kernels::to_usize;

const MAX_TRIPS: i64 = 8;
/// The most elements of a tensor that the loop carries.
const MAX_ELEMENTS: usize = 64;
/// The most instructions that all such loops of a graph may become.
const MAX_SIZE: usize = 2400;

impl Rebuild {
    /// The results of the loop, if it is such a one, and inside another.
    pub fn unrolled(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
    ) -> Built<Option<Vec<Value>>> {
        let (body, first) = (&instr.blocks[0], &args[2..]);
        let is_counted = [args[1], body.results[0]].iter().all(|&go| b.known_int(go) == Some(1));
        let is_small = |&value: &Value| {
            !b.is_list(value)
                && b.type_of(value)
                    .element()
                    .and_then(|it| it.exact_len())
                    .is_some_and(|it| it <= MAX_ELEMENTS)
        };
        let suits = |&trips: &i64| {
            self.depth > 0 && trips <= MAX_TRIPS && is_counted && first.iter().all(is_small)
        };
        let Some(trips) = b.known_int(args[0]).filter(suits) else { return Ok(None) };
        let (mut size, mut has_varying_size) = (0, false);
        let mut own = FxHashSet::from_iter([body.params[0]]);
        body.walk(&mut |inner| {
            own.extend(inner.outs.iter().copied());
            let types = inner.outs.iter().filter_map(|&out| b.type_of(out).element());
            let mut dims = types.flat_map(|it| &it.dims);
            has_varying_size |= dims.any(|dim| !dim.all_values(&|value| !own.contains(&value)));
            size += to_usize(trips);
        });
        if !has_varying_size || self.unrolled + size > MAX_SIZE {
            return Ok(None);
        }
        self.unrolled += size;
        let mut values = [&[args[0]], first].concat();
        for trip in 0..trips {
            values[0] = b.int(trip);
            values = recurse(|| self.inline(b, body, &values))?;
        }
        values[0] = b.int(trips);
        Ok(Some(values))
    }
}
