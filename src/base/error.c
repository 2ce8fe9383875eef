#include "base/error.h"

#include <stdio.h>
#include <string.h>

pumice_status pm_vfail(pumice_error *err, pumice_status status, const char *format, va_list args)
{
    if (!err)
        return status;
    vsnprintf(err->message, sizeof err->message, format, args);
    for (char *c = err->message; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f)
            *c = '?';
    err->status = status;
    return status;
}

pumice_status pm_fail(pumice_error *err, pumice_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    pm_vfail(err, status, format, args);
    va_end(args);
    return status;
}

pumice_status pm_fail_at(pumice_error *err, pumice_status status, const char *format, ...)
{
    if (!err)
        return status;
    char place[sizeof err->message / 4];
    char cause[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(place, sizeof place, format, args);
    va_end(args);
    memcpy(cause, err->message, sizeof cause);
    if (strlen(place) + strlen(": ") + strlen(cause) >= sizeof cause)
        return pm_fail(err, status, "%s", cause);
    return pm_fail(err, status, "%s: %s", place, cause);
}

pumice_status pm_out_of_memory(pumice_error *err)
{
    return pm_fail(err, PUMICE_OUT_OF_MEMORY, "out of memory");
}

pumice_status pm_adopt_failure(pumice_status status, pumice_error *theirs, pumice_error *err)
{
    if (status == PUMICE_OK)
        return status;
    theirs->message[sizeof theirs->message - 1] = '\0';
    return pm_fail(err, status, "%s",
                   *theirs->message ? theirs->message : "the application's function failed");
}
