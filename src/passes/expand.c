#include "passes/expand.h"

#include <string.h>

#include "ir/parallel.h"
#include "ir/procedure.h"
#include "passes/coordinates.h"

static pm_draft_step *step_of(const pm_request *request)
{
    return &request->draft->steps.items[request->step];
}

// The new blank step's number, or -1.
static int add_step(pm_work *work, pm_draft *draft, pumice_type type)
{
    pm_draft_step blank = {.step.type = type, .same_as = -1};
    return PM_PUSH(work->scratch, &draft->steps, blank) ? (int)draft->steps.count - 1 : -1;
}

bool pm_forward(pm_work *work, pm_value value, const pm_request *request)
{
    pm_facts *facts = &work->facts[value->id];
    pm_request *copy = pm_arena_copy(work->scratch, request, sizeof *request);
    if (!copy)
        return false;
    copy->next = facts->requests;
    copy->row = NULL;
    facts->requests = copy;
    request->draft->open += !facts->weightless;
    return true;
}

// The step that will hold `value` at `place`, or -1.
static int ask(pm_work *work, pm_draft *draft, pm_value value, pm_place place)
{
    pm_request request = {
        .draft = draft, .step = add_step(work, draft, value->type), .place = place};
    return request.step >= 0 && pm_forward(work, value, &request) ? request.step : -1;
}

static bool note_origin(pm_work *work, pm_draft *draft, pm_value value)
{
    return value->origin < 0 || value->constant ||
           PM_PUSH(work->scratch, &draft->origins, value->origin);
}

// The inner loops are those of the axes in `inner`.
static pm_draft *new_draft(pm_work *work, pm_value stored, int buffer, const pm_shape *domain,
                           uint32_t inner, pm_place *place)
{
    pm_draft *draft = PM_NEW(work->scratch, pm_draft, 1);
    if (!draft || !PM_PUSH(work->scratch, &work->drafts, draft))
        return NULL;
    *place = (pm_place){.at = pm_new_linears(work->scratch, draft, domain->rank)};
    if (!place->at)
        return NULL;
    for (int d = 0; d < domain->rank; d++)
        pm_add_loop(draft, domain->dims[d], inner >> d & 1 ? PM_LOOP_INNER : PM_LOOP_OUTER,
                    &place->at[d]);
    draft->kernel.store.buffer = buffer;
    draft->kernel.combine = PM_OP_REPLACE;
    draft->stored = stored;
    draft->store = *place;
    return draft;
}

pm_draft *pm_start_draft(pm_work *work, pm_value value, int buffer, pm_request *root)
{
    *root = (pm_request){0};
    root->draft = new_draft(work, value, buffer, &value->shape, 0, &root->place);
    return root->draft && add_step(work, root->draft, value->type) == 0 ? root->draft : NULL;
}

void pm_expand_load(pm_work *work, pm_value value, const pm_request *request)
{
    pm_draft_step *load = step_of(request);
    load->step.kind = PM_STEP_LOAD;
    load->step.arg_count = request->place.index_count;
    memcpy(load->step.args, request->place.index, sizeof load->step.args);
    load->value = value;
    load->place = request->place;
    work->facts[value->id].row_major |= request->place.flat;
}

static bool apply(pm_work *work, const pm_request *request, pm_step_kind kind, pm_op op,
                  const pm_value *sources, int count, pm_place place)
{
    int args[3] = {0};
    for (int s = 0; s < count; s++) {
        args[s] = ask(work, request->draft, sources[s], place);
        if (args[s] < 0)
            return false;
    }
    pm_step *step = &step_of(request)->step;
    step->kind = kind;
    step->op = op;
    step->arg_count = count;
    memcpy(step->args, args, sizeof args);
    return true;
}

// A fill does not commute with maps, so it is selected here, around whatever the source becomes.
static bool expand_view(pm_work *work, pm_value view, const pm_request *request)
{
    pm_draft *draft = request->draft;
    pm_request inner = *request;
    inner.moves++;
    if (!pm_through_view(work->scratch, draft, view, &inner.place))
        return false;
    if (inner.place.guard == request->place.guard)
        return pm_forward(work, view->sources[0], &inner);

    int inside = add_step(work, draft, PUMICE_BOOL);
    int source = ask(work, draft, view->sources[0], inner.place);
    int fill = add_step(work, draft, view->type);
    if (inside < 0 || source < 0 || fill < 0)
        return false;
    pm_draft_step *steps = draft->steps.items;
    steps[inside].step.kind = PM_STEP_INSIDE;
    steps[inside].place.guard = inner.place.guard;
    steps[inside].enclosed = request->place.guard;
    steps[fill].step.kind = PM_STEP_LITERAL;
    steps[fill].step.literal = view->view->fill;
    steps[request->step].is_padding = true;
    steps[request->step].step = (pm_step){.kind = PM_STEP_MAP,
                                          .type = view->type,
                                          .op = PM_OP_SELECT,
                                          .arg_count = 3,
                                          .args = {inside, source, fill}};
    return true;
}

static pm_linear *copy_linears(pm_work *work, pm_draft *draft, const pm_linear *from, int count)
{
    pm_linear *copy = pm_new_linears(work->scratch, draft, count);
    return copy ? memcpy(copy, from, (size_t)count * sizeof *from) : NULL;
}

bool pm_join_row(pm_work *work, pm_value reduce, pm_request *request)
{
    pm_draft *draft = request->draft;
    pm_kernel *kernel = &draft->kernel;
    const pm_shape *source = &reduce->sources[0]->shape;
    uint32_t idle =
        ((1U << kernel->loop_count) - 1) & ~pm_place_loops(&request->place, source->rank);
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    if ((inner && idle != inner) || pm_iterations(kernel, idle) != (double)pm_reduced_count(reduce))
        return true;

    pm_linear *at = copy_linears(work, draft, request->place.at, source->rank);
    if (!at)
        return false;
    int first = 0;
    while (!(reduce->axes >> first & 1) || source->dims[first] == 1)
        first++;
    int64_t stride = 1;
    for (int l = kernel->loop_count - 1; l >= 0; l--) {
        if (idle >> l & 1) {
            at[first].stride[l] = stride;
            stride *= kernel->loops[l].size;
        }
    }
    if (!pm_unravel(draft, source, reduce->axes, first, at))
        return true;
    uint32_t moving = pm_place_loops(&request->place, source->rank); // loops may have been split
    for (int l = 0; l < kernel->loop_count; l++)
        if (!(moving >> l & 1))
            kernel->loops[l].role = PM_LOOP_INNER;
    request->row = at;
    return true;
}

static bool expand_reduction(pm_work *work, pm_value value, const pm_request *request)
{
    pm_draft *draft = request->draft;
    const pm_shape *source = &value->sources[0]->shape;
    pm_place place = {.at = request->row};
    if (!place.at) {
        place.at = copy_linears(work, draft, request->place.at, source->rank);
        if (!place.at)
            return false;
        for (int d = 0; d < source->rank; d++)
            if (value->axes >> d & 1)
                pm_add_loop(draft, source->dims[d], PM_LOOP_INNER, &place.at[d]);
    }
    draft->keep_fp32 |= value->keep_fp32;
    if (value->kind == PM_REDUCE) {
        draft->kernel.kind = PM_KERNEL_ROWS;
        return apply(work, request, PM_STEP_REDUCE, value->op, value->sources, 1, place);
    }
    bool swap = value->sources[0]->constant;
    pm_value operands[] = {value->sources[swap], value->sources[!swap]};
    draft->kernel.kind = PM_KERNEL_CONTRACT;
    return apply(work, request, PM_STEP_CONTRACT, PM_OP_ADD, operands, 2, place);
}

// The place in a gather's data or a scatter's result that `place` picks through `indices`.
static bool index_place(pm_work *work, pm_draft *draft, pm_value value, const pm_value *indices,
                        pm_place place, pm_place *picked)
{
    int rank = value->sources[0]->shape.rank;
    *picked = (pm_place){.at = pm_new_linears(work->scratch, draft, rank), .guard = place.guard};
    for (int d = 0; picked->at && d < rank; d++) {
        int from = value->indexing->from[d];
        if (from >= 0) {
            picked->at[d] = place.at[from];
            continue;
        }
        int k = picked->index_count++;
        picked->index_axis[k] = d;
        picked->index[k] = ask(work, draft, indices[PM_BY_INDEX(from)], place);
        if (picked->index[k] < 0)
            return false;
    }
    return picked->at != NULL;
}

bool pm_expand(pm_work *work, pm_value value, const pm_request *request)
{
    pm_draft *draft = request->draft;
    pm_request inner = *request;
    if (!note_origin(work, draft, value))
        return false;
    switch (value->kind) {
    case PM_INDEX:
        step_of(request)->step.kind = PM_STEP_INDEX;
        step_of(request)->place.at = &request->place.at[value->axis];
        return true;
    case PM_RESHAPE:
        inner.moves++;
        return pm_through_reshape(work->scratch, draft, value, &inner.place) &&
               pm_forward(work, value->sources[0], &inner);
    case PM_VIEW:
        return expand_view(work, value, request);
    case PM_GATHER:
        return index_place(work, draft, value, value->sources + 1, request->place, &inner.place) &&
               pm_forward(work, value->sources[0], &inner);
    case PM_REDUCE:
    case PM_CONTRACT:
        return expand_reduction(work, value, request);
    default:
        return apply(work, request, PM_STEP_MAP, value->op, value->sources, value->source_count,
                     request->place);
    }
}

// A draft that stores all of `part` in `whole`, from `offset` along its axis. If nothing else needs
// `part`, its producer is fused here and no copy is made.
static bool store_part(pm_work *work, pm_value whole, pm_value part, int axis, int64_t offset)
{
    pm_request root;
    pm_draft *draft = pm_start_draft(work, part, work->facts[whole->id].buffer, &root);
    if (!draft)
        return false;
    draft->stored = whole;
    draft->store.at = copy_linears(work, draft, root.place.at, whole->shape.rank);
    if (draft->store.at && offset)
        draft->store.at[axis].offset = offset;
    return draft->store.at && note_origin(work, draft, whole) && pm_forward(work, part, &root);
}

static bool store_concat(pm_work *work, pm_value concat)
{
    int64_t offset = 0;
    for (int s = 0; s < concat->source_count; s++) {
        if (!store_part(work, concat, concat->sources[s], concat->axis, offset))
            return false;
        offset += concat->sources[s]->shape.dims[concat->axis];
    }
    return true;
}

static bool store_scatter(pm_work *work, pm_value scatter)
{
    pm_value updates = scatter->sources[1];
    bool atomic = pm_scatters_atomically(work->target, scatter);
    uint32_t colliding = atomic ? 0 : pm_colliding_axes(scatter);
    pm_place place;
    pm_draft *draft = new_draft(work, scatter, work->facts[scatter->id].buffer, &updates->shape,
                                colliding, &place);
    if (!draft)
        return false;
    draft->kernel.kind = PM_KERNEL_SCATTER;
    draft->kernel.combine = scatter->op;
    draft->kernel.atomic = atomic;
    return ask(work, draft, updates, place) == 0 && note_origin(work, draft, scatter) &&
           index_place(work, draft, scatter, scatter->sources + 2, place, &draft->store) &&
           store_part(work, scatter, scatter->sources[0], 0, 0);
}

static bool store_ordered(pm_work *work, pm_value value)
{
    pm_value source = value->sources[0];
    pm_request root = {0};
    pm_draft *draft = new_draft(work, value, work->facts[value->id].buffer, &source->shape,
                                1U << value->axis, &root.place);
    if (!draft || add_step(work, draft, value->type) != 0 || !note_origin(work, draft, value))
        return false;
    root.draft = draft;
    bool sort = value->kind == PM_SORT;
    draft->kernel.kind = sort ? PM_KERNEL_SORT : PM_KERNEL_SCAN;
    draft->kernel.descending = value->descending;
    draft->kernel.kept = value->shape.dims[value->axis];
    return apply(work, &root, sort ? PM_STEP_SORT : PM_STEP_SCAN, value->op, &source, 1,
                 root.place);
}

// A request at a flat place is never fused, and has its value stored row-major.
static bool store_procedure(pm_work *work, pm_value value)
{
    pm_facts *facts = &work->facts[value->id];
    pm_request root = {0};
    root.draft = new_draft(work, value, facts->buffer, PM_SHAPE(1), 0, &root.place);
    if (!root.draft || add_step(work, root.draft, value->type) != 0 ||
        !note_origin(work, root.draft, value))
        return false;
    root.place.flat = root.draft->store.flat = facts->row_major = true;
    root.draft->keep_fp32 = facts->exact = true;

    int count = pm_read_sources(value);
    pm_value sources[PM_MAX_PROCEDURE_SOURCES];
    for (int s = 0; s < count; s++) {
        for (sources[s] = value->sources[s]; sources[s]->kind == PM_RESHAPE;)
            sources[s] = sources[s]->sources[0];
        work->facts[sources[s]->id].exact = true;
    }
    pm_procedure_use use = pm_use_of(value);
    pm_kernel *kernel = &root.draft->kernel;
    kernel->kind = PM_KERNEL_PROCEDURE;
    kernel->combine = count < value->source_count ? PM_OP_ADD : PM_OP_REPLACE;
    kernel->procedure = pm_arena_copy(work->arena, &use, sizeof use);
    return kernel->procedure &&
           apply(work, &root, PM_STEP_PROCEDURE, PM_OP_REPLACE, sources, count, root.place) &&
           (count == value->source_count || store_part(work, value, value->sources[count], 0, 0));
}

bool pm_expand_stored(pm_work *work, pm_value value)
{
    pm_request root;
    switch (value->kind) {
    case PM_CONCAT:
        return store_concat(work, value);
    case PM_SCATTER:
        return store_scatter(work, value);
    case PM_SCAN:
    case PM_SORT:
        return store_ordered(work, value);
    case PM_PROCEDURE:
        return store_procedure(work, value);
    default:
        return pm_start_draft(work, value, work->facts[value->id].buffer, &root) &&
               pm_expand(work, value, &root);
    }
}
