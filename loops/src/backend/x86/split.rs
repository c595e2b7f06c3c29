//! Splits live ranges with copies, since a value keeps one place for life.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Definition, Function, Instr, Op, Value};
use crate::recurse;

/// A read within so many instructions of the one before is soon after it.
const SOON: usize = 12;

/// A new value like `value`.
fn twin(function: &mut Function, value: Value) -> Value {
    let mut facts = function.values[value.index()].clone();
    facts.definition = Definition::Opaque;
    function.values.push(facts);
    Value(function.values.len() as u32 - 1)
}

fn copy(function: &Function, to: Value, from: Value, site: u32) -> Instr {
    let (op, args, outs) = (Op::Cast(function.dtype(to)), [from][..].into(), [to][..].into());
    Instr { op, args, outs, blocks: Vec::new(), site }
}

/// Gives each innermost loop its own copies of the values that it reads from outside, so that those
/// can have registers there and lie in memory elsewhere.
pub(super) fn at_loops(function: &mut Function) {
    let mut body = std::mem::take(&mut function.body);
    let mut fixed = FxHashSet::default();
    body.walk(&mut |instr| fixed.extend(matches!(instr.op, Op::Scratch(_)).then(|| instr.outs[0])));
    before_loops(function, &mut body, &fixed);
    function.body = body;
}

/// Tells whether the block has a loop.
fn before_loops(function: &mut Function, block: &mut Block, fixed: &FxHashSet<Value>) -> bool {
    let mut has_loop = false;
    for mut instr in std::mem::take(&mut block.instrs) {
        let mut has_inner = false;
        for inner in &mut instr.blocks {
            has_inner |= recurse(|| before_loops(function, inner, fixed));
        }
        if matches!(instr.op, Op::Loop(_)) && !has_inner {
            let (depth, site) = (function.depth(instr.blocks[0].params[0]), instr.site);
            let mut copies = FxHashMap::default();
            let mut rename = |value: &mut Value| {
                if function.depth(*value) < depth
                    && !function.is_constant(*value)
                    && !fixed.contains(value)
                {
                    *value = *copies.entry(*value).or_insert_with(|| {
                        let twin = twin(function, *value);
                        block.instrs.push(copy(function, twin, *value, site));
                        twin
                    });
                }
            };
            rename(&mut instr.args[1]);
            rename_common_reads(&mut instr.blocks[0], &mut rename);
        }
        has_loop |= has_inner || matches!(instr.op, Op::Loop(_));
        block.instrs.push(instr);
    }
    has_loop
}

fn rename_common_reads(block: &mut Block, rename: &mut dyn FnMut(&mut Value)) {
    for instr in &mut block.instrs {
        let common = if let Op::Check { .. } = instr.op { 1 } else { instr.args.len() };
        instr.args[..common].iter_mut().for_each(&mut *rename);
        let rare = usize::from(instr.op == Op::If { is_rare: true });
        for arm in &mut instr.blocks[rare..] {
            recurse(|| rename_common_reads(arm, rename));
        }
    }
}

/// Lets the reads that soon follow a spilled value's definition in a loop have it from a register, so
/// that they need not wait for a store and a load.
pub(super) fn after_definitions(function: &mut Function, is_spilled: &dyn Fn(Value) -> bool) {
    let mut body = std::mem::take(&mut function.body);
    within(function, &mut body, false, is_spilled);
    function.body = body;
}

fn within(
    function: &mut Function,
    block: &mut Block,
    is_looped: bool,
    is_spilled: &dyn Fn(Value) -> bool,
) {
    // By spilled value: where it was defined or last read, and its twin once it has been read.
    let mut recent = FxHashMap::<Value, (usize, Option<Value>)>::default();
    for (at, instr) in block.instrs.iter_mut().enumerate() {
        for inner in &mut instr.blocks {
            recurse(|| {
                within(function, inner, is_looped || matches!(instr.op, Op::Loop(_)), is_spilled)
            });
        }
        for arg in &mut instr.args {
            if let Some((last, own)) = recent.get_mut(arg).filter(|it| at - it.0 <= SOON) {
                (*last, *arg) = (at, *own.get_or_insert_with(|| twin(function, *arg)));
            }
        }
        if let (&[out], true) = (&instr.outs[..], is_looped && instr.blocks.is_empty()) {
            recent.extend(is_spilled(out).then_some((out, (at, None))));
        }
    }
    for mut instr in std::mem::take(&mut block.instrs) {
        let split = instr.outs.first_mut().and_then(|out| Some((recent.get(out)?.1?, out)));
        let kept =
            split.map(|(twin, out)| copy(function, std::mem::replace(out, twin), twin, instr.site));
        block.instrs.extend([instr].into_iter().chain(kept));
    }
}
