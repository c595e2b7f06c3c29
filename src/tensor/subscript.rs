//! The items of NumPy's subscripts, over any kind of operand.

/// One item of a subscript. Axes past the last item are taken whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subscript<V> {
    At(V),
    Slice {
        start: Option<V>,
        stop: Option<V>,
        step: Option<V>,
    },
    NewAxis,
    /// An integer tensor.
    Take(V),
}

impl<V: Copy> Subscript<V> {
    pub const ALL: Self = Self::Slice { start: None, stop: None, step: None };

    pub fn map<W>(self, mut change: impl FnMut(V) -> W) -> Subscript<W> {
        match self {
            Self::At(at) => Subscript::At(change(at)),
            Self::Slice { start, stop, step } => Subscript::Slice {
                start: start.map(&mut change),
                stop: stop.map(&mut change),
                step: step.map(&mut change),
            },
            Self::NewAxis => Subscript::NewAxis,
            Self::Take(indices) => Subscript::Take(change(indices)),
        }
    }

    /// `items` with `operands` in their places.
    pub fn unite(items: &[Subscript<()>], operands: &[V]) -> Vec<Self> {
        let mut operands = operands.iter();
        items.iter().map(|item| item.map(|()| *operands.next().expect("an operand"))).collect()
    }

    pub fn is_at(&self) -> bool {
        matches!(self, Self::At(_))
    }

    pub fn is_take(&self) -> bool {
        matches!(self, Self::Take(_))
    }

    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Slice { start: None, stop: None, step: None })
    }
}
