//! Building a block again, with other values in place of its own.

use rustc_hash::FxHashMap;

use super::control::Results;
use super::{Block, Builder, Built, Dim, Instr, Op, ProblemKind, Type, Value, Values};

/// Builds the block of a `Custom` that has a number, from its parameters.
type Blocks<'a> = &'a mut dyn FnMut(&mut Builder, usize, &[Value]) -> Results;

/// Old values to new ones. A value that is not in it stands for itself.
#[derive(Default)]
pub(crate) struct Substitution(FxHashMap<Value, Value>);

impl Substitution {
    pub fn get(&self, old: Value) -> Value {
        self.0.get(&old).copied().unwrap_or(old)
    }

    pub fn all(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.get(value)).collect()
    }

    pub fn bind(&mut self, old: &[Value], new: &[Value]) {
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }
}

/// A pass that rebuilds each instruction through the builder. By default nothing changes.
pub(crate) trait Rewrite {
    fn substitution(&mut self) -> &mut Substitution;

    /// The new results of `instr`, whose arguments are now `args`.
    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        self.copy(b, instr, args)
    }

    /// Appends `block` to the open one, with `args` for its parameters, and gives its results.
    fn inline(&mut self, b: &mut Builder, block: &Block, args: &[Value]) -> Built<Vec<Value>> {
        self.substitution().bind(&block.params, args);
        b.pass_labels(&block.params, args, "");
        for instr in &block.instrs {
            b.site = instr.site;
            let args = self.substitution().all(&instr.args);
            let outs = self.instr(b, instr, &args)?;
            self.substitution().bind(&instr.outs, &outs);
            b.pass_labels(&instr.outs, &outs, "");
        }
        Ok(self.substitution().all(&block.results))
    }

    fn copy(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        match instr.op {
            Op::If => b.branch(args[0], &mut |b, taken| {
                self.inline(b, &instr.blocks[usize::from(!taken)], &[])
            }),
            Op::Loop => Ok(b
                .repeat_while(args, &mut |b, params| self.inline(b, &instr.blocks[0], params))?
                .into_vec()),
            Op::Custom if instr.is_checkpoint() => {
                b.checkpoint(|b| self.inline(b, &instr.blocks[0], &[]))
            }
            Op::Custom => b.custom_like(instr, args, &mut |b, which, params| {
                self.inline(b, &instr.blocks[which], params)
            }),
            _ => Ok(b.re_emit(instr, args)?.into_vec()),
        }
    }
}

impl Rewrite for Substitution {
    fn substitution(&mut self) -> &mut Substitution {
        self
    }
}

impl Builder {
    /// `instr`, which has no blocks, on other arguments. If it now is sure to fail, it is kept as
    /// it is, because it may never run.
    pub fn re_emit(&mut self, instr: &Instr, args: &[Value]) -> Built<Values> {
        let trusted = std::mem::replace(&mut self.trusted, !instr.can_fail);
        let outs = self.emit_all(instr.op.clone(), args);
        self.trusted = trusted;
        outs.or_else(|problem| {
            if problem.kind == ProblemKind::Limit {
                return Err(problem);
            }
            let constant = |_, dim: &Dim| dim.constant().map_or(Dim::Unknown, Dim::Const);
            let types: Vec<_> =
                instr.outs.iter().map(|&out| self.type_of(out).map_dims(constant)).collect();
            Ok(self.append(instr.op.clone(), args, types, true))
        })
    }

    pub fn checkpoint(&mut self, build: impl FnOnce(&mut Self) -> Results) -> Built<Vec<Value>> {
        let site = self.site;
        let (mut scope, results) = self.scoped(build)?;
        (scope.block.results, self.site) = (results, site);
        Ok(self.finish_checkpoint(scope.block))
    }

    pub fn finish_checkpoint(&mut self, body: Block) -> Vec<Value> {
        let types: Vec<_> = body.results.iter().map(|&it| self.joined_type(it, it)).collect();
        let instr = Instr { blocks: vec![body], ..Instr::new(Op::Custom, &[], &[], self.site) };
        self.append_nested(instr, types).into_vec()
    }

    /// A `Custom` of the kind of `instr`, which is no checkpoint.
    pub fn custom_like(&mut self, instr: &Instr, args: &[Value], build: Blocks) -> Results {
        if instr.is_inverse() { self.inverse(args[0], build) } else { self.custom(args, build) }
    }

    /// An inverse, each of whose blocks maps a tensor like `side` to another.
    pub fn inverse(&mut self, side: Value, build: Blocks) -> Results {
        let (site, types) = (self.site, [self.type_of(side).clone()]);
        let blocks = (0..4).map(|which| self.custom_block(which, &types, build));
        let blocks = blocks.collect::<Built<_>>()?;
        self.site = site;
        let instr = Instr { blocks, ..Instr::new(Op::Custom, &[side], &[], site) };
        Ok(self.append_nested(instr, types).into_vec())
    }

    fn custom_block(&mut self, which: usize, types: &[Type], build: Blocks) -> Built<Block> {
        let (mut scope, results) = self.scoped(|b| {
            let params: Vec<_> = types.iter().cloned().map(|of| b.param(of)).collect();
            build(b, which, &params)
        })?;
        scope.block.results = results;
        Ok(scope.block)
    }

    /// `Custom`, whose function is `build(0, ..)` and whose rule is `build(1, ..)`.
    pub fn custom(&mut self, args: &[Value], build: Blocks) -> Results {
        let site = self.site;
        let given: Vec<_> = args.iter().map(|&arg| self.type_of(arg).clone()).collect();
        let function = self.custom_block(0, &given, build)?;
        let types: Vec<_> =
            function.results.iter().map(|&result| self.joined_type(result, result)).collect();
        let rule = self.custom_block(1, &[&given[..], &types, &types].concat(), build)?;
        self.site = site;
        let instr =
            Instr { blocks: vec![function, rule], ..Instr::new(Op::Custom, args, &[], site) };
        Ok(self.append_nested(instr, types).into_vec())
    }
}
