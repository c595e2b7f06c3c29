//! The operations that solve the shape of a factory from its use.

use super::arg::Kind;
use super::site::Site;
use super::{Arg, Size, Traced, Tracer, keyword};
use crate::diagnostic::{Diagnostic, Error};
use crate::ops::{einsum_axis, einsum_terms};

impl Tracer {
    #[track_caller]
    pub(super) fn elementwise<'t>(
        &'t self,
        name: &str,
        operands: Vec<Arg<'t>>,
    ) -> Result<Traced<'t>, Error> {
        let site = self.site(name);
        site.apply(name, site.solve_alike(operands)?)
    }
}

impl<'t> Site<'t> {
    pub fn unsolved(self) -> Error {
        let error = Diagnostic::error("this use does not settle the shape of a factory");
        self.report(error.help("`einsum` solves the shape of any operand"))
    }

    /// Gives each factory the shape that the other operands broadcast to.
    fn solve_alike(self, operands: Vec<Arg<'t>>) -> Result<Vec<Arg<'t>>, Error> {
        if !operands.iter().any(Arg::is_factory) {
            return Ok(operands);
        }
        let (operands, tensors) = self.with_tensors(operands)?;
        let mut tensors = tensors.into_iter().flatten();
        let first = tensors.next().ok_or_else(|| self.unsolved())?;
        // Nothing reads these comparisons, unless for a size that only they have.
        let widest =
            tensors.try_fold(first, |a, b| self.apply("equal", vec![a.into(), b.into()]))?;
        operands.into_iter().map(|operand| make(operand, || Ok(widest.shape()))).collect()
    }

    /// `operands` with each tensor recorded, and those tensors.
    fn with_tensors(
        self,
        operands: Vec<Arg<'t>>,
    ) -> Result<(Vec<Arg<'t>>, Vec<Option<Traced<'t>>>), Error> {
        let record = |operand: Arg<'t>| match operand.is_factory() {
            true => Ok((operand, None)),
            false => self.tensor(operand).map(|x| (x.into(), Some(x))),
        };
        operands.into_iter().map(record).collect()
    }

    pub fn stack(self, tensors: Arg<'t>, axis: i64) -> Result<Traced<'t>, Error> {
        let tensors = match tensors.0 {
            Kind::List(items) | Kind::Tuple(items) => self.solve_alike(items)?.into(),
            _ => tensors,
        };
        self.apply("stack", vec![tensors, keyword("axis", axis)])
    }

    pub fn update(
        self,
        kind: &str,
        x: Traced<'t>,
        subscript: Arg<'t>,
        value: Arg<'t>,
    ) -> Result<Traced<'t>, Error> {
        let mut draft = self.draft();
        let (x, items) = (self.blob(x)?, draft.operands(subscript.into_arguments())?);
        let value = make(value, || {
            let mut read = self.draft();
            read.ops.clone_from(&draft.ops);
            let inputs = [std::slice::from_ref(&x), &items].concat();
            Ok(read.record_result("Index", inputs)?.shape())
        })?;
        let inputs = [vec![x, draft.operand(value)?], items].concat();
        draft.record_result(kind, inputs)
    }

    pub fn einsum(self, equation: &str, arguments: Vec<Arg<'t>>) -> Result<Traced<'t>, Error> {
        let (mut operands, mut sizes) = (Vec::new(), Vec::new());
        for argument in arguments {
            match argument.0 {
                Kind::Keyword(name, size) => sizes.push((name, self.size(*size)?)),
                _ => operands.push(argument),
            }
        }
        let (terms, (operands, tensors)) = (einsum_terms(equation), self.with_tensors(operands)?);
        let size_of = |&letter: &char| {
            let in_tensor = |(term, x): (&Vec<char>, &Option<Traced<'t>>)| {
                let (shape, axis) = ((*x)?.shape(), einsum_axis(term, letter)?);
                shape.get(if axis < 0 { axis + shape.len() as i64 } else { axis } as usize).copied()
            };
            let given = sizes.iter().filter(|(name, _)| name.chars().eq([letter])).map(|it| it.1);
            // A size of 1 stretches to any other.
            let found = given.chain(terms.iter().zip(&tensors).filter_map(in_tensor));
            found.min_by_key(|size: &Size| *size == 1).ok_or_else(|| self.no_size(letter))
        };
        let mut arguments = vec![equation.into()];
        for (at, operand) in operands.into_iter().enumerate() {
            let missing = || self.error("the equation has no term for a factory");
            let shape = || terms.get(at).ok_or_else(missing)?.iter().map(size_of).collect();
            arguments.push(make(operand, shape)?);
        }
        arguments.extend(sizes.iter().map(|(name, size)| keyword(name, *size)));
        self.apply("einsum", arguments)
    }

    fn no_size(self, letter: char) -> Error {
        if letter == '.' {
            return self.error("the shape of a factory cannot be solved, since its term has `...`");
        }
        let error = Diagnostic::error(format!("no operand gives the size of `{letter}`"));
        self.report(error.help(format!("give it as `keyword(\"{letter}\", 64)`")))
    }
}

/// `operand`, or its tensor if it is a factory.
fn make<'t>(
    operand: Arg<'t>,
    shape: impl FnOnce() -> Result<Vec<Size<'t>>, Error>,
) -> Result<Arg<'t>, Error> {
    match operand.0 {
        Kind::Factory(make) => make(shape()?).map(Arg::from),
        _ => Ok(operand),
    }
}
