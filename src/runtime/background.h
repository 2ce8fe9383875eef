// A session's run on a thread of its own.
#ifndef PUMICE_RUNTIME_BACKGROUND_H
#define PUMICE_RUNTIME_BACKGROUND_H

#include <stdatomic.h>

#include "base/arena.h"
#include "base/threads.h"

// Zero is idle. The thread lasts for one run, so that an idle session has none.
typedef struct pm_background {
    bool started; // and not yet waited for
    atomic_bool busy;
    pm_thread thread;
    PM_LIST(const pumice_tensor *) inputs;
    PM_LIST(pumice_tensor *) outputs;
    pumice_status status;
    pumice_error error;
} pm_background;

#endif
