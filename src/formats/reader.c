#include "formats/reader.h"

#include <inttypes.h>
#include <string.h>

void pm_reject(pm_reader *r, pumice_status status, const char *format, ...)
{
    if (r->status)
        return;
    va_list args;
    va_start(args, format);
    r->status = pm_vfail(r->err, status, format, args);
    va_end(args);
}

bool pm_allocated(pm_reader *r, bool succeeded)
{
    if (!succeeded && !r->status)
        r->status = pm_out_of_memory(r->err);
    return !r->status;
}

void *pm_reader_array(pm_reader *r, pm_arena *arena, size_t count, size_t size)
{
    void *memory = r->status ? NULL : pm_arena_array(arena, count, size);
    pm_allocated(r, memory);
    return memory;
}

void *pm_keep_expanded(pm_reader *r, size_t bytes)
{
    if (bytes > r->options.max_expanded_bytes - r->expanded_bytes)
        pm_reject(r, PUMICE_LIMIT_EXCEEDED,
                  "the sparse weights expand past the limit of %" PRIu64 " bytes",
                  r->options.max_expanded_bytes);
    else
        r->expanded_bytes += bytes;
    return PM_KEEP(r, char, bytes);
}

const char *pm_keep_string(pm_reader *r, pm_bytes text)
{
    char *copy = text.size ? PM_KEEP(r, char, text.size + 1) : NULL;
    return copy ? memcpy(copy, text.data, text.size) : "";
}

bool pm_within_limit(pm_reader *r, size_t count, uint64_t limit, const char *what)
{
    if (count > limit)
        pm_reject(r, PUMICE_LIMIT_EXCEEDED, "%zu %s are past the limit of %" PRIu64, count, what,
                  limit);
    return !r->status;
}

int64_t pm_checked_count(pm_reader *r, const pm_shape *shape)
{
    int64_t count = pm_shape_count(shape);
    if (count < 0)
        pm_malformed(r, "the shape %s is negative or too large", pm_shape_text(shape).text);
    return r->status ? 0 : count;
}
