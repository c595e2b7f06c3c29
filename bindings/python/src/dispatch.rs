//! A call: finding the variant that suits it, and running that.

use std::sync::{Arc, Mutex, OnceLock};

use netc::Outputs;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use smallvec::SmallVec;

use crate::arrays;
use crate::changes::Watch;
use crate::failure::Failure;
use crate::guards::{Found, Guards, Inputs, Spelled};
use crate::program::{Program, locked};
use crate::results::Reading;

type Object<'py> = Bound<'py, PyAny>;

/// How many sets of results' names a variant remembers. They vary with the lengths of lists.
const MAX_READINGS: usize = 16;

/// A program for the calls that pass some guards.
#[pyclass(frozen, module = "netc._native")]
pub struct Variant {
    guards: Guards,
    program: Py<Program>,
    #[pyo3(get)]
    reader: Py<PyAny>,
    /// It reaches an object whose entries or fields a call may replace.
    can_change: bool,
    readings: Mutex<Vec<Arc<Reading>>>,
}

fn given<'py>(
    function: &Object<'py>,
    args: &Bound<'py, PyTuple>,
    kwargs: Option<&Bound<'py, PyDict>>,
) -> Found<'py> {
    let kwargs = kwargs.filter(|it| !it.is_empty());
    let kwargs =
        kwargs.map_or_else(|| args.py().None().into_bound(args.py()), |it| it.clone().into_any());
    let mut found = Found::new();
    found.extend([function.clone(), args.clone().into_any(), kwargs]);
    found
}

impl Variant {
    /// `None` if the guards do not hold.
    fn attempt<'py>(
        &self,
        found: &mut Found<'py>,
        mut prints: usize,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, program) = (found[0].py(), self.program.get());
        loop {
            let (watch, mut inputs) = (self.can_change.then(Watch::begin), Inputs::new());
            if !self.guards.admit(&program.program, found, &mut inputs)? {
                return Ok(None);
            }
            let mut views = SmallVec::<[_; 4]>::new();
            for (name, input) in &inputs {
                views.push((*name, input.view()?));
            }
            let is_kept = |it: &_| arrays::bytes(it) > arrays::MOST_COPIED;
            let outputs = program.run(py, &views, &mut prints, is_kept)?;
            let reading = self.reading(py, &outputs)?;
            let Some(watch) = watch.filter(|_| !reading.changed.is_empty()) else {
                return reading.finish(outputs, &self.guards, found).map(Some);
            };
            let changed = Vec::from_iter(reading.changed.iter().map(|&at| found[at].clone()));
            let finish = || reading.finish(outputs, &self.guards, found);
            if let Some(result) = watch.unless_changed(changed.iter(), finish) {
                return result.map(Some);
            }
        }
    }

    fn reading(&self, py: Python<'_>, outputs: &Outputs) -> PyResult<Arc<Reading>> {
        if let Some(known) = locked(&self.readings).iter().find(|it| it.suits(outputs)) {
            return Ok(known.clone());
        }
        let reading = Arc::new(Reading::new(self.reader.bind(py), outputs)?);
        let mut readings = locked(&self.readings);
        readings.insert(0, reading.clone());
        let oldest = (readings.len() > MAX_READINGS).then(|| readings.pop());
        // Dropping Python's objects can run any code.
        drop((readings, oldest));
        Ok(reading)
    }
}

#[pymethods]
impl Variant {
    #[new]
    fn new(
        program: Py<Program>,
        steps: Vec<Spelled>,
        distinct: Vec<usize>,
        reader: Py<PyAny>,
        can_change: bool,
    ) -> PyResult<Self> {
        Ok(Self {
            guards: Guards::new(steps, distinct)?,
            program,
            reader,
            can_change,
            readings: Mutex::default(),
        })
    }

    /// The result alone in a tuple, or `None` if the guards do not hold. The first `prints` are left out.
    fn call<'py>(
        &self,
        function: &Object<'py>,
        args: &Bound<'py, PyTuple>,
        kwargs: &Bound<'py, PyDict>,
        prints: usize,
    ) -> PyResult<Option<(Object<'py>,)>> {
        Ok(self.attempt(&mut given(function, args, Some(kwargs)), prints)?.map(|it| (it,)))
    }
}

/// The base of what can be called. A subclass has `_miss`, for a call that no variant suits, and `_fail`.
#[pyclass(frozen, subclass, module = "netc._native")]
pub struct Dispatcher {
    variants: OnceLock<Py<PyList>>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self { variants: OnceLock::new() }
    }

    /// Names the list of variants, once. Calls bring the one that they use forward.
    fn _use(&self, variants: Py<PyList>) {
        _ = self.variants.set(variants);
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let (py, mut found) = (this.py(), given(this, args, kwargs));
        let keywords = || kwargs.cloned().unwrap_or_else(|| PyDict::new(py));
        if let Some(variants) = this.get().variants.get().map(|it| it.bind(py)) {
            for (at, variant) in variants.iter().enumerate() {
                match variant.cast::<Variant>()?.get().attempt(&mut found, 0) {
                    Ok(None) => {}
                    Ok(Some(result)) => {
                        // Another thread may have changed the list meanwhile.
                        if at > 0 && variants.get_item(at).is_ok_and(|it| it.is(&variant)) {
                            variants.set_item(at, variants.get_item(at - 1)?)?;
                            variants.set_item(at - 1, variant)?;
                        }
                        return Ok(result);
                    }
                    Err(error) if error.is_instance_of::<Failure>(py) => {
                        return this
                            .call_method1("_fail", (variant, error.value(py), args, keywords()));
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        this.call_method1("_miss", (args, keywords()))
    }
}
