// A model on a device, with room for its inputs and outputs: what most commands start from.
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "options.h"

typedef struct cli_job {
    pumice_device *device;
    pumice_model *model;
    pumice_session *session;
    pumice_tensor **inputs, **outputs; // In the model's order; NULL until they are made.
    size_t input_count, output_count;
} cli_job;

// Close `out` even after a failure.
bool open_job(const cli_options *options, const char *model_path, cli_job *out,
              pumice_error *error);
void close_job(cli_job *job);

// The rest of open_job, for a job that has its model and is otherwise zero.
bool start_job(const cli_options *options, cli_job *out, pumice_error *error);

static inline const pumice_tensor *const *job_inputs(const cli_job *job)
{
    return (const pumice_tensor *const *)job->inputs;
}

// Specialises, and on request tunes, the kernels for the inputs' shapes.
bool prepare_job(cli_job *job, pumice_error *error);

// Runs into the outputs of the last run, if there was one.
bool run_job(cli_job *job, pumice_error *error);

// Runs over and over, until a GPU that was idle has raised its clock.
bool warm_job(cli_job *job, const cli_options *options, pumice_error *error);

// Fails if the validation layer has objected to anything.
bool check_validation(const cli_job *job, pumice_error *error);

// The device and precision, as the first keys of a report, and as a line.
json_t *report_setting(const cli_job *job, const cli_options *options);
void print_setting(const cli_job *job, const cli_options *options);

#endif
