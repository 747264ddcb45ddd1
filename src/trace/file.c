/* A lock on the file tells other processes that it is taken. */
#include "trace/file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Choice 0 is the name asked for, 1 has the process id, and later ones a count too: ids are reused, and
 * containers that share a folder repeat them. */
enum { NAME_CHOICES = 256 };

static bool choose_name(char name[PATH_MAX], const char *path, int choice)
{
    char asked[PATH_MAX];
    const char *mark = strstr(path, "%p");
    int length = mark ? snprintf(asked, PATH_MAX, "%.*s%d%s", (int)(mark - path), path, getpid(), mark + 2)
                      : snprintf(asked, PATH_MAX, "%s", path);
    if (length >= PATH_MAX)
        return false;

    char suffix[32] = "";
    if (choice == 1)
        (void)snprintf(suffix, sizeof suffix, ".%d", getpid());
    else if (choice > 1)
        (void)snprintf(suffix, sizeof suffix, ".%d-%d", getpid(), choice);
    const char *base = basename(asked);
    const char *dot = strrchr(base, '.');
    int stem = dot && dot != base ? (int)(dot - asked) : length;
    return snprintf(name, PATH_MAX, "%.*s%s%s", stem, asked, suffix, asked + stem) < PATH_MAX;
}

/* Returns 0, EWOULDBLOCK if the file is another's, or another errno. */
static int claim(int descriptor, bool keep_contents)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode))
        return 0;
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return EWOULDBLOCK;
    if (keep_contents && lseek(descriptor, 0, SEEK_END) > 0)
        return EWOULDBLOCK;
    return ftruncate(descriptor, 0) == 0 ? 0 : errno;
}

forebay_status trace_file_open(struct trace_file *file, const char *path, const char *kind,
                               bool keep_contents)
{
    int error = EWOULDBLOCK;
    file->written_bytes = 0;
    for (int choice = 0; choice < NAME_CHOICES && error == EWOULDBLOCK; choice++) {
        if (!choose_name(file->path, path, choice))
            return fail(FOREBAY_E_IO, "the name of the %s file is too long", kind);
        file->descriptor = open(file->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (file->descriptor < 0) {
            error = errno;
            break;
        }
        error = claim(file->descriptor, choice > 0 || keep_contents);
        if (!error)
            return FOREBAY_OK;
        close(file->descriptor);
    }
    return fail(FOREBAY_E_IO, "cannot open the %s file %s: %s", kind, file->path, strerror(error));
}

forebay_status trace_file_anchor(char path[PATH_MAX], const char *kind)
{
    char folder[PATH_MAX] = "";
    char whole[PATH_MAX];
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return fail(FOREBAY_E_IO, "cannot tell where %s is: %s", path, strerror(errno));
    if (snprintf(whole, sizeof whole, "%s%s%s", folder, *folder ? "/" : "", path) >= (int)sizeof whole)
        return fail(FOREBAY_E_IO, "the name of the %s file is too long", kind);
    memcpy(path, whole, strlen(whole) + 1);
    return FOREBAY_OK;
}

forebay_status trace_file_check(const char *path, const char *kind)
{
    char name[PATH_MAX];
    struct stat status;
    if (!choose_name(name, path, 0))
        return fail(FOREBAY_E_IO, "the name of the %s file is too long", kind);
    bool exists = stat(name, &status) == 0;
    if (!exists && errno == ENOENT)
        strrchr(name, '/')[1] = '\0';
    int error = exists && S_ISDIR(status.st_mode) ? EISDIR : access(name, W_OK) ? errno : 0;
    return error ? fail(FOREBAY_E_IO, "cannot write the %s file %s: %s", kind, path, strerror(error))
                 : FOREBAY_OK;
}

int trace_file_clear(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return 0; /* its reader would take our close for the end */
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;
    int error = claim(descriptor, false);
    close(descriptor);
    return error == EWOULDBLOCK ? 0 : error;
}

bool trace_file_is(const struct trace_file *file, const char *path)
{
    struct stat own;
    if (fstat(file->descriptor, &own) != 0)
        return false;
    for (int choice = 0; choice < NAME_CHOICES; choice++) {
        char name[PATH_MAX];
        struct stat named;
        if (!choose_name(name, path, choice) || stat(name, &named) != 0)
            return false;
        if (named.st_dev == own.st_dev && named.st_ino == own.st_ino)
            return true;
    }
    return false;
}

int trace_file_append(struct trace_file *file, const char *text, size_t bytes)
{
    size_t done = 0;
    while (done < bytes) {
        ssize_t wrote = write(file->descriptor, text + done, bytes - done);
        if (wrote >= 0) {
            done += (size_t)wrote;
        } else if (errno != EINTR) {
            int error = errno;
            const char *last = memrchr(text, '\n', done);
            file->written_bytes += last ? (size_t)(last + 1 - text) : 0;
            (void)!ftruncate(file->descriptor, (off_t)file->written_bytes); /* a pipe cannot be cut */
            return error;
        }
    }
    file->written_bytes += bytes;
    return 0;
}
