// Runs folders in ONNX's test-data layout: a model, and test_data_set_N/{input,output}_K.pb.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "inputs.h"

enum {
    ALLOWED_STEPS = 8, // of a quantised output
};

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

typedef struct deviation {
    double absolute, relative;
} deviation;

// The largest difference, also over the largest finite magnitude expected. Infinities and NaNs must
// match.
static deviation deviation_of(const pumice_tensor *got, const pumice_tensor *expected)
{
    const deviation none = {0}, endless = {INFINITY, INFINITY};
    if (!is_number(pumice_tensor_type(got))) {
        size_t bytes = pumice_tensor_bytes(got);
        bool same = !bytes || !memcmp(pumice_tensor_data(got), pumice_tensor_data(expected), bytes);
        return same ? none : endless;
    }
    number largest = 0, difference = 0;
    for (size_t i = 0, count = element_count(got); i < count; i++) {
        number a = get_element(got, i), b = get_element(expected, i);
        if (isfinite(a) && isfinite(b)) {
            largest = fmaxl(largest, fabsl(b));
            difference = fmaxl(difference, fabsl(a - b));
        } else if (a != b && !(isnan(a) && isnan(b))) {
            return endless;
        }
    }
    if (difference == 0)
        return none;
    return (deviation){(double)difference,
                       largest == 0 ? INFINITY : (double)(difference / largest)};
}

// How many scores each item of a batch has, if they lie along one axis; else 0.
static size_t class_count(const pumice_tensor *tensor)
{
    size_t rank = pumice_tensor_rank(tensor), classes = 1;
    for (size_t axis = rank > 1; axis < rank; axis++) {
        if (pumice_tensor_shape(tensor)[axis] == 1)
            continue;
        if (classes != 1)
            return 0;
        classes = (size_t)pumice_tensor_shape(tensor)[axis];
    }
    return classes;
}

static size_t place_of_largest(const pumice_tensor *tensor, size_t first, size_t count)
{
    size_t best = first;
    for (size_t i = first; i < first + count; i++)
        best = get_element(tensor, i) > get_element(tensor, best) ? i : best;
    return best;
}

// Any of the classes that tie for the first place will do.
static bool has_same_top_classes(const pumice_tensor *got, const pumice_tensor *expected)
{
    size_t classes = class_count(got);
    for (size_t first = 0; classes && first < element_count(got); first += classes)
        if (get_element(expected, place_of_largest(got, first, classes)) <
            get_element(expected, place_of_largest(expected, first, classes)))
            return false;
    return true;
}

static double tolerance_for(pumice_type type, const cli_options *options)
{
    if (options->tolerance >= 0)
        return options->tolerance;
    return !is_float(type) ? 0 : options->precision == PUMICE_PRECISION_FP16 ? 3e-2 : 1e-3;
}

// `step` is 0 unless the output is quantised.
static bool compare_output(const char *name, const pumice_tensor *got,
                           const pumice_tensor *expected, double step, const cli_options *options,
                           double *worst, pumice_error *error)
{
    description found = describe_tensor(got), wanted = describe_tensor(expected);
    if (strcmp(found.text, wanted.text) != 0)
        return fail(error, "output \"%s\" is %s, not %s", name, found.text, wanted.text);

    deviation off = deviation_of(got, expected);
    double tolerance = tolerance_for(pumice_tensor_type(expected), options);
    *worst = fmax(*worst, off.relative);
    if (off.relative <= tolerance)
        return true;
    if (step == 0 || options->tolerance >= 0)
        return fail(error, "output \"%s\" is off by %.2g of its largest value; %.2g is allowed",
                    name, off.relative, tolerance);
    double steps = round(off.absolute / step);
    if (steps > ALLOWED_STEPS)
        return fail(error, "output \"%s\" is off by %.0f steps of %.3g; %d are allowed", name,
                    steps, step, ALLOWED_STEPS);
    return has_same_top_classes(got, expected) ||
           fail(error, "output \"%s\" has another top class", name);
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
