//! Random programs with branches, loops, subscripts and lists, whose values stay bounded.

use fastrand::Rng;

pub fn random(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), text: "n, ys = 1, [v]\n".into() };
    writer.block(0, false);
    writer.block(0, false);
    writer.text + "y = concatenate([v, w * s, flatten(m), sum(stack(ys), axis=0)])"
}

struct Writer {
    rng: Rng,
    text: String,
}

/// In these, `S` stands for a scalar, `V` for a vector of 3, `I` for an index and `C` for a condition.
const SCALARS: &[&str] = &[
    "sin(S)",
    "tanh(S * S)",
    "(S - S) / 2",
    "cos(V @ V)",
    "V[I]",
    "m[I, I]",
    "max(V)",
    "(S if C else S)",
    "mean(V[I:])",
];
const VECTORS: &[&str] = &[
    "sin(V * S)",
    "tanh(V + V)",
    "tanh(m @ V)",
    "V[::-1]",
    "V[at]",
    "m[I]",
    "m[:, I]",
    "softmax(V)",
    "where(V > 0.1, V, S)",
    "stack([S, S, S])",
    "ys[I % len(ys)]",
    "sin(cumsum(V))",
];
const STATEMENTS: &[&str] = &[
    "s = S",
    "v = V",
    "w = V",
    "v, w = w, V",
    "v[I] = S",
    "w[at] = V",
    "w[at] += V / 4",
    "m[I] = V",
    "m[I, I] *= S",
    "m[:, I] = V",
    "v[1:] = V[:-1]",
    "w[w > 0.1] = S",
    "ys.append(V)",
    "ys[-1] = V",
    "n += 1",
];

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn fill(&mut self, pattern: &str, depth: u32) {
        for letter in pattern.chars() {
            let is_leaf = self.rng.u32(..3) < depth;
            let choices: &[_] = match letter {
                'S' if is_leaf => &["s", "v[I]", "w[1]", "z[60]"],
                'S' => SCALARS,
                'V' if is_leaf => &["v", "w", "ys[-1]", "z[61:]"],
                'V' => VECTORS,
                'I' => &["0", "-1", "(n % 3)", "(n % 3)", "k"],
                'C' => &["S > 0.1", "n % 2 == 0", "n < 3"],
                _ => {
                    self.text.push(letter);
                    continue;
                }
            };
            let choice = self.pick(choices);
            self.fill(choice, depth + 1);
        }
    }

    fn line(&mut self, indent: usize, pattern: &str) {
        self.fill(&format!("{}{pattern}\n", "    ".repeat(indent)), 0);
    }

    fn block(&mut self, indent: usize, in_loop: bool) {
        for _ in 0..self.rng.usize(1..4) {
            match self.rng.usize(if indent < 2 { 0 } else { 5 }..12) {
                0 | 1 => {
                    self.line(indent, "if C:");
                    self.block(indent + 1, in_loop);
                    if self.rng.bool() {
                        self.line(indent, "else:");
                        self.block(indent + 1, in_loop);
                    }
                }
                2..5 => {
                    let header = self.pick(&[
                        "for _ in range(3):",
                        "for _ in range(k):",
                        "for row in m:",
                        "while n < 6 and C:",
                    ]);
                    self.line(indent, header);
                    self.line(indent + 1, "n += 1");
                    if header.contains("row") {
                        self.line(indent + 1, "w = row.copy()");
                    }
                    self.block(indent + 1, true);
                }
                5 if in_loop => {
                    let jump = self.pick(&["break", "continue"]);
                    self.line(indent, "if C:");
                    self.line(indent + 1, jump);
                }
                6 => {
                    self.line(indent, "if len(ys) > 1:");
                    self.line(indent + 1, "w = w * ys.pop()");
                }
                _ => {
                    let statement = self.pick(STATEMENTS);
                    self.line(indent, statement);
                }
            }
        }
    }
}
