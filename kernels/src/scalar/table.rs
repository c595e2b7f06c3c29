//! What each operation does to each dtype, said once. A [`Build`] turns an entry into a function.

use super::number::{Number, greater, lesser};
use crate::{BinaryOp, DType, Element, UnaryOp, math};

/// How much code a loop over an operation deserves.
#[derive(Clone, Copy)]
pub(crate) enum Tier {
    /// Gains nothing from vectors.
    Serial,
    /// Vectorised for the build target alone.
    Baseline,
    /// Vectorised for each instruction set.
    Wide,
    /// As `Wide`, but several times the work, and faster with a wider set even on one element.
    Math,
}

/// A function of one to three elements. It ignores the operands past its arity.
pub(crate) trait Map {
    type First: Element;
    type Rest: Element;
    type Result: Element;
    const ARITY: usize;
    const TIER: Tier;

    fn apply(a: Self::First, b: Self::Rest, c: Self::Rest) -> Self::Result;

    /// Whether `a` needs a branch of `apply` that [`Map::apply_common`] lacks.
    #[inline(always)]
    fn is_rare(_: Self::First) -> bool {
        false
    }

    #[inline(always)]
    fn apply_common(a: Self::First, b: Self::Rest, c: Self::Rest) -> Self::Result {
        Self::apply(a, b, c)
    }
}

pub(crate) trait Build {
    type Built;
    fn build<M: Map>() -> Self::Built;
}

/// Builds, with the `B` in scope, the [`Map`] that a closure describes.
macro_rules! entry {
    ($tier:ident, $T:ty => $R:ty, |$a:ident| $body:expr) => {
        entry!($tier, 1, $T, $T => $R, |$a, _b, _c| $body)
    };
    ($tier:ident, $T:ty => $R:ty, |$a:ident, $b:ident| $body:expr) => {
        entry!($tier, 2, $T, $T => $R, |$a, $b, _c| $body)
    };
    ($tier:ident, $arity:literal, $A:ty, $T:ty => $R:ty, |$a:ident, $b:ident, $c:ident| $body:expr $(, $more:item)*) => {{
        struct Entry;
        impl Map for Entry {
            type First = $A;
            type Rest = $T;
            type Result = $R;
            const ARITY: usize = $arity;
            const TIER: Tier = Tier::$tier;
            #[inline(always)]
            fn apply($a: $A, $b: $T, $c: $T) -> $R {
                $body
            }
            $(#[inline(always)] $more)*
        }
        B::build::<Entry>()
    }};
}

#[cold]
fn undefined(op: impl std::fmt::Debug, dtype: DType) -> ! {
    panic!("{op:?} is not defined on {dtype}")
}

pub(crate) fn unary<B: Build>(op: UnaryOp, dtype: DType) -> B::Built {
    use UnaryOp::*;
    macro_rules! integer {
        ($T:ty) => {
            match op {
                Neg => entry!(Baseline, $T => $T, |x| x.wrapping_neg()),
                Abs => entry!(Baseline, $T => $T, |x| x.wrapping_abs()),
                Sign => entry!(Serial, $T => $T, |x| x.signum()),
                Relu => entry!(Serial, $T => $T, |x| x.max(0)),
                Not => entry!(Baseline, $T => $T, |x| !x),
                _ => undefined(op, dtype),
            }
        };
    }
    macro_rules! float {
        ($T:ty, $tier:ident, $($rest:tt)*) => {
            match op {
                Neg => entry!($tier, $T => $T, |x| -x),
                Abs => entry!($tier, $T => $T, |x| x.abs()),
                Sign => entry!(Baseline, $T => $T, |x| {
                    if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x.abs() }
                }),
                Relu => entry!($tier, $T => $T, |x| if x < 0.0 { 0.0 } else { x }),
                Sqrt => entry!(Math, $T => $T, |x| x.sqrt()),
                Rsqrt => entry!(Math, $T => $T, |x| 1.0 / x.sqrt()),
                Floor => entry!(Math, $T => $T, |x| x.floor()),
                Ceil => entry!(Math, $T => $T, |x| x.ceil()),
                Round => entry!(Math, $T => $T, |x| x.round_ties_even()),
                Tan => entry!(Serial, $T => $T, |x| x.tan()),
                Not => undefined(op, dtype),
                $($rest)*
            }
        };
    }
    macro_rules! mostly {
        ($common:path, if $is_common:path, else $any:path) => {
            entry!(Math, 1, f32, f32 => f32, |x, _b, _c| $any(x),
                fn is_rare(x: f32) -> bool { !$is_common(x) },
                fn apply_common(x: f32, _: f32, _: f32) -> f32 { $common(x) })
        };
    }
    match dtype {
        DType::Bool if op == Not => entry!(Baseline, bool => bool, |x| !x),
        DType::Bool => undefined(op, dtype),
        DType::Int32 => integer!(i32),
        DType::Int64 => integer!(i64),
        DType::Float32 => float! { f32, Wide,
            Exp => mostly!(math::exp_gentle, if math::is_gentle, else math::exp),
            Expm1 => entry!(Math, f32 => f32, |x| math::expm1(x)),
            Log => mostly!(math::log_regular, if math::is_regular, else math::log),
            Log1p => entry!(Math, f32 => f32, |x| math::log1p(x)),
            Sin => mostly!(math::sin_near, if math::is_near, else math::sin),
            Cos => mostly!(math::cos_near, if math::is_near, else math::cos),
            Tanh => entry!(Math, f32 => f32, |x| math::tanh(x)),
            Sigmoid => mostly!(math::sigmoid_gentle, if math::is_gentle, else math::sigmoid),
            Erf => entry!(Math, f32 => f32, |x| math::erf(x)),
        },
        DType::Float64 => float! { f64, Baseline,
            Exp => entry!(Serial, f64 => f64, |x| x.exp()),
            Expm1 => entry!(Serial, f64 => f64, |x| x.exp_m1()),
            Log => entry!(Serial, f64 => f64, |x| x.ln()),
            Log1p => entry!(Serial, f64 => f64, |x| x.ln_1p()),
            Sin => entry!(Serial, f64 => f64, |x| x.sin()),
            Cos => entry!(Serial, f64 => f64, |x| x.cos()),
            Tanh => entry!(Serial, f64 => f64, |x| x.tanh()),
            Sigmoid => entry!(Serial, f64 => f64, |x| {
                let small = (-x.abs()).exp();
                (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
            }),
            Erf => entry!(Serial, f64 => f64, |x| libm::erf(x)),
        },
    }
}

#[allow(clippy::bool_comparison, reason = "one comparison serves every dtype")]
pub(crate) fn binary<B: Build>(op: BinaryOp, dtype: DType) -> B::Built {
    use BinaryOp::*;
    macro_rules! ordered {
        ($T:ty, $tier:ident, $($rest:tt)*) => {
            match op {
                Max => entry!($tier, $T => $T, |a, b| greater(a, b)),
                Min => entry!($tier, $T => $T, |a, b| lesser(a, b)),
                Eq => entry!($tier, $T => bool, |a, b| a == b),
                Ne => entry!($tier, $T => bool, |a, b| a != b),
                Lt => entry!($tier, $T => bool, |a, b| a < b),
                Le => entry!($tier, $T => bool, |a, b| a <= b),
                Gt => entry!($tier, $T => bool, |a, b| a > b),
                Ge => entry!($tier, $T => bool, |a, b| a >= b),
                $($rest)*
                _ => undefined(op, dtype),
            }
        };
    }
    macro_rules! integer {
        ($T:ty, $tier:ident) => {
            ordered! { $T, $tier,
                Add => entry!(Wide, $T => $T, |a, b| a.wrapping_add(b)),
                Sub => entry!(Baseline, $T => $T, |a, b| a.wrapping_sub(b)),
                Mul => entry!($tier, $T => $T, |a, b| a.wrapping_mul(b)),
                Div => entry!(Serial, $T => $T, |a, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
                Rem => entry!(Serial, $T => $T, |a, b| a.checked_rem(b).unwrap_or(0)),
                FloorDiv => entry!(Serial, $T => $T, |a, b| a.floor_div_mod(b).0),
                Mod => entry!(Serial, $T => $T, |a, b| a.floor_div_mod(b).1),
                Pow => entry!(Serial, $T => $T, |a, b| a.power(b)),
                And => entry!(Baseline, $T => $T, |a, b| a & b),
                Or => entry!(Baseline, $T => $T, |a, b| a | b),
                Xor => entry!(Baseline, $T => $T, |a, b| a ^ b),
                Shl => entry!(Serial, $T => $T, |a, b| {
                    if (b as u64) < u64::from(<$T>::BITS) { a << b } else { 0 }
                }),
                Shr => entry!(Serial, $T => $T, |a, b| a >> (b as u64).min(u64::from(<$T>::BITS) - 1)),
            }
        };
    }
    macro_rules! float {
        ($T:ty, $tier:ident) => {
            ordered! { $T, $tier,
                Add => entry!(Wide, $T => $T, |a, b| a + b),
                Sub => entry!(Wide, $T => $T, |a, b| a - b),
                Mul => entry!(Wide, $T => $T, |a, b| a * b),
                Div => entry!(Wide, $T => $T, |a, b| a / b),
                Rem => entry!(Serial, $T => $T, |a, b| a % b),
                FloorDiv => entry!(Serial, $T => $T, |a, b| a.floor_div_mod(b).0),
                Mod => entry!(Serial, $T => $T, |a, b| a.floor_div_mod(b).1),
                Pow => entry!(Serial, $T => $T, |a, b| a.power(b)),
                Atan2 => entry!(Serial, $T => $T, |a, b| a.atan2(b)),
                Chain => entry!($tier, $T => $T, |a, b| if a == 0.0 { 0.0 } else { a * b }),
            }
        };
    }
    match dtype {
        DType::Bool => ordered! { bool, Baseline,
            And => entry!(Baseline, bool => bool, |a, b| a & b),
            Or => entry!(Baseline, bool => bool, |a, b| a | b),
            Xor => entry!(Baseline, bool => bool, |a, b| a ^ b),
        },
        DType::Int32 => integer!(i32, Baseline),
        DType::Int64 => integer!(i64, Serial),
        DType::Float32 => float!(f32, Wide),
        DType::Float64 => float!(f64, Baseline),
    }
}

#[allow(clippy::unnecessary_cast, reason = "one cast serves every pair of dtypes")]
pub(crate) fn cast<B: Build>(from: DType, to: DType) -> B::Built {
    macro_rules! from {
        ($T:ty as $Number:ty, $to_integer:ident, $to_float:ident) => {
            match to {
                DType::Bool => entry!(Baseline, $T => bool, |x| x != <$T>::default()),
                DType::Int32 => entry!($to_integer, $T => i32, |x| x as i32),
                DType::Int64 => entry!($to_integer, $T => i64, |x| x as i64),
                DType::Float32 => entry!($to_float, $T => f32, |x| x as $Number as f32),
                DType::Float64 => entry!($to_float, $T => f64, |x| x as $Number as f64),
            }
        };
    }
    match from {
        DType::Bool => from!(bool as i32, Baseline, Wide),
        DType::Int32 => from!(i32 as i32, Baseline, Baseline),
        DType::Int64 => from!(i64 as i64, Baseline, Serial),
        DType::Float32 => from!(f32 as f32, Serial, Baseline),
        DType::Float64 => from!(f64 as f64, Serial, Baseline),
    }
}

/// `if a { b } else { c }`.
pub(crate) fn select<B: Build>(dtype: DType) -> B::Built {
    match dtype {
        DType::Bool => entry!(Baseline, 3, bool, bool => bool, |a, b, c| (a & b) | (!a & c)),
        DType::Int32 | DType::Float32 => {
            entry!(Wide, 3, bool, i32 => i32, |a, b, c| c ^ ((b ^ c) & -i32::from(a)))
        }
        DType::Int64 | DType::Float64 => {
            entry!(Wide, 3, bool, i64 => i64, |a, b, c| c ^ ((b ^ c) & -i64::from(a)))
        }
    }
}

/// Two operations in one pass, each rounded: `outer(inner(a, b), c)`, or `outer(c, inner(a, b))`
/// if `swapped`. Only the commonest pairs have an entry.
pub(crate) fn pair<B: Build>(
    inner: BinaryOp,
    outer: BinaryOp,
    swapped: bool,
    dtype: DType,
) -> Option<B::Built> {
    use BinaryOp::{Add, Mul, Sub};
    macro_rules! of {
        (|$a:ident, $b:ident, $c:ident| $body:expr) => {
            entry!(Wide, 3, f32, f32 => f32, |$a, $b, $c| $body)
        };
    }
    Some(match (inner, outer) {
        _ if dtype != DType::Float32 => return None,
        (Add, Add) => of!(|a, b, c| a + b + c),
        (Add, Mul) => of!(|a, b, c| (a + b) * c),
        (Sub, Mul) => of!(|a, b, c| (a - b) * c),
        (Mul, Add) => of!(|a, b, c| a * b + c),
        (Mul, Mul) => of!(|a, b, c| a * b * c),
        (Mul, Sub) if swapped => of!(|a, b, c| c - a * b),
        (Mul, Sub) => of!(|a, b, c| a * b - c),
        _ => return None,
    })
}
