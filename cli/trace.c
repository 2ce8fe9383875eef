#include "trace.h"

#include <stdlib.h>
#include <string.h>

#include "system.h"

enum {
    OPERATORS_IN_TITLE = 6
};

char *kernel_title(const json_t *kernel)
{
    const json_t *nodes = json_object_get(kernel, "nodes");
    size_t count = json_array_size(nodes);
    if (count == 0)
        return format("(%s)", json_text_at(kernel, "kind"));

    const char *name = json_text_at(json_array_get(nodes, 0), "name");
    char *title =
        format("%s%s%s", count > OPERATORS_IN_TITLE ? "+..." : "", *name ? " " : "", name);
    for (size_t i = count < OPERATORS_IN_TITLE ? count : OPERATORS_IN_TITLE; i-- > 0;) {
        char *rest = title;
        title =
            format("%s%s%s", i ? "+" : "", json_text_at(json_array_get(nodes, i), "op_type"), rest);
        free(rest);
    }
    return title;
}

// `tracks` maps a device to its track's number. A new track is announced in `events`.
static json_int_t track_of(const char *device, json_t *tracks, json_t *events)
{
    if (!json_object_get(tracks, device)) {
        json_int_t track = (json_int_t)json_object_size(tracks) + 1;
        json_object_set_new(tracks, device, json_integer(track));
        json_array_append_new(events, json_pack("{s:s, s:s, s:i, s:I, s:{s:s}}", "ph", "M", "name",
                                                "thread_name", "pid", 1, "tid", track, "args",
                                                "name", device));
    }
    return json_integer_value(json_object_get(tracks, device));
}

bool write_trace(const char *path, json_t *kernels, pumice_error *error)
{
    json_t *events = json_array(), *tracks = json_object();
    // Whole nanoseconds, which is what viewers keep: rounding must not make neighbours overlap.
    int64_t start = 0;
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        json_t *kernel = json_array_get(kernels, i);
        json_int_t track = track_of(json_text_at(kernel, "device"), tracks, events);
        int64_t duration = (int64_t)(json_number_at(kernel, "time_us") * 1e3);
        char *title = kernel_title(kernel);
        json_array_append_new(
            events, json_pack("{s:s, s:s, s:s, s:i, s:I, s:f, s:f, s:O}", "ph", "X", "name", title,
                              "cat", json_text_at(kernel, "kind"), "pid", 1, "tid", track, "ts",
                              (double)start / 1e3, "dur", (double)duration / 1e3, "args", kernel));
        free(title);
        start += duration + 1;
    }
    json_t *trace = json_pack("{s:o, s:s}", "traceEvents", events, "displayTimeUnit", "ns");
    char *text = json_dumps(trace, JSON_COMPACT | JSON_REAL_PRECISION(15));
    bool ok =
        text ? write_file(path, text, strlen(text), NULL, 0, error) : fail(error, "out of memory");
    free(text);
    json_decref(trace);
    json_decref(tracks);
    return ok;
}
