//! Each file of `tests` names a pass, and has a graph before and after it. `NETC_BLESS=1` rewrites
//! the second.

use std::path::Path;

use super::{hoist, optimize, plain, remove_dead};
use crate::ir::notation::{parse, print};
use crate::ir::{Builder, Optimized};

const RULE: &str = "\n# ---\n";

fn after(pass: &str, text: &str) -> String {
    let b = &mut Builder::default();
    let (mut body, names) =
        parse(b, text, &[]).unwrap_or_else(|problem| panic!("{}", problem.message));
    match pass {
        "none" => {}
        "dead" => remove_dead(b, &mut body),
        "hoist" => _ = hoist::hoist(b, &mut body),
        "plain" => body = plain(b, &body, &[]).map(Optimized::into_block).unwrap(),
        "optimize" => body = optimize(b, &body, &[]).map(Optimized::into_block).unwrap(),
        _ => panic!("there is no pass called `{pass}`"),
    }
    print(b, &body, &names)
}

#[test]
fn each_pass_gives_its_text_which_reads_back() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/ir/optimize/tests");
    let paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    assert!(!paths.is_empty());
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap().replace('\r', "");
        let (before, expected) = text.split_once(RULE).unwrap();
        let pass = before.lines().find_map(|line| line.strip_prefix("# pass: ")).unwrap();
        let found = after(pass, before);
        if std::env::var_os("NETC_BLESS").is_some() {
            std::fs::write(&path, [before, RULE, &found].concat()).unwrap();
        } else {
            assert_eq!(found, expected, "{}", path.display());
        }
        assert_eq!(after("none", &found), found, "{}", path.display());
    }
}

#[test]
fn text_that_is_no_graph_says_what_is_wrong() {
    for (body, message) in [
        ("%y = sine(%x)\n  yield %y", "expected an operation, but found `sine`"),
        ("%y = sin(%z)\n  yield %y", "expected a value, but found `%z`"),
        ("%y = matmul(%x, %x)\n  yield %y", "cannot multiply a [2, 3] matrix by a [2, 3] matrix"),
        ("%y = sin(%x)", "expected a `yield` in the block, but found `graph(%x: float32[2, 3]):`"),
    ] {
        let text = format!("graph(%x: float32[2, 3]):\n  {body}");
        assert_eq!(parse(&mut Builder::default(), &text, &[]).unwrap_err().message, message);
    }
}
