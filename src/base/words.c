/* Words and numbers as people type them. Numbers are read in integers, so they are exact. */
#include "base/words.h"

#include "base/monotonic.h"

#include <string.h>

#define MOST_SIZE_BYTES (GIB * GIB) /* leaves callers room to round up and add */
#define MOST_PERCENT_PARTS ((uint64_t)1000000 * PERCENT_PARTS)
#define MOST_DURATION_NS ((uint64_t)1 << 62) /* 146 years, which leaves room to add the time */
#define LONGEST_NAME 31

__extension__ typedef unsigned __int128 wide;

static const char *const blanks[] = {" ", "\t", "\r", "\n", "\xC2\xA0", "\xE2\x80\xAF", "\xEF\xBB\xBF"};

bool slice_take(struct slice *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (length > slice_length(*text) || memcmp(text->begin, prefix, length) != 0)
        return false;
    text->begin += length;
    return true;
}

static bool take_blank(struct slice *text)
{
    for (size_t i = 0; i < COUNT_OF(blanks); i++)
        if (slice_take(text, blanks[i]))
            return true;
    return false;
}

bool slice_skip_blanks(struct slice *text)
{
    const char *begin = text->begin;
    while (take_blank(text)) {
    }
    return text->begin != begin;
}

struct slice slice_trim(struct slice text)
{
    slice_skip_blanks(&text);
    struct slice kept = {text.begin, text.begin};
    while (slice_length(text))
        if (!take_blank(&text))
            kept.end = ++text.begin;
    return kept;
}

static int folded(char letter)
{
    if (letter >= 'A' && letter <= 'Z')
        return letter - 'A' + 'a';
    return letter == '-' ? '_' : letter;
}

int word_index(struct slice word, const char *list)
{
    for (int index = 0; *list; index++) {
        size_t length = strcspn(list, "|");
        bool same = length == slice_length(word);
        for (size_t i = 0; same && i < length; i++)
            same = folded(word.begin[i]) == list[i];
        if (same)
            return index;
        list += length + (list[length] == '|');
    }
    return -1;
}

size_t word_distance(struct slice word, const char *name)
{
    size_t length = strnlen(name, LONGEST_NAME);
    size_t row[LONGEST_NAME + 1]; /* row[n]: from the letters of word seen so far to n letters of name */
    for (size_t n = 0; n <= length; n++)
        row[n] = n;
    for (const char *letter = word.begin; letter < word.end; letter++) {
        size_t diagonal = row[0]++;
        for (size_t n = 1; n <= length; n++) {
            size_t changed = diagonal + (folded(*letter) != name[n - 1]);
            diagonal = row[n];
            row[n] = min_u64(changed, min_u64(row[n], row[n - 1]) + 1);
        }
    }
    return row[length];
}

/* digits * 10^exponent */
struct number {
    uint64_t digits;
    long exponent;
    bool has_point;
};

static bool digit_follows(struct slice text, size_t ahead)
{
    return slice_length(text) > ahead && is_digit(text.begin[ahead]);
}

/* Digits past those that fit are too small to matter, or the number is too large anyway. */
static void take_digits(struct slice *text, struct number *number)
{
    while (digit_follows(*text, 0)) {
        uint64_t digit = (uint64_t)(*text->begin++ - '0');
        if (number->digits <= (UINT64_MAX - 9) / 10) {
            number->digits = number->digits * 10 + digit;
            number->exponent -= number->has_point;
        } else {
            number->exponent += !number->has_point;
        }
        if (digit_follows(*text, 1))
            slice_take(text, "_");
    }
}

static void take_exponent(struct slice *text, struct number *number)
{
    struct slice rest = *text;
    if (!slice_take(&rest, "e") && !slice_take(&rest, "E"))
        return;
    bool negative = !slice_take(&rest, "+") && slice_take(&rest, "-");
    if (!digit_follows(rest, 0))
        return;
    long exponent = 0;
    while (digit_follows(rest, 0))
        exponent = (long)min_u64((uint64_t)(exponent * 10 + (*rest.begin++ - '0')), 1000000);
    number->exponent += negative ? -exponent : exponent;
    *text = rest;
}

static const char *take_number(struct slice *text, struct number *number)
{
    *number = (struct number){0};
    if (slice_take(text, "-") && slice_length(*text))
        return "it is negative";
    slice_take(text, "+");
    if (!digit_follows(*text, 0) && !(digit_follows(*text, 1) && *text->begin == '.'))
        return "it is not a number";
    take_digits(text, number);
    number->has_point = slice_take(text, ".");
    take_digits(text, number);
    take_exponent(text, number);
    slice_skip_blanks(text);
    if (slice_take(text, ","))
        return "a comma may be a decimal point or group thousands, so write 1.5 or 1500";
    if (slice_take(text, ".") || digit_follows(*text, 0))
        return "digits may be grouped only by _";
    return NULL;
}

/* number * unit, rounded down. False when that is above most. */
static bool scale(struct number number, uint64_t unit, uint64_t most, uint64_t *result, bool *exact)
{
    wide value = (wide)number.digits * unit;
    *exact = true;
    for (long n = number.exponent; n > 0 && value && value <= most; n--)
        value *= 10;
    for (long n = number.exponent; n < 0 && value; n++) {
        *exact = *exact && value % 10 == 0;
        value /= 10;
    }
    *result = (uint64_t)value;
    return value <= most;
}

const char *read_count(struct slice text, uint64_t most, uint64_t *count)
{
    struct number number;
    bool exact = false;
    const char *cause = take_number(&text, &number);
    if (cause)
        return cause;
    if (!scale(number, 1, most, count, &exact))
        return "it is too large";
    return exact && !slice_length(text) ? NULL : "it is not a whole number";
}

static uint64_t unit_bytes(struct slice unit)
{
    static const char *const units[] = {"b|byte|bytes", "k|kb|ki|kib", "m|mb|mi|mib", "g|gb|gi|gib",
                                        "t|tb|ti|tib"};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (word_index(unit, units[i]) >= 0)
            return (uint64_t)1 << (10 * i);
    return slice_length(unit) ? 0 : 1;
}

const char *read_size(struct slice text, struct option_size *size)
{
    struct number number;
    uint64_t value = 0;
    bool exact = false;
    const char *cause = take_number(&text, &number);
    if (cause)
        return cause;
    if (word_index(text, "%") == 0) {
        if (!scale(number, PERCENT_PARTS, MOST_PERCENT_PARTS, &value, &exact))
            return "it is too large";
        *size = (struct option_size){.unit = SIZE_PERCENT, .percent = (double)value / PERCENT_PARTS};
        return NULL;
    }
    uint64_t unit = unit_bytes(text);
    if (!unit)
        return "its unit is none of B, KiB, MiB, GiB, TiB and %";
    if (!scale(number, unit, MOST_SIZE_BYTES, &value, &exact))
        return "it is too large";
    /* So few bytes are a slip, where many are a share of the device that a script has worked out. */
    if (unit == 1 && value < MIB && (!exact || (number.has_point && value == 1)))
        return "a fraction needs a unit, as in 1.5GiB or 80%";
    *size = (struct option_size){.unit = SIZE_BYTES, .bytes = value};
    return NULL;
}

const char *read_duration(struct slice text, uint64_t *duration_ns)
{
    static const struct {
        const char *names;
        uint64_t ns;
    } units[] = {{"ns", 1},
                 {"us|\xC2\xB5s|\xCE\xBCs", NS_PER_SECOND / 1000000},
                 {"ms|msec", NS_PER_SECOND / 1000},
                 {"s|sec|secs|second|seconds", NS_PER_SECOND},
                 {"m|min|mins|minute|minutes", 60 * NS_PER_SECOND},
                 {"h|hr|hour|hours", 3600 * NS_PER_SECOND}};
    struct number number;
    bool exact = false;
    const char *cause = take_number(&text, &number);
    if (cause)
        return cause;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (word_index(text, units[i].names) >= 0)
            return scale(number, units[i].ns, MOST_DURATION_NS, duration_ns, &exact) ? NULL
                                                                                     : "it is too long";
    if (slice_length(text))
        return "its unit is none of ns, us, ms, s, min and h";
    *duration_ns = 0;
    return number.digits ? "it may mean seconds or milliseconds, so write a unit, as in 5s or 200ms" : NULL;
}
