//! Which part of a variable an expression such as `m.h[0].w` names, as far as its text tells.

use super::expr::attribute;
use crate::syntax::tree::*;

/// One step from a value to something in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Field(Name),
    At(i64),
    /// One item, at a position that the text does not give.
    Item,
    /// Any number of items, at positions of their own: a slice, or the whole value.
    Region,
    /// The number of items, which `len` reads and `append` writes.
    Length,
    /// An attribute such as `shape`, which no write changes.
    Type,
}

impl Part {
    /// The step that `expr` takes, and the expression that it takes it from.
    pub fn of(tree: &Tree, expr: ExprId) -> Option<(Self, ExprId)> {
        Some(match &tree[expr].kind {
            ExprKind::Field(base, Ident { name, .. }) => match attribute(name) {
                Some("transpose") => (Self::Region, *base),
                Some(_) => (Self::Type, *base),
                None => (Self::Field(name.clone()), *base),
            },
            ExprKind::Subscript(base, items) => {
                let part = match &tree[*items.first()?].kind {
                    _ if items.len() > 1 => Self::Region,
                    ExprKind::Literal(Literal::Int(at @ 0..)) => Self::At(*at),
                    ExprKind::Literal(Literal::Str(name)) => Self::Field(name.clone()),
                    ExprKind::Literal(_) | ExprKind::Slice { .. } => Self::Region,
                    _ => Self::Item,
                };
                (part, *base)
            }
            _ => return None,
        })
    }

    /// The steps from the variable at the start of `place`.
    pub fn path(tree: &Tree, mut place: ExprId) -> Vec<Self> {
        let mut path = Vec::new();
        while let Some((part, base)) = Self::of(tree, place) {
            path.push(part);
            place = base;
        }
        path.reverse();
        path
    }
}

/// Whether a write at the path `written` can show at the path `read`.
pub(super) fn overlap(written: &[Part], read: &[Part]) -> bool {
    for (at, pair) in written.iter().zip(read).enumerate() {
        match pair {
            (_, Part::Type) => return false,
            (Part::Region, Part::Length) => return at + 1 == written.len(),
            (written, Part::Length) => return *written == Part::Length,
            (Part::Region | Part::Length, _) | (_, Part::Region) => return true,
            (Part::Field(a), Part::Field(b)) if a != b => return false,
            (Part::At(a), Part::At(b)) if a != b => return false,
            _ => {}
        }
    }
    true
}
