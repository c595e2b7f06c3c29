//! Carries an element from trip to trip as a value, where one trip loads what the last has stored:
//! `d[i, j - 1]` after `d[i, j]`, or `c[i, j] += e`. In the second case the store waits for the end.

use rustc_hash::FxHashMap;

use super::hoist::{Writes, if_it_runs, never_meets};
use crate::ir::{
    Address, Block, Function, Instr, Linear, Op, Origin, Pass, Rewriter, Value, Values,
};

/// Past so many accesses through a pointer, none is carried.
const MAX_ACCESSES: usize = 32;

/// The places in the loop's block of a load and of the store that it follows.
#[derive(Clone, Copy)]
struct Carried {
    load: usize,
    store: usize,
    is_fixed: bool,
}

pub(super) fn carry(function: &Function) -> Option<Function> {
    let mut plans = FxHashMap::default();
    function.body.walk(&mut |instr| {
        if matches!(instr.op, Op::Loop(info) if info.origin == Origin::User) {
            let carried = find(function, &instr.blocks[0]);
            plans.extend((!carried.is_empty()).then(|| (instr.blocks[0].params[0], carried)));
        }
    });
    (!plans.is_empty()).then(|| Carry(plans).run(function))
}

fn find(function: &Function, body: &Block) -> Vec<Carried> {
    let is_obstacle = |instr: &Instr| {
        matches!(
            instr.op,
            Op::Call(_) | Op::Parallel { .. } | Op::Loop(_) | Op::Check { guards: true, .. }
        )
    };
    if body.has(is_obstacle) {
        return Vec::new();
    }
    let (counter, writes) = (body.params[0], Writes::of(body));
    let depth = function.depth(counter);
    let mut accesses = FxHashMap::<Value, Vec<&Instr>>::default();
    body.walk(&mut |instr| {
        if instr.op.access().is_some() {
            accesses.entry(instr.args[0]).or_default().push(instr);
        }
    });
    let is_affine = |&value: &Value| {
        function
            .form(value)
            .terms
            .iter()
            .all(|term| term.0 == counter || function.depth(term.0) < depth)
    };
    let is_fixed = |address: &[Value]| address.iter().all(|&value| function.depth(value) < depth);
    // Whether the load of the next trip has the address of the store of this one.
    let follows = |load: &[Value], store: &[Value]| {
        let next = |value| function.form(value).shifted(function.form(value).factor(counter));
        load.len() == store.len()
            && load
                .iter()
                .zip(store)
                .all(|(&load, &store)| next(load) == Some(function.form(store)))
    };
    let mut found = Vec::new();
    for (at, load) in body.instrs.iter().enumerate() {
        let Op::Load(access) = load.op else { continue };
        let (address, stores) = (load.address(), writes.through(load.args[0]));
        let others = &accesses[&address[0]];
        let Some(&store) = stores
            .iter()
            .take(MAX_ACCESSES)
            .find(|store| store.op == Op::Store(access) && follows(address, store.address()))
        else {
            continue;
        };
        let is_own = |other: &Instr| std::ptr::eq(other, load) || std::ptr::eq(other, store);
        let is_alone = others.len() <= MAX_ACCESSES
            && match is_fixed(address) {
                true => others
                    .iter()
                    .all(|it| is_own(it) || never_meets(function, address, it.address())),
                false => stores.len() == 1,
            };
        let place = body.instrs[at..].iter().position(|instr| std::ptr::eq(instr, store));
        if let (Some(after), true) = (place, is_alone && address.iter().all(is_affine)) {
            found.push(Carried { load: at, store: at + after, is_fixed: is_fixed(address) });
        }
    }
    found
}

/// By the counters of their loops.
struct Carry(FxHashMap<Value, Vec<Carried>>);

impl Pass for Carry {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let plan = instr.blocks.first().and_then(|body| self.0.remove(body.params.first()?));
        let (Op::Loop(info), Some(carried)) = (instr.op, plan) else { return r.copy(self, instr) };
        let body = &instr.blocks[0];
        if_it_runs(r, instr, |r, args| {
            r.bind(&body.params[..1], &args[..1]);
            let (mut first, mut addresses) = (args[3..].to_vec(), Vec::new());
            for load in carried.iter().map(|it| &body.instrs[it.load]) {
                let forms: Vec<Linear> = load.args.iter().map(|&arg| r.old.form(arg)).collect();
                let address: Address = forms.iter().map(|form| r.sum(form)).collect();
                first.extend(r.emit(load, &address));
                addresses.push(address);
            }
            let params = r.b.open_loop(args[0], args[1], args[2], &first);
            let (own, added) = params.split_at(body.params.len());
            r.keep_bounds(&body.params, own);
            r.bind(&body.params, own);
            for (at, inner) in body.instrs.iter().enumerate() {
                if let Some(which) = carried.iter().position(|it| it.load == at) {
                    r.bind(&inner.outs, &added[which..]);
                } else if !carried.iter().any(|it| it.store == at && it.is_fixed) {
                    r.visit(self, inner);
                }
            }
            let mut results = r.all(&body.results);
            results.extend(carried.iter().map(|it| r.get(body.instrs[it.store].stored())));
            r.b.site = instr.site;
            let mut outs = r.b.close_loop_as(info, results[0], &results[1..]);
            for ((it, address), last) in
                carried.iter().zip(addresses).zip(outs.drain(instr.outs.len()..))
            {
                if it.is_fixed {
                    let access = body.instrs[it.store].op.access().expect("it is a store");
                    r.b.store_with(access, &address, last);
                }
            }
            outs
        })
    }
}
