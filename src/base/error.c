#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

static void make_plain(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c;) {
        size_t length = pm_character_length(c);
        if (length && !pm_is_control(c))
            c += length;
        else
            *c = *c == '\n' ? ' ' : '?';
    }
}

pumice_status pm_vfail(pumice_error *err, pumice_status status, const char *format, va_list args)
{
    if (!err)
        return status;
    vsnprintf(err->message, sizeof err->message, format, args);
    make_plain(err->message);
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
