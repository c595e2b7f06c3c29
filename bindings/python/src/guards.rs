//! The steps that find a call's objects, check that they are what a variant was made for, and take its inputs.

use netc::{DType, Tensor, TensorView};
use netc_kernels::Dims;
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyList, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use crate::arrays::{self, Array, Layout, Number, ScalarClass};
use crate::failure::failure;

type Object<'py> = Bound<'py, PyAny>;

/// The function, its arguments, its keywords or `None`, and then the object of each step.
pub type Found<'py> = SmallVec<[Object<'py>; 24]>;

/// As `_guards.py` writes it: the place of an object, a way with its key, and a test with what that expects.
#[derive(FromPyObject)]
pub struct Spelled<'py>(usize, String, Object<'py>, String, Object<'py>);

pub struct Guards {
    steps: Vec<Step>,
    /// The places of mutable objects, no two of which may be one.
    distinct: Vec<usize>,
}

struct Step {
    parent: usize,
    way: Way,
    test: Test,
}

/// How an object is reached from an earlier one.
enum Way {
    Itself,
    Constant(Py<PyAny>),
    Attribute(Py<PyString>),
    Position(usize),
    Item(Py<PyAny>),
    /// The dict itself, if it lacks this key.
    Without(Py<PyAny>),
    Call(Py<PyAny>),
}

enum Test {
    Any,
    Is(Py<PyAny>),
    Equal(Py<PyAny>),
    Type(Py<PyType>),
    /// It is the object at this place.
    Again(usize),
    Length(usize),
    Sequence(Py<PyType>, usize),
    Keys(Vec<Py<PyAny>>),
    Array(ArrayInput),
    /// One of Python's numbers, of this type.
    Number(String, Py<PyType>),
    /// The same, in the dtype that the net states, or else weak.
    Literal(String),
    Scalar(String, ScalarClass),
}

pub struct ArrayInput {
    name: String,
    /// What a message calls it.
    pub title: String,
    dtype: DType,
    rank: usize,
    layout: Layout,
    is_writeable: bool,
    /// The net takes a contiguous one as it lies: columns are its rows, and rank 0 is one row.
    is_raw: bool,
}

pub enum Input<'py> {
    Array(Array<'py>, DType, Dims),
    Number(Number),
    Tensor(Box<Tensor>),
}

impl Input<'_> {
    pub fn view(&self) -> PyResult<TensorView<'_>> {
        match self {
            Self::Array(array, dtype, shape) => arrays::view(array, *dtype, shape),
            Self::Number(number) => Ok(number.view()),
            Self::Tensor(tensor) => Ok(tensor.view()),
        }
    }
}

pub type Inputs<'g, 'py> = SmallVec<[(&'g str, Input<'py>); 4]>;

impl Guards {
    /// How many objects are found before the first step.
    const GIVEN: usize = 3;

    pub fn new(steps: Vec<Spelled>, distinct: Vec<usize>) -> PyResult<Self> {
        let step = |Spelled(parent, way, key, test, expected)| {
            Ok(Step { parent, way: Way::new(&way, key)?, test: Test::new(&test, expected)? })
        };
        Ok(Self { steps: steps.into_iter().map(step).collect::<PyResult<_>>()?, distinct })
    }

    /// Adds to `found` and to `inputs`, and tells whether every test holds.
    pub fn admit<'g, 'py>(
        &'g self,
        program: &netc::Program,
        found: &mut Found<'py>,
        inputs: &mut Inputs<'g, 'py>,
    ) -> PyResult<bool> {
        found.truncate(Self::GIVEN);
        inputs.clear();
        for Step { parent, way, test } in &self.steps {
            let object = match way.follow(&found[*parent]) {
                Ok(Some(object)) => object,
                Err(error) if !error.is_instance_of::<PyException>(found[0].py()) => {
                    return Err(error);
                }
                // What has gone is missed again, and reported, when the next variant is made.
                Ok(None) | Err(_) => return Ok(false),
            };
            if !test.holds(&object, program, found, inputs)? {
                return Ok(false);
            }
            found.push(object);
        }
        let mut addresses =
            SmallVec::<[_; 16]>::from_iter(self.distinct.iter().map(|&at| found[at].as_ptr()));
        addresses.sort_unstable();
        Ok(addresses.windows(2).all(|pair| pair[0] != pair[1]))
    }

    /// Each array that is an input, with its place.
    pub fn arrays(&self) -> impl Iterator<Item = (usize, &ArrayInput)> {
        self.steps.iter().zip(Self::GIVEN..).filter_map(|(step, place)| match &step.test {
            Test::Array(input) => Some((place, input)),
            _ => None,
        })
    }
}

fn unknown<T>(word: &str) -> PyResult<T> {
    Err(PyValueError::new_err(format!("a step cannot have {word:?}")))
}

impl Way {
    fn new(way: &str, key: Object) -> PyResult<Self> {
        Ok(match way {
            "itself" => Self::Itself,
            "constant" => Self::Constant(key.unbind()),
            "attribute" => {
                Self::Attribute(PyString::intern(key.py(), &key.extract::<String>()?).unbind())
            }
            "position" => Self::Position(key.extract()?),
            "item" => Self::Item(key.unbind()),
            "without" => Self::Without(key.unbind()),
            "call" => Self::Call(key.unbind()),
            other => return unknown(other),
        })
    }

    fn follow<'py>(&self, from: &Object<'py>) -> PyResult<Option<Object<'py>>> {
        let py = from.py();
        Ok(Some(match self {
            Self::Itself => from.clone(),
            Self::Constant(object) => object.bind(py).clone(),
            Self::Attribute(name) => from.getattr(name)?,
            Self::Position(at) => match from.cast::<PyTuple>() {
                Ok(tuple) => tuple.get_item(*at)?,
                Err(_) => from.cast::<PyList>()?.get_item(*at)?,
            },
            Self::Item(key) => match from.cast::<PyDict>() {
                Ok(dict) => return dict.get_item(key),
                Err(_) => from.get_item(key)?,
            },
            Self::Without(key) => {
                return Ok((!from.cast::<PyDict>()?.contains(key)?).then(|| from.clone()));
            }
            Self::Call(function) => function.bind(py).call1((from,))?,
        }))
    }
}

/// Equal, and of one type. Floats are compared as bits, which tells zeros apart and finds NaN.
fn is_equal(object: &Object, expected: &Py<PyAny>) -> PyResult<bool> {
    let expected = expected.bind(object.py());
    if object.is(expected) || object.get_type_ptr() != expected.get_type_ptr() {
        return Ok(object.is(expected));
    }
    match (object.cast::<PyFloat>(), expected.cast::<PyFloat>()) {
        (Ok(a), Ok(b)) => Ok(a.value().to_bits() == b.value().to_bits()),
        _ => object.eq(expected),
    }
}

impl Test {
    fn new(test: &str, expected: Object) -> PyResult<Self> {
        Ok(match test {
            "any" => Self::Any,
            "is" => Self::Is(expected.unbind()),
            "equal" => Self::Equal(expected.unbind()),
            "type" => Self::Type(expected.extract()?),
            "again" => Self::Again(expected.extract()?),
            "length" => Self::Length(expected.extract()?),
            "sequence" => Self::Sequence(expected.get_type().unbind(), expected.len()?),
            "keys" => Self::Keys(expected.cast::<PyDict>()?.keys().extract()?),
            "array" => {
                let (name, title, array, is_raw): (_, _, Array, _) = expected.extract()?;
                let (dtype, rank) = (arrays::dtype_of(&array.dtype())?, array.ndim());
                let (layout, is_writeable) = (Layout::of(&array), arrays::is_writeable(&array));
                Self::Array(ArrayInput { name, title, dtype, rank, layout, is_writeable, is_raw })
            }
            "number" => expected.extract().map(|(name, class)| Self::Number(name, class))?,
            "literal" => Self::Literal(expected.extract()?),
            "scalar" => {
                let (name, scalar) = expected.extract()?;
                Self::Scalar(name, ScalarClass::of(&scalar)?)
            }
            other => return unknown(other),
        })
    }

    fn holds<'g, 'py>(
        &'g self,
        object: &Object<'py>,
        program: &netc::Program,
        found: &Found<'py>,
        inputs: &mut Inputs<'g, 'py>,
    ) -> PyResult<bool> {
        let is_a = |class: &Py<PyType>| object.get_type_ptr().cast() == class.as_ptr();
        let (name, input) = match self {
            Self::Any => return Ok(true),
            Self::Is(expected) => return Ok(object.is(expected)),
            Self::Equal(expected) => return is_equal(object, expected),
            Self::Type(class) => return Ok(is_a(class)),
            Self::Again(place) => return Ok(object.is(&found[*place])),
            Self::Length(count) => return Ok(object.len().is_ok_and(|it| it == *count)),
            Self::Sequence(class, count) => return Ok(is_a(class) && object.len()? == *count),
            Self::Keys(keys) => {
                let Ok(dict) = object.cast_exact::<PyDict>() else { return Ok(false) };
                let mut pairs = dict.iter().zip(keys);
                return Ok(dict.len() == keys.len()
                    && pairs
                        .all(|((key, _), expected)| is_equal(&key, expected).unwrap_or(false)));
            }
            Self::Array(input) => (&input.name, input.take(object)?),
            Self::Number(name, class) if is_a(class) => {
                (name, Number::of_python(object).map(Input::Number))
            }
            Self::Number(..) => return Ok(false),
            Self::Literal(name) => {
                let Some(number) = Number::of_python(object) else { return Ok(false) };
                let literal = program.literal(name, arrays::owned(&number.view())?);
                (name, Some(Input::Tensor(Box::new(literal.map_err(failure)?))))
            }
            Self::Scalar(name, class) => (name, class.read(object).map(Input::Number)),
        };
        Ok(input.map(|input| inputs.push((name, input))).is_some())
    }
}

impl ArrayInput {
    /// Whether the net has the elements in the order of the array's memory.
    pub fn is_in_place(&self) -> bool {
        self.layout == Layout::Rows || self.layout == Layout::Columns && self.is_raw
    }

    fn take<'py>(&self, object: &Object<'py>) -> PyResult<Option<Input<'py>>> {
        let Ok(array) = object.cast_exact::<PyUntypedArray>() else { return Ok(None) };
        let found = (array.ndim(), Layout::of(array), arrays::is_writeable(array));
        if found != (self.rank, self.layout, self.is_writeable)
            || !array.dtype().is_equiv_to(arrays::descriptor(object.py(), self.dtype))
        {
            return Ok(None);
        }
        let mut shape = Dims::from_slice(array.shape());
        if self.is_raw && self.layout == Layout::Columns {
            shape.reverse();
        } else if self.is_raw && self.rank == 0 {
            shape.push(1);
        }
        let array = if self.is_in_place() { array.clone() } else { arrays::gathered(array)? };
        Ok(Some(Input::Array(array, self.dtype, shape)))
    }
}
