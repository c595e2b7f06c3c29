//! From the tensors of a run to the writes and the objects that a call is to have.

use netc::{Outputs, Tensor};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::arrays::{self, Array};
use crate::guards::{Found, Guards};

type Object<'py> = Bound<'py, PyAny>;

/// What to do with results that have these names.
pub struct Reading {
    names: Vec<String>,
    /// The position of a result, and the place of the array that it is the last value of.
    writes: Vec<(usize, usize)>,
    /// The places of the objects whose entries or fields the recipe replaces.
    pub changed: Vec<usize>,
    recipe: Recipe,
}

/// How to make one object. A number is the position of a result, unless it is said to be a place.
enum Recipe {
    Array(usize),
    /// One of NumPy's scalars at rank 0, and else an array.
    Value(usize),
    Number(usize),
    Constant(Py<PyAny>),
    /// The object at this place.
    Found(usize),
    /// Makes an object, which gets the next place.
    Keep(Box<Self>),
    Tuple(Vec<Self>),
    Call(Py<PyAny>, Vec<Self>),
}

impl Reading {
    /// `reader` gives the other fields for a list of names, as `_results.py` writes them.
    pub fn new(reader: &Object, outputs: &Outputs) -> PyResult<Self> {
        let names = Vec::from_iter(outputs.iter().map(|(name, _)| name.to_owned()));
        let (writes, changed, recipe) = reader.call1((&names,))?.extract()?;
        Ok(Self { names, writes, changed, recipe: Recipe::new(&recipe)? })
    }

    pub fn suits(&self, outputs: &Outputs) -> bool {
        self.names.len() == outputs.len() && outputs.iter().zip(&self.names).all(|(a, b)| a.0 == b)
    }

    pub fn finish<'py>(
        &self,
        outputs: Outputs,
        guards: &Guards,
        found: &mut Found<'py>,
    ) -> PyResult<Object<'py>> {
        self.writes.iter().try_for_each(|&(_, place)| check_write(place, guards, found))?;
        for &(at, place) in &self.writes {
            let is_in_place = guards.arrays().any(|it| it.0 == place && it.1.is_in_place());
            arrays::overwrite(found[place].cast()?, &outputs[at], is_in_place)?;
        }
        let mut tensors =
            SmallVec::<[_; 2]>::from_iter(outputs.iter().map(|it| Some(it.1.clone())));
        // A tensor that nothing shares becomes an array without a copy.
        drop(outputs);
        self.recipe.make(&mut tensors, found)
    }
}

/// The run has taken its inputs to be apart, so its results are wrong if one that it writes is not.
fn check_write(place: usize, guards: &Guards, found: &Found) -> PyResult<()> {
    let array: &Array = found[place].cast()?;
    let title = || guards.arrays().find(|it| it.0 == place).map_or("", |it| &it.1.title);
    if !arrays::is_writeable(array) {
        return Err(PyValueError::new_err(format!("`{}` is written, but is read-only", title())));
    }
    if arrays::may_overlap_itself(array) {
        let message = format!("`{}` is written, and its elements overlap: pass a copy", title());
        return Err(PyValueError::new_err(message));
    }
    for (at, other) in guards.arrays().filter(|it| it.0 != place) {
        if arrays::overlap(array, found[at].cast()?)? {
            let (title, other) = (title(), &other.title);
            return Err(PyValueError::new_err(format!(
                "`{title}` is written, and overlaps `{other}`: pass a copy of one, or the whole array that has both"
            )));
        }
    }
    Ok(())
}

impl Recipe {
    fn new(spelled: &Object) -> PyResult<Self> {
        let (word, detail): (String, Object) = spelled.extract()?;
        let each =
            |parts: &Object| parts.try_iter()?.map(|it| Self::new(&it?)).collect::<PyResult<_>>();
        Ok(match &*word {
            "array" => Self::Array(detail.extract()?),
            "value" => Self::Value(detail.extract()?),
            "number" => Self::Number(detail.extract()?),
            "constant" => Self::Constant(detail.unbind()),
            "found" => Self::Found(detail.extract()?),
            "keep" => Self::Keep(Box::new(Self::new(&detail)?)),
            "tuple" => Self::Tuple(each(&detail)?),
            "call" => Self::Call(detail.get_item(0)?.unbind(), each(&detail.get_item(1)?)?),
            other => return Err(PyValueError::new_err(format!("a recipe cannot have {other:?}"))),
        })
    }

    fn make<'py>(
        &self,
        tensors: &mut [Option<Tensor>],
        found: &mut Found<'py>,
    ) -> PyResult<Object<'py>> {
        let py = found[0].py();
        let mut take = |at: usize| tensors[at].take().expect("a recipe uses each result once");
        match self {
            &Self::Array(at) => arrays::to_array(py, take(at)).map(Bound::into_any),
            &Self::Value(at) => match take(at) {
                tensor if tensor.shape().is_empty() => arrays::to_scalar(py, &tensor),
                tensor => arrays::to_array(py, tensor).map(Bound::into_any),
            },
            &Self::Number(at) => arrays::to_number(py, &take(at)),
            Self::Constant(object) => Ok(object.bind(py).clone()),
            &Self::Found(place) => Ok(found[place].clone()),
            Self::Keep(recipe) => recipe.make(tensors, found).inspect(|it| found.push(it.clone())),
            Self::Tuple(parts) | Self::Call(_, parts) => {
                let made = parts.iter().map(|it| it.make(tensors, found));
                let made = PyTuple::new(py, made.collect::<PyResult<SmallVec<[_; 4]>>>()?)?;
                match self {
                    Self::Call(function, _) => function.bind(py).call1(made),
                    _ => Ok(made.into_any()),
                }
            }
        }
    }
}
