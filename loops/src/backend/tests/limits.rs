//! What random programs are too tame to reach: extreme ranges, large frames and requests to stop.

use netc_kernels::{DType, Stop};
#[cfg(target_family = "wasm")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::world::{self, Argument, CANCEL, PEEK};
use super::{check, targets};
use crate::ir::parse::parse;
use crate::pass::force::{self, Lanes};
use crate::{Executable, optimize};

const CHOICES: &[Lanes] = &[Lanes::Never, Lanes::Always(1), Lanes::Always(4)];

fn scalars(numbers: &[i64]) -> Vec<Argument> {
    numbers.iter().map(|&n| Argument::Scalar(n as u64)).collect()
}

#[test]
fn ranges_at_the_ends_of_int64() {
    let text = "(%start: int64, %end: int64):
        %sum = loop(%start, %end, true, 0)
          block(%i, %total):
            %next = add(%i, %total)
            yield true, %next
        yield %sum";
    let (low, high) = (i64::MIN, i64::MAX);
    let ranges = [[1, low], [high, low], [high, -2], [low, low + 70], [high - 70, high], [-9, 9]];
    check("a sum", &parse(text), CHOICES, &ranges.map(|range| scalars(&range)));
}

#[test]
fn a_check_that_has_left_its_branch_reads_a_real_lane() {
    let text = "(%n: size, %size: size, %junk: int64):
        loop<operator>(0, %n, true)
          block(%i):
            %index = xor(%i, 1)
            loop(0, %n, true)
              block(%j):
                %is_due = eq(%j, %junk)
                if(%is_due)
                  block():
                    %at = position(%index, %size)
                    yield
                  block():
                    yield
                yield true
            yield true
        yield";
    let inputs = [[20, 20, i64::MIN], [20, 20, 3], [20, 19, 3]].map(|it| scalars(&it));
    check("a check in an inner loop", &parse(text), CHOICES, &inputs);
}

#[test]
fn a_frame_larger_than_the_stack() {
    let text = format!(
        "(%n: size):
        %small = scratch<8>()
        %large = scratch<4000000>()
        store(%small[0], %n)
        store(%large[0], 1)
        store(%large[%n], 2)
        %a: int64 = call<{PEEK}, reads>(%small, 0)
        %b: int64 = call<{PEEK}, reads>(%large, 0)
        %c: int64 = call<{PEEK}, reads>(%large, 499999)
        yield %a, %b, %c"
    );
    check("scratch memory", &parse(&text), &[Lanes::ByCost], &[scalars(&[499_999])]);
}

#[test]
fn a_long_loop_heeds_a_request_to_stop() {
    for range in ["0, 9223372036854775807", "3, %n", "-5, 4000000000000"] {
        let text = format!(
            "(%n: size):
            call<{CANCEL}, ordered>()
            %sum = loop({range}, true, 0)
              block(%i, %total):
                %next = xor(%i, %total)
                yield true, %next
            yield %sum"
        );
        for (target, &lanes) in
            targets().into_iter().flat_map(|it| std::iter::repeat(it).zip(CHOICES))
        {
            let program =
                force::with(lanes, || optimize(parse(&text), target, false, &Stop::default()));
            let executable = Executable::new(program.unwrap());
            // SAFETY: it touches no memory.
            let run = |host: &mut dyn crate::Host, words: &mut [u64]| unsafe {
                executable.run(host, words)
            };
            let outcome = world::run(&scalars(&[1 << 40]), &[DType::Int64], 1, false, run);
            assert!(outcome.has_failed(), "{range}, {target:?}, {lanes:?}");
        }
    }
}
