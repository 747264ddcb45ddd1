/* main: runs the cases, one at a time, in child processes. It never touches CUDA, so that they may. */
#include "support.h"

#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CASES = 4096 };

static struct test_case cases[MOST_CASES];
static int case_count;
static int passed, failed, skipped;
static bool simulated, sharing, verbose, stop_at_failure, no_gpu;
static FILE *output; /* of the child that is running */

static struct {
    pid_t process; /* 0 for none */
    int socket;    /* takes a case's number, and gives a reply */
} shared;

void test_register(const char *name, void (*run)(void), unsigned flags, int variants)
{
    for (int variant = 0; variant < variants; variant++) {
        CHECK(case_count < MOST_CASES);
        struct test_case *added = &cases[case_count++];
        *added = (struct test_case){.run = run, .flags = flags, .variant = variant};
        if (variants == 1)
            (void)snprintf(added->name, sizeof added->name, "%s", name);
        else
            (void)snprintf(added->name, sizeof added->name, "%s/%d", name, variant);
    }
}

bool test_simulated(void)
{
    return simulated;
}

static pid_t start_child(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    return child;
}

static int status_of(pid_t child)
{
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return status;
}

static void take_output(bool show)
{
    char line[1024];
    rewind(output);
    while (show && fgets(line, sizeof line, output))
        printf("    %s", line);
    rewind(output);
    CHECK_EQ(ftruncate(fileno(output), 0), 0);
}

/* status is as from waitpid. */
static void judge(const char *name, int status, uint64_t start_ns)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    bool skips = code == EXIT_SKIPPED || code == EXIT_NO_GPU;
    no_gpu |= code == EXIT_NO_GPU;
    passed += code == 0;
    skipped += skips;
    failed += code != 0 && !skips;
    const char *verdict = skips ? "SKIP" : "FAIL";
    printf("%s %s (%.2f s)\n", code ? verdict : "ok  ", name, (double)(test_now_ns() - start_ns) / 1e9);
    take_output(code || verbose);
    if (WIFSIGNALED(status))
        printf("    %s\n", WTERMSIG(status) == SIGALRM ? "Past its time limit" : strsignal(WTERMSIG(status)));
}

static void run_alone(const struct test_case *chosen)
{
    uint64_t start_ns = test_now_ns();
    pid_t child = start_child();
    if (child == 0)
        run_case_and_exit(chosen);
    judge(chosen->name, status_of(child), start_ns);
}

static void start_shared(void)
{
    int ends[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
    shared.process = start_child();
    shared.socket = ends[shared.process == 0];
    close(ends[shared.process != 0]);
    if (shared.process)
        return;
    for (int index = 0; read(shared.socket, &index, sizeof index) == sizeof index;) {
        struct reply reply = run_case_in_shared_process(&cases[index]);
        CHECK_EQ(write(shared.socket, &reply, sizeof reply), sizeof reply);
    }
    exit(EXIT_SUCCESS);
}

static int stop_shared(void)
{
    pid_t process = shared.process;
    shared.process = 0;
    close(shared.socket);
    return status_of(process);
}

static void retire_shared(void)
{
    uint64_t start_ns = test_now_ns();
    int status = shared.process ? stop_shared() : 0;
    if (status)
        judge("the exit of the shared process", status, start_ns);
}

static void run_shared(int index)
{
    uint64_t start_ns = test_now_ns();
    struct reply reply = {0};
    if (!shared.process)
        start_shared();
    bool alive = send(shared.socket, &index, sizeof index, MSG_NOSIGNAL) == sizeof index &&
                 read(shared.socket, &reply, sizeof reply) == sizeof reply;
    cases[index].waiting = reply.put_off;
    if (!reply.put_off)
        judge(cases[index].name, alive ? W_EXITCODE(reply.skipped ? EXIT_SKIPPED : 0, 0) : stop_shared(),
              start_ns);
    if (reply.spent)
        retire_shared();
}

static bool matches(const struct test_case *candidate, const char *pattern)
{
    return fnmatch(pattern, candidate->name, FNM_LEADING_DIR) == 0;
}

static bool is_chosen(const struct test_case *candidate, char **patterns)
{
    if (candidate->flags & (simulated ? TEST_GPU_ONLY : TEST_SIM_ONLY))
        return false;
    for (char **pattern = patterns; *pattern; pattern++)
        if (matches(candidate, *pattern))
            return true;
    return !*patterns;
}

static bool all_match_something(char **patterns)
{
    for (char **pattern = patterns; *pattern; pattern++) {
        bool found = false;
        for (int i = 0; i < case_count; i++)
            found |= matches(&cases[i], *pattern);
        if (!found) {
            printf("no case is named %s\n", *pattern);
            return false;
        }
    }
    return true;
}

static bool shares(const struct test_case *candidate)
{
    return sharing && !(candidate->flags & (TEST_BARE | TEST_ALONE | TEST_SIM_ONLY));
}

static bool should_go_on(void)
{
    return !no_gpu && !(failed && stop_at_failure);
}

/* A bare case may pass or fail without a GPU, and neither must count. This makes no context. */
static void look_for_gpu(void)
{
    pid_t child = start_child();
    if (child == 0)
        _exit(driver_load() == FOREBAY_E_NO_DEVICE && puts(forebay_last_error()) >= 0);
    no_gpu = status_of(child) == W_EXITCODE(1, 0);
    take_output(no_gpu);
}

/* Returns whether some were put off, for another process. */
static bool run_one_group(void)
{
    bool put_off = false;
    for (int i = 0; i < case_count && should_go_on(); i++) {
        if (cases[i].waiting && shares(&cases[i])) {
            run_shared(i);
            put_off |= cases[i].waiting;
        }
    }
    retire_shared();
    return put_off;
}

static int run_cases(char **patterns)
{
    for (int i = 0; i < case_count; i++)
        cases[i].waiting = is_chosen(&cases[i], patterns);
    while (run_one_group()) {
    }
    if (!simulated && passed + failed + skipped == 0)
        look_for_gpu();
    for (int i = 0; i < case_count && should_go_on(); i++)
        if (cases[i].waiting)
            run_alone(&cases[i]);
    printf("%d passed, %d failed, %d skipped, on %s\n", passed, failed, skipped,
           simulated ? "the simulated driver" : "the CUDA driver");
    if (failed)
        return EXIT_FAILURE;
    return passed ? EXIT_SUCCESS : EXIT_SKIPPED;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"list", no_argument, NULL, 'l'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"stop-at-failure", no_argument, NULL, 's'},
                                            {NULL, 0, NULL, 0}};
    const char *driver_name = getenv("FOREBAY_DRIVER");
    const char *share = getenv("FOREBAY_TEST_SHARE");
    bool list = false;
    simulated = driver_name && strcmp(driver_name, "sim") == 0;
    sharing = share && *share ? strcmp(share, "0") != 0 : !simulated;
    for (int option; (option = getopt_long(argc, argv, "lvs", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        list |= option == 'l';
        verbose |= option == 'v';
        stop_at_failure |= option == 's';
    }
    char **patterns = argv + optind;
    if (!all_match_something(patterns))
        return 2;
    if (list) {
        for (int i = 0; i < case_count; i++)
            if (is_chosen(&cases[i], patterns))
                printf("%s%s\n", cases[i].name, sharing && !shares(&cases[i]) ? " (own process)" : "");
        return 0;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0); /* or a child would print its parent's buffer again */
    output = tmpfile();
    CHECK(output && setvbuf(output, NULL, _IONBF, 0) == 0); /* children share its position */
    /* Streams that share a hardware queue hold each other up, and the default is 8 queues. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    return run_cases(patterns);
}
