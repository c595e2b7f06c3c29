//! Calls to the host.

use super::Lowerer;
use super::memory::Source;
use super::view::{Sizes, View};
use crate::ir::{Instr, Op, SiteId, Type, Value};
use crate::kernels::{DType, MAX_BYTES, Strides};
use crate::loops::{self, Call, Effect, Value as Scalar, Values};
use crate::runtime::callee::{Action, Callee, Passed};
use crate::runtime::weights::Layout;

impl Lowerer<'_> {
    pub(super) fn callee(&mut self, action: Action) -> u32 {
        self.callees.push(Callee { site: SiteId(self.b.site), action });
        self.callees.len() as u32 - 1
    }

    /// `handles` of the first operands are what it changes.
    pub(super) fn call(
        &mut self,
        action: Action,
        effect: Effect,
        handles: u8,
        args: &[Scalar],
        results: &[DType],
    ) -> Values {
        let types = Vec::from_iter(results.iter().map(|&dtype| loops::Type::scalar(dtype)));
        let call = Call { callee: self.callee(action), effect, handles };
        self.b.call(call, args, &types)
    }

    /// Fails unless the condition holds. What follows may rely on it.
    pub(super) fn require(&mut self, condition: Scalar, failure: impl FnOnce() -> Action) {
        if self.b.truth(condition) != Some(true) {
            let action = failure();
            let guards = matches!(action, Action::Fault(crate::kernels::Cause::EmptyList));
            let callee = self.callee(action);
            self.b.check(callee, guards, condition, &[]);
        }
    }

    /// The address and the strides of a constant, which the plan keeps.
    pub(super) fn constant(&mut self, value: Value) -> (Scalar, Strides) {
        if let Some(table) = self.tables.get(&value) {
            return table.clone();
        }
        let number = self.constants.number(self.g, value);
        let array = &self.constants.own[number];
        (self.b.int(array.data().expose_provenance() as i64), array.strides().into())
    }

    /// `is_kept` tells for each value whether the host may want to hold on to it.
    pub(super) fn operands(
        &mut self,
        values: &[Value],
        is_kept: impl Fn(usize) -> bool,
    ) -> (Box<[Passed]>, Vec<Scalar>) {
        let mut words = Vec::new();
        let passed = values
            .iter()
            .enumerate()
            .map(|(at, &value)| self.operand(value, is_kept(at), &mut words))
            .collect();
        (passed, words)
    }

    pub(super) fn operand(
        &mut self,
        value: Value,
        is_kept: bool,
        words: &mut Vec<Scalar>,
    ) -> Passed {
        match self.g.type_of(value) {
            Type::Tensor(tensor) if tensor.is_single() => {
                words.push(self.scalar(value));
                Passed::Single(tensor.dtype, tensor.dims.len())
            }
            Type::Tensor(tensor) => {
                let (view, sizes) = (self.view(value), self.sizes(value));
                self.describe(&view, &sizes, is_kept, words);
                Passed::Tensor(tensor.dtype, sizes.len())
            }
            Type::List(_) | Type::Boxed | Type::Prepared => {
                words.push(self.view(value).pointer);
                Passed::Object
            }
        }
    }

    fn describe(&mut self, view: &View, sizes: &[Scalar], is_kept: bool, words: &mut Vec<Scalar>) {
        let (offset, strides) = view.layout(&mut self.b, sizes.len());
        words.extend([view.pointer, offset, self.handle(view, is_kept)]);
        words.extend(sizes.iter().chain(&strides));
    }

    /// Calls an action that gives `outs`, and defines those.
    pub(super) fn call_for(
        &mut self,
        outs: &[Value],
        (effect, handles, has_channels_last): (Effect, u8, bool),
        words: &[Scalar],
        action: impl FnOnce(Box<[Passed]>) -> Action,
    ) {
        let (g, mut dtypes) = (self.g, Vec::new());
        let passed = |&out: &Value| match g.type_of(out) {
            Type::Tensor(tensor) if tensor.is_single() => {
                dtypes.push(tensor.dtype);
                Passed::Single(tensor.dtype, tensor.dims.len())
            }
            Type::Tensor(tensor) => {
                dtypes.extend(vec![DType::Int64; 2 + tensor.dims.len()]);
                let form = if has_channels_last { Passed::ChannelsLast } else { Passed::Tensor };
                form(tensor.dtype, tensor.dims.len())
            }
            Type::List(_) | Type::Boxed | Type::Prepared => {
                dtypes.push(DType::Int64);
                Passed::Object
            }
        };
        let action = action(outs.iter().map(passed).collect());
        let is_new = matches!(
            action,
            Action::Instruction { op: Op::MatMul | Op::Product(..) | Op::Conv { .. }, .. }
        );
        let mut results = self.call(action, effect, handles, words, &dtypes).into_iter();
        let mut next = || results.next().expect("a word for each");
        for &out in outs {
            let view = match g.type_of(out) {
                Type::Tensor(tensor) if tensor.is_single() => {
                    self.scalars.insert(out, next());
                    continue;
                }
                Type::Tensor(tensor) => {
                    let (memory, pointer) = (self.own(Source::Heap(next()), is_new), next());
                    let mut sizes: Sizes = tensor.dims.iter().map(|_| next()).collect();
                    sizes.iter().for_each(|&size| self.b.assume(size, 0, MAX_BYTES as i64));
                    let turned = if has_channels_last { 1..sizes.len() } else { 0..0 };
                    let turn = usize::from(has_channels_last);
                    sizes[turned.clone()].rotate_right(turn);
                    sizes = self.set_sizes(out, &sizes);
                    sizes[turned].rotate_left(turn);
                    let view = View::dense(&mut self.b, memory, tensor.dtype, pointer, &sizes);
                    if has_channels_last { view.with_channels_second(&mut self.b) } else { view }
                }
                Type::List(_) | Type::Boxed | Type::Prepared => self.object(next(), false),
            };
            self.define(out, view);
        }
    }

    /// Convolutions do, and kernels on images, such as pooling, keep them so.
    fn gives_channels_last(&self, instr: &Instr) -> bool {
        let is_image =
            |&value: &Value| matches!(self.g.type_of(value), Type::Tensor(it) if it.dims.len() > 3);
        let follows =
            |x: &Value| is_image(x) && self.views.get(x).is_some_and(View::has_channels_last);
        match &instr.op {
            Op::Conv { .. } => true,
            Op::Product(op, _) => matches!(**op, Op::Conv { .. }),
            Op::Opaque(_) => instr.outs.iter().all(is_image) && instr.args.iter().any(follows),
            _ => false,
        }
    }

    /// Leaves an instruction to the host.
    pub(super) fn call_kernel(&mut self, instr: &Instr) {
        let (op, args, mut words) = (instr.op.clone(), &instr.args[..], Vec::new());
        let is_in_place =
            matches!(op, Op::Update { .. } | Op::Accumulate) && !self.g.is_single(args[0]);
        let target = is_in_place.then(|| self.claim(args[0], &[]));
        let operand = |(at, &arg): (usize, &Value)| match &target {
            Some(target) if at == 0 => {
                let sizes = self.sizes(arg);
                self.describe(target, &sizes, false, &mut words);
                Passed::Written(target.dtype, sizes.len())
            }
            _ if op.is_integer(at) => {
                words.push(self.scalar(arg));
                Passed::Integer
            }
            _ => self.operand(arg, op == Op::Box, &mut words),
        };
        let operands: Box<[_]> = args.iter().enumerate().map(operand).collect();
        let effect = if op.has_effect() || matches!(op, Op::Host(_)) {
            Effect::Ordered
        } else {
            Effect::Reads
        };
        let how = (effect, 0, self.gives_channels_last(instr));
        match (target, &op) {
            (Some(target), _) => {
                self.call(
                    Action::Instruction { op, operands, results: [].into() },
                    Effect::Writes,
                    1,
                    &words,
                    &[],
                );
                self.define_updated(instr.outs[0], args[0], target);
            }
            (None, Op::Prepare(product)) if self.g.constant(args[0]).is_some() => {
                let number = self.constants.number(self.g, args[0]);
                let layout = Layout::shared(&self.constants.own[number], product);
                self.call_for(&instr.outs, how, &words, |_| {
                    Action::PrepareOnce(op.clone(), operands, layout)
                });
            }
            (None, _) => self.call_for(&instr.outs, how, &words, |results| Action::Instruction {
                op,
                operands,
                results,
            }),
        }
    }
}
