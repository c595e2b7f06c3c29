//! Each file in `tests/passes` has a line `# pass: NAME, ...`, a function, a line `# ---`, and what
//! those passes make of it for AVX2. `NETC_BLESS=1` writes that second half.
//!
//! For `dependence` and `cost`, which only decide, it has their decisions by the line of each loop.

use std::fmt::Write;
use std::path::Path;

use super::*;
use crate::ir::parse::parse;
use crate::ir::{Instr, Loop, Rewriter, Values};

const TARGET: Target = Target::Avx2;

#[test]
fn files() {
    let (folder, mut wrong) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes"), Vec::new());
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let (input, expected) = text.split_once("# ---\n").unwrap_or((&text, ""));
        println!("{}", path.display());
        let found = output(input);
        if std::env::var_os("NETC_BLESS").is_some() {
            std::fs::write(&path, format!("{input}# ---\n{found}")).unwrap();
        } else if found != expected {
            wrong.push(format!("{} gives\n{found}", path.display()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn output(input: &str) -> String {
    let names = input.lines().find_map(|line| line.strip_prefix("# pass: ")).expect("a pass");
    let (mut functions, mut remarks) = (vec![parse(input)], Vec::new());
    let before = functions[0].to_string();
    assert_eq!(parse(&before).to_string(), before, "the text is read back as it was");
    for name in names.split(", ") {
        let entry = &mut functions[0];
        let changed = match name {
            "dead" => None,
            "widen" => widen::widen(entry),
            "unroll" => Some(unroll::Unroll.run(entry)),
            "promote" => promote::promote(entry),
            "induction" => induction::substitute(entry),
            "hoist" => hoist::hoist(entry),
            "version" => version::version(entry),
            "carry" => carry::carry(entry),
            "expand" => Some(expand::expand(entry, TARGET)),
            "vectorize" => vectorize::vectorize(entry, TARGET),
            "legalize" => Some(legalize::legalize(entry, TARGET)),
            "dependence" => {
                dependence::mark_independent(entry, &mut remarks);
                return decisions(entry, &remarks, |info| {
                    info.is_independent.then(|| "independent".into())
                });
            }
            "cost" => {
                cost::choose_lanes(entry, TARGET, &mut remarks);
                return decisions(entry, &remarks, |info| {
                    (info.lanes > 1).then(|| format!("{} lanes", info.lanes))
                });
            }
            "parallelize" => {
                functions = parallelize::parallelize(std::mem::take(entry), &mut remarks);
                Some(without_work(&functions[0]))
            }
            _ => panic!("`{name}` is no pass"),
        };
        functions.splice(..usize::from(changed.is_some()), changed);
        functions.iter_mut().for_each(dead::remove);
        functions.iter().for_each(Function::debug_verify);
    }
    match &functions[..] {
        [only] if only.to_string() == before => "unchanged\n".into(),
        [only] => only.to_string(),
        _ => Program { functions, target: TARGET, remarks }.to_string(),
    }
}

fn decisions(f: &Function, remarks: &[Remark], granted: fn(Loop) -> Option<String>) -> String {
    let mut text = String::new();
    f.body.walk(&mut |instr| {
        let Op::Loop(info) = instr.op else { return };
        let reason = remarks.iter().find_map(|remark| match *remark {
            Remark::Vectors(site, Err(obstacle)) if site == instr.site => {
                Some(format!("no, {obstacle}"))
            }
            _ => None,
        });
        let decision = granted(info).or(reason).unwrap_or("no".into());
        writeln!(text, "line {}: {decision}", instr.site).unwrap();
    });
    text
}

/// With zero for the work of each parallel loop, which any change of a cost would change.
fn without_work(function: &Function) -> Function {
    struct Clear;
    impl Pass for Clear {
        fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
            let Op::Parallel { .. } = instr.op else { return r.copy(self, instr) };
            let mut args = r.all(&instr.args);
            args[2] = r.b.constant(netc_kernels::DType::Float64, 0);
            r.emit(instr, &args)
        }
    }
    Clear.run(function)
}
