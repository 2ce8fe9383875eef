// Kernels between the passes: fused, but with accesses still in the coordinates of their values.
//
//   use integers -> recompose -> collect -> survey -> fuse -> link -> lay out, with loops and
//   packing -> split deep products -> join attention -> stages
#ifndef PUMICE_PASSES_DRAFT_H
#define PUMICE_PASSES_DRAFT_H

#include "passes/schedule.h"

// One of the bounds that enclose a place, innermost first.
typedef struct pm_guard {
    pm_bound bound;
    const struct pm_guard *outer;
    int depth; // 1 for the outermost
} pm_guard;

// Which element of a value an iteration touches.
typedef struct pm_place {
    pm_linear *at; // by axis; when `flat`, just one: the row-major position
    bool flat;
    const pm_guard *guard;
    int index_count; // axes whose coordinate is a step's value
    int index[PM_MAX_INDICES], index_axis[PM_MAX_INDICES];
} pm_place;

// Steps are made consumers first, and are blank until the sweep reaches their value.
typedef struct pm_draft_step {
    pm_step step;
    int same_as;              // another step that stands for this one, or -1
    pm_value value;           // a load's source
    int buffer;               // that holds it; -1 for a constant
    pm_place place;           // of a load, an index (at[0]) or an inside test
    const pm_guard *enclosed; // an inside test covers place.guard up to, but not, this one
    bool is_padding;          // a select between a padded view's source and its fill
} pm_draft_step;

typedef struct pm_linear_run {
    pm_linear *first;
    int count;
} pm_linear_run;

typedef struct pm_draft {
    pm_kernel kernel; // loops in the order of their making, until they are tidied
    PM_LIST(pm_draft_step) steps;
    PM_LIST(pm_linear_run) linears; // all that must follow when a loop is split
    PM_LIST(int) origins;
    pm_value stored; // the value that `store` is a place in
    pm_place store;
    int open;      // the loads that it would have if nothing more were fused
    bool windowed; // reduces overlapping windows
    bool keep_fp32;
    bool absorbed;     // has become a feeder
    pm_value visiting; // the value that `asked` is the latest distinct request for
    const struct pm_request *asked;

    // After linking, by step of `kernel`.
    pm_step *linked;
    const pm_draft_step **sources;
    pm_access **accesses;
} pm_draft;

// What the passes know of a value, by id.
typedef struct pm_facts {
    int64_t count;
    int uses;
    int depth;           // the most anchors on a path from the inputs
    int tree_size;       // maps to recompute it from inputs and constants; PM_COSTLY if anchored
    bool weightless;     // needs no buffer: made of scalars and indices
    double leaf_bytes;   // constants: the size of what it is computed from
    pm_value row_reduce; // a reduction of the same size that it is a map of
    bool decodes;        // a narrow integer, widened to int32 and perhaps less a zero point
    bool after_product;  // a contraction, or a map that could be in its kernel
    bool exact;          // feeds an index, so it is never narrowed
    int port;            // the input that it is, or -1
    int buffer;          // that a kernel stores it in, or -1
    bool row_major;      // addressed by position
    int inner_axis;      // contiguous in memory; -1 until chosen
    bool beside_product; // a contraction or a window reads or writes it
    struct pm_request *requests;
} pm_facts;

enum {
    PM_COSTLY = 1000,
};

typedef struct pm_work {
    pm_arena *arena;   // for the program
    pm_arena *scratch; // for the passes
    const pm_target *target;
    const pm_graph *graph;
    pumice_error *err;
    PM_LIST(pm_value) values; // the live ones, sources first, by rising depth
    pm_facts *facts;
    PM_LIST(pm_draft *) drafts; // consumers first
    PM_LIST(pm_buffer) buffers;
} pm_work;

// quantised.c: replaces `outputs` by equals in which the float arithmetic between quantised values
// is integer arithmetic. They differ only by rounding: sums become exact, and scales that follow
// each other are multiplied first. work->graph may become a larger graph.
pumice_status pm_use_integers(pm_work *work, pm_value *outputs, size_t output_count);

// recompose.c: replaces `outputs` by equals whose long sorts, scans and scatters are made of
// primitives that run in parallel. work->graph may become a larger graph.
pumice_status pm_recompose(pm_work *work, pm_value *outputs, size_t output_count);

bool pm_scatters_atomically(const pm_target *target, pm_value scatter);

// collect.c: replaces `outputs` by equals that have no reduction longer than target->max_row.
// Fills work->values, and gives a bound on their ids.
pumice_status pm_collect_values(pm_work *work, pm_value *outputs, size_t output_count, int *id_end);

// survey.c: fills work->facts and orders work->values.
pumice_status pm_survey(pm_work *work, int id_end);
int64_t pm_reduced_count(pm_value value);
bool pm_stays_unfolded(const pm_work *work, pm_value constant);

// fuse.c: makes the drafts, and a buffer for each value that one stores. The ports have theirs.
pumice_status pm_fuse(pm_work *work, const pm_value *outputs, size_t output_count,
                      int first_output_buffer);

// link.c: puts the steps in order, and settles the kernel's kind and its loops' roles.
pumice_status pm_link(pm_work *work, pm_draft *draft);

// Makes room for `count` steps after the linked step `old`. The last of them takes its place for
// all its users. Not for a scatter.
pumice_status pm_insert_steps(pm_work *work, pm_draft *draft, int old, int count);

// layout.c: chooses each buffer's order and storage, and turns places into addresses.
pumice_status pm_lay_out(pm_work *work);
pumice_type pm_storage_type(const pm_target *target, pumice_type type, pm_buffer_kind kind);

// loops.c: orders the loops by role and stride; merges those that count as one.
void pm_order_loops(pm_draft *draft);
void pm_merge_loops(pm_draft *draft);
void pm_find_dependences(pm_draft *draft);
// Shortens a loop, and counts its parts in a new first loop, which is outer.
void pm_cut_loop(pm_draft *draft, int loop, int64_t parts);

// packing.c: gives each constant load a buffer in the order of the ordered loops.
pumice_status pm_pack_constants(pm_work *work, pm_draft *draft);

// split_deep.c: lets products store partial sums, which their readers add up.
pumice_status pm_split_deep_products(pm_work *work);

// attention.c: gives kernels their feeders, and drops those from the drafts.
pumice_status pm_join_attention(pm_work *work);

// stages.c: gives the program its kernels, each with its stage, and each buffer its lifetime.
pumice_status pm_assign_stages(pm_work *work, pm_program *program);

#endif
