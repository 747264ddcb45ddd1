/* snprintf would take several times as long as the rest of a traced call, so digits are written here. */
#include "trace/format.h"

#include <string.h>

/* Writes exactly width digits. */
static char *put_digits(char *out, uint64_t value, unsigned width)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    unsigned left = width;
    for (; left >= 2; left -= 2, value /= 100)
        memcpy(out + left - 2, pairs + 2 * (value % 100), 2);
    if (left)
        *out = (char)('0' + value);
    return out + width;
}

static char *put_decimal(char *out, uint64_t value)
{
    unsigned width = 1;
    for (uint64_t bound = 10; width < 20 && value >= bound; bound *= 10)
        width++;
    return put_digits(out, value, width);
}

static char *put_hex(char *out, uint64_t value)
{
    unsigned width = log2_floor(value) / 4 + 1;
    *out++ = '0';
    *out++ = 'x';
    for (unsigned i = width; i > 0; i--, value >>= 4)
        out[i - 1] = "0123456789abcdef"[value & 15];
    return out + width;
}

static char *put_time(char *out, uint64_t time_ns)
{
    uint64_t seconds = time_ns % NS_PER_DAY / NS_PER_SECOND;
    out = put_digits(out, seconds / 3600, 2);
    *out++ = ':';
    out = put_digits(out, seconds / 60 % 60, 2);
    *out++ = ':';
    out = put_digits(out, seconds % 60, 2);
    *out++ = '.';
    return put_digits(out, time_ns % NS_PER_SECOND / 1000, 6);
}

static char *put_row(char *out, const struct trace_row *row)
{
    out = put_decimal(out, row->thread);
    *out++ = ',';
    out = put_time(out, row->time_ns);
    if (row->action == TRACE_ALLOCATE)
        out = stpcpy(out, ",allocate,");
    else if (row->action == TRACE_FREE)
        out = stpcpy(out, ",free,");
    else
        out = stpcpy(out, ",allocate failure,");
    out = put_hex(out, row->pointer);
    *out++ = ',';
    out = put_decimal(out, row->bytes);
    *out++ = ',';
    out = put_hex(out, row->stream);
    *out++ = '\n';
    return out;
}

/* The runs form a heap, with the earliest next row on top. */
static void sift_down(struct trace_run *runs, size_t count, size_t at)
{
    struct trace_run sinking = runs[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count)
            child += runs[child + 1].next->time_ns < runs[child].next->time_ns;
        if (sinking.next->time_ns <= runs[child].next->time_ns)
            break;
        runs[at] = runs[child];
    }
    runs[at] = sinking;
}

size_t trace_format(struct trace_run *runs, size_t count, char *text)
{
    char *out = text;
    for (size_t at = count / 2; at > 0; at--)
        sift_down(runs, count, at - 1);
    while (count) {
        __builtin_prefetch(runs->next + 8); /* the rows were written on another core */
        out = put_row(out, runs->next++);
        if (runs->next == runs->end)
            runs[0] = runs[--count];
        sift_down(runs, count, 0);
    }
    return (size_t)(out - text);
}
