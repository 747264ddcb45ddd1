/* The header is the first line that names the needed columns, and it settles their order and the delimiter.
 * If a row comes before any header, the columns are taken to be RMM's usual ones. Every later line is a row,
 * a header again, blank, or other text such as a program's own messages, which is skipped and counted. */
#include "trace/reader.h"

#include "base/error.h"
#include "trace/columns.h"
#include "trace/lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A file with zero bytes in it is given up after this many lines with no header or row. */
enum { BINARY_MOST_LINES = 1000 };

struct trace_reader {
    struct header header;
    struct trace_skipped skipped;
    uint64_t cut_line;
    uint64_t last_time_ns;
    uint64_t days_ns;
    char title[256];
    struct lines lines;
};

static bool is_binary(struct slice line)
{
    return memchr(line.begin, 0, slice_length(line)) != NULL;
}

/* A spreadsheet pads a line with delimiters, and may put sep=; above the first. Neither counts as text. */
static void skip(struct trace_reader *reader, struct slice line)
{
    while (slice_length(line) && strchr(",;\t ", line.end[-1]))
        line.end--;
    line = slice_trim(line);
    if (!slice_length(line) || slice_take(&line, "sep=") || reader->lines.is_later_piece)
        return;
    if (reader->skipped.lines++)
        return;
    reader->skipped.first_line = reader->lines.number;
    if (!reader->header.fields)
        memcpy(reader->title, line.begin, min_u64(slice_length(line), sizeof reader->title - 1));
}

/* ---- Finding the header ---- */

/* What the lines so far would show, if no header follows them. */
struct search {
    struct header nearest; /* the line that names the most columns */
    uint64_t nearest_line;
    uint64_t last_text_line;
    bool binary;
    char damage[256]; /* what is wrong with the first line that resembles a row, or "" */
};

static bool refuse_header(const struct search *search)
{
    int missing = 0;
    while (search->nearest.place[missing] != ABSENT)
        missing++;
    fail(FOREBAY_E_INVALID, "line %" PRIu64 ": the header has no %s column", search->nearest_line,
         column_name(missing));
    return false;
}

static bool refuse_file(const struct search *search)
{
    if (search->nearest.needed_found >= 2)
        refuse_header(search);
    else if (search->binary)
        fail(FOREBAY_E_INVALID, "line 1: this is not plain text; unpack it if it is compressed, and save a "
                                "workbook or UTF-16 text as CSV in UTF-8");
    else if (search->damage[0])
        fail(FOREBAY_E_INVALID, "%s (with no header, the columns must be %.*s)", search->damage,
             (int)strlen(TRACE_HEADER) - 1, TRACE_HEADER);
    else
        fail(FOREBAY_E_INVALID, "line 1: no header or row here or below; a log's columns are %.*s",
             (int)strlen(TRACE_HEADER) - 1, TRACE_HEADER);
    return false;
}

static bool accept_header(struct trace_reader *reader, struct header header)
{
    reader->header = header;
    if (header.repeated != ABSENT)
        fail(FOREBAY_E_INVALID, "line %" PRIu64 ": the header has two %s columns", reader->lines.number,
             column_name(header.repeated));
    return header.repeated == ABSENT;
}

/* The last line read is a row, and no header came before it. */
static bool assume_header(struct trace_reader *reader, const struct search *search, struct header header)
{
    if (search->nearest.needed_found >= 2 && search->nearest_line == search->last_text_line)
        return refuse_header(search);
    if (search->damage[0])
        return refuse_file(search);
    reader->header = header;
    lines_step_back(&reader->lines);
    return true;
}

static bool find_header(struct trace_reader *reader)
{
    struct search search = {0};
    struct lines *lines = &reader->lines;
    struct slice line;
    enum trace_read read;
    while ((read = lines_next_piece(lines, &line)) == TRACE_GOT) {
        bool is_whole = !lines->goes_on && !lines->is_later_piece;
        search.binary |= is_binary(line);
        if (search.binary && !is_whole) {
            lines_refuse_length(lines);
            return false;
        }
        if (search.binary && lines->number > BINARY_MOST_LINES)
            break;
        struct header header = best_header(line);
        if (is_whole && header.needed_found == NEEDED_COLUMNS)
            return accept_header(reader, header);

        struct header usual = usual_header(line);
        struct fields fields = split_row(&usual, line);
        struct trace_row row;
        if (!is_whole)
            lines_refuse_length(lines);
        else if (read_row(&usual, &fields, lines->number, &row))
            return assume_header(reader, &search, usual);
        if (!search.damage[0] && resembles_row(&usual, line))
            snprintf(search.damage, sizeof search.damage, "%s", forebay_last_error());
        if (header.needed_found && header.needed_found >= search.nearest.needed_found) {
            search.nearest = header;
            search.nearest_line = lines->number;
        }
        if (fields.filled)
            search.last_text_line = lines->number;
        skip(reader, line);
    }
    if (read == TRACE_END && !lines->number)
        fail(FOREBAY_E_INVALID, "the file is empty");
    return read != TRACE_BAD && lines->number && refuse_file(&search);
}

/* ---- Rows ---- */

/* Logs that were joined repeat the header, perhaps in another order. */
static bool take_new_header(struct trace_reader *reader, struct slice line)
{
    struct header header = best_header(line);
    bool whole = header.needed_found == NEEDED_COLUMNS && header.repeated == ABSENT;
    if (whole)
        reader->header = header;
    return whole;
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

/* A crash or a full disk can leave zeros in place of rows. */
static bool refuse_zeros(uint64_t line)
{
    fail(FOREBAY_E_INVALID, "line %" PRIu64 ": it holds zero bytes, so rows may have been lost here", line);
    return false;
}

/* Passes the next line, which has just failed to read as a row. If it resembles one, returns false and leaves
 * that failure's message. Quotes mean nothing here, so a stray one in other text cannot swallow rows. */
static bool pass_other_line(struct trace_reader *reader)
{
    struct lines *lines = &reader->lines;
    do {
        struct slice line;
        enum trace_read read = lines_next_piece(lines, &line);
        if (read != TRACE_GOT)
            return read == TRACE_END;
        if (lines->unended && !lines->is_later_piece && is_start_of_row(&reader->header, line))
            reader->cut_line = lines->number;
        else if (resembles_row(&reader->header, line))
            return false;
        else if (is_binary(line))
            return refuse_zeros(lines->number);
        else
            skip(reader, line);
    } while (lines->goes_on);
    return true;
}

enum trace_read trace_reader_next(struct trace_reader *reader, struct trace_row *row)
{
    for (;;) {
        struct slice line;
        enum trace_read read = lines_next(&reader->lines, reader->header.delimiter, &line);
        if (read == TRACE_END || (read == TRACE_BAD && ferror(reader->lines.file)))
            return read;
        if (likely(read == TRACE_GOT)) {
            struct fields fields = split_row(&reader->header, line);
            if (!fields.filled)
                continue;
            if (likely(read_row(&reader->header, &fields, reader->lines.number, row))) {
                pass_midnight(reader, row);
                return TRACE_GOT;
            }
            if (take_new_header(reader, line))
                continue;
            lines_step_back(&reader->lines);
        }
        if (!pass_other_line(reader))
            return TRACE_BAD;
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

struct trace_skipped trace_reader_skipped(const struct trace_reader *reader)
{
    return reader->skipped;
}
