/* Reads /proc/meminfo, and the memory controller of either version of control groups. */
#include "base/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct controller {
    const char *marker; /* comes just before the group's path in a line of /proc/self/cgroup */
    const char *root;
    const char *limit_file;
    const char *usage_file;
    const char *file_pages[2]; /* keys in memory.stat */
};

static const struct controller controllers[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", {"active_file ", "inactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"total_active_file ", "total_inactive_file "}},
};

/* The number after key on the first line that begins with it, or absent. */
static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t absent)
{
    char text[PATH_MAX];
    uint64_t number = absent;
    FILE *file = snprintf(text, sizeof text, "%s/%s", folder, name) < PATH_MAX ? fopen(text, "re") : NULL;
    if (!file)
        return absent;
    while (fgets(text, sizeof text, file)) {
        if (strncmp(text, key, strlen(key)) != 0)
            continue;
        char *end;
        uint64_t value = strtoull(text + strlen(key), &end, 10);
        number = end == text + strlen(key) ? absent : value;
        break;
    }
    (void)fclose(file);
    return number;
}

static void bound_by_group(struct machine_memory *memory, const struct controller *controller,
                           const char *folder)
{
    uint64_t limit_bytes = read_number(folder, controller->limit_file, "", UINT64_MAX);
    if (limit_bytes >= GIB * GIB) /* either version's way to say that there is none */
        return;
    uint64_t used_bytes = read_number(folder, controller->usage_file, "", 0);
    for (size_t i = 0; i < COUNT_OF(controller->file_pages); i++)
        used_bytes = excess(used_bytes, read_number(folder, "memory.stat", controller->file_pages[i], 0));
    memory->total_bytes = min_u64(memory->total_bytes, limit_bytes);
    memory->available_bytes = min_u64(memory->available_bytes, excess(limit_bytes, used_bytes));
}

/* Every group above this one bounds it too. A container may see its own group at the root, whatever the path
 * says. */
static void bound_by_groups(struct machine_memory *memory, const struct controller *controller,
                            const char *group)
{
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s%.*s", controller->root, (int)strcspn(group, "\n"), group);
    while (strlen(folder) >= strlen(controller->root)) {
        bound_by_group(memory, controller, folder);
        *strrchr(folder, '/') = '\0';
    }
}

struct machine_memory machine_memory(void)
{
    char line[PATH_MAX];
    uint64_t total_kib = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) / KIB;
    struct machine_memory memory = {read_number("/proc", "meminfo", "MemTotal:", total_kib) * KIB,
                                    read_number("/proc", "meminfo", "MemAvailable:", total_kib) * KIB};
    FILE *groups = fopen("/proc/self/cgroup", "re");
    while (groups && fgets(line, sizeof line, groups))
        for (size_t i = 0; i < COUNT_OF(controllers); i++) {
            const char *found = strstr(line, controllers[i].marker);
            if (found)
                bound_by_groups(&memory, &controllers[i], found + strlen(controllers[i].marker));
        }
    if (groups)
        (void)fclose(groups);
    return memory;
}
