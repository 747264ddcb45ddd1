/* The header is the first line that names the needed columns, and it settles their order and the delimiter.
 * Below it every line is a row, blank, or the header again. */
#include "trace/reader.h"

#include "base/error.h"
#include "trace/lines.h"
#include "trace/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum column { ACTION, POINTER, SIZE, STREAM, THREAD, TIME, COLUMNS };
enum { NEEDED_COLUMNS = THREAD, ABSENT = -1, HEADER_MOST_LINES = 1000 };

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
};

struct header {
    char delimiter;
    int place[COLUMNS]; /* among the fields, or ABSENT */
    int fields;
    int needed_found;
    int repeated; /* a column that is there twice, or ABSENT */
};

struct trace_reader {
    struct header header;
    uint64_t cut_line;
    uint64_t last_time_ns;
    uint64_t days_ns;
    char title[256];
    struct lines lines;
};

/* ---- The header ---- */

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
            if (header.place[column] != ABSENT)
                header.repeated = column;
            header.place[column] = header.fields;
        }
    }
    for (int column = 0; column < COLUMNS; column++) {
        if (header.place[column] == ABSENT)
            header.place[column] = other_place[column];
        header.needed_found += column < NEEDED_COLUMNS && header.place[column] != ABSENT;
    }
    return header;
}

static struct header best_header(struct slice line)
{
    struct header best = read_header(line, ',');
    for (const char *delimiter = ";\t|"; *delimiter; delimiter++) {
        struct header other = read_header(line, *delimiter);
        if (other.needed_found > best.needed_found)
            best = other;
    }
    return best;
}

/* A spreadsheet pads a title with delimiters, and may put sep=; above it. */
static void keep_title(struct trace_reader *reader, struct slice line)
{
    while (slice_length(line) && strchr(",;\t", line.end[-1]))
        line.end--;
    line = slice_trim(line);
    if (!reader->title[0] && !slice_take(&line, "sep="))
        memcpy(reader->title, line.begin, min_u64(slice_length(line), sizeof reader->title - 1));
}

static void explain_no_header(const struct header *nearest, uint64_t nearest_line, bool binary)
{
    if (nearest->needed_found >= 2) {
        int missing = 0;
        while (nearest->place[missing] != ABSENT)
            missing++;
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": the header has no %s column", nearest_line,
             columns[missing].name);
    } else if (binary) {
        fail(FOREBAY_E_INVALID, "line 1: this is not plain text; unpack it if it is compressed, and save a "
                                "workbook or UTF-16 text as CSV in UTF-8");
    } else {
        fail(FOREBAY_E_INVALID, "line 1: no header here or below; a log begins with %.*s",
             (int)strlen(TRACE_HEADER) - 1, TRACE_HEADER);
    }
}

static bool find_header(struct trace_reader *reader)
{
    struct header nearest = {0};
    uint64_t nearest_line = 0;
    bool binary = false;
    while (nearest.needed_found < NEEDED_COLUMNS) {
        struct slice line;
        enum trace_read read = lines_next(&reader->lines, 0, &line);
        if (read == TRACE_BAD)
            return false;
        if (read == TRACE_END && !reader->lines.number) {
            fail(FOREBAY_E_INVALID, "the file is empty");
            return false;
        }
        if (read == TRACE_END || reader->lines.number > HEADER_MOST_LINES) {
            explain_no_header(&nearest, nearest_line, binary);
            return false;
        }
        slice_take(&line, "\xEF\xBB\xBF");
        binary |= memchr(line.begin, 0, slice_length(line)) != NULL;
        struct header header = best_header(line);
        if (header.needed_found > nearest.needed_found) {
            nearest = header;
            nearest_line = reader->lines.number;
        }
        if (header.needed_found < NEEDED_COLUMNS)
            keep_title(reader, line);
    }
    reader->header = nearest;
    if (nearest.repeated != ABSENT)
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": the header has two %s columns", nearest_line,
             columns[nearest.repeated].name);
    return nearest.repeated == ABSENT;
}

/* Logs that were joined repeat the header, perhaps in another order. */
static bool take_new_header(struct trace_reader *reader, struct slice line)
{
    struct header header = best_header(line);
    bool whole = header.needed_found == NEEDED_COLUMNS && header.repeated == ABSENT;
    if (whole)
        reader->header = header;
    return whole;
}

/* ---- Rows ---- */

struct fields {
    struct slice of[COLUMNS]; /* begin is NULL for one that the line lacks */
    int filled;               /* fields up to the last that is not empty */
    int count;
};

static struct fields split_row(const struct header *header, struct slice line)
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

static bool read_row(const struct trace_reader *reader, const struct fields *fields, struct trace_row *row)
{
    uint64_t line = reader->lines.number;
    bool fits = fields->filled <= reader->header.fields;
    for (int column = 0; column < COLUMNS; column++)
        fits &= reader->header.place[column] < fields->count;
    if (!fits) {
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": the header has %d fields, and this row has %d", line,
             reader->header.fields, fields->count);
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

/* Threads' stamps can be a little out of order, so only a long step back is a new day. */
static void pass_midnight(struct trace_reader *reader, struct trace_row *row)
{
    if (row->time_ns == TRACE_NO_TIME)
        return;
    row->time_ns += reader->days_ns;
    if (excess(reader->last_time_ns, row->time_ns) > NS_PER_DAY / 2) {
        reader->days_ns += NS_PER_DAY;
        row->time_ns += NS_PER_DAY;
    } else if (reader->days_ns && excess(row->time_ns, reader->last_time_ns) > NS_PER_DAY - NS_PER_SECOND) {
        row->time_ns -= NS_PER_DAY;
    }
    reader->last_time_ns = row->time_ns;
}

/* A write that was cut short leaves the beginning of a row: all its fields are good but the last. */
static bool is_cut_off(const struct trace_reader *reader, const struct fields *fields)
{
    if (!reader->lines.unended || fields->count > reader->header.fields)
        return false;
    struct trace_row row = {0};
    for (enum column column = 0; column < COLUMNS; column++) {
        int place = reader->header.place[column];
        if (place != ABSENT && place < fields->count - 1 && read_column(column, fields->of[column], &row))
            return false;
    }
    return true;
}

enum trace_read trace_reader_next(struct trace_reader *reader, struct trace_row *row)
{
    for (;;) {
        struct slice line;
        enum trace_read read = lines_next(&reader->lines, reader->header.delimiter, &line);
        if (read != TRACE_GOT)
            return read;
        struct fields fields = split_row(&reader->header, line);
        if (!fields.filled)
            continue;
        if (likely(read_row(reader, &fields, row))) {
            pass_midnight(reader, row);
            return TRACE_GOT;
        }
        if (take_new_header(reader, line))
            continue;
        if (!is_cut_off(reader, &fields))
            return TRACE_BAD;
        reader->cut_line = reader->lines.number;
    }
}

struct trace_reader *trace_reader_open(FILE *file)
{
    struct trace_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        fail_host_memory();
        return NULL;
    }
    reader->lines.file = file;
    if (find_header(reader))
        return reader;
    free(reader);
    return NULL;
}

void trace_reader_close(struct trace_reader *reader)
{
    free(reader);
}

uint64_t trace_reader_line(const struct trace_reader *reader)
{
    return reader->lines.number;
}

uint64_t trace_reader_cut_line(const struct trace_reader *reader)
{
    return reader->cut_line;
}

const char *trace_reader_title(const struct trace_reader *reader)
{
    return reader->title;
}
