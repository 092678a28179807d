#!/bin/sh
# Runs `linkpilot` on the kernels that were compiled when the image was built.
set -eu
prefix=$(dirname "$0")/..

# numba compiles for the exact CPU that it runs on, which another machine's would not match.
# Every x86-64 CPU with AVX2 can share kernels for this level, and every Arm CPU generic ones.
if [ -z "${NUMBA_CPU_NAME:-}" ]; then
    if grep -qw avx2 /proc/cpuinfo; then NUMBA_CPU_NAME=x86-64-v3; else NUMBA_CPU_NAME=generic; fi
    export NUMBA_CPU_NAME NUMBA_CPU_FEATURES=
fi

# numba will not read a cache that it cannot write to, and the root may be read-only.
if [ ! -d "$NUMBA_CACHE_DIR" ] && ! cp -R "$prefix/kernels" "$NUMBA_CACHE_DIR"; then
    echo "error: $NUMBA_CACHE_DIR must be writable; on a read-only root, mount a tmpfs at /tmp" >&2
    exit 1
fi
exec "$prefix/bin/linkpilot" "$@"
