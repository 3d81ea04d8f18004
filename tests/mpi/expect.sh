#!/bin/bash
# expect.sh OUTCOME LAYOUT RANKS ARGUMENT...: runs launch.sh, and checks that
#   succeeds    the job succeeds
#   all_end     that, and each rank prints a line that starts "rank R of N"
#   job_fails   rank 1 dies, and the job then fails without waiting for mpirun's time limit
#   others_end  rank 1 dies, and each of the others prints its line
set -u
outcome=$1 ranks=$3
shift
output=$("$(dirname "$0")/launch.sh" "$@" 2>&1)
status=$?
echo "$output"
[ $status != 77 ] || exit 77

ended=$(grep -oE "^rank [0-9]+ of $ranks\b" <<<"$output" | sort -u | wc -l)
died() { grep -q "^rank 1 dies" <<<"$output" && ! grep -q "time limit" <<<"$output"; }
case $outcome in
succeeds) [ $status = 0 ] ;;
all_end) [ $status = 0 ] && [ "$ended" = "$ranks" ] ;;
job_fails) died && [ $status != 0 ] ;;
others_end) died && [ "$ended" = $((ranks - 1)) ] ;;
*) false ;;
esac
