//! Writing operations on the other dtypes in the five core ones, as the builder is given them.
//!
//! So folding, derivatives, `vmap`, fusion and export have rules for core arithmetic alone. The others
//! stay only as data that is moved and converted, and `optimize` then splits complex data into its parts.

mod complex;
mod functions;
mod narrow;
mod term;

use super::{Builder, Built, Op, Problem, Type, Value};
use crate::kernels::DType;

impl Builder {
    /// What `op` on `args` is in core dtypes, unless it stays as it is.
    pub(super) fn expand_dtypes(
        &mut self,
        op: &Op,
        args: &[Value],
        result: &Type,
    ) -> Built<Option<Value>> {
        let (Type::Tensor(result), Some(())) = (result, op.as_primitive(|_| ())) else {
            return Ok(None);
        };
        let data = match op {
            Op::Index(_) => 1,
            Op::Update { .. } => 2,
            Op::Size(_) | Op::Reshape | Op::Broadcast | Op::Transpose(_) | Op::Join { .. } => {
                return Ok(None);
            }
            Op::Select | Op::Part(_) => return Ok(None),
            Op::Complex => return complex::aligned(self, args),
            Op::Cast(to) if to.is_complex() || self.dtype(args[0]).is_complex() => {
                return complex::cast(self, args[0], *to).map(Some);
            }
            Op::Cast(_) => return Ok(None),
            &Op::Binary(op) if let Some(holds) = complex::compared_magnitude(self, op, args)? => {
                return Ok(Some(holds));
            }
            _ => {
                return match args.iter().map(|&arg| self.dtype(arg)).find(|dtype| !dtype.is_core())
                {
                    Some(dtype) if dtype.is_complex() => complex::expand(self, op, args).map(Some),
                    Some(dtype) => narrow::expand(self, op, args, dtype, result.dtype),
                    None => Ok(None),
                };
            }
        };
        if args[data..].iter().all(|&arg| self.dtype(arg).is_core()) {
            return Ok(None);
        }
        let positions = args[data..].iter().map(|&arg| self.position(arg));
        let args = [&args[..data], &positions.collect::<Built<Vec<_>>>()?].concat();
        self.emit(op.clone(), &args).map(Some)
    }
}

fn undefined(b: &Builder, op: &Op, dtype: DType) -> Problem {
    let name = match b.site(b.site).operator {
        "" | "Call" => op.name().to_lowercase(),
        operator => operator.into(),
    };
    let problem = Problem::mistyped(format!("`{name}` is not defined on {dtype}"));
    problem.help(match dtype.is_complex() {
        true => "take `z.real`, `z.imag` or `abs(z)` first",
        false => "convert it first, as with `int64(x)` or `float64(x)`",
    })
}
