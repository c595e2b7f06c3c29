//! Tensors from the operands of a call.

use crate::kernels::DType;
use crate::loops::c::{CType, Term, suffix};
use crate::runtime::callee::{Passed, TRANSIENT};

pub(super) const BLOCK: CType = CType::Object("netc_block", None);

/// Those that are still to be read.
pub(super) struct Words<'w>(pub &'w [Term]);

/// Each part as an expression.
pub(super) struct Tensor {
    pub dtype: DType,
    /// Its value, if it is passed as one.
    pub single: Option<String>,
    pub data: String,
    pub block: String,
    lasts: bool,
    pub shape: Vec<String>,
    strides: Vec<String>,
}

impl<'w> Words<'w> {
    pub fn next(&mut self) -> &'w Term {
        self.0.split_off_first().expect("a word for each operand")
    }

    pub fn integer(&mut self) -> String {
        self.next().to(CType::INT).to_string()
    }

    pub fn tensor(&mut self, passed: Passed) -> Tensor {
        match passed {
            Passed::Single(dtype, rank) => {
                let (ty, ones) = (CType::Number(dtype), vec!["1".to_owned(); rank]);
                let value = self.next().to(ty).to_string();
                let (data, block) = (format!("&({ty}){{{value}}}"), "NULL".into());
                Tensor {
                    dtype,
                    single: Some(value),
                    data,
                    block,
                    lasts: false,
                    shape: ones.clone(),
                    strides: ones,
                }
            }
            Passed::Tensor(dtype, rank) => {
                let (pointer, offset, handle) = (self.next(), self.next(), self.next());
                let lasts = handle.known != Some(TRANSIENT as i64);
                let block = if lasts { handle.to(BLOCK).to_string() } else { "NULL".into() };
                let [shape, strides] =
                    [(); 2].map(|()| (0..rank).map(|_| self.integer()).collect());
                Tensor {
                    dtype,
                    single: None,
                    data: address(pointer, offset, dtype),
                    block,
                    lasts,
                    shape,
                    strides,
                }
            }
            _ => unreachable!("{passed:?} is no tensor that stand-alone code passes"),
        }
    }
}

impl Tensor {
    /// The address of a `netc_tensor`.
    pub fn described(&self) -> String {
        let Self { data, block, lasts, shape, strides, .. } = self;
        format!(
            "&(netc_tensor){{{data}, {block}, {lasts}, {}, {}, {}}}",
            shape.len(),
            array(shape),
            array(strides)
        )
    }
}

pub(super) fn address(pointer: &Term, offset: &Term, dtype: DType) -> String {
    let ty = if let CType::Constants(_) = pointer.ty { CType::Constants } else { CType::Elements };
    let (start, step) = (pointer.to(ty(dtype.part())), offset.to(CType::INT));
    match (offset.known, dtype.is_complex()) {
        (Some(0), _) => start.to_string(),
        (_, true) => format!("at_{}({start}, mul_i64({step}, 2))", suffix(dtype.part())),
        (_, false) => format!("at_{}({start}, {step})", suffix(dtype)),
    }
}

pub(super) fn array(integers: &[String]) -> String {
    if integers.is_empty() {
        "NULL".into()
    } else {
        format!("(const int64_t[]){{{}}}", integers.join(", "))
    }
}

/// The number of elements in a shape.
pub(super) fn count(shape: impl IntoIterator<Item = String>) -> String {
    let (mut known, mut others) = (1i64, Vec::new());
    for size in shape {
        match size.parse() {
            Ok(size) => known = known.saturating_mul(size),
            Err(_) => others.push(size),
        }
    }
    others.extend((known != 1 || others.is_empty()).then(|| known.to_string()));
    others.into_iter().reduce(|a, b| format!("netc_count({a}, {b})")).expect("there is a factor")
}

/// The bytes of an element.
pub(super) fn size_of(dtype: DType) -> String {
    format!("{}sizeof({})", if dtype.is_complex() { "2 * " } else { "" }, CType::Number(dtype))
}
