//! The types of an instruction's results.

use smallvec::{SmallVec, smallvec};

use super::rule::Inference;
use super::{Builder, Built, Dim, ListOp, Op, Problem, TensorType, Type, Value};
use crate::kernels::{self, DType, MAX_RANK};

type Types = SmallVec<[Type; 1]>;

impl Builder {
    /// The types of the results, and whether the operands are proved to suit the primitive.
    pub(super) fn infer(&self, op: &Op, args: &[Value]) -> Built<(Types, bool)> {
        let mut cx = Inference { b: self, proved: true };
        let types = match op.as_primitive(|primitive| primitive.infer(&mut cx, args)) {
            Some(result) => smallvec![Type::Tensor(result?)],
            None => of_structure(&mut cx, op, args)?,
        };
        for tensor in types.iter().filter_map(Type::element) {
            match tensor.exact_shape() {
                Some(shape) => {
                    kernels::element_count(tensor.dtype, &shape).map_err(Problem::mistyped)?;
                }
                None => check_rank(tensor.dims.len())?,
            }
        }
        Ok((types, cx.proved))
    }

    /// Whether the types alone prove that `args` suit `op`. `None` if they prove that they do not.
    pub fn proof(&self, op: &Op, args: &[Value]) -> Option<bool> {
        self.infer(op, args).ok().map(|(_, proved)| proved)
    }
}

pub(crate) fn check_rank(rank: usize) -> Built<()> {
    if rank > MAX_RANK {
        return Err(Problem::mistyped(format!("a tensor is past the limit of {MAX_RANK} axes")));
    }
    Ok(())
}

fn tensor(dtype: DType, dims: impl IntoIterator<Item = Dim>) -> Types {
    smallvec![Type::Tensor(TensorType::new(dtype, dims))]
}

fn of_structure(cx: &mut Inference, op: &Op, args: &[Value]) -> Built<Types> {
    Ok(match op {
        Op::Identity | Op::StopGradient => smallvec![cx.b.type_of(args[0]).clone()],
        Op::Exact(_) => tensor(DType::Bool, cx.common_shape(args, 0)?),
        Op::List(op) => list(cx, op, args),
        Op::Host(call) => {
            let mut sizes = cx.sizes(&args[call.tensors..])?.into_iter();
            let mut dim =
                |&known: &bool| known.then(|| sizes.next()).flatten().unwrap_or(Dim::Unknown);
            cx.proved = false;
            let types = call.results.iter();
            types.flat_map(|(dtype, known)| tensor(*dtype, known.iter().map(&mut dim))).collect()
        }
        Op::Print { .. } | Op::Check(_) | Op::Fail(_) => Types::new(),
        Op::Box => smallvec![Type::Boxed],
        Op::Unbox => {
            cx.proved = false;
            tensor(DType::Bool, [])
        }
        Op::Dynamic(operator) => smallvec![Type::Boxed; operator.output.len()],
        _ => unreachable!("{op:?} is given its types"),
    })
}

fn list(cx: &mut Inference, op: &ListOp, args: &[Value]) -> Types {
    let b = cx.b;
    let list = || b.type_of(args[0]).clone();
    let item = || Type::Tensor(b.tensor(args[0]).clone());
    let with = |item| b.joined_type(args[0], item);
    cx.proved = !matches!(op, ListOp::Pop | ListOp::Get | ListOp::Set);
    match op {
        ListOp::New { dtype, known } => {
            let mut sizes = args.iter().map(|&size| b.dim_of(size));
            let dims = known
                .iter()
                .map(|&known| if known { sizes.next() } else { None }.unwrap_or(Dim::Unknown));
            smallvec![Type::List(TensorType::new(*dtype, dims))]
        }
        ListOp::Push => smallvec![with(args[1])],
        ListOp::Set | ListOp::Insert => smallvec![with(args[2])],
        ListOp::Remove => smallvec![list()],
        ListOp::Pop => smallvec![list(), item()],
        ListOp::Get => smallvec![item()],
        ListOp::Len => tensor(DType::Int64, []),
        ListOp::Sizes(_) => tensor(DType::Int64, [Dim::Unknown]),
        ListOp::Join { axis, stack } => {
            let TensorType { dtype, mut dims } = b.tensor(args[0]).clone();
            cx.proved = dims
                .iter()
                .enumerate()
                .all(|(at, dim)| *dim != Dim::Unknown || (!stack && at == *axis));
            if *stack {
                dims.insert(*axis, Dim::Unknown)
            } else {
                dims[*axis] = Dim::Unknown
            }
            tensor(dtype, dims)
        }
        ListOp::Peek => smallvec![b.type_of(args[2]).clone()],
        ListOp::Clear | ListOp::AddAt | ListOp::Add => {
            smallvec![list().map_dims(|_, _| Dim::Unknown)]
        }
    }
}
