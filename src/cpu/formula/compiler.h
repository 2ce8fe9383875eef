// The state of a formula's compilation.
#ifndef PUMICE_CPU_FORMULA_COMPILER_H
#define PUMICE_CPU_FORMULA_COMPILER_H

#include "cpu/formula/instruction.h"

// A run of steps as a chain: see pm_chain.
typedef struct pm_chain_draft {
    pm_chain chain;
    int step; // the last
    int input, operands[PM_LINK_COUNT];
    double low, high; // what the result is known to lie within, unless it is NaN
} pm_chain_draft;

// An instruction, with what is known of it only while compiling.
typedef struct pm_sketch {
    pm_instruction instruction; // without `execute` once a chain has taken it over
    uint32_t loops;
    size_t element_bytes; // of its scratch; 0 for none
    int pass, last_use;
    pm_chain_draft as_chain; // no links if it cannot be one
} pm_sketch;

typedef struct pm_compiler {
    const pm_formula_source *source;
    const pm_kernel *kernel;
    pm_arena *scratch;
    PM_LIST(pm_sketch) sketches;
    bool failed;
    pm_sketch spare; // stands in after a failure
    uint32_t inner;
    int pass;                   // odd passes repeat
    int value_of[PM_MAX_STEPS]; // an instruction, or -1
    int uses[PM_MAX_STEPS];
} pm_compiler;

static inline pm_sketch *pm_sketch_at(pm_compiler *c, int id)
{
    return c->failed ? &c->spare : &c->sketches.items[id];
}

// The result lasts until the next is added.
pm_instruction *pm_emit(pm_compiler *c, pm_execute *execute, pumice_type type, uint32_t loops);
int pm_emit_literal(pm_compiler *c, pumice_type type, pm_scalar value);
void pm_give_arg(pm_instruction *instruction, int value, pumice_type type);
void pm_give_step(const pm_compiler *c, pm_instruction *instruction, int step);

// In maps.c. `number` is the step's own, or -1. Gives the instruction that has its value.
int pm_emit_map(pm_compiler *c, const pm_step *step, int number);

// The fold for this operation; NULL if it has no vector form.
pm_block_function *pm_fold_function(const pm_isa *isa, pm_op op, pumice_type type);

// In chains.c. `*drafted` is the step as a chain, which continues that of an operand if it can; it
// has no links if the step cannot be in one. Gives the chain's instruction if it continues, else
// -1.
int pm_emit_chain(pm_compiler *c, int step, pm_chain_draft *drafted);

// In placing.c: gives each value its scratch, and copies the instructions to `arena`.
bool pm_place_formula(pm_arena *arena, pm_compiler *c, pm_formula *formula);

#endif
