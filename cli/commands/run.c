#include <stdlib.h>

#include "commands.h"
#include "inputs.h"
#include "labels.h"
#include "npy.h"

static bool write_outputs(cli_job *job, const char *folder, pumice_error *error)
{
    bool ok = make_folder(folder, error);
    for (size_t i = 0; ok && i < job->output_count; i++) {
        char *path = format("%s/output_%zu.npy", folder, i);
        if (pumice_tensor_type(job->outputs[i]) == PUMICE_BFLOAT16) // NumPy has none
            ok = convert_tensor(&job->outputs[i], PUMICE_FLOAT32, error);
        ok = ok && write_npy(path, job->outputs[i], error);
        free(path);
    }
    return ok;
}

static bool run(cli_job *job, const cli_options *options, pumice_error *error)
{
    if (!read_inputs(job, options, error) || !require_inputs(job, error))
        return false;
    double start = milliseconds_now();
    if (options->tuning != PUMICE_TUNING_OFF && !prepare_job(job, error))
        return false;
    if (!run_job(job, error) || !check_validation(job, error))
        return false;
    double elapsed = milliseconds_now() - start;

    if (options->output && !write_outputs(job, options->output, error))
        return false;
    if (options->labels && job->output_count > 0) {
        size_t top = options->top ? (size_t)options->top : 5;
        if (!print_top_classes(options->labels, job->outputs[0], top, error))
            return false;
    } else {
        for (size_t i = 0; i < job->output_count; i++)
            print_line(stdout, "output %zu: %s %s", i, pumice_model_output(job->model, i)->name,
                       describe_tensor(job->outputs[i]).text);
    }
    print_setting(job, options);
    printf("time: %.1f ms, with planning and compiling\n", elapsed);
    return true;
}

bool command_run(const cli_options *options, pumice_error *error)
{
    cli_job job;
    bool ok =
        open_job(options, options->operands.items[0], &job, error) && run(&job, options, error);
    close_job(&job);
    return ok;
}
