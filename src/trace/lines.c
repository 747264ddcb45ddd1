/* Lines are given in place, from a buffer that holds several of the longest. */
#include "trace/lines.h"

#include "base/error.h"
#include "trace/values.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static bool is_line_end(char letter)
{
    return letter == '\n' || letter == '\r';
}

/* The quote that closes the one at open, or end. Two in a row are a quote within the field. */
static const char *closing_quote(const char *open, const char *end)
{
    for (const char *at = open + 1; (at = memchr(at, '"', (size_t)(end - at))); at += 2) {
        if (at + 1 == end || at[1] != '"')
            return at;
    }
    return end;
}

/* Where the line that starts text stops, and how many lines its quoted fields add. */
static const char *find_line_end(struct slice text, char delimiter, uint64_t *inner_lines)
{
    const char *at = text.begin;
    for (; at < text.end; at++) {
        if (likely((unsigned char)*at > '"'))
            continue;
        if (is_line_end(*at))
            break;
        if (*at == '"' && delimiter && (at == text.begin || at[-1] == delimiter)) {
            for (const char *close = closing_quote(at, text.end); at < close; at++)
                *inner_lines += *at == '\n';
            if (at == text.end)
                break;
        }
    }
    return at;
}

static bool refill(struct lines *lines)
{
    size_t kept = lines->end - lines->begin;
    memmove(lines->buffer, lines->buffer + lines->begin, kept);
    lines->begin = 0;
    lines->end = kept + fread(lines->buffer + kept, 1, sizeof lines->buffer - kept, lines->file);
    lines->drained = lines->end < sizeof lines->buffer;
    if (ferror(lines->file))
        fail(FOREBAY_E_IO, "cannot read it: %s", strerror(errno));
    return !ferror(lines->file);
}

/* Finds the next line and leaves it unread. */
static enum trace_read peek(struct lines *lines, char delimiter, struct slice *line, uint64_t *inner_lines)
{
    /* With this much at hand, a line that is not too long is whole, CRLF included. */
    if (lines->end - lines->begin < LINE_MOST_BYTES + 2 && !lines->drained && !refill(lines))
        return TRACE_BAD;
    struct slice text = {lines->buffer + lines->begin, lines->buffer + lines->end};
    if (!lines->passed && !lines->goes_on)
        slice_take(&text, "\xEF\xBB\xBF");
    if (!slice_length(text))
        return TRACE_END;
    *line = (struct slice){text.begin, find_line_end(text, delimiter, inner_lines)};
    lines->number = lines->passed + 1;
    lines->unended = line->end == text.end;
    return TRACE_GOT;
}

static void pass_line(struct lines *lines, struct slice line, uint64_t inner_lines)
{
    struct slice rest = {line.end, lines->buffer + lines->end};
    rest.begin += slice_length(rest) && *rest.begin == '\r';
    rest.begin += slice_length(rest) && *rest.begin == '\n';
    lines->last_begin = lines->begin;
    lines->begin = (size_t)(rest.begin - lines->buffer);
    lines->passed += 1 + inner_lines;
}

void lines_refuse_length(const struct lines *lines)
{
    fail(FOREBAY_E_INVALID, "line %" PRIu64 " is longer than 64 KiB", lines->number);
}

enum trace_read lines_next(struct lines *lines, char delimiter, struct slice *line)
{
    uint64_t inner_lines = 0;
    enum trace_read read = peek(lines, delimiter, line, &inner_lines);
    if (read != TRACE_GOT)
        return read;
    bool too_long = slice_length(*line) > LINE_MOST_BYTES;
    if (inner_lines && (too_long || (lines->unended && is_line_end(line->end[-1])))) {
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": a quote is not closed", lines->number);
        return TRACE_BAD;
    }
    if (too_long) {
        lines_refuse_length(lines);
        return TRACE_BAD;
    }
    pass_line(lines, *line, inner_lines);
    return TRACE_GOT;
}

enum trace_read lines_next_piece(struct lines *lines, struct slice *line)
{
    enum { OVERLAP_BYTES = 256 }; /* so that a row within a long line lies whole in some piece */
    uint64_t inner_lines = 0;
    enum trace_read read = peek(lines, 0, line, &inner_lines);
    if (read != TRACE_GOT)
        return read;
    lines->is_later_piece = lines->goes_on;
    lines->goes_on = slice_length(*line) > LINE_MOST_BYTES;
    if (lines->goes_on) {
        line->end = line->begin + LINE_MOST_BYTES;
        lines->unended = false;
        lines->begin = (size_t)(line->end - lines->buffer) - OVERLAP_BYTES;
    } else {
        pass_line(lines, *line, 0);
    }
    return TRACE_GOT;
}

void lines_step_back(struct lines *lines)
{
    lines->begin = lines->last_begin;
    lines->passed = lines->number - 1;
}

struct slice take_field(struct slice *line, char delimiter)
{
    const char *at = line->begin;
    while (at < line->end && *at == ' ')
        at++;
    if (at < line->end && *at == '"')
        at = closing_quote(at, line->end);
    while (at < line->end && *at != delimiter)
        at++;
    struct slice field = trim_field((struct slice){line->begin, at});
    line->begin = at < line->end ? at + 1 : NULL;
    if (slice_length(field) >= 2 && field.begin[0] == '"' && field.end[-1] == '"')
        return slice_trim((struct slice){field.begin + 1, field.end - 1});
    return field;
}
