#include "runtime/execute.h"

#include "base/element.h"
#include "base/platform.h"
#include "ir/evaluate.h"
#include "runtime/ahead.h"
#include "runtime/iterate.h"
#include "runtime/profile.h"
#include "runtime/trace.h"

// Hashes what a plan may assume of these cells: all but their elements.
static pm_key hash_shapes(pm_key key, const pm_call *call, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++) {
        const pumice_tensor *cell = pm_cell(call, i);
        int64_t words[1 + PM_MAX_RANK] = {2 * (int64_t)cell->type + cell->on_device};
        for (int axis = 0; axis < cell->shape.rank; axis++)
            words[1 + axis] = cell->shape.dims[axis];
        key = pm_hash(key, words, (size_t)(1 + cell->shape.rank) * sizeof words[0]);
    }
    return pm_hash(key, &count, sizeof count);
}

pm_key pm_root_key(const pm_call *call)
{
    return hash_shapes(call->routine->key, call, 0, call->argument_count);
}

void pm_key_by_elements(pm_call *call, const pumice_tensor *cell)
{
    call->key = pm_hash(call->key, cell->port.host, cell->bytes);
    // A condition has only two values; anything else may be new in every run.
    call->specialise &= call->run->prepare || (cell->type == PUMICE_BOOL && cell->bytes == 1);
}

/* ---- Programs ---- */

static pumice_status reserve_output(const pm_call *call, const pm_launch_output *output,
                                    pm_backend *gpu)
{
    pumice_tensor *cell = pm_cell(call, output->cell);
    pumice_tensor *result = output->result ? call->results->items[output->result - 1] : NULL;
    if (result && result->stays_put && result->on_device && !gpu)
        result = NULL; // it is copied at the end
    PM_TRY(pm_tensor_reserve(result ? result : cell, output->type, &output->shape,
                             output->on_host ? NULL : gpu, call->run->err));
    if (result)
        pm_tensor_borrow(cell, result);
    return PUMICE_OK;
}

static pumice_status bind_ports(const pm_call *call, const pm_launch *launch)
{
    pm_backend *gpu = launch->backend == call->run->session->gpu ? launch->backend : NULL;
    for (size_t i = 0; i < launch->input_count; i++) {
        pumice_tensor *cell = pm_cell(call, launch->inputs[i]);
        if (gpu && cell->on_device) {
            launch->ports[i] = (pm_port){.resident = cell->port.resident};
        } else {
            PM_TRY(pm_tensor_fetch(cell, call->run->err));
            launch->ports[i] = (pm_port){.host = cell->port.host, .pinned = cell->port.pinned};
        }
    }
    for (size_t i = 0; i < launch->output_count; i++) {
        PM_TRY(reserve_output(call, &launch->outputs[i], gpu));
        launch->ports[launch->input_count + i] = pm_cell(call, launch->outputs[i].cell)->port;
    }
    return PUMICE_OK;
}

static pumice_status evaluate(pm_arena *arena, const pm_launch *launch, pumice_error *err)
{
    const pm_piece *piece = launch->piece;
    const void **inputs = PM_NEW(arena, const void *, launch->input_count);
    pm_array *results = PM_NEW(arena, pm_array, launch->output_count);
    if (!inputs || !results)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < launch->input_count; i++)
        inputs[i] = launch->ports[i].host;

    PM_TRY(pm_evaluate(arena, piece->outputs, piece->output_count, piece->inputs.items, inputs,
                       launch->input_count, results, err));
    for (size_t i = 0; i < launch->output_count; i++) {
        pm_convert(launch->ports[launch->input_count + i].host, launch->outputs[i].type,
                   results[i].data, results[i].type, pm_shape_count(&results[i].shape));
    }
    return PUMICE_OK;
}

static pumice_status run_launch(const pm_call *call, const pm_launch *launch)
{
    pm_run *run = call->run;
    PM_TRY(bind_ports(call, launch));
    if (!launch->backend) {
        pm_arena arena = pm_arena_make(&run->session->device->allocator);
        pumice_status status = evaluate(&arena, launch, run->err);
        pm_arena_release(&arena);
        return status;
    }
    if (!launch->executable)
        return PUMICE_OK;
    if (run->profile)
        return pm_profile_launch(run, launch);
    return launch->backend->calls->run(launch->executable, launch->ports,
                                       launch->ports + launch->input_count, NULL, run->err);
}

/* ---- Endings ---- */

static bool computed_in_place(const pumice_tensor *result, const pumice_tensor *cell)
{
    if (cell->bytes == 0)
        return false;
    return cell->on_device ? cell->port.resident == result->port.resident
                           : cell->port.host == result->port.host;
}

static pumice_status give_results(pm_call *call, const pm_segment *segment)
{
    for (size_t i = 0; i < segment->operand_count; i++) {
        const pumice_tensor *cell = pm_cell(call, segment->operands[i]);
        if (!computed_in_place(call->results->items[i], cell))
            PM_TRY(pm_tensor_copy(call->results->items[i], cell, call->run->err));
    }
    call->finished = true;
    return PUMICE_OK;
}

static pumice_status read_operand(pm_call *call, const pm_segment *segment)
{
    pumice_tensor *cell = pm_cell(call, segment->operands[0]);
    PM_TRY(pm_tensor_fetch(cell, call->run->err));
    pm_key_by_elements(call, cell);
    return PUMICE_OK;
}

static pumice_status apply_host_function(pm_arena *arena, const pm_call *call,
                                         const pm_segment *segment)
{
    pumice_error *err = call->run->err;
    pm_array *inputs = PM_NEW(arena, pm_array, segment->operand_count);
    pm_array *outputs = PM_NEW(arena, pm_array, segment->host.output_count);
    if (!inputs || !outputs)
        return pm_out_of_memory(err);
    for (size_t i = 0; i < segment->operand_count; i++) {
        pumice_tensor *cell = pm_cell(call, segment->operands[i]);
        PM_TRY(pm_tensor_fetch(cell, err));
        inputs[i] = pm_tensor_array(cell);
    }

    uint64_t start = pm_clock_ns();
    PM_TRY(segment->host.function(arena, segment->host.parameters, inputs, outputs, err));
    if (call->run->profile)
        pm_profile_host(call->run, &segment->host.origin, pm_clock_ns() - start);

    for (size_t i = 0; i < segment->host.output_count; i++)
        PM_TRY(pm_tensor_assign(pm_cell(call, segment->first_output + i), &outputs[i], err));
    return PUMICE_OK;
}

// The function's arena starts in the session's scratch memory, which then grows by whatever more it
// took. So a repeated run allocates nothing.
static pumice_status call_host(pm_call *call, const pm_segment *segment)
{
    pumice_session *session = call->run->session;
    const pumice_allocator *allocator = &session->device->allocator;
    pm_arena arena = pm_arena_make(allocator);
    arena.next = session->scratch;
    arena.left = session->scratch_bytes;
    pumice_status status = apply_host_function(&arena, call, segment);
    size_t needed = session->scratch_bytes + arena.total;
    pm_arena_release(&arena);
    PM_TRY(status);

    if (needed > session->scratch_bytes) {
        pm_release(allocator, session->scratch);
        session->scratch = pm_allocate(allocator, needed);
        session->scratch_bytes = session->scratch ? needed : 0;
        if (!session->scratch)
            return pm_out_of_memory(call->run->err);
    }
    return PUMICE_OK;
}

static pumice_status run_ending(pm_call *call, const pm_segment *segment)
{
    if (segment->ending == PM_END_RESULTS)
        return give_results(call, segment);
    if (segment->ending == PM_END_READ)
        return read_operand(call, segment);

    size_t count = segment->host.output_count;
    PM_TRY(segment->ending == PM_END_HOST ? call_host(call, segment)
                                          : pm_iterate(call, segment, &count));
    call->key = hash_shapes(call->key, call, segment->first_output, count);
    call->specialise = false;
    return PUMICE_OK;
}

/* ---- Segments ---- */

static bool is_time_to_ask(pm_run *run)
{
    if (!run->session->cancel_interval_ns)
        return true;
    uint64_t now = pm_clock_ns();
    bool due = run->unasked_since && now - run->unasked_since >= run->session->cancel_interval_ns;
    if (due || !run->unasked_since)
        run->unasked_since = now;
    return due;
}

static pumice_status check_cancelled(pm_run *run)
{
    const pumice_session *session = run->session;
    if (session->cancelled && is_time_to_ask(run) && session->cancelled(session->cancelled_user))
        return pm_fail(run->err, PUMICE_CANCELLED, "the run was cancelled");
    return PUMICE_OK;
}

pumice_status pm_run_segment(pm_call *call, pm_segment *segment)
{
    pumice_session *session = call->run->session;
    pumice_error *err = call->run->err;
    if (call->run->prepare && call->specialise && !session->reference)
        pm_plans_make_permanent(&session->plans, segment);
    if (++call->segments_run > session->plans.longest_path)
        session->plans.longest_path = call->segments_run;

    PM_TRY(pm_cells_grow(&call->level->cells, segment->cell_count, &session->arena, err));
    if (segment->ending == PM_END_RESULTS)
        PM_TRY(pm_cells_grow(call->results, segment->operand_count, &session->arena, err));
    for (size_t i = 0; i < segment->constants.count; i++) {
        const pm_constant_cell *constant = &segment->constants.items[i];
        PM_TRY(pm_tensor_assign(pm_cell(call, constant->cell), &constant->array, err));
    }
    for (size_t i = 0; i < segment->launches.count; i++) {
        PM_TRY(check_cancelled(call->run));
        PM_TRY(run_launch(call, segment->launches.items[i]));
    }
    if (segment->launches.count == 0)
        PM_TRY(check_cancelled(call->run));

    segment->running = true;
    pumice_status status = run_ending(call, segment);
    segment->running = false;
    return status;
}

static pumice_status number_call(const pm_call *call)
{
    pumice_session *session = call->run->session;
    pumice_error *err = call->run->err;
    uint32_t number = session->calls++;
    PM_TRY(pm_cells_grow(&call->level->cells, call->argument_count + 1, &session->arena, err));
    return pm_tensor_assign(pm_cell(call, call->argument_count),
                            &(pm_array){PUMICE_UINT32, {0}, &number}, err);
}

static pumice_status follow_trend(const pm_call *call)
{
    pumice_session *session = call->run->session;
    PM_TRY(pm_trend_follow(&session->trend, call->level->cells.items, call->argument_count,
                           &session->arena, call->run->err));
    if (!pm_table_get(&session->plans.segments, call->key))
        pm_plan_ahead(call);
    return PUMICE_OK;
}

pumice_status pm_execute(pm_call *call)
{
    pm_run *run = call->run;
    call->key = pm_root_key(call);
    PM_TRY(number_call(call));
    if (call->level == run->session->levels)
        PM_TRY(follow_trend(call));

    while (!call->finished) {
        pm_segment *segment = pm_plans_find(&run->session->plans, call->key);
        if (!segment || (run->prepare && call->specialise && !segment->specialised))
            return pm_trace(call);
        pumice_status status = pm_run_segment(call, segment);
        if (status != PUMICE_OK)
            return segment->node ? pm_fail_in_node(run->err, status, segment->node) : status;
    }
    return PUMICE_OK;
}
