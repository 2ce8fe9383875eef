#include "base/threads.h"

#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/platform.h"

// A worker that has nothing to do polls for this long before it sleeps. That bridges the gaps
// between a model's kernels, where waking would cost more than the kernel. A thread that waits for
// a lock does the same, since most are held for less time than waking takes.
static const uint64_t polling_ns = 300000;

enum {
    CACHE_LINE = 64,
    POLLS_PER_LOOK = 128,
    // As glibc gives. The defaults of macOS, Android and musl are 1 MiB at most.
    STACK_BYTES = 8 << 20,
    // The pool's `state`: how many workers are inside the loop, and above that whether more may
    // join.
    LOOP_OPEN = 1 << 16,
};

typedef struct worker {
    alignas(CACHE_LINE) atomic_size_t next; // the indices that are left of its share
    size_t end;
    pm_pool *pool;
    pm_thread thread;
} worker;

struct pm_pool {
    pumice_allocator allocator;
    size_t threads;
    size_t running; // with the caller; 0 until the first loop
    pid_t process;  // that the workers run in
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_flag taken;

    // Written only while no worker is inside a loop.
    alignas(CACHE_LINE) pm_task task;
    void *context;
    atomic_uint state;
    atomic_uint generation; // counts loops
    atomic_uint sleepers;
    atomic_bool stopping;

    worker workers[];
};

pumice_status pm_mutex_init(pm_mutex *mutex, pumice_error *err)
{
    return pthread_mutex_init(&mutex->handle, NULL) == 0 ? PUMICE_OK : pm_out_of_memory(err);
}

void pm_mutex_destroy(pm_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->handle);
}

void pm_mutex_unlock(pm_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->handle);
}

static bool create_thread(pm_thread *thread, void *(*function)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool created = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                   pthread_create(&thread->handle, &attributes, function, argument) == 0;
    pthread_attr_destroy(&attributes);
    return created;
}

bool pm_thread_start(pm_thread *thread, void *(*function)(void *), void *argument)
{
#if defined(_WIN32)
    return create_thread(thread, function, argument);
#else
    sigset_t blocked, previous;
    sigfillset(&blocked);
    const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool created = create_thread(thread, function, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return created;
#endif
}

void pm_thread_join(pm_thread *thread)
{
    pthread_join(thread->handle, NULL);
}

// One round of waiting. True now and then, when it is time to look at the clock.
static bool relax(unsigned round)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return round % POLLS_PER_LOOK == 0;
}

void pm_mutex_lock(pm_mutex *mutex)
{
    uint64_t deadline = 0;
    for (unsigned round = 1; pthread_mutex_trylock(&mutex->handle) != 0; round++) {
        if (!relax(round))
            continue;
        uint64_t now = pm_clock_ns();
        if (deadline == 0) {
            deadline = now + polling_ns;
        } else if (now > deadline) {
            pthread_mutex_lock(&mutex->handle);
            return;
        }
    }
}

static void run_shares(pm_pool *pool, size_t self)
{
    for (size_t turn = 0; turn < pool->running; turn++) {
        worker *owner = &pool->workers[(self + turn) % pool->running];
        while (atomic_load_explicit(&owner->next, memory_order_relaxed) < owner->end) {
            size_t index = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
            if (index < owner->end)
                pool->task(pool->context, index, self);
        }
    }
}

static void wait_for_loop(pm_pool *pool, unsigned seen)
{
    uint64_t deadline = pm_clock_ns() + polling_ns;
    for (unsigned round = 1; atomic_load(&pool->generation) == seen; round++) {
        if (!relax(round))
            continue;
        sched_yield();
        if (pm_clock_ns() > deadline) {
            pthread_mutex_lock(&pool->lock);
            atomic_fetch_add(&pool->sleepers, 1);
            while (atomic_load(&pool->generation) == seen)
                pthread_cond_wait(&pool->wake, &pool->lock);
            atomic_fetch_sub(&pool->sleepers, 1);
            pthread_mutex_unlock(&pool->lock);
        }
    }
}

// A child of fork has a copy of the pool without its workers, and their lock in any state.
static bool lost_workers(const pm_pool *pool)
{
    return pool->running > 0 && pool->process != getpid();
}

static void announce_loop(pm_pool *pool)
{
    atomic_fetch_add(&pool->generation, 1);
    if (atomic_load(&pool->sleepers) > 0 && !lost_workers(pool)) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

// A worker that comes late finds the loop closed, so the caller never waits for one to wake.
static bool join_loop(pm_pool *pool)
{
    unsigned state = atomic_load(&pool->state);
    while (state & LOOP_OPEN) {
        if (atomic_compare_exchange_weak(&pool->state, &state, state + 1))
            return true;
    }
    return false;
}

static void *work(void *argument)
{
    worker *self = argument;
    pm_pool *pool = self->pool;
    for (;;) {
        unsigned seen = atomic_load(&pool->generation);
        if (atomic_load(&pool->stopping))
            return NULL;
        if (join_loop(pool)) {
            run_shares(pool, (size_t)(self - pool->workers));
            atomic_fetch_sub(&pool->state, 1);
        }
        wait_for_loop(pool, seen);
    }
}

static void start_workers(pm_pool *pool)
{
    for (pool->running = 1; pool->running < pool->threads; pool->running++) {
        worker *next = &pool->workers[pool->running];
        next->pool = pool;
        if (!pm_thread_start(&next->thread, work, next))
            break;
    }
}

pumice_status pm_pool_create(const pumice_allocator *allocator, size_t threads, pm_pool **out,
                             pumice_error *err)
{
    *out = NULL;
    if (threads > PM_MAX_THREADS)
        return pm_fail(err, PUMICE_LIMIT_EXCEEDED, "%zu threads are more than the limit of %d",
                       threads, PM_MAX_THREADS);
    if (threads == 0)
        threads = pm_processor_count();

    pumice_allocator heap = pm_allocator_or_default(allocator);
    size_t bytes = sizeof(pm_pool) + threads * sizeof(worker);
    pm_pool *pool = pm_allocate(&heap, bytes);
    if (!pool)
        return pm_out_of_memory(err);
    memset(pool, 0, bytes);
    pool->allocator = heap;
    pool->threads = threads;
    atomic_flag_clear(&pool->taken);

    if (pthread_mutex_init(&pool->lock, NULL) == 0) {
        if (pthread_cond_init(&pool->wake, NULL) == 0) {
            *out = pool;
            return PUMICE_OK;
        }
        pthread_mutex_destroy(&pool->lock);
    }
    pm_release(&heap, pool);
    return pm_out_of_memory(err);
}

void pm_pool_free(pm_pool *pool)
{
    if (!pool)
        return;
    if (!lost_workers(pool)) {
        atomic_store(&pool->stopping, true);
        announce_loop(pool);
        for (size_t i = 1; i < pool->running; i++)
            pm_thread_join(&pool->workers[i].thread);
        pthread_cond_destroy(&pool->wake);
        pthread_mutex_destroy(&pool->lock);
    }
    pumice_allocator heap = pool->allocator;
    pm_release(&heap, pool);
}

size_t pm_pool_threads(const pm_pool *pool)
{
    return pool ? pool->threads : 1;
}

// On a busy machine a yield gives a whole time slice away, so the caller yields only once the wait
// is long enough to suggest that a worker needs this processor.
static void wait_for_workers(pm_pool *pool)
{
    uint64_t deadline = 0;
    for (unsigned round = 1; atomic_load(&pool->state) != 0; round++) {
        if (!relax(round))
            continue;
        if (deadline == 0)
            deadline = pm_clock_ns() + polling_ns;
        else if (pm_clock_ns() > deadline)
            sched_yield();
    }
}

void pm_parallel_for(pm_pool *pool, size_t count, pm_task task, void *context)
{
    if (count < 2 || pm_pool_threads(pool) < 2 || atomic_flag_test_and_set(&pool->taken)) {
        for (size_t i = 0; i < count; i++)
            task(context, i, 0);
        return;
    }
    if (pool->running == 0) {
        pool->process = getpid();
        start_workers(pool);
    }

    size_t share = count / pool->running, longer = count % pool->running, start = 0;
    for (size_t i = 0; i < pool->running; i++) {
        atomic_store_explicit(&pool->workers[i].next, start, memory_order_relaxed);
        start += share + (i < longer);
        pool->workers[i].end = start;
    }
    pool->task = task;
    pool->context = context;
    atomic_store(&pool->state, LOOP_OPEN);
    announce_loop(pool);

    run_shares(pool, 0);

    atomic_fetch_sub(&pool->state, LOOP_OPEN);
    wait_for_workers(pool);
    atomic_flag_clear(&pool->taken);
}
