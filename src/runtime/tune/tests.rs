//! Programs, and the kernels that they become. `tests/random_programs` checks what those compute.

use super::tune;
use crate::frontend::specialize::tests::check;
use crate::ir::{Block, Builder};

fn tuned(b: &mut Builder, body: Block) -> Block {
    let body = crate::ir::Optimized::new(b, body);
    Block::clone(&tune(b, body).unwrap())
}

#[test]
fn a_mask_that_selects_and_stores_back_is_a_select() {
    let cases = [
        ("m = x > 0\nx[m] = exp(x[m])", "Gt Exp Select"),
        ("x[x > 0] += 1", "Gt Add Select"),
        ("x = sum(x[x > 0])", "Gt Select ReduceSum"),
    ];
    check("def main(x: float32[N, 32]) -> (x):", &cases, tuned);
}

#[test]
fn shifted_slices_are_added_in_one_pass() {
    let core = "Index Index Add Index Add Index Add Update";
    let cases = [(
        "x[:-2] += y\nx[1:-1] += y\nx[2:] += y",
        &*format!("{core} Index Update Index Update Index Update Index Update"),
    )];
    check("def main(x: float32[1000], y: float32[998]) -> (x):", &cases, tuned);
}

#[test]
fn products_absorb_what_follows() {
    let cases = [
        ("x = relu(x @ w + v)", "MatMul+addend+relu"),
        ("x = relu(FC(x, w, v))", "Transpose MatMul+addend+relu"),
        ("x = v - 2 * (x @ k_w)", "Prepare MatMul+prepared+scale+addend"),
        ("x = tanh(x @ v + v[0])", "Index Index MatMul+addend Index Tanh"),
        ("y = x @ w\nx = relu(y) + y", "MatMul Relu Add"),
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
