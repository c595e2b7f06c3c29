//! Named tensors, whose elements cross as bytes.

use js_sys::Uint8Array;
use netc::{DType, Element, Program, Tensor};
use netc_kernels::for_element;
use wasm_bindgen::prelude::*;

use crate::failure::Failure;

#[wasm_bindgen]
#[derive(Default)]
pub struct Tensors {
    named: Vec<(String, Tensor)>,
    /// The places of those that are numbers with no dtype.
    literals: Vec<usize>,
}

fn read<T: Element>(shape: &[usize], bytes: &Uint8Array) -> Result<Tensor, Failure> {
    if T::DTYPE == DType::Bool {
        return Ok(Tensor::new(shape, bytes.to_vec().iter().map(|&byte| byte != 0).collect())?);
    }
    let mut elements = vec![T::default(); bytes.length() as usize / size_of::<T>()];
    // SAFETY: they are plain numbers, and any bits are one.
    bytes.copy_to(unsafe {
        std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), size_of_val(&elements[..]))
    });
    Ok(Tensor::new(shape, elements)?)
}

impl Tensors {
    pub fn of(named: Vec<(String, Tensor)>) -> Self {
        Self { named, literals: Vec::new() }
    }

    /// With each literal in the dtype that `program` states.
    pub fn given_to(self, program: &Program) -> Result<Vec<(String, Tensor)>, Failure> {
        let Self { mut named, literals } = self;
        for at in literals {
            named[at].1 = program.literal(&named[at].0, named[at].1.clone())?;
        }
        Ok(named)
    }
}

#[wasm_bindgen]
impl Tensors {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The caller has checked the dtype, and that the bytes are whole elements.
    pub fn add(
        &mut self,
        name: String,
        dtype: &str,
        shape: &[usize],
        bytes: &Uint8Array,
        is_literal: bool,
    ) -> Result<(), Failure> {
        let dtype = DType::from_name(dtype).expect("the caller has checked it");
        let tensor = for_element!(dtype, T => read::<T>(shape, bytes))?;
        self.literals.extend(is_literal.then_some(self.named.len()));
        self.named.push((name, tensor));
        Ok(())
    }

    pub fn names(&self) -> Vec<String> {
        self.named.iter().map(|it| it.0.clone()).collect()
    }

    pub fn dtype(&self, at: usize) -> String {
        self.named[at].1.dtype().name().into()
    }

    pub fn shape(&self, at: usize) -> Vec<usize> {
        self.named[at].1.shape().into()
    }

    /// A copy, which has a buffer of its own.
    pub fn bytes(&self, at: usize) -> Uint8Array {
        let tensor = &self.named[at].1;
        for_element!(tensor.dtype(), T => {
            let elements = tensor.as_slice::<T>().expect("it is its dtype");
            // SAFETY: elements have no padding.
            Uint8Array::from(unsafe {
                std::slice::from_raw_parts(elements.as_ptr().cast::<u8>(), size_of_val(elements))
            })
        })
    }
}
