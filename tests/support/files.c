/* Files that a case writes. */
#include "test.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = P_tmpdir "/forebay-trace-XXXXXX";
static pid_t folder_owner;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    if (getpid() == folder_owner)
        nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void test_enter_new_folder(void)
{
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    folder_owner = getpid();
    atexit(remove_folder);
}

const char *test_contents(const char *path)
{
    static char text[1024 * 1024];
    FILE *file = fopen(path, "r");
    if (!file)
        FAIL("%s is not there", path);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}
