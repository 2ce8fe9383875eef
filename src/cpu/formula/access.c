// The instructions that follow an access: loads, stores, indices and bounds.
#include <string.h>

#include "base/integers.h"
#include "cpu/formula/instruction.h"

// A block of a buffer. It counts elements, which may be narrower than a byte.
typedef struct place {
    void *buffer;
    int64_t at, pitch, step;
} place;

pm_interval pm_narrow_interval(pm_interval range, int64_t at, int64_t stride, int64_t limit)
{
    if (stride < 0) {
        at = limit - 1 - at;
        stride = -stride;
    }
    if (at + range.first * stride < 0)
        range.first = stride ? pm_min(range.end, pm_ceil_div(-at, stride)) : range.end;
    if (range.first < range.end && at + (range.end - 1) * stride >= limit)
        range.end = pm_max(range.first, at < limit ? pm_ceil_div(limit - at, stride) : 0);
    return range;
}

static place place_of(const pm_instruction *self, const pm_frame *frame)
{
    const pm_linear *at = &self->access->at;
    return (place){frame->buffers[self->access->buffer],
                   pm_linear_at(at, frame->counters, self->loop_count),
                   pm_stride(at, self->row_loop), pm_stride(at, self->column_loop)};
}

static pm_block block_at(const place *memory, int64_t element_bytes)
{
    return (pm_block){(char *)memory->buffer + memory->at * element_bytes, memory->pitch,
                      memory->step};
}

static void copy_wide(const pm_block *out, const pm_block *in, int64_t rows, int64_t columns)
{
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++)
            memcpy((int64_t *)out->data + row * out->pitch + column * out->step,
                   (const int64_t *)in->data + row * in->pitch + column * in->step, 8);
    }
}

static void read_block(const pm_instruction *self, const pm_block *out, const place *from,
                       int64_t rows, int64_t columns)
{
    if (self->function || self->storage == pm_held_as(self->type)) {
        pm_block in = block_at(from, (int64_t)pumice_type_bits(self->storage) / 8);
        (self->function ? self->function : copy_wide)(out, &in, rows, columns);
        return;
    }
    pm_strided to_layout = {pm_held_as(self->type), 0, (int64_t[]){out->pitch, 1}};
    pm_strided from_layout = {self->storage, from->at, (int64_t[]){from->pitch, from->step}};
    pm_copy_strided(out->data, to_layout, from->buffer, from_layout, 2, (int64_t[]){rows, columns});
}

static void write_block(const pm_instruction *self, const place *to, const pm_block *in,
                        int64_t rows, int64_t columns)
{
    bool replaces = self->op == PM_OP_REPLACE;
    if (replaces && (self->function || self->storage == pm_held_as(self->type))) {
        pm_block out = block_at(to, (int64_t)pumice_type_bits(self->storage) / 8);
        (self->function ? self->function : copy_wide)(&out, in, rows, columns);
        return;
    }
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++) {
            int64_t at = to->at + row * to->pitch + column * to->step;
            pm_scalar value = pm_block_get(in, self->type, row, column);
            if (!replaces) {
                pm_scalar args[] = {pm_element_load(self->storage, to->buffer, at), value};
                value = pm_op_apply(self->op, self->type, self->type, args);
            }
            pm_element_store(self->storage, to->buffer, at, value);
        }
    }
}

// The blocks of an access's indices, which are the instruction's last operands.
typedef struct indices {
    const pm_access *access;
    pm_block blocks[PM_MAX_INDICES];
    const pumice_type *types;
    bool move; // from column to column
} indices;

static indices indices_of(const pm_instruction *self, const pm_frame *frame)
{
    int first = self->arg_count - self->access->index_count;
    indices found = {.access = self->access, .types = self->arg_types + first};
    for (int k = 0; k < self->access->index_count; k++) {
        found.blocks[k] = pm_operand(self, frame, first + k);
        found.move |= found.blocks[k].step != 0;
    }
    return found;
}

// `whole` from this element on.
static place place_from(const place *whole, const indices *by, int64_t row, int64_t column)
{
    place rest = *whole;
    rest.at += row * whole->pitch + column * whole->step;
    for (int k = 0; k < by->access->index_count; k++) {
        int64_t index = pm_block_get(&by->blocks[k], by->types[k], row, column).i;
        rest.at +=
            pm_max(0, pm_min(index, by->access->index_limit[k] - 1)) * by->access->index_stride[k];
    }
    return rest;
}

// Where each bound stands at the block's first element. True if all hold in the whole block.
static bool locate_bounds(const pm_instruction *self, const pm_frame *frame,
                          int64_t starts[PM_MAX_BOUNDS])
{
    bool hold = true;
    for (int i = 0; i < self->access->bound_count; i++) {
        const pm_bound *bound = &self->access->bounds[i];
        starts[i] = pm_linear_at(&bound->at, frame->counters, self->loop_count);
        int64_t down = pm_stride(&bound->at, self->row_loop) * (pm_rows_of(self, frame) - 1);
        int64_t across =
            pm_stride(&bound->at, self->column_loop) * (pm_columns_of(self, frame) - 1);
        hold &= starts[i] + pm_min(down, 0) + pm_min(across, 0) >= 0 &&
                starts[i] + pm_max(down, 0) + pm_max(across, 0) < bound->limit;
    }
    return hold;
}

static pm_interval columns_inside(const pm_instruction *self, const int64_t *starts, int64_t row,
                                  int64_t columns)
{
    pm_interval inside = {0, columns};
    for (int i = 0; i < self->access->bound_count; i++) {
        const pm_bound *bound = &self->access->bounds[i];
        inside = pm_narrow_interval(inside, starts[i] + row * pm_stride(&bound->at, self->row_loop),
                                    pm_stride(&bound->at, self->column_loop), bound->limit);
    }
    return inside;
}

void pm_execute_index(const pm_instruction *self, pm_frame *frame)
{
    const pm_linear *at = &self->access->at;
    pm_block out = pm_output(self, frame);
    int64_t start = pm_linear_at(at, frame->counters, self->loop_count);
    int64_t columns = pm_columns_of(self, frame), step = pm_stride(at, self->column_loop);
    for (int64_t row = 0; row < pm_rows_of(self, frame); row++) {
        void *to = pm_element_address(self, out.data, row * out.pitch);
        int64_t first = start + row * pm_stride(at, self->row_loop);
        for (int64_t column = 0; column < columns; column++) {
            if (self->wide)
                ((int64_t *)to)[column] = first + column * step;
            else
                ((int32_t *)to)[column] = (int32_t)(first + column * step);
        }
    }
}

void pm_execute_inside(const pm_instruction *self, pm_frame *frame)
{
    pm_block out = pm_output(self, frame);
    int64_t starts[PM_MAX_BOUNDS], columns = pm_columns_of(self, frame);
    locate_bounds(self, frame, starts);
    for (int64_t row = 0; row < pm_rows_of(self, frame); row++) {
        pm_interval inside = columns_inside(self, starts, row, columns);
        for (int64_t column = 0; column < columns; column++)
            ((int32_t *)out.data)[row * out.pitch + column] =
                column >= inside.first && column < inside.end;
    }
}

static void load_columns(const pm_instruction *self, char *row_data, const place *whole,
                         const indices *by, int64_t row, pm_interval columns)
{
    int64_t run = by->move ? 1 : columns.end - columns.first;
    for (int64_t column = columns.first; column < columns.end; column += run) {
        pm_block out = {pm_element_address(self, row_data, column), 0, 1};
        place from = place_from(whole, by, row, column);
        if (run == 1 && self->storage == PUMICE_FLOAT32 && !self->wide)
            memcpy(out.data, (const float *)from.buffer + from.at, sizeof(float));
        else
            read_block(self, &out, &from, 1, run);
    }
}

// Loads a block whose bounds leave a rectangle. False if one of them slants.
static bool load_rectangle(const pm_instruction *self, const pm_block *out, place from,
                           const int64_t *starts, int64_t rows, int64_t columns)
{
    pm_interval down = {0, rows}, across = {0, columns};
    for (int i = 0; i < self->access->bound_count; i++) {
        const pm_bound *bound = &self->access->bounds[i];
        int64_t pitch = pm_stride(&bound->at, self->row_loop);
        int64_t step = pm_stride(&bound->at, self->column_loop);
        if (pitch && step)
            return false;
        pm_interval *range = step ? &across : &down;
        *range = pm_narrow_interval(*range, starts[i], pitch + step, bound->limit);
    }
    const pm_interval parts[][2] = {
        {down, across},
        {{0, down.first}, {0, columns}},
        {{down.end, rows}, {0, columns}},
        {down, {0, across.first}},
        {down, {across.end, columns}},
    };
    from.at += down.first * from.pitch + across.first * from.step;
    for (size_t i = 0; i < PM_COUNT(parts); i++) {
        int64_t height = parts[i][0].end - parts[i][0].first;
        int64_t width = parts[i][1].end - parts[i][1].first;
        if (height == 0 || width == 0)
            continue;
        int64_t corner = parts[i][0].first * out->pitch + parts[i][1].first;
        pm_block part = {pm_element_address(self, out->data, corner), out->pitch, 1};
        if (i == 0)
            read_block(self, &part, &from, height, width);
        else
            pm_fill_block(self, &part, height, width);
    }
    return true;
}

void pm_execute_load(const pm_instruction *self, pm_frame *frame)
{
    int64_t rows = pm_rows_of(self, frame), columns = pm_columns_of(self, frame);
    place from = place_of(self, frame);
    int64_t starts[PM_MAX_BOUNDS];
    bool all_inside = locate_bounds(self, frame, starts);
    if (all_inside && self->in_place) {
        pm_publish(self, frame, block_at(&from, self->wide ? 8 : 4));
        return;
    }
    pm_block out = pm_output(self, frame);
    if (all_inside && self->arg_count == 0) {
        read_block(self, &out, &from, rows, columns);
        return;
    }
    if (self->arg_count == 0 && load_rectangle(self, &out, from, starts, rows, columns))
        return;
    if (!all_inside)
        pm_fill_block(self, &out, rows, columns);
    indices by = indices_of(self, frame);
    for (int64_t row = 0; row < rows; row++)
        load_columns(self, pm_element_address(self, out.data, row * out.pitch), &from, &by, row,
                     columns_inside(self, starts, row, columns));
}

void pm_execute_store(const pm_instruction *self, pm_frame *frame)
{
    int64_t rows = pm_rows_of(self, frame), columns = pm_columns_of(self, frame);
    place to = place_of(self, frame);
    pm_block value = pm_operand(self, frame, 0);
    if (self->arg_count == 1) {
        write_block(self, &to, &value, rows, columns);
        return;
    }
    indices by = indices_of(self, frame);
    int64_t run = by.move ? 1 : columns;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t column = 0; column < columns; column += run) {
            pm_block part = value;
            part.data =
                pm_element_address(self, value.data, row * value.pitch + column * value.step);
            place rest = place_from(&to, &by, row, column);
            write_block(self, &rest, &part, 1, run);
        }
    }
}
