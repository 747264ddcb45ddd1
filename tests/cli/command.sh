# The forebay command as users run it: command.sh BIN_FOLDER CASE
here=$(dirname "$0")
source "$here/expect.sh"
forebay=$1/forebay
skip_wait=$1/forebay_skip_wait

usage_errors_exit_with_2() {
    expect 2 "$forebay"
    says "Usage: forebay COMMAND"
    expect 2 "$forebay" docter
    says "did you mean 'doctor'?"
    expect 2 "$forebay" --frobnicate
    says "unknown flag '--frobnicate'"
    expect 2 "$forebay" demo --threads 1
    says "from 2 to 256"
    expect 2 "$forebay" demo --buffers=12x
    says "not '12x'"
    expect 2 "$forebay" demo --buffers
    says "--buffers needs a value"
    expect 2 "$forebay" demo --sim --fast
    says "unknown flag '--fast'"
    expect 2 "$forebay" demo --options limit=1,5G
    says "decimal point"
    for command in demo "replay log.csv" "report log.csv"; do
        expect 2 "$forebay" $command --options limit=1G --options debug=on
        says "give --options once"
    done
    expect 2 "$forebay" doctor now
    expect 2 "$forebay" options limt=1G
    says "did you mean 'limit'?"
}

every_command_answers_help() {
    expect 0 "$forebay" --version
    [[ $output =~ ^forebay\ [0-9]+\.[0-9]+\.[0-9]+$ ]] || fail "not a version"
    for command in demo run replay report doctor options; do
        expect 0 "$forebay" --help
        says "  $command "
        expect 0 "$forebay" "$command" --help
        says "forebay $command"
        expect 0 "$forebay" help "$command"
        says "forebay $command"
    done
    expect 1 sh -c '"$0" --help >/dev/full' "$forebay"
    says "cannot write"
}

the_options_page_is_the_table() {
    "$forebay" options --markdown >"$scratch/table"
    expect 0 diff "$scratch/table" <(sed -n '/^| option |/,/^$/{/./p}' "$here/../../docs/options.md")
    expect 0 "$forebay" options
    says "limit=SIZE|PERCENT|none"
    FOREBAY_CONF=debug expect 0 "$forebay" options "Limit = 1.5 gb"
    says "limit=1536MiB" "debug=on"
}

demo_finds_every_byte_right() {
    expect 0 "$forebay" demo
    echo "$output"
    says "Every byte was right" "Throughput" "foreign frees" "live at the end 0 B"
    expect 0 "$forebay" demo --threads 3 --buffers 500 --options backing=plain
    says "Every byte was right" "foreign frees   500"
}

demo_fails_on_a_pool_that_skips_waits() {
    expect 1 "$skip_wait" demo
    echo "$output"
    says "FAILED: wrong bytes"
    never_says "Every byte was right"
    [ "$FOREBAY_DRIVER" = cuda ] || says "FAILED: the simulator's order checker"
}

demo_uses_the_simulator_without_a_gpu() {
    cd "$scratch"
    expect 0 env -u FOREBAY_DRIVER CUDA_VISIBLE_DEVICES= "$forebay" demo --buffers 100
    [[ ${output%%$'\n'*} == *"simulated device"* ]] || fail "the first line does not say so"
    FOREBAY_DRIVER=cuda CUDA_VISIBLE_DEVICES= expect 1 "$forebay" demo
    never_says "Running on"
    FOREBAY_DRIVER=cuda expect 0 "$forebay" demo --sim --buffers 100
}

demo_reports_a_refusal() {
    expect 1 "$forebay" demo --options fail_nth=50
    says "forebay demo: "
    never_says "Every byte was right"
}

doctor_tries_a_pool() {
    echo precious >"$scratch/trace.csv"
    FOREBAY_CONF="limit=1G,fail_nth=1,trace='$scratch/trace.csv'" expect 0 "$forebay" doctor
    echo "$output"
    says "device 0" "virtual memory" "context fence" "jemalloc" "limit=1GiB" "trial pool          works"
    [ "$(cat "$scratch/trace.csv")" = precious ] || fail "it overwrote the trace"
}

doctor_explains_each_absence() {
    FOREBAY_DRIVER=cuda CUDA_VISIBLE_DEVICES= expect 0 "$forebay" doctor
    says "driver              none" "need no GPU" "options in force"
    FOREBAY_SIM_VMM=0 FOREBAY_SIM_DRIVER_VERSION=12020 FOREBAY_SIM_DEVICES=2 expect 0 "$forebay" doctor
    says "simulated" "CUDA 12.2" "device 1" "fall back to backing=plain" "synchronises the context"
    FOREBAY_CONF=limit=lots expect 1 "$forebay" doctor
    says "no pool can be made" "lots"
    FOREBAY_CONF=device=5 expect 1 "$forebay" doctor
    says "no device 5"
}

if [ "$FOREBAY_DRIVER" = cuda ] && [[ $("$forebay" doctor) == *"driver              none"* ]]; then
    echo "There is no GPU."
    exit 77
fi
"$2"
