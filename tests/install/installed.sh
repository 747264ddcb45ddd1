# The installed copy as users meet it: installed.sh BUILD_FOLDER LIB_FOLDER CASE
# The prefix is moved after the install, since nothing in it may depend on where it was.
here=$(dirname "$0")
source "$here/../cli/expect.sh"
prefix=$scratch/moved
lib=$prefix/$2

expect 0 cmake --install "$1" --prefix "$scratch/first"
mv "$scratch/first" "$prefix"
cd "$scratch"

need() {
    command -v "$1" >/dev/null || { echo "There is no $1." && exit 77; }
}

installed_package_serves_cmake() {
    need c++
    expect 0 cmake -S "$here/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix"
    expect 0 cmake --build consumer
    for program in c_forebay cxx_forebay; do
        expect 0 consumer/$program
        says "read back 42"
    done
    LD_LIBRARY_PATH=$lib expect 0 consumer/c_forebay_static
    says "read back 42"
    expect 0 readelf -d consumer/c_forebay_static
    never_says libforebay
}

# pkg-config's output is meant to be split into words.
# shellcheck disable=SC2046
installed_package_serves_pkg_config() {
    need pkg-config
    need c++
    export PKG_CONFIG_PATH=$lib/pkgconfig LD_LIBRARY_PATH=$lib
    local strict=(-Wall -Wextra -Wpedantic -Werror)
    expect 0 cc -std=c11 "${strict[@]}" "$here/consumer/consumer.c" -o shared $(pkg-config --cflags --libs forebay)
    expect 0 cc "$here/consumer/consumer.c" -o static \
        $(pkg-config --static --cflags --libs forebay | sed 's/-lforebay/-l:libforebay.a/')
    expect 0 c++ -std=c++17 "${strict[@]}" "$here/consumer/consumer.cpp" -o cxx $(pkg-config --cflags --libs forebay)
    expect 0 cc -std=c11 "${strict[@]}" -DCUDA_API_PER_THREAD_DEFAULT_STREAM -fsyntax-only -x c - \
        $(pkg-config --cflags forebay) <<<'#include <forebay/helpers.h>'
    for program in shared static cxx; do
        expect 0 ./$program
        says "read back 42"
    done
    expect 0 "$prefix/bin/forebay" --version
    says "forebay $(pkg-config --modversion forebay)"
}

installed_libraries_export_the_header_and_link_no_cuda() {
    grep -ohP '^FOREBAY_API .*?\Kforebay_\w+(?=\()' "$prefix"/include/forebay/{forebay,helpers}.h | sort >declared
    expect 0 diff declared <(nm -D --defined-only "$lib/libforebay.so" | awk '$2 != "A" {print $3}' |
        sed 's/@@FOREBAY_0$//' | sort)
    expect 0 diff declared <(nm -g --defined-only "$lib/libforebay.a" | awk 'NF == 3 {print $3}' | sort)
    expect 0 readelf -d "$lib/libforebay.so"
    says "[libforebay.so.0]" NODELETE
    never_says libjemalloc.so
    never_says STATIC_TLS
    expect 0 readelf -d "$lib"/libforebay*.so "$prefix/bin/forebay"
    never_says "Shared library: [libcuda"
}

installed_library_loads_in_ctypes() {
    need python3
    expect 0 python3 "$here/load.py" "$lib/libforebay.so.0"
}

installed_command_finds_its_simulator() {
    ln -s "$prefix/bin/forebay" linked
    expect 0 ./linked doctor
    says "moved/" "libforebay_sim.so" "works"
    expect 0 ./linked run -- true
}

the_example_of_the_c_tour_runs() {
    sed -n '/^```c$/,/^```$/{/^```$/q;/^```/!p}' "$here/../../docs/api.md" >example.c
    expect 0 cc -std=c11 -Wall -Wextra -Werror example.c -o example -pthread -I"$prefix/include" -L"$lib" \
        -Wl,-rpath,"$lib" -lforebay
    FOREBAY_SIM_STRICT=1 expect 0 ./example
    says "read 42; 1 foreign free"
}

"$3"
