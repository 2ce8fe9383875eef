// How many processors this process may use. Declared in threads.h.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT: for sched_getaffinity
#endif

#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/threads.h"

#if defined(_WIN32)
#define O_CLOEXEC O_NOINHERIT
#endif

enum {
    TEXT_BYTES = 4096,
};

// The start of a small file; empty if it cannot be read.
static void read_text(const char *folder, const char *name, char text[TEXT_BYTES])
{
    text[0] = '\0';
    char path[TEXT_BYTES];
    if (snprintf(path, sizeof(path), "%s/%s", folder, name) >= (int)sizeof(path))
        return;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t length = read(file, text, TEXT_BYTES - 1);
    text[length > 0 ? length : 0] = '\0';
    close(file);
}

// Version 2 keeps "QUOTA PERIOD" in one file, and version 1 each in its own. No limit is spelled
// "max" or -1.
static int64_t group_limit(const char *folder)
{
    char text[TEXT_BYTES], *rest;
    read_text(folder, "cpu.max", text);
    bool one_file = text[0] != '\0';
    if (!one_file)
        read_text(folder, "cpu.cfs_quota_us", text);
    int64_t quota = strtoll(text, &rest, 10);
    if (quota <= 0)
        return PM_MAX_THREADS;
    if (!one_file) {
        read_text(folder, "cpu.cfs_period_us", text);
        rest = text;
    }
    int64_t period = strtoll(rest, NULL, 10);
    return period > 0 ? pm_ceil_div(quota, period) : PM_MAX_THREADS;
}

// The tightest limit of a control group and those above it. In a container the mount may show only
// the upper ones.
static int64_t hierarchy_limit(const char *root, const char *mount, const char *group)
{
    char folder[TEXT_BYTES];
    int top = snprintf(folder, sizeof(folder), "%s%s", root, mount);
    if (snprintf(folder, sizeof(folder), "%s%s%s/", root, mount, group) >= (int)sizeof(folder))
        return PM_MAX_THREADS;
    int64_t limit = PM_MAX_THREADS;
    for (char *slash; (slash = strrchr(folder + top, '/')) != NULL;) {
        *slash = '\0';
        limit = pm_min(limit, group_limit(folder));
    }
    return limit;
}

size_t pm_container_limit(const char *root)
{
    char text[TEXT_BYTES], *lines;
    read_text(root, "proc/self/cgroup", text);
    int64_t limit = PM_MAX_THREADS;
    // Each line is "NUMBER:CONTROLLERS:GROUP", with no controllers in version 2.
    for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        char *controllers = strchr(line, ':'), *names;
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (controllers[0] == '\0')
            limit = pm_min(limit, hierarchy_limit(root, "/sys/fs/cgroup", group));
        for (char *name = strtok_r(controllers, ",", &names); name;
             name = strtok_r(NULL, ",", &names)) {
            if (strcmp(name, "cpu") == 0)
                limit = pm_min(limit, hierarchy_limit(root, "/sys/fs/cgroup/cpu", group));
        }
    }
    return (size_t)limit;
}

static int64_t allowed_processors(void)
{
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
#if defined(_WIN32)
    return pthread_num_processors_np();
#else
    return sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

size_t pm_processor_count(void)
{
    return (size_t)pm_max(1, pm_min(allowed_processors(), (int64_t)pm_container_limit("")));
}
