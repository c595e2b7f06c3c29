//! A run of kernels on small arrays of fixed shapes, planned once.
//!
//! Between its kernels there is no array: values lie at fixed places in one piece of scratch memory,
//! and a view is an offset. Only reading the arguments can fail, and that comes first.

mod binding;
mod builder;
mod product;

use std::mem::MaybeUninit;

use binding::Binding;
pub use builder::{Factor, Part, RoutineBuilder};
use product::Product;

use super::array::{Planes, Prototype, Scratch, copy_planes};
use super::fused::Fixed;
use super::reduce::Reduction;
use super::{Array, Bits, DType, Element, Fault, Packed, Workers, for_dtype};
use crate::Width;

/// The most bindings and results, and the most addresses that all actions use.
const MOST_BASES: usize = 96;
const MOST_ADDRESSES: usize = 4 * MOST_BASES;

/// Where a routine's arguments come from, and where its results go. Each is known by its number.
pub trait Arguments {
    fn array(&self, argument: usize) -> &Array<'_>;
    fn scalar(&self, argument: usize) -> Bits;
    fn packed(&self, argument: usize) -> Option<&Packed>;
    /// Comes only after every argument has been read.
    fn give_array(&mut self, result: usize, array: Array<'static>);
    fn give_scalar(&mut self, result: usize, bits: Bits);
    /// The work with this tag has been done.
    fn tick(&self, tag: usize);
}

#[derive(Default)]
pub struct Routine {
    scratch_bytes: usize,
    /// Each with its argument and its offset in the scratch.
    scalars: Vec<(usize, DType, usize)>,
    bindings: Vec<Binding>,
    /// Each with its result's number.
    arrays: Vec<(usize, Prototype)>,
    /// The other results, each with its number and its address.
    singles: Vec<(usize, DType, usize)>,
    /// A base and an offset in bytes. The bases are the scratch, the bindings, and then the arrays.
    addresses: Vec<(u32, i32)>,
    actions: Vec<Action>,
}

struct Action {
    work: Work,
    /// Its operands, and then its results.
    addresses: std::ops::Range<usize>,
    tag: usize,
}

enum Work {
    Fused(Box<Fixed>),
    Product(Product),
    Reduce(Reduction),
    Copy(Width, Box<Planes>),
}

impl Routine {
    /// A fault comes with the tag of the work that met it.
    #[inline]
    pub fn run(
        &self,
        arguments: &mut impl Arguments,
        workers: &Workers,
    ) -> Result<(), (usize, Fault)> {
        let blame = |fault| (0, fault);
        let mut room = Scratch::new();
        let scratch =
            room.uninit::<u8>(self.scratch_bytes).map_err(blame)?.as_mut_ptr().cast::<u8>();
        let mut bases = [MaybeUninit::<*mut u8>::uninit(); MOST_BASES];
        let mut addresses = [MaybeUninit::<*mut u8>::uninit(); MOST_ADDRESSES];
        let mut buffers = Prototype::buffers();
        // SAFETY: the builder laid out the scratch, and gave each action addresses within values that
        // are written before they are read. A binding checks that its argument has what it promised.
        unsafe {
            for &(argument, dtype, offset) in &self.scalars {
                let bits = arguments.scalar(argument);
                for_dtype!(dtype, T => scratch.add(offset).cast::<T>().write(T::from_register(bits)));
            }
            bases[0].write(scratch);
            for (base, binding) in bases[1..].iter_mut().zip(&self.bindings) {
                base.write(binding.bind(arguments, scratch).map_err(|fault| (binding.tag, fault))?);
            }
            for (base, (_, prototype)) in
                bases[1 + self.bindings.len()..].iter_mut().zip(&self.arrays)
            {
                base.write(prototype.allocate(&mut buffers).map_err(blame)?);
            }
            for (address, &(base, offset)) in addresses.iter_mut().zip(&self.addresses) {
                address.write(bases[base as usize].assume_init().wrapping_offset(offset as isize));
            }
            let addresses = addresses[..self.addresses.len()].assume_init_ref();

            for Action { work, addresses: own, tag } in &self.actions {
                let own = &addresses[own.clone()];
                match work {
                    Work::Fused(fixed) => fixed.run(own, workers),
                    Work::Product(product) => product.run(own, arguments, workers),
                    Work::Reduce(reduction) => reduction.run(own[1], own[0], workers),
                    Work::Copy(width, planes) => {
                        copy_planes(*width, planes, own[1], own[0]);
                        Ok(())
                    }
                }
                .map_err(|fault| (*tag, fault))?;
                arguments.tick(*tag);
            }

            // One may lie in an argument, which giving another result would free.
            let mut singles = [MaybeUninit::<Bits>::uninit(); MOST_BASES];
            for (bits, &(_, dtype, address)) in singles.iter_mut().zip(&self.singles) {
                bits.write(
                    for_dtype!(dtype, T => addresses[address].cast::<T>().read().to_register()),
                );
            }
            for (bits, &(result, ..)) in singles.iter().zip(&self.singles) {
                arguments.give_scalar(result, bits.assume_init());
            }
            for (result, prototype) in self.arrays.iter().rev() {
                arguments.give_array(*result, prototype.fill(&mut buffers));
            }
        }
        Ok(())
    }
}
