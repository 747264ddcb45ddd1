# What the scripts of this folder share. Sourcing it moves to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
jobs=${FOREBAY_JOBS:-$(nproc)}

have() {
    command -v "$1" >/dev/null
}

step() {
    printf '\n== %s (%d s in)\n' "$*" "$SECONDS"
}

# configure FOLDER [CMAKE_FLAG...]
configure() {
    local folder=$1
    shift
    if have ninja; then
        export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
    fi
    cmake -S . -B "$folder" "$@"
}

# The build that the tests, the GPU run and the linters share: everything that this machine can compile.
configure_everything() {
    configure build -DCMAKE_BUILD_TYPE=Release -DFOREBAY_TESTS=ON -DFOREBAY_EXAMPLES=ON -DFOREBAY_BENCHMARKS=ON \
        -DFOREBAY_PYTHON_REQUIRE_ALL="${FOREBAY_PYTHON_REQUIRE_ALL:-OFF}"
}
