/* The table of options, and how each kind of value is read and written. */
#include "base/option_table.h"

#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIXED false
#define CHANGEABLE true
#define ROW(name, kind, changeable, values, default_value, help)                               \
    {                                                                                          \
        {#name, values, default_value, help, changeable}, kind, offsetof(struct options, name) \
    }

static const struct option_row rows[] = {
    ROW(device, OPTION_DEVICE, FIXED, "NUMBER|current", "current",
        "The device. A thread with no current context gets device 0."),
    ROW(context, OPTION_CHOICE, FIXED, "primary|current", "primary",
        "Whether the pool belongs to the device's primary context or to the caller's current one."),
    ROW(backing, OPTION_CHOICE, FIXED, "virtual|plain|pinned|managed", "virtual",
        "Where bytes come from: movable pages (plain on a device without them), cuMemAlloc chunks, pinned "
        "host memory or managed memory."),
    ROW(initial, OPTION_SIZE, FIXED, "SIZE|PERCENT|none", "none", "Memory mapped when the pool is made."),
    ROW(limit, OPTION_LIMIT, CHANGEABLE, "SIZE|PERCENT|none", "none",
        "The most memory that the pool maps. With none, a full device is the limit."),
    ROW(overflow, OPTION_OVERFLOW, FIXED, "SIZE|PERCENT|none", "none",
        "The most pinned host memory that serves requests for which the device has no room. A percentage is "
        "of the host's memory, or of the cgroup's if that is less."),
    ROW(wait, OPTION_DURATION, FIXED, "DURATION|none", "none",
        "How long a request that does not fit waits for other threads to free memory."),
    ROW(headroom, OPTION_HEADROOM, CHANGEABLE, "SIZE|PERCENT|auto", "auto",
        "How far the pool grows past its peak of live bytes before it moves pages or waits. A percentage is "
        "of that peak."),
    ROW(release_threshold, OPTION_SIZE, CHANGEABLE, "SIZE|PERCENT|none", "none",
        "Free memory above this goes back to the driver. With none, it stays until a trim."),
    ROW(page_size, OPTION_PAGE_SIZE, FIXED, "SIZE|auto", "auto",
        "The unit in which memory is mapped and moved: a power of two from 2 MiB to 1 GiB. With auto, pages "
        "come in the sizes that suit the requests and the room left."),
    ROW(fence, OPTION_CHOICE, FIXED, "auto|context|never", "auto",
        "Which wide fences may reach the memory of parked threads and destroyed streams. Programs that never "
        "capture can use context; those whose kernels wait on later work need never."),
    ROW(checks, OPTION_SWITCH, FIXED, "on|off", "on",
        "Off skips the two driver calls of each alloc and free. It is safe only with one context, no capture "
        "and no destroyed stream."),
    ROW(peers, OPTION_DEVICES, FIXED, "NUMBER+NUMBER|all|auto|none", "none",
        "Other devices whose kernels may reach the pool's memory. Auto is all, with the plain backing if "
        "some device cannot reach it, so that copies to that device work. It is the default of the CuPy, RMM "
        "and Numba hooks."),
    ROW(exportable, OPTION_SWITCH, FIXED, "on|off", "off",
        "Pages can be exported as POSIX file descriptors."),
    ROW(rdma, OPTION_SWITCH, FIXED, "on|off", "off", "Pages can be used for GPUDirect RDMA."),
    ROW(decompress, OPTION_SWITCH, FIXED, "on|off", "off", "Pages can serve the hardware decompressor."),
    ROW(fail_nth, OPTION_COUNT, CHANGEABLE, "NUMBER|none", "none",
        "Refuses the nth allocation from now, to test a program's handling of out-of-memory."),
    ROW(debug, OPTION_SWITCH, FIXED, "on|off", "off",
        "Poisons freed blocks and guards the ends of live ones."),
    ROW(stacks, OPTION_STACKS, FIXED, "SIZE|on|all|off|auto", "auto",
        "Samples the call stack once for about every so many bytes, and for each larger block. On means a "
        "thousandth of the limit or the device. Auto is on when oom_dump is set."),
    ROW(trace, OPTION_PATH, FIXED, "PATH|none", "none",
        "Records every call in this file, in RMM's log format."),
    ROW(oom_dump, OPTION_PATH, FIXED, "PATH|none", "none",
        "The first refusal writes who holds the memory to this file, as an HTML page."),
    ROW(mode, OPTION_CHOICE, FIXED, "safe|fast", "safe",
        "Preload only. A safe free waits for the device, as cudaFree does; a fast one does not."),
    ROW(cache_limit, OPTION_SIZE, FIXED, "SIZE|PERCENT|auto", "auto",
        "Preload only. The most freed memory that is kept for reuse."),
    ROW(summary, OPTION_SWITCH, FIXED, "on|off", "off", "Preload only. Prints the counters at exit."),
};

const struct option_row *option_row(size_t index)
{
    return index < COUNT_OF(rows) ? &rows[index] : NULL;
}

const struct option_info *options_info(size_t index)
{
    return index < COUNT_OF(rows) ? &rows[index].info : NULL;
}

void options_default(struct options *options)
{
    *options = (struct options){.device = FOREBAY_CURRENT_DEVICE, .checks = true};
}

/* ---- Reading ---- */

#define ON_WORDS "on|true|yes|1"
#define OFF_WORDS "off|false|no|0"

static const char *set_switch(bool *field, struct slice text)
{
    *field = word_index(text, ON_WORDS) >= 0;
    return *field || word_index(text, OFF_WORDS) >= 0 ? NULL : "it is neither on nor off";
}

static const char *set_choice(int *field, const struct option_row *row, struct slice text)
{
    *field = word_index(text, row->info.values);
    return *field >= 0 ? NULL : "there is no such choice";
}

static const char *set_count(uint64_t *field, struct slice text)
{
    *field = 0;
    return word_index(text, "none|off") >= 0 ? NULL : read_count(text, INT64_MAX, field);
}

static const char *set_duration(uint64_t *field, struct slice text)
{
    *field = 0;
    return word_index(text, "none|off") >= 0 ? NULL : read_duration(text, field);
}

static const char *set_device(int *field, struct slice text)
{
    uint64_t device = 0;
    *field = FOREBAY_CURRENT_DEVICE;
    if (word_index(text, "current|auto") >= 0 || (slice_length(text) == 2 && slice_take(&text, "-1")))
        return NULL;
    const char *cause = read_count(text, INT_MAX, &device);
    *field = (int)device;
    return cause;
}

static const char *set_devices(uint64_t *field, struct slice text)
{
    *field = word_index(text, "all") == 0 ? PEERS_ALL : word_index(text, "auto") == 0 ? PEERS_AUTO : 0;
    if (word_index(text, "all|auto|none|off") >= 0)
        return NULL;
    for (const char *begin = text.begin;;) {
        const char *end = begin;
        while (end < text.end && *end != '+' && *end != ',')
            end++;
        uint64_t device = 0;
        const char *cause = read_count(slice_trim((struct slice){begin, end}), 63, &device);
        if (cause)
            return cause;
        *field |= (uint64_t)1 << device;
        if (end == text.end)
            return NULL;
        begin = end + 1;
    }
}

static bool is_page_size(struct option_size size)
{
    return size.unit == SIZE_BYTES && size.bytes >= LEAST_PAGE_BYTES && size.bytes <= GIB &&
           size.bytes == power_of_two_ceil(size.bytes);
}

static const char *set_size(struct option_size *field, const struct option_row *row, struct slice text)
{
    *field = (struct option_size){.unit = SIZE_UNSET};
    bool says_none = word_index(text, "none") == 0;
    if (says_none && strcmp(row->info.default_value, "none") != 0)
        return "it may mean 0 or no bound";
    if (row->kind == OPTION_OVERFLOW && word_index(text, "auto|on|true|yes|unlimited") >= 0)
        return "it needs a bound, as in 64GiB or 50%";
    if (says_none || word_index(text, "auto") == 0)
        return NULL;
    if (row->kind == OPTION_OVERFLOW && word_index(text, OFF_WORDS) >= 0)
        return NULL;
    if (row->kind == OPTION_LIMIT && word_index(text, "unlimited|off") >= 0)
        return NULL;
    const char *cause = read_size(text, field);
    if (cause)
        return cause;
    if (row->kind == OPTION_PAGE_SIZE && !is_page_size(*field))
        return "it is not a power of two from 2 MiB to 1 GiB";
    if (row->kind == OPTION_LIMIT && field->bytes == 0 && field->percent == 0)
        return "a limit of 0 would refuse every allocation";
    if (row->kind != OPTION_HEADROOM && field->percent > 100)
        return row->kind == OPTION_OVERFLOW ? "it is more than the host's memory"
                                            : "it is more than the whole device";
    if (row->kind == OPTION_OVERFLOW && field->bytes && field->bytes < 4 * KIB)
        return "so few bytes need a unit, as in 64GiB";
    return NULL;
}

static const char *set_stacks(uint64_t *field, struct slice text)
{
    struct option_size size = {.unit = SIZE_BYTES};
    const char *cause = NULL;
    if (word_index(text, "auto") == 0)
        *field = STACKS_AUTO;
    else if (word_index(text, ON_WORDS) >= 0)
        *field = STACKS_ON;
    else if (word_index(text, "all") == 0)
        *field = 1;
    else if (word_index(text, "none|" OFF_WORDS) >= 0 || !(cause = read_size(text, &size)))
        *field = size.bytes ? size.bytes : STACKS_OFF;
    return !cause && size.unit == SIZE_PERCENT ? "it is a number of bytes, not a share" : cause;
}

static const char *set_path(char *field, size_t capacity, struct option_value value)
{
    struct slice text = value.text;
    size_t length = 0;
    if (!value.closing_quote) {
        const char *home = getenv("HOME");
        if (word_index(text, ON_WORDS) >= 0)
            return "it needs the name of a file";
        if (word_index(text, "none|" OFF_WORDS) >= 0)
            text.end = text.begin;
        if (home && slice_take(&text, "~/"))
            length = (size_t)snprintf(field, capacity, "%s/", home);
    }
    while (length < capacity && slice_length(text)) {
        if (value.closing_quote && slice_take(&text, value.closing_quote) && !slice_length(text))
            break;
        field[length++] = *text.begin++;
    }
    if (length >= capacity)
        return "it is longer than 4,095 bytes";
    memset(field + length, 0, capacity - length);
    return NULL;
}

const char *option_set(struct options *options, const struct option_row *row, struct option_value value)
{
    void *field = (char *)options + row->offset;
    struct slice text = slice_trim(value.text);
    if (row->kind == OPTION_PATH)
        return set_path(field, sizeof options->trace, value);
    if (!slice_length(text))
        return "it has no value";
    switch (row->kind) {
    case OPTION_SWITCH:
        return set_switch(field, text);
    case OPTION_CHOICE:
        return set_choice(field, row, text);
    case OPTION_COUNT:
        return set_count(field, text);
    case OPTION_DURATION:
        return set_duration(field, text);
    case OPTION_DEVICE:
        return set_device(field, text);
    case OPTION_DEVICES:
        return set_devices(field, text);
    case OPTION_STACKS:
        return set_stacks(field, text);
    default:
        return set_size(field, row, text);
    }
}

/* ---- Writing ---- */

static const char *const unit_names[] = {"B", "KiB", "MiB", "GiB", "TiB"};

static void put_size(struct text *out, struct option_size size)
{
    if (size.unit == SIZE_PERCENT) {
        uint64_t parts = (uint64_t)(size.percent * PERCENT_PARTS * 2 + 1) / 2;
        text_put(out, "%" PRIu64, parts / PERCENT_PARTS);
        if (parts % PERCENT_PARTS)
            text_put(out, ".%06" PRIu64, parts % PERCENT_PARTS);
        text_put(out, "%%");
        return;
    }
    size_t unit = 0;
    for (; size.bytes && size.bytes % KIB == 0 && unit + 1 < COUNT_OF(unit_names); unit++)
        size.bytes /= KIB;
    text_put(out, "%" PRIu64 "%s", size.bytes, unit ? unit_names[unit] : "");
}

static void put_choice(struct text *out, const char *list, int index)
{
    for (; index > 0; index--)
        list += strcspn(list, "|") + 1;
    text_put(out, "%.*s", (int)strcspn(list, "|"), list);
}

static void put_devices(struct text *out, uint64_t devices)
{
    if (devices >= PEERS_AUTO) {
        text_put(out, "%s", devices == PEERS_ALL ? "all" : "auto");
        return;
    }
    for (uint64_t left = devices; left; left &= left - 1)
        text_put(out, "%s%d", left == devices ? "" : "+", __builtin_ctzll(left));
}

static void put_stacks(struct text *out, uint64_t stacks)
{
    if (stacks == 1 || stacks >= STACKS_ON)
        text_put(out, "%s", stacks == 1 ? "all" : stacks == STACKS_ON ? "on" : "off");
    else if (stacks != STACKS_AUTO)
        put_size(out, (struct option_size){.unit = SIZE_BYTES, .bytes = stacks});
}

static void put_path(struct text *out, const char *path)
{
    text_put(out, "\"");
    for (; *path; path++)
        text_put(out, "%s%c", *path == '"' ? "\"" : "", *path);
    text_put(out, "\"");
}

/* Writes nothing for a value that the row's default word stands for. */
static void put_value(struct text *out, const struct option_row *row, const void *field)
{
    switch (row->kind) {
    case OPTION_SWITCH:
        text_put(out, "%s", *(const bool *)field ? "on" : "off");
        break;
    case OPTION_CHOICE:
        put_choice(out, row->info.values, *(const int *)field);
        break;
    case OPTION_COUNT:
        if (*(const uint64_t *)field)
            text_put(out, "%" PRIu64, *(const uint64_t *)field);
        break;
    case OPTION_DURATION:
        if (*(const uint64_t *)field)
            text_put(out, "%s", duration_text(*(const uint64_t *)field).text);
        break;
    case OPTION_DEVICE:
        if (*(const int *)field != FOREBAY_CURRENT_DEVICE)
            text_put(out, "%d", *(const int *)field);
        break;
    case OPTION_DEVICES:
        put_devices(out, *(const uint64_t *)field);
        break;
    case OPTION_STACKS:
        put_stacks(out, *(const uint64_t *)field);
        break;
    case OPTION_PATH:
        if (*(const char *)field)
            put_path(out, field);
        break;
    default:
        if (((const struct option_size *)field)->unit != SIZE_UNSET)
            put_size(out, *(const struct option_size *)field);
    }
}

size_t options_format(const struct options *options, char *text, size_t capacity)
{
    struct text out = {.capacity = capacity};
    out.buffer = text;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        text_put(&out, "%s%s=", i ? "," : "", rows[i].info.name);
        size_t before = out.length;
        put_value(&out, &rows[i], (const char *)options + rows[i].offset);
        if (out.length == before)
            text_put(&out, "%s", rows[i].info.default_value);
    }
    return out.length;
}

static void settle_share(struct option_size *size, uint64_t whole_bytes)
{
    if (size->unit == SIZE_PERCENT)
        *size = (struct option_size){.unit = SIZE_BYTES, .bytes = option_size_bytes(*size, whole_bytes, 0)};
}

size_t options_format_for_trace(const struct options *options, uint64_t device_bytes, uint64_t host_bytes,
                                char *text, size_t capacity)
{
    struct options settled = *options;
    settled.stacks = options_sample_bytes(options, device_bytes);
    settle_share(&settled.initial, device_bytes);
    settle_share(&settled.limit, device_bytes);
    settle_share(&settled.release_threshold, device_bytes);
    settle_share(&settled.cache_limit, device_bytes);
    settle_share(&settled.overflow, host_bytes);
    struct text out = {.capacity = capacity};
    out.buffer = text;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char value[256] = "";
        if (rows[i].kind != OPTION_PATH)
            put_value(&(struct text){value, sizeof value, 0}, &rows[i],
                      (const char *)&settled + rows[i].offset);
        if (*value && strcmp(value, rows[i].info.default_value) != 0)
            text_put(&out, "%s%s=%s", out.length ? " " : "", rows[i].info.name, value);
    }
    return out.length;
}

/* With a thousand samples in a full pool, whatever holds a hundredth of it has about ten. */
uint64_t options_sample_bytes(const struct options *options, uint64_t device_bytes)
{
    if (options->stacks == STACKS_OFF || (options->stacks == STACKS_AUTO && !options->oom_dump[0]))
        return 0;
    if (options->stacks != STACKS_AUTO && options->stacks != STACKS_ON)
        return options->stacks;
    uint64_t room_bytes = option_size_bytes(options->limit, device_bytes, device_bytes);
    return power_of_two_floor(room_bytes / 1024); /* so that a holder of 1% of the pool is not missed */
}

uint64_t option_size_bytes(struct option_size size, uint64_t whole_bytes, uint64_t unset_bytes)
{
    if (size.unit != SIZE_PERCENT)
        return size.unit == SIZE_BYTES ? size.bytes : unset_bytes;
    double bytes = (double)whole_bytes * size.percent / 100;
    return bytes < (double)(GIB * GIB) ? (uint64_t)bytes : GIB * GIB;
}

struct size_text size_text(uint64_t bytes)
{
    struct size_text result;
    struct text out = {result.text, sizeof result.text, 0};
    unsigned unit = (unsigned)min_u64(log2_floor(bytes) / 10, COUNT_OF(unit_names) - 1);
    unsigned shift = 10 * unit;
    if (unit == 0) {
        text_put(&out, "%" PRIu64 " B", bytes);
        return result;
    }
    uint64_t rest = bytes - (bytes >> shift << shift);
    uint64_t hundredths = (bytes >> shift) * 100 + (((rest * 200) >> shift) + 1) / 2;
    text_put(&out, "%" PRIu64 ".%02" PRIu64 " %s", hundredths / 100, hundredths % 100, unit_names[unit]);
    return result;
}

struct size_text duration_text(uint64_t duration_ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s"};
    struct size_text result;
    size_t unit = 0;
    for (; duration_ns % 1000 == 0 && unit + 1 < COUNT_OF(names); unit++)
        duration_ns /= 1000;
    text_put(&(struct text){result.text, sizeof result.text, 0}, "%" PRIu64 "%s", duration_ns, names[unit]);
    return result;
}
