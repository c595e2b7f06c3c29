//! Building branches and loops, whose results keep the sizes that all paths agree on.

use super::{Block, Builder, Built, Dim, Instr, Op, Scope, TensorType, Type, Value, Values};
use crate::kernels::DType;

/// What building a block gives.
pub(super) type Results = Built<Vec<Value>>;

impl Builder {
    /// The type of `a`, keeping the sizes that `b` has too and that are visible here.
    pub fn joined_type(&self, a: Value, b: Value) -> Type {
        self.widened(self.type_of(a), b)
    }

    fn widened(&self, of: &Type, other: Value) -> Type {
        of.map_dims(|axis, dim| match *dim == self.dims(other)[axis] {
            true => self.visible_dim(dim),
            false => Dim::Unknown,
        })
    }

    /// `If`. The arms, whose results are set, agree in dtypes and ranks.
    pub fn finish_branch(&mut self, condition: Value, arms: [Scope; 2]) -> Values {
        let blocks: Vec<Block> = arms.into_iter().map(|arm| arm.block).collect();
        let pairs = blocks[0].results.iter().zip(&blocks[1].results);
        let types: Vec<_> = pairs.map(|(&a, &b)| self.joined_type(a, b)).collect();
        self.append_nested(
            Instr { blocks, ..Instr::new(Op::If, &[condition], &[], self.site) },
            types,
        )
    }

    /// Builds `arm(true)` and `arm(false)` under `condition`, or just one if that is a constant.
    pub fn branch(
        &mut self,
        condition: Value,
        arm: &mut dyn FnMut(&mut Self, bool) -> Results,
    ) -> Built<Vec<Value>> {
        if let Some(taken) = self.known_int(condition) {
            return arm(self, taken != 0);
        }
        let site = self.site;
        let mut build = |taken| {
            let (mut scope, results) = self.scoped(|b| arm(b, taken))?;
            scope.block.results = results;
            Built::Ok(scope)
        };
        let arms = [build(true)?, build(false)?];
        self.site = site;
        Ok(self.finish_branch(condition, arms).into_vec())
    }

    /// The first parameter of a loop's block.
    pub fn trip_param(&mut self) -> Value {
        let trip = self.param(Type::Tensor(TensorType::scalar(DType::Int64)));
        self.mark_natural(trip);
        trip
    }

    /// `Loop`. `args` are as the primitive's, and `types` those of the carried values.
    pub fn finish_loop(&mut self, args: &[Value], body: Scope, types: Vec<Type>) -> Values {
        let instr =
            Instr { blocks: vec![body.block], ..Instr::new(Op::Loop, args, &[], self.site) };
        let trips = Type::Tensor(TensorType::scalar(DType::Int64));
        let outs = self.append_nested(instr, [trips].into_iter().chain(types));
        self.mark_natural(outs[0]);
        outs
    }

    /// A loop with `args` as the primitive's, whose `body` maps its block's parameters to its
    /// results. The body is built again until the carried sizes settle.
    pub fn repeat_while(
        &mut self,
        args: &[Value],
        body: &mut dyn FnMut(&mut Self, &[Value]) -> Results,
    ) -> Built<Values> {
        let mut types: Vec<_> =
            args[2..].iter().map(|&first| self.type_of(first).clone()).collect();
        let site = self.site;
        loop {
            let (mut scope, results) = self.scoped(|b| {
                let mut params = vec![b.trip_param()];
                params.extend(types.iter().map(|of| b.param(of.clone())));
                body(b, &params)
            })?;
            self.site = site;
            let next: Vec<_> =
                types.iter().zip(&results[1..]).map(|(of, &next)| self.widened(of, next)).collect();
            if next == types {
                scope.block.results = results;
                return Ok(self.finish_loop(args, scope, types));
            }
            types = next;
        }
    }

    /// Runs `body(trip, carried)` `trips` times, and gives the last carried values.
    pub fn repeat(
        &mut self,
        trips: Value,
        first: &[Value],
        body: &mut dyn FnMut(&mut Self, Value, &[Value]) -> Results,
    ) -> Built<Vec<Value>> {
        let always = self.bool(true);
        let outs = self.repeat_while(&[&[trips, always], first].concat(), &mut |b, params| {
            Ok([vec![always], body(b, params[0], &params[1..])?].concat())
        })?;
        Ok(outs[1..].to_vec())
    }
}
