#include "runtime/trace.h"

#include <string.h>

#include "base/element.h"
#include "base/platform.h"
#include "runtime/place.h"

enum {
    // Values of up to this many elements are likely to be shapes or conditions.
    FEW_ELEMENTS = 64,
    // A constant of up to this many is worked out while planning, and copied in each run.
    SMALL_CONSTANT = 4096,
};

typedef struct tracer {
    pm_walk walk; // first, for its callbacks
    pm_call *call;
    pm_segment_list *ahead; // if not NULL, it receives the segments, and none is run
    pm_arena *ahead_arena;
    pm_ledger ledger;
    size_t segments_begun, cell_count;
    pm_value call_number;
    uint64_t running_ns;

    pm_segment *segment; // NULL while retracing one that has run
    bool gives_results;
    PM_LIST(size_t) operands;
    pm_wanted_list wanted;
} tracer;

static pumice_status no_memory(tracer *t)
{
    return pm_out_of_memory(t->call->run->err);
}

/* ---- Between values and cells ---- */

static pm_value take_tensor(tracer *t)
{
    pm_builder *b = &t->walk.builder;
    size_t index = t->cell_count++;
    const pumice_tensor *cell = pm_cell(t->call, index);
    pm_value value = pm_new_input(b, cell->type, &cell->shape);
    if (!pm_failed(b) && pm_keep_status(b, pm_ledger_update(&t->ledger)))
        pm_ledger_hold(&t->ledger,
                       &(pm_wanted){.value = value, .cell = index, .on_host = !cell->on_device}, 1);
    return value;
}

// The operand that the next cells spell.
static pm_operand take_operand(tracer *t)
{
    const pumice_tensor *first = pm_cell(t->call, t->cell_count);
    if (first->type != PUMICE_UNDEFINED)
        return pm_tensor_operand(take_tensor(t));
    t->cell_count++;
    if (first->shape.rank == 0)
        return (pm_operand){0};

    size_t count = pm_operand_cells(first) - 1;
    pm_value *items = PM_BUILDER_NEW(&t->walk.builder, pm_value, count);
    for (size_t i = 0; i < count; i++) {
        pm_value item = take_tensor(t);
        if (items)
            items[i] = item;
    }
    return pm_sequence_operand(items, items ? count : 0);
}

static pumice_status add_operand_cell(tracer *t, size_t cell)
{
    return PM_PUSH(t->walk.builder.arena, &t->operands, cell) ? PUMICE_OK : no_memory(t);
}

// Computes a constant into the segment's arena, in its own type.
static pumice_status copy_constant(tracer *t, pm_value value, pm_array *array)
{
    pm_builder *b = &t->walk.builder;
    pm_array read = pm_read(b, value);
    PM_TRY(b->status);
    void *data = PM_NEW(&t->segment->arena, char, pm_type_bytes(value->type, pm_count(value)));
    if (!data)
        return no_memory(t);
    pm_convert(data, value->type, read.data, read.type, pm_count(value));
    *array = (pm_array){value->type, value->shape, data};
    return PUMICE_OK;
}

static pumice_status give_array(tracer *t, const pm_array *array)
{
    size_t cell = t->cell_count++;
    if (t->segment &&
        !PM_PUSH(&t->segment->arena, &t->segment->constants, (pm_constant_cell){cell, *array}))
        return no_memory(t);
    return add_operand_cell(t, cell);
}

static pumice_status want(tracer *t, pm_wanted wanted)
{
    pm_note *note = pm_note_of(&t->ledger, wanted.value);
    wanted.on_host |= pm_count(wanted.value) <= FEW_ELEMENTS;
    if (!note->held && !wanted.value->constant) {
        note->wanted = true;
        note->cell = wanted.cell;
    }
    return PM_PUSH(t->walk.builder.arena, &t->wanted, wanted) ? PUMICE_OK : no_memory(t);
}

// Makes the value the next operand of the segment's ending.
static pumice_status give_tensor(tracer *t, pm_value value, bool on_host)
{
    pm_count_storing(&t->walk.work, &t->walk.builder, value);
    PM_TRY(t->walk.builder.status);
    if (value->constant && pm_count(value) <= SMALL_CONSTANT) {
        pm_array array = {0};
        if (t->segment)
            PM_TRY(copy_constant(t, value, &array));
        return give_array(t, &array);
    }

    // A result is better copied by the device than through the host.
    const pm_note *note = pm_note_of(&t->ledger, value);
    bool copy_on_device = t->gives_results && pm_count(value) > 0 &&
                          (!note->held || pm_cell(t->call, note->cell)->on_device);
    if ((note->held || note->wanted) && !copy_on_device)
        return add_operand_cell(t, note->cell);

    size_t cell = t->cell_count++;
    PM_TRY(add_operand_cell(t, cell));
    return want(t, (pm_wanted){value, cell, t->gives_results ? t->operands.count : 0, on_host});
}

static pumice_status give_operand(tracer *t, pm_operand operand, bool on_host)
{
    if (operand.kind == PM_OPERAND_TENSOR)
        return give_tensor(t, operand.tensor, on_host);

    bool sequence = operand.kind == PM_OPERAND_SEQUENCE;
    PM_TRY(give_array(t, &(pm_array){.shape = {sequence, {(int64_t)operand.count}}}));
    for (size_t i = 0; i < operand.count; i++)
        PM_TRY(give_tensor(t, operand.items[i], on_host));
    return PUMICE_OK;
}

/* ---- Segments ---- */

static pumice_status begin_segment(tracer *t, pm_ending ending)
{
    t->operands.count = t->wanted.count = 0;
    t->gives_results = ending == PM_END_RESULTS;
    if (t->segments_begun++ >= t->call->segments_run) {
        t->segment = pm_segment_create(&t->call->run->session->device->allocator);
        if (!t->segment)
            return no_memory(t);
        t->segment->ending = ending;
        t->segment->node = t->walk.node;
        t->segment->specialised = t->call->specialise;
    }
    return pm_ledger_update(&t->ledger);
}

// Whether all that is wanted is a little arithmetic on what the host has already. This decides how
// cells are numbered, so it must follow from the key alone, and not from which device took a piece.
static pumice_status is_bookkeeping(tracer *t, bool *answer)
{
    pm_value_list needs;
    PM_TRY(pm_collect_needs(&t->ledger, t->wanted.items, t->wanted.count, &needs));
    *answer = true;
    for (size_t i = 0; i < needs.count; i++) {
        pm_value value = needs.items[i];
        const pm_note *note = pm_note_of(&t->ledger, value);
        *answer &= note->held ? note->on_host || !t->call->run->session->gpu
                              : value->constant || pm_count(value) <= FEW_ELEMENTS;
    }
    return PUMICE_OK;
}

// Adds what later nodes will read, so that no later segment has to compute it again.
static pumice_status want_live_values(tracer *t)
{
    for (size_t i = 0; i < t->walk.bindings.count; i++) {
        const pm_binding *binding = &t->walk.bindings.items[i];
        if (binding->frame->position >= binding->until)
            continue;
        bool single = binding->operand.kind == PM_OPERAND_TENSOR;
        const pm_value *values = single ? &binding->operand.tensor : binding->operand.items;
        for (size_t k = 0; k < (single ? 1 : binding->operand.count); k++) {
            pm_value value = pm_under_views(&t->ledger, values[k]);
            const pm_note *note = pm_note_of(&t->ledger, value);
            if (!value->constant && !note->held && !note->wanted)
                PM_TRY(want(t, (pm_wanted){.value = value, .cell = t->cell_count++}));
        }
    }
    t->walk.bindings.count = 0;
    return PUMICE_OK;
}

static pumice_status compute_wanted(tracer *t, size_t *cells_used)
{
    bool bookkeeping = false;
    if (!t->gives_results)
        PM_TRY(is_bookkeeping(t, &bookkeeping));
    if (!t->gives_results && !bookkeeping)
        PM_TRY(want_live_values(t));

    if (t->segment) {
        pm_placement placement = {
            .run = t->call->run,
            .ledger = &t->ledger,
            .segment = t->segment,
            .specialise = t->call->specialise,
            .bookkeeping = bookkeeping,
            .ahead = t->ahead != NULL,
            .cell_count = t->cell_count,
        };
        PM_TRY(pm_place_values(&placement, &t->wanted));
        *cells_used = placement.cell_count;
    }
    pm_ledger_hold(&t->ledger, t->wanted.items, t->wanted.count);
    return PUMICE_OK;
}

// In place of running the segment.
static pumice_status foresee(tracer *t)
{
    pm_segment *segment = t->segment;
    segment->key = t->call->key;
    if (!PM_PUSH(t->ahead_arena, t->ahead, segment))
        return no_memory(t);
    t->segment = NULL;
    if (segment->ending == PM_END_RESULTS)
        return PUMICE_OK;

    bool reads_argument =
        segment->ending == PM_END_READ && segment->operands[0] < t->call->argument_count;
    if (!reads_argument || !pm_cell(t->call, segment->operands[0])->port.host)
        return pm_fail(t->call->run->err, PUMICE_UNSUPPORTED, "the plan depends on data");
    pm_key_by_elements(t->call, pm_cell(t->call, segment->operands[0]));
    return PUMICE_OK;
}

// Plans the programs that the operands need, and runs the segment unless it has run.
static pumice_status end_segment(tracer *t)
{
    size_t cells_used = 0;
    if (t->wanted.count)
        PM_TRY(compute_wanted(t, &cells_used));
    pm_segment *segment = t->segment;
    if (!segment)
        return PUMICE_OK;

    segment->first_output = t->cell_count;
    segment->cell_count =
        t->cell_count + segment->host.output_count + segment->loop.routine.body.stack_count;
    if (segment->cell_count < cells_used)
        segment->cell_count = cells_used;
    segment->operand_count = t->operands.count;
    segment->operands =
        pm_arena_copy(&segment->arena, t->operands.items, t->operands.count * sizeof(size_t));
    if (!segment->operands)
        return no_memory(t);
    if (t->ahead)
        return foresee(t);
    pumice_session *session = t->call->run->session;
    bool keep = !session->reference; // whose launches point into the builder's arena
    if (keep && !pm_plans_add(&session->plans, t->call->key, segment))
        return no_memory(t);
    t->segment = NULL;

    uint64_t start = pm_clock_ns();
    pumice_status status = pm_run_segment(t->call, segment);
    t->running_ns += pm_clock_ns() - start;
    if (!keep)
        pm_segment_free(segment);
    return status;
}

/* ---- What ends a segment ---- */

static pumice_status read_value(pm_builder *b, pm_value value, pm_array *result)
{
    tracer *t = b->hooks.user;
    PM_TRY(begin_segment(t, PM_END_READ));
    PM_TRY(give_tensor(t, value, true));
    PM_TRY(end_segment(t));

    const pumice_tensor *cell = pm_cell(t->call, t->operands.items[0]);
    *result = pm_tensor_array(cell);
    result->data = pm_arena_copy(b->arena, result->data, cell->bytes);
    return result->data ? PUMICE_OK : no_memory(t);
}

static pumice_status call_host(pm_builder *b, const pm_host_call *call, pm_value *outputs)
{
    tracer *t = b->hooks.user;
    PM_TRY(begin_segment(t, PM_END_HOST));
    for (size_t i = 0; i < call->input_count; i++)
        PM_TRY(give_tensor(t, call->inputs[i], true));
    if (t->segment) {
        t->segment->host.function = call->function;
        t->segment->host.output_count = call->output_count;
        t->segment->host.origin = b->graph.origins.items[b->origin];
        t->segment->host.parameters =
            pm_arena_copy(&t->segment->arena, call->parameters, call->parameter_bytes);
        if (!t->segment->host.parameters)
            return no_memory(t);
    }
    PM_TRY(end_segment(t));

    for (size_t i = 0; i < call->output_count; i++)
        outputs[i] = take_tensor(t);
    return b->status;
}

// An invariant stays a constant in the body if it can; otherwise it is an argument.
static pumice_status give_invariant(tracer *t, pm_operand operand, pm_array *constant)
{
    pm_value value = operand.tensor;
    if (operand.kind != PM_OPERAND_TENSOR || !value->constant)
        return give_operand(t, operand, false);
    if (pm_count(value) <= SMALL_CONSTANT)
        return t->segment ? copy_constant(t, value, constant) : PUMICE_OK;
    if (value->kind != PM_CONSTANT || !value->lasting)
        return give_operand(t, operand, false);
    *constant = (pm_array){value->type, value->shape, value->data};
    return PUMICE_OK;
}

static pumice_status describe_loop(tracer *t, const pm_iteration *iteration,
                                   const pm_array *constants)
{
    pm_segment *segment = t->segment;
    pm_routine *routine = &segment->loop.routine;
    const pm_scope *scope = &iteration->body.scope;
    segment->loop.first = iteration->first;
    segment->loop.end = iteration->end;
    routine->key = pm_hash(t->call->key, "body", strlen("body"));
    routine->body = iteration->body;
    routine->body.scope.attributes = pm_arena_copy(&segment->arena, scope->attributes,
                                                   scope->attribute_count * sizeof(pm_attribute));
    routine->constants = pm_arena_copy(&segment->arena, constants,
                                       pm_invariant_count(&routine->body) * sizeof *constants);
    return routine->body.scope.attributes && routine->constants ? PUMICE_OK : no_memory(t);
}

static pumice_status run_loop(tracer *t, const pm_iteration *iteration)
{
    pm_builder *b = &t->walk.builder;
    const pm_loop_body *body = &iteration->body;
    pm_array *constants = PM_BUILDER_NEW(b, pm_array, pm_invariant_count(body));
    if (!constants)
        return b->status;

    PM_TRY(begin_segment(t, PM_END_LOOP));
    PM_TRY(give_tensor(t, iteration->condition, true));
    for (size_t i = 0; i < body->carried_count; i++)
        PM_TRY(give_operand(t, iteration->carried[i], false));
    for (size_t i = 0; i < pm_invariant_count(body); i++)
        PM_TRY(give_invariant(t, iteration->invariants[i], &constants[i]));
    PM_TRY(b->status);
    if (t->segment)
        PM_TRY(describe_loop(t, iteration, constants));
    PM_TRY(end_segment(t));

    for (size_t i = 0; i < body->stack_count; i++)
        iteration->stacks[i] = take_operand(t);
    for (size_t i = 0; i < body->carried_count; i++)
        iteration->carried[i] = take_operand(t);
    return b->status;
}

static void iterate(pm_walk *walk, const pm_iteration *iteration)
{
    if (!pm_failed(&walk->builder))
        pm_keep_status(&walk->builder, run_loop((tracer *)walk, iteration));
}

/* ---- Routines ---- */

static pm_value call_number(pm_builder *b)
{
    return ((tracer *)b->hooks.user)->call_number;
}

static pumice_status trace_main(tracer *t)
{
    pm_builder *b = &t->walk.builder;
    const pm_routine *routine = t->call->routine;
    const pm_model_graph *graph = routine->body.graph;
    pm_operand *inputs = PM_BUILDER_NEW(b, pm_operand, graph->input_count);
    pm_operand *outputs = PM_BUILDER_NEW(b, pm_operand, routine->output_count);
    if (!inputs || !outputs)
        return b->status;
    for (size_t i = 0; i < graph->input_count; i++)
        inputs[i] = take_operand(t);
    t->call_number = take_tensor(t);

    pm_graph_call call = {.graph = graph,
                          .inputs = inputs,
                          .input_count = graph->input_count,
                          .output_ids = routine->output_ids,
                          .output_count = routine->output_count};
    pm_walk_graph(&t->walk, &call, outputs);
    PM_TRY(b->status);

    PM_TRY(begin_segment(t, PM_END_RESULTS));
    for (size_t i = 0; i < routine->output_count; i++) {
        if (routine->tensors_only && outputs[i].kind != PM_OPERAND_TENSOR)
            return pm_fail(b->err, PUMICE_UNSUPPORTED,
                           "output \"%s\" is %s, and only tensors can be returned",
                           graph->value_names[routine->output_ids[i]],
                           outputs[i].kind == PM_OPERAND_ABSENT ? "empty" : "a sequence");
        PM_TRY(give_operand(t, outputs[i], true));
    }
    return end_segment(t);
}

static pm_operand take_invariant(tracer *t, const pm_array *constant)
{
    pm_builder *b = &t->walk.builder;
    if (constant->type == PUMICE_UNDEFINED)
        return take_operand(t);
    if (pm_shape_count(&constant->shape) > SMALL_CONSTANT)
        return pm_tensor_operand(pm_weights(b, constant));
    return pm_tensor_operand(pm_constant(b, constant->type, &constant->shape, constant->data));
}

static pumice_status trace_iteration(tracer *t)
{
    pm_builder *b = &t->walk.builder;
    const pm_routine *routine = t->call->routine;
    const pm_loop_body *body = &routine->body;
    pm_operand *carried = PM_BUILDER_NEW(b, pm_operand, body->carried_count);
    pm_operand *invariants = PM_BUILDER_NEW(b, pm_operand, pm_invariant_count(body));
    pm_operand *results = PM_BUILDER_NEW(b, pm_operand, pm_iteration_result_count(body));
    if (!carried || !invariants || !results)
        return b->status;

    pm_value number = take_tensor(t);
    for (size_t i = 0; i < body->carried_count; i++)
        carried[i] = take_operand(t);
    for (size_t i = 0; i < pm_invariant_count(body); i++)
        invariants[i] = take_invariant(t, &routine->constants[i]);
    t->call_number = take_tensor(t);
    pm_lower_iteration(&t->walk, body, number, carried, invariants, results);
    PM_TRY(b->status);

    PM_TRY(begin_segment(t, PM_END_RESULTS));
    for (size_t i = 0; i < pm_iteration_result_count(body); i++)
        PM_TRY(give_operand(t, results[i], i > body->carried_count));
    return end_segment(t);
}

static pumice_status trace(tracer *t)
{
    pumice_session *session = t->call->run->session;
    pm_arena arena = pm_arena_make(&session->device->allocator);
    t->walk = (pm_walk){.builder = pm_builder_make(&arena, t->call->run->err),
                        .inventory = &session->inventory,
                        .iterate = iterate,
                        .work.limit = session->inventory.max_operations};
    t->ledger.builder = &t->walk.builder;
    t->walk.builder.max_tensor_bytes = session->inventory.max_tensor_bytes;
    t->walk.builder.hooks = (pm_builder_hooks){t, read_value, call_host, call_number};
    pumice_status status = t->call->routine->output_ids ? trace_main(t) : trace_iteration(t);
    pm_segment_free(t->segment);
    pm_arena_release(&arena);
    return status;
}

pumice_status pm_trace(pm_call *call)
{
    pumice_device *device = call->run->session->device;
    uint64_t start = pm_clock_ns();
    tracer t = {.call = call};
    pumice_status status = trace(&t);

    device->plans_made++;
    device->planning_nanoseconds += pm_clock_ns() - start - t.running_ns;
    return status;
}

pumice_status pm_trace_ahead(pm_call *call, pm_arena *arena, pm_segment_list *segments)
{
    return trace(&(tracer){.call = call, .ahead = segments, .ahead_arena = arena});
}
