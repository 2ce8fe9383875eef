// Locks, a pool of threads with a parallel loop, and the number of processors.
#ifndef PUMICE_BASE_THREADS_H
#define PUMICE_BASE_THREADS_H

#include <pthread.h>
#include <stdbool.h>

#include "pumice/pumice.h"

enum {
    PM_MAX_THREADS = 256,
};

// Not recursive, and not to be moved once initialised.
typedef struct pm_mutex {
    pthread_mutex_t handle;
} pm_mutex;

pumice_status pm_mutex_init(pm_mutex *mutex, pumice_error *err);
void pm_mutex_destroy(pm_mutex *mutex);
void pm_mutex_lock(pm_mutex *mutex);
void pm_mutex_unlock(pm_mutex *mutex);

typedef struct pm_thread {
    pthread_t handle;
} pm_thread;

// False if the system denies it. The thread blocks the signals that are sent to the process, which
// are the application's to handle.
bool pm_thread_start(pm_thread *thread, void *(*function)(void *), void *argument);
void pm_thread_join(pm_thread *thread);

// The processors that this process may use: its affinity, within its container's CPU limit.
size_t pm_processor_count(void);

// The CPU limit that Linux's control groups set, rounded up; PM_MAX_THREADS if there is none.
// `root` goes before "/proc" and "/sys".
size_t pm_container_limit(const char *root);

typedef struct pm_pool pm_pool;

// `threads` counts the caller of pm_parallel_for, and 0 means pm_processor_count(). More than
// PM_MAX_THREADS are refused. Threads start at the first loop that needs them, and a pool does
// without those that the system denies. `allocator` is copied, and may be NULL.
pumice_status pm_pool_create(const pumice_allocator *allocator, size_t threads, pm_pool **out,
                             pumice_error *err);
void pm_pool_free(pm_pool *pool); // accepts NULL; no loop may be running

// Above every worker index; 1 for NULL.
size_t pm_pool_threads(const pm_pool *pool);

// Within one loop, no two tasks run at once with the same `worker`. The caller is worker 0.
typedef void (*pm_task)(void *context, size_t index, size_t worker);

// Calls `task` for each index below `count`, and waits. It allocates nothing. Each worker starts on
// its own run of consecutive indices, and then helps the others. Any thread may call it, and so may
// a task: while the pool serves one loop, others run on their callers alone, as with a NULL pool.
void pm_parallel_for(pm_pool *pool, size_t count, pm_task task, void *context);

#endif
