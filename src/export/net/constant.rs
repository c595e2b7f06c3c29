//! Constants, to the last bit.

use prost::Message;

use super::{Place, Style, Writer};
use crate::export::shortest;
use crate::ir::Value;
use crate::ir::rule::{Blob, NetWriter};
use crate::kernels::Tag;
use crate::kernels::{Array, DType};
use crate::net::proto::{Argument, DataType, TensorProto};
use crate::net::tensor_proto::from_array;
use crate::tensor::elements;

/// Equal constants of up to this many elements share a blob.
const MAX_COMPARED: usize = 256;

impl Writer<'_> {
    /// The weak number that becomes `value` when it meets a tensor of that dtype.
    pub(super) fn literal(&mut self, value: Value) -> Blob {
        let number = self.b.known_number(value).expect("a constant");
        let double = |number| {
            let (data_type, double_data) = (Some(DataType::Double.into()), vec![number]);
            Argument::tensor("float", TensorProto { data_type, double_data, ..Default::default() })
        };
        self.literal_of(match self.b.dtype(value) {
            DType::Bool => Argument::int("bool", (number != 0.0).into()),
            DType::Float32 => double(shortest(number as f32)),
            _ => {
                self.b.known_int(value).map_or_else(|| double(number), |n| Argument::int("int", n))
            }
        })
    }

    /// A constant tensor, which is made once.
    pub(super) fn constant(&mut self, value: Value) -> Blob {
        if let Some(Place::Blob(blob)) = self.places.get(&value) {
            return blob.clone();
        }
        let array = self.b.constant_array(value).expect("a value is defined before it is used");
        let array = array.expect("a single number fits in memory");
        let key = (array.len() <= MAX_COMPARED).then(|| from_array(&array).encode_to_vec());
        if let Some(blob) = key.as_ref().and_then(|key| self.known.get(key)) {
            return blob.clone();
        }
        let filled = self
            .b
            .bits(value)
            .and_then(|_| self.constant_fill(value, array.shape()))
            .or_else(|| fill(&array));
        let (kind, arguments) = filled
            .filter(|_| self.style == Style::Caffe2)
            .unwrap_or_else(|| ("Constant", vec![Argument::tensor("value", from_array(&array))]));
        let blob = self.fresh(self.b.label(value).filter(|_| array.len() > 1).unwrap_or_default());
        self.push(kind, Vec::new(), vec![blob.clone()], arguments);
        self.constants.extend(self.ops.pop());
        self.known.extend(key.map(|key| (key, blob.clone())));
        self.places.insert(value, Place::Blob(blob.clone()));
        blob
    }

    /// The `ConstantFill` that repeats a constant of one element, if its argument can hold that.
    pub(super) fn constant_fill(
        &self,
        value: Value,
        shape: &[usize],
    ) -> Option<(&'static str, Vec<Argument>)> {
        let (dtype, number) = (self.b.dtype(value), self.b.known_number(value)?);
        let element = match self.b.known_int(value) {
            _ if !dtype.is_core() => return None,
            Some(integer) => Argument::int("value", integer),
            None if dtype == DType::Float32 || f64::from(number as f32) == number => {
                Argument::float("value", number as f32)
            }
            None => return None,
        };
        Some((
            "ConstantFill",
            vec![
                Argument::sizes("shape", shape),
                element,
                Argument::int("dtype", DataType::of(dtype) as i64),
            ],
        ))
    }
}

/// The Caffe2 operator that gives exactly `array`, if there is one.
pub(crate) fn fill(array: &Array) -> Option<(&'static str, Vec<Argument>)> {
    let ints = || Argument::ints("values", elements(array).map(|bits| bits as i64));
    let (name, values) = match array.dtype().tag() {
        Tag::Float32 => {
            ("GivenTensorFill", Argument::floats("values", from_array(array).float_data))
        }
        Tag::Int32 => ("GivenTensorIntFill", ints()),
        Tag::Int64 => ("GivenTensorInt64Fill", ints()),
        Tag::Bool => ("GivenTensorBoolFill", ints()),
        _ => return None,
    };
    Some((name, vec![Argument::sizes("shape", array.shape()), values]))
}
