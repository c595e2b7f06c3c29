//! The operator table.

use std::ops::RangeInclusive;

use InPlace::{Inputs, No, Required};

pub(crate) struct OpDef {
    pub name: &'static str,
    pub kind: Kind,
    pub schema: Schema,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Caffe2,
    Builtin,
    Generic,
}

pub(crate) struct Schema {
    pub inputs: RangeInclusive<usize>,
    pub outputs: RangeInclusive<usize>,
    pub in_place: InPlace,
}

/// Which inputs output 0 may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InPlace {
    No,
    Inputs(&'static [usize]),
    Required,
}

pub(crate) fn find(name: &str) -> Option<&'static OpDef> {
    TABLE.binary_search_by_key(&name, |op| op.name).ok().map(|at| &TABLE[at])
}

pub(crate) fn all() -> impl Iterator<Item = &'static OpDef> {
    TABLE.iter()
}

const MANY: usize = usize::MAX;

const fn caffe2(
    name: &'static str,
    inputs: RangeInclusive<usize>,
    outputs: RangeInclusive<usize>,
    in_place: InPlace,
) -> OpDef {
    OpDef { name, kind: Kind::Caffe2, schema: Schema { inputs, outputs, in_place } }
}

/// Sorted by name.
static TABLE: &[OpDef] = &[
    caffe2("Abs", 1..=1, 1..=1, No),
    caffe2("Accuracy", 2..=2, 1..=1, No),
    caffe2("Add", 2..=2, 1..=1, Inputs(&[0, 1])),
    caffe2("AffineChannel", 3..=3, 1..=1, Inputs(&[0])),
    caffe2("Alias", 1..=1, 1..=1, No),
    caffe2("And", 2..=2, 1..=1, Inputs(&[0])),
    caffe2("ArgMax", 1..=1, 1..=1, No),
    caffe2("ArgMin", 1..=1, 1..=1, No),
    caffe2("AveragePool", 1..=1, 1..=1, No),
    caffe2("AveragedLoss", 1..=1, 1..=1, No),
    caffe2("BatchGather", 2..=2, 1..=1, No),
    caffe2("BatchMatMul", 2..=2, 1..=1, No),
    caffe2("Cast", 1..=1, 1..=1, No),
    caffe2("Ceil", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("ChannelShuffle", 1..=1, 1..=1, No),
    caffe2("Clip", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Concat", 1..=MANY, 2..=2, No),
    caffe2("Conditional", 3..=3, 1..=1, No),
    caffe2("ConstantFill", 0..=1, 1..=1, Inputs(&[0])),
    caffe2("Conv", 2..=3, 1..=1, No),
    caffe2("ConvTranspose", 2..=3, 1..=1, No),
    caffe2("Copy", 1..=1, 1..=1, No),
    caffe2("Cos", 1..=1, 1..=1, No),
    caffe2("Div", 2..=2, 1..=1, Inputs(&[0])),
    caffe2("DotProduct", 2..=2, 1..=1, No),
    caffe2("Dropout", 1..=1, 1..=2, Inputs(&[0])),
    caffe2("EQ", 2..=2, 1..=1, No),
    caffe2("Elu", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Exp", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Expand", 2..=2, 1..=1, No),
    caffe2("ExpandDims", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("FC", 3..=3, 1..=1, No),
    caffe2("FCTransposed", 3..=3, 1..=1, No),
    caffe2("Flatten", 1..=1, 1..=1, No),
    caffe2("FlattenToVec", 1..=1, 1..=1, No),
    caffe2("Floor", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("GE", 2..=2, 1..=1, No),
    caffe2("GRUUnit", 3..=4, 1..=1, No),
    caffe2("GT", 2..=2, 1..=1, No),
    caffe2("Gather", 2..=2, 1..=1, No),
    caffe2("GaussianFill", 0..=1, 1..=1, No),
    caffe2("GivenTensorBoolFill", 0..=1, 1..=1, Inputs(&[0])),
    caffe2("GivenTensorDoubleFill", 0..=1, 1..=1, Inputs(&[0])),
    caffe2("GivenTensorFill", 0..=1, 1..=1, Inputs(&[0])),
    caffe2("GivenTensorInt64Fill", 0..=1, 1..=1, Inputs(&[0])),
    caffe2("GivenTensorIntFill", 0..=1, 1..=1, Inputs(&[0])),
    caffe2("If", 1..=MANY, 0..=MANY, No),
    caffe2("InstanceNorm", 3..=3, 1..=3, Inputs(&[0])),
    caffe2("LE", 2..=2, 1..=1, No),
    caffe2("LRN", 1..=1, 1..=2, No),
    caffe2("LSTMUnit", 4..=5, 2..=2, No),
    caffe2("LT", 2..=2, 1..=1, No),
    caffe2("LabelCrossEntropy", 2..=2, 1..=1, No),
    caffe2("LayerNorm", 1..=1, 3..=3, No),
    caffe2("LeakyRelu", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("LengthsSum", 2..=2, 1..=1, No),
    caffe2("Log", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("MatMul", 2..=3, 1..=1, No),
    caffe2("Max", 1..=MANY, 1..=1, Inputs(&[0])),
    caffe2("MaxPool", 1..=1, 1..=1, No),
    caffe2("Mean", 1..=MANY, 1..=1, Inputs(&[0])),
    caffe2("Min", 1..=MANY, 1..=1, Inputs(&[0])),
    caffe2("Mod", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Mul", 2..=2, 1..=1, Inputs(&[0, 1])),
    caffe2("NCHW2NHWC", 1..=1, 1..=1, No),
    caffe2("NE", 2..=2, 1..=1, No),
    caffe2("NHWC2NCHW", 1..=1, 1..=1, No),
    caffe2("Negative", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Normalize", 1..=1, 1..=1, No),
    caffe2("Not", 1..=1, 1..=1, No),
    caffe2("OneHot", 2..=2, 1..=1, No),
    caffe2("Or", 2..=2, 1..=1, Inputs(&[0])),
    caffe2("PRelu", 2..=2, 1..=1, Inputs(&[0])),
    caffe2("PadImage", 1..=1, 1..=1, No),
    caffe2("Pow", 1..=2, 1..=1, Inputs(&[0, 1])),
    caffe2("Print", 1..=1, 0..=0, No),
    caffe2("Range", 1..=3, 1..=1, No),
    caffe2("ReduceBackSum", 1..=2, 1..=1, No),
    caffe2("ReduceFrontSum", 1..=2, 1..=1, No),
    caffe2("ReduceMax", 1..=1, 1..=1, No),
    caffe2("ReduceMean", 1..=1, 1..=1, No),
    caffe2("ReduceMin", 1..=1, 1..=1, No),
    caffe2("ReduceSum", 1..=1, 1..=1, No),
    caffe2("Relu", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Reshape", 1..=2, 2..=2, Inputs(&[0])),
    caffe2("ResizeNearest", 1..=2, 1..=1, No),
    caffe2("Rsqrt", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Scale", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("ScatterAssign", 3..=3, 1..=1, Required),
    caffe2("Shape", 1..=1, 1..=1, No),
    caffe2("Sigmoid", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Sign", 1..=1, 1..=1, No),
    caffe2("Sin", 1..=1, 1..=1, No),
    caffe2("Size", 1..=1, 1..=1, No),
    caffe2("Slice", 1..=3, 1..=1, No),
    caffe2("Softmax", 1..=1, 1..=1, No),
    caffe2("SoftmaxWithLoss", 2..=3, 2..=2, No),
    caffe2("Softplus", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("SparseLengthsSum", 3..=3, 1..=1, No),
    caffe2("SpatialBN", 5..=5, 1..=1, Inputs(&[0])),
    caffe2("Split", 1..=2, 1..=MANY, No),
    caffe2("Sqr", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Sqrt", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Squeeze", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("StopGradient", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Sub", 2..=2, 1..=1, Inputs(&[0, 1])),
    caffe2("Sum", 1..=MANY, 1..=1, Inputs(&[0])),
    caffe2("SumElements", 1..=1, 1..=1, No),
    caffe2("Tanh", 1..=1, 1..=1, Inputs(&[0])),
    caffe2("Tile", 1..=3, 1..=1, No),
    caffe2("TopK", 1..=1, 2..=3, No),
    caffe2("Transpose", 1..=1, 1..=1, No),
    caffe2("UniformFill", 0..=3, 1..=1, No),
    caffe2("WeightedSum", 2..=MANY, 1..=1, Inputs(&[0])),
    caffe2("Where", 3..=3, 1..=1, No),
    caffe2("While", 1..=MANY, 0..=MANY, No),
    caffe2("XavierFill", 0..=1, 1..=1, No),
    caffe2("Xor", 2..=2, 1..=1, Inputs(&[0])),
];
