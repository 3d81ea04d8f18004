#!/bin/bash
# without_module.sh LIBRARY PROGRAM: the library needs no MPI, and says what it lacks when asked for it.
set -eu
if readelf --dynamic "$1" | grep -i 'NEEDED.*mpi'; then
  exit 1
fi
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cp "$1" "$folder"
export LD_LIBRARY_PATH=$folder
"$2"
if OMPI_COMM_WORLD_SIZE=2 "$2" >"$folder/output" 2>&1; then
  exit 1
fi
grep "need libtilerun_mpi.so" "$folder/output"
