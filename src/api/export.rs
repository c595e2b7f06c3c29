//! A net written out again: as source, optimised, as an ONNX model, or as C.

use std::io::Write;
use std::path::Path;

use crate::diagnostic::{Error, Report};
use crate::driver::{self, Interface};
use crate::net::Net;
use crate::tensor::Tensor;
use crate::tensor::disk::{self, Replacement};
use crate::{export, onnx};

impl Net {
    /// The net as a `.def` program whose last function computes the same values. One with Python code,
    /// classes or dicts must be [`optimized`](Self::optimized) first.
    ///
    /// ```
    /// let net = netc::Net::from_text(r#"
    ///     name: "layer" external_input: "x" external_output: "y"
    ///     op { type: "LeakyRelu" input: "x" output: "y" arg { name: "alpha" f: 0.1 } }
    /// "#)?;
    /// assert_eq!(net.to_source(), "def layer(x) -> (y):\n    y = LeakyRelu(x, alpha=0.1)\n");
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn to_source(&self) -> String {
        export::to_source(self)
    }

    /// A net that computes the same with less work, in Caffe2's operators wherever they mean the same.
    ///
    /// Each input needs a dtype and a rank, from its annotation or else from one of the `samples`.
    /// The new net takes only such inputs, of any sizes, and each field of a Module as an input `m/w`.
    pub fn optimized(&self, samples: &[(String, Tensor)]) -> Result<Self, Error> {
        driver::optimized(self, samples)
    }

    /// The dataflow as an SVG picture, with the shapes that annotations and `samples` tell.
    /// A net with Python code, classes or dicts is drawn as it is [`optimized`](Self::optimized).
    #[cfg(feature = "picture")]
    pub fn to_svg(&self, samples: &[(String, Tensor)]) -> Result<String, Error> {
        use crate::picture::{Format, draw};
        let (net, samples) = match self.has_objects() {
            true => (self.optimized(samples)?, Vec::new()),
            false => (self.clone(), samples.to_vec()),
        };
        Ok(draw(&net, |_| Ok((samples, Vec::new())), None, Format::Svg)?.0)
    }

    /// Only types tell what objects do, so such a net is shown as its optimised one.
    pub(crate) fn has_objects(&self) -> bool {
        self.def().op.iter().any(|op| op.r#type() == "Function")
    }

    /// The net with `constants` written into it, which are then no longer its inputs.
    pub fn with_constants(&self, constants: &[(String, Tensor)]) -> Result<Self, Error> {
        driver::embed(&Interface::new(self, &[])?, constants)
    }

    /// Writes an ONNX model of opset 18 that computes the same values, and gives the warnings.
    ///
    /// Each input needs a dtype and a rank, from its annotation or else from one of the `samples`.
    /// The `constants`, such as weights, become part of the model. Past 2 GB they go to a second
    /// file, whose name is that of the first with `.data` added. Files are replaced whole or not
    /// at all.
    ///
    /// ```
    /// use netc::{CompilationUnit, Tensor};
    ///
    /// let mut unit = CompilationUnit::new();
    /// unit.define("layer.def", "def layer(x: float32[N, 2], w) -> (y):\n    y = relu(x @ w)")?;
    /// let weights = [("w".to_owned(), Tensor::new(&[2, 1], vec![0.5f32, -1.0])?)];
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("layer.onnx");
    /// let warnings = unit.create_net("layer")?.save_onnx(path, &[], &weights)?;
    /// assert!(warnings.is_empty());
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn save_onnx(
        &self,
        path: impl AsRef<Path>,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Vec<Report>, Error> {
        let (model, warnings) =
            driver::onnx::export(&Interface::new(self, &[])?, samples, constants)?;
        model.save(path.as_ref(), onnx::MAX_BYTES)?;
        Ok(warnings)
    }

    /// Writes C11 source that computes the same values and needs only libm, and gives the warnings.
    ///
    /// Its header goes beside it, with the extension `.h`, and the function is named after the
    /// files. Inputs, `samples` and `constants` are as for [`save_onnx`](Self::save_onnx). Both
    /// files are written in full before either replaces an old one.
    ///
    /// ```
    /// let mut unit = netc::CompilationUnit::new();
    /// unit.define("norm.def", "def norm(x: float32[N]) -> (y):\n    y = sqrt(sum(x * x))")?;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let folder = folder.path();
    /// unit.create_net("norm")?.save_c(folder.join("norm.c"), &[], &[])?;
    /// let header = std::fs::read_to_string(folder.join("norm.h")).unwrap();
    /// assert!(header.contains("int norm(int64_t N, const float *x, float *y, norm_context *context);"));
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn save_c(
        &self,
        path: impl AsRef<Path>,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Vec<Report>, Error> {
        let (path, header) = (path.as_ref(), path.as_ref().with_extension("h"));
        let stem = path.file_stem().and_then(|stem| stem.to_str());
        let stem = stem.ok_or_else(|| disk::cannot_write(path, "it has no name in UTF-8"))?;
        if path == header || disk::is_same_file(path, &header) {
            return Err(disk::cannot_write(path, "its header would be the same file"));
        }
        let (files, warnings) =
            driver::c::export(&Interface::new(self, &[])?, stem, samples, constants)?;
        let prepare =
            |path, text: &str| Replacement::new(path, |out| out.write_all(text.as_bytes()));
        let prepared = [prepare(&header, &files.header)?, prepare(path, &files.source)?];
        prepared.into_iter().try_for_each(Replacement::commit)?;
        Ok(warnings)
    }
}
