/* A spelling is taken when it can mean only one value. Where digits may have been lost, it is refused. */
#include "trace/values.h"

#include <string.h>

static const char too_large[] = "it is too large";
static const char not_whole[] = "it is not a whole number";

/* Returns how many digits it took, or -1 if they do not fit. */
static int take_digits(struct slice *text, uint64_t *number)
{
    int count = 0;
    for (; text->begin < text->end && is_digit(*text->begin); text->begin++, count++) {
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *text->begin - '0', number))
            return -1;
    }
    return count;
}

/* What a spreadsheet puts between thousands, in one locale or another. */
static const char *group_mark(struct slice text)
{
    static const char *const marks[] = {",", ".", " ", "'", "_", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x99"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (slice_take(&text, marks[i]))
            return marks[i];
    }
    return NULL;
}

static const char *take_groups(struct slice *text, uint64_t *number)
{
    const char *mark = group_mark(*text);
    if (word_index(*text, ".000|,000") >= 0)
        return "its 000 may be thousands or decimals; save the column as plain whole numbers";
    for (struct slice rest = *text; mark && slice_take(&rest, mark); *text = rest) {
        uint64_t longer = *number;
        int digits = take_digits(&rest, &longer);
        if (digits < 0)
            return too_large;
        if (digits != 3)
            break;
        *number = longer;
    }
    return NULL;
}

static bool is_scientific(struct slice text)
{
    return memmem(text.begin, slice_length(text), "E+", 2) || memmem(text.begin, slice_length(text), "e+", 2);
}

static const char rounded[] = "it has been rounded, as a spreadsheet does; use the original log, or save "
                              "the column in full";

/* The rest of a number such as 1.024E+03, which counts only if it has every digit. */
static const char *take_scientific(struct slice text, uint64_t *number)
{
    const char *mark = memchr(text.begin, '+', slice_length(text));
    struct slice power = {mark + 1, text.end};
    uint64_t places = 0;
    if (take_digits(&power, &places) <= 0 || slice_length(power))
        return not_whole;
    if (!slice_take(&text, "."))
        slice_take(&text, ",");
    struct slice digits = {text.begin, text.begin + min_u64(places, slice_length(text))};
    int count = take_digits(&digits, number);
    if (count < 0 || (uint64_t)count < places)
        return count < 0 ? too_large : rounded;
    text.begin = digits.end;
    while (slice_take(&text, "0")) {
    }
    return text.begin + 1 == mark ? NULL : not_whole;
}

const char *read_whole_number(struct slice field, uint64_t *number)
{
    struct slice text = field;
    *number = 0;
    int digits = take_digits(&text, number);
    if (likely(digits > 0 && !slice_length(text)))
        return NULL;
    if (digits < 0)
        return too_large;
    if (!digits)
        return slice_length(field) ? "it is not a whole number from 0 up" : "it is empty";

    if (is_scientific(text))
        return take_scientific(text, number);
    const char *cause = digits <= 3 && *number ? take_groups(&text, number) : NULL;
    if (cause)
        return cause;
    if (slice_take(&text, ".0") || slice_take(&text, ",0")) {
        while (slice_take(&text, "0")) {
        }
    }
    return slice_length(text) ? not_whole : NULL;
}

const char *read_action(struct slice field, enum trace_action *action)
{
    /* Alloc and Realloc are the first RMM's. A reallocation names only its new block. */
    if (word_index(field, "free|deallocate") >= 0)
        *action = TRACE_FREE;
    else if (word_index(field, "allocate|alloc|realloc") >= 0)
        *action = TRACE_ALLOCATE;
    else if (word_index(field, "allocate failure|allocate_failure") >= 0)
        *action = TRACE_FAILURE;
    else
        return "it is none of allocate, free and allocate failure";
    return NULL;
}

static int hex_digit(char letter)
{
    if (is_digit(letter))
        return letter - '0';
    int lower = letter | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

const char *read_pointer(struct slice field, uint64_t *pointer)
{
    struct slice text = field;
    *pointer = 0;
    if (slice_length(text) > 2 && text.begin[0] == '0' && (text.begin[1] | 0x20) == 'x')
        text.begin += 2;
    if (!slice_length(text))
        return "it is empty";
    for (; text.begin < text.end; text.begin++) {
        int digit = hex_digit(*text.begin);
        if (digit < 0 && word_index(field, "(nil)|nil|null|nullptr") >= 0)
            return NULL;
        if (digit < 0)
            return is_scientific(field) ? rounded : "it is not a hexadecimal number";
        if (*pointer >> 60)
            return too_large;
        *pointer = *pointer << 4 | (uint64_t)digit;
    }
    return NULL;
}

/* Without 0x, some versions wrote decimal and one wrote hexadecimal. Either tells streams apart. */
const char *read_stream(struct slice field, uint64_t *stream)
{
    bool prefixed = slice_length(field) > 1 && (field.begin[1] | 0x20) == 'x';
    const char *cause = prefixed || read_whole_number(field, stream) ? read_pointer(field, stream) : NULL;
    if (!*stream)
        *stream = TRACE_STREAM_LEGACY;
    return cause;
}

static uint64_t take_fraction_ns(struct slice *text)
{
    uint64_t fraction_ns = 0;
    for (uint64_t unit = NS_PER_SECOND / 10; text->begin < text->end && is_digit(*text->begin); unit /= 10)
        fraction_ns += (uint64_t)(*text->begin++ - '0') * unit;
    return fraction_ns;
}

static bool take_letter(struct slice *text, char letter)
{
    bool there = text->begin < text->end && *text->begin == letter;
    text->begin += there;
    return there;
}

/* [[HH:]MM:]SS, a fraction after a point, a comma or a third colon, and AM or PM. */
uint64_t read_time_ns(struct slice field)
{
    struct slice text = field;
    uint64_t seconds = 0;
    int parts = 0;
    do {
        uint64_t part = 0;
        if (take_digits(&text, &part) <= 0 || part > UINT32_MAX)
            return TRACE_NO_TIME;
        seconds = seconds * 60 + part;
    } while (++parts < 3 && take_letter(&text, ':'));

    uint64_t fraction_ns = 0;
    if (take_letter(&text, '.') || take_letter(&text, ',') || take_letter(&text, ':'))
        fraction_ns = take_fraction_ns(&text);
    if (slice_length(text)) {
        int half = word_index(slice_trim(text), "am|pm");
        if (half < 0 || parts != 3)
            return TRACE_NO_TIME;
        seconds = seconds % 43200 + (uint64_t)half * 43200;
    }
    return seconds <= UINT32_MAX ? seconds * NS_PER_SECOND + fraction_ns : TRACE_NO_TIME;
}
