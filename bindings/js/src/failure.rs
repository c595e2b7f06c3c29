//! netc's errors on their way to JavaScript.

use netc::Report;
use wasm_bindgen::prelude::*;

/// What a call throws.
#[wasm_bindgen(getter_with_clone)]
pub struct Failure {
    pub kind: String,
    /// Each as JSON.
    pub reports: Vec<String>,
}

pub fn as_json(reports: &[Report]) -> Vec<String> {
    reports.iter().map(Report::to_json).collect()
}

impl From<netc::Error> for Failure {
    fn from(error: netc::Error) -> Self {
        Self { kind: format!("{:?}", error.kind()), reports: as_json(error.reports()) }
    }
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console, js_name = error)]
    fn complain(text: &str);
}

/// A panic becomes a trap, which has no room for its message.
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| complain(&format!("netc {panic}"))));
}
