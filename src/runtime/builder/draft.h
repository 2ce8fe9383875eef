// A model while the public builder makes it. A pumice_value is the value's id in the graph, plus 1.
#ifndef PUMICE_RUNTIME_BUILDER_DRAFT_H
#define PUMICE_RUNTIME_BUILDER_DRAFT_H

#include "formats/reader.h"
#include "pumice/builder.h"
#include "runtime/model_handle.h"
#include "runtime/names.h"

struct pumice_builder {
    // A draft is read from calls as a file is from bytes, with the same limits and sticky failure.
    pm_reader reader;
    pumice_error error;
    pumice_model *model; // its arena is the reader's
    bool finished;

    const pm_value_index *reserved; // names that are never made up, or NULL
    pm_table ids;                   // by name
    pm_table kept;                  // the models that this one keeps alive, by address
    PM_LIST(const char *) names;
    PM_LIST(const pm_declaration *) declared; // by id; NULL where nothing is known
    PM_LIST(pm_declaration) inputs;
    PM_LIST(pm_declaration) outputs;
    PM_LIST(pm_model_weight) weights;
    PM_LIST(pm_model_node) nodes;
};

#define pm_misuse(b, ...) pm_reject(&(b)->reader, PUMICE_INVALID_ARGUMENT, __VA_ARGS__)

// Whether a public call can add to it. `b` may be NULL.
bool pm_draft_open(pumice_builder *b);

// Fails, and gives false, if the pointer is NULL. `name` is what the public header calls it.
bool pm_draft_require(pumice_builder *b, bool given, const char *name);

// Copies into the model; "" after a failure.
const char *pm_draft_text(pumice_builder *b, const char *text);
pm_array pm_draft_array(pumice_builder *b, const pumice_array *array);

// Each gives an id, or PM_NO_VALUE after a failure. `name` must live with the model. Where it is
// taken, the first fails and the second adds a number to it.
int pm_draft_define(pumice_builder *b, const char *name);
int pm_draft_define_like(pumice_builder *b, const char *name);

// The id of a value that the caller gave: PM_NO_VALUE for zero.
int pm_draft_use(pumice_builder *b, pumice_value value);

// These take what lives with the model.
void pm_draft_add_input(pumice_builder *b, int id, const pm_declaration *declared);
void pm_draft_add_weight(pumice_builder *b, int id, const pm_array *array);
void pm_draft_add_node(pumice_builder *b, pm_model_node node);

// Keeps another model alive, and counts it as one more level and as its nodes.
void pm_draft_include(pumice_builder *b, pumice_model *model);

#endif
