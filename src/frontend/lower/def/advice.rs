//! What to write in place of a name from Python or its libraries.

pub(super) fn advice(name: &str) -> Option<&'static str> {
    Some(match name {
        "np" | "numpy" | "math" | "scipy" | "linalg" => {
            "import it, or use the built-ins, which need no prefix: `sqrt(x)`, `solve(a, b)`, `pi`"
        }
        "LinAlgError" => "write `from numpy.linalg import LinAlgError`",
        "jnp" | "jax" | "torch" => {
            "built-ins need no import and no prefix: write `sqrt(x)`, `solve(a, b)` or `pi`"
        }
        "random" => "draw with `uniform(shape)`, `normal(shape)`, `randint` or `permutation`",
        "list" => "write `[]` for an empty list, or `[item for item in items]`",
        "tuple" => "write the items in brackets, as in `(a, b)`",
        "reverse" => "write `xs = xs[::-1]`",
        "shuffle" => "write `x = x[permutation(len(x))]`",
        "insert" => "write `xs.insert(at, item)`, or `concatenate` the parts of a tensor",
        "remove" => "drop the item at a position with `xs.pop(at)`",
        "clear" => "write `xs = []`",
        "put" => "write `x[positions] = values`",
        "input" | "open" | "load" | "loadtxt" => {
            "a program reads no files: pass data as arguments of the entry"
        }
        "true" => "write `True`",
        "false" => "write `False`",
        "null" | "none" | "newaxis" => "write `None`",
        "asarray" | "tensor" => "use `array`",
        "empty" => "use `zeros`",
        "empty_like" => "use `zeros_like`",
        "identity" => "use `eye`",
        "fill" => "write `x[...] = value`",
        "append" => "use a list's `ys.append(v)`, or `concatenate([x, y])`",
        "cat" | "hstack" | "vstack" => {
            "use `concatenate` with an `axis`, or `stack` for a new axis"
        }
        "column_stack" => "write `stack([a, b], axis=1)`",
        "rand" => "use `uniform(shape)`",
        "randn" => "use `normal(shape)`",
        "seed" => "the seed is given from outside, as with `--seed`",
        "arctan2" => "use `atan2`",
        "atan" | "arctan" => "write `atan2(x, 1)`",
        "asin" | "arcsin" => "write `atan2(x, sqrt(1 - x * x))`",
        "acos" | "arccos" => "write `atan2(sqrt(1 - x * x), x)`",
        "sinh" => "write `(expm1(x) - expm1(-x)) / 2`",
        "cosh" => "write `(exp(x) + exp(-x)) / 2`",
        "log2" => "write `log(x) / log(2)`",
        "log10" => "write `log(x) / log(10)`",
        "logical_and" | "logical_or" | "logical_not" => "combine masks with `&`, `|` and `~`",
        "isclose" | "allclose" => "write `all(abs(a - b) <= 1e-8 + 1e-5 * abs(b))`",
        "array_equal" => "write `a.shape == b.shape and all(a == b)`",
        "count_nonzero" => "write `sum(x != 0)`",
        "diff" => "write `x[..., 1:] - x[..., :-1]`",
        "median" => {
            "sort, and take the middle: `mean(sort(x)[(len(x) - 1) // 2 : len(x) // 2 + 1])`"
        }
        "convolve" => {
            "its valid part is `stack([x[i : i + len(k)] @ k[::-1] for i in range(len(x) - len(k) + 1)])`"
        }
        "trace" => "write `sum(diag(a))`",
        "inv" => "use `solve(a, b)`, or `solve(a, eye(len(a)))` for the inverse itself",
        "lstsq" => "solve the normal equations: `solve(a.T @ a, a.T @ y)`",
        "jit" => "every function is compiled: call it as it is",
        _ => return None,
    })
}
