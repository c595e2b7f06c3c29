//! What a check knows of a value, apart from the graph in which it found that out.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::ir::{Builder, Constant, Dim, Shape, TensorType, Type, Value};
use crate::kernels::{Array, Bits, DType};
use crate::ops::value::Strength;
use crate::ops::value::Val;

/// A value of more parts than this is not worth carrying.
const MAX_WEIGHT: usize = 10_000;

/// Holds in each graph that starts with the same symbols.
pub(super) struct Carried {
    /// The same for two values only if they are alike, as long as both exist.
    pub text: Vec<u8>,
    /// With no particular numbers in it.
    outline: Val,
    numbers: Vec<Number>,
}

#[derive(Hash)]
enum Number {
    Single(DType, Bits, usize),
    Array(Shared),
    Size(Dim),
    /// With whether it depends on sizes alone.
    Tensor(DType, Shape, bool),
}

struct Shared(Arc<Array<'static>>);

impl Hash for Shared {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

/// Keeps all that is hashed, so that no two values collide.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Carried {
    /// `None` if later types may depend on more than it can hold, such as a size that data decides.
    /// The first `symbols` values of `b` are the entry's.
    pub fn new(b: &Builder, val: &Val, symbols: usize) -> Option<Self> {
        use Val::*;
        let hides_values =
            |part: &Val| matches!(part, Boxed(_) | Slice(_) | Text(..) | Iterable(_) | Maybe(..));
        if val.weight() > MAX_WEIGHT || val.any(&hides_values) {
            return Option::None;
        }
        let numbers = val.values().into_iter().map(|value| Number::new(b, value, symbols));
        let numbers: Vec<_> = numbers.collect::<Option<_>>()?;
        let outline = val.with_values(&mut std::iter::repeat(Value(0)));
        let mut text = Transcript(Vec::with_capacity(128));
        match outline {
            Num(number) => (Some(number.strength), "").hash(&mut text),
            _ => (Option::<Strength>::None, format!("{outline:?}")).hash(&mut text),
        }
        numbers.hash(&mut text);
        Some(Self { text: text.0, outline, numbers })
    }

    pub fn restore(&self, b: &mut Builder) -> Val {
        let values = self.numbers.iter().map(|number| number.restore(b));
        match values.collect::<Option<Vec<_>>>() {
            Some(values) => self.outline.with_values(&mut values.into_iter()),
            None => Val::Unknown,
        }
    }
}

impl Number {
    fn new(b: &Builder, value: Value, symbols: usize) -> Option<Self> {
        let Type::Tensor(of) = b.type_of(value) else { return None };
        let is_stated = |dim: &Dim| dim.all_values(&|value| (value.0 as usize) < symbols);
        let is_size = of.dtype == DType::Int64 && of.dims.is_empty();
        Some(match b.constant(value) {
            Some(Constant::Single(bits)) => Self::Single(of.dtype, *bits, of.dims.len()),
            Some(Constant::Array(array)) => Self::Array(Shared(array.clone())),
            None if is_size && is_stated(&b.dim_of(value)) => Self::Size(b.dim_of(value)),
            None => {
                let from_sizes = b.depends_on_sizes_alone(value);
                let may_be_shape = from_sizes && of.dtype.is_int() && of.exact_len().is_some();
                if may_be_shape || !of.dims.iter().all(is_stated) {
                    return None;
                }
                Self::Tensor(of.dtype, of.dims.clone(), from_sizes)
            }
        })
    }

    fn restore(&self, b: &mut Builder) -> Option<Value> {
        Some(match self {
            &Self::Single(dtype, bits, rank) => b.single(dtype, bits, rank),
            Self::Array(Shared(array)) => b.array(Array::clone(array)),
            Self::Size(dim) => b.materialize(dim).ok()?,
            Self::Tensor(dtype, dims, from_sizes) => {
                b.input_like(Type::Tensor(TensorType::new(*dtype, dims.clone())), *from_sizes)
            }
        })
    }
}
