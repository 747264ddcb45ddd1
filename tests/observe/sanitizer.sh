# The real compute-sanitizer on a GPU: sanitizer.sh MEMORY_BUGS COMPUTE_SANITIZER BEHAVIOUR
source "$(dirname "$0")/../cli/expect.sh"
program=$1 sanitizer=$2 behaviour=$3

# Alone, the program's bug goes unnoticed. Without a GPU it exits with 77.
"$program" "$behaviour"

if [ "$behaviour" = correct ]; then
    expect 0 "$sanitizer" --error-exitcode 9 "$program" correct
    says "ran to its end" "ERROR SUMMARY: 0 errors"
else
    output=$("$sanitizer" "$program" "$behaviour" 2>&1) || true
    says "Invalid __global__ write of size 4"
fi
echo "$output"
