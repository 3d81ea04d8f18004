#!/usr/bin/env bash
# Installs a build, moves the prefix, and uses it as a C user and a C++ user would.
# usage: check.sh CMAKE BUILD_DIR
set -euxo pipefail
cmake=$1 build=$2
here=$(dirname "$(realpath "$0")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset LD_LIBRARY_PATH DESTDIR

"$cmake" --install "$build" --prefix "$work/first"
prefix=$work/moved
mv "$work/first" "$prefix"
cd "$work"
PKG_CONFIG_PATH=$(dirname "$(find "$prefix" -name tilerun.pc)")
export PKG_CONFIG_PATH

read -ra flags <<<"$(pkg-config --cflags --libs tilerun)"
cc -std=c11 -Wall -Wextra -Wpedantic -Werror "$here/scale.c" "${flags[@]}" -o scale
./scale
"$prefix/bin/tilerun" run --threads 3 ./scale
test "$("$prefix/bin/tilerun" --version)" = "tilerun $(pkg-config --modversion tilerun)"

"$cmake" -S "$here" -B cpp -DCMAKE_PREFIX_PATH="$prefix"
"$cmake" --build cpp
cpp/add

# Any other symbol could displace one of the user's own, such as a BLAS's dgemm_.
nm -D --defined-only --format=posix "$(pkg-config --variable=libdir tilerun)/libtilerun.so" >symbols
grep -q '^tr_open ' symbols
if grep -v '^tr_' symbols; then
    echo "libtilerun.so must export only tr_*, and it exports the symbols above" >&2
    exit 1
fi
