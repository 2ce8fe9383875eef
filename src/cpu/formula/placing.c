// Gives the values of a formula their places in scratch.
#include "base/integers.h"
#include "cpu/formula/compiler.h"

enum {
    CACHE_LINE = 64,
};

// A value that a repeating pass takes from an earlier one must last until that pass ends.
static void find_last_uses(pm_sketch *sketches, int count)
{
    int pass_end = count - 1;
    for (int id = count - 1; id >= 0; id--) {
        const pm_sketch *user = &sketches[id];
        if (user->pass != sketches[pass_end].pass)
            pass_end = id;
        for (int i = 0; user->instruction.execute && i < user->instruction.arg_count; i++) {
            pm_sketch *used = &sketches[user->instruction.args[i]];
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
static size_t place_values(pm_sketch *sketches, int count, const pm_tiling *tiling, slot *slots)
{
    size_t total = (size_t)pm_round_up(count * (int64_t)sizeof(pm_block), CACHE_LINE);
    int slot_count = 0;
    for (int id = 0; id < count; id++) {
        pm_sketch *value = &sketches[id];
        if (value->element_bytes == 0 || !value->instruction.execute)
            continue;
        int64_t rows =
            value->instruction.row_loop >= 0 || value->instruction.turned ? tiling->rows : 1;
        int64_t columns =
            value->instruction.column_loop >= 0 && !value->instruction.turned ? tiling->columns : 1;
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

bool pm_place_formula(pm_arena *arena, pm_compiler *c, pm_formula *formula)
{
    pm_sketch *sketches = c->sketches.items;
    int count = (int)c->sketches.count;
    slot *slots = PM_NEW(c->scratch, slot, c->sketches.count);
    pm_instruction *instructions = PM_NEW(arena, pm_instruction, c->sketches.count);
    pm_pass *passes = PM_NEW(arena, pm_pass, (size_t)c->pass + 1);
    if (!slots || !instructions || !passes)
        return false;
    find_last_uses(sketches, count);
    *formula = (pm_formula){
        .passes = passes,
        .scratch_bytes = place_values(sketches, count, &c->source->tiling, slots),
    };
    for (int id = 0, pass = -1; id < count; id++) {
        if (!sketches[id].instruction.execute)
            continue;
        if (sketches[id].pass != pass) {
            pass = sketches[id].pass;
            passes[formula->pass_count++] =
                (pm_pass){.first = instructions, .repeats = pass % 2 == 1};
        }
        *instructions++ = sketches[id].instruction;
        passes[formula->pass_count - 1].end = instructions;
    }
    return true;
}
