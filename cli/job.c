#include "job.h"

#include <inttypes.h>

static void show_progress(void *user, size_t done, size_t total)
{
    FILE *terminal = user;
    fprintf(terminal, "\rtuning kernels: %zu of %zu%s", done, total, done < total ? " " : "\n");
}

bool open_job(const cli_options *options, const char *model_path, cli_job *out, pumice_error *error)
{
    *out = (cli_job){0};
    return pumice_model_load(model_path, NULL, &out->model, error) == PUMICE_OK &&
           start_job(options, out, error);
}

bool start_job(const cli_options *options, cli_job *out, pumice_error *error)
{
    out->input_count = pumice_model_input_count(out->model);
    out->output_count = pumice_model_output_count(out->model);
    out->inputs = allocate(out->input_count, sizeof *out->inputs);
    out->outputs = allocate(out->output_count, sizeof *out->outputs);

    pumice_device_options device =
        PUMICE_DEVICE_OPTIONS(.id = options->device, .cache_directory = options->cache,
                              .threads = (size_t)options->threads);
    pumice_session_options session =
        PUMICE_SESSION_OPTIONS(.precision = options->precision, .tuning = options->tuning,
                               .storage = options->storage, .progress_user = stderr,
                               .progress = is_terminal(stderr) ? show_progress : NULL);
    return pumice_device_open_in_modes(&device, &options->modes, &out->device, error) ==
               PUMICE_OK &&
           pumice_session_create(out->device, out->model, &session, &out->session, error) ==
               PUMICE_OK;
}

void close_job(cli_job *job)
{
    free_tensors(job->inputs, job->input_count);
    free_tensors(job->outputs, job->output_count);
    pumice_session_free(job->session);
    pumice_model_free(job->model);
    pumice_device_free(job->device);
}

bool prepare_job(cli_job *job, pumice_error *error)
{
    return pumice_session_prepare(job->session, job_inputs(job), job->input_count, error) ==
           PUMICE_OK;
}

bool run_job(cli_job *job, pumice_error *error)
{
    return pumice_session_run(job->session, job_inputs(job), job->input_count, job->outputs,
                              job->output_count, error) == PUMICE_OK;
}

bool warm_job(cli_job *job, const cli_options *options, pumice_error *error)
{
    pumice_device_kind kind = pumice_session_device(job->session)->kind;
    bool on_cpu = kind == PUMICE_DEVICE_CPU || kind == PUMICE_DEVICE_SOFTWARE_GPU;
    double seconds = options->warmup >= 0 ? options->warmup : on_cpu ? 0.2 : 2;
    double end = milliseconds_now() + seconds * 1e3;
    while (milliseconds_now() < end)
        if (!run_job(job, error))
            return false;
    return true;
}

bool check_validation(const cli_job *job, pumice_error *error)
{
    uint64_t count = pumice_device_counters(job->device).validation_errors;
    return count == 0 || fail(error, "the validation layer reported %" PRIu64 " errors", count);
}

static const char *precision_name(const cli_options *options)
{
    return options->precision == PUMICE_PRECISION_FP16 ? "fp16" : "fp32";
}

json_t *report_setting(const cli_job *job, const cli_options *options)
{
    const pumice_device_info *device = pumice_session_device(job->session);
    return json_pack("{s:o, s:s, s:s, s:s}", "device", json_text(device->name), "device_id",
                     device->id, "matrix_tier", device->matrix_tier, "precision",
                     precision_name(options));
}

void print_setting(const cli_job *job, const cli_options *options)
{
    const pumice_device_info *device = pumice_session_device(job->session);
    print_line(stdout, "device: %s (%s, %s, %s)", device->name, device->id, device->matrix_tier,
               precision_name(options));
}
