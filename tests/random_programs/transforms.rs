//! Programs with several transforms of one function, whose results come in pairs that must agree.

use fastrand::Rng;
use netc::{CompilationUnit, Program, Tensor};

use crate::generate::seeds;

/// Each changes `x`, a vector of any length from 3, or the number `s`.
const STEPS: &[&str] = &[
    "x = tanh(x * w[0] + s)",
    "x = sin(concatenate([x[1:], x[:1]])) * w[1]",
    "x = softmax(x) + cumsum(x) / len(x)",
    "x = x[::-1] * cos(s)",
    "x = where(x > 0.1, sin(x), x * w[2])",
    "x = tanh(outer(x, x[:-1]) @ x[1:])",
    "x[1] = cos(x[0] * s)",
    "x[1:] += sin(x[:-1]) * w[0]",
    "s = logsumexp(concatenate([x[1:], x[:1]]))",
    "s = s * mean(x[:-1])",
    "s += sum(sin(x[::2])) / 4",
    "s = cos(s + mean(square(x[1:-1])))",
    "s = tanh(s + sum(x[:3] * w))",
    "s += mean(sin(x[: int32(2 + (x[0] > 0))]))",
    "s += sum(sin(x[x > 0.2])) / 4",
    "s += mean(tanh(concatenate([x[2:], w, x[:-1]]) * s))",
    "s = sin(s + sum(stack([v * s for v in x[1:]])))",
    "s += sum(vmap(lambda v: sin(v * s))(x[1:])) / 4",
    "x = sin(grad(bump)(x, s))",
    "s = sin(jvp(bump)(x, s, cos(x)))",
    "s = tanh(checkpoint(bump)(x, s))",
    "s = wander(s, w)",
];
const HEADS: &[&str] = &[
    "if x[0] > 0:",
    "if s < w[1]:",
    "if len(x) > 4:",
    "for _ in range(2):",
    "for _ in range(len(x) % 3):",
    "for _ in range(int32(w[0] > 0)):",
];

const HELPERS: &str = "
def bump(x, s):
    if x[1] > 0:
        s = s * mean(sin(concatenate([x[:-2], x[1:]])))
    return s * sum(cos(x[1:]))

def wander(s, w):
    pair = stack([s, w[0]])
    for _ in range(4):
        s = sin(s * w[1] + pair[0]) if s > 0 else cos(s * pair[1])
        pair = tanh(pair[::-1] + s)
        if s > 0.8: break
    return s + pair[0]

def ballast(x, outer, inner):
    for _ in range(outer):
        for _ in range(inner):
            x = x * x
    return sum(x)

def ramp(x):
    return cos(float64(arange(len(x))))

def loss(x, w):
    return sum(f(x, w) * ramp(x))

def slope(x, w):
    return sum(grad(loss)(x, w) * ramp(x))

def difference(g, x, w):
    step = ramp(x) / 2 ** 24
    return (g(x + step, w) - g(x - step, w)) * 2 ** 23
";

/// Two ways to one value at the point `#`, and how far apart they may be.
const PAIRS: &[(&str, &str, f64)] = &[
    ("grad(loss)(#, w)", "vjp(f)(#, w, ramp(#))", ROUNDING),
    ("value_and_grad(loss)(#, w)[1]", "ramp(#) @ jacobian(f)(#, w)", ROUNDING),
    ("grad(loss, argnums=(0, 1))(#, w)[1]", "jacobian(loss, argnums=1)(#, w)", ROUNDING),
    ("grad(slope)(#, w)", "jacobian(grad(loss))(#, w) @ ramp(#)", ROUNDING),
    (
        "vmap(grad(loss), in_axes=(0, None))(stack([#, -#]), w)",
        "stack([grad(loss)(#, w), grad(loss)(-#, w)])",
        ROUNDING,
    ),
    (
        "grad(lambda rows: sum(vmap(loss, in_axes=(0, None))(rows, w)))(stack([-#, #]))[1]",
        "grad(loss)(#, w)",
        ROUNDING,
    ),
    ("jacfwd(f)(#, w)", "jacrev(f)(#, w)", ROUNDING),
    ("jvp(loss)(#, w, ramp(#))", "slope(#, w)", ROUNDING),
    ("jvp(grad(loss))(#, w, ramp(#))", "grad(lambda x: jvp(loss)(x, w, ramp(x)))(#)", ROUNDING),
    ("grad(lambda x: sum(checkpoint(f)(x, w) * ramp(x)))(#)", "grad(loss)(#, w)", ROUNDING),
    ("slope(#, w)", "difference(loss, #, w)", TRUNCATION),
    ("sum(grad(slope)(#, w) * ramp(#))", "difference(slope, #, w)", TRUNCATION),
];
const ROUNDING: f64 = 1e-9;
const TRUNCATION: f64 = 1e-5;

fn statements(rng: &mut Rng, depth: usize, text: &mut String) {
    let indent = "    ".repeat(depth);
    for _ in 0..rng.usize(1..=4 - depth) {
        if depth == 3 || rng.bool() {
            *text += &format!("{indent}{}\n", rng.choice(STEPS).unwrap());
            continue;
        }
        let head = rng.choice(HEADS).unwrap();
        *text += &format!("{indent}{head}\n");
        statements(rng, depth + 1, text);
        match (head.starts_with("if"), rng.u32(0..3)) {
            (true, 0) => {
                *text += &format!("{indent}else:\n");
                statements(rng, depth + 1, text);
            }
            (false, 0) => *text += &format!("{indent}    if x[2] > 0.3: break\n"),
            _ => {}
        }
    }
}

/// A program, and the tolerance of each pair of its results.
fn program(rng: &mut Rng) -> (String, Vec<f64>) {
    let mut text = "def f(x, w):\n    s = w[2]\n".to_owned();
    statements(rng, 1, &mut text);
    text += &format!("    {}\n    return x * s\n{HELPERS}\n", rng.choice(STEPS).unwrap());
    let (mut results, mut tolerances) = (Vec::new(), Vec::new());
    for point in ["x", "y"] {
        let &(one, other, tolerance) = rng.choice(PAIRS).unwrap();
        results.extend([one, other].map(|way| way.replace('#', point)));
        tolerances.push(tolerance);
    }
    let params = rng.choice(["x, y", "x: float64[N], y: float64[N]"]).unwrap();
    results.push("grad(ballast)(ones([32768], dtype=float64), trips[0], trips[1])[0]".into());
    let head = format!("def main({params}, w: float64[3], trips: int32[2]):");
    text += &format!("{head}\n    return {}\n", results.join(", "));
    (text, tolerances)
}

#[test]
fn transforms_agree() {
    let faults: Vec<_> = seeds().filter_map(|seed| try_seed(seed).err()).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn try_seed(seed: u64) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let (source, tolerances) = program(&mut rng);
    let fault = |what: &dyn std::fmt::Display| format!("seed {seed}: {what}\n{source}");
    // A panic shows this.
    println!("seed {seed}");
    let mut unit = CompilationUnit::new();
    let net = unit.define("random.def", &source).and_then(|()| unit.create_net("main"));
    let net = net.map_err(|error| fault(&error))?;
    let programs = [false, true].map(|it| Program::builder(&net).optimize(it).build().unwrap());
    // The first plan has constant sizes, and the second symbolic ones.
    for n in [rng.usize(3..9), rng.usize(9..14)] {
        let [x, y, w] =
            [n, n, 3].map(|n| Tensor::from(Vec::from_iter((0..n).map(|_| 2.0 * rng.f64() - 1.0))));
        // The ballast's tape of 100 MB has the outer loops of all gradients cut, or else the inner too.
        let heavy = match seed % 8 {
            0 if n < 9 => [400, 1],
            4 if n < 9 => [1, 400],
            _ => [0; 2],
        };
        let [plain, optimised] = [(0, [0; 2]), (1, heavy)].map(|(way, trips)| {
            let (mut session, trips) = (programs[way].session(), Tensor::from(trips.to_vec()));
            session.set_memory_limit((way == 1 && heavy != [0; 2]).then_some(80 << 20));
            let inputs = [("x", &x), ("y", &y), ("w", &w), ("trips", &trips)];
            let outputs = session.run(inputs.map(|(name, tensor)| (name, tensor.view())));
            outputs.map_err(|error| fault(&error))
        });
        let (plain, optimised) = (plain?, optimised?);
        for (pair, &tolerance) in tolerances.iter().enumerate() {
            let [one, other] = [2 * pair, 2 * pair + 1];
            for (a, b, tolerance) in [
                (&plain[one], &optimised[one], ROUNDING),
                (&plain[one], &plain[other], tolerance),
                (&optimised[one], &optimised[other], tolerance),
            ] {
                let mut pairs =
                    a.as_slice::<f64>().unwrap().iter().zip(b.as_slice::<f64>().unwrap());
                if a.shape() != b.shape()
                    || !pairs.all(|(a, b)| (a - b).abs() <= tolerance * (1.0 + a.abs()))
                {
                    return Err(fault(&format!("N = {n}, pair {pair}: {a:?} is not {b:?}")));
                }
            }
        }
    }
    Ok(())
}
