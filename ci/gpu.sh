#!/usr/bin/env bash
# Checks Keel on a GPU host, from the wheels that `./pixiw run gpu-bundle` wrote. Needs no network.
#
#   ci/gpu.sh [test] [demo] [clients] [stress] [bench] [-- COMMAND...]
#
# Tests, the demo and the clients run side by side. Then each other step, and COMMAND, has the GPU to itself.
# Logs go to $OUT, by default build/gpu-logs. PYTEST_ARGUMENTS, STRESS_ARGUMENTS and BENCH_ARGUMENTS narrow those steps.
# A step is stopped after STEP_SECONDS, by default 290, or 580 for the benchmarks, which keep the groups they have ended.
# $PYTHON, by default python3, needs PyTorch, CuPy, JAX, numba-cuda, ml-dtypes, pytest-xdist and Hypothesis.
set -uo pipefail
cd "$(dirname "$0")/.."

steps=()
while [[ $# -gt 0 && $1 != -- ]]; do
  [[ $1 =~ ^(test|demo|clients|stress|bench)$ ]] || { echo "gpu.sh: there is no step $1" >&2; exit 2; }
  steps+=("$1")
  shift
done
[[ $# -gt 0 ]] && shift
[[ ${#steps[@]} -gt 0 || $# -gt 0 ]] || steps=(test demo bench)

bundle=build/gpu-bundle
[[ -d $bundle/keel ]] || { echo "gpu.sh: there is no $bundle; run ./pixiw run gpu-bundle" >&2; exit 2; }
export PYTHON=${PYTHON:-python3}
logs=${OUT:-$PWD/build/gpu-logs}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$logs" "$work/cub"

installs=()
for folder in "$bundle"/*/; do
  "$PYTHON" -m pip install -q --no-index --no-deps --no-warn-conflicts --disable-pip-version-check \
    --root-user-action=ignore --target "$work/$(basename "$folder")" "$folder"*.whl &
  installs+=($!)
done
[[ -f $bundle/cub.tar.xz ]] && tar -xf "$bundle/cub.tar.xz" -C "$work/cub"
tar -xf "$bundle/rust.tar.xz" -C "$work" || exit 1
for install in "${installs[@]}"; do wait "$install" || exit 1; done

export KEEL_SITE=$work/keel KEEL_PEER_PYTHONPATH=$work/peer
export KEEL_COMPUTE_PEER_PYTHONPATH=${KEEL_COMPUTE_PEER_PYTHONPATH:-$work/compute-peer}
export KEEL_CLIENTS_PYTHONPATH=$work/clients KEEL_CUB=$work/cub KEEL_CACHE_DIR=$work/cache KEEL_REQUIRE_GPU=1
export KEEL_RUST_SAVED=$work/rust
export PYTHONPATH=$KEEL_SITE:$work/dask XLA_PYTHON_CLIENT_PREALLOCATE=false
"$PYTHON" - <<'PYTHON' || exit 1
import importlib, os
for name in ("pathfinder", "bindings", "core", "jit", "compute", "math", "tile"):
    module = importlib.import_module(f"cuda.{name}")
    assert module.__version__.endswith("+keel") and module.__file__.startswith(os.environ["KEEL_SITE"]), module
PYTHON

limited() { timeout --signal=INT --kill-after=10 "${STEP_SECONDS:-290}" "$@"; }
step_test() {
  eval "limited \"\$PYTHON\" -m pytest -q -n $(($(nproc) * 3 / 4 + 1)) --dist worksteal -p no:cacheprovider" \
    "--tb=short --durations=15 -p no:benchmark -o faulthandler_timeout=100 -o faulthandler_exit_on_timeout=true" \
    "-m 'not workspace' ${PYTEST_ARGUMENTS:-}"
}
step_demo() { limited "$PYTHON" ci/check_demo.py; }
step_clients() { limited ci/clients.sh; }
step_stress() { eval "limited \"\$PYTHON\" -m pytest -q -p no:cacheprovider --tb=short --durations=25 -m gpu ${STRESS_ARGUMENTS:-stress}"; }
step_bench() { eval "STEP_SECONDS=${STEP_SECONDS:-580} limited \"\$PYTHON\" benchmarks/run.py --json \"\$logs/benchmarks.json\" ${BENCH_ARGUMENTS:-}"; }

run_step() {
  local start=$SECONDS
  "step_$1" >"$logs/$1.log" 2>&1
  local status=$?
  echo "== $1: status $status after $((SECONDS - start)) s"$'\n'"$(tail -n 12 "$logs/$1.log" | cut -c -160)"
  return $status
}

failed=0
running=()
for step in "${steps[@]}"; do
  [[ $step == stress || $step == bench ]] || { run_step "$step" & running+=($!); }
done
for job in "${running[@]}"; do wait "$job" || failed=1; done
for step in stress bench; do
  [[ " ${steps[*]} " == *" $step "* ]] && { run_step "$step" || failed=1; }
done
[[ $# -gt 0 ]] && { "$@" || failed=1; }
exit $failed
