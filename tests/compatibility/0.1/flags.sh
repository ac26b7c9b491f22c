#!/usr/bin/env bash
# Usage: flags.sh WEFT PLUGIN TARGET. It writes into the current folder.
set -euxo pipefail
weft=$1 plugin=$2 target=$3
here=$(dirname "$0")
model=$here/offset.onnx
export XDG_CACHE_HOME=$PWD/cache
rm -rf cache out library test new.jsonl

exits_with() {
  local status=0
  "$weft" "${@:2}" || status=$?
  [[ $status == "$1" ]]
}
prints() { [[ $("$weft" "${@:2}") == *"$1"* ]]; }

prints "weft " --version
prints layer ops --plugin "$plugin"
prints dense ops --markdown
prints fuse passes
exits_with 1 run absent.onnx
exits_with 2 run "$model" --no-such-flag

"$weft" run "$model" --input x="$here/x.npy" --output-dir out --threads 1 --target "$target" --opt-level 1 \
  --disable-pass merge_common --require-pass fuse --time-passes --print-passes --diff-passes
cmp <(tail -c 32 out/output_0.npy) <(tail -c 32 "$here/y.npy")
"$weft" cache
"$weft" cache --clear

printf 'red\ngreen\nblue\n' >labels.txt
prints green run "$here/colour.onnx" --input "$here/grey.png" --resize 4 --crop 2 --mean 0.5,0,0.5 --std 0.5,0.5,0.5 \
  --labels labels.txt --top 1 --no-cache

mkdir -p test/test_data_set_0
cp "$model" test/model.onnx
cp "$here"/{input,output}_0.pb test/test_data_set_0
prints "1 passed, 0 failed" check test --rtol 1e-3 --atol 1e-6 --per-node
cp "$here/input_0.pb" test/test_data_set_0/output_0.pb
exits_with 1 check test

"$weft" bench "$model" --shape x=2x4 --runs 2 --json --profile --trace trace.json >bench.json
for key in median_ms min_ms compile_s runs threads target activation_bytes live_bytes kernels; do
  grep -q "\"$key\"" bench.json
done
grep -q traceEvents trace.json

for level in graph dot definition schedule loops halide llvm asm; do
  [[ -n $("$weft" show "$model" --ir $level) ]]
done
"$weft" show "$model" --after fuse --kernel k0 --html page.html
[[ -s page.html ]]

"$weft" compile "$model" --shape x=2x4 --target "$target" --name mine --no-archive -o library
cmp library/mine.weights "$here/offset.weights"
[[ -s library/mine.h && -s library/mine.hpp ]]

layer=(--plugin "$plugin" --op layer --attr rows=12 --target "$target" --threads 1)
"$weft" show "${layer[@]}" --ir loops >default.txt
"$weft" show "${layer[@]}" --ir loops --db "$here/tuning.jsonl" >tuned.txt
"$weft" show "${layer[@]}" --ir loops --schedule "$here/schedule.json" >scheduled.txt
cmp tuned.txt scheduled.txt
[[ $(<tuned.txt) != "$(<default.txt)" ]]

cp "$here/tuning.jsonl" new.jsonl
"$weft" tune --plugin "$plugin" --op triple --shape x=100 --db new.jsonl --seconds 100 --trials 1 --seed 1 \
  --timeout 100 --random --show-schedules
(($(wc -l <new.jsonl) > $(wc -l <"$here/tuning.jsonl")))
