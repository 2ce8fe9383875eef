// From steps to instructions: choosing their functions, their passes and their places in scratch.
#include <string.h>

#include "base/integers.h"
#include "cpu/formula/instruction.h"

enum {
    CACHE_LINE = 64,
};

// What is known of an instruction only while compiling.
typedef struct draft {
    pm_instruction instruction;
    uint32_t loops;
    size_t element_bytes; // of its scratch; 0 for none
    int pass, last_use;
} draft;

typedef struct compiler {
    const pm_formula_source *source;
    const pm_kernel *kernel;
    pm_arena *scratch;
    PM_LIST(draft) drafts;
    bool failed;
    draft spare; // stands in after a failure
    uint32_t inner;
    int pass;                   // odd passes repeat
    int value_of[PM_MAX_STEPS]; // an instruction, or -1
} compiler;

void pm_mark_needed(const pm_kernel *kernel, int result, int given, bool needed[PM_MAX_STEPS])
{
    needed[result] = true;
    for (int s = result; s >= 0; s--) {
        for (int i = 0; needed[s] && s != given && i < kernel->steps[s].arg_count; i++)
            needed[kernel->steps[s].args[i]] = true;
    }
}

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

static draft *draft_at(compiler *c, int id)
{
    return c->failed ? &c->spare : &c->drafts.items[id];
}

// The result lasts until the next is added.
static pm_instruction *add(compiler *c, pm_execute *execute, pumice_type type, uint32_t loops)
{
    int id = (int)c->drafts.count;
    c->failed = c->failed || !PM_PUSH(c->scratch, &c->drafts, (draft){.last_use = 0});
    int row_loop = loop_if_among(c->source->tiling.row_loop, loops);
    int column_loop = loop_if_among(c->source->tiling.column_loop, loops);
    bool turned = row_loop >= 0 && column_loop < 0, wide = pumice_type_bits(type) == 64;
    *draft_at(c, id) = (draft){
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
    return &draft_at(c, id)->instruction;
}

// For an instruction that has no value of its own in scratch.
static pm_instruction *add_effect(compiler *c, pm_execute *execute, pumice_type type,
                                  uint32_t loops)
{
    pm_instruction *added = add(c, execute, type, loops);
    draft_at(c, added->id)->element_bytes = 0;
    return added;
}

static void add_arg(pm_instruction *instruction, int value, pumice_type type)
{
    instruction->arg_types[instruction->arg_count] = type;
    instruction->args[instruction->arg_count++] = value;
}

static void add_step_arg(const compiler *c, pm_instruction *instruction, int step)
{
    add_arg(instruction, c->value_of[step], c->kernel->steps[step].type);
}

static void set_literal(pm_instruction *instruction, pm_scalar value)
{
    pm_element_store(pm_held_as(instruction->type), &instruction->literal, 0, value);
}

static int add_literal(compiler *c, pumice_type type, pm_scalar value)
{
    pm_instruction *literal = add_effect(c, pm_execute_literal, type, 0);
    set_literal(literal, value);
    return literal->id;
}

// A vector function of one value, or of two when `second` is not negative.
static int add_function(compiler *c, pm_block_function *function, int first, int second)
{
    pm_instruction *map = add(c, pm_execute_map, PUMICE_INT32, draft_at(c, first)->loops);
    map->function = function;
    add_arg(map, first, PUMICE_INT32);
    if (second >= 0)
        add_arg(map, second, PUMICE_INT32);
    return map->id;
}

static int add_with(compiler *c, pm_block_function *function, int value, int64_t number)
{
    int literal = add_literal(c, PUMICE_INT32, (pm_scalar){.i = number});
    return add_function(c, function, value, literal);
}

// Wraps an int32 to the width of `type`.
static int add_wrap(compiler *c, int value, pumice_type type)
{
    const pm_isa *isa = c->source->isa;
    int bits = (int)pumice_type_bits(type);
    if (bits == 32)
        return value;
    if (pm_type_is_signed(type))
        return add_with(c, isa->helpers[PM_HELPER_SIGN_EXTEND], value, 32 - bits);
    return add_with(c, isa->int_maps[PM_OP_AND], value, (1 << bits) - 1);
}

// Whether each value of the integer type `from` is one of `to`.
static bool widens(pumice_type from, pumice_type to)
{
    bool keeps_sign = pm_type_is_signed(to) || !pm_type_is_signed(from);
    return from == PUMICE_BOOL || (keeps_sign && pumice_type_bits(from) < pumice_type_bits(to));
}

// Between types of up to 32 bits. -1 when there is no vector form.
static int add_cast(compiler *c, int value, pumice_type from, pumice_type to)
{
    pm_block_function *const *helpers = c->source->isa->helpers;
    bool from_float = pm_type_is_float(from);
    if (to == PUMICE_BOOL)
        return add_function(
            c, helpers[from_float ? PM_HELPER_FLOAT_TO_BOOL : PM_HELPER_INT_TO_BOOL], value, -1);
    if (pm_type_is_float(to)) {
        if (to != PUMICE_FLOAT32 || from == PUMICE_UINT32)
            return -1;
        return from_float ? value : add_function(c, helpers[PM_HELPER_INT_TO_FLOAT], value, -1);
    }
    if (!from_float)
        return widens(from, to) ? value : add_wrap(c, value, to);
    if (to == PUMICE_UINT32)
        return -1;
    return add_wrap(c, add_function(c, helpers[PM_HELPER_FLOAT_TO_INT], value, -1), to);
}

static bool compares(pm_op op)
{
    return op == PM_OP_MIN || op == PM_OP_MAX || op == PM_OP_LESS || op == PM_OP_LESS_EQUAL;
}

static bool may_overflow(pm_op op)
{
    return op == PM_OP_NEG || op == PM_OP_ABS || op == PM_OP_ADD || op == PM_OP_SUB ||
           op == PM_OP_MUL || op == PM_OP_SHIFT_LEFT;
}

static pm_block_function *vector_function(pm_block_function *const *floats,
                                          pm_block_function *const *integers, pm_op op,
                                          pumice_type type)
{
    if (pumice_type_bits(type) == 64 ||
        (type == PUMICE_UINT32 && (compares(op) || op == PM_OP_ABS)))
        return NULL;
    if (type == PUMICE_BOOL && may_overflow(op))
        return NULL;
    return pm_type_is_float(type) ? floats[op] : integers[op];
}

static int add_map(compiler *c, const pm_step *step)
{
    const pm_isa *isa = c->source->isa;
    pumice_type operand = c->kernel->steps[step->args[step->arg_count - 1]].type;
    int first = c->value_of[step->args[0]];
    if (pumice_type_bits(operand) <= 32 && pumice_type_bits(step->type) <= 32) {
        int cast = step->op == PM_OP_CAST ? add_cast(c, first, operand, step->type) : -1;
        if (cast >= 0)
            return cast;
        if (step->op == PM_OP_BITCAST)
            return first;
        if (step->op == PM_OP_NOT && operand == PUMICE_BOOL)
            return add_with(c, isa->int_maps[PM_OP_XOR], first, 1);
    }
    uint32_t loops = 0;
    for (int i = 0; i < step->arg_count; i++)
        loops |= draft_at(c, c->value_of[step->args[i]])->loops;
    pm_instruction *map = add(c, pm_execute_map, step->type, loops);
    map->op = step->op;
    map->function = vector_function(isa->float_maps, isa->int_maps, step->op, operand);
    for (int i = 0; i < step->arg_count; i++)
        add_step_arg(c, map, step->args[i]);
    bool wraps = map->function && !pm_type_is_float(step->type) && may_overflow(step->op);
    return wraps ? add_wrap(c, map->id, step->type) : map->id;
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
        return NULL;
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
static bool set_access(const compiler *c, pm_instruction *instruction, const pm_access *access,
                       bool stores)
{
    instruction->access = access;
    instruction->storage = c->source->program->buffers[access->buffer].storage;
    instruction->function = transfer_function(instruction, stores);
    for (int k = 0; k < access->index_count; k++)
        add_step_arg(c, instruction, access->index[k]);
    return stored_as_held(instruction) && access->index_count == 0 &&
           (instruction->column_loop < 0 || access->at.stride[instruction->column_loop] == 1);
}

static void add_inner_steps(compiler *c, int result);

// A REDUCE, CONTRACT or SCAN. All but a scan's instructions that repeat are a pass of their own.
static int add_fold(compiler *c, const pm_step *step)
{
    const pm_isa *isa = c->source->isa;
    pm_op op = step->kind == PM_STEP_CONTRACT ? PM_OP_ADD : step->op;
    pm_instruction *start = add(c, pm_execute_fill, step->type, step->loops & ~c->inner);
    set_literal(start, pm_op_identity(op, step->type));
    int running = start->id;

    c->pass += c->source->in_passes;
    for (int i = 0; i < step->arg_count; i++)
        add_inner_steps(c, step->args[i]);
    pm_step product = *step;
    product.op = PM_OP_MUL;
    int terms = step->kind == PM_STEP_CONTRACT ? add_map(c, &product) : c->value_of[step->args[0]];

    bool scans = step->kind == PM_STEP_SCAN;
    pm_instruction *fold = (scans ? add : add_effect)(c, scans ? pm_execute_scan : pm_execute_fold,
                                                      step->type, step->loops | c->inner);
    fold->op = op;
    if (pm_type_is_float(step->type) || pumice_type_bits(step->type) == 32 || compares(op))
        fold->function = vector_function(isa->float_folds, isa->int_folds, op, step->type);
    add_arg(fold, running, step->type);
    add_arg(fold, terms, step->type);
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

static int add_step(compiler *c, int s)
{
    const pm_step *step = &c->kernel->steps[s];
    if (s == c->source->given)
        return add_effect(c, pm_execute_given, step->type, UINT32_MAX)->id;
    pm_instruction *added = NULL;
    switch (step->kind) {
    case PM_STEP_LITERAL:
        return add_literal(c, step->type, step->literal);
    case PM_STEP_MAP:
        return add_map(c, step);
    case PM_STEP_REDUCE:
    case PM_STEP_CONTRACT:
    case PM_STEP_SCAN:
        return add_fold(c, step);
    case PM_STEP_INDEX:
    case PM_STEP_INSIDE:
        added = add(c, step->kind == PM_STEP_INDEX ? pm_execute_index : pm_execute_inside,
                    step->type, step->loops);
        added->access = step->access;
        break;
    case PM_STEP_LOAD:
        added = add(c, pm_execute_load, step->type, step->loops);
        added->in_place = set_access(c, added, step->access, false);
        set_literal(added, step->access->fill);
        break;
    case PM_STEP_SORT:
        added = add(c, pm_execute_sort, step->type, step->loops | c->inner);
        draft_at(c, added->id)->element_bytes = PM_SORT_BYTES;
        added->descending = c->kernel->descending;
        added->kept = c->kernel->kept;
        add_step_arg(c, added, step->args[0]);
        break;
    }
    return added->id;
}

// Adds `result` and what it needs, unless they are at hand.
static void add_inner_steps(compiler *c, int result)
{
    if (c->value_of[result] >= 0)
        return;
    const pm_step *step = &c->kernel->steps[result];
    for (int i = 0; i < step->arg_count; i++)
        add_inner_steps(c, step->args[i]);
    c->value_of[result] = add_step(c, result);
}

// Lets the instruction before the last write where the last would copy its value to.
static void skip_last_copy(compiler *c, pm_destination destination)
{
    if (c->failed)
        return;
    const draft *copy = &c->drafts.items[c->drafts.count - 1];
    draft *maker = &c->drafts.items[copy->instruction.args[0]];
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
    c->drafts.count--;
}

static void add_result(compiler *c)
{
    const pm_kernel *kernel = c->kernel;
    int result = c->source->result;
    pumice_type type = kernel->steps[result].type;
    if (!c->source->stores) {
        pm_instruction *deliver = add_effect(c, pm_execute_deliver, type, UINT32_MAX);
        deliver->function = c->source->isa->helpers[PM_HELPER_COPY];
        add_step_arg(c, deliver, result);
        if (!deliver->turned)
            skip_last_copy(c, PM_TO_CALLER);
        return;
    }
    uint32_t loops = pm_store_loops(kernel);
    // A scan has opened its pass already.
    if (c->source->in_passes && (loops & c->inner))
        c->pass |= 1;
    for (int k = 0; k < kernel->store.index_count; k++)
        add_inner_steps(c, kernel->store.index[k]);
    add_inner_steps(c, result);
    pm_instruction *store = add_effect(c, pm_execute_store, type, loops);
    store->op = kernel->kind == PM_KERNEL_SCATTER ? kernel->combine : PM_OP_REPLACE;
    add_step_arg(c, store, result);
    if (set_access(c, store, &kernel->store, true) && store->op == PM_OP_REPLACE)
        skip_last_copy(c, PM_TO_STORE);
}

static void add_steps(compiler *c)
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
            c->value_of[s] = add_step(c, s);
    }
    add_result(c);
}

// A value that a repeating pass takes from an earlier one must last until that pass ends.
static void find_last_uses(draft *drafts, int count)
{
    int pass_end = count - 1;
    for (int id = count - 1; id >= 0; id--) {
        const draft *user = &drafts[id];
        if (user->pass != drafts[pass_end].pass)
            pass_end = id;
        for (int i = 0; i < user->instruction.arg_count; i++) {
            draft *used = &drafts[user->instruction.args[i]];
            bool repeated = user->pass % 2 == 1 && used->pass != user->pass;
            used->last_use = (int)pm_max(used->last_use, repeated ? pass_end : id);
        }
    }
}

typedef struct slot {
    size_t offset, bytes;
    int last_use;
} slot;

// Gives the bytes of scratch in all. Values of one size take turns in a slot.
static size_t place_values(draft *drafts, int count, const pm_tiling *tiling, slot *slots)
{
    size_t total = (size_t)pm_round_up(count * (int64_t)sizeof(pm_block), CACHE_LINE);
    int slot_count = 0;
    for (int id = 0; id < count; id++) {
        draft *value = &drafts[id];
        if (value->element_bytes == 0)
            continue;
        int64_t rows = loop_if_among(tiling->row_loop, value->loops) < 0 ? 1 : tiling->rows;
        int64_t columns =
            loop_if_among(tiling->column_loop, value->loops) < 0 ? 1 : tiling->columns;
        size_t bytes =
            (size_t)pm_round_up(rows * columns * (int64_t)value->element_bytes, CACHE_LINE);
        int found = 0;
        while (found < slot_count && (slots[found].bytes != bytes || slots[found].last_use >= id))
            found++;
        if (found == slot_count) {
            slots[slot_count++] = (slot){total, bytes, 0};
            total += bytes;
        }
        slots[found].last_use = value->last_use;
        value->instruction.offset = slots[found].offset;
    }
    return total;
}

static bool finish(pm_arena *arena, compiler *c, pm_formula *formula)
{
    draft *drafts = c->drafts.items;
    int count = (int)c->drafts.count;
    slot *slots = PM_NEW(c->scratch, slot, c->drafts.count);
    pm_instruction *instructions = PM_NEW(arena, pm_instruction, c->drafts.count);
    pm_pass *passes = PM_NEW(arena, pm_pass, (size_t)c->pass + 1);
    if (!slots || !instructions || !passes)
        return false;
    find_last_uses(drafts, count);
    *formula = (pm_formula){
        .passes = passes,
        .scratch_bytes = place_values(drafts, count, &c->source->tiling, slots),
    };
    for (int id = 0; id < count; id++) {
        instructions[id] = drafts[id].instruction;
        if (id == 0 || drafts[id].pass != drafts[id - 1].pass)
            passes[formula->pass_count++] =
                (pm_pass){.first = &instructions[id], .repeats = drafts[id].pass % 2 == 1};
        passes[formula->pass_count - 1].end = &instructions[id + 1];
    }
    return true;
}

bool pm_formula_compile(pm_arena *arena, const pm_formula_source *source, pm_formula *formula)
{
    pm_arena scratch = pm_arena_make(&arena->allocator);
    compiler c = {
        .source = source,
        .kernel = source->kernel,
        .scratch = &scratch,
        .inner = pm_role_loops(source->kernel, PM_LOOP_INNER),
    };
    memset(c.value_of, -1, sizeof(c.value_of));
    add_steps(&c);
    bool compiled = !c.failed && finish(arena, &c, formula);
    pm_arena_release(&scratch);
    return compiled;
}
