//! `--state`: no update is lost, none comes from a run that failed, and the draws go on.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use super::Folder;

pub const COUNT: &str = "def main(by: int32):\n    global n = 0\n    n += by\n    return n\n";

#[test]
fn state_lasts_between_runs_that_succeed() {
    let count = "def main(k) -> (n):\n    global n = 0\n    n += k\n    assert k > 0\n";
    Folder::with(&[("count.def", count)]).expect(&[
        ("run count.def -i k=2 --state s.npz", 0, "= 2\n"),
        ("run count.def -i k=-9 --state s.npz", 1, "count.def:4"),
        ("run count.def -i k=3 --state s.npz", 0, "= 5\n"),
        ("run count.def -i k=3 --state m.safetensors", 1, "no global"),
        ("compile count.def --const n=10 -o count.pb", 0, ""),
        ("run count.pb -i k=1 --state t.json", 0, "= 11\n"),
        ("run count.pb -i k=1 --state t.json", 0, "= 12\n"),
    ]);
}

#[test]
fn a_global_keeps_its_dtype() {
    let source = "def main():\n    global n = uint8(0)\n    global z = complex(1, 0)\n    n += 200\n    z *= complex(1, 1)\n    return z + n\n";
    for state in ["s.npz", "s.safetensors", "s.json"] {
        let line = format!("run turn.def --state {state}");
        Folder::with(&[("turn.def", source)]).expect(&[
            (&line, 0, "(201+1j)"),
            (&line, 0, "(144+2j)"),
            (&line, 0, "(86+2j)"),
        ]);
    }
}

#[test]
fn runs_take_turns() {
    let folder = Folder::with(&[("count.def", COUNT)]);
    let start = |at: usize| {
        let line = format!("run count.def -i by=1 --state {}", ["s.npz", "./s.npz"][at % 2]);
        folder.command(&line).stdout(Stdio::piped()).spawn().unwrap()
    };
    let runs = Vec::from_iter((0..12).map(start));
    let mut results = Vec::from_iter(
        runs.into_iter()
            .map(|run| String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap()),
    );
    results.sort_by_key(|text| (text.len(), text.clone()));
    assert_eq!(results, Vec::from_iter((1..=12).map(|n| format!("out: int32 = {n}\n"))));
    assert_eq!(folder.names(), ["count.def", "m.safetensors", "s.npz"]);
}

#[test]
fn a_run_holds_up_only_its_own_state_and_only_while_it_lives() {
    let spin = "def main():\n    print()\n    while True: pass\n";
    let folder = Folder::with(&[("count.def", COUNT), ("spin.def", spin)]);
    let mut holder = folder.command("run spin.def --state s.npz --timeout 100");
    let mut holder = holder.stderr(Stdio::piped()).spawn().unwrap();
    holder.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    folder.expect(&[
        ("run count.def -i by=1 --state s.npz --timeout 0.1", 1, "which another run is using"),
        ("run count.def -i by=1 --state t.npz", 0, "= 1\n"),
    ]);
    holder.kill().and_then(|()| holder.wait()).unwrap();
    folder.expect(&[("run count.def -i by=2 --state s.npz", 0, "= 2\n")]);
    assert_eq!(folder.names(), ["count.def", "m.safetensors", "s.npz", "spin.def", "t.npz"]);
}

#[test]
fn a_result_that_is_lost_leaves_the_state_and_the_output_alone() {
    let pair = COUNT.replace("return n", "return n, n");
    let folder = Folder::with(&[("count.def", COUNT), ("pair.def", &pair)]);
    folder.expect(&[
        ("run count.def -i by=1 --state s.npz", 0, "= 1\n"),
        ("run count.def -i by=5 --state s.npz -o gone/out.npy", 1, "cannot write `gone/out.npy`"),
        ("run pair.def -i by=5 --state s.npz -o out.npy", 1, "holds one tensor"),
        ("run count.def -i by=5 --state gone/s.npz -o out.npy", 1, "cannot write `gone/s.npz`"),
    ]);
    #[cfg(target_os = "linux")]
    for options in ["--state s.npz", "--state new.npz", "--state s.npz --json -o out.npy"] {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        let done =
            folder.command(&format!("run count.def -i by=5 {options}")).stdout(full).output();
        assert_eq!(done.unwrap().status.code(), Some(1), "{options}");
    }
    folder.expect(&[("run count.def -i by=0 --state s.npz", 0, "= 1\n")]);
    assert_eq!(folder.names(), ["count.def", "m.safetensors", "pair.def", "s.npz"]);
}

#[test]
fn runs_draw_what_one_session_would() {
    let source = "def main(ok: bool):\n    x = normal([3])\n    assert ok\n    return x\n";
    let mut unit = netc::CompilationUnit::new();
    unit.define("draw.def", source).unwrap();
    let mut session = netc::Program::new(&unit.create_net("main").unwrap()).unwrap().session();
    let (folder, ok) = (Folder::with(&[("draw.def", source)]), netc::Tensor::scalar(true));
    for state in ["s.npz", "s.json", "s.safetensors"] {
        // The option, and the seed from which the draws then start again.
        let runs = [("", Some(0)), ("", None), (" --seed 7", Some(7)), (" --seed 7", None)];
        for (option, seed) in runs.into_iter().chain([("", None), (" --seed 0", Some(0))]) {
            seed.inspect(|&seed| session.set_seed(seed));
            let drawn = format!("= {}\n", session.run([("ok", ok.view())]).unwrap()["out"]);
            folder.expect(&[
                (&format!("run draw.def -i ok=false --state {state}{option}"), 1, "draw.def:3"),
                (&format!("run draw.def -i ok=true --state {state}{option}"), 0, &drawn),
            ]);
        }
    }
    let text = fs::read_to_string(folder.0.path().join("s.json")).unwrap();
    folder.write("s.json", text.replace("draws", "later").as_bytes());
    folder.expect(&[("run draw.def -i ok=true --state s.json", 1, "needs a newer netc")]);
}

#[test]
fn state_keeps_what_is_no_tensor_and_the_order_of_fields() {
    let modes = "def main():
    global mode = 'first'
    global kind = int32
    global m = Module(a=1.0)
    assert mode == 'first', (mode, kind, len(leaves(m)))
    mode, kind, m = 'é./', float64, Module()
    return int32(mode == 'é./')";
    let ordered = "def main():\n    global m = Module(a=1f, b=float64(2))\n    return leaves(m)[0]";
    let folder = Folder::with(&[("modes.def", modes), ("ordered.def", ordered)]);
    for state in ["s.npz", "s.json", "s.safetensors"] {
        let modes = format!("run modes.def --state {state}");
        let ordered = format!("run ordered.def --state o{state}");
        folder.expect(&[
            (&modes, 0, "= 1\n"),
            (&modes, 1, "('é./', float64, 0)"),
            (&ordered, 0, "float32 = 1.0\n"),
            (&ordered, 0, "float32 = 1.0\n"),
            (&format!("{ordered} -o ./o{state}"), 1, "both the results and the state"),
        ]);
    }
}

#[test]
fn constants_and_defaults_see_the_first_value_of_a_global() {
    let source = "A = 1\nB = A * 10\ndef f(k=A):\n    return k
def main():\n    global A\n    A += 1\n    return stack([A, B, f()])";
    Folder::with(&[("a.def", source)]).expect(&[
        ("run a.def --state s.npz", 0, "[ 2 10  1]"),
        ("run a.def --state s.npz", 0, "[ 3 10  1]"),
    ]);
}
