/* snprintf would take several times as long as the rest of a traced call, so digits are written here. */
#include "trace/format.h"

#include <endian.h>
#include <string.h>

#define PUT_LITERAL(out, literal) mempcpy(out, literal, sizeof(literal) - 1)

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

/* Spreads each of the eight digits over a byte of its own, and turns all into letters at once. */
static void put_eight_hex_digits(char *out, uint32_t value)
{
    const uint64_t each_byte = UINT64_C(0x0101010101010101);
    uint64_t digits = value;
    digits = (digits | digits << 16) & UINT64_C(0x0000ffff0000ffff);
    digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits | digits << 4) & 15 * each_byte;
    uint64_t above_nine = (digits + 6 * each_byte) >> 4 & each_byte;
    uint64_t letters = htobe64(digits + '0' * each_byte + ('a' - '0' - 10) * above_nine);
    memcpy(out, &letters, sizeof letters);
}

/* Needs room for 16 digits, however many it keeps. */
static char *put_hex(char *out, uint64_t value)
{
    unsigned width = log2_floor(value) / 4 + 1;
    value <<= 64 - 4 * width;
    *out++ = '0';
    *out++ = 'x';
    put_eight_hex_digits(out, (uint32_t)(value >> 32));
    if (width > 8)
        put_eight_hex_digits(out + 8, (uint32_t)value);
    return out + width;
}

/* The second that the last row fell in. */
struct second {
    uint64_t start_ns;
    char text[sizeof "HH:MM:SS." - 1];
};

static struct second second_of(uint64_t time_ns)
{
    struct second second = {time_ns - time_ns % NS_PER_SECOND, "00:00:00."};
    uint64_t of_day = time_ns % NS_PER_DAY / NS_PER_SECOND;
    put_digits(second.text, of_day / 3600, 2);
    put_digits(second.text + 3, of_day / 60 % 60, 2);
    put_digits(second.text + 6, of_day % 60, 2);
    return second;
}

static char *put_time(char *out, uint64_t time_ns, struct second *second)
{
    if (unlikely(time_ns - second->start_ns >= NS_PER_SECOND))
        *second = second_of(time_ns);
    out = mempcpy(out, second->text, sizeof second->text);
    return put_digits(out, (uint32_t)(time_ns - second->start_ns) / 1000, 6);
}

STATIC_INTERNER(option_texts, 4096);

uint16_t trace_options_id(const char *text)
{
    return interner_add(&option_texts, text, strlen(text));
}

/* Percent-encodes whatever a reader of CSV, or a spreadsheet that saves it again, might not leave alone. */
static char *put_text(char *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at >= ' ' && *at <= '~' && !strchr(",;|\"%", *at) && (*at != ' ' || at[1])) {
            *out++ = (char)*at;
        } else {
            *out++ = '%';
            *out++ = "0123456789ABCDEF"[*at >> 4];
            *out++ = "0123456789ABCDEF"[*at & 15];
        }
    }
    return out;
}

/* No field begins with a user's text, so a spreadsheet takes none for a formula or a number. */
static char *put_texts(char *out, const struct entry *row, struct written *written)
{
    *out++ = ',';
    if (row->label)
        out = put_text(PUT_LITERAL(out, "/"), label_text(row->label));
    *out++ = ',';
    if (row->stack)
        out = put_decimal(out, row->stack);
    if (row->stack && !written->stacks[row->stack])
        out = put_text(PUT_LITERAL(out, "="), stack_text(row->stack));
    written->stacks[row->stack] = true;
    *out++ = ',';
    if (row->options != written->options && row->options != ID_OTHER)
        out = put_text(out, interner_text(&option_texts, row->options));
    written->options = row->options;
    return out;
}

static char *put_row(char *out, const struct entry *row, struct written *written, struct second *second)
{
    out = put_decimal(out, row->thread);
    *out++ = ',';
    out = put_time(out, row->time_ns, second);
    if (row->action == TRACE_ALLOCATE)
        out = PUT_LITERAL(out, ",allocate,");
    else if (row->action == TRACE_FREE)
        out = PUT_LITERAL(out, ",free,");
    else
        out = PUT_LITERAL(out, ",allocate failure,");
    out = put_hex(out, row->pointer);
    *out++ = ',';
    out = put_decimal(out, row->bytes);
    *out++ = ',';
    out = put_hex(out, row->stream);
    out = row->overflowed ? PUT_LITERAL(out, ",host") : PUT_LITERAL(out, ",device");
    out = put_texts(out, row, written);
    *out++ = '\n';
    return out;
}

/* The cursors form a heap, with the earliest next row on top. */
static void sift_down(struct cursor *heap, size_t count, size_t at)
{
    struct cursor sinking = heap[at];
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        if (child + 1 < count)
            child += heap[child + 1].next->time_ns < heap[child].next->time_ns;
        if (sinking.next->time_ns <= heap[child].next->time_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static void advance_first(struct merge *merge)
{
    struct cursor *first = merge->cursors;
    struct batch *batch = first->batch;
    __builtin_prefetch(first->next + 8); /* the rows were written on another core */
    if (likely(++first->next != batch->entries + batch->count))
        return;
    *first =
        batch->next ? (struct cursor){batch->next->entries, batch->next} : merge->cursors[--merge->count];
    batch->next = merge->spent;
    merge->spent = batch;
}

size_t trace_format(struct merge *merge, char *text, size_t capacity)
{
    char *out = text;
    struct second second = second_of(0);
    for (size_t at = merge->count / 2; at > 0; at--)
        sift_down(merge->cursors, merge->count, at - 1);
    while (merge->count && (size_t)(out - text) + TRACE_ROW_MOST_BYTES <= capacity) {
        out = put_row(out, merge->cursors->next, merge->written, &second);
        advance_first(merge);
        sift_down(merge->cursors, merge->count, 0);
    }
    return (size_t)(out - text);
}
