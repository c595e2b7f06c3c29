//! Writing a function without the builder, so that what the builder simplifies is tested too.

use netc_kernels::{BinaryOp, Bits, DType};

use crate::ir::{
    Access, Block, Definition, Facts, Function, Instr, Interval, Loop, Op, Origin, Type, Value,
    Values,
};

pub(super) struct Draft {
    pub function: Function,
    open: Vec<Block>,
}

pub(super) fn add_value(function: &mut Function, dtype: DType, definition: Definition) -> Value {
    let (ty, interval) = (Type::scalar(dtype), Interval::of(dtype));
    function.values.push(Facts { ty, definition, depth: 0, interval, form: None });
    Value(function.values.len() as u32 - 1)
}

impl Draft {
    pub fn new() -> Self {
        Self { function: Function::default(), open: vec![Block::default()] }
    }

    pub fn finish(mut self, results: &[Value]) -> Function {
        self.function.body = self.close(results);
        self.function
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.function.dtype(value)
    }

    pub fn param(&mut self, dtype: DType) -> Value {
        let value = add_value(&mut self.function, dtype, Definition::Opaque);
        self.open.last_mut().unwrap().params.push(value);
        value
    }

    /// A parameter that is the size of an axis.
    pub fn size(&mut self) -> Value {
        let value = self.param(DType::Int64);
        self.function.values[value.index()].interval = Interval { low: 0, high: 1 << 40 };
        value
    }

    pub fn constant(&mut self, dtype: DType, bits: Bits) -> Value {
        add_value(&mut self.function, dtype, Definition::Constant(bits))
    }

    pub fn number(&mut self, dtype: DType, number: f64) -> Value {
        self.constant(dtype, netc_kernels::scalar::cast(DType::Float64, dtype)(number.to_bits()))
    }

    pub fn int(&mut self, n: i64) -> Value {
        self.constant(DType::Int64, n as Bits)
    }

    pub fn emit(&mut self, op: Op, args: &[Value], blocks: Vec<Block>, outs: &[DType]) -> Values {
        let out = |&dtype: &DType| add_value(&mut self.function, dtype, Definition::Opaque);
        let outs: Values = outs.iter().map(out).collect();
        let site = self.function.values.len() as u32 / 8;
        let instr = Instr { op, args: args.into(), outs: outs.clone(), blocks, site };
        self.open.last_mut().unwrap().instrs.push(instr);
        outs
    }

    pub fn pure(&mut self, op: Op, args: &[Value]) -> Value {
        let dtype = match op {
            Op::Binary(op) if op.is_comparison() => DType::Bool,
            Op::Cast(to) => to,
            _ => self.dtype(args[args.len() - 1]),
        };
        self.emit(op, args, Vec::new(), &[dtype])[0]
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.pure(Op::Binary(op), &[a, b])
    }

    /// `a op number`
    pub fn with(&mut self, op: BinaryOp, a: Value, number: impl Into<f64>) -> Value {
        let b = self.number(self.dtype(a), number.into());
        self.binary(op, a, b)
    }

    pub fn load(&mut self, access: Access, address: &[Value]) -> Value {
        self.emit(Op::Load(access), address, Vec::new(), &[access.ty.dtype])[0]
    }

    pub fn store(&mut self, access: Access, address: &[Value], value: Value) {
        self.emit(Op::Store(access), &[address, &[value]].concat(), Vec::new(), &[]);
    }

    pub fn open(&mut self) {
        self.open.push(Block::default());
    }

    pub fn close(&mut self, results: &[Value]) -> Block {
        let mut block = self.open.pop().unwrap();
        block.results = results.into();
        block
    }

    /// The branch or the loop that has these blocks.
    pub fn nest(&mut self, op: Op, args: &[Value], blocks: Vec<Block>) -> Values {
        let passed = &blocks[0].results[usize::from(matches!(op, Op::Loop(_)))..];
        let dtypes = Vec::from_iter(passed.iter().map(|&it| self.dtype(it)));
        self.emit(op, args, blocks, &dtypes)
    }

    /// An operator's loop from zero, which carries nothing.
    pub fn each(&mut self, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let (start, always) = (self.int(0), self.constant(DType::Bool, 1));
        self.open();
        let counter = self.param(DType::Int64);
        body(self, counter);
        let body = self.close(&[always]);
        self.nest(Op::Loop(Loop::new(Origin::Operator)), &[start, end, always], vec![body]);
    }
}
