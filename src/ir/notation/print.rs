//! From a graph to text.

use std::cell::RefCell;
use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::diagnostic::recurse;
use crate::ir::rule::spelled;
use crate::ir::{Block, Builder, Constant, Dim, Instr, ListOp, Op, TensorType, Text, Type, Value};
use crate::kernels::DType;
use crate::tensor::{Number, numbers};

/// A larger constant shows only its type.
const MAX_SHOWN: usize = 16;
/// Deeper blocks are indented no further, so that the text stays linear in the graph.
const MAX_INDENT: usize = 128;

/// `names` are those of the parameters. Other values are numbered as they are met.
pub(crate) fn print(b: &Builder, body: &Block, names: &[(String, Value)]) -> String {
    let is_word = |c: char| c.is_alphanumeric() || "_./".contains(c);
    let names =
        names.iter().filter(|(name, _)| name.chars().all(is_word) && name.parse::<u64>().is_err());
    let names =
        names.map(|(name, value)| (*value, format!("%{name}"))).collect::<FxHashMap<_, _>>();
    let mut printer =
        Printer { b, named: names.len(), names: RefCell::new(names), text: String::new() };
    printer.block("graph", body, 0);
    printer.text
}

struct Printer<'b> {
    b: &'b Builder,
    names: RefCell<FxHashMap<Value, String>>,
    named: usize,
    text: String,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, line: &str) {
        _ = writeln!(self.text, "{:indent$}{line}", "", indent = 2 * depth.min(MAX_INDENT));
    }

    fn block(&mut self, head: &str, block: &Block, depth: usize) {
        let param = |&param: &Value| match depth == 0 && self.is_size(param) {
            true => format!("{}: size", self.value(param)),
            false => self.typed(param),
        };
        let params = Vec::from_iter(block.params.iter().map(param)).join(", ");
        self.line(depth, &format!("{head}({params}):"));
        block.instrs.iter().for_each(|instr| self.instr(instr, depth + 1));
        self.line(depth + 1, format!("yield {}", self.values(&block.results)).trim_end());
    }

    fn instr(&mut self, instr: &Instr, depth: usize) {
        let outs = Vec::from_iter(instr.outs.iter().map(|&out| self.typed(out))).join(", ");
        let equals = if outs.is_empty() { "" } else { " = " };
        let (op, doubt) = (spelling(&instr.op), if instr.can_fail { "?" } else { "" });
        self.line(depth, &format!("{outs}{equals}{op}{doubt}({})", self.values(&instr.args)));
        instr.blocks.iter().for_each(|block| recurse(|| self.block("block", block, depth + 1)));
    }

    fn is_size(&self, value: Value) -> bool {
        *self.b.type_of(value) == Type::Tensor(TensorType::scalar(DType::Int64))
            && self.b.dim_of(value).is_natural()
    }

    fn values(&self, values: &[Value]) -> String {
        Vec::from_iter(values.iter().map(|&value| self.value(value))).join(", ")
    }

    fn value(&self, value: Value) -> String {
        match self.b.constant(value) {
            Some(&Constant::Single(bits)) if self.b.rank(value) == 0 => {
                digits(Number::new(self.b.dtype(value), bits)) + &suffix(self.b.dtype(value))
            }
            Some(constant) => {
                let elements = match constant {
                    Constant::Single(bits) => digits(Number::new(self.b.dtype(value), *bits)),
                    Constant::Array(array) if array.len() > MAX_SHOWN => "...".into(),
                    Constant::Array(array) => Vec::from_iter(numbers(array).map(digits)).join(", "),
                };
                format!("{}{{{elements}}}", self.tensor(self.b.tensor(value)))
            }
            None => {
                let mut names = self.names.borrow_mut();
                let next = names.len() - self.named;
                names.entry(value).or_insert_with(|| format!("%{next}")).clone()
            }
        }
    }

    fn typed(&self, value: Value) -> String {
        let name = self.value(value);
        match self.b.type_of(value) {
            Type::Tensor(tensor) => format!("{name}: {}", self.tensor(tensor)),
            Type::List(item) => format!("{name}: list[{}]", self.tensor(item)),
            Type::Boxed => format!("{name}: boxed"),
            Type::Prepared => format!("{name}: prepared"),
        }
    }

    fn tensor(&self, tensor: &TensorType) -> String {
        let dim = |dim: &Dim| {
            dim.spelled(&|size| self.names.borrow().get(&size).cloned()).unwrap_or("_".into())
        };
        match &tensor.dims[..] {
            [] => tensor.dtype.to_string(),
            dims => {
                format!("{}[{}]", tensor.dtype, Vec::from_iter(dims.iter().map(dim)).join(", "))
            }
        }
    }
}

fn digits(number: Number) -> String {
    match number {
        Number::Bool(truth) => truth.to_string(),
        Number::F32(x) => format!("{x:?}"),
        Number::F64(x) => format!("{x:?}"),
        _ => number.digits(),
    }
}

/// Sizes and positions are the commonest constants, so int64 has none.
pub(super) fn suffix(dtype: DType) -> String {
    match dtype {
        DType::Bool | DType::Int64 => String::new(),
        _ => format!("{}{}", &dtype.name()[..1], 8 * dtype.size()),
    }
}

pub(super) fn spelling(op: &Op) -> String {
    let quoted = |text: &Text| serde_json::Value::from(text.pieces.join("{}")).to_string();
    op.as_primitive(|primitive| primitive.spelling()).unwrap_or_else(|| match op {
        Op::List(op) => list(op),
        Op::Host(call) => spelled("host", [call.callee.describe()]),
        Op::Print { text, every: 1 } => spelled("print", [quoted(text)]),
        Op::Print { text, every } => spelled(&format!("print_every_{every}"), [quoted(text)]),
        Op::Check(text) => {
            spelled(if text.is_assertion { "assert" } else { "check" }, [quoted(text)])
        }
        Op::Fail(error) => spelled("fail", [quoted(&Text::literal(&error.message))]),
        Op::Dynamic(operator) => spelled("dynamic", [operator.r#type()]),
        Op::Exact(op) => spelled("exact", [spelling(&Op::Binary(*op))]),
        Op::StopGradient => "stop_gradient".into(),
        Op::Prepare(op) => spelled("prepare", [spelling(op)]),
        Op::Product(op, with) => {
            let flags = [with.prepared, with.scale, with.bias, with.addend, with.relu];
            let names = ["prepared", "scale", "bias", "addend", "relu"].into_iter().zip(flags);
            let set = names.filter(|(_, is_set)| *is_set).map(|(name, _)| name.into());
            spelled("product", [spelling(op)].into_iter().chain(set))
        }
        // The others have no attributes.
        _ => op.name().to_lowercase(),
    })
}

fn list(op: &ListOp) -> String {
    match op {
        ListOp::New { dtype, known } => {
            let sizes = known.iter().map(|&known| if known { "_" } else { "any" });
            spelled("list_new", [dtype.name()].into_iter().chain(sizes))
        }
        ListOp::Join { axis, stack: true } => spelled("list_stack", [axis]),
        ListOp::Join { axis, stack: false } => spelled("list_concatenate", [axis]),
        ListOp::Sizes(axis) => spelled("list_sizes", [axis]),
        ListOp::AddAt => "list_add_at".into(),
        _ => format!("list_{op:?}").to_lowercase(),
    }
}
