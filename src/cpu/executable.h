// A program compiled for the CPU: a job for each kernel, and where each buffer is.
#ifndef PUMICE_CPU_EXECUTABLE_H
#define PUMICE_CPU_EXECUTABLE_H

#include "passes/backend.h"

// As in pm_backend_calls.
pumice_status pm_cpu_compile(pm_workspace *workspace, pm_program *program,
                             const pm_compile_options *options, pm_executable **out,
                             pumice_error *err);
void pm_cpu_free_executable(pm_executable *handle);
pumice_status pm_cpu_run(pm_executable *handle, const pm_port *inputs, const pm_port *outputs,
                         pm_kernel_report *reports, pumice_error *err);

#endif
