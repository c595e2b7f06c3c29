//! Compiling, reading and writing nets.

use std::path::PathBuf;

use netc::{CompilationUnit, Program, Report, Tensor};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{self, Number};
use crate::failure::failure;

#[pyclass(frozen, module = "netc._native")]
pub struct Net(pub netc::Net);

/// Arrays and Python's numbers by name, as the net takes them.
fn tensors(net: &netc::Net, named: &Bound<'_, PyDict>) -> PyResult<Vec<(String, Tensor)>> {
    let mut program = None;
    let each = named.iter().map(|(name, value)| {
        let name: String = name.extract()?;
        if let Ok(array) = value.cast() {
            return Ok((name, arrays::copied(array)?));
        }
        let number = Number::of_python(&value).ok_or_else(|| {
            PyTypeError::new_err(format!("`{name}` is no array or 64-bit number"))
        })?;
        let program = match &mut program {
            Some(program) => program,
            absent => absent.insert(Program::new(net).map_err(failure)?),
        };
        let literal = program.literal(&name, arrays::owned(&number.view())?).map_err(failure)?;
        Ok((name, literal))
    });
    each.collect()
}

fn texts(reports: &[Report]) -> Vec<String> {
    reports.iter().map(ToString::to_string).collect()
}

#[pymethods]
impl Net {
    /// The function `entry` of `source`, which can import each module, given with its file's name and text.
    #[staticmethod]
    fn compile(
        source: &str,
        entry: &str,
        modules: Vec<(String, String, String)>,
    ) -> PyResult<Self> {
        let mut unit = CompilationUnit::new();
        modules.iter().for_each(|(module, name, text)| unit.add_import_as(module, name, text));
        unit.define("<netc call>.py", source).map_err(failure)?;
        unit.create_net(entry).map(Self).map_err(failure)
    }

    /// Also gives the warnings.
    #[staticmethod]
    fn compile_file(path: PathBuf, entry: Option<&str>) -> PyResult<(Self, Vec<String>)> {
        let mut unit = CompilationUnit::new();
        unit.define_file(path).map_err(failure)?;
        let entry = entry.or(unit.default_entry()).unwrap_or("main").to_owned();
        Ok((Self(unit.create_net(&entry).map_err(failure)?), texts(unit.warnings())))
    }

    #[staticmethod]
    fn load(path: PathBuf) -> PyResult<Self> {
        netc::Net::load(path).map(Self).map_err(failure)
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        netc::Net::from_bytes(data).map(Self).map_err(failure)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn to_bytes(&self) -> PyResult<Vec<u8>> {
        self.0.to_bytes().map_err(failure)
    }

    fn with_constants(&self, constants: &Bound<'_, PyDict>) -> PyResult<Self> {
        self.0.with_constants(&tensors(&self.0, constants)?).map(Self).map_err(failure)
    }

    /// Writes the format that `path` ends in, and gives the warnings.
    fn save(&self, path: PathBuf, samples: &Bound<'_, PyDict>) -> PyResult<Vec<String>> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let warnings = match extension.to_str() {
            Some("onnx") => self.0.save_onnx(&path, &tensors(&self.0, samples)?, &[]),
            Some("c") => self.0.save_c(&path, &tensors(&self.0, samples)?, &[]),
            _ => self.0.save(&path).map(|()| Vec::new()),
        };
        Ok(texts(&warnings.map_err(failure)?))
    }
}
