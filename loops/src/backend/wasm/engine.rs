//! Has the JavaScript engine compile a module, and calls it.

use std::sync::LazyLock;

use js_sys::wasm_bindgen::{self, JsCast, JsValue};
use js_sys::{Array, Object, Reflect, Uint8Array, WebAssembly};
use wasm_encoder::ValType::{I32, I64};
use wasm_encoder::{
    CodeSection, ExportKind, ExportSection, FunctionSection, ImportSection, MemoryType, Module,
    RefType, TableType, TypeSection,
};

use super::{PARAMETERS, assemble};
use crate::Target;
use crate::backend::{Context, Failed};
use crate::ir::Program;

/// The number of the type of the ways out.
pub(super) const WAY_OUT: u32 = 1;

pub(in crate::backend) struct Code {
    entry: js_sys::Function,
    /// In units of 16 bytes: where the scratch memory starts, and where it ends.
    frame: [usize; 2],
}

fn compile(module: Module) -> Result<WebAssembly::Module, JsValue> {
    WebAssembly::Module::new(&Uint8Array::from(module.as_slice()))
}

/// Some hosts take no module after the first.
pub(in crate::backend) fn can_run(target: Target) -> bool {
    static MAY_COMPILE: LazyLock<bool> = LazyLock::new(|| compile(Module::new()).is_ok());
    target == Target::Simd128 && *MAY_COMPILE
}

/// One function, which shares our memory and calls ours by their places in our table.
fn module_of(body: &wasm_encoder::Function) -> Module {
    let mut types = TypeSection::new();
    types.ty().function([I32; PARAMETERS as usize], [I32]);
    types.ty().function([I32, I32, I64, I64], [I64]);
    let (minimum, maximum, shared) = (0, None, false);
    let memory = MemoryType { minimum, maximum, shared, memory64: false, page_size_log2: None };
    let table =
        TableType { minimum, maximum, shared, table64: false, element_type: RefType::FUNCREF };
    let mut module = Module::new();
    module
        .section(&types)
        .section(
            ImportSection::new().import("netc", "memory", memory).import("netc", "table", table),
        )
        .section(FunctionSection::new().function(0))
        .section(ExportSection::new().export("entry", ExportKind::Func, 0))
        .section(CodeSection::new().function(body));
    module
}

fn entry_of(module: Module) -> Result<js_sys::Function, JsValue> {
    let (imports, ours) = (Object::new(), Object::new());
    Reflect::set(&ours, &"memory".into(), &wasm_bindgen::memory())?;
    Reflect::set(&ours, &"table".into(), &wasm_bindgen::function_table())?;
    Reflect::set(&imports, &"netc".into(), &ours)?;
    let instance = WebAssembly::Instance::new(&compile(module)?, &imports)?;
    Reflect::get(&instance.exports(), &"entry".into())?.dyn_into()
}

impl Code {
    pub fn new(program: &mut Program) -> Option<Self> {
        let ([function], Target::Simd128) = (&program.functions[..], program.target) else {
            return None;
        };
        let assembled = assemble(function)?;
        // A browser's main thread may refuse a large module, with another error.
        let entry = entry_of(module_of(&assembled.body)).inspect_err(|error| {
            assert!(!error.is_instance_of::<WebAssembly::CompileError>(), "{error:?}");
        });
        let [words, scratch] =
            [assembled.words, assembled.scratch].map(|bytes| bytes.div_ceil(16) as usize);
        Some(Self { entry: entry.ok()?, frame: [words, words + scratch] })
    }

    /// # Safety
    /// As for [`Executable::run`](crate::Executable::run).
    pub unsafe fn call(
        &self,
        _function: usize,
        context: &mut Context,
        arguments: &mut [u64],
    ) -> Result<(), Failed> {
        let mut frame = Vec::<u128>::with_capacity(self.frame[1]);
        let words = frame.as_mut_ptr();
        let addresses = [
            std::ptr::from_mut(context).expose_provenance(),
            arguments.as_mut_ptr().expose_provenance(),
            words.expose_provenance(),
            words.wrapping_add(self.frame[0]).expose_provenance(),
        ];
        let addresses = Array::from_iter(addresses.map(|it| JsValue::from(it as u32)));
        // What is thrown is a trap, which must end all of this instance.
        let status = self.entry.apply(&JsValue::NULL, &addresses);
        let status = status.unwrap_or_else(|trap| wasm_bindgen::throw_val(trap));
        if status.is_falsy() { Ok(()) } else { Err(Failed) }
    }
}
