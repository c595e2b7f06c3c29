//! Compiling, reading and writing nets.

use netc::{CompilationUnit, Program};
use wasm_bindgen::prelude::*;

use crate::failure::{Failure, as_json};
use crate::tensors::Tensors;

#[wasm_bindgen]
#[derive(Default)]
pub struct Unit(CompilationUnit);

#[wasm_bindgen]
impl Unit {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_import(&mut self, module: &str, file: &str, source: &str) {
        self.0.add_import_as(module, file, source);
    }

    pub fn compile(
        &mut self,
        file: &str,
        source: &str,
        entry: Option<String>,
    ) -> Result<Net, Failure> {
        self.0.define(file, source)?;
        let entry = entry.unwrap_or_else(|| self.0.default_entry().unwrap_or("main").into());
        Net::new(self.0.create_net(&entry)?)
    }

    /// Each as JSON.
    pub fn warnings(&self) -> Vec<String> {
        as_json(self.0.warnings())
    }
}

#[wasm_bindgen]
pub struct Net {
    net: netc::Net,
    pub(crate) program: Program,
}

impl Net {
    fn new(net: netc::Net) -> Result<Self, Failure> {
        Ok(Self { program: Program::new(&net)?, net })
    }
}

#[wasm_bindgen]
impl Net {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Failure> {
        Self::new(netc::Net::from_bytes(bytes)?)
    }

    pub fn with_constants(&self, constants: Tensors) -> Result<Self, Failure> {
        Self::new(self.net.with_constants(&constants.given_to(&self.program)?)?)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Failure> {
        Ok(self.net.to_bytes()?)
    }

    pub fn to_svg(&self, samples: Tensors) -> Result<String, Failure> {
        Ok(self.net.to_svg(&samples.given_to(&self.program)?)?)
    }

    pub fn inputs(&self) -> Vec<String> {
        self.program.input_names().map(Into::into).collect()
    }

    pub fn outputs(&self) -> Vec<String> {
        self.program.output_names().map(Into::into).collect()
    }

    pub fn signature(&self) -> String {
        self.program.signature()
    }
}
