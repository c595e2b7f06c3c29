//! Finds the reads that are likely to want what the last trip wrote, as `d[i, j - 1]` does.
//!
//! Native code remembers that address and value, and so need not wait for memory. It compares the
//! addresses, so a wrong guess here costs only time.

use rustc_hash::FxHashMap;

use crate::kernels::BinaryOp;
use crate::runtime::plan::{Loop, Plan, Scalar, Step, Tensor};

/// A scalar, its factor, and a constant.
type Linear = (Scalar, i64, i64);

/// Such reads among the steps of an innermost loop. Each one's array has only one write there.
pub(super) fn reads(plan: &Plan, looped: &Loop) -> Vec<usize> {
    let steps = looped.head as usize..looped.exit as usize;
    // What each trip adds to a counter.
    let mut paces = FxHashMap::from_iter([(looped.trip, 1)]);
    let body = &plan.steps[steps.clone()];
    let mut forms = FxHashMap::<Scalar, Linear>::default();
    let mut only_write = FxHashMap::<Tensor, Option<&[Scalar]>>::default();
    let constant = |scalar: Scalar| plan.scalars[scalar as usize].constant.map(|bits| bits as i64);
    let form =
        |forms: &FxHashMap<_, _>, scalar| forms.get(&scalar).copied().unwrap_or((scalar, 1, 0));
    for step in body {
        match *step {
            Step::Move { to, from }
                if let (root, 1, pace) = form(&forms, from)
                    && root == to =>
            {
                _ = paces.insert(to, pace)
            }
            Step::Cast { to, a, .. } => _ = forms.insert(to, form(&forms, a)),
            Step::Binary { op, to, a, b, .. } => {
                let ((root, factor, offset), times, plus) = match (op, constant(a), constant(b)) {
                    (BinaryOp::Add, Some(n), _) => (form(&forms, b), 1, n),
                    (BinaryOp::Add, _, Some(n)) => (form(&forms, a), 1, n),
                    (BinaryOp::Sub, Some(n), _) => (form(&forms, b), -1, n),
                    (BinaryOp::Sub, _, Some(n)) => (form(&forms, a), 1, n.wrapping_neg()),
                    (BinaryOp::Mul, Some(n), _) => (form(&forms, b), n, 0),
                    (BinaryOp::Mul, _, Some(n)) => (form(&forms, a), n, 0),
                    _ => continue,
                };
                forms.insert(
                    to,
                    (
                        root,
                        factor.wrapping_mul(times),
                        offset.wrapping_mul(times).wrapping_add(plus),
                    ),
                );
            }
            Step::Set { array, ref index, .. } => {
                only_write.entry(array).and_modify(|only| *only = None).or_insert(Some(index));
            }
            _ => {}
        }
    }
    let trails = |read: &[Scalar], written: &[Scalar]| {
        let pairs = read
            .iter()
            .zip(written)
            .map(|(&read, &written)| [read, written].map(|it| form(&forms, it)));
        match pairs.filter(|[read, written]| read != written).collect::<Vec<_>>()[..] {
            [[(root, factor, offset), written]] => paces.get(&root).is_some_and(|&pace| {
                written == (root, factor, offset.wrapping_add(factor.wrapping_mul(pace)))
            }),
            _ => false,
        }
    };
    let is_recent = |&at: &usize| match &plan.steps[at] {
        Step::Get { array, index, .. } => {
            only_write.get(array).copied().flatten().is_some_and(|it| trails(index, it))
        }
        _ => false,
    };
    steps.filter(is_recent).collect()
}
