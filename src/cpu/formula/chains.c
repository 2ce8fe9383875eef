// Joins runs of float steps into chains, so that their values stay in registers.
#include <math.h>

#include "cpu/formula/compiler.h"

// The links that can compute this step from its operand `side`.
static uint32_t fitting_links(pm_compiler *c, const pm_step *step, int side)
{
    const pm_step *steps = c->kernel->steps,
                  *other = &steps[step->args[step->arg_count - 1 - side]];
    pumice_type from = steps[step->args[side]].type;
    if (step->op == PM_OP_CAST && step->type == PUMICE_FLOAT32)
        return pm_held_as(from) == PUMICE_INT32
                   ? 1U << PM_LINK_TO_FLOAT | 1U << PM_LINK_BACK_TO_FLOAT
                   : 0;
    if (!pm_is_single(from))
        return 0;
    uint32_t loops = pm_sketch_at(c, c->value_of[other - steps])->loops;
    bool number = !(loops >> c->source->tiling.column_loop & 1);
    bool limit = other->kind == PM_STEP_LITERAL && !isnan(other->literal.f);
    switch (step->op) {
    case PM_OP_CAST:
        return pm_held_as(step->type) == PUMICE_INT32 && step->type != PUMICE_BOOL
                   ? 1U << PM_LINK_TO_INT
                   : 0;
    case PM_OP_ROUND:
    case PM_OP_EXP:
    case PM_OP_SIGMOID:
    case PM_OP_TANH:
    case PM_OP_ERF:
        return 1U << PM_LINK_FUNCTION;
    case PM_OP_SUB:
        return number && side == 0 ? 1U << PM_LINK_SUBTRACT | 1U << PM_LINK_SUBTRACT_AGAIN : 0;
    case PM_OP_DIV:
        return number && side == 0 ? 1U << PM_LINK_DIVIDE : 0;
    case PM_OP_ADD:
        return 1U << PM_LINK_PLUS | (number ? 1U << PM_LINK_ADD : 0);
    case PM_OP_MUL:
        return 1U << PM_LINK_TIMES | (number ? 1U << PM_LINK_SCALE | 1U << PM_LINK_RESCALE : 0);
    case PM_OP_MAX:
        return limit ? 1U << PM_LINK_AT_LEAST : 0;
    case PM_OP_MIN:
        return limit ? 1U << PM_LINK_AT_MOST : 0;
    default:
        return 0;
    }
}

// Adds the step as the first link that fits and that comes after those it has.
static bool extend(pm_compiler *c, int number, int side, pm_chain_draft *draft)
{
    const pm_step *step = &c->kernel->steps[number];
    uint32_t fitting = fitting_links(c, step, side);
    int link = 0;
    while (link < PM_LINK_COUNT && (!(fitting >> link & 1) || draft->chain.links >> link))
        link++;
    if (link == PM_LINK_COUNT)
        return false;
    int other = step->args[step->arg_count - 1 - side];
    double limit = c->kernel->steps[other].literal.f;
    if (link == PM_LINK_AT_LEAST) {
        draft->low = limit;
    } else if (link == PM_LINK_AT_MOST) {
        draft->low = fmin(draft->low, limit);
        draft->high = limit;
    } else if (link == PM_LINK_TO_INT) {
        bool fits = draft->low >= (double)pm_op_identity(PM_OP_MAX, step->type).i &&
                    (float)draft->high <= (double)pm_op_identity(PM_OP_MIN, step->type).i;
        // A narrow integer that may not fit has to be wrapped afterwards.
        if (!fits && step->type != PUMICE_INT32)
            return false;
        link = fits ? PM_LINK_SMALL_TO_INT : link;
    } else {
        draft->low = -INFINITY;
        draft->high = INFINITY;
    }
    if (link == PM_LINK_FUNCTION)
        draft->chain.function = step->op;
    draft->chain.links |= 1U << link;
    draft->operands[link] = c->value_of[other];
    draft->step = number;
    return true;
}

static int emit(pm_compiler *c, const pm_step *step, const pm_chain_draft *draft)
{
    uint32_t loops = 0;
    for (int i = 0; i < step->arg_count; i++)
        loops |= pm_sketch_at(c, c->value_of[step->args[i]])->loops;
    pm_instruction *chain = pm_emit(c, pm_execute_map, step->type, loops);
    chain->chain = draft->chain;
    pm_give_arg(chain, draft->input, PUMICE_FLOAT32);
    for (int link = 0; link < PM_LINK_COUNT; link++) {
        if ((draft->chain.links & PM_LINKS_WITH_OPERAND) >> link & 1)
            pm_give_arg(chain, draft->operands[link], PUMICE_FLOAT32);
    }
    return chain->id;
}

int pm_emit_chain(pm_compiler *c, int step, pm_chain_draft *drafted)
{
    const pm_step *map = &c->kernel->steps[step];
    const pm_tiling *tiling = &c->source->tiling;
    *drafted = (pm_chain_draft){0};
    if (tiling->column_loop < 0 || map->arg_count > 2)
        return -1;
    // The running value must move wherever the result does, and along the columns in any case.
    uint32_t moving = 1U << tiling->column_loop;
    if (tiling->row_loop >= 0)
        moving |= map->loops & 1U << tiling->row_loop;
    for (int side = map->arg_count - 1; side >= 0; side--) {
        int arg = map->args[side];
        pm_sketch *before = pm_sketch_at(c, c->value_of[arg]);
        if ((before->loops & moving) != moving)
            continue;
        pm_chain_draft longer = before->as_chain;
        if (longer.chain.links && longer.step == arg && c->uses[arg] == 1 &&
            before->pass == c->pass && extend(c, step, side, &longer)) {
            before->instruction.execute = NULL;
            *drafted = longer;
            return emit(c, map, drafted);
        }
        pm_chain_draft alone = {.input = c->value_of[arg], .low = -INFINITY, .high = INFINITY};
        if (extend(c, step, side, &alone))
            *drafted = alone;
    }
    return -1;
}
