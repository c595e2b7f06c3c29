//! What each operation does to each dtype, said once. A [`Build`] turns an entry into a function.

use super::number::{Number, greater, lesser, nearest_half};
use crate::math::{Real, double, is_gentle, is_regular, pow, single};
use crate::{BinaryOp, DType, Scalar, UnaryOp, Width, f16};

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
    type First: Scalar;
    type Rest: Scalar;
    type Result: Scalar;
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
                Not => undefined(op, dtype),
                $($rest)*
            }
        };
    }
    macro_rules! mostly {
        ($T:ty, $common:path, if $is_common:path, else $any:path) => {
            entry!(Math, 1, $T, $T => $T, |x, _b, _c| $any(x),
                fn is_rare(x: $T) -> bool { !$is_common(x) },
                fn apply_common(x: $T, _: $T, _: $T) -> $T { $common(x) })
        };
        // For a `$rare` whose bits may differ from those of `$common`.
        ($T:ty, $common:path, if $is_common:path, else only $rare:path) => {{
            #[inline(always)]
            fn any(x: $T) -> $T {
                if $is_common(x) { $common(x) } else { $rare(x) }
            }
            mostly!($T, $common, if $is_common, else any)
        }};
    }
    match dtype {
        DType::Bool if op == Not => entry!(Baseline, bool => bool, |x| !x),
        DType::Bool => undefined(op, dtype),
        DType::Int32 => integer!(i32),
        DType::Int64 => integer!(i64),
        DType::Float32 => float! { f32, Wide,
            Exp => mostly!(f32, single::exp_gentle, if is_gentle, else single::exp),
            Expm1 => entry!(Math, f32 => f32, |x| single::expm1(x)),
            Log => mostly!(f32, single::log_regular, if is_regular, else single::log),
            Log1p => entry!(Math, f32 => f32, |x| single::log1p(x)),
            Sin => mostly!(f32, single::sin_near, if single::is_near, else only libm::sinf),
            Cos => mostly!(f32, single::cos_near, if single::is_near, else only libm::cosf),
            Tan => entry!(Serial, f32 => f32, |x| x.tan()),
            Tanh => entry!(Math, f32 => f32, |x| single::tanh(x)),
            Sigmoid => mostly!(f32, single::sigmoid_gentle, if is_gentle, else single::sigmoid),
            Erf => entry!(Math, f32 => f32, |x| single::erf(x)),
        },
        DType::Float64 => float! { f64, Baseline,
            Exp => mostly!(f64, double::exp_gentle, if is_gentle, else double::exp),
            Expm1 => entry!(Math, f64 => f64, |x| double::expm1(x)),
            Log => mostly!(f64, double::log_regular, if is_regular, else double::log),
            Log1p => entry!(Math, f64 => f64, |x| double::log1p(x)),
            Sin => mostly!(f64, double::sin_near, if double::is_near, else only f64::sin),
            Cos => mostly!(f64, double::cos_near, if double::is_near, else only f64::cos),
            Tan => mostly!(f64, double::tan_near, if double::is_near, else only f64::tan),
            Tanh => entry!(Math, f64 => f64, |x| double::tanh(x)),
            Sigmoid => mostly!(f64, double::sigmoid_gentle, if is_gentle, else double::sigmoid),
            Erf => entry!(Math, f64 => f64, |x| double::erf(x)),
        },
        _ => undefined(op, dtype),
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
                Pow => entry!(Math, 2, $T, $T => $T,
                    |a, b, _c| if is_regular(a) { pow::regular(a, b) } else { a.power(b) },
                    fn is_rare(a: $T) -> bool { !is_regular(a) },
                    fn apply_common(a: $T, b: $T, _: $T) -> $T { pow::regular(a, b) }),
                Atan2 => entry!(Math, $T => $T, |a, b| crate::math::angle::any(a, b, <$T>::atan2)),
                Chain => entry!($tier, $T => $T, |a, b| if a == 0.0 { 0.0 } else { a * b }),
            }
        };
    }
    macro_rules! wrapping_sum {
        ($T:ty) => {
            entry!(Serial, $T => $T, |a, b| a.wrapping_add(b))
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
        // The others only accumulate: at positions, and for float16 in scans.
        DType::Float16 if op == Mul => entry!(Serial, f16 => f16, |a, b| a * b),
        _ if op != Add => undefined(op, dtype),
        DType::Int8 => wrapping_sum!(i8),
        DType::Int16 => wrapping_sum!(i16),
        DType::UInt8 => wrapping_sum!(u8),
        DType::UInt16 => wrapping_sum!(u16),
        DType::UInt32 => wrapping_sum!(u32),
        DType::UInt64 => wrapping_sum!(u64),
        DType::Float16 => entry!(Serial, f16 => f16, |a, b| a + b),
        DType::Complex64 | DType::Complex128 => undefined(op, dtype),
    }
}

#[allow(clippy::unnecessary_cast, reason = "one cast serves every pair of dtypes")]
pub(crate) fn cast<B: Build>(from: DType, to: DType) -> B::Built {
    // `$number` is `$x` as a type that `as` takes.
    macro_rules! from {
        ($T:ty, $to_integer:ident, $to_float:ident) => {
            from!($T, $to_integer, $to_float, |x| x, x as u64)
        };
        ($T:ty, $to_integer:ident, $to_float:ident, |$x:ident| $number:expr, $unsigned:expr) => {
            match to {
                DType::Bool => entry!(Baseline, $T => bool, |x| x != <$T>::default()),
                DType::Int8 => entry!(Serial, $T => i8, |$x| $number as i32 as i8),
                DType::Int16 => entry!(Serial, $T => i16, |$x| $number as i32 as i16),
                DType::Int32 => entry!($to_integer, $T => i32, |$x| $number as i32),
                DType::Int64 => entry!($to_integer, $T => i64, |$x| $number as i64),
                DType::UInt8 => entry!(Serial, $T => u8, |$x| $number as i32 as u8),
                DType::UInt16 => entry!(Serial, $T => u16, |$x| $number as i32 as u16),
                DType::UInt32 => entry!(Serial, $T => u32, |$x| $number as i64 as u32),
                DType::UInt64 => entry!(Serial, $T => u64, |$x| $unsigned),
                DType::Float16 => entry!(Serial, $T => f16, |$x| nearest_half($number as f64)),
                DType::Float32 => entry!($to_float, $T => f32, |$x| $number as f32),
                DType::Float64 => entry!($to_float, $T => f64, |$x| $number as f64),
                DType::Complex64 | DType::Complex128 => undefined("Cast", to),
            }
        };
    }
    #[inline(always)]
    fn unsigned(x: f64) -> u64 {
        if x < 0.0 { x as i64 as u64 } else { x as u64 }
    }
    match from {
        DType::Bool => from!(bool, Baseline, Wide, |x| i32::from(x), x.into()),
        DType::Int8 => from!(i8, Serial, Serial),
        DType::Int16 => from!(i16, Serial, Serial),
        DType::Int32 => from!(i32, Baseline, Baseline),
        DType::Int64 => from!(i64, Baseline, Serial),
        DType::UInt8 => from!(u8, Serial, Serial),
        DType::UInt16 => from!(u16, Serial, Serial),
        DType::UInt32 => from!(u32, Serial, Serial),
        DType::UInt64 => from!(u64, Serial, Serial),
        DType::Float16 => from!(f16, Serial, Serial, |x| x.to_f32(), unsigned(x.to_f64())),
        DType::Float32 => from!(f32, Serial, Baseline, |x| x, unsigned(x.into())),
        DType::Float64 => from!(f64, Serial, Baseline, |x| x, unsigned(x)),
        DType::Complex64 | DType::Complex128 => undefined("Cast", from),
    }
}

/// `if a { b } else { c }`.
pub(crate) fn select<B: Build>(dtype: DType) -> B::Built {
    match dtype.width() {
        _ if dtype == DType::Bool => {
            entry!(Baseline, 3, bool, bool => bool, |a, b, c| (a & b) | (!a & c))
        }
        Width::One => entry!(Serial, 3, bool, u8 => u8, |a, b, c| if a { b } else { c }),
        Width::Two => entry!(Serial, 3, bool, u16 => u16, |a, b, c| if a { b } else { c }),
        Width::Four => entry!(Wide, 3, bool, i32 => i32, |a, b, c| c ^ ((b ^ c) & -i32::from(a))),
        Width::Eight if !dtype.is_complex() => {
            entry!(Wide, 3, bool, i64 => i64, |a, b, c| c ^ ((b ^ c) & -i64::from(a)))
        }
        Width::Eight | Width::Sixteen => undefined("Select", dtype),
    }
}

/// `a * b + c`, rounded once if the processor can.
pub(crate) fn fma<B: Build>(dtype: DType) -> B::Built {
    match dtype {
        DType::Float32 => entry!(Math, 3, f32, f32 => f32, |a, b, c| a.fma(b, c)),
        DType::Float64 => entry!(Math, 3, f64, f64 => f64, |a, b, c| a.fma(b, c)),
        _ => undefined("Fma", dtype),
    }
}

pub(crate) fn pick<B: Build>(is_greater: bool, dtype: DType) -> B::Built {
    match (dtype, is_greater) {
        (DType::Float32, true) => entry!(Baseline, f32 => f32, |a, b| if a > b { a } else { b }),
        (DType::Float32, false) => entry!(Baseline, f32 => f32, |a, b| if a < b { a } else { b }),
        (DType::Float64, true) => entry!(Baseline, f64 => f64, |a, b| if a > b { a } else { b }),
        (DType::Float64, false) => entry!(Baseline, f64 => f64, |a, b| if a < b { a } else { b }),
        (_, _) => undefined("Pick", dtype),
    }
}
