//! Programs, and the kernels that they become. `tests/random_programs` checks what those compute.

use super::tune;
use crate::frontend::specialize::tests::{check, optimized, outline};
use crate::ir::{Block, Builder, Op};

fn tuned(b: &mut Builder, body: Block) -> Block {
    let body = crate::ir::Optimized::new(b, body);
    Block::clone(&tune(b, body).unwrap())
}

#[test]
fn elementwise_work_is_fused() {
    let cases = [
        ("x = tanh(x + v) * x", "Fused"),
        (
            "c = x - mean(x, axis=-1, keepdims=True)\nx = c * rsqrt(mean(c * c, axis=-1, keepdims=True) + 1e-5)",
            "Fused",
        ),
        ("x = sum(x * x, axis=1)", "Fused Index"),
        // The small operand's chain runs at its own size.
        ("x = sin(x) * exp(v * 2)", "Fused Fused"),
        ("a, b = split(x, 2, axis=1)\nx = sigmoid(a) * tanh(b)", "Reshape Index Index Fused"),
        ("x = v + log_softmax(x * 2)", "Fused"),
        ("y = sin(x) * 2\nprint(1)\nx = y + x * y", "Fused Print Fused"),
        ("y = sin(x) * 2\nx[0, 0] = 1\nx = x + y", "Fused Update? Add"),
    ];
    check("def main(x: float32[N, 32], v: float32[32]) -> (x):", &cases, tuned);
}

#[test]
fn products_absorb_what_follows() {
    let cases = [
        ("x = relu(x @ w + v)", "MatMul+addend+relu"),
        ("x = relu(FC(x, w, v))", "Transpose MatMul+addend+relu"),
        ("x = v - 2 * (x @ k_w)", "Prepare MatMul+prepared+scale+addend"),
        ("x = tanh(x @ v + v[0])", "Index Index MatMul+addend Index Tanh"),
        ("y = x @ w\nx = relu(y) + y", "MatMul Fused"),
        ("for t in range(N): x = tanh(x @ w)", "Prepare Loop1{MatMul+prepared Tanh}"),
        (
            "for t in range(N): w -= 0.1 * (x.T @ (x @ w))\nx = w",
            "Transpose Loop1{MatMul Accumulate}",
        ),
    ];
    check(
        "def main(x: float32[N, 32], w: float32[32, 32], k_w: float32[32, 32], v: float32[32]) -> (x):",
        &cases,
        tuned,
    );

    let cases = [
        (
            "y = SpatialBN(Conv(x, k_w, kernel=1), k_v, k_v, k_v, k_v, is_test=1)\nx = relu(x + y)",
            "Prepare Conv+prepared+bias+addend+relu",
        ),
        ("x = relu(Conv(x, w, v, kernel=1))", "Index Reshape Conv+bias+relu"),
    ];
    let head = "def main(x: float32[N, 4, 9, 9], w: float32[4, 4, 1, 1], v: float32[4], k_w: float32[4, 4, 1, 1], k_v: float32[4]) -> (x):";
    check(head, &cases, tuned);
}

#[test]
fn small_kernels_of_fixed_shapes_become_routines() {
    let cases = [
        ("h = relu(h @ w + v) @ w", "Routine"),
        ("h = max(h.T + w, axis=0, keepdims=True) + argmin(w, axis=1)", "Routine"),
        (
            "for t in range(N):\n    h = tanh(xs[t] + h @ w)\n    xs[t] = h[0]",
            "Prepare Loop2{Routine Index Update}",
        ),
        // A size that varies, and an effect, end a run.
        ("h = sum(xs, axis=0) + tanh(h @ w)", "ReduceSum Routine"),
        ("h = tanh(h @ w)\nprint(h)\nh = tanh(h @ w)", "Routine Print Routine"),
    ];
    let head = "def main(h: float32[1, 48], w: float32[48, 48], v: float32[48], xs: float32[N, 48]) -> (h, xs):";
    check(head, &cases, tuned);
}

#[test]
fn loops_over_tiny_tensors_become_scalar() {
    let filter = "def main(x: float32[4], p: float32[4, 4], f: float32[4, 4], h: float32[2, 4], zs: float32[N, 2]):
        xs = []
        for z in zs:
            x, p = f @ x, f @ p @ f.T + eye(4)
            gain = solve(h @ p @ h.T + eye(2), h @ p).T
            x, p = x + gain @ (z - h @ x), (eye(4) - gain @ h) @ p
            xs.append(x)
        return stack(xs), p";
    let adjoint = "def misfit(x, rows):
        total = 0.0
        for row in rows:
            x = x + 0.1 * stack([x[1], x[0] * x[2], -x[0]])
            total += sum(square(x - row))
        return total\ndef main(x: float32[3], rows: float32[N, 3]): return grad(misfit)(x, rows)";
    for source in [filter, adjoint] {
        let (mut b, body) = optimized(source);
        let body = tuned(&mut b, body);
        for looped in body.instrs.iter().filter(|instr| instr.op == Op::Loop) {
            let is_scalar = |&out: &_| b.rank(out) == 0;
            looped
                .walk(&mut |instr| assert!(instr.outs.iter().all(is_scalar), "{}", outline(&body)));
        }
    }
}
