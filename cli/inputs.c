#include "inputs.h"

#include <stdlib.h>
#include <string.h>

#include "npy.h"

// Gives the number of inputs when there is none of this name.
static size_t find_input(const cli_job *job, const char *name, size_t length)
{
    size_t index = 0;
    for (; index < job->input_count; index++) {
        const char *candidate = pumice_model_input(job->model, index)->name;
        if (strlen(candidate) == length && strncmp(candidate, name, length) == 0)
            break;
    }
    return index;
}

static bool fail_on_name(const char *name, size_t length, pumice_error *error)
{
    return fail(error, "the model has no input \"%.*s\"; `pumice info` lists its inputs",
                (int)length, name);
}

static bool check_shape_names(const cli_job *job, const cli_options *options, pumice_error *error)
{
    for (size_t i = 0; i < options->shapes.count; i++) {
        cli_shape unused;
        const char *text = options->shapes.items[i];
        size_t length = parse_named_shape(text, &unused);
        if (find_input(job, text, length) == job->input_count)
            return fail_on_name(text, length, error);
    }
    return true;
}

static cli_shape shape_from(const int64_t *dims, size_t rank)
{
    cli_shape out = {0};
    for (; out.rank < rank && out.rank < MAX_RANK; out.rank++)
        out.dims[out.rank] = dims[out.rank];
    return out;
}

// The shape that the user gave an input, by a file or by --shape.
static bool given_shape(const cli_job *job, const cli_options *options, size_t index,
                        cli_shape *out)
{
    const pumice_tensor *tensor = job->inputs[index];
    if (tensor) {
        *out = shape_from(pumice_tensor_shape(tensor), pumice_tensor_rank(tensor));
        return true;
    }
    for (size_t i = options->shapes.count; i-- > 0;) {
        const char *text = options->shapes.items[i];
        if (find_input(job, text, parse_named_shape(text, out)) == index)
            return true;
    }
    return false;
}

// The size that some input's given shape has for a named dimension, or -1.
static int64_t size_of_dimension(const cli_job *job, const cli_options *options, const char *name)
{
    for (size_t index = 0; index < job->input_count; index++) {
        const pumice_value_info *input = pumice_model_input(job->model, index);
        cli_shape given;
        if (!given_shape(job, options, index, &given) || (int32_t)given.rank != input->rank)
            continue;
        for (size_t axis = 0; axis < given.rank; axis++)
            if (input->dim_names[axis] && strcmp(input->dim_names[axis], name) == 0)
                return given.dims[axis];
    }
    return -1;
}

// An input's shape, with -1 where nothing settles it. False when not even its rank is known.
static bool wanted_shape(const cli_job *job, const cli_options *options, size_t index,
                         cli_shape *out)
{
    const pumice_value_info *input = pumice_model_input(job->model, index);
    if (given_shape(job, options, index, out))
        return true;
    if (input->rank < 0)
        return false;
    *out = shape_from(input->shape, (size_t)input->rank);
    for (size_t axis = 0; axis < out->rank; axis++)
        if (out->dims[axis] < 0 && input->dim_names[axis])
            out->dims[axis] = size_of_dimension(job, options, input->dim_names[axis]);
    return true;
}

// Tells the format by the content. A TensorProto has no signature, so it comes last.
static bool decode_input(cli_job *job, const cli_options *options, size_t index,
                         file_content content, pumice_error *error)
{
    pumice_type type = pumice_model_input(job->model, index)->type;
    pumice_tensor **out = &job->inputs[index];
    if (starts_with(content, PNG_SIGNATURE) || starts_with(content, JPEG_SIGNATURE)) {
        cli_shape wanted;
        if (!wanted_shape(job, options, index, &wanted))
            wanted = (cli_shape){4, {1, 3, -1, -1}};
        return decode_image_input(content, options->image, job->model, type, wanted, out, error);
    }
    if (starts_with(content, NPY_SIGNATURE))
        return decode_npy(content, out, error) && convert_tensor(out, type, error);
    if (pumice_tensor_decode(content.data, content.size, NULL, 0, out, error) != PUMICE_OK)
        return fail_in(error, "not .npy, PNG or JPEG, nor a TensorProto");
    return convert_tensor(out, type, error);
}

static bool read_input(cli_job *job, const cli_options *options, size_t index, const char *path,
                       pumice_error *error)
{
    if (job->inputs[index])
        return fail(error, "the input \"%s\" is given twice",
                    pumice_model_input(job->model, index)->name);
    file_content content;
    bool ok = read_file(path, &content, error) &&
              (decode_input(job, options, index, content, error) || fail_in(error, path));
    free(content.data);
    return ok;
}

// Finds the '=' that ends an input's name; names and paths may hold others. NULL if none does.
static const char *end_of_name(const cli_job *job, const char *text)
{
    const char *equals = strchr(text, '=');
    while (equals && find_input(job, text, (size_t)(equals - text)) == job->input_count)
        equals = strchr(equals + 1, '=');
    return equals;
}

static bool read_named_inputs(cli_job *job, const cli_options *options, pumice_error *error)
{
    for (size_t i = 0; i < options->inputs.count; i++) {
        const char *text = options->inputs.items[i], *equals = end_of_name(job, text);
        if (!equals && strchr(text, '=') && !exists(text))
            return fail_on_name(text, strcspn(text, "="), error);
        if (equals && !read_input(job, options, find_input(job, text, (size_t)(equals - text)),
                                  equals + 1, error))
            return false;
    }
    return true;
}

static size_t first_missing(const cli_job *job)
{
    size_t index = 0;
    while (index < job->input_count && job->inputs[index])
        index++;
    return index;
}

bool read_inputs(cli_job *job, const cli_options *options, pumice_error *error)
{
    if (!check_shape_names(job, options, error) || !read_named_inputs(job, options, error))
        return false;
    for (size_t i = 0; i < options->inputs.count; i++) {
        const char *path = options->inputs.items[i];
        if (end_of_name(job, path))
            continue;
        if (first_missing(job) == job->input_count)
            return fail(error, "%s is one input too many: the model takes %zu", path,
                        job->input_count);
        if (!read_input(job, options, first_missing(job), path, error))
            return false;
    }
    return true;
}

bool require_inputs(const cli_job *job, pumice_error *error)
{
    const pumice_value_info *input = pumice_model_input(job->model, first_missing(job));
    return !input ||
           fail(error, "the input \"%s\" (%s) is missing", input->name, describe_value(input).text);
}

// Floats lie in [0, 1) and bytes are random. Other integers are 1, which is valid as a token, a
// mask, a size and a divisor.
static void fill(pumice_tensor *tensor, uint32_t state)
{
    pumice_type type = pumice_tensor_type(tensor);
    for (size_t i = 0, count = element_count(tensor); i < count; i++) {
        state = state * 1664525u + 1013904223u;
        int byte = (int)(state >> 24);
        set_element(tensor, i,
                    is_float(type)         ? (state >> 8) / 16777216.0
                    : type == PUMICE_UINT8 ? byte
                    : type == PUMICE_INT8  ? byte - 128
                                           : 1);
    }
}

bool make_up_inputs(cli_job *job, const cli_options *options, pumice_error *error)
{
    for (size_t index = 0; index < job->input_count; index++) {
        const pumice_value_info *input = pumice_model_input(job->model, index);
        if (job->inputs[index])
            continue;
        cli_shape wanted;
        if (!wanted_shape(job, options, index, &wanted))
            return fail(error, "the model gives no shape for \"%s\": use --shape", input->name);
        for (size_t axis = 0; axis < wanted.rank; axis++)
            if (wanted.dims[axis] < 0)
                wanted.dims[axis] = 1;
        if (!create_tensor(input->type, &wanted, &job->inputs[index], error))
            return fail_in(error, input->name);
        fill(job->inputs[index], (uint32_t)index + 1);
    }
    return true;
}
