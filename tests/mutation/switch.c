/* ThreadSanitizer must not see any of this, or it would report the marks or take them for an order. */
#include "switch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define UNSEEN __attribute__((no_sanitize_thread))

enum { MOST_PAUSES = 200, PAUSE_NS = 200000 };

static long chosen = -1;
static volatile char *reached;
static _Thread_local bool skips_next;
static _Thread_local const void *skipped;
static _Thread_local int pauses;

__attribute__((constructor)) static void read_environment(void)
{
    const char *number = getenv("FOREBAY_MUTANT");
    const char *path = getenv("FOREBAY_MUTANTS_REACHED");
    if (number)
        chosen = strtol(number, NULL, 10);
    if (!path)
        return;
    int file = open(path, O_RDWR);
    void *marks = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (marks == MAP_FAILED)
        abort();
    reached = marks;
    close(file);
}

UNSEEN bool mutant_is_on(int number)
{
    if (reached)
        reached[number] = 1;
    return number == chosen;
}

UNSEEN void mutant_before_lock(int number)
{
    skips_next = mutant_is_on(number);
}

/* A missing lock shows only if another thread acts at that moment, so this one gives way. */
UNSEEN static void give_way(void)
{
    if (pauses++ < MOST_PAUSES)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
}

UNSEEN bool mutant_skips_take(const void *lock)
{
    if (!skips_next)
        return false;
    skips_next = false;
    skipped = lock;
    give_way();
    return true;
}

UNSEEN bool mutant_skips_release(const void *lock)
{
    if (lock != skipped)
        return false;
    skipped = NULL;
    give_way();
    return true;
}
