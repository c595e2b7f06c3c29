//! From a Def tree to the tensor IR: templates are filled, functions are lowered to a net, and a net
//! is specialised for the types of its inputs.

pub(crate) mod lower;
pub(crate) mod specialize;
pub(crate) mod template;
