//! Running a net, and what it keeps from run to run.

use std::time::Duration;

use netc::Program;
use wasm_bindgen::prelude::*;

use crate::failure::Failure;
use crate::net::Net;
use crate::tensors::Tensors;

#[wasm_bindgen]
pub struct Session(netc::Session, Program);

#[wasm_bindgen]
impl Session {
    /// `print` must throw nothing. If it gives false, the run is cancelled.
    #[wasm_bindgen(constructor)]
    pub fn new(net: &Net, seed: u64, print: js_sys::Function) -> Self {
        let mut session = net.program.session();
        let handle = session.cancel_handle();
        session.set_seed(seed);
        session.set_printer(move |text| {
            if !print.call1(&JsValue::NULL, &text.into()).is_ok_and(|it| it.is_truthy()) {
                handle.cancel();
            }
        });
        Self(session, net.program.clone())
    }

    /// The limits are in milliseconds and in bytes, and are positive.
    pub fn run(
        &mut self,
        inputs: Tensors,
        timeout: Option<f64>,
        memory_limit: Option<f64>,
    ) -> Result<Tensors, Failure> {
        self.0.set_timeout(timeout.and_then(|it| Duration::try_from_secs_f64(it / 1e3).ok()));
        self.0.set_memory_limit(memory_limit.map(|bytes| bytes as usize));
        let inputs = inputs.given_to(&self.1)?;
        let outputs = self.0.run(inputs.iter().map(|(name, tensor)| (&**name, tensor.view())))?;
        Ok(Tensors::of(outputs.into_vec()))
    }

    pub fn globals(&self) -> Tensors {
        Tensors::of(self.0.globals().map(|(name, tensor)| (name.into(), tensor.clone())).collect())
    }

    /// Replaces all of them, or after an error none.
    pub fn set_globals(&mut self, globals: Tensors) -> Result<(), Failure> {
        let (old, new) = (self.globals().given_to(&self.1)?, globals.given_to(&self.1)?);
        let mut replace = |all: Vec<(String, netc::Tensor)>| {
            self.0.clear_globals();
            all.into_iter().try_for_each(|(name, tensor)| self.0.set_global(&name, tensor))
        };
        Ok(replace(new).or_else(|error| replace(old).and(Err(error)))?)
    }
}
