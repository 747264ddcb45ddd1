/* Text that is no row may be skipped, but a damaged row may not, since a replay without it would mislead. So
 * any line that begins, ends or has a middle like a row's counts as one. */
#include "trace/columns.h"

#include "base/error.h"
#include "trace/lines.h"
#include "trace/values.h"

#include <inttypes.h>

static const char delimiters[] = ",;\t|";

/* The other spellings are the first RMM's, and count only where the usual one is absent. */
static const struct {
    const char *name, *spelling, *other_spellings;
} columns[COLUMNS] = {
    [ACTION] = {"Action", "action", "event type"},
    [POINTER] = {"Pointer", "pointer", "address"},
    [SIZE] = {"Size", "size", "size (bytes)"},
    [STREAM] = {"Stream", "stream", "stream id|stream_id"},
    [THREAD] = {"Thread", "thread", "thread id|thread_id|tid"},
    [TIME] = {"Time", "time", "start"},
    [LOCATION] = {"Location", "location", ""},
    [LABEL] = {"Label", "label", ""},
    [STACK] = {"Stack", "stack", ""},
    [OPTIONS] = {"Options", "options", ""},
};

const char *column_name(enum column column)
{
    return columns[column].name;
}

/* ---- Headers ---- */

static struct header read_header(struct slice line, char delimiter)
{
    struct header header = {.delimiter = delimiter, .repeated = ABSENT};
    int other_place[COLUMNS];
    for (int column = 0; column < COLUMNS; column++)
        header.place[column] = other_place[column] = ABSENT;
    for (; line.begin; header.fields++) {
        struct slice field = take_field(&line, delimiter);
        for (int column = 0; column < COLUMNS; column++) {
            if (word_index(field, columns[column].other_spellings) >= 0)
                other_place[column] = header.fields;
            if (word_index(field, columns[column].spelling) < 0)
                continue;
            if (header.place[column] == ABSENT || column == LOCATION)
                header.place[column] = header.fields;
            else if (column < USUAL_COLUMNS) /* a user's own columns may have the other names */
                header.repeated = column;
        }
    }
    for (int column = 0; column < COLUMNS; column++) {
        if (header.place[column] == ABSENT)
            header.place[column] = other_place[column];
        header.needed_found += column < NEEDED_COLUMNS && header.place[column] != ABSENT;
    }
    return header;
}

struct header best_header(struct slice line)
{
    struct header best = read_header(line, delimiters[0]);
    for (const char *delimiter = delimiters + 1; *delimiter; delimiter++) {
        struct header other = read_header(line, *delimiter);
        if (other.needed_found > best.needed_found)
            best = other;
    }
    return best;
}

static int count_fields(struct slice line, char delimiter)
{
    int count = 0;
    for (; line.begin; count++)
        take_field(&line, delimiter);
    return count;
}

struct header usual_header(struct slice line)
{
    struct header header = {.delimiter = delimiters[0],
                            .place = {[THREAD] = 0,
                                      [TIME] = 1,
                                      [ACTION] = 2,
                                      [POINTER] = 3,
                                      [SIZE] = 4,
                                      [STREAM] = 5,
                                      [LOCATION] = 6,
                                      [LABEL] = 7,
                                      [STACK] = 8,
                                      [OPTIONS] = 9},
                            .fields = USUAL_COLUMNS,
                            .needed_found = NEEDED_COLUMNS,
                            .repeated = ABSENT};
    for (const char *delimiter = delimiters + 1; *delimiter; delimiter++)
        if (count_fields(line, *delimiter) >= USUAL_COLUMNS)
            header.delimiter = *delimiter;
    if (word_index(split_row(&header, line).of[LOCATION], "device|host") >= 0)
        header.fields = COLUMNS;
    for (int column = header.fields; column < COLUMNS; column++)
        header.place[column] = ABSENT;
    return header;
}

/* ---- Rows ---- */

struct fields split_row(const struct header *header, struct slice line)
{
    struct fields fields = {0};
    for (; line.begin; fields.count++) {
        struct slice field = take_field(&line, header->delimiter);
        if (slice_length(field))
            fields.filled = fields.count + 1;
        for (int column = 0; column < COLUMNS; column++) {
            if (header->place[column] == fields.count)
                fields.of[column] = field;
        }
    }
    return fields;
}

static const char *read_column(enum column column, struct slice field, struct trace_row *row)
{
    switch (column) {
    case ACTION:
        return read_action(field, &row->action);
    case POINTER:
        return row->action == TRACE_FAILURE && !slice_length(field) ? NULL
                                                                    : read_pointer(field, &row->pointer);
    case SIZE:
        return read_whole_number(field, &row->bytes);
    case STREAM:
        return read_stream(field, &row->stream);
    case THREAD:
        return read_whole_number(field, &row->thread);
    case LOCATION:
        row->overflowed = word_index(field, "host") == 0;
        return NULL;
    case LABEL:
    case STACK:
    case OPTIONS:
        *(column == LABEL ? &row->label : column == STACK ? &row->stack : &row->options) = field;
        return NULL;
    default:
        row->time_ns = read_time_ns(field);
        return NULL;
    }
}

/* The field is shown with no control characters, which a terminal would obey. */
static void refuse_field(uint64_t line, enum column column, struct slice field, const char *cause)
{
    char shown[64] = "";
    for (size_t i = 0; i < min_u64(slice_length(field), sizeof shown - 1); i++)
        shown[i] = field.begin[i] >= ' ' && field.begin[i] <= '~' ? field.begin[i] : '?';
    fail(FOREBAY_E_INVALID, "line %" PRIu64 ": bad %s '%s': %s", line, columns[column].name, shown, cause);
}

bool read_row(const struct header *header, const struct fields *fields, uint64_t line, struct trace_row *row)
{
    bool fits = fields->filled <= header->fields;
    for (int column = 0; column < USUAL_COLUMNS; column++)
        fits &= header->place[column] < fields->count;
    if (!fits) {
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": the header has %d fields, and this row has %d", line,
             header->fields, fields->count);
        return false;
    }
    *row = (struct trace_row){.time_ns = TRACE_NO_TIME};
    for (enum column column = 0; column < COLUMNS; column++) {
        const char *cause = fields->of[column].begin ? read_column(column, fields->of[column], row) : NULL;
        if (cause) {
            refuse_field(line, column, fields->of[column], cause);
            return false;
        }
    }
    return true;
}

/* ---- Lines that are not rows ---- */

bool is_start_of_row(const struct header *header, struct slice line)
{
    struct fields fields = split_row(header, line);
    struct trace_row row = {0};
    if (fields.count > header->fields || (fields.count == 1 && memchr(line.begin, ' ', slice_length(line))))
        return false;
    for (enum column column = 0; column < COLUMNS; column++) {
        int place = header->place[column];
        if (place != ABSENT && place < fields.count - 1 && read_column(column, fields.of[column], &row))
            return false;
    }
    return true;
}

/* A bit for each column that holds a good value, when the row is taken to start `shift` fields into the line.
 * Time is left out, because any text is accepted there. */
static unsigned good_columns(struct header header, struct slice line, int shift)
{
    for (int column = 0; column < COLUMNS; column++)
        if (header.place[column] != ABSENT)
            header.place[column] += shift;
    struct fields fields = split_row(&header, line);
    struct trace_row row = {0};
    unsigned good = 0;
    for (enum column column = 0; column < TIME; column++)
        if (slice_length(fields.of[column]) && !read_column(column, fields.of[column], &row))
            good |= 1U << column;
    return good;
}

/* Whether the first field is good, as when a row was cut short; or all but one of the columns are. */
static bool begins_like_row(const struct header *header, struct slice line)
{
    int count = count_fields(line, header->delimiter);
    unsigned good = good_columns(*header, line, 0);
    int bad = 0;
    for (enum column column = 0; column < TIME; column++) {
        if (header->place[column] == 0 && good >> column & 1 && count > 1)
            return true;
        bad += header->place[column] != ABSENT && !(good >> column & 1);
    }
    return bad <= 1 && count == header->fields;
}

/* Whether the line ends with an address and the columns after it, as when a row has lost its beginning. */
static bool ends_like_row(const struct header *header, struct slice line)
{
    const unsigned wanted = 1U << POINTER | 1U << SIZE | 1U << STREAM;
    int shift = count_fields(line, header->delimiter) - header->fields;
    return (good_columns(*header, line, shift) & wanted) == wanted &&
           memmem(line.begin, slice_length(line), "0x", 2);
}

/* Whether an action stands beside a good pointer or thread, as when a row was written into another line. */
static bool holds_middle_of_row(const struct header *header, struct slice line)
{
    enum { MOST_TRIES = 16 }; /* which keeps the time linear in the line's length */
    enum trace_action action;
    struct slice rest = line;
    for (int place = 0, tries = 0; rest.begin && tries < MOST_TRIES; place++) {
        if (read_action(take_field(&rest, header->delimiter), &action))
            continue;
        if (good_columns(*header, line, place - header->place[ACTION]) & (1U << POINTER | 1U << THREAD))
            return true;
        tries++;
    }
    return false;
}

bool resembles_row(const struct header *header, struct slice line)
{
    struct header usual = usual_header(line); /* a row may be from a log with other columns or delimiters */
    return begins_like_row(header, line) || ends_like_row(header, line) ||
           holds_middle_of_row(header, line) || holds_middle_of_row(&usual, line);
}
