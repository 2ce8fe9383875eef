// Reporting failures into the caller's buffer, without allocating.
#ifndef PUMICE_BASE_ERROR_H
#define PUMICE_BASE_ERROR_H

#include <stdarg.h>

#include "pumice/pumice.h"

#if defined(__MINGW32__) && !defined(__clang__) // where "printf" means Microsoft's, without %zu
#define PM_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#elif defined(__GNUC__)
#define PM_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define PM_PRINTF(format_at, first_at)
#endif

// Returns early with the status of a call that failed.
#define PM_TRY(call)                      \
    do {                                  \
        pumice_status pm_tried_ = (call); \
        if (pm_tried_ != PUMICE_OK)       \
            return pm_tried_;             \
    } while (0)

// Records the cause and returns `status`. `err` may be NULL, here and below. The message is made
// one line of valid UTF-8 without control characters, whatever names from a file it holds.
pumice_status pm_fail(pumice_error *err, pumice_status status, const char *format, ...)
    PM_PRINTF(3, 4);
pumice_status pm_vfail(pumice_error *err, pumice_status status, const char *format, va_list args)
    PM_PRINTF(3, 0);

// Puts "<place>: " before the recorded message, and returns `status`. The cause is never pushed
// out: a place that no longer fits is dropped.
pumice_status pm_fail_at(pumice_error *err, pumice_status status, const char *format, ...)
    PM_PRINTF(3, 4);

pumice_status pm_out_of_memory(pumice_error *err);

// Makes what one of the application's functions returned, and wrote in `theirs`, a failure of ours.
pumice_status pm_adopt_failure(pumice_status status, pumice_error *theirs, pumice_error *err);

#endif
