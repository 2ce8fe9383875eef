// Fusion: one sweep from the outputs to the inputs. When it reaches a value, every kernel that
// needs it has asked for it at some place. The value is then either computed inside those kernels,
// or stored by a kernel of its own.
#include <string.h>

#include "base/error.h"
#include "ir/evaluate.h"
#include "passes/coordinates.h"
#include "passes/expand.h"

enum {
    // Leaves room for the steps that views and linking add.
    STEP_BUDGET = PM_MAX_STEPS - 16,
    // Views and reshapes in a row. Without a limit, each reader of a long chain would follow it
    // all.
    MOST_MOVES = 32,
    // A tree of this many maps over inputs and constants costs less to recompute than a dispatch.
    CHEAP_TREE = 8,
    // Reuse from which copying an input pays: to make its depth contiguous, or to halve its bytes.
    REUSE_TO_REORDER = 4,
    REUSE_TO_NARROW = 64,
    FEWEST_TO_REORDER = 8,
};

static bool same_place(const pm_place *a, const pm_place *b, int rank)
{
    size_t bytes = (size_t)(a->flat ? 1 : rank) * sizeof(pm_linear);
    return a->flat == b->flat && a->guard == b->guard && !a->index_count && !b->index_count &&
           (a->at == b->at || memcmp(a->at, b->at, bytes) == 0);
}

// Drops each request that repeats another of its draft.
static void merge_requests(pm_facts *facts, pm_value value)
{
    for (pm_request **link = &facts->requests; *link;) {
        pm_request *request = *link;
        pm_draft *draft = request->draft;
        const pm_request *twin = draft->visiting == value ? draft->asked : NULL;
        request->sibling = twin;
        while (twin && !same_place(&twin->place, &request->place, value->shape.rank))
            twin = twin->sibling;
        if (twin) {
            draft->steps.items[request->step].same_as = twin->step;
            draft->open -= !facts->weightless;
            *link = request->next;
        } else {
            draft->visiting = value;
            draft->asked = request;
            link = &request->next;
        }
    }
}

static bool moves_with_inner_loops(pm_value value, const pm_request *request)
{
    return pm_place_loops(&request->place, value->shape.rank) &
           pm_role_loops(&request->draft->kernel, PM_LOOP_INNER);
}

// How many times the draft would compute each element.
static double repeats(const pm_work *work, pm_value value, const pm_request *request)
{
    const pm_kernel *kernel = &request->draft->kernel;
    uint32_t loops =
        moves_with_inner_loops(value, request) ? UINT32_MAX : ~pm_role_loops(kernel, PM_LOOP_INNER);
    return pm_iterations(kernel, loops) / (double)work->facts[value->id].count;
}

static bool is_operand(pm_value value, const pm_request *request)
{
    return request->draft->kernel.kind == PM_KERNEL_CONTRACT &&
           moves_with_inner_loops(value, request);
}

static bool has_room(const pm_work *work, pm_value value, const pm_request *request)
{
    const pm_draft *draft = request->draft;
    int loads = draft->open - !work->facts[value->id].weightless;
    for (int s = 0; s < value->source_count; s++)
        loads += !work->facts[value->sources[s]->id].weightless;
    if (request->place.flat || request->place.index_count)
        return false;
    if (value->kind == PM_VIEW && (!pm_can_follow_view(draft, value, &request->place) ||
                                   (draft->steps.count >= STEP_BUDGET && pm_view_is_padded(value))))
        return false;
    if (pm_is_move(value))
        return request->moves < MOST_MOVES;
    if (value->kind == PM_INDEX)
        return true;
    return draft->steps.count < STEP_BUDGET &&
           (loads < work->target->max_buffers || loads <= draft->open);
}

// One product or sum of a value that is stored anyway and a broadcast one: the gate of a
// squeeze-and-excite block, or the scale of a query. In an operand's load, it saves a pass over
// memory.
static bool only_rescales(const pm_work *work, pm_value map)
{
    if (map->kind != PM_MAP || (map->op != PM_OP_MUL && map->op != PM_OP_ADD))
        return false;
    int shared = 0, broadcast = 0;
    for (int s = 0; s < 2; s++) {
        pm_value source = map->sources[s];
        bool stored = work->facts[source->id].uses > 1;
        while (pm_is_move(source)) {
            source = source->sources[0];
            stored |= work->facts[source->id].uses > 1;
        }
        if (work->facts[source->id].count < work->facts[map->id].count)
            broadcast++;
        else
            shared += stored && source->kind != PM_INPUT;
    }
    return shared == 1 && broadcast == 1;
}

static bool should_fuse_map(const pm_work *work, pm_value map, const pm_request *request)
{
    const pm_facts *facts = &work->facts[map->id];
    bool alone = !facts->requests->next;
    double times = repeats(work, map, request);
    if (work->target->cheap_epilogues && facts->after_product && map->kind == PM_MAP &&
        request->draft->kernel.kind != PM_KERNEL_MAP && !facts->decodes)
        return false;
    if ((alone && times <= 1) || (facts->decodes && work->target->stages_operands))
        return true;
    if (is_operand(map, request))
        return alone && !request->place.guard && only_rescales(work, map);
    // The path from a normalisation's result back to its statistics.
    if (alone && facts->row_reduce && request->draft->kernel.kind == PM_KERNEL_MAP &&
        times == (double)pm_reduced_count(facts->row_reduce))
        return true;
    // Stored, it would run in the first stage, which delays only the kernels of that stage.
    return facts->tree_size <= CHEAP_TREE &&
           (alone || work->facts[request->draft->stored->id].depth == 0);
}

static int count_bits(uint32_t bits)
{
    int count = 0;
    for (; bits; bits &= bits - 1)
        count++;
    return count;
}

static bool can_anchor(const pm_work *work, pm_value value, const pm_request *request)
{
    const pm_kernel *kernel = &request->draft->kernel;
    if (request->row)
        return true;
    return kernel->kind == PM_KERNEL_MAP && !request->place.guard &&
           repeats(work, value, request) <= 1 &&
           kernel->loop_count + count_bits(value->axes) <= PM_MAX_LOOPS;
}

static bool should_fuse(const pm_work *work, pm_value value, const pm_request *request)
{
    if (!has_room(work, value, request))
        return false;
    switch (value->kind) {
    case PM_VIEW:
    case PM_RESHAPE:
        return true;
    case PM_MAP:
    case PM_GATHER:
        return should_fuse_map(work, value, request);
    case PM_REDUCE:
    case PM_CONTRACT:
        return !work->facts[value->id].requests->next && can_anchor(work, value, request);
    default:
        return false;
    }
}

static bool try_join_row(pm_work *work, pm_value value)
{
    pm_request *request = work->facts[value->id].requests;
    if (value->kind != PM_REDUCE || !request || request->next || request->place.guard ||
        request->draft->kernel.kind > PM_KERNEL_ROWS || !has_room(work, value, request) ||
        moves_with_inner_loops(value, request))
        return true;
    return pm_join_row(work, value, request);
}

static bool add_temporary(pm_work *work, pm_value value)
{
    work->facts[value->id].buffer = (int)work->buffers.count;
    pm_buffer buffer = {.kind = PM_BUFFER_TEMPORARY, .type = value->type, .value = value};
    return PM_PUSH(work->scratch, &work->buffers, buffer);
}

static void load(pm_work *work, pm_value value, const pm_request *request, int buffer)
{
    pm_draft *draft = request->draft;
    bool window =
        moves_with_inner_loops(value, request) && !value->constant &&
        pm_iterations(&draft->kernel, pm_place_loops(&request->place, value->shape.rank)) >
            (double)work->facts[value->id].count;
    draft->windowed |= window && draft->kernel.kind <= PM_KERNEL_CONTRACT;
    pm_expand_load(work, value, request);
    draft->steps.items[request->step].buffer = buffer;
}

static bool expand(pm_work *work, pm_value value, const pm_request *request)
{
    request->draft->open -= !work->facts[value->id].weightless;
    return pm_expand(work, value, request);
}

static bool visit_computed(pm_work *work, pm_value value)
{
    pm_facts *facts = &work->facts[value->id];
    bool stored = facts->buffer >= 0;
    if (!stored && !try_join_row(work, value))
        return false;
    for (const pm_request *request = facts->requests; request; request = request->next)
        stored = stored || !should_fuse(work, value, request);
    if (stored && facts->buffer < 0 && !add_temporary(work, value))
        return false;
    // Room is checked again, since one draft may hold several of the requests.
    for (const pm_request *request = facts->requests; request; request = request->next) {
        if (!stored && has_room(work, value, request)) {
            if (!expand(work, value, request))
                return false;
            continue;
        }
        if (facts->buffer < 0 && !add_temporary(work, value))
            return false;
        load(work, value, request, facts->buffer);
    }
    return facts->buffer < 0 || pm_expand_stored(work, value);
}

static pumice_status visit_constant(pm_work *work, pm_value value)
{
    const pm_facts *facts = &work->facts[value->id];
    pm_array scalar = {value->type, value->shape, value->data};
    if (facts->count == 1 && value->kind != PM_CONSTANT)
        PM_TRY(pm_evaluate(work->scratch, &value, 1, NULL, NULL, 0, &scalar, work->err));
    for (const pm_request *request = facts->requests; request; request = request->next) {
        if (facts->count == 1 && !request->draft->kernel.procedure) {
            pm_step *step = &request->draft->steps.items[request->step].step;
            step->kind = PM_STEP_LITERAL;
            step->literal = pm_element_load(scalar.type, scalar.data, 0);
        } else if (!pm_stays_unfolded(work, value) || !has_room(work, value, request)) {
            load(work, value, request, -1);
        } else if (!expand(work, value, request)) {
            return pm_out_of_memory(work->err);
        }
    }
    return PUMICE_OK;
}

// An input has the model's layout and type, which may not suit a product that reads it often.
static bool wants_conversion(const pm_work *work, pm_value input, const pm_request *request)
{
    if (!is_operand(input, request) || request->place.flat || request->place.index_count)
        return false;
    double times = repeats(work, input, request);
    if (work->target->narrow_floats && input->type == PUMICE_FLOAT32 && times >= REUSE_TO_NARROW)
        return true;
    if (work->facts[input->id].count == 1) // only its padding moves, and it may have no axis
        return false;
    const pm_kernel *kernel = &request->draft->kernel;
    int depth = pm_last_loop(kernel, PM_LOOP_INNER), last = pm_last_axis(&input->shape);
    // Padding is staged anyway, and a few channels are too short a run to be worth a pass.
    if (work->target->stages_operands && request->place.guard &&
        kernel->loops[depth].size < FEWEST_TO_REORDER)
        return false;
    // A plain matrix can be read either way round, but a window cannot.
    uint32_t moving = pm_linear_loops(&request->place.at[last]);
    return times >= REUSE_TO_REORDER && moving & pm_role_loops(kernel, PM_LOOP_INNER) &&
           !(moving >> depth & 1);
}

static bool visit_input(pm_work *work, pm_value input)
{
    pm_facts *facts = &work->facts[input->id];
    for (const pm_request *request = facts->requests; request; request = request->next) {
        bool converted = wants_conversion(work, input, request);
        if (converted && facts->buffer < 0 && !add_temporary(work, input))
            return false;
        load(work, input, request, converted ? facts->buffer : facts->port);
    }
    if (facts->buffer < 0)
        return true;
    pm_request root;
    if (!pm_start_draft(work, input, facts->buffer, &root))
        return false;
    load(work, input, &root, facts->port);
    return true;
}

static void spread_exactness(pm_work *work, pm_value value)
{
    bool to_integer = value->kind == PM_MAP && value->op == PM_OP_CAST &&
                      !pm_type_is_float(value->type) && pumice_type_bits(value->type) >= 32;
    bool passes_on = work->facts[value->id].exact && value->kind != PM_CONTRACT;
    for (int s = 0; s < value->source_count; s++)
        work->facts[value->sources[s]->id].exact |= to_integer || passes_on;
}

static pumice_status visit(pm_work *work, pm_value value)
{
    pm_facts *facts = &work->facts[value->id];
    if (!facts->requests && facts->buffer < 0)
        return PUMICE_OK;
    spread_exactness(work, value);
    merge_requests(facts, value);
    if (value->constant)
        return visit_constant(work, value);
    if (value->kind == PM_INPUT && facts->port < 0)
        return pm_fail(work->err, PUMICE_INVALID_ARGUMENT,
                       "an output needs an input that is not given");
    bool done = value->kind == PM_INPUT ? visit_input(work, value) : visit_computed(work, value);
    return done ? PUMICE_OK : pm_out_of_memory(work->err);
}

pumice_status pm_fuse(pm_work *work, const pm_value *outputs, size_t output_count,
                      int first_output_buffer)
{
    for (size_t o = 0; o < output_count; o++) {
        pm_value value = outputs[o];
        pm_facts *facts = &work->facts[value->id];
        int buffer = first_output_buffer + (int)o;
        pm_request root;
        if (facts->count == 0)
            continue;
        if (!value->constant && value->kind != PM_INPUT && facts->buffer < 0)
            facts->buffer = buffer;
        else if (!pm_start_draft(work, value, buffer, &root) || !pm_forward(work, value, &root))
            return pm_out_of_memory(work->err);
    }
    for (size_t i = work->values.count; i-- > 0;)
        PM_TRY(visit(work, work->values.items[i]));
    return PUMICE_OK;
}
