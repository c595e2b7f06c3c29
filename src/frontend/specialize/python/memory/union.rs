//! Objects whose type depends on the path that a run takes, and what a path knows of them.

use std::rc::Rc;

use smallvec::SmallVec;

use super::object::Object;
use crate::ir::{Builder, Built, Op, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};
use crate::ops::value::{Num, NumType, Strength};

/// The option whose code the int64 `tag` has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Either {
    pub tag: Value,
    pub options: Vec<(i64, Object)>,
}

pub(crate) type Types = SmallVec<[NumType; 4]>;

/// A number of the one of `types` whose [`code`] the int64 `tag` has, as `s` is after `s = 0` and a
/// loop of `s += x[i]`. It is held without loss in `value`, so most arithmetic ignores the tag.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mixed {
    pub value: Value,
    pub tag: Value,
    pub types: Types,
}

/// It is odd for Python's own types.
pub(crate) fn code(of: NumType) -> i64 {
    let at = DType::ALL.iter().position(|&dtype| dtype == of.dtype).expect("it is listed");
    2 * at as i64 + i64::from(of.is_weak())
}

/// What the branches around a point say about tags: whether each has a code.
#[derive(Clone, Default)]
pub(crate) struct Facts(pub Vec<(Value, i64, bool)>);

impl Facts {
    pub fn learn(&mut self, b: &Builder, condition: Value, truth: bool) {
        self.0.push((condition, 1, truth));
        let Some(expr) = b.expr(condition) else { return };
        match expr.op {
            Op::Unary(UnaryOp::Not) => self.learn(b, expr.args[0], !truth),
            Op::Binary(BinaryOp::Eq) => {
                let [x, y] = [expr.args[0], expr.args[1]];
                let pair = b.known_int(y).map(|n| (x, n)).or(b.known_int(x).map(|n| (y, n)));
                self.0.extend(pair.map(|(tag, code)| (tag, code, truth)));
            }
            _ => {}
        }
    }

    /// Whether `condition` is sure to hold, or sure not to.
    pub fn truth(&self, b: &Builder, condition: Value) -> Option<bool> {
        [true, false].into_iter().find(|&truth| {
            let mut opposite = Self::default();
            opposite.learn(b, condition, !truth);
            opposite.0.iter().any(|&(tag, code, has)| match has {
                true => !self.allows(b, tag, code),
                false => self.0.contains(&(tag, code, true)),
            })
        })
    }

    pub fn allows(&self, b: &Builder, tag: Value, code: i64) -> bool {
        let fits = |&(of, other, has): &(Value, i64, bool)| of != tag || (other == code) == has;
        b.known_int(tag).map_or_else(|| self.0.iter().all(fits), |known| known == code)
    }

    /// `object` without the types that it cannot have here.
    pub fn narrow(&self, b: &mut Builder, object: &Object) -> Built<Object> {
        Ok(match object {
            Object::Either(either) => {
                let mut options = either.options.clone();
                options.retain(|(code, _)| self.allows(b, either.tag, *code));
                match &options[..] {
                    [(_, only)] => self.narrow(b, only)?,
                    // No run comes here.
                    [] => self.narrow(b, &either.options[0].1)?,
                    _ => Object::Either(Rc::new(Either { tag: either.tag, options })),
                }
            }
            Object::Mixed(mixed) => {
                let mut types = mixed.types.clone();
                types.retain(|of| self.allows(b, mixed.tag, code(*of)));
                match types[..] {
                    [] => mixed.as_type(b, mixed.types[0])?.into(),
                    [only] => mixed.as_type(b, only)?.into(),
                    _ if types.len() == mixed.types.len() => object.clone(),
                    _ => Object::Mixed(Rc::new(Mixed { types, ..Mixed::clone(mixed) })),
                }
            }
            other => other.clone(),
        })
    }
}

impl Mixed {
    fn as_type(&self, b: &mut Builder, NumType { dtype, strength }: NumType) -> Built<Num> {
        Ok(Num { value: b.cast(self.value, dtype)?, strength })
    }

    /// A number that is Python's own where `is_pythons` holds.
    pub fn by_strength(b: &mut Builder, value: Value, is_pythons: Value) -> Built<Object> {
        let dtype = b.dtype(value);
        let types = [Strength::Stated, Strength::Weak].map(|strength| NumType { dtype, strength });
        let [stated, weak] = types.map(|of| b.int(code(of)));
        let tag = b.select(is_pythons, weak, stated)?;
        let mixed = Object::Mixed(Rc::new(Self { value, tag, types: types[..].into() }));
        Facts::default().narrow(b, &mixed)
    }

    /// Whether the type that it has passes `test`.
    pub fn is(&self, b: &mut Builder, test: impl Fn(NumType) -> bool) -> Built<Value> {
        let mut holds = b.bool(self.types.iter().all(|&of| test(of)));
        for &of in self.types.iter().filter(|&&of| test(of)) {
            let has = b.with_number(BinaryOp::Eq, self.tag, code(of) as f64)?;
            holds = b.binary(BinaryOp::Or, holds, has)?;
        }
        Ok(holds)
    }

    /// Whether `value` is the number itself, and not only its bits.
    pub fn is_plain(&self, b: &Builder) -> bool {
        b.dtype(self.value) != DType::Int64 || self.types.iter().all(|of| of.dtype != DType::UInt64)
    }
}
