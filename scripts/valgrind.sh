#!/usr/bin/env bash
# Runs the unit tests of the kernels under Valgrind's memcheck, or those of either crate that the
# arguments name, such as `runtime::tests::programs`. Needs valgrind.
set -euo pipefail
cd "$(dirname "$0")/.."

# A name that matches no test would pass.
for name in "$@"; do
    listed=$(cargo test --all-features --lib -- --list "$name")
    grep -q ': test$' <<<"$listed" || { echo "no test matches $name" >&2; exit 1; }
done

# Pooled and rounded buffers would hide most overruns.
export NETC_EXACT_BUFFERS=1
export NETC_KERNEL_SEEDS=${NETC_KERNEL_SEEDS:-40}
runner='["valgrind", "--error-exitcode=1", "--smc-check=all-non-file", "--redzone-size=128", "--partial-loads-ok=no", "--fair-sched=yes"]'
crates=()
(($#)) || crates=(--package netc-kernels)
exec cargo test "${crates[@]}" --all-features --lib --config "target.'cfg(all())'.runner = $runner" -- "$@"
