//! Inputs and globals with no stated dtype keep all their digits on the way in and out.

use super::Folder;

const WIDE: &str = "def main(t, n):\n    return float64(t + 1), int64(n * n)\n";
const RIGHT: &str = "out0: float64 = 1700000001.25\nout1: int64 = 2500000000\n";

#[test]
fn inputs_keep_64_bits_from_each_kind_of_text() {
    let json = r#"{"t": 1700000000.25, "n": 50000}"#;
    Folder::with(&[("wide.def", WIDE), ("in.json", json), ("t.csv", "t\n1700000000.25\n")]).expect(
        &[
            ("run wide.def -i t=1700000000.25 -i n=50000", 0, RIGHT),
            ("run wide.def --inputs in.json", 0, RIGHT),
            ("run wide.def -i t=t.csv -i n=1 --json", 0, "1700000001.25"),
            ("compile wide.def --const t=1700000000.25 --const n=50000 -o const.pb", 0, ""),
            ("run const.pb", 0, RIGHT),
            ("compile wide.def -O --inputs in.json -o fast.pb", 0, ""),
            ("run fast.pb --inputs in.json", 0, RIGHT),
        ],
    );
}

#[test]
fn a_weak_input_beside_float32_is_float32() {
    let scale = "def main(x: float32[N], gain):\n    return x * gain\n";
    Folder::with(&[("scale.def", scale)]).expect(&[(
        "run scale.def -i x=[1,2] -i gain=0.5",
        0,
        "float32[2] = [0.5 1. ]",
    )]);
}

#[test]
fn globals_stay_weak_and_tuples_stay_tuples_in_a_state_file() {
    let clock = "def main(x: float32):
    global now = 1700000000.0
    global pair = (1, 2)
    now += 0.25
    pair = (pair[1], pair[0] * 50000)
    return float64(now), now * x, pair == (50000, 100000)
";
    for state in ["s.npz", "s.safetensors", "s.json"] {
        let run = format!("run clock.def -i x=0 --state {state}");
        Folder::with(&[("clock.def", clock)]).expect(&[
            (&run, 0, "out0: float64 = 1700000000.25\nout1: float32 = 0.0\nout2: bool = False"),
            (&run, 0, "out0: float64 = 1700000000.5\nout1: float32 = 0.0\nout2: bool = True"),
        ]);
    }
}

#[test]
fn an_optimised_net_keeps_digits_that_its_sample_lacks() {
    let program = "def main(x):\n    return x - x[0], int(x[0] * 100)\n";
    Folder::with(&[("d.def", program)]).expect(&[
        ("compile d.def -O -i x=[1.0,2.0] -o d.pb", 0, ""),
        ("run d.pb -i x=[1700000000.25,1700000001.5]", 1, "170000000025 does not fit"),
        ("run d.pb -i x=[17000000.25,17000001.5]", 0, "[0.   1.25]"),
        ("run d.pb -i x=[0.29]", 0, "int32 = 28"),
    ]);
}

#[test]
fn a_global_past_int32_is_read_back() {
    let program = "def main():\n    global t = 2**40\n    t += 1\n    return t\n";
    Folder::with(&[("t.def", program)]).expect(&[
        ("run t.def --state s.json", 0, "int64 = 1099511627777"),
        ("run t.def --state s.json", 0, "int64 = 1099511627778"),
    ]);
}

#[test]
fn a_weak_global_that_was_kept_as_int32_goes_on_weak() {
    let program = |first: &str| {
        format!("def main():\n    global n = {first}\n    n += 2000000000\n    return int64(n)\n")
    };
    let (stated, weak) = (program("int32(0)"), program("0"));
    let folder = Folder::with(&[("stated.def", &*stated), ("weak.def", &*weak)]);
    folder.expect(&[
        ("run stated.def --state a.npz", 0, "= 2000000000"),
        ("run weak.def --state a.npz", 0, "= 4000000000"),
        ("run stated.def --state b.npz", 0, "= 2000000000"),
        ("run stated.def --state b.npz", 0, "= -294967296"),
    ]);
}

#[test]
fn a_global_that_a_join_broadcast_is_kept_as_a_single_number() {
    let program = "def main(n):
    global t = 0.5
    if n > 5:
        t = t + ones(3)
    return sum(t)
";
    Folder::with(&[("t.def", program)]).expect(&[
        ("run t.def -i n=0 --state s.npz", 0, "= 0.5"),
        ("run t.def -i n=0 --state s.npz", 0, "= 0.5"),
        ("run t.def -i n=6 --state s.npz", 0, "= 4.5"),
        ("run t.def -i n=0 --state s.npz", 0, "= 4.5"),
    ]);
}
