//! Holding a gradient against finite differences.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::{Outputs, Program, Session};
use crate::diagnostic::{Diagnostic, Error};
use crate::driver::Interface;
use crate::driver::derivative::{self, Scope};
use crate::driver::inputs::bind_tensors;
use crate::kernels::{Array, DType};
use crate::net::Net;
use crate::tensor::{Tensor, convert, numbers};

/// Relative to each element. A large step leaves the tangent, and a small one drowns in rounding.
const STEPS: [f64; 7] = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7];

/// A line for each float tensor in `wrt`, or an error if some gradient disagrees.
pub(super) fn check(
    scope: &dyn Scope,
    net: &Net,
    entry: &str,
    wrt: &[&str],
    samples: &[(String, Tensor)],
) -> Result<String, Error> {
    let interface = Interface::new(net, &[])?;
    let chosen = derivative::chosen_ports(&interface, wrt)?;
    let bound = bind_tensors(&interface, samples.iter().map(|(name, it)| (&**name, it)))
        .map_err(|errors| interface.error(errors))?;
    let lacks = |at: usize| {
        (chosen.contains(&at) || !interface.port(at).optional)
            && bound.iter().all(|it| it.port != at)
    };
    if let Some(at) = (0..interface.signature.params.len()).find(|&at| lacks(at)) {
        let name = &interface.port(at).name;
        let error = Diagnostic::error(format!("the check needs a value for `{name}`"));
        return Err(error.help(format!("give one with `-i {name}=VALUE`")).into());
    }
    let ports = Vec::from_iter(bound.iter().map(|it| it.port));
    let wrapper =
        derivative::wrapper(scope, entry, &interface, &chosen, &ports, "float64(_value)")?;
    let mut session = Program::new(&wrapper).map_err(derivative::without_wrapper)?.session();
    let (mut inputs, mut varied) = (Vec::new(), Vec::new());
    for (bound, (name, sample)) in bound.iter().zip(samples) {
        if interface.is_global(bound.port) {
            session.set_global(name, sample.clone())?;
            continue;
        }
        let field = &bound.name[interface.port(bound.port).name.len()..];
        let sample = match interface.annotation(name) {
            Some(annotation) => converted(sample.held(), annotation.dtype)?,
            None => sample.clone(),
        };
        if chosen.contains(&bound.port) && sample.dtype().is_inexact() {
            varied.push((inputs.len(), name, format!("_d{}{field}", bound.port)));
        }
        inputs.push((format!("_{}{field}", bound.port), sample));
    }
    let mut probe = Probe { session, inputs };
    let here = probe.run().map_err(derivative::without_wrapper)?;
    let (mut lines, mut agree) = (Vec::new(), true);
    for (at, name, gradient) in varied {
        if probe.inputs[at].1.dtype().is_complex() {
            return Err(Error::message(format!("cannot check by `{name}`, which is complex")));
        }
        let gradient = floats(here.get(&gradient).expect("a gradient for each float"));
        let Slopes { derived, measured, error } = probe.closest(at, &here, &gradient)?;
        let is_double = probe.inputs[at].1.held().dtype() == DType::Float64;
        let agrees = error <= if is_double { 1e-4 } else { 1e-2 };
        let verdict = if agrees { "agrees" } else { "differs" };
        lines.push(format!(
            "`{name}` {verdict}: the gradient gives {derived:.3e}, and differences give {measured:.3e}"
        ));
        agree &= agrees;
    }
    if agree {
        return Ok(lines.iter().map(|line| format!("{line}\n")).collect());
    }
    let error = Diagnostic::error(format!("the gradient of `{entry}` is not its slope here"));
    let help = "look at its `adjoint` rules and `stop_gradient`s, or move away from a kink";
    Err(lines.iter().fold(error, Diagnostic::note).help(help).into())
}

/// Along one direction.
struct Slopes {
    derived: f64,
    measured: f64,
    /// Their difference, as a share of how far the function moved.
    error: f64,
}

struct Probe {
    session: Session,
    inputs: Vec<(String, Tensor)>,
}

impl Probe {
    /// Every run has the same draws.
    fn run(&mut self) -> Result<Outputs, Error> {
        self.session.set_seed(0);
        self.session.run(self.inputs.iter().map(|(name, it)| (&**name, it.view())))
    }

    /// The slopes by input `at`, for the step at which they are nearest.
    fn closest(&mut self, at: usize, here: &Outputs, gradient: &[f64]) -> Result<Slopes, Error> {
        let value = floats(&here[0])[0];
        let mut best = Slopes { derived: f64::NAN, measured: f64::NAN, error: f64::INFINITY };
        for step in STEPS {
            let ((below, from), (above, to)) = (self.moved(at, -step)?, self.moved(at, step)?);
            let terms = gradient.iter().zip(from.iter().zip(&to));
            let derived: f64 = terms.map(|(slope, (from, to))| slope * (to - from)).sum();
            let moved = (above - value).abs().max((below - value).abs()).max(derived.abs());
            // A function that stays put is flat only if the step was too large to round away.
            let is_flat = above == below && moved == 0.0 && derived == 0.0 && step == STEPS[0];
            let error = if is_flat { 0.0 } else { (above - below - derived).abs() / moved };
            if error < best.error {
                let [derived, measured] = [derived, above - below].map(|it| it / (2.0 * step));
                best = Slopes { derived, measured, error };
            }
        }
        Ok(best)
    }

    /// The function's value a `step` away in input `at`, or NaN if it fails there, and that point.
    fn moved(&mut self, at: usize, step: f64) -> Result<(f64, Vec<f64>), Error> {
        let (original, hasher) = (&self.inputs[at].1, BuildHasherDefault::<DefaultHasher>::new());
        let element = |(place, x): (usize, f64)| {
            let share = hasher.hash_one((at, place)) as i32 as f64 / f64::from(i32::MAX);
            x + step * (share + share.signum()) / 2.0 * if x == 0.0 { 1.0 } else { x.abs() }
        };
        let wide = Vec::from_iter(floats(original).into_iter().enumerate().map(element));
        let mut point =
            converted(Tensor::new(original.shape(), wide)?.held(), original.held().dtype())?;
        if let Some(is_long) = original.weakness() {
            point = point.weakened(is_long);
        }
        let elements = floats(&point);
        let original = std::mem::replace(&mut self.inputs[at].1, point);
        let value = self.run().map_or(f64::NAN, |outputs| floats(&outputs[0])[0]);
        self.inputs[at].1 = original;
        Ok((value, elements))
    }
}

fn converted(array: &Array, dtype: DType) -> Result<Tensor, Error> {
    Tensor::from_array(convert(array, dtype).map_err(Error::message)?).map_err(Error::message)
}

fn floats(tensor: &Tensor) -> Vec<f64> {
    numbers(tensor.held()).map(|number| number.to_f64()).collect()
}
