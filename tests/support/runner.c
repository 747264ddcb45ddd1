/* main: forks a process for each case. The parent never touches CUDA, so that its children may. */
#include "support.h"

#include <fnmatch.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CASES = 4096, LIMIT_S = 30, SLOW_LIMIT_S = 300, GPU_JOBS = 4 };

struct test_case {
    char name[128];
    void (*run)(void);
    unsigned flags;
    int variant;
    pid_t process; /* while it runs */
    FILE *output;
    uint64_t start_ns;
};

int test_variant;
static struct test_case cases[MOST_CASES];
static int case_count;
static int running, passed, failed, skipped;
static bool verbose, stop_at_failure, no_gpu;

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

static bool simulated;

bool test_simulated(void)
{
    return simulated;
}

static void check_reports(void)
{
    if (forebay_sim_reports(FOREBAY_SIM_RACE) || forebay_sim_reports(FOREBAY_SIM_MISUSE))
        FAIL("the simulator reported:\n%s", forebay_sim_report_text());
}

__attribute__((noreturn)) static void run_case(const struct test_case *chosen)
{
    dup2(fileno(chosen->output), STDOUT_FILENO);
    dup2(fileno(chosen->output), STDERR_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(chosen->flags & TEST_SLOW ? SLOW_LIMIT_S : LIMIT_S);
    test_variant = chosen->variant;
    if (!(chosen->flags & TEST_BARE))
        test_use_device(0);
    chosen->run();
    if (simulated) {
        forebay_sim_fail(NULL, 0, 0, FOREBAY_SIM_ONCE);
        check_reports();
        forebay_sim_set(FOREBAY_SIM_STRICT, 1); /* for what happens from here to the process's end */
    }
    check_expectations();
    exit(EXIT_SUCCESS);
}

static void start(struct test_case *chosen)
{
    chosen->output = tmpfile();
    CHECK(chosen->output);
    chosen->start_ns = test_now_ns();
    chosen->process = fork();
    CHECK(chosen->process >= 0);
    if (chosen->process == 0)
        run_case(chosen);
    running++;
}

static void show_output(FILE *output)
{
    char line[1024];
    rewind(output);
    while (fgets(line, sizeof line, output))
        printf("    %s", line);
}

static void judge(struct test_case *ended, int status)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    bool skips = code == EXIT_SKIPPED || code == EXIT_NO_GPU;
    no_gpu |= code == EXIT_NO_GPU;
    passed += code == 0;
    skipped += skips;
    failed += code != 0 && !skips;
    const char *verdict = skips ? "SKIP" : "FAIL";
    printf("%s %s (%.2f s)\n", code ? verdict : "ok  ", ended->name,
           (double)(test_now_ns() - ended->start_ns) / 1e9);
    if (code || verbose)
        show_output(ended->output);
    if (WIFSIGNALED(status))
        printf("    %s\n", WTERMSIG(status) == SIGALRM ? "Past its time limit" : strsignal(WTERMSIG(status)));
    (void)fclose(ended->output);
    ended->process = 0;
    running--;
}

static void wait_until_running(int most)
{
    while (running > most) {
        int status = 0;
        pid_t process = wait(&status);
        CHECK(process > 0);
        for (int i = 0; i < case_count; i++)
            if (cases[i].process == process)
                judge(&cases[i], status);
    }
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

static void open_device(void)
{
}

/* A bare case may pass without a GPU, which must not count as having passed on one. */
static void look_for_gpu(void)
{
    struct test_case *probe = &cases[case_count];
    test_register("a_gpu_is_present", open_device, 0, 1);
    start(probe);
    wait_until_running(0);
    case_count--;
    passed = 0;
}

static int run_cases(char **patterns, int jobs)
{
    if (!simulated)
        look_for_gpu();
    for (int i = 0; i < case_count && !no_gpu && !(failed && stop_at_failure); i++) {
        if (!is_chosen(&cases[i], patterns))
            continue;
        bool alone = !simulated && (cases[i].flags & TEST_ALONE);
        wait_until_running(alone ? 0 : jobs);
        start(&cases[i]);
        wait_until_running(alone ? 0 : jobs - 1);
    }
    wait_until_running(0);
    printf("%d passed, %d failed, %d skipped, on %s\n", passed, failed, skipped,
           simulated ? "the simulated driver" : "the CUDA driver");
    if (failed)
        return EXIT_FAILURE;
    return passed ? EXIT_SUCCESS : EXIT_SKIPPED;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"list", no_argument, NULL, 'l'},
                                            {"jobs", required_argument, NULL, 'j'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {"stop-at-failure", no_argument, NULL, 's'},
                                            {NULL, 0, NULL, 0}};
    const char *driver_name = getenv("FOREBAY_DRIVER");
    const char *jobs_text = getenv("FOREBAY_TEST_JOBS");
    bool list = false;
    simulated = driver_name && strcmp(driver_name, "sim") == 0;
    for (int option; (option = getopt_long(argc, argv, "lj:vs", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        list |= option == 'l';
        verbose |= option == 'v';
        stop_at_failure |= option == 's';
        jobs_text = option == 'j' ? optarg : jobs_text;
    }
    int jobs = simulated ? 1 : GPU_JOBS;
    if (jobs_text)
        jobs = (int)strtol(jobs_text, NULL, 10);
    if (jobs < 1) {
        printf("the number of jobs must be 1 or more, not '%s'\n", jobs_text);
        return 2;
    }
    char **patterns = argv + optind;
    if (!all_match_something(patterns))
        return 2;
    if (list) {
        for (int i = 0; i < case_count; i++)
            if (is_chosen(&cases[i], patterns))
                puts(cases[i].name);
        return 0;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0); /* or a child would print its parent's buffer again */
    /* Streams that share a hardware queue hold each other up, and the default is 8 queues. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    return run_cases(patterns, jobs);
}
