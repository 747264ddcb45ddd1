/* forebay run --summary: stays behind as the program's parent, to read what its processes have counted. */
#include "cli/run.h"
#include "preload/summary.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int is_summary(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Returns whether the file held a summary. */
static bool print_and_remove(const char *folder, const char *name)
{
    static struct summary summary;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    bool is_whole = file && fread(&summary, sizeof summary, 1, file) == 1 && summary.pid;
    if (file)
        fclose(file);
    unlink(path);
    if (is_whole)
        summary_print(&summary, stderr);
    return is_whole;
}

static void print_summaries(const char *folder)
{
    struct dirent **entries = NULL;
    bool printed = false;
    int count = scandir(folder, &entries, is_summary, alphasort);
    for (int i = 0; i < count; i++) {
        printed |= print_and_remove(folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (!printed)
        fputs("forebay: no call was caught: the program used no CUDA memory, or the library could not reach "
              "it (set-user-ID, RTLD_DEEPBIND, or an environment without LD_PRELOAD)\n",
              stderr);
}

/* Returns the child's wait status. */
static int pass_signals_until_end(pid_t child, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int status = 0;
        int number = sigwaitinfo(signals, &info);
        if (number == SIGCHLD && waitpid(child, &status, WNOHANG) == child)
            return status;
        /* What a terminal sends goes to the whole group, so the child has it already; but a hang-up goes to
         * the session's leader alone. */
        if (number > 0 && number != SIGCHLD &&
            (info.si_code != SI_KERNEL || (number == SIGHUP && getsid(0) == getpid())))
            kill(child, number);
    }
}

static int end_by_signal(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* ours must not replace the program's */
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    return 128 + number;
}

int run_with_summary(char **arguments)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/forebay-XXXXXX",
             temporary && temporary[0] == '/' ? temporary : "/tmp");
    if (!mkdtemp(folder) || setenv(SUMMARY_FOLDER_VARIABLE, folder, 1) != 0)
        return run_failure("cannot make %s for the summary", folder);

    /* Job control stops this process along with the child. */
    sigset_t signals;
    sigset_t old_signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigdelset(&signals, SIGTTIN);
    sigdelset(&signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &signals, &old_signals);
    void (*old_child_handler)(int) = signal(SIGCHLD, SIG_DFL);

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
        signal(SIGCHLD, old_child_handler);
        sigprocmask(SIG_SETMASK, &old_signals, NULL);
        int status = run_program(arguments);
        rmdir(folder); /* which tells the parent that nothing ran */
        _exit(status);
    }
    if (child < 0) {
        int status = run_failure("cannot start a process");
        rmdir(folder);
        return status;
    }
    int status = pass_signals_until_end(child, &signals);
    if (access(folder, F_OK) == 0)
        print_summaries(folder);
    rmdir(folder);
    return WIFSIGNALED(status) ? end_by_signal(WTERMSIG(status)) : WEXITSTATUS(status);
}
