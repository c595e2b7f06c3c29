//! The calls that concern lists, which `library/list.c` answers.

use super::calls::Calls;
use super::errors::{LIST_INDEX, misfit};
use super::words::{Words, array};
use crate::ir::{ListOp, Op, Site};
use crate::kernels::{Cause, DType};
use crate::loops::c::{CType, Request, Term, suffix};
use crate::runtime::callee::{Action, Passed};

const ITEM_SHAPE: &str = "the list has an item of another shape than was expected";

pub(super) fn dtype_of(list: &Term) -> Option<DType> {
    if let CType::Object(_, dtype) = list.ty { dtype } else { None }
}

impl Calls<'_> {
    pub fn manage_list(&mut self, action: &Action, call: &Request, site: &Site) -> Vec<String> {
        let operand = |at: usize| &call.operands[at].expr;
        let made = match action {
            Action::NewList(kind) => {
                self.demand.is_unknown = true;
                self.rank = self.rank.max(kind.rank);
                // With one more size, so that a list of scalars has some.
                let sizes = kind.flat.iter().flat_map(|shape| shape.iter().chain(&[1]));
                let shape = array(&Vec::from_iter(sizes.map(usize::to_string)));
                format!("netc_new_list(context, {}, {shape})", kind.rank)
            }
            Action::CopyList => format!("netc_copy_list(context, {})", operand(0)),
            Action::UnshareList => format!("netc_unshare_list(context, {})", operand(0)),
            Action::AssignList => {
                format!("netc_assign_list(context, {}, {})", operand(0), operand(1))
            }
            Action::Grow => format!("netc_grow(context, {}, {})", operand(0), operand(1)),
            _ => {
                let is_negative = self.fail_if(&format!("({}) < 0", operand(1)), site, LIST_INDEX);
                let reach = format!("netc_reach(context, {}, {})", operand(0), operand(1));
                return vec![is_negative, self.or_out_of_memory(reach)];
            }
        };
        match &*call.results {
            [list] => vec![list.define(made), self.or_out_of_memory(&list.expr)],
            _ => vec![self.or_out_of_memory(made)],
        }
    }

    pub fn list(
        &mut self,
        op: &ListOp,
        operands: &[Passed],
        results: &[Passed],
        call: &mut Request,
        site: &Site,
    ) -> Vec<String> {
        let (mut words, mut lines) = (Words(call.operands), Vec::new());
        let dtype = dtype_of(&call.operands[0]).expect("it is a list");
        if dtype.is_complex()
            || dtype == DType::Float16 && matches!(op, ListOp::Add | ListOp::AddAt)
        {
            return self.refuse(site, &format!("this use of a list of {dtype}"));
        }
        let (list, t) = (&words.next().expr, suffix(dtype));
        let at = if op.has_position() { call.names.temporary("at") } else { String::new() };
        lines.extend(op.has_position().then(|| format!("int64_t {at} = {};", words.integer())));
        let tensor = op.has_item().then(|| words.tensor(operands[operands.len() - 1]));
        let (x, shape) = tensor.map(|it| (it.described(), array(&it.shape))).unwrap_or_default();
        let mut check =
            |fails: String, message: &str| lines.push(self.fail_if(&fails, site, message));
        match *op {
            ListOp::Pop => check(format!("{list}->length == 0"), &Cause::EmptyList.to_string()),
            ListOp::Get | ListOp::Set => {
                check(format!("!netc_find(&{at}, {list}->length)"), LIST_INDEX)
            }
            ListOp::Peek | ListOp::AddAt => {
                (*op == ListOp::AddAt).then(|| check(format!("{at} < 0"), LIST_INDEX));
                check(format!("!netc_suits({list}, {at}, {shape})"), ITEM_SHAPE);
            }
            ListOp::Add => check(format!("!netc_can_add({list}, {})", words.0[0].expr), ITEM_SHAPE),
            ListOp::Join { axis, stack } => {
                let free = if stack { -1 } else { axis as i64 };
                check(format!("!netc_can_join({list}, {free})"), misfit(&Op::Join { axis, stack }));
            }
            _ => {}
        }
        let item = if results.is_empty() { String::new() } else { call.names.temporary("item") };
        let work = match *op {
            ListOp::New { .. } => unreachable!("it is an action of its own"),
            ListOp::Len => return vec![call.results[0].define(format!("{list}->length"))],
            ListOp::Remove | ListOp::Clear => {
                let name = if *op == ListOp::Remove { "netc_remove" } else { "netc_clear" };
                return [lines, vec![format!("{name}(context, {list}, {at});")]].concat();
            }
            ListOp::Push => format!("insert_{t}(context, {list}, {list}->length, {x})"),
            ListOp::Insert => format!("insert_{t}(context, {list}, {at}, {x})"),
            ListOp::Set => format!("set_item_{t}(context, {list}, {at}, {x})"),
            ListOp::AddAt => format!("add_at_{t}(context, {list}, {at}, {x})"),
            ListOp::Add => format!("add_list_{t}(context, {list}, {})", words.0[0].expr),
            ListOp::Pop => format!("get_item_{t}(context, &{item}, {list}, {list}->length - 1)"),
            ListOp::Get => format!("get_item_{t}(context, &{item}, {list}, {at})"),
            ListOp::Peek => format!("peek_{t}(context, &{item}, {list}, {at}, {x})"),
            ListOp::Join { axis, stack } => {
                format!("join_{t}(context, &{item}, {list}, {axis}, {stack}, {x})")
            }
            ListOp::Sizes(axis) => format!("netc_sizes(context, &{item}, {list}, {axis})"),
        };
        lines.extend((!results.is_empty()).then(|| format!("netc_item {item};")));
        lines.push(self.or_out_of_memory(work));
        lines.extend(
            (*op == ListOp::Pop)
                .then(|| format!("netc_remove(context, {list}, {list}->length - 1);")),
        );
        lines.extend(results.iter().flat_map(|&passed| unpacked(&item, passed, call.results)));
        lines
    }
}

/// Declares the words of a result from a `netc_item`.
fn unpacked(item: &str, passed: Passed, words: &[Term]) -> Vec<String> {
    if let Passed::Single(dtype, _) = passed {
        let element = Term::new(
            format!("(({}){item}.data)[0]", CType::Constants(dtype)),
            CType::Number(dtype),
        );
        return vec![
            words[0].define(element.to(words[0].ty)),
            format!("netc_release(context, {item}.block);"),
        ];
    }
    let members = ["block".into(), "data".into()]
        .into_iter()
        .chain((0..).map(|axis| format!("shape[{axis}]")));
    words
        .iter()
        .zip(members)
        .map(|(word, member)| word.define(format!("{item}.{member}")))
        .collect()
}
