// Cutting from a growing graph the piece that some values need, down to those already in cells.
#ifndef PUMICE_RUNTIME_PIECE_H
#define PUMICE_RUNTIME_PIECE_H

#include "ir/builder.h"

// A value to be computed into a cell.
typedef struct pm_wanted {
    pm_value value;
    size_t cell;
    size_t result; // 1 + the routine's result that it is; 0 if none
    bool on_host;
} pm_wanted;

typedef PM_LIST(pm_wanted) pm_wanted_list;

typedef struct pm_note {
    bool held; // `cell` has the value, or will by the time that later programs run
    bool wanted;
    bool on_host; // as it was wanted, wherever it was computed
    size_t cell;
    size_t visit;
    pm_value copy;
    size_t turn; // see place.c
} pm_note;

// What the planner knows of each of a builder's values. Zero but for `builder` is empty.
typedef struct pm_ledger {
    pm_builder *builder;
    PM_LIST(pm_note) notes; // by id
    size_t visit;
} pm_ledger;

// Covers the values that were made since the last call.
pumice_status pm_ledger_update(pm_ledger *ledger);

static inline pm_note *pm_note_of(const pm_ledger *ledger, pm_value value)
{
    return &ledger->notes.items[value->id];
}

// Notes that the wanted values are now in their cells. Constants stay constants.
void pm_ledger_hold(pm_ledger *ledger, const pm_wanted *wanted, size_t count);

// The value that a chain of views and reshapes starts from, or the first on the way that is held.
pm_value pm_under_views(const pm_ledger *ledger, pm_value value);

typedef PM_LIST(pm_value) pm_value_list;

// The wanted values and all that they need, sources first. What a held value needs is left out.
pumice_status pm_collect_needs(pm_ledger *ledger, const pm_wanted *wanted, size_t count,
                               pm_value_list *needs);

// A graph of its own, in which the held values are inputs. It lives in the builder's arena.
typedef struct pm_piece {
    pm_graph graph;
    pm_value_list originals; // by the id of their copies
    pm_value_list inputs;
    pm_value *outputs;
    size_t output_count;
} pm_piece;

pumice_status pm_cut_piece(pm_ledger *ledger, const pm_wanted *wanted, size_t count,
                           pm_piece *piece);

#endif
