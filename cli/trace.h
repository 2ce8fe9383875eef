// A profile in the Trace Event format, which Perfetto opens.
#ifndef CLI_TRACE_H
#define CLI_TRACE_H

#include "text.h"

// Names an entry of a profile's `kernels`, such as "Conv+Relu stem/conv". The caller frees it.
char *kernel_title(const json_t *kernel);

// Lays the kernels end to end, on a track for each device.
bool write_trace(const char *path, json_t *kernels, pumice_error *error);

#endif
