// Reads the process's share of processors and memory from the kernel.
//
// A container often sees its own group at the top of the mount, while the membership file gives the host's
// path. Trying every ancestor and skipping those that are missing serves both views.
#include "runtime/limits.h"

#include "base/integer.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char MEMBERSHIP[] = "/proc/self/cgroup", MOUNT[] = "/sys/fs/cgroup";

// The word at `position` in a file, if it is a positive number. Otherwise ("max", -1, no file) INT64_MAX.
static int64_t read_number(const char *folder, const char *name, int position) {
    char path[PATH_MAX + 32], text[64] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return INT64_MAX;
    char *at = fgets(text, sizeof text, file);
    fclose(file);
    int64_t number = 0;
    for (int word = 0; at && word <= position; word++)
        number = strtoll(at, &at, 10);
    return number > 0 ? number : INT64_MAX;
}

static int64_t read_processors(const char *folder, bool unified) {
    int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota == INT64_MAX)
        return quota;
    return ceiling_divide(quota, read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified));
}

static int64_t read_memory_bytes(const char *folder, bool unified) {
    return read_number(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

static bool lists(char *names, const char *wanted) {
    while (names)
        if (strcmp(strsep(&names, ","), wanted) == 0)
            return true;
    return false;
}

static int64_t tightest_limit(const char *membership, const char *mount, const char *controller,
                              int64_t (*read_limit)(const char *folder, bool unified)) {
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    char line[PATH_MAX / 2], folder[PATH_MAX];
    while (fgets(line, sizeof line, file)) { // number:controllers:path
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        bool unified = !*controllers;
        if (!unified && !lists(controllers, controller))
            continue;
        for (char *end = strchrnul(path, '\n'); end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/%s%s", mount, unified ? "" : controller, path);
            limit = smaller(limit, read_limit(folder, unified));
        }
    }
    fclose(file);
    return limit;
}

int64_t cgroup_processors(const char *membership, const char *mount) {
    return tightest_limit(membership, mount, "cpu", read_processors);
}

int64_t cgroup_memory_bytes(const char *membership, const char *mount) {
    return tightest_limit(membership, mount, "memory", read_memory_bytes);
}

int64_t process_processors(void) {
    cpu_set_t mask[8]; // Linux supports up to 8,192 processors.
    if (sched_getaffinity(0, sizeof mask, mask) != 0)
        return 1;
    return smaller(CPU_COUNT_S(sizeof mask, mask), cgroup_processors(MEMBERSHIP, MOUNT));
}

int64_t process_memory_bytes(void) {
    return smaller(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), cgroup_memory_bytes(MEMBERSHIP, MOUNT));
}
