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
