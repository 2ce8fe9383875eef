#include "base/exit.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum {
    // A user may never leave: it can be the thread that exits, or one that a fork left behind.
    MOST_MILLISECONDS = 5000,
};

static atomic_size_t watchers, users;
static atomic_bool exiting;

static void wait_for_users(void)
{
    if (watchers == 0 || atomic_exchange(&exiting, true))
        return;
    for (int waited = 0; users > 0 && waited < MOST_MILLISECONDS; waited++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

// A library that was loaded anew has registered its destructors anew, and the latest run first.
void pm_exit_watch(void)
{
    if (watchers++ == 0)
        (void)atexit(wait_for_users);
}

void pm_exit_unwatch(void)
{
    watchers--;
}

bool pm_exit_enter(void)
{
    users++;
    bool allowed = !pm_is_exiting();
    if (!allowed)
        users--;
    return allowed;
}

void pm_exit_leave(void)
{
    users--;
}

bool pm_is_exiting(void)
{
    return exiting;
}
