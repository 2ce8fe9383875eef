#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

pumice_status pm_fail(pumice_error *err, pumice_status status, const char *format, ...)
{
    if (!err)
        return status;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->status = status;
    return status;
}

pumice_status pm_fail_at(pumice_error *err, pumice_status status, const char *format, ...)
{
    if (!err)
        return status;
    // The place is cut short first, so that a long name cannot push the cause out.
    char place[sizeof err->message / 4];
    char cause[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    memcpy(cause, err->message, sizeof cause);
    return pm_fail(err, status, "%s: %s", place, cause);
}

pumice_status pm_out_of_memory(pumice_error *err)
{
    return pm_fail(err, PUMICE_OUT_OF_MEMORY, "out of memory");
}
