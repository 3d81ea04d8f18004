#!/bin/bash
# check_profile.sh TILERUN PROFILED: `tilerun report` reads each level of cuda's swimlane.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

expect() {
    grep -q "$1" "$folder/summary" || { cat "$folder/summary"; echo "lacks: $1"; exit 1; }
}

for level in 1 2 4; do
    TILERUN_SWIMLANE=$level TILERUN_OUTPUT=$folder/$level "$1" run -p cuda -- "$2" > "$folder/summary" 2>&1 ||
        expect "a run that succeeds"
    "$1" report "$folder/$level" > "$folder/summary"
    expect "64 tasks on cuda, level $level: 62 kernel calls"
    expect " 39 .* fill$"
    expect " 20 .* increment$"
    expect "thread blocks: "
    if grep -e "^Notes" -e "schedulers:" -A3 "$folder/summary"; then exit 1; fi
    # The longest way has 9 or 10 fills, the task of three blocks, and 2 or 3 of each replay.
    [ "$level" = 1 ] || expect "^  1[4-7] tasks with"
done
