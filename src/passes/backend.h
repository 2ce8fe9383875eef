// What the runtime asks of a back end. A back end knows kernels, never operators.
#ifndef PUMICE_PASSES_BACKEND_H
#define PUMICE_PASSES_BACKEND_H

#include "passes/schedule.h"

// An open device. Threads may share it. Each back end's own struct starts with this one.
typedef struct pm_backend {
    const struct pm_backend_calls *calls;
    pumice_device_info info;
} pm_backend;

// One session's state on a device: its packed constants by key, and the memory that its executables
// share for temporaries. One thread at a time may use it and them.
typedef struct pm_workspace pm_workspace;
typedef struct pm_executable pm_executable;
// Device memory that outlives a run.
typedef struct pm_resident pm_resident;

// An input's or output's elements, dense and row-major in the buffer's `type`. One of the two is
// set, unless there are no elements. Host memory is aligned to its element.
typedef struct pm_port {
    void *host;
    pm_resident *resident;
    pm_resident *pinned; // beside `host`, if that is the start of some device's pinned memory
} pm_port;

typedef struct pm_compile_options {
    pumice_tuning tuning;
    pumice_storage storage;
    bool specialise; // sizes may be compiled in; otherwise a new shape should compile nothing
    void (*progress)(void *user, size_t done, size_t total);
    void *progress_user;
    // May be called for a lasting constant's bytes once they are packed, to spare memory.
    void (*release_weights)(const void *model, const void *data, size_t bytes);
    const void *model;
    // For tests: when above 0, each kernel uses that variant of the tuner's full list, counted
    // from 1 and wrapping around.
    int forced_variant;
} pm_compile_options;

typedef struct pm_kernel_report {
    char variant[96];    // such as "khr 64x32x64 split 4"
    const char *storage; // "buffer" or "image"
    int variant_count;
    double microseconds;
} pm_kernel_report;

// Counts since the device was opened.
typedef struct pm_backend_counters {
    uint64_t shaders_compiled, pipelines_created, kernels_tuned, validation_errors;
    uint64_t device_allocations, device_bytes; // the bytes are those held now
} pm_backend_counters;

typedef struct pm_backend_calls {
    void (*close)(pm_backend *backend);
    pm_target (*target)(const pm_backend *backend, pumice_precision precision);
    // Why this kernel cannot run here, as a static string; NULL if it can.
    const char *(*refusal)(const pm_backend *backend, const pm_program *program,
                           const pm_kernel *kernel);
    pm_backend_counters (*counters)(pm_backend *backend);

    pumice_status (*create_workspace)(pm_backend *backend, pm_workspace **out, pumice_error *err);
    void (*free_workspace)(pm_workspace *workspace); // after its executables

    // `program` outlives the executable, but its graph only this call.
    pumice_status (*compile)(pm_workspace *workspace, pm_program *program,
                             const pm_compile_options *options, pm_executable **out,
                             pumice_error *err);
    void (*free_executable)(pm_executable *executable);

    // Runs and waits. With `reports`, one for each kernel, it also times them.
    pumice_status (*run)(pm_executable *executable, const pm_port *inputs, const pm_port *outputs,
                         pm_kernel_report *reports, pumice_error *err);

    // NULL in a back end whose memory is the host's.
    pumice_status (*create_resident)(pm_backend *backend, size_t bytes, pm_resident **out,
                                     pumice_error *err);
    // Host memory that the device can reach. It is freed as a resident is.
    pumice_status (*create_pinned)(pm_backend *backend, size_t bytes, pm_port *out,
                                   pumice_error *err);
    void (*free_resident)(pm_resident *resident);
    pumice_status (*read_resident)(pm_resident *resident, void *data, size_t bytes,
                                   pumice_error *err);
    pumice_status (*write_resident)(pm_resident *resident, const void *data, size_t bytes,
                                    pumice_error *err);
} pm_backend_calls;

#endif
