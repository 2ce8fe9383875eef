// The instructions that follow an access: loads, stores, indices and bounds.
#include <string.h>

#include "base/integers.h"
#include "cpu/formula/instruction.h"

enum {
    AT_ONCE = 64, // indexed elements or rows
};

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

static void read_block(const pm_instruction *self, const pm_block *out, const place *from,
                       int64_t rows, int64_t columns)
{
    if (self->function) {
        pm_block in = block_at(from, (int64_t)pumice_type_bits(self->storage) / 8);
        self->function(out, &in, rows, columns);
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
    if (replaces && self->function) {
        pm_block out = block_at(to, (int64_t)pumice_type_bits(self->storage) / 8);
        self->function(&out, in, rows, columns);
        return;
    }
    if (replaces && self->storage == PUMICE_FLOAT16 && to->step == 1 && in->step == 1) {
        for (int64_t row = 0; row < rows; row++)
            pm_convert((uint16_t *)to->buffer + to->at + row * to->pitch, PUMICE_FLOAT16,
                       pm_element_address(self, in->data, row * in->pitch), pm_held_as(self->type),
                       columns);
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

// Where `count` elements are in the buffer, from this one on: down its column, or along its row.
static void locate(const place *whole, const indices *by, int64_t row, int64_t column, bool down,
                   int64_t count, int64_t *at)
{
    int64_t first = whole->at + row * whole->pitch + column * whole->step;
    for (int64_t i = 0; i < count; i++)
        at[i] = first + i * (down ? whole->pitch : whole->step);
    for (int k = 0; k < by->access->index_count; k++) {
        const pm_block *block = &by->blocks[k];
        const int64_t bytes = by->types[k] == PUMICE_INT64 ? 8 : 4;
        const int64_t last = by->access->index_limit[k] - 1, stride = by->access->index_stride[k];
        const int64_t step = (down ? block->pitch : block->step) * bytes;
        const char *from =
            (const char *)block->data + (row * block->pitch + column * block->step) * bytes;
        for (int64_t i = 0; i < count; i++) {
            int64_t index;
            int32_t short_index;
            if (bytes == 8) {
                memcpy(&index, from + i * step, sizeof(index));
            } else {
                memcpy(&short_index, from + i * step, sizeof(short_index));
                index = short_index;
            }
            at[i] += pm_max(0, pm_min(index, last)) * stride;
        }
    }
}

// Loads or stores `count` runs of `length` elements. Run i starts at `at[i]` in the buffer, and at
// `values.pitch * i` in the block.
static void move_runs(const pm_instruction *self, const place *whole, const int64_t *at,
                      pm_block values, int64_t count, int64_t length)
{
    const bool stores = self->execute == pm_execute_store;
    if (!stores && length == 1 && self->storage == PUMICE_UINT8 && !self->wide &&
        !pm_type_is_float(self->type)) { // pixels
        for (int64_t i = 0; i < count; i++)
            ((int32_t *)values.data)[i * values.pitch] = ((const uint8_t *)whole->buffer)[at[i]];
        return;
    }
    const bool words = self->function == self->isa->helpers[PM_HELPER_COPY] &&
                       (!stores || self->op == PM_OP_REPLACE) &&
                       (length == 1 || (whole->step == 1 && values.step == 1));
    for (int64_t i = 0; i < count; i++) {
        pm_block run = {pm_element_address(self, values.data, i * values.pitch), 0, values.step};
        place there = {whole->buffer, at[i], 0, whole->step};
        if (words) {
            void *stored = (uint32_t *)there.buffer + there.at;
            void *to = stores ? stored : run.data, *from = stores ? run.data : stored;
            if (length == 1)
                memcpy(to, from, 4);
            else
                memcpy(to, from, 4 * (size_t)length);
        } else if (stores) {
            write_block(self, &there, &run, 1, length);
        } else {
            read_block(self, &run, &there, 1, length);
        }
    }
}

// Loads or stores a part of the block `values`, wherever the indices say.
static void move_indexed(const pm_instruction *self, const place *whole, const indices *by,
                         const pm_block *values, pm_interval rows, pm_interval columns)
{
    int64_t at[AT_ONCE];
    for (int64_t row = rows.first; row < rows.end; row += by->move ? 1 : AT_ONCE) {
        for (int64_t column = columns.first; column < columns.end;) {
            int64_t left = columns.end - column;
            int64_t count = pm_min(by->move ? left : rows.end - row, AT_ONCE);
            locate(whole, by, row, column, !by->move, count, at);
            pm_block runs = {
                pm_element_address(self, values->data, row * values->pitch + column * values->step),
                by->move ? values->step : values->pitch, values->step};
            move_runs(self, whole, at, runs, count, by->move ? 1 : left);
            column += by->move ? count : left;
        }
    }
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
    indices by = indices_of(self, frame);
    if (all_inside) {
        move_indexed(self, &from, &by, &out, (pm_interval){0, rows}, (pm_interval){0, columns});
        return;
    }
    pm_fill_block(self, &out, rows, columns);
    for (int64_t row = 0; row < rows; row++)
        move_indexed(self, &from, &by, &out, (pm_interval){row, row + 1},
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
    move_indexed(self, &to, &by, &value, (pm_interval){0, rows}, (pm_interval){0, columns});
}
