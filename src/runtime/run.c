// The calls that run a session, and the checks on what they are given.
#include "base/text.h"
#include "runtime/arguments.h"
#include "runtime/execute.h"

/* ---- Inputs ---- */

static bool fits_shape(const pumice_value_info *info, const pm_shape *shape)
{
    if (info->rank < 0)
        return true;
    bool fits = info->rank == shape->rank;
    for (int axis = 0; fits && axis < info->rank; axis++)
        fits = info->shape[axis] < 0 || info->shape[axis] == shape->dims[axis];
    return fits;
}

static pumice_status refuse_shape(const pm_run *run, const pumice_value_info *info,
                                  const pm_shape *shape)
{
    pm_arena arena = pm_arena_make(&run->session->device->allocator);
    pm_text declared = pm_text_make(&arena);
    pm_text_append(&declared, "[");
    for (int axis = 0; axis < info->rank; axis++) {
        const char *name = info->dim_names ? info->dim_names[axis] : NULL;
        pm_text_append(&declared, axis ? ", " : "");
        if (info->shape[axis] >= 0)
            pm_text_printf(&declared, "%lld", (long long)info->shape[axis]);
        else
            pm_text_printf(&declared, "%.40s", name ? name : "?");
    }
    pumice_status status = declared.failed
                               ? pm_out_of_memory(run->err)
                               : pm_fail(run->err, PUMICE_INVALID_ARGUMENT,
                                         "input \"%.200s\" has shape %s, but the model takes %s]",
                                         info->name, pm_shape_text(shape).text, declared.data);
    pm_arena_release(&arena);
    return status;
}

// Under "auto", a tensor on the GPU settles the session there.
static pumice_status check_home(pumice_session *session, const pumice_tensor *tensor,
                                const char *role, const char *name, pumice_error *err)
{
    if (!tensor->on_device)
        return PUMICE_OK;
    if (tensor->device != session->device)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "%s \"%s\" is in the memory of another device than the session's", role,
                       name);
    if (!session->settled)
        session->gpu = tensor->gpu;
    session->settled = true;
    return PUMICE_OK;
}

static pumice_status check_input(const pm_run *run, const pm_declaration *declared,
                                 const pumice_tensor *input)
{
    const pumice_value_info *info = &declared->info;
    if (!input)
        return pm_fail(run->err, PUMICE_INVALID_ARGUMENT, "input \"%s\" is missing", info->name);
    if (input->claimed)
        return pm_fail(run->err, PUMICE_INVALID_ARGUMENT, "input \"%s\" is also an output",
                       info->name);
    if (info->type != PUMICE_UNDEFINED && input->type != info->type)
        return pm_fail(run->err, PUMICE_INVALID_ARGUMENT,
                       "input \"%.200s\" is %s, but the model takes %s", info->name,
                       pumice_type_name(input->type), pumice_type_name(info->type));
    if (!declared->resizable && !fits_shape(info, &input->shape))
        return refuse_shape(run, info, &input->shape);
    return check_home(run->session, input, "input", info->name, run->err);
}

static pumice_status check_count(size_t given, size_t expected, const char *what, pumice_error *err)
{
    if (given == expected)
        return PUMICE_OK;
    return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the session has %zu %s%s, but got %zu", expected,
                   what, expected == 1 ? "" : "s", given);
}

// Checks the inputs, and makes them the arguments of a call of the main graph.
static pumice_status begin_call(pm_run *run, const pumice_tensor *const *inputs, size_t input_count,
                                pm_call *call)
{
    pumice_session *session = run->session;
    const pm_model_graph *graph = session->main.body.graph;
    *call = (pm_call){
        .run = run,
        .routine = &session->main,
        .level = session->levels,
        .argument_count = input_count,
        .specialise = run->prepare || session->fixed_shapes,
    };
    PM_REQUIRE(run->err, inputs || input_count == 0, "inputs");
    PM_TRY(check_count(input_count, graph->input_count, "input", run->err));
    PM_TRY(pm_cells_grow(&call->level->cells, input_count, &session->arena, run->err));
    for (size_t i = 0; i < input_count; i++) {
        PM_TRY(check_input(run, &graph->inputs[i], inputs[i]));
        pm_tensor_borrow(pm_cell(call, i), inputs[i]);
    }
    return PUMICE_OK;
}

static pumice_status run_main(pm_run *run, const pumice_tensor *const *inputs, size_t input_count,
                              pm_cells *results)
{
    pumice_session *session = run->session;
    pm_call call;
    PM_TRY(begin_call(run, inputs, input_count, &call));
    call.results = results ? results : &session->unread_results;

    bool first = session->plans.segments.count == 0;
    PM_TRY(pm_execute(&call));
    // The back ends have packed the weights by now.
    const pm_model *model = &session->model->content;
    for (size_t i = 0; first && !session->reference && i < model->files.count; i++)
        pm_model_release_pages(model, model->files.items[i].data, model->files.items[i].bytes);
    return PUMICE_OK;
}

pumice_status pm_session_run(pm_run *run, const pumice_tensor *const *inputs, size_t input_count,
                             pm_cells *results)
{
    PM_REQUIRE(run->err, run->session, "session");
    const pm_budget *budget = &run->session->device->budget;
    uint64_t refusals = budget->refusals;
    return pm_blame_budget(budget, refusals, run_main(run, inputs, input_count, results), run->err);
}

/* ---- Outputs ---- */

static bool shares_memory(const pumice_tensor *output, const pumice_tensor *input)
{
    if (!input || !input->port.host || !input->bytes || !output->host_capacity)
        return false;
    uintptr_t written = (uintptr_t)output->memory.host;
    uintptr_t read = (uintptr_t)input->port.host;
    return written < read + input->bytes && read < written + output->host_capacity;
}

// Makes the tensor if there is none. Only one that was given is claimed.
static pumice_status claim_output(pumice_session *session, size_t index, pumice_tensor **output,
                                  pumice_error *err)
{
    if (!*output) {
        pumice_tensor_options options =
            PUMICE_TENSOR_OPTIONS(.allocator = &session->device->budget.source);
        return pumice_tensor_create(PUMICE_UINT8, (int64_t[]){0}, 1, &options, output, err);
    }
    const char *name = session->main.body.graph->value_names[session->main.output_ids[index]];
    if ((*output)->claimed)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT,
                       "output \"%s\" has the same tensor as an earlier one", name);
    PM_TRY(check_home(session, *output, "output", name, err));
    (*output)->claimed = true;
    return PUMICE_OK;
}

// An input may wrap an earlier output's memory, or the same memory as an output does.
static pumice_status check_overlaps(const pm_run *run, const pumice_tensor *const *inputs,
                                    size_t input_count, const pm_cells *outputs)
{
    const pm_model_graph *graph = run->session->main.body.graph;
    for (size_t i = 0; inputs && i < input_count && i < graph->input_count; i++) {
        for (size_t k = 0; k < outputs->count; k++) {
            if (outputs->items[k]->claimed && shares_memory(outputs->items[k], inputs[i]))
                return pm_fail(run->err, PUMICE_INVALID_ARGUMENT,
                               "input \"%s\" shares its memory with an output",
                               graph->inputs[i].info.name);
        }
    }
    return PUMICE_OK;
}

pumice_status pumice_session_run(pumice_session *session, const pumice_tensor *const *inputs,
                                 size_t input_count, pumice_tensor **outputs, size_t output_count,
                                 pumice_error *error)
{
    PM_REQUIRE(error, session, "session");
    PM_REQUIRE(error, outputs || output_count == 0, "outputs");
    PM_TRY(check_count(output_count, session->main.output_count, "output", error));

    pm_run run = {.session = session, .err = error};
    pm_cells results = {.items = outputs};
    pumice_status status = PUMICE_OK;
    while (status == PUMICE_OK && results.count < output_count) {
        status = claim_output(session, results.count, &outputs[results.count], error);
        results.count += status == PUMICE_OK;
    }
    if (status == PUMICE_OK)
        status = check_overlaps(&run, inputs, input_count, &results);
    if (status == PUMICE_OK)
        status = pm_session_run(&run, inputs, input_count, &results);

    for (size_t i = 0; i < results.count; i++) {
        if (status != PUMICE_OK && !outputs[i]->claimed) {
            pumice_tensor_free(outputs[i]);
            outputs[i] = NULL;
        } else {
            outputs[i]->claimed = false;
        }
    }
    return status;
}

/* ---- Runs whose outputs are dropped ---- */

pumice_status pumice_session_prepare(pumice_session *session, const pumice_tensor *const *inputs,
                                     size_t input_count, pumice_error *error)
{
    pm_run run = {.session = session, .err = error, .prepare = true};
    return pm_session_run(&run, inputs, input_count, NULL);
}

pumice_status pumice_session_profile(pumice_session *session, const pumice_tensor *const *inputs,
                                     size_t input_count,
                                     void (*visit)(void *user, const pumice_dispatch *dispatch),
                                     void *user, pumice_error *error)
{
    PM_REQUIRE(error, visit, "visit");
    pm_run warm_up = {.session = session, .err = error};
    PM_TRY(pm_session_run(&warm_up, inputs, input_count, NULL));
    pm_run timed = {.session = session, .err = error, .profile = visit, .profile_user = user};
    return pm_session_run(&timed, inputs, input_count, NULL);
}

pumice_status pumice_session_dump(pumice_session *session, const pumice_tensor *const *inputs,
                                  size_t input_count,
                                  void (*write)(void *user, pumice_stage stage, const char *text),
                                  void *user, pumice_error *error)
{
    PM_REQUIRE(error, session, "session");
    PM_REQUIRE(error, write, "write");
    pm_run run = {.session = session, .err = error, .dump = &(pm_dump){write, user}};
    pm_call call;
    PM_TRY(begin_call(&run, inputs, input_count, &call));
    const pm_segment *root = pm_table_get(&session->plans.segments, pm_root_key(&call));
    run.prepare = root && root->permanent;

    // A new session has no plans, and remembers no kernels.
    PM_TRY(pm_session_derive(session, false, session->main.output_ids, session->main.output_count,
                             &run.session, error));
    pumice_status status = pm_session_run(&run, inputs, input_count, NULL);
    pumice_session_free(run.session);
    return status;
}
