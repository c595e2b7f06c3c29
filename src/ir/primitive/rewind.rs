//! Going back to an earlier state of the random draws, for code that runs a second time.

use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Inference, NetWriter, OnnxRule, Primitive, Resources,
};
use crate::ir::{Builder, Built, Graph, Instr, Op, TensorType, Value};
use crate::kernels::{Array, DType, Operand, Outcome, Random};
use crate::tensor::elements;

/// `state`: gives the generator's state, and then sets that unless the operand is zeros.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rewind;

const WORDS: usize = 4;

impl Rewind {
    pub fn read(b: &mut Builder) -> Built<Value> {
        let shape = [b.int(WORDS as i64)];
        let none = b.zeros(DType::Int64, &shape)?;
        b.emit(Op::opaque(Self), &[none])
    }

    pub fn to(b: &mut Builder, state: Value) -> Built<()> {
        b.emit(Op::opaque(Self), &[state]).map(drop)
    }

    pub fn is(op: &Op) -> bool {
        op.draws() && *op == Op::opaque(Self)
    }
}

impl Primitive for Rewind {
    fn spelling(&self) -> String {
        "rewind".into()
    }

    fn infer(&self, _: &mut Inference, _: &[Value]) -> Built<TensorType> {
        Ok(TensorType::new(DType::Int64, [WORDS.into()]))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let (random, mut state) = (cx.random.expect("only a run draws"), [0; WORDS]);
        state.iter_mut().zip(elements(args[0].array())).for_each(|(word, given)| *word = given);
        let before = random.state();
        Random::from_state(state).into_iter().for_each(|earlier| *random = earlier);
        crate::kernels::from_bits(DType::Int64, &[WORDS], &before)
    }

    fn effect(&self) -> Effect {
        Effect::Draws
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::Looped
    }

    fn to_net(&self, _: &mut dyn NetWriter, _: &Builder, _: &Instr) -> Blob {
        unreachable!("only the plan of a run cuts loops")
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        None
    }
}
