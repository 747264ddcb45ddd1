/* libFuzzer's way into the games. It has its own main, so this file stands in for the harness's runner. */
#include "play.h"

#include <signal.h>
#include <stdlib.h>

bool test_simulated(void)
{
    return true;
}

/* A failed check ends the process with _exit, which libFuzzer would not see. The linker sends it here. */
void __wrap__exit(int status); /* NOLINT(bugprone-reserved-identifier) */
void __real__exit(int status); /* NOLINT(bugprone-reserved-identifier) */

void __wrap__exit(int status) /* NOLINT(bugprone-reserved-identifier) */
{
    static bool aborting;
    if (status == EXIT_FAILURE && !aborting) {
        aborting = true;
        abort();
    }
    __real__exit(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!driver.library) {
        setenv("FOREBAY_DRIVER", "sim", 1);
        test_use_device(0);
        struct sigaction timer; /* libFuzzer's must not cut the harness's waits short */
        sigaction(SIGALRM, NULL, &timer);
        timer.sa_flags |= SA_RESTART;
        sigaction(SIGALRM, &timer, NULL);
    }
    play_bytes(data, size);
    return 0;
}
