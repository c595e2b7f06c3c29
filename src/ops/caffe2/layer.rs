//! Caffe2's layers and losses, all of them written in the prelude.

use super::{BINARY, FIRST, TERNARY, UNARY, op};
use crate::ops::InPlace::No;
use crate::ops::OpDef;
use crate::ops::Rule::Prelude;

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    op("SpatialBN", [5, 5, 1, 1], FIRST, "X, scale, bias, mean, variance, *, is_test, epsilon=1e-5, order=\"NCHW\"", "Batch normalisation with stored statistics; `is_test` must be 1.", Prelude),
    op("InstanceNorm", [3, 3, 1, 3], FIRST, "X, scale, bias, *, epsilon=1e-5, order=\"NCHW\"", "Each channel of each image normalised, its mean, and one over its deviation.", Prelude),
    op("LRN", [1, 1, 1, 2], No, "X, *, size, alpha, beta, bias=1.0, order=\"NCHW\"", "Local response normalisation across channels, and its scale.", Prelude),
    op("Dropout", [1, 1, 1, 2], FIRST, "X, *, is_test, ratio=0.5", "X unchanged; `is_test` must be 1. The mask is left without a value.", Prelude),
    op("PRelu", BINARY, FIRST, "X, slope, *, order=\"NCHW\"", "X, times its channel's slope where it is negative.", Prelude),
    op("AffineChannel", TERNARY, FIRST, "X, scale, bias, *, order=\"NCHW\"", "`X * scale + bias` for each channel.", Prelude),
    op("ChannelShuffle", UNARY, No, "X, *, group=1, order=\"NCHW\"", "Interleaves the channels of the groups.", Prelude),
    op("NCHW2NHWC", UNARY, No, "X", "Moves axis 1 to the end.", Prelude),
    op("NHWC2NCHW", UNARY, No, "X", "Moves the last axis to position 1.", Prelude),
    op("Normalize", UNARY, No, "X, *, axis=-1", "X over its Euclidean norm along one axis; zeros stay zeros.", Prelude),
    op("LengthsSum", BINARY, No, "X, lengths", "The sums of consecutive runs of rows.", Prelude),
    op("SparseLengthsSum", TERNARY, No, "X, indices, lengths", "`LengthsSum` of the rows at the indices.", Prelude),
    op("LSTMUnit", [4, 5, 2, 2], No, "h, c, gates, lengths, t, *, forget_bias=0, sequence_lengths=1, drop_states=0", "One LSTM step from gates in the order i, f, o, g; gives h and c.", Prelude),
    op("GRUUnit", [3, 4, 1, 1], No, "h, gates, lengths, t, *, sequence_lengths=1, drop_states=0", "One GRU step from gates in the order reset, update, output.", Prelude),
    op("LabelCrossEntropy", BINARY, No, "X, labels", "Minus the logarithm of each row's probability at its label.", Prelude),
    op("SoftmaxWithLoss", [2, 3, 2, 2], No, "X, labels, weights, *, scale=1, label_prob=0, axis=1", "Softmax, and the weighted mean cross entropy.", Prelude),
    op("AveragedLoss", UNARY, No, "X", "The mean of all elements; 0 for none.", Prelude),
    op("Accuracy", BINARY, No, "X, labels, *, top_k=1", "The share of rows whose label is among the best `top_k`.", Prelude),
];
