// Sorting a row with a heap of the entries that are kept, so that the best few of many are cheap.
#include <math.h>
#include <string.h>

#include "cpu/formula/instruction.h"

typedef struct entry {
    uint64_t key;
    int64_t position;
} entry;

_Static_assert(sizeof(entry) == PM_SORT_BYTES, "an entry for each column");

// Unsigned order is the values' order, with -0 as 0 and NaN above all.
static uint64_t key_of(pm_scalar value, pumice_type type)
{
    const uint64_t sign = UINT64_C(1) << 63;
    if (!pm_type_is_float(type))
        return type == PUMICE_UINT64 ? (uint64_t)value.i : (uint64_t)value.i ^ sign;
    if (isnan(value.f))
        return UINT64_MAX;
    uint64_t bits = value.f == 0 ? 0 : (uint64_t)value.i;
    return bits & sign ? ~bits : bits | sign;
}

static bool before(entry a, entry b)
{
    return a.key < b.key || (a.key == b.key && a.position < b.position);
}

// Puts `item` at or below `at`, in a heap whose root comes last in order.
static void sink(entry *heap, int64_t count, int64_t at, entry item)
{
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && before(heap[child], heap[child + 1]);
        if (!before(item, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

void pm_execute_sort(const pm_instruction *self, pm_frame *frame)
{
    const pm_block in = pm_operand(self, frame, 0), out = pm_output(self, frame);
    const pumice_type type = self->arg_types[0];
    const int64_t kept = self->kept;
    entry *heap = out.data;
    for (int64_t i = 0; i < frame->columns; i++) {
        uint64_t key = key_of(pm_block_get(&in, type, 0, i), type);
        heap[i] = (entry){self->descending ? ~key : key, i};
    }
    for (int64_t i = kept / 2; i-- > 0;)
        sink(heap, kept, i, heap[i]);
    for (int64_t i = kept; i < frame->columns; i++) {
        if (before(heap[i], heap[0]))
            sink(heap, kept, 0, heap[i]);
    }
    for (int64_t count = kept; --count > 0;) {
        entry last = heap[0];
        sink(heap, count, 0, heap[count]);
        heap[count] = last;
    }
    // Each position overwrites only entries that have been read.
    for (int64_t i = 0; i < kept; i++)
        pm_block_set(&out, self->type, 0, i, (pm_scalar){.i = heap[i].position});
    frame->columns = kept;
}
