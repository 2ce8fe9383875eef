// The thread pool, and the CPU limits of containers.
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/platform.h"
#include "base/threads.h"
#include "support/faulty_heap.h"
#include "support/scratch_folder.h"
#include "support/testing.h"

enum {
    THREADS = 4,
    MOST_TASKS = 100,
    FALLING_ASLEEP = 50000, // microseconds
};

typedef struct tally {
    atomic_int visits[MOST_TASKS];
    atomic_int inside[THREADS];
    atomic_bool clashed;
} tally;

static void count_visit(void *context, size_t index, size_t worker)
{
    tally *counts = context;
    if (worker >= THREADS || atomic_fetch_add(&counts->inside[worker], 1) != 0) {
        counts->clashed = true;
        return;
    }
    counts->visits[index]++;
    counts->inside[worker]--;
}

// Runs loops of every length, and gives whether each visited each of its indices once.
static bool loops_are_exact(pm_pool *pool)
{
    bool exact = true;
    for (size_t round = 0; round < 10 * MOST_TASKS; round++) {
        tally counts = {.clashed = false};
        size_t count = round % MOST_TASKS;
        pm_parallel_for(pool, count, count_visit, &counts);
        for (size_t i = 0; i < MOST_TASKS; i++)
            exact &= counts.visits[i] == (i < count) && !counts.clashed;
    }
    return exact;
}

static void each_index_is_visited_once_without_allocating(void **state)
{
    (void)state;
    assert_true(loops_are_exact(NULL));
    faulty_heap heap = {.fail_at = SIZE_MAX};
    pumice_allocator allocator = faulty_heap_allocator(&heap);
    pm_pool *pool;
    assert_int_equal(pm_pool_create(&allocator, THREADS, &pool, NULL), PUMICE_OK);
    size_t allocations = heap.allocations;
    assert_true(loops_are_exact(pool));
    assert_int_equal(heap.allocations, allocations);
    pm_pool_free(pool);
    assert_int_equal(heap.live, 0);
}

typedef struct meeting {
    pm_pool *shared;
    atomic_int arrived, failures;
} meeting;

// Waits for all the other tasks, so it fails unless each has a thread. Then it uses a pool.
static void meet_and_loop(void *context, size_t index, size_t worker)
{
    (void)index;
    (void)worker;
    meeting *m = context;
    m->arrived++;
    const uint64_t deadline = pm_clock_ns() + UINT64_C(60000000000);
    while (m->arrived < THREADS && pm_clock_ns() < deadline) {
    }
    m->failures += m->arrived < THREADS || !loops_are_exact(m->shared);
}

static void sleeping_workers_wake_and_callers_may_share_a_pool(void **state)
{
    (void)state;
    pm_pool *callers, *other;
    assert_int_equal(pm_pool_create(NULL, THREADS, &callers, NULL), PUMICE_OK);
    assert_int_equal(pm_pool_create(NULL, THREADS, &other, NULL), PUMICE_OK);
    for (int nested = 0; nested < 2; nested++) {
        meeting m = {.shared = nested ? callers : other};
        pm_parallel_for(callers, THREADS, meet_and_loop, &m);
        assert_int_equal(m.failures, 0);
        usleep(FALLING_ASLEEP);
    }
    pm_pool_free(callers);
    pm_pool_free(other);
}

static void a_forked_child_works_alone(void **state)
{
    (void)state;
    pm_pool *pool;
    assert_int_equal(pm_pool_create(NULL, THREADS, &pool, NULL), PUMICE_OK);
    assert_true(loops_are_exact(pool));
    usleep(FALLING_ASLEEP);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool exact = loops_are_exact(pool);
        pm_pool_free(pool);
        _exit(!exact);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pm_pool_free(pool);
}

static void too_many_threads_are_refused(void **state)
{
    (void)state;
    pm_pool *pool;
    pumice_error err;
    assert_int_equal(pm_pool_create(NULL, 257, &pool, &err), PUMICE_LIMIT_EXCEEDED);
    assert_contains(err.message, "257 threads");
    assert_null(pool);
}

static void put(void **state, const char *folder, const char *name, const char *text)
{
    scratch_path path = scratch_folder_path(state, folder);
    assert_int_equal(pm_make_folders(path.text, NULL), PUMICE_OK);
    char file[1024];
    snprintf(file, sizeof(file), "%s/%s", path.text, name);
    assert_int_equal(pm_write_file(file, text, strlen(text), NULL), PUMICE_OK);
}

static void the_tightest_control_group_sets_the_limit(void **state)
{
    scratch_path root = scratch_folder_path(state, ".");
    assert_int_equal(pm_container_limit(root.text), PM_MAX_THREADS);

    put(state, "proc/self", "cgroup", "0::/pods/one\n");
    put(state, "sys/fs/cgroup/pods/one", "cpu.max", "max 100000\n");
    assert_int_equal(pm_container_limit(root.text), PM_MAX_THREADS);
    put(state, "sys/fs/cgroup/pods", "cpu.max", "250000 100000\n");
    assert_int_equal(pm_container_limit(root.text), 3);
    put(state, "sys/fs/cgroup", "cpu.max", "50000 100000\n");
    assert_int_equal(pm_container_limit(root.text), 1);

    // Version 1, where the container sees its own group at the top of the mount.
    put(state, "proc/self", "cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
    put(state, "sys/fs/cgroup/cpu", "cpu.cfs_period_us", "100000\n");
    put(state, "sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "-1\n");
    assert_int_equal(pm_container_limit(root.text), PM_MAX_THREADS);
    put(state, "sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "400000\n");
    assert_int_equal(pm_container_limit(root.text), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_index_is_visited_once_without_allocating),
        cmocka_unit_test(sleeping_workers_wake_and_callers_may_share_a_pool),
        cmocka_unit_test(a_forked_child_works_alone),
        cmocka_unit_test(too_many_threads_are_refused),
        cmocka_unit_test_setup_teardown(the_tightest_control_group_sets_the_limit,
                                        scratch_folder_make, scratch_folder_remove),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
