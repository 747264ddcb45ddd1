# Builds the project another way and runs it: variant.sh WHAT_DOCTOR_MUST_SAY CMAKE_FLAG...
here=$(dirname "$0")
source "$here/../cli/expect.sh"

expect 0 cmake -S "$here/../.." -B "$scratch" -DFOREBAY_TESTS=OFF -DCMAKE_BUILD_TYPE=None "${@:2}"
expect 0 cmake --build "$scratch"
expect 0 "$scratch/bin/forebay" doctor
says "$1"
expect 0 "$scratch/bin/forebay" demo --buffers 200
expect 0 python3 "$here/load.py" "$scratch/lib/libforebay.so"
