//! The stages of a graph. Each has a type, so that a pass cannot be given instructions that it does
//! not know. A bare [`Block`] is as the specialiser made it.

use std::ops::{Deref, DerefMut};

use super::{Block, Graph, Op, verify};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    Specialized,
    Optimized,
    Tuned,
}

impl Stage {
    pub fn admits(self, op: &Op) -> bool {
        match op {
            Op::Exact(_) | Op::Identity | Op::StopGradient | Op::Custom => {
                self == Self::Specialized
            }
            // It lives only while a derivative is built.
            Op::Restore(_) => false,
            Op::Fused { .. } | Op::Product(..) | Op::Accumulate | Op::Prepare(_) => {
                self == Self::Tuned
            }
            _ => true,
        }
    }

    /// In a debug build, panics if `pass` has broken a rule of the IR.
    pub fn debug_verify(self, graph: &Graph, body: &Block, pass: &str) {
        debug_assert_eq!(verify(graph, body, self), Ok(()), "after {pass}");
    }
}

macro_rules! stage {
    ($(#[$doc:meta])* $Name:ident) => {
        $(#[$doc])*
        #[derive(Default)]
        pub(crate) struct $Name(Block);

        impl $Name {
            pub fn new(graph: &Graph, body: Block) -> Self {
                Stage::$Name.debug_verify(graph, &body, "the last pass");
                Self(body)
            }

            pub fn into_block(self) -> Block {
                self.0
            }
        }

        impl Deref for $Name {
            type Target = Block;

            fn deref(&self) -> &Block {
                &self.0
            }
        }
    };
}

stage! {
    /// Has only what a net can say, so it can be exported.
    Optimized
}
stage! {
    /// May have products with epilogues too, so it can only be planned.
    Tuned
}

impl Optimized {
    /// Some of its instructions, which may read what the others make.
    pub fn part(&self, block: Block) -> Self {
        Self(block)
    }
}

impl DerefMut for Optimized {
    fn deref_mut(&mut self) -> &mut Block {
        &mut self.0
    }
}
