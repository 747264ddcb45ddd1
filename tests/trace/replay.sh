# forebay replay and report as users run them: replay.sh BIN_FOLDER CASE
here=$(dirname "$(realpath "$0")")
source "$here/../cli/expect.sh"
forebay=$(realpath "$1/forebay")
cd "$scratch"

MIB=$((1 << 20))

# log FILE ROW...: a row is THREAD,ACTION,POINTER,SIZE,STREAM.
log() {
    printf '%s\n' Thread,Action,Pointer,Size,Stream "${@:2}" >"$1"
}

# The first value of a key in $output.
value() {
    [[ $output =~ \"$1\":\ ([0-9]+) ]] || fail "the output has no $1"
    echo "${BASH_REMATCH[1]}"
}

# has KEY=VALUE...
has() {
    local pair
    for pair; do
        [ "$(value "${pair%=*}")" = "${pair#*=}" ] || fail "it is not so that $pair"
    done
}

# 100 MiB and 1 byte are live at the peak, after the large block could not use the small one's hole.
growing_log() {
    log growing.csv "1,free,0x9,5,0x2" "1,allocate,0xa,$((30 * MIB)),0x2" "2,allocate,0xb,$((40 * MIB)),0x77" \
        "2,free,0xa,$((30 * MIB)),0x2" "1,allocate,0xc,$((60 * MIB + 1)),0" "1,allocate failure,(nil),$((500 * MIB)),0" \
        "1,free,0xc,$((60 * MIB + 1)),0"
}

a_log_of_release_0_1_still_plays() {
    expect 0 "$forebay" replay "$here/logs/forebay-0.1.csv" --json
    has rows=13 skipped_lines=0 allocations=6 frees=6 failed=0 threads=2 logged_failures=1 peak_live_bytes=5246952 \
        legacy_calls=2 per_thread_calls=5 explicit_calls=3 streamless_calls=3 live_blocks_at_end=0
}

a_log_of_format_2_still_plays() {
    expect 0 "$forebay" replay "$here/logs/format-2.csv" --json
    has rows=11 skipped_lines=0 allocations=5 frees=5 logged_failures=1 logged_overflows=1
    expect 0 "$forebay" report "$here/logs/format-2.csv" -o page.html
    for text in '"query/jöin, \u0022left\u0022"' '\u000a*join (job.py:5)' '"limit":16777216' 'stacks=all'; do
        grep -qF -- "$text" page.html || fail "the report lacks $text"
    done
}

the_result_is_exact_and_a_refusal_exits_with_1() {
    growing_log
    expect 0 "$forebay" replay growing.csv --json
    has allocations=3 frees=2 failed=0 peak_live_bytes=$((100 * MIB + 1)) unmatched_frees=1 logged_failures=1 \
        foreign_frees=1 live_bytes_at_end=$((40 * MIB))
    [ "$(value peak_mapped_bytes)" -gt $((100 * MIB)) ] || fail "less was mapped than live"
    expect 1 "$forebay" replay --json --options limit=80MiB growing.csv
    has allocations=2 frees=1 failed=1 first_failed_line=6 peak_live_bytes=$((70 * MIB))
    expect 1 "$forebay" replay growing.csv --options limit=200MiB --retry-failures
    says "The first refusal was of 500.00 MiB at line 7, with 100.00 MiB live"
}

overflow_is_shown_from_the_log_and_from_the_replay() {
    growing_log
    expect 0 "$forebay" replay growing.csv --json --options limit=80MiB,overflow=1GiB,wait=1h,trace=again.csv
    has failed=0 overflow_allocs=1 overflow_total_bytes=$((60 * MIB + 1)) logged_overflows=0
    expect 0 "$forebay" replay again.csv
    says "overflowed       60.00 MiB in 1 blocks"
    tail -n +2 again.csv >headless.csv
    expect 0 "$forebay" replay headless.csv --json
    has allocations=3 logged_overflows=1 overflow_allocs=0 skipped_lines=0
    expect 0 "$forebay" replay growing.csv --json --find-limit --options overflow=1GiB
    [ "$(value smallest_limit_bytes)" -gt $((100 * MIB)) ] || fail "the search counted on the overflow"
    printf '%s\n' Action,Pointer,Size,Stream,Location,Location allocate,0xa,1,0,left,right free,0xa,1,0 >own.csv
    expect 0 "$forebay" replay own.csv --json
    has allocations=1 frees=1 logged_overflows=0
}

the_limit_found_is_the_smallest_that_runs() {
    growing_log
    expect 0 "$forebay" replay growing.csv --find-limit --json --options limit=4MiB
    has failed=0
    local limit
    limit=$(value smallest_limit_bytes)
    [ "$limit" -le $((108 * MIB)) ] || fail "it is far above the peak"
    expect 0 "$forebay" replay growing.csv --options "limit=$limit"
    expect 1 "$forebay" replay growing.csv --options "limit=$((limit - 2 * MIB))"
}

# The search plays the log on one new pool after another, and all of them write to the one trace.
a_run_of_the_search_equals_a_run_in_a_fresh_process() {
    growing_log
    echo 2,allocate,0xd,100,0x2 >>growing.csv
    expect 0 "$forebay" replay growing.csv --find-limit --json --options trace=search.csv
    local searched=$output limit
    limit=$(value smallest_limit_bytes)
    expect 0 "$forebay" replay growing.csv --json --options "limit=$limit,trace=fresh.csv"
    [ "$(grep pages_moved <<<"$output" | sed 's/"seconds.*//')" = \
        "$(grep pages_moved <<<"$searched" | sed 's/"seconds.*//')" ] || fail "the search gave $searched"
    [[ $(cut -d, -f3-5 search.csv) == *"$(tail -n +2 fresh.csv | cut -d, -f3-5)"* ]] ||
        fail "no run of the search had the addresses of the fresh one"
}

rows_among_a_programs_messages_are_played_and_the_rest_counted() {
    printf '%s\n' "25/03/11 08:15:40 INFO Backend: connected" Thread,Time,Action,Pointer,Size,Stream \
        9,08:15:41.000100,allocate,0xa00,4096,0x2 "25/03/11 08:15:42 WARN Store: spilled 1, kept 2" \
        9,08:15:43.000100,free,0xa00,4096,0x2 >stderr.log
    expect 0 "$forebay" replay stderr.log --json
    has rows=2 skipped_lines=2 peak_live_bytes=4096
    says "skipped 2 lines that are not rows; the first is line 1"
    expect 0 "$forebay" report stderr.log
    expect 0 grep -Eq '"skippedLines": ?2' stderr.log.html
    expect 0 "$forebay" replay - --json < <(grep -E ',(allocate|free),' stderr.log)
    has rows=2 skipped_lines=0 peak_live_bytes=4096
    never_says "skipped "
}

no_limit_is_found_for_a_log_larger_than_the_device() {
    growing_log
    FOREBAY_SIM_MEMORY_MIB=64 expect 1 "$forebay" replay growing.csv --find-limit
    says "under any limit"
    never_says "The smallest limit"
}

repeats_free_what_a_run_left_live() {
    growing_log
    expect 0 "$forebay" replay growing.csv --repeat 20 --json --options limit=110MiB
    has allocations=60 peak_live_bytes=$((100 * MIB + 1))
    [ "$(grep -c pages_moved <<<"$output")" = 21 ] || fail "each run should have its line"
}

# Threads and streams are renamed by their order of appearance, and pointers and times dropped.
shape() {
    awk -F, 'NR > 1 && $3 != "allocate failure" {
        if (!($1 in threads)) threads[$1] = ++thread_count
        if (!($6 in streams)) streams[$6] = $6 ~ /^0x(1|2|f+[01])$/ ? $6 : ++stream_count
        print threads[$1], $3, $5, streams[$6]
    }' "$1"
}

each_row_is_played_on_its_own_thread_and_stream() {
    expect 0 "$forebay" replay "$here/logs/forebay-0.1.csv" --options trace=again.csv
    expect 0 diff <(shape "$here/logs/forebay-0.1.csv") <(shape again.csv)
}

thousands_of_short_threads_and_streams_are_played() {
    awk 'BEGIN {
        print "Thread,Action,Pointer,Size,Stream"
        for (i = 1; i <= 1000; i++)
            printf "%d,allocate,%x,4096,0x2\n%d,free,%x,4096,0x%x00\n", i, i, i, i - 1, i
    }' >many.csv
    expect 0 "$forebay" replay many.csv --json --repeat 2
    has allocations=2000 frees=1998 threads=1000 peak_live_bytes=8192
}

a_log_may_come_through_a_pipe() {
    growing_log
    expect 0 "$forebay" replay - --json --repeat 2 < <(cat growing.csv; printf 1,allo)
    has allocations=6
    says "line 9 is cut off"
}

a_bad_file_or_flag_exits_with_2() {
    growing_log
    log bad.csv 1,allocate,0xa,1,0 1,allocate,0xb,lots,0
    local command
    for command in replay report; do
        expect 2 "$forebay" $command
        expect 2 "$forebay" $command absent.csv
        says "absent.csv: No such file"
        expect 2 "$forebay" $command .
        says "Is a directory"
        expect 2 "$forebay" $command bad.csv
        says "bad.csv: line 3: bad Size 'lots'"
        expect 2 "$forebay" $command growing.csv bad.csv
        expect 2 "$forebay" $command growing.csv --fast
        says "unknown flag '--fast'"
        expect 2 "$forebay" $command growing.csv --options limt=1G
        says limt
        expect 2 "$forebay" $command growing.csv --options device=63
    done
    expect 2 "$forebay" replay growing.csv --repeat 0
    expect 2 "$forebay" report growing.csv -o absent/page.html
    says "cannot write absent/page.html"
    expect 2 "$forebay" report growing.csv -o /dev/full
    [ ! -e bad.csv.html ] || fail "a bad log left a page"
}

nothing_overwrites_the_log() {
    growing_log
    cp growing.csv kept
    FOREBAY_CONF=trace=growing.csv expect 0 "$forebay" replay growing.csv
    [ "$(echo growing.*)" = growing.csv ] || fail "FOREBAY_CONF traced the replay"
    expect 0 "$forebay" replay growing.csv --options trace=growing.csv
    expect 2 "$forebay" report growing.csv -o ./growing.csv
    says "is the log itself"
    expect 0 cmp kept growing.csv
}

progress_shows_only_on_a_terminal() {
    growing_log
    expect 0 script -qec "$(printf %q "$forebay") replay growing.csv" /dev/null </dev/null
    says "% playing"
    expect 0 "$forebay" replay growing.csv
    never_says "% playing"
}

if [ "$FOREBAY_DRIVER" = cuda ] && [[ $("$forebay" doctor) == *"driver              none"* ]]; then
    echo "There is no GPU."
    exit 77
fi
"$2"
