//! Making a net ready to run.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use netc::{Program, ProgramBuilder};

use crate::error::{Outcome, c_string, free, guard, netc_error};
use crate::net::netc_net;
use crate::pointers::{make, needed, string};
use crate::tensor::{netc_tensor, netc_tensors};

/// A verified net with its constants and its plans, which all its sessions share.
pub struct netc_program {
    pub(crate) program: Program,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
    signature: OnceLock<CString>,
}

/// A net, and the constants that a program is to have.
pub struct netc_builder {
    /// Absent only while it is changed.
    builder: Option<ProgramBuilder>,
}

impl netc_program {
    fn new(program: Program) -> Self {
        let inputs = program.input_names().map(c_string).collect();
        let outputs = program.output_names().map(c_string).collect();
        Self { program, inputs, outputs, signature: OnceLock::new() }
    }
}

fn change(
    builder: Option<&mut netc_builder>,
    how: impl FnOnce(ProgramBuilder) -> ProgramBuilder,
) -> Outcome<()> {
    let held = &mut needed(builder, "builder")?.builder;
    *held = held.take().map(how);
    Ok(())
}

/// Verifies a net, all of whose inputs each run gives.
#[unsafe(no_mangle)]
pub extern "C" fn netc_program_new(
    net: Option<&netc_net>,
    made: Option<&mut MaybeUninit<*mut netc_program>>,
) -> Option<Box<netc_error>> {
    make(made, || Ok(netc_program::new(Program::new(&needed(net, "net")?.net)?)))
}

/// The name of a parameter for which there is no constant, or NULL past the last.
#[unsafe(no_mangle)]
pub extern "C" fn netc_program_input_name(
    program: Option<&netc_program>,
    index: usize,
) -> *const c_char {
    program.and_then(|it| it.inputs.get(index)).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The name of a result, or NULL past the last. A run gives a Module or a list as `name/field`.
#[unsafe(no_mangle)]
pub extern "C" fn netc_program_output_name(
    program: Option<&netc_program>,
    index: usize,
) -> *const c_char {
    program.and_then(|it| it.outputs.get(index)).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Gives a text such as `main(x: float32[N, 3]) -> (y: float32[N])`, which lasts as long as `program`.
#[unsafe(no_mangle)]
pub extern "C" fn netc_program_signature(
    program: Option<&netc_program>,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> Option<Box<netc_error>> {
    guard(|| {
        let netc_program { program, signature, .. } = needed(program, "program")?;
        let signature = signature.get_or_init(|| c_string(&program.signature()));
        needed(text, "text")?.write(signature.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_program_free(program: Option<Box<netc_program>>) {
    free(program);
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_builder_new(
    net: Option<&netc_net>,
    made: Option<&mut MaybeUninit<*mut netc_builder>>,
) -> Option<Box<netc_error>> {
    make(made, || Ok(netc_builder { builder: Some(Program::builder(&needed(net, "net")?.net)) }))
}

/// Fixes an input to a copy of `value`. What depends only on constants is prepared once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_builder_constant(
    builder: Option<&mut netc_builder>,
    value: Option<&netc_tensor>,
) -> Option<Box<netc_error>> {
    guard(|| {
        // SAFETY: the header's contract.
        let (name, value) = unsafe { needed(value, "value")?.copied()? };
        change(builder, |it| it.constant(name, value))
    })
}

/// Fixes the fields of the input `module`, or with NULL the inputs of the tensors' own names.
/// The elements are shared, and not copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_builder_constants(
    builder: Option<&mut netc_builder>,
    module: *const c_char,
    values: Option<&netc_tensors>,
) -> Option<Box<netc_error>> {
    guard(|| {
        let values = needed(values, "values")?.entries.iter().cloned();
        if module.is_null() {
            return change(builder, |it| {
                values.fold(it, |it, (name, value)| it.constant(&name, value))
            });
        }
        // SAFETY: the header's contract.
        let module = unsafe { string(module, "module")? };
        change(builder, |it| it.module(module, values))
    })
}

/// Sets a Caffe2 init net, which runs once. What it writes and the net reads become constants.
#[unsafe(no_mangle)]
pub extern "C" fn netc_builder_init(
    builder: Option<&mut netc_builder>,
    init: Option<&netc_net>,
) -> Option<Box<netc_error>> {
    guard(|| {
        let init = needed(init, "init")?;
        change(builder, |it| it.init(&init.net))
    })
}

/// Verifies the net and the constants, and runs the init net.
#[unsafe(no_mangle)]
pub extern "C" fn netc_builder_build(
    builder: Option<&netc_builder>,
    made: Option<&mut MaybeUninit<*mut netc_program>>,
) -> Option<Box<netc_error>> {
    make(made, || {
        let builder = needed(builder.and_then(|it| it.builder.clone()), "builder")?;
        Ok(netc_program::new(builder.build()?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_builder_free(builder: Option<Box<netc_builder>>) {
    free(builder);
}
