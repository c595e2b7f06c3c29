//! Each instruction in ONNX's operators.

use super::list::{Column, List};
use super::survey::{Form, is_absent};
use super::{Held, Writer};
use crate::ir::rule::OnnxCall;
use crate::ir::{Instr, ListOp, Op};
use crate::kernels::DType;
use crate::onnx::graph::Wire;
use crate::onnx::subscript::{Item, index};

impl<'g> Writer<'_, 'g> {
    pub(super) fn instr(&mut self, instr: &Instr) -> Vec<Held<'g>> {
        let (g, b) = (self.g, self.b);
        match &instr.op {
            Op::If => self.branch(instr),
            Op::Loop => self.repeat(instr),
            Op::List(op) => self.list(op, instr),
            Op::Check(text) => {
                g.check(self.wire(instr.args[0]).reshape(&[]), &text.pieces.join("_"));
                Vec::new()
            }
            Op::Fail(diagnostic) => {
                g.check(g.bool(false), &diagnostic.message);
                Vec::new()
            }
            // A runtime would refuse the whole model, although this may never run.
            op if instr.can_fail && b.proof(op, &instr.args).is_none() => {
                g.check(
                    g.bool(false),
                    &format!("the operands do not suit `{}`", b.site(instr.site).operator),
                );
                let of = b.tensor(instr.outs[0]);
                let sizes = of.dims.iter().map(|dim| g.int(dim.constant().unwrap_or(1)));
                vec![Held::Tensor(g.zeros(of.dtype, &Vec::from_iter(sizes)))]
            }
            // The survey has shown that no earlier trip wrote there.
            Op::Index(items) if let Some(&x) = self.originals.get(&instr.args[0]) => {
                vec![Held::Tensor(index(x, &Item::unite(items, &self.wires(&instr.args[1..]))))]
            }
            _ => vec![match instr.args.first().map(|&first| self.held(first)) {
                Some(Held::List(journal)) => {
                    Held::List(journal.push(&self.wires(&instr.args[1..])))
                }
                _ => Held::Tensor(self.primitive(instr)),
            }],
        }
    }

    fn primitive(&mut self, instr: &Instr) -> Wire<'g> {
        self.draws += u32::from(instr.op.draws());
        let args = &self.wires(&instr.args);
        let call = OnnxCall { b: self.b, instr, args, g: self.g, draws: self.draws };
        let wire = instr.op.as_primitive(|primitive| primitive.to_onnx().map(|rule| rule(&call)));
        wire.flatten().expect("it has passed screening")
    }

    fn list(&mut self, op: &ListOp, instr: &Instr) -> Vec<Held<'g>> {
        let (g, args) = (self.g, &instr.args);
        if let ListOp::New { dtype, known } = op {
            let family = self.survey.family(instr.outs[0]);
            let items = match family.form {
                Form::Stacked(shape) => Column::empty(g, *dtype, &self.sizes(shape)),
                Form::Flat => return vec![Held::List(List::flat(g, *dtype, known.len()))],
                Form::Sequence => Column::empty_sequence(g, *dtype, known.len()),
            };
            let positions = family.is_sparse.then(|| Column::empty(g, DType::Int64, &[]));
            return vec![Held::List(List::new([items].into_iter().chain(positions).collect()))];
        }
        let list = match (self.held(args[0]), op) {
            (Held::Table(table), ListOp::Peek) => {
                return vec![Held::Tensor(table.peek(self.wire(args[1])))];
            }
            (Held::Table(table), _) => return vec![Held::Table(table.clear(self.wire(args[1])))],
            (held, _) => held.list(),
        };
        if *op == ListOp::Add {
            return vec![Held::List(list.extend(&self.held(args[1]).list()))];
        }
        let is_flat = self.survey.family(args[0]).form == Form::Flat;
        let (items, args) = (list.items(), self.wires(&args[1..]));
        let inside = |at: Wire<'g>, message| {
            if instr.can_fail {
                g.check(at.ge(0) & at.lt(items.len()), message);
            }
            at
        };
        let position = || {
            let at = args[0] + items.len() * args[0].lt(0).cast(DType::Int64);
            inside(at, "an index is out of range for its list")
        };
        vec![match op {
            ListOp::Push if is_flat => Held::List(list.push_flat(args[0])),
            ListOp::Push => Held::List(list.push(&[args[0], list.len()])),
            ListOp::Pop => {
                let last = items.get(inside(items.len() - 1, "cannot pop from an empty list"));
                let (rest, last) = match is_flat {
                    true => list.pop_flat(last, self.b.rank(instr.outs[1])),
                    false => (list.map(|_, column| column.shortened(g.int(1))), last),
                };
                return vec![Held::List(rest), Held::Tensor(last)];
            }
            ListOp::Get => Held::Tensor(items.get(position())),
            ListOp::Set => {
                Held::List(list.map(
                    |at, column| if at == 0 { items.set(position(), args[1]) } else { column },
                ))
            }
            ListOp::Insert => {
                Held::List(list.insert(args[0], args[1], is_absent(self.b, instr.args[2])))
            }
            ListOp::Remove => Held::List(list.remove(args[0])),
            ListOp::Len => Held::Tensor(list.len()),
            ListOp::Join { axis, stack } if is_flat => {
                Held::Tensor(list.join_flat(*axis, *stack, args[0]))
            }
            ListOp::Join { axis, stack } => Held::Tensor(items.join(*axis, *stack, args[0])),
            ListOp::Sizes(axis) => Held::Tensor(items.sizes(*axis)),
            ListOp::Peek => Held::Tensor(list.peek(args[0], args[1])),
            ListOp::Clear => Held::List(list.clear(args[0])),
            ListOp::AddAt => Held::List(list.push(&[args[1], args[0]])),
            ListOp::New { .. } | ListOp::Add => unreachable!("these are done above"),
        }]
    }
}
