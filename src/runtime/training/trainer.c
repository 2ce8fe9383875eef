#include "runtime/training/trainer.h"

#include <math.h>

#include "base/element.h"
#include "ir/operation.h"
#include "runtime/arguments.h"

/* ---- Creating and freeing ---- */

static pumice_status check_number(const char *name, float value, float limit, pumice_error *err)
{
    if (value >= 0 && value < limit)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%s must be at least 0 and %s", name,
                   limit == 1 ? "less than 1" : "finite");
}

static pumice_status complete_options(pumice_trainer_options *options, pumice_error *err)
{
    if ((unsigned)options->loss > PUMICE_LOSS_SQUARED_ERROR)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%d is not a loss", options->loss);
    if ((unsigned)options->optimiser > PUMICE_OPTIMISER_ADAM)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%d is not an optimiser", options->optimiser);
    if (options->reserved)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the reserved option must be zero");
    PM_REQUIRE(err, options->weight_names || !options->weight_count, "weight_names");
    PM_TRY(check_number("momentum", options->momentum, 1, err));
    PM_TRY(check_number("square_decay", options->square_decay, 1, err));
    PM_TRY(check_number("epsilon", options->epsilon, INFINITY, err));
    PM_TRY(check_number("weight_decay", options->weight_decay, INFINITY, err));
    if (options->optimiser == PUMICE_OPTIMISER_ADAM && options->momentum == 0)
        options->momentum = 0.9f;
    options->square_decay = options->square_decay == 0 ? 0.999f : options->square_decay;
    options->epsilon = options->epsilon == 0 ? 1e-8f : options->epsilon;
    return PUMICE_OK;
}

static pumice_status open_session(pumice_trainer *t, pumice_error *err)
{
    pumice_session_options options;
    PM_TRY(pm_read_options(&options, sizeof options, t->options.session, err));
    if (options.output_count)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "a trainer's session takes no output names");
    pumice_model *step;
    PM_TRY(pm_build_step(t->model, &t->trained, &t->options, &t->device->allocator, &step, err));
    pumice_status status =
        pumice_session_create(t->device, step, t->options.session, &t->session, err);
    pumice_model_free(step);
    return status;
}

static pumice_status upload(pumice_tensor *tensor, const pm_array *array, pumice_error *err)
{
    void *data = pm_allocate(&tensor->allocator, tensor->bytes);
    if (!data)
        return pm_out_of_memory(err);
    pm_convert(data, tensor->type, array->data, array->type, pm_shape_count(&array->shape));
    pumice_status status = pumice_tensor_write(tensor, data, tensor->bytes, err);
    pm_release(&tensor->allocator, data);
    return status;
}

static pumice_status create_tensors(pumice_trainer *t, pumice_error *err)
{
    pumice_tensor_options on_device = PUMICE_TENSOR_OPTIONS(.device = t->device);
    pumice_tensor_options on_host = PUMICE_TENSOR_OPTIONS(.allocator = &t->device->allocator);
    for (size_t set = 0; set < 2; set++) {
        pumice_tensor **states = t->states[set] =
            PM_NEW(&t->arena, pumice_tensor *, t->state_count + 1);
        if (!states)
            return pm_out_of_memory(err);
        for (size_t i = 0; i < t->state_count; i++) {
            const pm_array *array = &pm_state_weight(&t->trained, i)->array;
            PM_TRY(pumice_tensor_create(pm_computed_type(array->type), array->shape.dims,
                                        (size_t)array->shape.rank, &on_device, &states[i], err));
            if (set == 0 && i < t->trained.weights.count)
                PM_TRY(upload(states[i], array, err));
        }
        PM_TRY(
            pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, &on_host, &states[t->state_count], err));
    }
    for (size_t i = 0; i < PM_STEP_NUMBERS; i++)
        PM_TRY(pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, &on_host, &t->numbers[i], err));
    return PUMICE_OK;
}

static pumice_status set_up(pumice_trainer *t, pumice_error *err)
{
    PM_TRY(complete_options(&t->options, err));
    PM_TRY(pm_choose_trained(&t->arena, &t->model->content.graph, &t->options, &t->trained, err));
    t->state_count = pm_state_count(&t->trained, &t->options);
    PM_TRY(open_session(t, err));
    t->inputs =
        PM_NEW(&t->arena, const pumice_tensor *, pumice_model_input_count(t->session->model));
    return t->inputs ? create_tensors(t, err) : pm_out_of_memory(err);
}

static pumice_status create(pumice_device *device, pumice_model *model,
                            const pumice_trainer_options *options, pumice_trainer **out,
                            pumice_error *err)
{
    pumice_trainer *t = pm_allocate(&device->allocator, sizeof *t);
    if (!t)
        return pm_out_of_memory(err);
    *t = (pumice_trainer){pm_device_retain(device), pm_model_retain(model),
                          pm_arena_make(&device->allocator), *options};
    pumice_status status = set_up(t, err);
    if (status == PUMICE_OK)
        *out = t;
    else
        pumice_trainer_free(t);
    return status;
}

pumice_status pumice_trainer_create(pumice_device *device, pumice_model *model,
                                    const pumice_trainer_options *options, pumice_trainer **out,
                                    pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, model, "model");
    pumice_trainer_options own;
    PM_TRY(pm_read_options(&own, sizeof own, options, error));
    PM_TRY(pm_device_or_default(&device, error));
    uint64_t refusals = device->budget.refusals;
    pumice_status status = create(device, model, &own, out, error);
    pm_blame_budget(&device->budget, refusals, status, error);
    pumice_device_free(device);
    return status;
}

void pumice_trainer_free(pumice_trainer *trainer)
{
    if (!trainer)
        return;
    pumice_device *device = trainer->device;
    pumice_session_free(trainer->session);
    for (size_t set = 0; set < 2; set++)
        for (size_t i = 0; trainer->states[set] && i <= trainer->state_count; i++)
            pumice_tensor_free(trainer->states[set][i]);
    for (size_t i = 0; i < PM_STEP_NUMBERS; i++)
        pumice_tensor_free(trainer->numbers[i]);
    pm_arena_release(&trainer->arena);
    pumice_model_free(trainer->model);
    pm_release(&device->allocator, trainer);
    pumice_device_free(device);
}

/* ---- Steps ---- */

pumice_status pm_trainer_run(pumice_trainer *trainer, pm_run *run,
                             const pumice_tensor *const *inputs, size_t input_count)
{
    size_t total = pumice_model_input_count(trainer->session->model);
    size_t count = trainer->state_count, expected = total - count - PM_STEP_NUMBERS;
    PM_REQUIRE(run->err, inputs || input_count == 0, "inputs");
    if (input_count != expected)
        return pm_fail(run->err, PUMICE_INVALID_ARGUMENT, "a step takes %zu input%s%s, but got %zu",
                       expected, expected == 1 ? "" : "s",
                       trainer->options.loss ? " with the targets" : "", input_count);
    for (size_t i = 0; i < count; i++)
        trainer->inputs[i] = trainer->states[trainer->steps % 2][i];
    for (size_t i = 0; i < PM_STEP_NUMBERS; i++)
        trainer->inputs[count + i] = trainer->numbers[i];
    for (size_t i = 0; i < input_count; i++)
        trainer->inputs[count + PM_STEP_NUMBERS + i] = inputs[i];

    run->session = trainer->session;
    pm_cells results = {trainer->states[1 - trainer->steps % 2], count + 1};
    return pm_session_run(run, trainer->inputs, total, &results);
}

// Adam's moments start at zero, so early on they are too small by these shares.
static void set_numbers(const pumice_trainer *t, float rate)
{
    bool adam = t->options.optimiser == PUMICE_OPTIMISER_ADAM;
    double step = (double)t->steps + 1;
    double mean_share = adam ? 1 - pow(t->options.momentum, step) : 1;
    double root_share = adam ? sqrt(1 - pow(t->options.square_decay, step)) : 1;
    *(float *)pumice_tensor_data(t->numbers[PM_RATE]) = (float)(rate * root_share / mean_share);
    *(float *)pumice_tensor_data(t->numbers[PM_EPSILON]) = (float)(t->options.epsilon * root_share);
}

pumice_status pumice_trainer_step(pumice_trainer *trainer, const pumice_tensor *const *inputs,
                                  size_t input_count, float rate, float *loss, pumice_error *error)
{
    PM_REQUIRE(error, trainer, "trainer");
    PM_TRY(check_number("the rate", rate, INFINITY, error));
    set_numbers(trainer, rate);
    pm_run run = {.err = error, .prepare = trainer->steps == 0};
    PM_TRY(pm_trainer_run(trainer, &run, inputs, input_count));
    const float *figures =
        pumice_tensor_data(trainer->states[1 - trainer->steps % 2][trainer->state_count]);
    if (figures[PM_STRAYS] > 0)
        return pm_fail(error, PUMICE_INVALID_ARGUMENT,
                       "%.0f of the targets are neither a class of the scores nor -100",
                       (double)figures[PM_STRAYS]);
    trainer->steps++;
    if (loss)
        *loss = figures[PM_LOSS];
    return PUMICE_OK;
}

/* ---- Results ---- */

size_t pumice_trainer_weight_count(const pumice_trainer *trainer)
{
    return trainer ? trainer->trained.weights.count : 0;
}

const char *pumice_trainer_weight_name(const pumice_trainer *trainer, size_t index)
{
    if (index >= pumice_trainer_weight_count(trainer))
        return NULL;
    return trainer->model->content.graph.value_names[trainer->trained.weights.items[index]->value];
}

const pumice_tensor *pumice_trainer_weight(const pumice_trainer *trainer, size_t index)
{
    return index < pumice_trainer_weight_count(trainer) ? trainer->states[trainer->steps % 2][index]
                                                        : NULL;
}

// Makes `array` point to the tensor's elements, in the array's type and in `arena`.
static pumice_status download(pm_arena *arena, const pumice_tensor *tensor, pm_array *array,
                              pumice_error *err)
{
    int64_t count = pm_shape_count(&array->shape);
    void *kept = pm_arena_array(arena, pm_type_bytes(array->type, count), 1);
    void *read = kept ? pm_allocate(&arena->allocator, tensor->bytes) : NULL;
    if (!read)
        return pm_out_of_memory(err);
    pumice_status status = pumice_tensor_read(tensor, read, tensor->bytes, err);
    if (status == PUMICE_OK)
        pm_convert(kept, array->type, read, tensor->type, count);
    pm_release(&arena->allocator, read);
    array->data = kept;
    return status;
}

// The copy shares all but the weights with the model that training first began from. It keeps no
// earlier copy alive, or training in rounds would hold the weights of every round.
static pumice_status copy_model(const pumice_trainer *t, pumice_model *copy, pumice_error *err)
{
    pumice_model *original = t->model->trained_from ? t->model->trained_from : t->model;
    const pm_model_graph *graph = &t->model->content.graph;
    pm_arena *arena = &copy->content.arena, empty = *arena;
    copy->content = original->content;
    copy->content.borrows_files = true;
    *arena = empty;
    copy->trained_from = pm_model_retain(original);
    pm_model_weight *weights =
        pm_arena_copy(arena, graph->weights, graph->weight_count * sizeof *weights);
    if (!weights)
        return pm_out_of_memory(err);
    copy->content.graph.weights = weights;
    for (size_t i = 0; i < t->trained.weights.count; i++) {
        pm_model_weight *weight = &weights[t->trained.weights.items[i] - graph->weights];
        PM_TRY(download(arena, pumice_trainer_weight(t, i), &weight->array, err));
    }
    for (size_t i = 0; i < graph->weight_count; i++) {
        pm_array *array = &weights[i].array;
        bool of_earlier_round = array->data == graph->weights[i].array.data &&
                                array->data != original->content.graph.weights[i].array.data;
        if (!of_earlier_round)
            continue;
        array->data = pm_arena_copy(arena, array->data,
                                    pm_type_bytes(array->type, pm_shape_count(&array->shape)));
        if (!array->data)
            return pm_out_of_memory(err);
    }
    return PUMICE_OK;
}

pumice_status pumice_trainer_model(const pumice_trainer *trainer, pumice_model **out,
                                   pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, trainer, "trainer");
    pumice_model *copy;
    PM_TRY(pm_model_create(&trainer->model->allocator, &copy, error));
    pumice_status status = copy_model(trainer, copy, error);
    if (status == PUMICE_OK)
        *out = copy;
    else
        pumice_model_free(copy);
    return status;
}
