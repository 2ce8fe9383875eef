// A formula's instructions, and the functions that carry them out.
#ifndef PUMICE_CPU_FORMULA_INSTRUCTION_H
#define PUMICE_CPU_FORMULA_INSTRUCTION_H

#include "cpu/formula/formula.h"

// A block holds float32 for that and narrower floats, int32 or uint32 for bool and integers of up
// to 32 bits, and the 64-bit types as they are.
pumice_type pm_held_as(pumice_type type);

typedef void pm_execute(const pm_instruction *self, pm_frame *frame);

typedef enum pm_destination {
    PM_TO_SCRATCH,
    PM_TO_STORE, // straight to the address of `store`
    PM_TO_CALLER,
} pm_destination;

enum {
    PM_MAX_ARGS = 11,
};

// The scratch starts with a pm_block for each instruction: where its value is.
struct pm_instruction {
    pm_execute *execute;
    pm_block_function *function; // NULL: element by element, through the reference's operations
    int id, arg_count;
    int args[PM_MAX_ARGS];
    pumice_type type, arg_types[PM_MAX_ARGS];
    bool wide; // 64-bit elements
    // A value that changes from row to row only is `turned`: it is worked on as a single row. The
    // two loops are those of the block as it is worked on; -1 where the value does not change.
    bool turned;
    int row_loop, column_loop;
    int loop_count;
    pm_destination destination;
    size_t offset; // in the scratch

    pm_op op;
    pm_chain chain; // takes the place of a map's function, if it has links
    const pm_access *access, *store;
    pumice_type storage; // of the buffer that is loaded or stored
    bool in_place;       // a load may point into its buffer
    bool descending;
    int64_t kept;
    const pm_isa *isa;
    union {
        pm_scalar wide;
        float single;
        int32_t integer;
    } literal; // as it is held; also a load's fill
};

// In execute.c.
pm_execute pm_execute_literal, pm_execute_given, pm_execute_fill, pm_execute_map,
    pm_execute_deliver;
// args[0] is the running value, which they change in place.
pm_execute pm_execute_fold, pm_execute_scan;
// In access.c.
pm_execute pm_execute_index, pm_execute_inside, pm_execute_load, pm_execute_store;
// In sort.c. Its scratch has this many bytes for each column.
pm_execute pm_execute_sort;
enum {
    PM_SORT_BYTES = 16,
};

pm_scalar pm_block_get(const pm_block *block, pumice_type type, int64_t row, int64_t column);
void pm_block_set(const pm_block *block, pumice_type type, int64_t row, int64_t column,
                  pm_scalar value);

// Copies the instruction's literal into a block with a step of 1.
void pm_fill_block(const pm_instruction *self, const pm_block *out, int64_t rows, int64_t columns);

static inline int64_t pm_rows_of(const pm_instruction *self, const pm_frame *frame)
{
    return self->row_loop < 0 ? 1 : frame->rows;
}

static inline int64_t pm_columns_of(const pm_instruction *self, const pm_frame *frame)
{
    return self->column_loop < 0 ? 1 : self->turned ? frame->rows : frame->columns;
}

static inline pm_block *pm_values(const pm_frame *frame)
{
    return (pm_block *)(void *)frame->scratch;
}

static inline pm_block pm_operand(const pm_instruction *self, const pm_frame *frame, int arg)
{
    pm_block value = pm_values(frame)[self->args[arg]];
    if (self->turned)
        return (pm_block){value.data, 0, value.pitch};
    return value;
}

// Records where the instruction's value is, given the block as it is worked on.
static inline void pm_publish(const pm_instruction *self, const pm_frame *frame, pm_block block)
{
    int64_t moves = self->column_loop >= 0;
    pm_values(frame)[self->id] =
        self->turned ? (pm_block){block.data, 1, 0}
                     : (pm_block){block.data, self->row_loop < 0 ? 0 : block.pitch, moves};
}

static inline void *pm_element_address(const pm_instruction *self, void *data, int64_t index)
{
    return (char *)data + index * (self->wide ? 8 : 4);
}

// Publishes and gives the block that the instruction is to write.
static inline pm_block pm_output(const pm_instruction *self, const pm_frame *frame)
{
    pm_block out = {frame->scratch + self->offset, pm_columns_of(self, frame), 1};
    if (self->destination == PM_TO_CALLER) {
        out = frame->out;
    } else if (self->destination == PM_TO_STORE) {
        int64_t at = pm_linear_at(&self->store->at, frame->counters, self->loop_count);
        out.data = pm_element_address(self, frame->buffers[self->store->buffer], at);
        out.pitch = pm_stride(&self->store->at, self->row_loop);
    }
    pm_publish(self, frame, out);
    return out;
}

#endif
