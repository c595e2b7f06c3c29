//! Folds into a product or a convolution the scaling, adding and clipping that follow it.
//!
//! The product sinks to the place of each step that it absorbs.

use rustc_hash::FxHashMap;

use super::affine::{self, Layer};
use super::{Uses, each_block};
use crate::ir::{
    Block, Builder, Dim, Epilogue, Instr, Item, Op, TensorType, Type, Value, Values, stretches,
};
use crate::kernels::{BinaryOp, PRODUCT_DEPTH, UnaryOp};
use crate::runtime::schedule::is_looped_product;

pub(super) fn absorb(b: &mut Builder, body: &mut Block) {
    let uses = Uses::count(b, body);
    each_block(body, &mut |block| {
        if block.instrs.iter().any(|instr| matches!(instr.op, Op::MatMul | Op::Conv { .. })) {
            let mut pass = Absorb {
                b,
                uses: &uses,
                places: Vec::new(),
                open: FxHashMap::default(),
                order: Order::default(),
            };
            std::mem::take(&mut block.instrs).into_iter().for_each(|instr| pass.visit(instr));
            for place in std::mem::take(&mut pass.places) {
                match place {
                    Place::Instr(instr) => block.instrs.push(instr),
                    Place::Product(product) => product.finish(pass.b, &mut block.instrs),
                    Place::Vacated => {}
                }
            }
        }
    });
}

enum Place {
    Instr(Instr),
    Product(Box<Product>),
    Vacated,
}

/// `relu(scale * instr + bias + addend)`
struct Product {
    instr: Instr,
    scale: Option<Value>,
    bias: Option<Value>,
    addend: Option<Value>,
    relu: bool,
    /// Gives the product's elements, in their order, another shape.
    view: Option<Instr>,
    /// What must run first.
    setup: Vec<Instr>,
    /// The per-channel maps that are still to be folded into constant weights.
    layer: Option<Layer>,
}

/// The last places in the block that a product may not sink past.
#[derive(Default)]
struct Order {
    control: usize,
    observable: usize,
    /// By array, its update in place. Reading the array after that would force a copy.
    writes: FxHashMap<Value, usize>,
    /// By view, the array whose memory it shares.
    bases: FxHashMap<Value, Value>,
}

struct Absorb<'a> {
    b: &'a mut Builder,
    uses: &'a Uses,
    places: Vec<Place>,
    /// The place of the product that gives a value which is read only once.
    open: FxHashMap<Value, usize>,
    order: Order,
}

impl Absorb<'_> {
    fn visit(&mut self, instr: Instr) {
        let (at, out) = (self.places.len(), instr.outs.first().copied());
        let absorbed =
            (0..instr.args.len().min(2)).find_map(|operand| self.extended(&instr, operand));
        let is_product = matches!(instr.op, Op::MatMul | Op::Conv { .. })
            && self.b.dtype(instr.args[0]).is_float()
            && !(instr.op == Op::MatMul && is_looped_product(self.b, &instr));
        self.order.note(&instr, at);
        let product = match absorbed {
            Some(product) => product,
            None if is_product => Box::new(Product::new(instr)),
            None => return self.places.push(Place::Instr(instr)),
        };
        if product.instr.can_fail {
            self.order.observable = at;
        }
        self.open.extend(out.filter(|&out| self.uses.of(out) == 1).map(|out| (out, at)));
        self.places.push(Place::Product(product));
    }

    /// The product that gives an operand of `user`, taken from its place, if it can do that work.
    fn extended(&mut self, user: &Instr, operand: usize) -> Option<Box<Product>> {
        let at = self.open.remove(&user.args[operand])?;
        let Place::Product(product) = &mut self.places[at] else { return None };
        if user.can_fail
            || !self.order.lets_sink(product, at)
            || !product.absorb(self.b, user, operand)
        {
            return None;
        }
        match std::mem::replace(&mut self.places[at], Place::Vacated) {
            Place::Product(product) => Some(product),
            _ => None,
        }
    }
}

impl Order {
    fn note(&mut self, instr: &Instr, at: usize) {
        if instr.can_fail || instr.op.has_effect() {
            self.observable = at;
        }
        match instr.op {
            Op::If | Op::Loop => self.control = at,
            Op::Update { .. } => _ = self.writes.insert(self.base(instr.args[0]), at),
            _ if instr.op.is_view() => {
                _ = self.bases.insert(instr.outs[0], self.base(instr.args[0]))
            }
            _ => {}
        }
    }

    fn base(&self, value: Value) -> Value {
        self.bases.get(&value).copied().unwrap_or(value)
    }

    fn lets_sink(&self, product: &Product, from: usize) -> bool {
        let is_kept =
            |&operand: &Value| self.writes.get(&self.base(operand)).is_none_or(|&at| at < from);
        self.control <= from
            && (!product.instr.can_fail || self.observable <= from)
            && product.instr.args.iter().chain(&product.addend).all(is_kept)
    }
}

impl Product {
    fn new(instr: Instr) -> Self {
        Self {
            instr,
            scale: None,
            bias: None,
            addend: None,
            relu: false,
            view: None,
            setup: Vec::new(),
            layer: None,
        }
    }

    /// Takes on the work of `user`, which has this product as an operand, or changes nothing.
    fn absorb(&mut self, b: &mut Builder, user: &Instr, operand: usize) -> bool {
        let (x, out) = (user.args[operand], user.outs.first().copied());
        let is_matmul = self.instr.op == Op::MatMul;
        if is_matmul && self.view.is_none() && operand == 0 && keeps_order(b, user) {
            self.view = Some(user.clone());
            return true;
        }
        let Some(out) = out.filter(|&out| !self.relu && b.type_of(out) == b.type_of(x)) else {
            return false;
        };
        let is_absorbed = match user.op {
            Op::Unary(UnaryOp::Relu) => !std::mem::replace(&mut self.relu, true),
            Op::Binary(op) if is_matmul => {
                self.after_matmul(b, op, user.args[1 - operand], operand == 0)
            }
            Op::Binary(op) => self.after_conv(b, op, user.args[1 - operand], operand == 0),
            _ => false,
        };
        if is_absorbed {
            self.view.as_mut().unwrap_or(&mut self.instr).outs[0] = out;
        }
        is_absorbed
    }

    fn after_matmul(&mut self, b: &mut Builder, op: BinaryOp, other: Value, is_left: bool) -> bool {
        // Deep products scale partial sums, which a huge factor could turn into opposite infinities.
        let depth = b.dims(self.instr.args[0]).last().and_then(Dim::constant);
        let is_tame = || match b.known_number(other) {
            Some(scale) => scale.is_normal() && scale.abs() <= affine::MOST_GAIN,
            None => depth.is_some_and(|depth| depth <= PRODUCT_DEPTH as i64),
        };
        match op {
            _ if self.addend.is_some() => false,
            BinaryOp::Mul if self.scale.is_none() && b.is_single(other) && is_tame() => {
                self.scale = Some(other);
                true
            }
            BinaryOp::Add | BinaryOp::Sub if op == BinaryOp::Add || !is_left => {
                self.addend = self.before_view(b, other);
                if op == BinaryOp::Sub && self.addend.is_some() {
                    self.negate(b);
                }
                self.addend.is_some()
            }
            _ => false,
        }
    }

    fn negate(&mut self, b: &mut Builder) {
        let dtype = b.dtype(self.instr.args[0]);
        let scale = self.scale.unwrap_or_else(|| b.number(dtype, 1.0));
        self.scale = Some(match b.known_number(scale) {
            Some(scale) => b.number(dtype, -scale),
            None => self.set_up(b, Op::Unary(UnaryOp::Neg), &[scale], b.tensor(scale).clone()),
        });
    }

    /// What to add to the product, so that its view has `addend` added.
    fn before_view(&mut self, b: &mut Builder, addend: Value) -> Option<Value> {
        let (shape, dims) = (b.dims(self.instr.outs[0]), b.dims(addend));
        let Some(view) = &self.view else { return stretches(dims, shape).then_some(addend) };
        let viewed = b.dims(view.outs[0]);
        let is_row = dims.iter().rev().skip(1).all(Dim::is_one) && viewed.last() == shape.last();
        if !stretches(dims, viewed) {
            return None;
        } else if is_row || b.is_single(addend) || shape.ends_with(viewed) {
            return stretches(dims, shape).then_some(addend);
        } else if shape[..shape.len() - 1] != *viewed {
            return None;
        }
        let column = TensorType::new(b.dtype(addend), dims.iter().cloned().chain([Dim::ONE]));
        let items = Item::split(&Item::on_axis(dims.len(), Item::NewAxis), &mut Values::new());
        Some(self.set_up(b, Op::Index(items), &[addend], column))
    }

    fn after_conv(&mut self, b: &mut Builder, op: BinaryOp, other: Value, is_left: bool) -> bool {
        let shape = b.dims(self.instr.outs[0]);
        if self.addend.is_some() || !stretches(b.dims(other), shape) {
            return false;
        }
        let filters =
            shape[1].constant().filter(|_| affine::is_per_channel(b.dims(other), shape.len()));
        if let (Some(filters @ ..=affine::MOST_CHANNELS), None) = (filters, self.bias) {
            let mut layer = self.layer.take().unwrap_or_else(|| Layer::identity(filters as usize));
            let is_folded = layer.then(b, self.instr.args[1], op, other, is_left);
            self.layer = Some(layer);
            if is_folded {
                return true;
            }
        }
        if op != BinaryOp::Add {
            return false;
        }
        let has_bias = self.bias.is_some() || self.layer.as_ref().is_some_and(Layer::has_bias);
        match filters
            .filter(|&filters| !has_bias && b.tensor(other).exact_len() == Some(filters as usize))
        {
            Some(filters) => {
                let (size, vector) =
                    (b.int(filters), TensorType::new(b.dtype(other), [Dim::Const(filters)]));
                self.bias = Some(self.set_up(b, Op::Reshape, &[other, size], vector));
            }
            None => self.addend = Some(other),
        }
        true
    }

    fn set_up(&mut self, b: &mut Builder, op: Op, args: &[Value], of: TensorType) -> Value {
        let out = b.local(Type::Tensor(of));
        self.setup.push(Instr::new(op, args, &[out], self.instr.site));
        out
    }

    fn finish(mut self, b: &mut Builder, instrs: &mut Vec<Instr>) {
        if let Some(layer) = self.layer.take() {
            let weights = self.instr.args[1];
            self.bias = self.bias.or_else(|| layer.bias(b, weights));
            self.instr.args[1] = layer.weights(b, weights, self.instr.site, instrs);
        }
        let Self { mut instr, scale, bias, addend, relu, .. } = self;
        let epilogue = Epilogue {
            prepared: false,
            scale: scale.is_some(),
            bias: bias.is_some(),
            addend: addend.is_some(),
            relu,
        };
        if epilogue != Epilogue::default() {
            instr.op = Op::Product(Box::new(instr.op), epilogue);
            instr.args.extend([scale, bias, addend].into_iter().flatten());
        }
        instrs.extend(self.setup.into_iter().chain([instr]).chain(self.view));
    }
}

/// Whether `instr` gives all the elements of its operand, in their order.
fn keeps_order(b: &Builder, instr: &Instr) -> bool {
    match &instr.op {
        Op::Reshape => true,
        Op::Index(items) => {
            let on_axes = items.iter().filter(|item| **item != crate::ir::Subscript::NewAxis);
            on_axes
                .zip(b.dims(instr.args[0]))
                .all(|(item, size)| item.is_whole() || (item.is_at() && size.is_one()))
        }
        _ => false,
    }
}
