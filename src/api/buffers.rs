//! Runs whose results go into the caller's buffers.

use smallvec::SmallVec;

use super::{Outputs, Session};
use crate::diagnostic::{Diagnostic, Error};
use crate::tensor::{TensorView, TensorViewMut};

impl Session {
    /// Like [`run`](Self::run), but each result that `buffers` names is copied into the caller's
    /// memory, and the others are dropped.
    ///
    /// A buffer must have its result's dtype and shape. After an error, every buffer and the
    /// session are as they were.
    ///
    /// ```
    /// use netc::{CompilationUnit, Program, TensorView, TensorViewMut};
    ///
    /// let mut unit = CompilationUnit::new();
    /// unit.define("gain.def", "def gain(x: float32[N]) -> (y):\n    y = 2 * x")?;
    /// let mut session = Program::new(&unit.create_net("gain")?)?.session();
    ///
    /// let (x, mut y) = ([1.0f32, 2.0], [0.0f32; 2]);
    /// session.run_into([("x", TensorView::new(&[2], &x)?)], [("y", TensorViewMut::new(&[2], &mut y)?)])?;
    /// assert_eq!(y, [2.0, 4.0]);
    /// # Ok::<(), netc::Error>(())
    /// ```
    pub fn run_into<'n, 'a, 'm, 'b>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'n str, TensorView<'a>)>,
        buffers: impl IntoIterator<Item = (&'m str, TensorViewMut<'b>)>,
    ) -> Result<(), Error> {
        let mut buffers: SmallVec<[_; 4]> = buffers.into_iter().collect();
        let globals: SmallVec<[_; 4]> = self.globals.iter().cloned().collect();
        let draws = self.machine.draws().clone();
        let outputs = self.run(inputs)?;
        deliver(&outputs, &mut buffers).inspect_err(|_| {
            self.clear_globals();
            self.globals.extend(globals);
            *self.machine.draws() = draws;
        })
    }
}

fn deliver(outputs: &Outputs, buffers: &mut [(&str, TensorViewMut)]) -> Result<(), Error> {
    for (name, buffer) in &*buffers {
        let Some(result) = outputs.get(name) else {
            let error = Diagnostic::error(format!("there is no result called `{name}`"));
            let names = crate::driver::listing(outputs.iter().map(|(name, _)| name));
            let note = if outputs.is_empty() { "none" } else { &names };
            return Err(error.note(format!("the run gave {note}")).into());
        };
        let (dtype, shape) = (result.dtype(), result.shape());
        if (dtype, shape) != (buffer.dtype(), buffer.shape()) {
            return Err(Error::message(format!(
                "the result `{name}` is {dtype}{shape:?}, but its buffer is {buffer:?}"
            )));
        }
    }
    buffers.iter_mut().for_each(|(name, buffer)| buffer.fill(&outputs[*name]));
    Ok(())
}
