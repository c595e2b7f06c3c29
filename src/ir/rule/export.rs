//! Writing a primitive out, as a net's operators or as ONNX's.

use crate::ir::{Builder, Instr, Value};
use crate::kernels::DType;
use crate::net::proto::Argument;
use crate::onnx::graph::{Graph, Wire};

/// The name of a value in a net.
pub(crate) type Blob = String;

/// A net being written. Each method that gives a blob has added the operators that make it.
pub(crate) trait NetWriter {
    /// `value` with its own dtype.
    fn tensor(&mut self, value: Value) -> Blob;

    /// `value` where a weak number will do.
    fn number(&mut self, value: Value) -> Blob;

    /// Whether the net holds `value` as a weak number.
    fn is_weak(&self, value: Value) -> bool;

    fn mark_weak(&mut self, value: Value);

    /// An operator with one output, which is a temporary.
    fn compute(&mut self, kind: &str, inputs: Vec<Blob>, arguments: Vec<Argument>) -> Blob;

    fn call(&mut self, name: &str, inputs: Vec<Blob>) -> Blob {
        self.compute(name, inputs, Vec::new())
    }

    /// A built-in whose arguments are these tensors.
    fn call_on(&mut self, name: &str, args: &[Value]) -> Blob {
        let inputs = self.tensors(args);
        self.call(name, inputs)
    }

    /// A built-in, with those of its keyword arguments that are given.
    fn call_with(
        &mut self,
        name: &str,
        mut inputs: Vec<Blob>,
        named: &[(&str, Option<Blob>)],
    ) -> Blob {
        let given = named.iter().filter_map(|(keyword, blob)| Some((*keyword, blob.clone()?)));
        let (keywords, blobs): (Vec<_>, Vec<_>) = given.unzip();
        inputs.extend(blobs);
        let keywords = (!keywords.is_empty()).then(|| Argument::strings("keywords", keywords));
        self.compute(name, inputs, keywords.into_iter().collect())
    }

    fn numbers(&mut self, values: &[Value]) -> Vec<Blob> {
        values.iter().map(|&value| self.number(value)).collect()
    }

    fn tensors(&mut self, values: &[Value]) -> Vec<Blob> {
        values.iter().map(|&value| self.tensor(value)).collect()
    }

    /// Operands of one dtype, as weak numbers if one of them gives that dtype.
    fn alike(&mut self, values: &[Value]) -> Vec<Blob> {
        let stated = usize::from(values.iter().all(|&value| self.is_weak(value)));
        [self.tensors(&values[..stated]), self.numbers(&values[stated..])].concat()
    }

    fn shape(&mut self, sizes: &[Value]) -> Blob {
        let sizes = self.numbers(sizes);
        self.call("List", sizes)
    }

    fn size(&mut self, tensor: Value, axis: usize) -> Blob {
        let tensor = self.number(tensor);
        let inputs = vec![self.call("shape", vec![tensor]), self.int(axis)];
        self.call("Index", inputs)
    }

    fn join(&mut self, list: Blob, axis: usize, stack: bool) -> Blob {
        let axis = (axis != 0).then(|| self.int(axis));
        self.call_with(if stack { "stack" } else { "concatenate" }, vec![list], &[("axis", axis)])
    }

    fn dtype_unless_default(&mut self, dtype: DType) -> Option<Blob> {
        (dtype != DType::Float32).then(|| self.dtype(dtype))
    }

    fn literal_of(&mut self, argument: Argument) -> Blob {
        self.compute("Literal", Vec::new(), vec![argument])
    }

    fn int(&mut self, value: usize) -> Blob {
        self.literal_of(Argument::int("int", value as i64))
    }

    fn bool(&mut self, value: bool) -> Blob {
        self.literal_of(Argument::int("bool", value.into()))
    }

    fn none(&mut self) -> Blob {
        self.literal_of(Argument::flag("none"))
    }

    fn text(&mut self, text: &str) -> Blob {
        self.literal_of(Argument::string("string", text))
    }

    fn dtype(&mut self, dtype: DType) -> Blob {
        self.literal_of(Argument::string("dtype", dtype.name()))
    }

    fn ints(&mut self, values: &[usize]) -> Blob {
        let items = values.iter().map(|&value| self.int(value)).collect();
        self.call("Tuple", items)
    }
}

/// An instruction, with its operands in the ONNX model.
pub(crate) struct OnnxCall<'c, 'g> {
    pub b: &'c Builder,
    pub instr: &'c Instr,
    pub args: &'c [Wire<'g>],
    pub g: &'g Graph,
    /// How many random draws the model has, this one included.
    pub draws: u32,
}

impl<'g> OnnxCall<'_, 'g> {
    /// Whether operand `at` is an int64 scalar that is never negative.
    pub fn is_size(&self, at: usize) -> bool {
        let (b, value) = (self.b, self.instr.args[at]);
        b.dtype(value) == DType::Int64 && b.rank(value) == 0 && b.dim_of(value).is_natural()
    }

    /// The operands from `first` on, checked to be sizes: to ONNX, -1 may mean whatever fits.
    pub fn sizes(&self, first: usize) -> &[Wire<'g>] {
        let unsure =
            (first..self.args.len()).filter(|&at| self.instr.can_fail && !self.is_size(at));
        unsure.for_each(|at| self.g.check(self.args[at].ge(0), "a size cannot be negative"));
        &self.args[first..]
    }
}

pub(crate) type OnnxRule<'p> = Box<dyn for<'g> Fn(&OnnxCall<'_, 'g>) -> Wire<'g> + 'p>;

pub(crate) fn onnx_rule<'p>(
    rule: impl for<'g> Fn(&OnnxCall<'_, 'g>) -> Wire<'g> + 'p,
) -> Option<OnnxRule<'p>> {
    Some(Box::new(rule))
}
