/* The first reading of a log, which finds its faults and learns its extent. */
#include "cli/replay_log.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum stream_kind stream_kind(uint64_t handle)
{
    if (handle == TRACE_STREAM_LEGACY)
        return KIND_LEGACY;
    if (handle == TRACE_STREAM_PER_THREAD)
        return KIND_PER_THREAD;
    return handle == TRACE_STREAM_ORIGIN || handle == TRACE_STREAM_ALL ? KIND_STREAMLESS : KIND_EXPLICIT;
}

static bool progress_is_shown;

void progress_show(const char *label, uint64_t done, uint64_t total)
{
    static const char bar[] = "##############################";
    static uint64_t due_ns;
    uint64_t now_ns = monotonic_ns();
    if (now_ns < due_ns)
        return;
    due_ns = now_ns + NS_PER_SECOND / 10;
    if (!isatty(STDERR_FILENO))
        return;
    double part = total ? (double)min_u64(done, total) / (double)total : 1;
    int width = (int)strlen(bar);
    fprintf(stderr, "\r[%-*.*s] %3d%% %s\033[K", width, (int)(part * width), bar, (int)(part * 100), label);
    progress_is_shown = true;
}

void progress_clear(void)
{
    if (progress_is_shown)
        fputs("\r\033[K", stderr);
    progress_is_shown = false;
}

/* A pipe can be read only once, so it goes to a temporary file. Takes from; NULL leaves errno. */
static FILE *spool(FILE *from)
{
    static char buffer[64 * KIB];
    FILE *copy = tmpfile();
    bool good = copy;
    for (size_t got; good && (got = fread(buffer, 1, sizeof buffer, from));)
        good = fwrite(buffer, 1, got, copy) == got;
    good = good && !ferror(from) && fflush(copy) == 0;
    int error = errno;
    fclose(from);
    if (copy && !good)
        fclose(copy);
    errno = error;
    return good ? copy : NULL;
}

struct trace_steps *log_file_steps(struct log_file *log)
{
    rewind(log->file);
    trace_texts_rewind(log->texts);
    return trace_steps_open(log->file, log->texts);
}

bool log_file_next(const struct log_file *log, struct trace_steps *steps, struct trace_step *step)
{
    const struct trace_totals *totals = trace_steps_totals(steps);
    if (trace_steps_next(steps, step) == TRACE_GOT && totals->slots <= log->totals.slots &&
        totals->threads <= log->totals.threads && totals->streams <= log->totals.streams)
        return true;
    fail(FOREBAY_E_IO, "%s changed while it was being read", log->name);
    return false;
}

static bool survey_step(struct log_file *log, const struct trace_step *step)
{
    uint64_t *thread_end = array_at(&log->thread_ends, step->thread, sizeof *thread_end);
    uint64_t *stream_end = array_at(&log->stream_ends, step->stream, sizeof *stream_end);
    if (!thread_end || !stream_end) {
        fail_host_memory();
        return false;
    }
    *thread_end = *stream_end = log->steps;
    log->calls[stream_kind(step->handle)]++;
    log->first_ns = min_u64(log->first_ns, step->time_ns);
    log->last_ns = max_u64(log->last_ns, step->time_ns);
    if (step->action != TRACE_FREE)
        log->last_request = log->steps;
    log->steps++;
    return true;
}

static bool survey(struct log_file *log)
{
    struct stat status = {0};
    fstat(fileno(log->file), &status);
    log->texts = trace_texts_create();
    if (!log->texts) {
        fail_host_memory();
        return false;
    }
    struct trace_steps *steps = log_file_steps(log);
    if (!steps)
        return false;
    struct trace_step step;
    enum trace_read read;
    while ((read = trace_steps_next(steps, &step)) == TRACE_GOT && survey_step(log, &step)) {
        if (log->steps % PROGRESS_EVERY_STEPS == 0)
            progress_show("reading", (uint64_t)ftello(log->file), (uint64_t)status.st_size);
    }
    progress_clear();
    log->totals = *trace_steps_totals(steps);
    log->timed = log->first_ns < log->last_ns && log->last_ns != TRACE_NO_TIME;
    log->cut_line = trace_reader_cut_line(trace_steps_reader(steps));
    log->skipped = trace_reader_skipped(trace_steps_reader(steps));
    snprintf(log->title, sizeof log->title, "%s", trace_reader_title(trace_steps_reader(steps)));
    trace_steps_close(steps);
    return read == TRACE_END;
}

bool log_file_open(struct log_file *log, const char *command, const char *path)
{
    bool piped = strcmp(path, "-") == 0;
    *log = (struct log_file){.name = piped ? "standard input" : path, .first_ns = TRACE_NO_TIME};
    log->file = piped ? stdin : fopen(path, "re");
    if (log->file && lseek(fileno(log->file), 0, SEEK_CUR) != 0)
        log->file = spool(log->file);
    if (log->file)
        flock(fileno(log->file), LOCK_SH | LOCK_NB); /* so that no trace, even of this replay, empties it */
    if (!log->file || !survey(log)) {
        fprintf(stderr, "forebay %s: %s: %s\n", command, log->name,
                log->file ? forebay_last_error() : strerror(errno));
        return false;
    }
    if (log->skipped.lines)
        fprintf(stderr, "forebay %s: %s: skipped %" PRIu64 " %s line %" PRIu64 "\n", command, log->name,
                log->skipped.lines,
                log->skipped.lines == 1 ? "line that is not a row:" : "lines that are not rows; the first is",
                log->skipped.first_line);
    if (log->cut_line)
        fprintf(stderr, "forebay %s: %s: line %" PRIu64 " is cut off, and was left out\n", command, log->name,
                log->cut_line);
    if (log->totals.missing_frees)
        fprintf(stderr,
                "forebay %s: %s: %" PRIu64 " rows allocate a pointer that is still live; its free must be "
                "missing, so it is freed there\n",
                command, log->name, log->totals.missing_frees);
    return true;
}

void log_file_close(struct log_file *log)
{
    if (log->file)
        fclose(log->file);
    trace_texts_destroy(log->texts);
    free(log->thread_ends.items);
    free(log->stream_ends.items);
}
