// Runs folders in ONNX's test-data layout: a model, and test_data_set_N/{input,output}_K.pb.
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "comparison.h"
#include "job.h"

typedef struct cli_tally {
    size_t passed, failed;
} cli_tally;

// The inputs or the outputs of a model.
typedef struct cli_side {
    const char *name;
    const pumice_value_info *(*get)(const pumice_model *model, size_t index);
    pumice_tensor **tensors;
    size_t count;
} cli_side;

// A stored tensor belongs to the value of its name, and without one to the value of its number.
static bool read_stored(const cli_job *job, const char *path, size_t ordinal, cli_side side,
                        pumice_error *error)
{
    char name[1024];
    pumice_tensor *tensor = NULL;
    file_content content;
    bool ok = read_file(path, &content, error) &&
              (pumice_tensor_decode(content.data, content.size, name, sizeof name, &tensor,
                                    error) == PUMICE_OK ||
               fail_in(error, path));
    free(content.data);
    if (!ok)
        return false;

    size_t index = ordinal;
    for (size_t i = side.count; i-- > 0;)
        if (!side.tensors[i] && strcmp(side.get(job->model, i)->name, name) == 0)
            index = i;
    if (side.tensors[index]) {
        pumice_tensor_free(tensor);
        return fail(error, "%s is a second file for %s %zu", path, side.name, index);
    }
    side.tensors[index] = tensor;
    return true;
}

static bool read_side(const cli_job *job, const char *folder, cli_side side, pumice_error *error)
{
    bool ok = true;
    for (size_t i = 0; i < side.count; i++) {
        pumice_tensor_free(side.tensors[i]);
        side.tensors[i] = NULL;
    }
    for (size_t i = 0; ok && i < side.count; i++) {
        char *path = format("%s/%s_%zu.pb", folder, side.name, i);
        ok = read_stored(job, path, i, side, error);
        free(path);
    }
    return ok;
}

static bool compare_outputs(const cli_job *job, const cli_options *options,
                            pumice_tensor **expected, double *worst, pumice_error *error)
{
    double *steps = allocate(job->output_count, sizeof *steps);
    bool ok = pumice_model_output_steps(job->model, steps, error) == PUMICE_OK;
    for (size_t i = 0; ok && i < job->output_count; i++)
        ok = compare_output(pumice_model_output(job->model, i)->name, job->outputs[i], expected[i],
                            steps[i], options, worst, error);
    free(steps);
    return ok;
}

static bool test_data_set(cli_job *job, const cli_options *options, const char *folder,
                          pumice_error *error)
{
    pumice_tensor **expected = allocate(job->output_count, sizeof *expected);
    cli_side inputs = {"input", pumice_model_input, job->inputs, job->input_count};
    cli_side outputs = {"output", pumice_model_output, expected, job->output_count};
    double worst = 0;
    bool ok = read_side(job, folder, inputs, error) && read_side(job, folder, outputs, error) &&
              (options->tuning == PUMICE_TUNING_OFF || prepare_job(job, error)) &&
              run_job(job, error) && check_validation(job, error) &&
              compare_outputs(job, options, expected, &worst, error);
    if (ok)
        print_line(stdout, "ok    %s: error %.1e on %s", folder, worst,
                   pumice_session_device(job->session)->id);
    free_tensors(expected, job->output_count);
    return ok;
}

static void count_failure(cli_tally *tally, const char *place, const pumice_error *error)
{
    print_line(stdout, "FAIL  %s: %s", place, error->message);
    tally->failed++;
}

static void test_data_sets(cli_job *job, const cli_options *options, const char *folder,
                           cli_tally *tally)
{
    for (size_t n = 0;; n++) {
        pumice_error error = {.message = "there is no such folder"};
        char *set = format("%s/test_data_set_%zu", folder, n);
        bool found = is_folder(set);
        if (found && test_data_set(job, options, set, &error))
            tally->passed++;
        else if (found || n == 0)
            count_failure(tally, set, &error);
        free(set);
        fflush(stdout);
        if (!found)
            return;
    }
}

// A folder's model.onnx, or its model.mnn when it has only that.
static char *model_in(const char *folder)
{
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    char *onnx = format("%s%smodel.onnx", folder, slash);
    char *mnn = format("%s%smodel.mnn", folder, slash);
    bool only_mnn = exists(mnn) && !exists(onnx);
    free(only_mnn ? onnx : mnn);
    return only_mnn ? mnn : onnx;
}

// `operand` is a folder, or a model in one.
static void test_operand(const char *operand, const cli_options *options, cli_tally *tally)
{
    char *model = is_folder(operand) ? model_in(operand) : format("%s", operand);
    const char *slash = strrchr(model, '/');
    char *folder = slash ? format("%.*s", (int)(slash - model), model) : format(".");

    cli_job job;
    pumice_error error;
    if (open_job(options, model, &job, &error))
        test_data_sets(&job, options, folder, tally);
    else
        count_failure(tally, operand, &error);
    close_job(&job);
    free(folder);
    free(model);
}

bool command_test(const cli_options *options, pumice_error *error)
{
    cli_tally tally = {0};
    for (size_t i = 0; i < options->operands.count; i++)
        test_operand(options->operands.items[i], options, &tally);
    printf("%zu passed, %zu failed\n", tally.passed, tally.failed);
    return tally.failed == 0 ||
           fail(error, "%zu of %zu tests failed", tally.failed, tally.passed + tally.failed);
}
