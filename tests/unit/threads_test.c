// The thread pool, and the limits that size it.
#include "base/integer.h"
#include "runtime/clock.h"
#include "runtime/limits.h"
#include "runtime/threads.h"

#include <dirent.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

enum { MOST_ITEMS = 5000, PATIENCE_SECONDS = 60 };

typedef struct {
    int threads;
    atomic_int visits[MOST_ITEMS], inside[8], faults;
} Tally;

static void visit(void *state, int64_t begin, int64_t end, int thread) {
    Tally *tally = state;
    if (thread >= tally->threads || begin >= end || tally->inside[thread]++)
        tally->faults++;
    for (int64_t at = begin; at < end; at++)
        tally->visits[at]++;
    tally->inside[thread]--;
}

static bool covers_once(int threads, int count) {
    Tally tally = {.threads = threads};
    threads_run(threads, count, visit, &tally);
    for (int at = 0; at < MOST_ITEMS; at++)
        tally.faults += tally.visits[at] != (at < count);
    return !tally.faults;
}

static void *launch_many(void *failures) {
    for (int turn = 0; turn < 600; turn++)
        if (!covers_once(1 + turn % 8, turn % 3 ? turn % 20 : turn * 7))
            ++*(atomic_int *)failures;
    return NULL;
}

TEST(every_item_runs_once_while_several_threads_launch) {
    atomic_int failures = 0;
    launch_many(&failures);
    pthread_t callers[3];
    for (int at = 0; at < COUNT_OF(callers); at++)
        assert_int_equal(pthread_create(&callers[at], NULL, launch_many, &failures), 0);
    for (int at = 0; at < COUNT_OF(callers); at++)
        pthread_join(callers[at], NULL);
    assert_int_equal(failures, 0);
}

static void add_lengths(void *total, int64_t begin, int64_t end, int thread) {
    (void)thread;
    *(_Atomic int64_t *)total += end - begin;
}

static void launch_within(void *total, int64_t begin, int64_t end, int thread) {
    (void)thread;
    for (int64_t at = begin; at < end; at++)
        threads_run(3, 100, add_lengths, total);
}

TEST(counts_may_be_huge_and_launches_may_nest) {
    _Atomic int64_t total = 0;
    threads_run(3, ((int64_t)1 << 50) + 7, add_lengths, &total);
    assert_int_equal(total, ((int64_t)1 << 50) + 7);
    total = 0;
    threads_run(3, 50, launch_within, &total);
    assert_int_equal(total, 5000);
}

typedef struct {
    int expected;
    atomic_int arrived, faults;
} Meeting;

// Finishes only if every item has a thread of its own.
static void meet(void *state, int64_t begin, int64_t end, int thread) {
    Meeting *meeting = state;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (end != begin + 1 || (thread && !sigismember(&blocked, SIGINT)))
        meeting->faults++;
    meeting->arrived++;
    int64_t deadline = clock_nanoseconds() + PATIENCE_SECONDS * (int64_t)1000000000;
    while (meeting->arrived < meeting->expected && clock_nanoseconds() < deadline)
        usleep(200);
    meeting->faults += meeting->arrived < meeting->expected;
}

static bool all_meet(int threads) {
    Meeting meeting = {.expected = threads};
    threads_run(threads, threads, meet, &meeting);
    return !meeting.faults;
}

TEST(sleeping_workers_wake_however_few_the_cores) {
    for (int turn = 0; turn < 6; turn++) {
        assert_true(all_meet((int[]){3, 40, 8}[turn % 3]));
        usleep(5000);
    }
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return -1;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static int check_child(void) {
    if (!covers_once(1, 100) || !covers_once(8, 1) || count_threads() != 1)
        return 1;
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0 || threads_available() != 1)
        return 2;
    return all_meet(3) && count_threads() == 3 ? 0 : 3;
}

TEST(a_forked_child_starts_only_the_threads_that_it_needs) {
    assert_true(threads_available() >= 1 && all_meet(4));
    pid_t child = fork();
    if (child == 0)
        _exit(check_child());
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void put_file(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0);
    assert_true(file && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

TEST(the_tightest_control_group_counts) {
    char root[] = "/tmp/fusee-cgroup-XXXXXX", membership[64];
    assert_non_null(mkdtemp(root));
    snprintf(membership, sizeof membership, "%s/membership", root);
    assert_int_equal(cgroup_processors(membership, root), INT64_MAX);

    put_file(root, "membership", "0::/pod/box\n");
    put_file(root, "pod/box/cpu.max", "max 100000\n");
    put_file(root, "pod/box/memory.max", "max\n");
    assert_int_equal(cgroup_processors(membership, root), INT64_MAX);
    assert_int_equal(cgroup_memory_bytes(membership, root), INT64_MAX);
    put_file(root, "pod/cpu.max", "250000 100000\n");
    put_file(root, "pod/memory.max", "8000\n");
    put_file(root, "pod/box/memory.max", "5000\n");
    assert_int_equal(cgroup_processors(membership, root), 3);
    assert_int_equal(cgroup_memory_bytes(membership, root), 5000);

    // Version 1 in a container, which sees its own group at the top of the mount.
    put_file(root, "membership", "5:cpuset:/other\n4:memory:/host/box\n3:cpuacct,cpu:/host/box\n");
    put_file(root, "cpu/other/cpu.cfs_quota_us", "1\n");
    put_file(root, "cpu/cpu.cfs_quota_us", "-1\n");
    put_file(root, "cpu/cpu.cfs_period_us", "50000\n");
    assert_int_equal(cgroup_processors(membership, root), INT64_MAX);
    put_file(root, "cpu/cpu.cfs_quota_us", "100000\n");
    put_file(root, "memory/memory.limit_in_bytes", "7000\n");
    assert_int_equal(cgroup_processors(membership, root), 2);
    assert_int_equal(cgroup_memory_bytes(membership, root), 7000);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_runs_once_while_several_threads_launch),
        cmocka_unit_test(counts_may_be_huge_and_launches_may_nest),
        cmocka_unit_test(sleeping_workers_wake_however_few_the_cores),
        cmocka_unit_test(a_forked_child_starts_only_the_threads_that_it_needs),
        cmocka_unit_test(the_tightest_control_group_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
