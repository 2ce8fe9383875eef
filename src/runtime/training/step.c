#include "runtime/training/step.h"

#include <string.h>

#include "base/text.h"
#include "ir/operation.h"
#include "runtime/builder/draft.h"
#include "runtime/differentiate.h"

enum {
    IGNORED_TARGET = -100, // as in PyTorch
    NORM_OUTPUTS = 3,
};

#define INTEGER(name, value) ((pumice_attribute){name, &(int64_t){value}, 1, PUMICE_ATTRIBUTE_INT})
#define NUMBER(name, value) ((pumice_attribute){name, &(float){value}, 1, PUMICE_ATTRIBUTE_FLOAT})

/* ---- States ---- */

static size_t moment_count(const pumice_trainer_options *options)
{
    return options->optimiser == PUMICE_OPTIMISER_ADAM ? 2 : 1;
}

size_t pm_state_count(const pm_trained *trained, const pumice_trainer_options *options)
{
    return trained->weights.count + moment_count(options) * trained->gradient_count;
}

const pm_model_weight *pm_state_weight(const pm_trained *trained, size_t state)
{
    size_t count = trained->weights.count;
    return trained->weights
        .items[state < count ? state : (state - count) % trained->gradient_count];
}

/* ---- The graph ---- */

typedef struct step {
    pumice_builder *b;
    pumice_model *model;
    const pm_trained *trained;
    const pumice_trainer_options *options;
    pumice_value *states, *next_states;
    pumice_value numbers[PM_STEP_NUMBERS];
    pumice_value strays; // how many targets are no class; none without classes
} step;

// Gives the value a name that the trained model is unlikely to have, so that its own keep theirs.
static const char *own_name(const step *s, const char *what, size_t number)
{
    const char *name = pm_arena_printf(&s->b->reader.scratch, "training/%s%zu", what, number);
    return pm_allocated(&s->b->reader, name) ? name : "";
}

static pumice_value apply_with(const step *s, const char *op_type, const pumice_value *inputs,
                               size_t count, pumice_attribute attribute)
{
    const char *name = own_name(s, op_type, s->b->names.count);
    pumice_node node =
        PUMICE_NODE(.op_type = op_type, .inputs = inputs, .input_count = count,
                    .attributes = &attribute, .attribute_count = 1, .output_names = &name);
    return pumice_builder_node(s->b, &node, NULL);
}

static pumice_value cast(const step *s, pumice_value x, pumice_type type)
{
    return apply_with(s, "Cast", &x, 1, INTEGER("to", type));
}

// Narrow weights are kept as float32, or small steps would round away.
static void add_states(const step *s)
{
    for (size_t i = 0; i < pm_state_count(s->trained, s->options); i++) {
        const pm_model_weight *weight = pm_state_weight(s->trained, i);
        const pm_array *array = &weight->array;
        const char *name = i < s->trained->weights.count
                               ? s->model->content.graph.value_names[weight->value]
                               : own_name(s, "moment", i);
        s->states[i] = pumice_builder_input(s->b, name, pm_computed_type(array->type),
                                            array->shape.dims, array->shape.rank);
    }
}

// Puts a batch norm of the draft in training mode, and takes its new running statistics.
static void train_norm(const step *s, size_t place, size_t first_state)
{
    pm_reader *r = &s->b->reader;
    const pm_model_node old = s->b->nodes.items[place];
    pm_attribute *attributes = PM_KEEP(r, pm_attribute, 1 + old.attribute_count);
    int *outputs = PM_KEEP(r, int, NORM_OUTPUTS);
    if (!attributes || !outputs)
        return;
    static const int64_t yes = 1;
    size_t count = 0;
    attributes[count++] = (pm_attribute){"training_mode", NULL, PM_ATTRIBUTE_INT, 1, .ints = &yes};
    for (size_t i = 0; i < old.attribute_count; i++)
        if (strcmp(old.attributes[i].name, attributes[0].name) != 0)
            attributes[count++] = old.attributes[i];
    for (size_t i = 0; i < NORM_OUTPUTS; i++) {
        bool named = i < old.output_count && old.outputs[i] != PM_NO_VALUE;
        outputs[i] = named ? old.outputs[i] : pm_draft_define_like(s->b, "training/statistic");
    }
    pm_model_node *node = &s->b->nodes.items[place];
    node->attributes = attributes;
    node->attribute_count = count;
    node->outputs = outputs;
    node->output_count = NORM_OUTPUTS;
    for (size_t i = 1; i < NORM_OUTPUTS; i++) {
        size_t state = first_state + i - 1;
        pumice_type type = pm_computed_type(pm_state_weight(s->trained, state)->array.type);
        s->next_states[state] = cast(s, outputs[i] + 1, type);
    }
}

// Gives the value that the loss is taken of.
static pumice_value add_forward(const step *s)
{
    const pm_trained *trained = s->trained;
    const char *const *value_names = s->model->content.graph.value_names;
    const char **names = PM_SCRATCH(&s->b->reader, const char *, trained->weights.count);
    pumice_value *values = PM_SCRATCH(&s->b->reader, pumice_value, trained->weights.count);
    if (!names || !values)
        return 0;
    for (size_t i = 0; i < trained->weights.count; i++) {
        const pm_model_weight *weight = trained->weights.items[i];
        bool narrow = pm_computed_type(weight->array.type) != weight->array.type;
        names[i] = value_names[weight->value];
        values[i] = narrow ? cast(s, s->states[i], weight->array.type) : s->states[i];
    }
    size_t first_node = s->b->nodes.count;
    pumice_call_options options = PUMICE_CALL_OPTIONS(.input_names = names);
    pumice_builder_call(s->b, s->model, values, trained->weights.count, &options, NULL);
    for (size_t k = 0; k < trained->norms.count && pm_draft_open(s->b); k++)
        train_norm(s, first_node + trained->norms.items[k], trained->gradient_count + 2 * k);
    return pumice_builder_find(s->b, value_names[trained->result]);
}

static pumice_value add_targets(const step *s, pumice_value y)
{
    pumice_value_info info = {.rank = -1, .type = PUMICE_INT64};
    if (s->options->loss == PUMICE_LOSS_SQUARED_ERROR) {
        const pm_declaration *declared = y ? s->b->declared.items[y - 1] : NULL;
        info = declared ? declared->info : (pumice_value_info){.rank = -1};
        info.type = info.type ? info.type : PUMICE_FLOAT32;
    }
    const char *name = pumice_builder_find(s->b, "targets") ? NULL : "targets";
    return pumice_builder_input(s->b, name, info.type, info.shape, info.rank);
}

static pumice_value integer(const step *s, int64_t value)
{
    return pumice_builder_constant(s->b, NULL, PUMICE_INT64, NULL, 0, &value);
}

static pumice_value count_strays(const step *s, pumice_value scores, pumice_value targets)
{
    pumice_value shape = PUMICE_APPLY(s->b, "Shape", scores);
    pumice_value classes = PUMICE_APPLY(s->b, "Gather", shape, integer(s, 1));
    pumice_value below = PUMICE_APPLY(s->b, "Less", targets, integer(s, 0));
    pumice_value ignored = PUMICE_APPLY(s->b, "Equal", targets, integer(s, IGNORED_TARGET));
    pumice_value above = PUMICE_APPLY(s->b, "GreaterOrEqual", targets, classes);
    pumice_value stray = PUMICE_APPLY(s->b, "Or", PUMICE_APPLY(s->b, "Xor", below, ignored), above);
    stray = cast(s, stray, PUMICE_FLOAT32);
    return apply_with(s, "ReduceSum", &stray, 1, INTEGER("keepdims", 0));
}

static pumice_value add_report(const step *s, pumice_value loss)
{
    pumice_value axes =
        pumice_builder_constant(s->b, NULL, PUMICE_INT64, (int64_t[]){1}, 1, &(int64_t){0});
    pumice_value figures[PM_STEP_FIGURES] = {[PM_LOSS] = loss, [PM_STRAYS] = s->strays};
    if (!s->strays)
        figures[PM_STRAYS] = cast(s, integer(s, 0), PUMICE_FLOAT32);
    for (size_t i = 0; i < PM_STEP_FIGURES; i++)
        figures[i] = PUMICE_APPLY(s->b, "Unsqueeze", figures[i], axes);
    return apply_with(s, "Concat", figures, PM_STEP_FIGURES, INTEGER("axis", 0));
}

static pumice_value add_loss(step *s, pumice_value y)
{
    pumice_value terms = cast(s, y, PUMICE_FLOAT32);
    if (s->options->loss == PUMICE_LOSS_CROSS_ENTROPY) {
        pumice_value inputs[] = {terms, add_targets(s, y)};
        s->strays = count_strays(s, terms, inputs[1]);
        return apply_with(s, "SoftmaxCrossEntropyLoss", inputs, 2,
                          INTEGER("ignore_index", IGNORED_TARGET));
    }
    if (s->options->loss == PUMICE_LOSS_SQUARED_ERROR) {
        // The reshape refuses targets that would only broadcast.
        pumice_value targets = cast(s, add_targets(s, y), PUMICE_FLOAT32);
        targets = PUMICE_APPLY(s->b, "Reshape", targets, PUMICE_APPLY(s->b, "Shape", terms));
        pumice_value error = PUMICE_APPLY(s->b, "Sub", terms, targets);
        terms = PUMICE_APPLY(s->b, "Mul", error, error);
    }
    return apply_with(s, "ReduceMean", &terms, 1, INTEGER("keepdims", 0));
}

// ONNX's Adam fixes its epsilon. PyTorch's, which this follows, grows with the correction of the
// bias.
static pumice_value adam_update(const step *s, pumice_value weight, pumice_value mean,
                                pumice_value square)
{
    pumice_value rate = PUMICE_APPLY(s->b, "CastLike", s->numbers[PM_RATE], weight);
    pumice_value epsilon = PUMICE_APPLY(s->b, "CastLike", s->numbers[PM_EPSILON], weight);
    pumice_value spread = PUMICE_APPLY(s->b, "Add", PUMICE_APPLY(s->b, "Sqrt", square), epsilon);
    pumice_value move = PUMICE_APPLY(s->b, "Div", PUMICE_APPLY(s->b, "Mul", mean, rate), spread);
    return PUMICE_APPLY(s->b, "Sub", weight, move);
}

static void add_optimiser(const step *s, pumice_value loss)
{
    const pumice_trainer_options *options = s->options;
    size_t count = s->trained->gradient_count, moments = moment_count(options) * count;
    size_t first_moment = s->trained->weights.count;
    pumice_value *inputs = PM_SCRATCH(&s->b->reader, pumice_value, 2 + 2 * count + moments);
    pumice_value *outputs = PM_SCRATCH(&s->b->reader, pumice_value, count + moments);
    if (!inputs || !outputs)
        return;
    inputs[0] = s->numbers[PM_RATE];
    inputs[1] = pumice_builder_constant(s->b, NULL, PUMICE_INT64, NULL, 0, &(int64_t){0});
    memcpy(inputs + 2, s->states, count * sizeof *inputs);
    pumice_builder_gradient(s->b, loss, s->states, count, inputs + 2 + count);
    memcpy(inputs + 2 + 2 * count, s->states + first_moment, moments * sizeof *inputs);

    bool adam = options->optimiser == PUMICE_OPTIMISER_ADAM;
    pumice_attribute attributes[] = {NUMBER("norm_coefficient", options->weight_decay),
                                     NUMBER("alpha", options->momentum),
                                     NUMBER("beta", adam ? options->square_decay : 1)};
    pumice_node node =
        PUMICE_NODE(.op_type = adam ? "Adam" : "Momentum", .domain = PM_TRAINING_DOMAIN,
                    .name = "optimiser", .inputs = inputs, .input_count = 2 + 2 * count + moments,
                    .attributes = attributes, .attribute_count = PM_COUNT(attributes),
                    .output_count = count + moments);
    pumice_builder_node(s->b, &node, outputs);
    for (size_t i = 0; i < count; i++)
        s->next_states[i] =
            adam ? adam_update(s, s->states[i], outputs[count + i], outputs[2 * count + i])
                 : outputs[i];
    memcpy(s->next_states + first_moment, outputs + count, moments * sizeof *outputs);
}

pumice_status pm_build_step(pumice_model *model, const pm_trained *trained,
                            const pumice_trainer_options *options,
                            const pumice_allocator *allocator, pumice_model **out,
                            pumice_error *err)
{
    step s = {NULL, model, trained, options};
    pumice_builder_options builder_options = PUMICE_BUILDER_OPTIONS(.allocator = allocator);
    PM_TRY(pumice_builder_create(&builder_options, &s.b, err));
    size_t count = pm_state_count(trained, options);
    s.states = PM_SCRATCH(&s.b->reader, pumice_value, count);
    s.next_states = PM_SCRATCH(&s.b->reader, pumice_value, count);
    if (s.states && s.next_states) {
        add_states(&s);
        for (size_t i = 0; i < PM_STEP_NUMBERS; i++)
            s.numbers[i] =
                pumice_builder_input(s.b, own_name(&s, "number", i), PUMICE_FLOAT32, NULL, 0);
        pumice_value loss = add_loss(&s, add_forward(&s));
        add_optimiser(&s, loss);
        for (size_t i = 0; i < count; i++)
            pumice_builder_output(s.b, NULL, s.next_states[i]);
        pumice_builder_output(s.b, NULL, add_report(&s, loss));
    }
    pumice_status status = pumice_builder_finish(s.b, out, err);
    pumice_builder_free(s.b);
    return status;
}
