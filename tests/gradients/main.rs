//! Derivatives against finite differences, and `vmap` against a loop.

mod programs;
mod samples;
mod source;

use netc::{CompilationUnit, Outputs, Program, Session, Tensor};

/// The elements of `z`, from which every function under test takes its operands.
const SIZE: usize = 64;
const STEP: f64 = 1e-6;

/// Wraps statements that leave a tensor in `y`.
fn source(statements: &str) -> String {
    let body = statements.replace('\n', "\n    ");
    format!(
        "
def f(z):
    s, v, w = z[0], z[1:4], z[4:7]
    a, b, m = reshape(z[7:13], [2, 3]), reshape(z[13:19], [2, 3]), reshape(z[19:28], [3, 3])
    t, image = reshape(z[28:52], [2, 3, 4]), reshape(z[:64], [2, 2, 4, 4])
    p, at, k = 0.5 + b * b, argsort(w)[[2, 0, 2]], argmax(v)
    {body}
    return y

def loss(z):
    y = flatten(f(z))
    return sum(sin(y + arange(len(y))))

def slope(z, d):
    return grad(loss)(z) @ d

def derivatives(z, d):
    first, second = value_and_grad(slope)(z, d)
    return loss(z), first, second @ d

def modes(z, d):
    return jacfwd(loss)(z), grad(loss)(z)

def nested_modes(z, d):
    first, second = value_and_grad(slope)(z, d)
    along = lambda z: jvp(loss)(z, d)
    return (
        along(z), first, jvp(grad(loss))(z, d), second, grad(along)(z), second,
        jvp(along)(z, d), second @ d, jacfwd(loss)(z), grad(checkpoint(loss))(z),
    )

def total(zs):
    return sum(vmap(loss)(zs))

def batches(zs):
    values, slopes = stack([f(z) for z in zs]), stack([grad(loss)(z) for z in zs])
    return vmap(f)(zs), values, vmap(grad(loss))(zs), slopes, grad(total)(zs), slopes
"
    )
}

fn session(source: &str, entry: &str) -> Result<Session, netc::Error> {
    let mut unit = CompilationUnit::new();
    unit.define("test.def", source)?;
    Ok(Program::new(&unit.create_net(entry)?)?.session())
}

fn draw(rng: &mut fastrand::Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

fn agree(found: f64, wanted: f64, tolerance: f64) -> bool {
    (found - wanted).abs() <= tolerance * (1.0 + wanted.abs())
}

type Verdict = Result<(), Box<dyn std::error::Error>>;

/// Holds the first and second derivatives along a random direction against central differences.
fn check_derivatives(statements: &str, seed: u64) -> Verdict {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (z, direction) = (draw(&mut rng, SIZE), draw(&mut rng, SIZE));
    let mut session = session(&source(statements), "derivatives")?;
    let mut at = |step: f64| {
        let z: Vec<_> = z.iter().zip(&direction).map(|(z, d)| z + step * d).collect();
        let (z, d) = (Tensor::from(z), Tensor::from(direction.clone()));
        let outputs = session.run([("z", z.view()), ("d", d.view())])?;
        Ok::<_, netc::Error>([0, 1, 2].map(|order| outputs[order].item::<f64>().unwrap()))
    };
    let (below, here, above) = (at(-STEP)?, at(0.0)?, at(STEP)?);
    for order in [1, 2] {
        let wanted = (above[order - 1] - below[order - 1]) / (2.0 * STEP);
        if !agree(here[order], wanted, 1e-5) {
            return Err(format!("derivative {order} is {}, not {wanted}", here[order]).into());
        }
    }
    Ok(())
}

/// Holds forward mode against reverse mode, as one of the entries of `source` does.
fn check_modes(statements: &str, seed: u64, entry: &str) -> Verdict {
    let mut rng = fastrand::Rng::with_seed(seed);
    let [z, d] = [(); 2].map(|()| Tensor::from(draw(&mut rng, SIZE)));
    same_in_pairs(&session(&source(statements), entry)?.run([("z", z.view()), ("d", d.view())])?)
}

/// Holds `vmap`, alone and on either side of `grad`, against a loop.
fn check_batches(statements: &str, seed: u64) -> Verdict {
    let zs = Tensor::new(&[5, SIZE], draw(&mut fastrand::Rng::with_seed(seed), 5 * SIZE))?;
    same_in_pairs(&session(&source(statements), "batches")?.run([("zs", zs.view())])?)
}

/// Each result of an even position must equal the next.
fn same_in_pairs(outputs: &Outputs) -> Verdict {
    for at in (0..outputs.len()).step_by(2) {
        let (found, wanted) = (&outputs[at], &outputs[at + 1]);
        let pairs = found.as_slice().unwrap().iter().zip(wanted.as_slice().unwrap());
        if found.shape() != wanted.shape() || !pairs.into_iter().all(|(&x, &y)| agree(x, y, 1e-9)) {
            return Err(format!("result {at} is {found:?}, not {wanted:?}").into());
        }
    }
    Ok(())
}

fn check_all(cases: impl IntoIterator<Item = String>, check: fn(&str, u64) -> Verdict) {
    let failure =
        |(case, seed): (String, u64)| check(&case, seed).err().map(|why| format!("{case}\n{why}"));
    let failures: Vec<_> = cases.into_iter().zip(0..).filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

fn random_programs() -> impl Iterator<Item = String> {
    let count = std::env::var("NETC_TEST_PROGRAMS").map_or(24, |count| count.parse().unwrap());
    (0..count).map(programs::random)
}

#[test]
fn each_operator_has_a_sample_or_a_reason() {
    let excused =
        samples::WITHOUT_DERIVATIVE.iter().flat_map(|(_, names)| names.split_whitespace());
    let excused: Vec<_> = excused.collect();
    let samples: Vec<_> = samples::all().collect();
    let is_sampled = |name: &str| {
        let calls = |sample: &String| {
            sample
                .match_indices(&format!("{name}("))
                .any(|(at, _)| !sample[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_'))
        };
        samples.iter().any(calls)
    };
    let names = netc::operators().into_iter().map(|operator| operator.name);
    let missing: Vec<_> =
        names.filter(|name| !excused.contains(name) && !is_sampled(name)).collect();
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn each_rule_matches_finite_differences() {
    check_all(samples::all(), check_derivatives);
}

#[test]
fn each_rule_gives_the_same_in_forward_mode() {
    check_all(samples::all(), |case, seed| check_modes(case, seed, "modes"));
}

#[test]
fn each_batching_rule_matches_a_loop() {
    check_all(samples::all(), check_batches);
}

/// Deep values share their tapes, here also from trip to trip and between two types.
#[test]
fn a_long_chain_of_branches_differentiates_and_batches() {
    let arm = |at: usize| {
        let head = if at == 0 { "if" } else { "elif" };
        format!(
            "\n {head} sin(s) * {at} > 35 - i:\n  s, v = tanh(s * w[0]) + 2, sin(exp(v / {at}.5) * cos(s))"
        )
    };
    let program = format!(
        "s = 1.5 + s / 9\nfor i in range(3):{}\ny = v * s",
        String::from_iter((0..42).map(arm))
    );
    check_all([program.clone()], check_derivatives);
    check_all([program], check_batches);
}

#[test]
fn random_programs_match_finite_differences() {
    check_all(random_programs(), check_derivatives);
}

#[test]
fn random_programs_give_the_same_in_forward_mode() {
    check_all(random_programs().step_by(2), |case, seed| check_modes(case, seed, "nested_modes"));
}

/// A loop adds the gradient of what it reads straight to the tensor behind the views.
#[test]
fn reads_through_views_match_forward_mode() {
    let program = |read| {
        format!(
            "y, q = s, z[:60].reshape(3, 4, 5) * s\nfor i in range(-1, 2):\n y += sum(sin(y + cumsum(flatten({read}))))/9"
        )
    };
    check_all(samples::VIEWS.iter().map(program), |case, seed| check_modes(case, seed, "modes"));
}

#[test]
fn random_programs_batch_as_a_loop_does() {
    check_all(random_programs(), check_batches);
}

#[test]
fn edge_cases_have_exact_values() {
    let check = |case: &str, _| {
        let (found, wanted) = case.split_once(" is ").unwrap();
        let source = format!(
            "{}\ndef main(x):\n    return float64({found}), array({wanted}, float64)",
            samples::HELPERS
        );
        let x = Tensor::from(vec![0.0, 2.0, -1.0]);
        same_in_pairs(&session(&source, "main")?.run([("x", x.view())])?)
    };
    check_all(samples::EXACT.iter().map(|case| case.to_string()), check);
}

#[test]
fn small_slopes_keep_their_digits() {
    for &(function, x, wanted) in samples::TAILS {
        let source = format!("def main(x):\n    return grad(lambda x: {function})(x)");
        let mut session = session(&source, "main").unwrap();
        let outputs = session.run([("x", Tensor::from(x).view())]).unwrap();
        let found = f64::from(outputs[0].item::<f32>().unwrap());
        assert!((found - wanted).abs() <= 1e-5 * wanted.abs(), "{function} at {x}: {found}");
    }
}

#[test]
fn misuse_is_an_error() {
    for (call, words) in samples::ERRORS {
        let source = format!("{}\ndef main(x: float64[3]):\n    return {call}", samples::HELPERS);
        let error = session(&source, "main").err().unwrap_or_else(|| panic!("{call} compiles"));
        assert!(error.to_string().contains(words), "{call}: {error}");
    }
}

/// With a gradient for the whole view on each trip, this would move a terabyte.
#[test]
fn a_read_through_views_costs_what_it_reads() {
    let source = "
def f(x):
    s = 0.0
    for t in range(x.shape[1] - 1):
        s = sin(s + x[1][t] + sum(x.T[t]) + sum(x.reshape(-1, 2)[t]) + x[:, 1:].T[t, 0])
    return s

def main(x):
    return grad(f)(x)
";
    let x = Tensor::new(&[2, 100_000], vec![0.25; 200_000]).unwrap();
    let mut session = session(source, "main").unwrap();
    session.set_timeout(Some(std::time::Duration::from_secs(30)));
    assert_eq!(session.run([("x", x.view())]).unwrap()[0].shape(), x.shape());
}

/// A tape that kept a whole buffer for each trip would need gigabytes.
#[test]
fn loops_over_subscripts_need_linear_memory() {
    let source = "
def f(x):
    y = zeros_like(x)
    for i in range(1, len(x)):
        if x[i, 0] > -0.9:
            y[i] = sin(y[i - 1]) * x[i]
        y[i] += x[i - 1] * y[i]
    return sum(y)

def main(x):
    return grad(lambda x: sum(grad(f)(x) ** 2))(x)
";
    let x = Tensor::new(&[4000, 16], draw(&mut fastrand::Rng::with_seed(0), 64000)).unwrap();
    let mut session = session(source, "main").unwrap();
    session.set_memory_limit(Some(64 << 20));
    assert_eq!(session.run([("x", x.view())]).unwrap()[0].shape(), x.shape());
}
