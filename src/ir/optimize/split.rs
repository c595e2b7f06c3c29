//! Replaces each complex tensor or list by two real ones, so that it fuses and stays in registers as they do.
//!
//! The builder has left only instructions that move complex data, and each is now done twice. A value is
//! whole only where it comes in or goes out: as a parameter, a result, a print, or an operand of the host.

use rustc_hash::FxHashMap;

use crate::ir::{
    Block, Builder, Built, Instr, ListOp, Op, Rewrite, Stage, Substitution, TensorType, Type, Value,
};

pub(super) fn split(b: &mut Builder, body: &Block) -> Built<Block> {
    b.reset_work();
    let mut pass = Split::default();
    let (mut scope, results) = b.scoped(|b| {
        pass.take_apart(b, &body.params, &body.params)?;
        let results = pass.inline(b, body, &body.params)?;
        pass.whole(b, &results)
    })?;
    (scope.block.params, scope.block.results) = (body.params.clone(), results);
    Stage::Optimized.debug_verify(b, &scope.block, "splitting complex values");
    Ok(scope.block)
}

/// In the substitution, an old complex value stands for itself.
#[derive(Default)]
struct Split {
    substitution: Substitution,
    parts: FxHashMap<Value, [Value; 2]>,
}

fn is_complex(b: &Builder, value: Value) -> bool {
    b.type_of(value).element().is_some_and(|it| it.dtype.is_complex())
}

impl Rewrite for Split {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let outs = match instr.op {
            Op::If => b.branch(args[0], &mut |b, taken| {
                let results = self.inline(b, &instr.blocks[usize::from(!taken)], &[])?;
                self.flattened(b, &results)
            })?,
            Op::Loop => {
                let (body, args) = (&instr.blocks[0], self.flattened(b, args)?);
                let outs = b.repeat_while(&args, &mut |b, params| {
                    let params = self.paired(b, &body.params, params);
                    let results = self.inline(b, body, &params)?;
                    self.flattened(b, &results)
                })?;
                outs.into_vec()
            }
            _ if !args.iter().chain(&instr.outs).any(|&value| is_complex(b, value)) => {
                return self.copy(b, instr, args);
            }
            Op::Part(which) => vec![self.parts(b, args[0])?[which]],
            Op::Complex => b.alike([args[0], args[1]])?.into(),
            Op::Size(_) | Op::List(ListOp::Len | ListOp::Sizes(_)) => {
                self.half(b, instr, args, 0)?
            }
            Op::Host(_) | Op::Print { .. } | Op::Check(_) | Op::Box => {
                let args = self.whole(b, args)?;
                let outs = self.copy(b, instr, &args)?;
                return self.take_apart(b, &instr.outs, &outs);
            }
            _ => {
                let (real, imaginary) =
                    (self.half(b, instr, args, 0)?, self.half(b, instr, args, 1)?);
                real.into_iter().zip(imaginary).flat_map(<[_; 2]>::from).collect()
            }
        };
        Ok(self.paired(b, &instr.outs, &outs))
    }
}

impl Split {
    fn parts(&self, b: &mut Builder, old: Value) -> Built<[Value; 2]> {
        // Only a constant has none yet.
        self.parts.get(&old).map_or_else(|| b.parts(old), |&parts| Ok(parts))
    }

    /// `values`, with its two parts in place of each complex one.
    fn flattened(&self, b: &mut Builder, values: &[Value]) -> Built<Vec<Value>> {
        let mut flat = Vec::new();
        for &value in values {
            match is_complex(b, value) {
                true => flat.extend(self.parts(b, value)?),
                false => flat.push(value),
            }
        }
        Ok(flat)
    }

    /// What stands for each of `old`, given their flattened new values.
    fn paired(&mut self, b: &Builder, old: &[Value], flat: &[Value]) -> Vec<Value> {
        let mut flat = flat.iter().copied();
        let mut next = || flat.next().expect("a value for each part");
        let new = |&old: &Value| {
            if !is_complex(b, old) {
                return next();
            }
            self.parts.insert(old, [next(), next()]);
            old
        };
        old.iter().map(new).collect()
    }

    /// The same, given their whole new values.
    fn take_apart(&mut self, b: &mut Builder, old: &[Value], new: &[Value]) -> Built<Vec<Value>> {
        let flat = Self::default().flattened(b, new)?;
        Ok(self.paired(b, old, &flat))
    }

    /// The results of `instr` on one part of each complex operand.
    fn half(
        &self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
        which: usize,
    ) -> Built<Vec<Value>> {
        let part = |&arg: &Value| {
            if is_complex(b, arg) { Ok(self.parts(b, arg)?[which]) } else { Ok(arg) }
        };
        let (args, mut instr) = (args.iter().map(part).collect::<Built<Vec<_>>>()?, instr.clone());
        if let Op::List(ListOp::New { dtype, .. }) = &mut instr.op {
            *dtype = dtype.part();
        }
        // One that is sure to fail takes its types from these.
        for out in &mut instr.outs {
            let mut of = b.type_of(*out).clone();
            if let Type::Tensor(tensor) | Type::List(tensor) = &mut of {
                tensor.dtype = tensor.dtype.part();
            }
            *out = b.local(of);
        }
        Ok(b.re_emit(&instr, &args)?.into_vec())
    }

    fn whole(&self, b: &mut Builder, values: &[Value]) -> Built<Vec<Value>> {
        let whole = |&value: &Value| match self.parts.get(&value) {
            Some(&lists) if b.is_list(value) => b.trusting(|b| zipped(b, lists, value)),
            Some(parts) => b.trusting(|b| b.emit(Op::Complex, parts)),
            None => Ok(value),
        };
        values.iter().map(whole).collect()
    }
}

/// The list like `old` whose items have these parts.
fn zipped(b: &mut Builder, lists: [Value; 2], old: Value) -> Built<Value> {
    let element = TensorType { dtype: b.dtype(old), ..b.tensor(lists[0]).clone() };
    let (count, empty) = (b.list(ListOp::Len, &lists[..1])?, b.empty_list(&element)?);
    let whole = b.repeat(count, &[empty], &mut |b, at, list| {
        let [real, imaginary] = lists.map(|parts| b.list(ListOp::Get, &[parts, at]));
        let item = b.emit(Op::Complex, &[real?, imaginary?])?;
        Ok(vec![b.list(ListOp::Push, &[list[0], item])?])
    })?;
    Ok(whole[0])
}
