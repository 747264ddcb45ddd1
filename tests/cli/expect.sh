# Checks for tests that run programs. Sourcing it makes $scratch, a folder that goes when the test ends.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
output=

fail() {
    printf 'FAILED: %s\n%s\n' "$1" "$output"
    exit 1
}

# expect STATUS COMMAND...: keeps what it wrote in $output.
expect() {
    local wanted=$1 status=0
    shift
    output=$("$@" 2>&1) || status=$?
    [ $status = "$wanted" ] || fail "$* exited with $status, not $wanted"
}

says() {
    local text
    for text; do
        [[ $output == *"$text"* ]] || fail "the output lacks '$text'"
    done
}

never_says() {
    [[ $output != *"$1"* ]] || fail "the output holds '$1'"
}
