// Creating and freeing sessions.
#include "runtime/session.h"

#include "runtime/arguments.h"

// Has no outputs yet. NULL when out of memory.
static pumice_session *open_session(pumice_device *device, pumice_model *model)
{
    pumice_session *session = pm_allocate(&device->allocator, sizeof *session);
    if (!session)
        return NULL;
    *session = (pumice_session){
        .device = pm_device_retain(device),
        .model = pm_model_retain(model),
        .arena = pm_arena_make(&device->allocator),
        .main.body.graph = &model->content.graph,
        .plans = pm_plans_make(&device->allocator),
    };
    return session;
}

static pumice_status check_options(const pumice_session_options *options, pumice_error *err)
{
    if ((unsigned)options->precision > PUMICE_PRECISION_FP16)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%d is not a precision", options->precision);
    if ((unsigned)options->tuning > PUMICE_TUNING_FULL)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%d is not a tuning level", options->tuning);
    if ((unsigned)options->storage > PUMICE_STORAGE_IMAGE)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "%d is not a kind of storage",
                       options->storage);
    if (options->max_rank > PM_MAX_RANK)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "max_rank can be at most %d", PM_MAX_RANK);
    if (options->reserved)
        return pm_fail(err, PUMICE_INVALID_ARGUMENT, "the reserved option must be zero");
    PM_REQUIRE(err, options->output_names || !options->output_count, "output_names");
    PM_REQUIRE(err, options->fp32_nodes || !options->fp32_node_count, "fp32_nodes");
    for (size_t i = 0; i < options->fp32_node_count; i++)
        PM_REQUIRE(err, options->fp32_nodes[i], "a node's name");
    return PUMICE_OK;
}

static pumice_status expect_tensors(const pm_declaration *values, size_t count, const char *what,
                                    pumice_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i].container != PM_CONTAINER_TENSOR)
            return pm_fail(err, PUMICE_UNSUPPORTED, "%s \"%s\" is %s", what, values[i].info.name,
                           values[i].container == PM_CONTAINER_SEQUENCE
                               ? "a sequence, and only tensors can cross the API"
                               : "not a tensor of real numbers or bools");
    }
    return PUMICE_OK;
}

static pumice_status find_values(pm_arena *scratch, const pm_model_graph *graph,
                                 const pumice_session_options *options, int *ids, pumice_error *err)
{
    pm_value_index index;
    if (!pm_index_values(scratch, graph, &index))
        return pm_out_of_memory(err);
    for (size_t i = 0; i < options->output_count; i++)
        PM_TRY(pm_require_value(&index, options->output_names[i], &ids[i], err));
    return PUMICE_OK;
}

static pumice_status choose_outputs(pm_arena *scratch, pumice_session *session,
                                    const pumice_session_options *options, pumice_error *err)
{
    const pm_model_graph *graph = session->main.body.graph;
    size_t count = options->output_count ? options->output_count : graph->output_count;
    int *ids = PM_NEW(&session->arena, int, count);
    if (!ids)
        return pm_out_of_memory(err);
    session->main.output_ids = ids;
    session->main.output_count = count;
    session->main.tensors_only = true;
    if (options->output_count)
        return find_values(scratch, graph, options, ids, err);

    for (size_t i = 0; i < count; i++)
        ids[i] = graph->outputs[i].value;
    return expect_tensors(graph->outputs, count, "output", err);
}

static bool has_fixed_shapes(const pm_model_graph *graph)
{
    bool fixed = true;
    for (size_t i = 0; i < graph->input_count; i++) {
        const pumice_value_info *info = &graph->inputs[i].info;
        fixed &= info->rank >= 0;
        for (int axis = 0; axis < info->rank; axis++)
            fixed &= info->shape[axis] >= 0;
    }
    return fixed;
}

static void release_weights(const void *model, const void *data, size_t bytes)
{
    pm_model_release_pages(model, data, bytes);
}

static pumice_status configure(pm_arena *scratch, pumice_session *session,
                               const pumice_session_options *options, pumice_error *err)
{
    pumice_device *device = session->device;
    const pm_model *model = &session->model->content;
    PM_TRY(pm_take_inventory(&session->arena, model, options, &session->inventory, err));
    PM_TRY(expect_tensors(model->graph.inputs, model->graph.input_count, "input", err));
    PM_TRY(choose_outputs(scratch, session, options, err));

    session->precision = options->precision;
    session->compile = (pm_compile_options){
        .tuning = options->tuning,
        .storage = options->storage,
        .progress = options->progress,
        .progress_user = options->progress_user,
        .release_weights = release_weights,
        .model = model,
        .forced_variant = device->modes.forced_variant,
    };
    session->cancelled = options->cancelled;
    session->cancelled_user = options->cancelled_user;
    session->cancel_interval_ns = options->cancel_interval_ns;
    session->reference = device->modes.reference;
    session->fixed_shapes = has_fixed_shapes(&model->graph);
    session->settled = device->choice != PM_CHOOSE_AUTO;
    return session->settled ? pm_device_gpu(device, &session->gpu, err) : PUMICE_OK;
}

static pumice_status create(pumice_device *device, pumice_model *model,
                            const pumice_session_options *options, pumice_session **out,
                            pumice_error *err)
{
    pumice_session *session = open_session(device, model);
    if (!session)
        return pm_out_of_memory(err);
    pm_arena scratch = pm_arena_make(&device->allocator);
    pumice_status status = configure(&scratch, session, options, err);
    pm_arena_release(&scratch);
    if (status == PUMICE_OK)
        *out = session;
    else
        pumice_session_free(session);
    return status;
}

pumice_status pumice_session_create(pumice_device *device, pumice_model *model,
                                    const pumice_session_options *options, pumice_session **out,
                                    pumice_error *error)
{
    PM_REQUIRE(error, out, "out");
    *out = NULL;
    PM_REQUIRE(error, model, "model");
    pumice_session_options own;
    PM_TRY(pm_read_options(&own, sizeof own, options, error));
    PM_TRY(check_options(&own, error));

    PM_TRY(pm_device_or_default(&device, error));
    uint64_t refusals = device->budget.refusals;
    pumice_status status = create(device, model, &own, out, error);
    pm_blame_budget(&device->budget, refusals, status, error);
    pumice_device_free(device);
    return status;
}

pumice_status pm_session_derive(const pumice_session *like, bool reference, const int *output_ids,
                                size_t output_count, pumice_session **out, pumice_error *err)
{
    pumice_session *session = *out = open_session(like->device, like->model);
    if (!session)
        return pm_out_of_memory(err);
    session->main.output_ids = output_ids;
    session->main.output_count = output_count;
    session->precision = like->precision;
    session->compile = like->compile;
    session->inventory = like->inventory;
    session->cancelled = like->cancelled;
    session->cancelled_user = like->cancelled_user;
    session->cancel_interval_ns = like->cancel_interval_ns;
    session->reference = reference || like->reference;
    session->fixed_shapes = like->fixed_shapes;
    session->settled = reference || like->settled;
    session->gpu = reference ? NULL : like->gpu;
    return PUMICE_OK;
}

void pumice_session_trim(pumice_session *session)
{
    if (!session)
        return;
    pumice_device *device = session->device;
    pm_plans_release(&session->plans);
    session->plans = pm_plans_make(&device->allocator);
    if (session->gpu_workspace)
        session->gpu->calls->free_workspace(session->gpu_workspace);
    if (session->cpu_workspace)
        device->cpu->calls->free_workspace(session->cpu_workspace);
    session->gpu_workspace = session->cpu_workspace = NULL;

    for (size_t depth = 0; depth < PM_COUNT(session->levels); depth++) {
        pm_cells_release(&session->levels[depth].cells);
        pm_cells_release(&session->levels[depth].results[0]);
        pm_cells_release(&session->levels[depth].results[1]);
    }
    pm_cells_release(&session->unread_results);
    pm_release(&device->allocator, session->scratch);
    session->scratch = NULL;
    session->scratch_bytes = 0;
}

void pumice_session_free(pumice_session *session)
{
    if (!session)
        return;
    if (session->background.started)
        pumice_session_wait(session, NULL);
    pumice_session_trim(session);
    pumice_device *device = session->device;
    pm_arena_release(&session->arena);
    pumice_model_free(session->model);
    pm_release(&device->allocator, session);
    pumice_device_free(device);
}

const pumice_device_info *pumice_session_device(const pumice_session *session)
{
    if (!session)
        return NULL;
    return session->gpu ? &session->gpu->info : &session->device->cpu->info;
}
