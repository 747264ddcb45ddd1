/* Splits a list of options, as people type one, into names and values. option_table.c reads the values. */
#include "base/options.h"

#include "base/error.h"
#include "base/option_table.h"

#include <stdlib.h>
#include <string.h>

#define MOST_TEXT_BYTES (64 * KIB)

struct parser {
    struct options options;
    bool changes_only;
    const struct option_row *last_row; /* of the item before, for hints */
};

static forebay_status parse_list(struct parser *parser, struct slice text);

static bool is_separator(char letter)
{
    return letter == ',' || letter == ';' || letter == '\n';
}

static bool is_in_name(char letter)
{
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
           letter == '-';
}

/* Steps over an opening quote and returns its closing one, or NULL. Editors turn quotes into curly ones. */
static const char *take_opening_quote(struct slice *text)
{
    static const char *const quotes[][2] = {
        {"\"", "\""}, {"'", "'"}, {"\xE2\x80\x9C", "\xE2\x80\x9D"}, {"\xE2\x80\x98", "\xE2\x80\x99"}};
    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        if (slice_take(text, quotes[i][0]))
            return quotes[i][1];
    return NULL;
}

static forebay_status take_quoted(struct slice *text, const char *closing_quote, struct slice *inside)
{
    *inside = *text;
    while (slice_length(*text)) {
        const char *place = text->begin;
        if (!slice_take(text, closing_quote)) {
            text->begin++;
        } else if (!slice_take(text, closing_quote)) {
            inside->end = place;
            return FOREBAY_OK;
        }
    }
    return fail(FOREBAY_E_BAD_OPTION, "the quote before '%.*s' is never closed", SLICE_SHOWN(*inside));
}

static bool take_equals(struct slice *text)
{
    struct slice rest = *text;
    slice_skip_blanks(&rest);
    if (!slice_take(&rest, "=") && !slice_take(&rest, ":"))
        return false;
    *text = rest;
    return true;
}

static const struct option_row *find_row(struct slice name)
{
    slice_take(&name, "--");
    for (size_t i = 0; option_row(i); i++)
        if (word_index(name, option_row(i)->info.name) == 0)
            return option_row(i);
    return NULL;
}

/* Whether text, which follows a blank, begins another option rather than going on with row's value. */
static bool begins_option(struct slice text, const struct option_row *row)
{
    struct slice name = {text.begin, text.begin};
    while (name.end < text.end && is_in_name(*name.end))
        name.end++;
    text.begin = name.end;
    if (row->kind == OPTION_PATH)
        return find_row(name) && take_equals(&text);
    return find_row(name) || (slice_length(name) && take_equals(&text));
}

static struct slice take_bare_value(struct slice *text, const struct option_row *row)
{
    struct slice value = {text->begin, text->begin};
    while (slice_length(*text) && !is_separator(*text->begin)) {
        if (!slice_skip_blanks(text)) {
            value.end = ++text->begin;
        } else if (memchr(value.end, '\n', (size_t)(text->begin - value.end)) || begins_option(*text, row)) {
            break;
        }
    }
    return slice_trim(value);
}

static struct slice take_bare_name(struct slice *text)
{
    struct slice name = {text->begin, text->begin};
    while (slice_length(*text) && !is_separator(*text->begin) && !strchr("=:", *text->begin) &&
           !slice_skip_blanks(text))
        name.end = ++text->begin;
    return name;
}

static const char *nearest_name(struct slice name)
{
    const char *nearest = NULL;
    size_t least = slice_length(name) < 5 ? 2 : 3;
    for (size_t i = 0; option_row(i); i++) {
        const char *known = option_row(i)->info.name;
        size_t distance = word_distance(name, known);
        size_t longer = max_u64(slice_length(name), strlen(known));
        size_t shorter = min_u64(slice_length(name), strlen(known));
        if (shorter >= 4 && longer <= 32 && distance == longer - shorter) /* one is part of the other */
            distance = min_u64(distance, 1);
        if (distance < least) {
            least = distance;
            nearest = known;
        }
    }
    return nearest;
}

static forebay_status refuse_name(const struct parser *parser, struct slice name, bool has_value)
{
    const struct option_row *last = has_value ? NULL : parser->last_row;
    const char *nearest = nearest_name(name);
    if (!slice_length(name))
        return fail(FOREBAY_E_BAD_OPTION, "a value has no option name before it");
    if (last && last->kind == OPTION_PATH)
        return fail(FOREBAY_E_BAD_OPTION,
                    "unknown option '%.*s'; put a path with a comma in quotes: %s=\"a,b\"", SLICE_SHOWN(name),
                    last->info.name);
    if (nearest)
        return fail(FOREBAY_E_BAD_OPTION, "unknown option '%.*s'; did you mean '%s'?", SLICE_SHOWN(name),
                    nearest);
    return fail(FOREBAY_E_BAD_OPTION,
                "unknown option '%.*s'; write name=value, as `forebay options` lists them",
                SLICE_SHOWN(name));
}

/* "1,5G" and "1,000" would split at the comma. They stay whole, so that the message can name the cause. */
static void join_digits_after_commas(struct slice *text, struct slice *value, const struct option_row *row)
{
    while (row->kind != OPTION_PATH && slice_length(*value) && is_digit(value->end[-1])) {
        struct slice rest = *text;
        if (!slice_take(&rest, ","))
            return;
        slice_skip_blanks(&rest);
        if (!slice_length(rest) || !is_digit(*rest.begin))
            return;
        value->end = take_bare_value(&rest, row).end;
        *text = rest;
    }
}

static forebay_status take_value(struct slice *text, const struct option_row *row, struct option_value *value)
{
    struct slice rest = *text;
    slice_skip_blanks(&rest);
    value->closing_quote = take_opening_quote(&rest);
    if (value->closing_quote) {
        *text = rest;
        return take_quoted(text, value->closing_quote, &value->text);
    }
    value->text = take_bare_value(text, row);
    join_digits_after_commas(text, &value->text, row);
    return FOREBAY_OK;
}

static forebay_status parse_option(struct parser *parser, struct slice name, struct slice *text)
{
    const struct option_row *row = find_row(name);
    bool has_value = take_equals(text);
    if (!row)
        return refuse_name(parser, name, has_value);
    const struct option_info *info = &row->info;
    if (parser->changes_only && !info->changeable)
        return fail(FOREBAY_E_BAD_OPTION, "option '%s' cannot change once the pool is made", info->name);
    if (!has_value && row->kind != OPTION_SWITCH)
        return fail(FOREBAY_E_BAD_OPTION, "option '%s' needs a value: write %s=%s", info->name, info->name,
                    info->values);

    struct option_value value = {.text = slice_of("on")};
    forebay_status status = has_value ? take_value(text, row, &value) : FOREBAY_OK;
    if (status)
        return status;
    const char *cause = option_set(&parser->options, row, value);
    if (cause)
        return fail(FOREBAY_E_BAD_OPTION, "bad option %s='%.*s': %s (expected %s)", info->name,
                    SLICE_SHOWN(value.text), cause, info->values);
    parser->last_row = row;
    return FOREBAY_OK;
}

/* Quotes at the start of an item hold its name, or else a list. An environment file leaves them there. */
static forebay_status parse_item(struct parser *parser, struct slice *text)
{
    const char *closing_quote = take_opening_quote(text);
    if (!closing_quote)
        return parse_option(parser, take_bare_name(text), text);
    struct slice inside;
    forebay_status status = take_quoted(text, closing_quote, &inside);
    if (status)
        return status;
    struct slice rest = *text;
    if (take_equals(&rest))
        return parse_option(parser, slice_trim(inside), text);
    if (memmem(inside.begin, slice_length(inside), closing_quote, strlen(closing_quote)))
        return fail(FOREBAY_E_BAD_OPTION, "quotes inside quotes must be of another kind: '%.*s'",
                    SLICE_SHOWN(inside));
    return parse_list(parser, inside); /* nests no deeper than there are kinds of quote */
}

static forebay_status parse_list(struct parser *parser, struct slice text)
{
    forebay_status status = FOREBAY_OK;
    while (!status && slice_length(text)) {
        if (is_separator(*text.begin))
            text.begin++;
        else if (!slice_skip_blanks(&text))
            status = parse_item(parser, &text);
    }
    return status;
}

static forebay_status parse(struct options *options, const char *text, bool changes_only)
{
    if (!text)
        return FOREBAY_OK;
    size_t length = strnlen(text, MOST_TEXT_BYTES + 1);
    if (length > MOST_TEXT_BYTES)
        return fail(FOREBAY_E_BAD_OPTION, "the options are longer than 64 KiB");
    struct parser parser = {.options = *options, .changes_only = changes_only};
    forebay_status status = parse_list(&parser, (struct slice){text, text + length});
    if (!status)
        *options = parser.options;
    return status;
}

forebay_status options_parse(struct options *options, const char *text)
{
    return parse(options, text, false);
}

forebay_status options_parse_changes(struct options *options, const char *text)
{
    return parse(options, text, true);
}

forebay_status options_load(struct options *options, const char *text)
{
    options_default(options);
    if (options_parse(options, getenv("FOREBAY_CONF")))
        return fail(FOREBAY_E_BAD_OPTION, "in FOREBAY_CONF: %s", forebay_last_error());
    return options_parse(options, text);
}
