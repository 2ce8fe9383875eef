// Turns a draft's web of steps into a kernel's list, and settles what kind of kernel it is.
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "passes/coordinates.h"

typedef struct linker {
    pm_draft *draft;
    int numbers[PM_MAX_STEPS]; // by draft step: its linked step plus 1, or 0
    bool filled[PM_MAX_STEPS]; // by linked step: a load whose fill is settled
    pm_scalar fills[PM_MAX_STEPS];
} linker;

static int resolve(const pm_draft *draft, int step)
{
    while (draft->steps.items[step].same_as >= 0)
        step = draft->steps.items[step].same_as;
    return step;
}

static int append(pm_draft *draft, pm_step step, const pm_draft_step *source)
{
    int number = draft->kernel.step_count++;
    draft->linked[number] = step;
    draft->sources[number] = source;
    return number;
}

// Recurses no deeper than a draft has steps.
static int link_step(linker *l, int step)
{
    step = resolve(l->draft, step);
    if (l->numbers[step])
        return l->numbers[step] - 1;
    const pm_draft_step *source = &l->draft->steps.items[step];
    pm_step linked = source->step;

    // select(inside, load, fill) -> the load with that fill. Its bounds include the select's, and
    // where only further ones fail, an enclosing select hides the value or agrees with it.
    if (source->is_padding) {
        int inner = link_step(l, linked.args[1]);
        pm_scalar fill = l->draft->steps.items[linked.args[2]].step.literal;
        if (l->draft->linked[inner].kind == PM_STEP_LOAD &&
            (!l->filled[inner] || l->fills[inner].i == fill.i)) {
            l->filled[inner] = true;
            l->fills[inner] = fill;
            l->numbers[step] = inner + 1;
            return inner;
        }
    }
    for (int a = 0; a < linked.arg_count; a++)
        linked.args[a] = link_step(l, linked.args[a]);
    int number = append(l->draft, linked, source);
    l->numbers[step] = number + 1;
    return number;
}

static uint32_t own_loops(const pm_draft_step *source)
{
    pm_place guards = {.guard = source->place.guard};
    switch (source->step.kind) {
    case PM_STEP_LOAD:
        return pm_place_loops(&source->place, source->value->shape.rank);
    case PM_STEP_INDEX:
        return pm_linear_loops(source->place.at);
    default:
        return pm_place_loops(&guards, 0);
    }
}

pumice_status pm_insert_steps(pm_work *work, pm_draft *draft, int old, int count)
{
    pm_kernel *kernel = &draft->kernel;
    size_t total = (size_t)kernel->step_count + (size_t)count;
    pm_step *steps = PM_NEW(work->arena, pm_step, total);
    pm_access **accesses = PM_NEW(work->scratch, pm_access *, total);
    const pm_draft_step **sources = PM_NEW(work->scratch, const pm_draft_step *, total);
    if (!steps || !accesses || !sources)
        return pm_out_of_memory(work->err);
    for (int s = 0; s < kernel->step_count; s++) {
        int to = s > old ? s + count : s;
        steps[to] = draft->linked[s];
        accesses[to] = draft->accesses[s];
        sources[to] = draft->sources[s];
        for (int a = 0; a < steps[to].arg_count; a++)
            steps[to].args[a] += steps[to].args[a] >= old ? count : 0;
        if (steps[to].kind == PM_STEP_LOAD)
            memcpy(accesses[to]->index, steps[to].args, sizeof steps[to].args);
    }
    kernel->steps = draft->linked = steps;
    draft->accesses = accesses;
    draft->sources = sources;
    kernel->step_count += count;
    kernel->anchor += kernel->anchor > old ? count : 0;
    kernel->result += kernel->result >= old ? count : 0;
    return PUMICE_OK;
}

// A contraction whose second operand has no loop of its own reuses nothing that a matrix kernel
// could exploit: it is a sum of products, as in a depthwise convolution. Nor has any device a
// matrix kernel for int64.
static pumice_status make_sum_of_products(pm_work *work, pm_draft *draft)
{
    pm_kernel *kernel = &draft->kernel;
    int at = kernel->anchor;
    PM_TRY(pm_insert_steps(work, draft, at, 1));
    pm_step *product = &draft->linked[at];
    product->kind = PM_STEP_MAP;
    product->op = PM_OP_MUL;
    draft->linked[at + 1] = (pm_step){PM_STEP_REDUCE, product->type, PM_OP_ADD, 1, {at}};
    kernel->kind = PM_KERNEL_ROWS;
    kernel->anchor++;
    return PUMICE_OK;
}

static pumice_status settle_product(pm_work *work, pm_draft *draft)
{
    pm_kernel *kernel = &draft->kernel;
    uint32_t loops[PM_MAX_STEPS] = {0};
    for (int s = 0; s < kernel->anchor; s++) {
        loops[s] = own_loops(draft->sources[s]);
        for (int a = 0; a < draft->linked[s].arg_count; a++)
            loops[s] |= loops[draft->linked[s].args[a]];
    }
    const int *operands = draft->linked[kernel->anchor].args;
    uint32_t outer = pm_role_loops(kernel, PM_LOOP_OUTER);
    uint32_t m = outer & loops[operands[0]] & ~loops[operands[1]];
    uint32_t n = outer & loops[operands[1]] & ~loops[operands[0]];
    pumice_type type = kernel->steps[kernel->anchor].type;
    if (!n || type == PUMICE_INT64)
        return make_sum_of_products(work, draft);
    for (int l = 0; l < kernel->loop_count; l++)
        if ((m | n) >> l & 1)
            kernel->loops[l].role = m >> l & 1 ? PM_LOOP_M : PM_LOOP_N;
    kernel->narrow = (work->target->narrow_floats || work->target->narrow_products) &&
                     !draft->keep_fp32 && pm_type_is_float(type) && type != PUMICE_FLOAT64;
    return PUMICE_OK;
}

static int compare_ints(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static bool list_origins(pm_work *work, pm_draft *draft)
{
    size_t count = draft->origins.count;
    pm_origin *origins = PM_NEW(work->arena, pm_origin, count);
    if (!origins)
        return false;
    int *ids = draft->origins.items;
    if (count)
        qsort(ids, count, sizeof *ids, compare_ints);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || ids[i] != ids[i - 1])
            origins[draft->kernel.origin_count++] = work->graph->origins.items[ids[i]];
    draft->kernel.origins = origins;
    return true;
}

// All but the address, which waits for the layout.
static pm_access *make_access(pm_arena *arena, const pm_draft_step *source, pm_scalar fill)
{
    const pm_guard *guard = source->place.guard;
    int count = (guard ? guard->depth : 0) - (source->enclosed ? source->enclosed->depth : 0);
    pm_access *access = PM_NEW(arena, pm_access, 1);
    pm_bound *bounds = PM_NEW(arena, pm_bound, (size_t)count);
    if (!access || !bounds)
        return NULL;
    for (int b = count; guard && b-- > 0; guard = guard->outer)
        bounds[b] = guard->bound;
    *access =
        (pm_access){.buffer = source->buffer, .bound_count = count, .bounds = bounds, .fill = fill};
    if (source->step.kind == PM_STEP_INDEX)
        access->at = *source->place.at;
    return access;
}

pumice_status pm_link(pm_work *work, pm_draft *draft)
{
    pm_kernel *kernel = &draft->kernel;
    size_t most = draft->steps.count;
    draft->linked = PM_NEW(work->arena, pm_step, most);
    draft->sources = PM_NEW(work->scratch, const pm_draft_step *, most);
    draft->accesses = PM_NEW(work->scratch, pm_access *, most);
    if (!draft->linked || !draft->sources || !draft->accesses || !list_origins(work, draft))
        return pm_out_of_memory(work->err);

    linker l = {.draft = draft};
    kernel->steps = draft->linked;
    kernel->result = link_step(&l, 0);
    kernel->store.index_count = draft->store.index_count;
    for (int k = 0; k < draft->store.index_count; k++)
        kernel->store.index[k] = link_step(&l, draft->store.index[k]);

    kernel->anchor = -1;
    for (int s = 0; s < kernel->step_count; s++) {
        pm_step *step = &draft->linked[s];
        if (step->kind > PM_STEP_MAP)
            kernel->anchor = s;
        if (step->kind == PM_STEP_LITERAL || step->kind >= PM_STEP_MAP)
            continue;
        step->access = draft->accesses[s] = make_access(work->arena, draft->sources[s], l.fills[s]);
        if (!step->access)
            return pm_out_of_memory(work->err);
    }
    // An anchor that only gave the index of a gather from a single element is gone.
    if (kernel->anchor < 0 && kernel->kind != PM_KERNEL_SCATTER) {
        kernel->kind = PM_KERNEL_MAP;
        for (int loop = 0; loop < kernel->loop_count; loop++)
            kernel->loops[loop].role = PM_LOOP_OUTER;
        draft->windowed = false;
    }
    return kernel->kind == PM_KERNEL_CONTRACT ? settle_product(work, draft) : PUMICE_OK;
}
