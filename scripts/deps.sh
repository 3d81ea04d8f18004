#!/usr/bin/env bash
# Installs what the named groups need and this machine lacks. With nothing missing it does nothing.
# usage: deps.sh {build|test|lint|models|fuzz|peers|torch}...
#
# Python packages go to $VENV, Taskflow to $TASKFLOW_PREFIX and llama.cpp to $LLAMA_PREFIX; the
# Makefile sets them. A peer of the benchmark that cannot be had is reported, and is no error.
set -euo pipefail

needed=() optional=() # Debian packages

has_command() { command -v "$1"; }
has_header() { cc -E -x c - <<<"#include <$1>"; }
has_llvm_openmp() { clang -fopenmp -E -x c - <<<"#include <omp.h>"; }
has_python_headers() {
    python3 -c 'import os, sysconfig as s; os.stat(s.get_path("include") + "/Python.h")'
}
has_libfuzzer() { clang -E -x c++ - <<<"#include <fuzzer/FuzzedDataProvider.h>"; }
has_starpu() { pkg-config starpu-1.4 || pkg-config starpu-1.3; }

# need PACKAGE PROBE...: probes look for the thing itself, however it was installed.
need() { "${@:2}" &>/dev/null || needed+=("$1"); }
want() { "${@:2}" &>/dev/null || optional+=("$1"); }

find_missing_packages() {
    case $1 in
    build)
        need gcc has_command cc
        need libc6-dev has_header stdio.h
        need cmake has_command cmake
        need pkg-config has_command pkg-config
        need libsleef-dev has_header sleef.h
        ;;
    test)
        need libcmocka-dev pkg-config cmocka
        need g++ has_command c++
        need libjansson-dev pkg-config jansson
        need libopenblas-dev pkg-config openblas
        need libopenmpi-dev has_command mpicc
        need openmpi-bin has_command mpirun
        need iproute2 has_command ip
        need python3-dev has_python_headers
        need python3-venv python3 -c 'import ensurepip'
        need chromium has_command chromium
        need graphviz has_command dot
        ;;
    lint)
        need clang has_command clang
        need clang-format has_command clang-format
        need clang-tidy has_command clang-tidy
        need python3-venv python3 -c 'import ensurepip'
        ;;
    models) need spin has_command spin ;;
    fuzz)
        need clang has_command clang
        need libclang-rt-dev has_libfuzzer
        ;;
    peers)
        need g++ has_command c++
        need python3 has_command python3
        want clang has_command clang
        want libopenblas-dev pkg-config openblas
        want libomp-dev has_llvm_openmp
        want libstarpu-dev has_starpu
        want libtbb-dev pkg-config tbb
        ;;
    torch) want python3-venv python3 -c 'import ensurepip' ;;
    *)
        echo "deps.sh: no group is called \"$1\"" >&2
        exit 2
        ;;
    esac
}

apt_install() {
    local sudo=
    has_command apt-get >/dev/null || return
    if ((EUID != 0)); then
        # sudo may ask for a password only where someone is there to type it.
        has_command sudo >/dev/null && { sudo -n true 2>/dev/null || [[ -t 0 ]]; } || return
        sudo=sudo
    fi
    echo "Installing with ${sudo:+sudo }apt-get: $*"
    # One stale source fails the update, though the packages may be in another.
    $sudo apt-get update -qq || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@"
}

# pip_install NAME[==VERSION]...: a package that is there already stays, whatever its version.
pip_install() {
    local requirement missing=()
    for requirement; do
        "$VENV/bin/python" -c 'import importlib.metadata as m, sys; m.version(sys.argv[1])' \
            "${requirement%==*}" &>/dev/null || missing+=("$requirement")
    done
    ((${#missing[@]})) || return 0
    echo "Installing with pip into $VENV: ${missing[*]}"
    { [[ -x $VENV/bin/pip ]] || python3 -m venv "$VENV"; } &&
        "$VENV/bin/pip" install --quiet --disable-pip-version-check "${missing[@]}"
}

# conda_install PREFIX HEADER ARGUMENT...: does nothing if the prefix has the header.
conda_install() {
    [[ -f $1/include/$2 ]] && return
    local client
    client=$(type -P micromamba mamba conda | head -n 1) || true
    [[ $client ]] || return
    echo "Installing from conda-forge into $1: ${*:3}"
    "$client" create --quiet --yes --prefix "$(realpath -m "$1")" --override-channels \
        --channel conda-forge "${@:3}"
}

for group; do find_missing_packages "$group"; done
if ((${#needed[@]})) && ! apt_install "${needed[@]}"; then
    echo "These are missing and could not be installed. On Debian or Ubuntu, run as root:" >&2
    echo "    apt-get install ${needed[*]}" >&2
    exit 1
fi
if ((${#optional[@]})) && ! apt_install "${optional[@]}"; then
    echo "Peers missing: these Debian packages could not be installed: ${optional[*]}" >&2
fi

for group; do
    case $group in
    test) pip_install numpy ml_dtypes pytest safetensors tokenizers jinja2 ;;
    # Pinned, so that a new release's new rules do not fail an old commit.
    lint) pip_install ruff==0.17.8 mypy==2.5.0 numpy ;;
    peers)
        conda_install "$TASKFLOW_PREFIX" taskflow/taskflow.hpp --no-deps taskflow=4 ||
            echo "Peer missing: Taskflow 4. Install micromamba, or set TASKFLOW_PREFIX." >&2
        conda_install "$LLAMA_PREFIX" llama.h 'llama.cpp=*=cpu*' ||
            echo "Peer missing: llama.cpp. Install micromamba, or set LLAMA_PREFIX." >&2
        ;;
    torch) pip_install numpy torch transformers gguf ||
        echo "Peer missing: PyTorch could not be installed." >&2 ;;
    esac
done
