// How much of the machine the process may use.
#pragma once

#include <stdint.h>

// The tightest limits of a process's control groups and their ancestors, in version 1 or 2. INT64_MAX
// means none. `membership` names a file such as /proc/self/cgroup, and `mount` a folder such as
// /sys/fs/cgroup.
int64_t cgroup_processors(const char *membership, const char *mount); // The quota, rounded up.
int64_t cgroup_memory_bytes(const char *membership, const char *mount);

// These ask the system on every call.
int64_t process_processors(void);   // The affinity mask, or the quota if that is less.
int64_t process_memory_bytes(void); // Physical memory, or the container's limit if that is less.
