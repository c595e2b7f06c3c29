//! Matching shapes against annotations.

use indexmap::IndexMap;

use crate::ir::{Builder, Built, Dim, Problem};
use crate::kernels::BinaryOp;
use crate::net::signature::{Annotation, Axis, Size, SizeOp};
use crate::ops::Call;
use crate::ops::value::{Num, NumType, Val};

/// How often the equations are gone through. Only a name that a later one settles needs another time.
const MAX_SWEEPS: usize = 100;

/// The named dimensions of one signature.
#[derive(Default)]
pub(crate) struct Dimensions(pub IndexMap<String, Dim>);

impl Dimensions {
    /// For each of `rank` axes, the size that `annotation` states. `None` if the rank does not fit.
    pub fn align(annotation: &Annotation, rank: usize) -> Option<Vec<Option<&Size>>> {
        let has_rest = annotation.axes.contains(&Axis::Rest);
        let spare = rank
            .checked_sub(annotation.axes.len() - usize::from(has_rest))
            .filter(|&spare| has_rest || spare == 0)?;
        let sizes = annotation.axes.iter().flat_map(|axis| match axis {
            Axis::Rest => vec![None; spare],
            Axis::Any => vec![None],
            Axis::Size(size) => vec![Some(size)],
        });
        Some(sizes.collect())
    }

    /// Binds the names that `equations` settle: those that stand alone, then those in sums and
    /// multiples. Whether the equations hold is not checked.
    pub fn solve(&mut self, equations: &[(&Size, Dim)]) {
        for (size, dim) in equations.iter().filter(|(size, _)| matches!(size, Size::Name(_))) {
            self.invert(size, dim);
        }
        for _ in 0..MAX_SWEEPS {
            if equations.iter().filter(|(size, dim)| self.invert(size, dim)).count() == 0 {
                break;
            }
        }
    }

    fn invert(&mut self, size: &Size, dim: &Dim) -> bool {
        match size {
            Size::Name(name) if !self.0.contains_key(name) => {
                self.0.insert(name.clone(), dim.clone()).is_none()
            }
            Size::Binary(op, left, right) => {
                match (op, self.evaluate(left), self.evaluate(right)) {
                    (SizeOp::Add, None, Some(known)) => self.invert(left, &dim.minus(&known)),
                    (SizeOp::Add, Some(known), None) => self.invert(right, &dim.minus(&known)),
                    (SizeOp::Sub, None, Some(known)) => self.invert(left, &dim.plus(&known)),
                    (SizeOp::Sub, Some(known), None) => self.invert(right, &known.minus(dim)),
                    (SizeOp::Mul, None, Some(known)) => {
                        quotient(dim, &known).is_some_and(|dim| self.invert(left, &dim))
                    }
                    (SizeOp::Mul, Some(known), None) => {
                        quotient(dim, &known).is_some_and(|dim| self.invert(right, &dim))
                    }
                    _ => false,
                }
            }
            _ => false,
        }
    }

    /// `None` if a name in `size` is not bound.
    pub fn evaluate(&self, size: &Size) -> Option<Dim> {
        Some(match size {
            Size::Const(n) => Dim::Const(*n),
            Size::Name(name) => self.0.get(name)?.clone(),
            Size::Binary(op, left, right) => {
                let (left, right) = (self.evaluate(left)?, self.evaluate(right)?);
                match op {
                    SizeOp::Add => left.plus(&right),
                    SizeOp::Sub => left.minus(&right),
                    SizeOp::Mul => left.times(&right),
                    SizeOp::FloorDiv => quotient(&left, &right).unwrap_or(Dim::Unknown),
                }
            }
        })
    }

    /// ", where N is 3 and D is 4" for the names in `annotation`, or nothing.
    pub fn explain(&self, b: &Builder, annotation: &Annotation) -> String {
        let sizes = annotation
            .axes
            .iter()
            .filter_map(|axis| if let Axis::Size(size) = axis { Some(size) } else { None });
        let names: indexmap::IndexSet<_> = sizes.flat_map(Size::names).collect();
        let binding = |name: &&str| {
            self.0
                .get(*name)
                .map(|dim| format!("{name} is {:?}", b.show_dim(dim)))
                .filter(|text| *text != format!("{name} is {name}"))
        };
        let bindings: Vec<_> = names.iter().filter_map(binding).collect();
        if bindings.is_empty() {
            String::new()
        } else {
            format!(", where {}", bindings.join(" and "))
        }
    }
}

fn quotient(dim: &Dim, divisor: &Dim) -> Option<Dim> {
    match divisor {
        Dim::Const(n) => (*n > 0).then(|| dim.floor_div(*n)),
        _ => dim.exact_quotient(divisor),
    }
}

pub(super) fn expect(b: &mut Builder, call: &Call) -> Built<Val> {
    let [names, types, known, binds] =
        ["names", "types", "known", "binds"].map(|name| call.strings(name));
    let (names, known, binds) = (names?, known?, binds?);
    let types = types?;
    let annotations = types
        .iter()
        .map(|text| text.parse().map_err(Problem::misuse))
        .collect::<Built<Vec<Annotation>>>()?;
    if annotations.len() != names.len()
        || call.inputs.len() != names.len() + known.len()
        || call.def.output.len() != names.len() + binds.len()
    {
        return Err(Problem::misuse(
            "the arguments of `Expect` do not match its inputs and outputs",
        ));
    }
    let mut dimensions = Dimensions::default();
    for (at, name) in known.iter().enumerate() {
        let size = call.arg(names.len() + at);
        let dim = if size.val.is_opaque() {
            Dim::Unknown
        } else {
            size.count(b).map(|size| b.dim_of(size))?
        };
        dimensions.0.insert((*name).into(), dim);
    }
    let mut outputs = call.inputs[..names.len()].to_vec();
    let wanted = types.iter().flat_map(|text| NumType::from_name(text.split('[').next()?.trim()));
    fit(b, &mut outputs, &names, &annotations, &Vec::from_iter(wanted), &mut dimensions)?;
    let opaque = crate::ops::opaque(call.inputs.iter());
    for name in binds {
        outputs.push(match (dimensions.0.get(name).filter(|dim| **dim != Dim::Unknown), &opaque) {
            (Some(dim), _) => Val::weak(b.materialize(dim)?),
            (None, Some(opaque)) => opaque.clone(),
            (None, None) => Val::Conflict("a dimension that the annotations do not settle".into()),
        });
    }
    Ok(Val::tuple(outputs))
}

/// Makes each of `vals` a tensor of its type and its annotation's shape, and binds the dimensions that
/// they settle. A weak type takes either width.
pub(super) fn fit(
    b: &mut Builder,
    vals: &mut [Val],
    names: &[&str],
    annotations: &[Annotation],
    types: &[NumType],
    dimensions: &mut Dimensions,
) -> Built<()> {
    let mut axes = Vec::new();
    for (((val, name), annotation), &wanted) in
        vals.iter_mut().zip(names).zip(annotations).zip(types)
    {
        if val.extent().opaque > 0 || matches!(val, Val::None | Val::Boxed(_)) {
            continue;
        }
        let described = val.describe(b);
        let spelled = annotation.to_string().replacen(annotation.dtype.name(), wanted.name(), 1);
        let refuse =
            || Problem::mistyped(format!("`{name}` is annotated {spelled}, but is {described}"));
        let number = val.number(b)?.ok_or_else(refuse)?;
        let given = number.of(b);
        let number = match (given.is_weak(), wanted.is_weak()) {
            (_, true) if given.kind() == wanted.kind() => number,
            (_, true) if given.kind() < wanted.kind() => number.converted(b, wanted)?,
            (true, _) if given.kind() <= wanted.kind() => number.rounded(b, wanted.dtype)?.into(),
            _ if given == wanted => number,
            _ => return Err(refuse().help(format!("convert it with `{}(...)`", wanted.name()))),
        };
        let tensor = number.value;
        let sizes = Dimensions::align(annotation, b.rank(tensor)).ok_or_else(refuse)?;
        axes.extend(
            sizes
                .into_iter()
                .enumerate()
                .filter_map(|(axis, size)| Some((*name, annotation, tensor, axis, size?))),
        );
        *val = number.into_val(b);
    }
    let equations: Vec<_> = axes
        .iter()
        .map(|&(_, _, tensor, axis, size)| (size, b.dims(tensor)[axis].clone()))
        .collect();
    dimensions.solve(&equations);
    for (name, annotation, tensor, axis, size) in axes {
        let Some(wanted) = dimensions.evaluate(size).filter(|dim| *dim != Dim::Unknown) else {
            continue;
        };
        if b.differ(&wanted, &b.dims(tensor)[axis]) {
            let (given, bindings) =
                (Num::from(tensor).describe(b), dimensions.explain(b, annotation));
            return Err(Problem::mistyped(format!(
                "`{name}` is annotated {annotation}{bindings}, but is {given}"
            )));
        }
        let (wanted, given) = (b.materialize(&wanted)?, b.size(tensor, axis)?);
        let same = b.binary(BinaryOp::Eq, given, wanted)?;
        b.check(
            same,
            &format!(
                "`{name}` is annotated {annotation}, but its axis {axis} has size {{}} and not {{}}"
            ),
            &[given, wanted],
        )?;
    }
    Ok(())
}
