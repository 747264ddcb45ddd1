#!/usr/bin/env bash
# Builds a libFuzzer target under ASan and UBSan, and runs it from its seeds. A failing input is left in the
# current folder. Exits with 77 without clang and its fuzzer runtime.
#
#   tests/trace/fuzz.sh log|options [LIBFUZZER_FLAG...]     such as -max_total_time=600
here=$(dirname "$(realpath "$0")")
source "$here/../cli/expect.sh"
root=$here/../..
target=$1
shift

clang=$(command -v clang-14 clang | head -n 1) || true
if [ -z "$clang" ] || ! compgen -G "$("$clang" -print-resource-dir)/lib/*/libclang_rt.fuzzer*" >/dev/null; then
    echo "Fuzzing needs clang and libclang-rt-dev."
    exit 77
fi

sources=("$root"/src/base/{error,options,option_table,text,words}.c)
seeds=("$here/seeds/$target")
if [ "$target" = log ]; then
    sources+=("$root"/src/trace/{columns,containers,lines,reader,steps,texts,values}.c "$root"/src/tags/interner.c)
    seeds+=("$here/logs")
fi
"$clang" -std=c11 -D_GNU_SOURCE -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined \
    -fno-sanitize-recover=all -I "$root/include" -I "$root/src" "$here/fuzz_$target.c" "${sources[@]}" \
    -o "$scratch/fuzz"

# The sanitizers of older compilers cannot start under the address randomisation of newer kernels.
launcher=(setarch "$(uname -m)" -R)
"${launcher[@]}" true 2>/dev/null || launcher=()
mkdir "$scratch/corpus"
"${launcher[@]}" "$scratch/fuzz" -timeout=10 "$@" "$scratch/corpus" "${seeds[@]}"
