// Cuts the depth of a product that has few results into parts, where its readers can add those up
// as they load them. Each processor then gets a larger tile of a shorter product, which reads less,
// and no dispatch is added.
#include <math.h>

#include "base/error.h"
#include "base/integers.h"
#include "passes/draft.h"

enum {
    MOST_PARTS = 8,
    PART_UNIT = 32, // the depth of a tile of packed weights
    LARGEST_SIDE = 128,
    LEAST_SAVING = 8 << 10, // bytes, for each processor and each doubling of the parts
};

// By buffer.
typedef struct usage {
    int writers;
    int most_parts; // that its readers can add up
    int parts;
} usage;

// What one processor reads and writes, for a share of the results that is as square as can be.
static double traffic(const pm_kernel *kernel, int processors, int parts)
{
    double m = (double)pm_role_size(kernel, PM_LOOP_M), n = (double)pm_role_size(kernel, PM_LOOP_N);
    double depth = (double)pm_role_size(kernel, PM_LOOP_INNER) / parts;
    double area = (double)pm_role_size(kernel, PM_LOOP_OUTER) * m * n * parts / processors;
    double rows = fmin(fmin(sqrt(area), m), LARGEST_SIDE);
    double columns = fmin(fmin(area / rows, n), LARGEST_SIDE);
    return sizeof(uint16_t) * area * (depth / rows + depth / columns + 2);
}

// Whether the result is a * sum + b, with neither depending on the sum.
static bool has_affine_epilogue(const pm_kernel *kernel)
{
    bool follows[PM_MAX_STEPS] = {false};
    follows[kernel->anchor] = true;
    for (int s = kernel->anchor + 1; s < kernel->step_count; s++) {
        const pm_step *step = &kernel->steps[s];
        int count = 0;
        for (int a = 0; a < step->arg_count; a++)
            count += follows[step->args[a]];
        follows[s] = count > 0;
        bool affine =
            step->kind == PM_STEP_MAP && (step->op == PM_OP_ADD || step->op == PM_OP_SUB ||
                                          (step->op == PM_OP_MUL && count == 1));
        if (follows[s] && !affine)
            return false;
    }
    return true;
}

static int first_inner_loop(const pm_kernel *kernel)
{
    return pm_last_loop(kernel, PM_LOOP_N) + 1;
}

static bool divides_into(const pm_kernel *kernel, int64_t parts)
{
    int64_t length = kernel->loops[first_inner_loop(kernel)].size;
    return length > parts && length % parts == 0 &&
           pm_role_size(kernel, PM_LOOP_INNER) % (parts * PART_UNIT) == 0;
}

static int choose_parts(const pm_work *work, const usage *use, const pm_kernel *kernel)
{
    int processors = work->target->processors, parts = 1;
    if (kernel->kind != PM_KERNEL_CONTRACT || !kernel->narrow || use->writers != 1 ||
        work->buffers.items[kernel->store.buffer].kind != PM_BUFFER_TEMPORARY ||
        kernel->loop_count == PM_MAX_LOOPS || kernel->step_count >= PM_MAX_STEPS / 2 ||
        !has_affine_epilogue(kernel))
        return 1;
    while (parts < use->most_parts && divides_into(kernel, 2 * (int64_t)parts) &&
           traffic(kernel, processors, parts) - traffic(kernel, processors, 2 * parts) >
               LEAST_SAVING)
        parts *= 2;
    return parts;
}

// A load may become a sum of parts if it takes each element once, and its kernel has room for that.
static void note_uses(const pm_work *work, usage *uses, const pm_kernel *kernel)
{
    bool operand[PM_MAX_STEPS] = {false};
    if (kernel->kind == PM_KERNEL_CONTRACT)
        pm_mark_needed(kernel, kernel->anchor, -1, operand);
    const pm_access *loads[PM_MAX_LOADS];
    int64_t room = pm_min(work->target->max_buffers - 1 - pm_list_loads(kernel, loads),
                          (PM_MAX_STEPS - kernel->step_count) / 4);
    for (int s = 0; s < kernel->step_count; s++) {
        const pm_step *step = &kernel->steps[s];
        if (step->kind != PM_STEP_LOAD)
            continue;
        const pm_buffer *buffer = &work->buffers.items[step->access->buffer];
        bool once = buffer->kind == PM_BUFFER_TEMPORARY && kernel->kind <= PM_KERNEL_CONTRACT &&
                    !operand[s] && !step->arg_count && !step->access->bound_count &&
                    pm_iterations(kernel, step->loops) <= (double)buffer->count;
        int *most = &uses[step->access->buffer].most_parts;
        while (*most > 1 && (!once || *most - 1 > room))
            *most /= 2;
        room -= *most - 1;
    }
    uses[kernel->store.buffer].writers++;
}

static pm_step binary(pm_op op, pumice_type type, int first, int second)
{
    return (pm_step){PM_STEP_MAP, type, op, 2, {first, second}};
}

static pumice_status scale_step(pm_work *work, pm_draft *draft, int step, double factor)
{
    PM_TRY(pm_insert_steps(work, draft, step, 2));
    pumice_type type = draft->linked[step].type;
    draft->linked[step + 1] = (pm_step){PM_STEP_LITERAL, type, .literal.f = factor};
    draft->linked[step + 2] = binary(PM_OP_MUL, type, step, step + 1);
    return PUMICE_OK;
}

// For an affine f, f(sum) is the total of f(parts * part) / parts. The parts follow each other in
// the buffer.
static pumice_status split_product(pm_work *work, pm_draft *draft, int parts)
{
    pm_kernel *kernel = &draft->kernel;
    pm_buffer *buffer = &work->buffers.items[kernel->store.buffer];
    PM_TRY(scale_step(work, draft, kernel->anchor, parts));
    PM_TRY(scale_step(work, draft, kernel->result, 1.0 / parts));
    pm_cut_loop(draft, first_inner_loop(kernel), parts);
    kernel->store.at.stride[0] = buffer->count;
    buffer->count *= parts;
    return PUMICE_OK;
}

static pumice_status add_up_parts(pm_work *work, pm_draft *draft, int load, int parts)
{
    PM_TRY(pm_insert_steps(work, draft, load, 2 * (parts - 1)));
    for (int part = 1, s = load + 1; part < parts; part++, s += 2) {
        pm_access *access = pm_arena_copy(work->arena, draft->accesses[load], sizeof *access);
        if (!access)
            return pm_out_of_memory(work->err);
        access->at.offset += work->buffers.items[access->buffer].count / parts * part;
        draft->linked[s] = draft->linked[load];
        draft->linked[s].access = draft->accesses[s] = access;
        draft->linked[s + 1] = binary(PM_OP_ADD, draft->linked[s].type, s - 1, s);
    }
    pm_find_dependences(draft);
    return PUMICE_OK;
}

pumice_status pm_split_deep_products(pm_work *work)
{
    if (!work->target->processors)
        return PUMICE_OK;
    usage *uses = PM_NEW(work->scratch, usage, work->buffers.count);
    if (!uses)
        return pm_out_of_memory(work->err);
    for (size_t b = 0; b < work->buffers.count; b++)
        uses[b] = (usage){.most_parts = MOST_PARTS, .parts = 1};
    for (size_t i = 0; i < work->drafts.count; i++)
        note_uses(work, uses, &work->drafts.items[i]->kernel);

    for (size_t i = work->drafts.count; i-- > 0;) {
        pm_draft *draft = work->drafts.items[i];
        for (int s = draft->kernel.step_count; s-- > 0;)
            if (draft->linked[s].kind == PM_STEP_LOAD && uses[draft->accesses[s]->buffer].parts > 1)
                PM_TRY(add_up_parts(work, draft, s, uses[draft->accesses[s]->buffer].parts));
        usage *use = &uses[draft->kernel.store.buffer];
        use->parts = choose_parts(work, use, &draft->kernel);
        if (use->parts > 1)
            PM_TRY(split_product(work, draft, use->parts));
    }
    return PUMICE_OK;
}
