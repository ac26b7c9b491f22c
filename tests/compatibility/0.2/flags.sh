#!/usr/bin/env bash
# Usage: flags.sh WEFT PLUGIN
set -euxo pipefail
weft=$1 plugin=$2
model=$(dirname "$0")/offset.onnx

"$weft" bench "$model" --size rows=3 --runs 2 --no-cache
"$weft" bench --plugin "$plugin" --op square --size n=9 --gradient x --runs 2 --no-cache
[[ -n $("$weft" show --plugin "$plugin" --op square --ir funcs) ]]
