// exit() runs the destructors of a loaded library while other threads may be within it, and before
// those of the application's globals. This makes it wait for the former, and keeps everyone out
// afterwards. As exit() is the process's, so is this state.
#ifndef PUMICE_BASE_EXIT_H
#define PUMICE_BASE_EXIT_H

#include <stdbool.h>

// For the time that such a library is loaded. Call the first once it has set itself up, so that the
// wait comes before its destructors.
void pm_exit_watch(void);
void pm_exit_unwatch(void);

// Around each use of the library. There is nothing to leave if the first gives false, which it does
// when pm_is_exiting.
bool pm_exit_enter(void);
void pm_exit_leave(void);

// Whether the destructors are about to run. Long work should then stop, as the wait is limited.
bool pm_is_exiting(void);

#endif
