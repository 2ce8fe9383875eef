// Raster, and the While that repeats strided commands (formats/mnn/operators.h). ops/mnn_regions.c
// describes the nodes.
#include <inttypes.h>

#include "formats/mnn/operators.h"

enum {
    LIST_INTS = 1,

    REGION_SIZES = 2, // after the source's view and the destination's
    VIEW_OFFSET = 0,
    VIEW_STRIDES = 1,

    LOOP_SLOTS = 0,
    LOOP_OUTPUTS = 1,
    LOOP_INPUTS = 2,
    LOOP_DESCRIPTIONS = 3,
    LOOP_COUNT = 5,
    LOOP_COMMANDS = 6,
    LOOP_FIRST_COMMANDS = 7,

    COMMAND_OP = 0,
    COMMAND_STEPS = 1,
    COMMAND_SIZES = 2,
    COMMAND_SLOTS = 3,
    COMMAND_VIEWS = 4,
    COMMAND_FUSE = 5,
    COMMAND_ITERATORS = 6,
};

enum {
    REGION_NUMBERS = 11,
    MOST_OPERANDS = 4,
};

static pm_flat_vector attribute_ints(pm_flat extra, const char *key)
{
    return pm_flat_list(pm_flat_table(pm_mnn_find_attribute(extra, key), ATTRIBUTE_LIST), LIST_INTS,
                        4);
}

static void copy_three(int64_t *to, pm_flat table, int slot)
{
    pm_flat_vector numbers = pm_flat_list(table, slot, 4);
    for (size_t k = 0; k < 3; k++)
        to[k] = pm_flat_int_at(numbers, k);
}

static void set_described_regions(pm_mnn_op *op, pm_flat described)
{
    pm_flat_vector regions = pm_flat_list(described, DESCRIBED_REGIONS, 4);
    int64_t *numbers = PM_SCRATCH(op->r, int64_t, regions.count * REGION_NUMBERS);
    for (size_t k = 0; k < regions.count && !op->r->status; k++) {
        pm_flat region = pm_flat_table_at(regions, k);
        int64_t *next = numbers + k * REGION_NUMBERS;
        for (int side = 0; side < 2; side++, next += 4) {
            next[0] = pm_flat_int(pm_flat_table(region, side), VIEW_OFFSET, 0);
            copy_three(next + 1, pm_flat_table(region, side), VIEW_STRIDES);
        }
        copy_three(next, region, REGION_SIZES);
    }
    pm_mnn_set_ints(op, "regions", numbers, regions.count * REGION_NUMBERS);
}

void pm_mnn_raster(pm_mnn_op *op)
{
    int layout;
    if (op->parameter.at) {
        pm_mnn_set_list(op, "shape", attribute_ints(op->parameter, "shape"));
        pm_mnn_set_list(op, "regions", attribute_ints(op->parameter, "region"));
        pm_flat format = pm_mnn_find_attribute(op->parameter, "format");
        layout = format.at ? pm_flat_int(format, ATTRIBUTE_INT, 0) : (int)op->out_layouts[0];
    } else {
        pm_flat blob = pm_flat_table(op->described[0], DESCRIBED_BLOB);
        pm_mnn_set_list(op, "shape", pm_flat_list(blob, BLOB_DIMS, 4));
        set_described_regions(op, op->described[0]);
        layout = pm_flat_byte(blob, BLOB_LAYOUT, PM_NCHW);
    }
    op->out_layouts[0] = pm_mnn_layout_of(op->r, layout);
    op->out[0] = pm_mnn_emit(op, "mnn.Raster", op->in, op->in_count);
}

// The tensors that a loop's commands refer to.
typedef struct slots {
    pm_mnn_op *op;
    int *values;
    size_t count;
} slots;

// Some iterations of one command, done at once.
typedef struct pass {
    pm_flat command;
    int64_t first, count;
} pass;

static int *slot_at(const slots *s, pm_flat_vector indices, size_t k)
{
    size_t index = (size_t)pm_flat_int_at(indices, k);
    if (k >= indices.count || index >= s->count)
        pm_malformed(s->op->r, "a command refers to a tensor that the loop lacks");
    return &s->values[s->op->r->status ? s->count : index];
}

static int read_slot(const slots *s, pm_flat_vector indices, size_t k)
{
    int value = *slot_at(s, indices, k);
    if (value == PM_NO_VALUE)
        pm_cannot_read(s->op->r, "a loop with tensors of its own is not supported");
    return value;
}

// Gives the tensor that replaces the iteration's number, if there is one. An operand of a product
// does not move along `unused`, one of its three loops.
static int set_view(const slots *s, const pass *p, size_t operand, int unused)
{
    pm_flat view = pm_flat_table_at(pm_flat_list(p->command, COMMAND_VIEWS, 4), operand);
    int64_t sizes[4] = {p->count};
    int64_t strides[4] = {pm_flat_int_at(pm_flat_list(p->command, COMMAND_STEPS, 4), operand)};
    copy_three(sizes + 1, p->command, COMMAND_SIZES);
    copy_three(strides + 1, view, VIEW_STRIDES);
    if (unused)
        sizes[unused] = 1;
    pm_mnn_set_int(s->op, "first", p->first);
    pm_mnn_set_int(s->op, "offset", pm_flat_int(view, VIEW_OFFSET, 0));
    pm_mnn_set_ints(s->op, "sizes", sizes, 4);
    pm_mnn_set_ints(s->op, "strides", strides, 4);
    pm_flat_vector iterators = pm_flat_list(p->command, COMMAND_ITERATORS, 4);
    bool indirect = operand < iterators.count && pm_flat_int_at(iterators, operand) >= 0;
    return indirect ? read_slot(s, iterators, operand) : PM_NO_VALUE;
}

static int read_operand(const slots *s, const pass *p, size_t operand, int unused)
{
    int source = read_slot(s, pm_flat_list(p->command, COMMAND_SLOTS, 4), operand);
    int iterator = set_view(s, p, operand, unused);
    return PM_EMIT(s->op, "mnn.ReadRegion", source, iterator);
}

// The loops are (iteration, row, inner, column).
static int multiply(const slots *s, const pass *p)
{
    int a = read_operand(s, p, 1, 3);
    int b = read_operand(s, p, 2, 1);
    int product = PM_EMIT(s->op, "mnn.RegionProduct", a, b);
    if (pm_flat_list(p->command, COMMAND_SLOTS, 4).count < MOST_OPERANDS)
        return product;
    return PM_EMIT(s->op, "Add", product, read_operand(s, p, 3, 2));
}

static int apply(const slots *s, const pass *p, pm_mnn_op *inner)
{
    int in[2], out = PM_NO_VALUE;
    pm_mnn_layout layouts[3] = {PM_NCHW};
    bool constant[2] = {false};
    inner->in_count = inner->row->least_inputs;
    for (size_t k = 0; k < inner->in_count; k++)
        in[k] = read_operand(s, p, 1 + k, 0);
    if (inner->row->type == TYPE_UNARY && !inner->parameter.at)
        return in[0];
    pm_mnn_op bound = *inner;
    bound.in = in;
    bound.in_layouts = layouts;
    bound.in_constant = constant;
    bound.out = &out;
    bound.out_layouts = layouts + 2;
    bound.out_count = 1;
    pm_mnn_translate(&bound);
    return out;
}

static void run_command(const slots *s, const pass *p)
{
    pm_mnn_op *op = s->op;
    pm_mnn_op inner = {.r = op->r, .graph = op->graph, .name = op->name, .index = op->index};
    inner.table = pm_flat_table(p->command, COMMAND_OP);
    pm_mnn_identify(&inner);
    int type = inner.row->type;
    if (type != TYPE_UNARY && type != TYPE_BINARY && type != TYPE_MATMUL) {
        pm_cannot_read(op->r, "a loop over %s is not supported", inner.row->name);
        return;
    }
    int result = type == TYPE_MATMUL ? multiply(s, p) : apply(s, p, &inner);
    pm_flat_vector indices = pm_flat_list(p->command, COMMAND_SLOTS, 4);
    int before = read_slot(s, indices, 0);
    int iterator = set_view(s, p, 0, type == TYPE_MATMUL ? 2 : 0);
    pm_mnn_set_int(op, "code", pm_flat_int(p->command, COMMAND_FUSE, -1));
    *slot_at(s, indices, 0) = PM_EMIT(op, "mnn.WriteRegion", before, result, iterator);
}

static bool reads_its_result(pm_flat command)
{
    pm_flat_vector indices = pm_flat_list(command, COMMAND_SLOTS, 4);
    for (size_t k = 1; k < indices.count; k++)
        if (pm_flat_int_at(indices, k) == pm_flat_int_at(indices, 0))
            return true;
    return false;
}

// Outputs start as zeros, so a first command without an operator has nothing to do.
static void run_commands(const slots *s, pm_flat loop)
{
    pm_reader *r = s->op->r;
    pm_flat_vector first = pm_flat_list(loop, LOOP_FIRST_COMMANDS, 4);
    for (size_t k = 0; k < first.count && !r->status; k++)
        if (pm_flat_table(pm_flat_table_at(first, k), COMMAND_OP).at)
            run_command(s, &(pass){pm_flat_table_at(first, k), 0, 1});

    pm_flat_vector commands = pm_flat_list(loop, LOOP_COMMANDS, 4);
    int64_t count = commands.count ? pm_flat_int(loop, LOOP_COUNT, 0) : 0;
    bool at_once = commands.count == 1 && !reads_its_result(pm_flat_table_at(commands, 0));
    if (!at_once && count > 0 && (uint64_t)count * commands.count > r->options.max_nodes)
        pm_reject(r, PUMICE_LIMIT_EXCEEDED,
                  "written out, its %" PRId64 " iterations are past the limit of %" PRIu64 " nodes",
                  count, r->options.max_nodes);
    for (int64_t done = 0, step = at_once ? count : 1; done < count && !r->status; done += step)
        for (size_t k = 0; k < commands.count && !r->status; k++)
            run_command(s, &(pass){pm_flat_table_at(commands, k), done, step});
}

void pm_mnn_region_loop(pm_mnn_op *op)
{
    pm_reader *r = op->r;
    pm_flat loop = op->parameter;
    slots s = {op, NULL, (size_t)pm_max(pm_flat_int(loop, LOOP_SLOTS, 0), 0)};
    pm_flat_spend(loop.file, (uint64_t)s.count * sizeof(int));
    s.values = PM_SCRATCH(r, int, s.count + 1); // the last takes what is written after a failure
    if (!s.values)
        return;
    for (size_t k = 0; k < s.count; k++)
        s.values[k] = PM_NO_VALUE;

    pm_flat_vector inputs = pm_flat_list(loop, LOOP_INPUTS, 4);
    pm_flat_vector outputs = pm_flat_list(loop, LOOP_OUTPUTS, 4);
    pm_flat_vector descriptions = pm_flat_list(loop, LOOP_DESCRIPTIONS, 4);
    for (size_t k = 0; k < op->in_count; k++)
        *slot_at(&s, inputs, k) = op->in[k];
    for (size_t k = 0; k < op->out_count; k++) {
        pm_flat described =
            k < descriptions.count ? pm_flat_table_at(descriptions, k) : op->described[k];
        pm_flat blob = pm_flat_table(described, DESCRIBED_BLOB);
        op->out_layouts[k] = pm_mnn_layout_of(r, pm_flat_byte(blob, BLOB_LAYOUT, PM_NCHW));
        pm_mnn_set_list(op, "shape", pm_flat_list(blob, BLOB_DIMS, 4));
        int zeros = pm_mnn_emit(op, "mnn.Raster", NULL, 0);
        pumice_type type = pm_mnn_type(r, pm_flat_int(blob, BLOB_TYPE, ELEMENT_FLOAT));
        *slot_at(&s, outputs, k) = pm_mnn_cast(op, zeros, type);
    }
    run_commands(&s, loop);
    for (size_t k = 0; k < op->out_count; k++)
        op->out[k] = *slot_at(&s, outputs, k);
}
