//! Programs that can be made any size.

use crate::hostile::lines;

/// Each is the function `f` of a vector, which `main` differentiates.
pub const LOOPS: [(&str, &str); 6] = [
    ("while", "s = x[0]\nk = 0\nwhile k < len(x):\n    s = sin(s) + 0.5\n    k += 1\nreturn s"),
    ("reads x[i]", "s = 0\nfor i in range(len(x)):\n    s += x[i] * x[i - 1]\nreturn s"),
    ("writes x[i]", "for i in range(1, len(x)):\n    x[i] = tanh(x[i - 1]) * x[i]\nreturn sum(x)"),
    (
        "writes rows",
        "y = zeros([len(x), 64])\nfor i in range(len(x)):\n    y[i] = tanh(y[i - 1] + x[i])\nreturn sum(y)",
    ),
    ("list", "ys = [x[0]]\nfor e in x:\n    ys.append(sin(ys[-1]) * e)\nreturn sum(stack(ys))"),
    (
        "second order",
        "def g(s):\n    for e in x:\n        s = sin(s) + e\n    return s\nreturn grad(g)(x[0])",
    ),
];

/// Each is the function `f` of a vector, which `main` calls or differentiates.
pub const LISTS: [(&str, &str); 5] = [
    ("queue", "q = list(x)\ns = 0.0\nwhile q:\n    s = 0.5 * s + q.pop(0)\nreturn s"),
    (
        "both ends",
        "q = [x[0]]\nfor e in x:\n    q.insert(1, e)\n    q = [e, e] + q[1:]\nreturn sum(stack(q))",
    ),
    (
        "buckets",
        "g = [[], []]\nfor e in x:\n    k = int(e > 0)\n    g[k].append(e)\n    g[k][0] += g[k][-1]\nreturn g[0].pop(0)",
    ),
    (
        "search",
        "n = len(x)\nedges = [[] for _ in x]\nfor i in range(n):\n    edges[i // 2].append(i)\n    edges[0].append(i)\n\
         seen = [True] + [False] * n\nq = [0]\ns = 0.0\nwhile q:\n    for v in edges[q.pop(0)]:\n        \
         if not seen[v]:\n            seen[v] = True\n            q.append(v)\n            s += x[v]\nreturn s",
    ),
    (
        "table",
        "t = [[3, 1, 4], [1, 5, 9]]\nreturn sum(t[i % 2][i % 3] * x[i] for i in range(len(x)))",
    ),
];

/// Each is the body of a function of the vector `x`.
pub const KERNELS: [(&str, &str); 4] = [
    ("elementwise", "return tanh(x) * x + 1"),
    ("softmax, cumsum", "return cumsum(softmax(x))"),
    ("mask, scatter", "y = x[x > 0]\ny[arange(len(y)) // 2] += 1\nreturn y"),
    ("matrix product", "m = reshape(x, [-1, 100])\nreturn m.T @ m"),
];

/// The name of a program, and its text with about so many lines.
pub type Program = (&'static str, fn(usize) -> String);

/// Each has a function `main` of the vector `x`.
pub const PROGRAMS: [Program; 7] = [
    ("chain.def", |n| function("main", &chain(n))),
    ("chain.c2s", |n| {
        format!("def main(x) -> (y):\n{}  y = x\n", lines(n, |i| format!("  x = Tanh(x) + {i}.5")))
    }),
    ("functions.def", |n| {
        let helpers = lines(n / 3, |i| function(&format!("f{i}"), &format!("return sin(x) + {i}")));
        helpers + &function("main", &(lines(n / 3, |i| format!("x = f{i}(x)")) + "return x"))
    }),
    ("branches.def", |n| {
        let branches = lines(n / 2, |i| format!("if x[0] > {i}:\n    x = sin(x)"));
        function("main", &(branches + "return x"))
    }),
    ("loops.def", |n| {
        let loops = lines(n / 2, |i| format!("while x[0] > {i}:\n    x = x / 2"));
        function("main", &(loops + "return x"))
    }),
    ("variables.def", |n| {
        let made = lines(n / 2, |i| format!("v{i} = sin(x + {i})"));
        function("main", &(made + &lines(n / 2, |i| format!("x = x * v{i}")) + "return x"))
    }),
    ("gradient.def", |n| {
        function("f", &chain(n)) + &function("main", "return grad(lambda y: sum(f(y)))(x)")
    }),
];

fn chain(count: usize) -> String {
    lines(count, |i| format!("x = tanh(x) + {i}.5")) + "return x"
}

pub fn function(name: &str, body: &str) -> String {
    format!("def {name}(x: float32[N]):\n    {}\n", body.replace('\n', "\n    "))
}
