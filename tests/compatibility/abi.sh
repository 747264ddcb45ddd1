# Compares the library with the ABI of each release, by libabigail: abi.sh CMAKE_FLAG...
# With FOREBAY_KEEP_ABI=FILE it writes this tree's ABI there instead, for a new release.
here=$(dirname "$(realpath "$0")")
source "$here/../cli/expect.sh"
root=$(realpath "$here/../..")
if ! command -v abidiff >/dev/null || [ "$(uname -m)" != x86_64 ]; then
    echo "The comparison needs abigail-tools, on x86-64."
    exit 77
fi

expect 0 cmake -S "$root" -B "$scratch" -DFOREBAY_TESTS=OFF -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS="-g -ffile-prefix-map=$root=." "$@"
expect 0 cmake --build "$scratch" --target forebay
expect 0 abidw --exported-interfaces-only --drop-private-types --headers-dir "$root/include" --no-show-locs \
    --no-corpus-path --no-comp-dir-path --no-elf-needed --type-id-style hash --out-file "$scratch/now.xml" "$scratch/lib/libforebay.so"
if [ -n "${FOREBAY_KEEP_ABI:-}" ]; then
    exec cp "$scratch/now.xml" "$FOREBAY_KEEP_ABI"
fi
for release in "$here"/abi-*.xml; do
    python3 "$here/cut_structs.py" "$scratch/now.xml" "$release" >"$scratch/cut.xml"
    expect 0 abidiff --no-added-syms "$release" "$scratch/cut.xml"
done
