// From steps to instructions: their order, and the passes that they make.
#include <string.h>

#include "cpu/formula/compiler.h"

uint32_t pm_store_loops(const pm_kernel *kernel)
{
    uint32_t all = (UINT32_C(1) << kernel->loop_count) - 1;
    uint32_t inner = pm_role_loops(kernel, PM_LOOP_INNER);
    bool reduces = kernel->kind == PM_KERNEL_ROWS || kernel->kind == PM_KERNEL_CONTRACT;
    return reduces && !(pm_linear_loops(&kernel->store.at) & inner) ? all & ~inner : all;
}

static int loop_if_among(int loop, uint32_t loops)
{
    return loop >= 0 && (loops >> loop & 1) ? loop : -1;
}

pm_instruction *pm_emit(pm_compiler *c, pm_execute *execute, pumice_type type, uint32_t loops)
{
    int id = (int)c->sketches.count;
    c->failed = c->failed || !PM_PUSH(c->scratch, &c->sketches, (pm_sketch){.last_use = 0});
    int row_loop = loop_if_among(c->source->tiling.row_loop, loops);
    int column_loop = loop_if_among(c->source->tiling.column_loop, loops);
    bool turned = row_loop >= 0 && column_loop < 0, wide = pumice_type_bits(type) == 64;
    *pm_sketch_at(c, id) = (pm_sketch){
        .instruction = {.execute = execute,
                        .id = id,
                        .type = type,
                        .wide = wide,
                        .turned = turned,
                        .row_loop = turned ? -1 : row_loop,
                        .column_loop = turned ? row_loop : column_loop,
                        .loop_count = c->kernel->loop_count,
                        .isa = c->source->isa},
        .loops = loops,
        .element_bytes = wide ? 8 : 4,
        .pass = c->pass,
    };
    return &pm_sketch_at(c, id)->instruction;
}

// For an instruction that has no value of its own in scratch.
static pm_instruction *emit_effect(pm_compiler *c, pm_execute *execute, pumice_type type,
                                   uint32_t loops)
{
    pm_instruction *added = pm_emit(c, execute, type, loops);
    pm_sketch_at(c, added->id)->element_bytes = 0;
    return added;
}

void pm_give_arg(pm_instruction *instruction, int value, pumice_type type)
{
    instruction->arg_types[instruction->arg_count] = type;
    instruction->args[instruction->arg_count++] = value;
}

void pm_give_step(const pm_compiler *c, pm_instruction *instruction, int step)
{
    pm_give_arg(instruction, c->value_of[step], c->kernel->steps[step].type);
}

static void set_literal(pm_instruction *instruction, pm_scalar value)
{
    pm_element_store(pm_held_as(instruction->type), &instruction->literal, 0, value);
}

int pm_emit_literal(pm_compiler *c, pumice_type type, pm_scalar value)
{
    pm_instruction *literal = emit_effect(c, pm_execute_literal, type, 0);
    set_literal(literal, value);
    return literal->id;
}

// Whether the buffer's elements are what a block holds.
static bool stored_as_held(const pm_instruction *instruction)
{
    return instruction->storage == pm_held_as(instruction->type);
}

static pm_block_function *transfer_function(const pm_instruction *instruction, bool stores)
{
    pm_block_function *const *helpers = instruction->isa->helpers;
    if (instruction->wide)
        return stored_as_held(instruction) ? helpers[PM_HELPER_COPY_WIDE] : NULL;
    switch (instruction->storage) {
    case PUMICE_INT8:
        return helpers[stores ? PM_HELPER_WRITE_8 : PM_HELPER_READ_INT8];
    case PUMICE_UINT8:
    case PUMICE_BOOL:
        return helpers[stores ? PM_HELPER_WRITE_8 : PM_HELPER_READ_UINT8];
    case PUMICE_INT16:
        return helpers[stores ? PM_HELPER_WRITE_16 : PM_HELPER_READ_INT16];
    case PUMICE_UINT16:
        return helpers[stores ? PM_HELPER_WRITE_16 : PM_HELPER_READ_UINT16];
    default:
        return stored_as_held(instruction) ? helpers[PM_HELPER_COPY] : NULL;
    }
}

// Completes a load or store. True if its memory can serve as a block.
static bool set_access(const pm_compiler *c, pm_instruction *instruction, const pm_access *access,
                       bool stores)
{
    instruction->access = access;
    instruction->storage = c->source->program->buffers[access->buffer].storage;
    instruction->function = transfer_function(instruction, stores);
    for (int k = 0; k < access->index_count; k++)
        pm_give_step(c, instruction, access->index[k]);
    return stored_as_held(instruction) && access->index_count == 0 &&
           (instruction->column_loop < 0 || access->at.stride[instruction->column_loop] == 1);
}

static void emit_inner_steps(pm_compiler *c, int result);

// A REDUCE, CONTRACT or SCAN. All but a scan's instructions that repeat are a pass of their own.
static int emit_fold(pm_compiler *c, const pm_step *step)
{
    pm_op op = step->kind == PM_STEP_CONTRACT ? PM_OP_ADD : step->op;
    pm_instruction *start = pm_emit(c, pm_execute_fill, step->type, step->loops & ~c->inner);
    set_literal(start, pm_op_identity(op, step->type));
    int running = start->id;

    c->pass += c->source->in_passes;
    for (int i = 0; i < step->arg_count; i++)
        emit_inner_steps(c, step->args[i]);
    pm_step product = *step;
    product.op = PM_OP_MUL;
    int terms =
        step->kind == PM_STEP_CONTRACT ? pm_emit_map(c, &product, -1) : c->value_of[step->args[0]];

    bool scans = step->kind == PM_STEP_SCAN;
    pm_instruction *fold = (scans ? pm_emit : emit_effect)(
        c, scans ? pm_execute_scan : pm_execute_fold, step->type, step->loops | c->inner);
    fold->op = op;
    fold->function = pm_fold_function(c->source->isa, op, step->type);
    pm_give_arg(fold, running, step->type);
    pm_give_arg(fold, terms, step->type);
    // These follow the block as it is, whichever way their values lie.
    if (fold->turned) {
        fold->row_loop = fold->column_loop;
        fold->column_loop = -1;
        fold->turned = false;
    }
    if (scans)
        return fold->id;

    c->pass += c->source->in_passes;
    for (int s = 0; c->source->in_passes && s < c->kernel->step_count; s++) {
        if (c->kernel->steps[s].loops & c->inner)
            c->value_of[s] = -1;
    }
    return running;
}

static int emit_step(pm_compiler *c, int s)
{
    const pm_step *step = &c->kernel->steps[s];
    if (s == c->source->given)
        return emit_effect(c, pm_execute_given, step->type, UINT32_MAX)->id;
    pm_instruction *added = NULL;
    switch (step->kind) {
    case PM_STEP_LITERAL:
        return pm_emit_literal(c, step->type, step->literal);
    case PM_STEP_MAP:
        return pm_emit_map(c, step, s);
    case PM_STEP_REDUCE:
    case PM_STEP_CONTRACT:
    case PM_STEP_SCAN:
        return emit_fold(c, step);
    case PM_STEP_INDEX:
    case PM_STEP_INSIDE:
        added = pm_emit(c, step->kind == PM_STEP_INDEX ? pm_execute_index : pm_execute_inside,
                        step->type, step->loops);
        added->access = step->access;
        break;
    case PM_STEP_LOAD:
        added = pm_emit(c, pm_execute_load, step->type, step->loops);
        added->in_place = set_access(c, added, step->access, false);
        set_literal(added, step->access->fill);
        break;
    default: // PM_STEP_SORT
        added = pm_emit(c, pm_execute_sort, step->type, step->loops | c->inner);
        pm_sketch_at(c, added->id)->element_bytes = PM_SORT_BYTES;
        added->descending = c->kernel->descending;
        added->kept = c->kernel->kept;
        pm_give_step(c, added, step->args[0]);
        break;
    }
    return added->id;
}

// Adds `result` and what it needs, unless they are at hand.
static void emit_inner_steps(pm_compiler *c, int result)
{
    if (c->value_of[result] >= 0)
        return;
    const pm_step *step = &c->kernel->steps[result];
    for (int i = 0; i < step->arg_count; i++)
        emit_inner_steps(c, step->args[i]);
    c->value_of[result] = emit_step(c, result);
}

// Lets the instruction before the last write where the last would copy its value to.
static void skip_last_copy(pm_compiler *c, pm_destination destination)
{
    if (c->failed)
        return;
    const pm_sketch *copy = &c->sketches.items[c->sketches.count - 1];
    pm_sketch *maker = &c->sketches.items[copy->instruction.args[0]];
    pm_instruction *made = &maker->instruction;
    if (maker + 1 != copy || maker->pass != copy->pass ||
        (made->execute != pm_execute_map && made->execute != pm_execute_load) ||
        made->row_loop != copy->instruction.row_loop ||
        made->column_loop != copy->instruction.column_loop)
        return;
    made->destination = destination;
    made->store = &c->kernel->store;
    made->in_place = false;
    maker->element_bytes = 0;
    c->sketches.count--;
}

static void emit_result(pm_compiler *c)
{
    const pm_kernel *kernel = c->kernel;
    int result = c->source->result;
    pumice_type type = kernel->steps[result].type;
    if (!c->source->stores) {
        pm_instruction *deliver = emit_effect(c, pm_execute_deliver, type, UINT32_MAX);
        deliver->function = c->source->isa->helpers[PM_HELPER_COPY];
        pm_give_step(c, deliver, result);
        if (!deliver->turned)
            skip_last_copy(c, PM_TO_CALLER);
        return;
    }
    uint32_t loops = pm_store_loops(kernel);
    // A scan has opened its pass already.
    if (c->source->in_passes && (loops & c->inner))
        c->pass |= 1;
    for (int k = 0; k < kernel->store.index_count; k++)
        emit_inner_steps(c, kernel->store.index[k]);
    emit_inner_steps(c, result);
    pm_instruction *store = emit_effect(c, pm_execute_store, type, loops);
    store->op = kernel->kind == PM_KERNEL_SCATTER ? kernel->combine : PM_OP_REPLACE;
    pm_give_step(c, store, result);
    if (set_access(c, store, &kernel->store, true) && store->op == PM_OP_REPLACE)
        skip_last_copy(c, PM_TO_STORE);
}

static void emit_steps(pm_compiler *c)
{
    const pm_formula_source *source = c->source;
    bool needed[PM_MAX_STEPS] = {false};
    pm_mark_needed(c->kernel, source->result, source->given, needed);
    for (int k = 0; source->stores && k < c->kernel->store.index_count; k++)
        pm_mark_needed(c->kernel, c->kernel->store.index[k], source->given, needed);
    for (int s = 0; s < c->kernel->step_count; s++) {
        const pm_step *step = &c->kernel->steps[s];
        bool repeats = source->in_passes && (step->loops & c->inner) && step->kind != PM_STEP_SCAN;
        if (needed[s] && !repeats)
            c->value_of[s] = emit_step(c, s);
    }
    emit_result(c);
}

static void count_uses(pm_compiler *c)
{
    for (int s = 0; s < c->kernel->step_count; s++) {
        for (int i = 0; i < c->kernel->steps[s].arg_count; i++)
            c->uses[c->kernel->steps[s].args[i]]++;
    }
    for (int k = 0; k < c->kernel->store.index_count; k++)
        c->uses[c->kernel->store.index[k]]++;
    c->uses[c->source->result]++; // a scatter's indices may be computed from it
}

bool pm_formula_compile(pm_arena *arena, const pm_formula_source *source, pm_formula *formula)
{
    pm_arena scratch = pm_arena_make(&arena->allocator);
    pm_compiler c = {
        .source = source,
        .kernel = source->kernel,
        .scratch = &scratch,
        .inner = pm_role_loops(source->kernel, PM_LOOP_INNER),
    };
    memset(c.value_of, -1, sizeof(c.value_of));
    count_uses(&c);
    emit_steps(&c);
    bool compiled = !c.failed && pm_place_formula(arena, &c, formula);
    pm_arena_release(&scratch);
    return compiled;
}
