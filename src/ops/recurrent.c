// RNN, GRU and LSTM. The input's part of every step is one product; the recurrence is unrolled.
#include "ops/named_activations.h"
#include "ops/quantise.h"
#include "ops/unrolled.h"

typedef enum cell_kind {
    RNN,
    GRU,
    LSTM,
    QUANTISED_LSTM
} cell_kind;

enum {
    INPUT,
    WEIGHTS,
    RECURRENCE,
    BIAS,
    LENGTHS,
    FIRST_HIDDEN,
    FIRST_MEMORY,
    PEEPHOLES
};
enum {
    WEIGHTS_SCALE = 8,
    RECURRENCE_SCALE = 10
};

// One direction of the layer.
typedef struct cell {
    int64_t size;
    pm_activation activations[3];
    float clip; // 0 for none
    bool coupled_forget, linear_before_reset;
    pm_value recurrence;          // [size, gates * size]
    pm_value recurrence_bias;     // what is not already in the input's part, or NULL
    pm_value peepholes;           // [3 * size], or NULL
    pm_quantisation quantisation; // of `recurrence`, if it has a scale
} cell;

typedef struct state {
    pm_value hidden, memory; // [batch, size]; only an LSTM has memory
} state;

typedef state cell_step(pm_builder *b, const cell *c, pm_value from_input, state before);

// x * weights. With a scale the weights are codes, and x is quantised to meet them.
static pm_value project(pm_builder *b, pm_value x, pm_value weights, const pm_quantisation *q)
{
    if (!q->scale)
        return pm_matmul(b, x, weights);
    pm_quantisation x_q;
    pm_value codes = pm_quantise_dynamically(b, x, &x_q);
    return pm_quantised_matmul(b, codes, &x_q, weights, q, NULL);
}

// `count` gates from the last axis.
static pm_value gates(pm_builder *b, const cell *c, pm_value all, int first, int count)
{
    return pm_slice(b, all, pm_rank(all) - 1, first * c->size, count * c->size);
}

static pm_value activate(pm_builder *b, const cell *c, int which, pm_value x)
{
    return pm_activate(b, &c->activations[which],
                       c->clip > 0 ? pm_clamp(b, x, -c->clip, c->clip) : x);
}

static state rnn_step(pm_builder *b, const cell *c, pm_value from_input, state before)
{
    pm_value sum = pm_add(b, pm_matmul(b, before.hidden, c->recurrence), from_input);
    return (state){.hidden = activate(b, c, 0, sum)};
}

// The gates are update, reset and candidate.
static state gru_step(pm_builder *b, const cell *c, pm_value from_input, state before)
{
    int at_once = c->linear_before_reset ? 3 : 2;
    pm_value from_state = pm_matmul(b, before.hidden, gates(b, c, c->recurrence, 0, at_once));
    pm_value opened[2];
    for (int k = 0; k < 2; k++) {
        pm_value own = gates(b, c, from_state, k, 1);
        opened[k] = activate(b, c, 0, pm_add(b, own, gates(b, c, from_input, k, 1)));
    }

    pm_value recalled;
    if (c->linear_before_reset) {
        recalled = gates(b, c, from_state, 2, 1);
        if (c->recurrence_bias)
            recalled = pm_add(b, recalled, c->recurrence_bias);
        recalled = pm_mul(b, opened[1], recalled);
    } else {
        pm_value kept = pm_mul(b, opened[1], before.hidden);
        recalled = pm_matmul(b, kept, gates(b, c, c->recurrence, 2, 1));
    }
    pm_value candidate = activate(b, c, 1, pm_add(b, recalled, gates(b, c, from_input, 2, 1)));
    pm_value held = pm_mul(b, opened[0], pm_sub(b, before.hidden, candidate));
    return (state){.hidden = pm_add(b, candidate, held)};
}

static pm_value lstm_gate(pm_builder *b, const cell *c, pm_value sums, int gate, pm_value memory)
{
    pm_value sum = gates(b, c, sums, gate, 1);
    if (c->peepholes)
        sum = pm_add(b, sum, pm_mul(b, memory, gates(b, c, c->peepholes, gate, 1)));
    return activate(b, c, 0, sum);
}

// The gates are input, output, forget and candidate.
static state lstm_step(pm_builder *b, const cell *c, pm_value from_input, state before)
{
    pm_value sums =
        pm_add(b, project(b, before.hidden, c->recurrence, &c->quantisation), from_input);
    pm_value input = lstm_gate(b, c, sums, 0, before.memory);
    pm_value forget = c->coupled_forget ? pm_with_left(b, PM_OP_SUB, 1, input)
                                        : lstm_gate(b, c, sums, 2, before.memory);
    pm_value added = pm_mul(b, input, activate(b, c, 1, gates(b, c, sums, 3, 1)));
    pm_value memory = pm_add(b, pm_mul(b, forget, before.memory), added);
    pm_value output = lstm_gate(b, c, sums, 1, memory);
    return (state){pm_mul(b, output, pm_activate(b, &c->activations[2], memory)), memory};
}

static const struct {
    cell_step *step;
    int gates;
    size_t activation_count;
    const char *activations[3];
} cell_kinds[] = {
    [RNN] = {rnn_step, 1, 1, {"Tanh"}},
    [GRU] = {gru_step, 3, 2, {"Sigmoid", "Tanh"}},
    [LSTM] = {lstm_step, 4, 3, {"Sigmoid", "Tanh", "Tanh"}},
    [QUANTISED_LSTM] = {lstm_step, 4, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

typedef struct layer {
    const pm_node *node;
    cell_kind kind;
    pm_value x;          // [steps, batch, features]
    int64_t size, width; // of one gate, and of all
    int directions;
    bool batch_first;
} layer;

// The lists run through both directions, and only activations that have a parameter take one.
static void read_activations(pm_builder *b, const layer *l, int direction, cell *c)
{
    size_t count = cell_kinds[l->kind].activation_count, end = count * (size_t)(direction + 1);
    const pm_attribute *names = pm_attr(b, l->node, "activations", PM_ATTRIBUTE_STRINGS);
    const pm_attribute *lists[2];
    lists[0] = pm_attr(b, l->node, "activation_alpha", PM_ATTRIBUTE_FLOATS);
    lists[1] = pm_attr(b, l->node, "activation_beta", PM_ATTRIBUTE_FLOATS);
    if (names && names->count < end) {
        pm_invalid(b, "needs %zu activations for each direction", count);
        return;
    }
    size_t used[2] = {0};
    for (size_t k = 0; k < end; k++) {
        pm_activation *a = &c->activations[k % count];
        *a = pm_find_activation(b, names ? names->strings[k]
                                         : cell_kinds[l->kind].activations[k % count]);
        for (int p = 0; p < 2 && p < pm_activation_parameter_count(a); p++)
            if (lists[p] && used[p] < lists[p]->count)
                a->parameters[p] = lists[p]->floats[used[p]++];
    }
}

// This direction's part of an optional input whose first axis is the direction.
static pm_value own_part(pm_builder *b, const layer *l, size_t input, int direction)
{
    pm_value all = pm_input(l->node, input);
    return all ? pm_pick(b, all, 0, direction) : NULL;
}

// [rows, gates * size]. A quantised layer has it that way round, and gives `q` as well.
static pm_value read_matrix(pm_builder *b, const layer *l, size_t input, int direction,
                            pm_quantisation *q)
{
    const char *what = input == WEIGHTS ? "W" : "R";
    int64_t rows = input == WEIGHTS ? pm_dim(l->x, 2) : l->size;
    pm_value all = pm_input(l->node, input);
    *q = (pm_quantisation){0};
    if (l->kind != QUANTISED_LSTM) {
        pm_expect_shape(b, all, what, PM_SHAPE(l->directions, l->width, rows));
        return pm_move_axis(b, pm_pick(b, all, 0, direction), 0, 1);
    }
    size_t scale = input == WEIGHTS ? WEIGHTS_SCALE : RECURRENCE_SCALE;
    q->scale = own_part(b, l, scale, direction);
    q->zero = own_part(b, l, scale + 1, direction);
    if (!q->scale)
        pm_invalid(b, "%s has no scale", what);
    pm_expect_shape(b, all, what, PM_SHAPE(l->directions, rows, l->width));
    return pm_pick(b, all, 0, direction);
}

static cell read_cell(pm_builder *b, const layer *l, int direction)
{
    cell c = {.size = l->size};
    c.clip = pm_attr_float(b, l->node, "clip", 0);
    c.coupled_forget = pm_attr_int(b, l->node, "input_forget", 0);
    c.linear_before_reset = l->kind == GRU && pm_attr_int(b, l->node, "linear_before_reset", 0);
    read_activations(b, l, direction, &c);
    c.recurrence = read_matrix(b, l, RECURRENCE, direction, &c.quantisation);
    c.peepholes = own_part(b, l, PEEPHOLES, direction);
    if (c.peepholes)
        pm_expect_shape(b, pm_input(l->node, PEEPHOLES), "P", PM_SHAPE(l->directions, 3 * l->size));
    return c;
}

// [steps, batch, gates * size], with every bias that can be added ahead of the recurrence.
static pm_value project_input(pm_builder *b, const layer *l, int direction, cell *c)
{
    pm_quantisation q;
    pm_value weights = read_matrix(b, l, WEIGHTS, direction, &q);
    pm_value projected = project(b, l->x, weights, &q);
    pm_value both = own_part(b, l, BIAS, direction);
    if (!both)
        return projected;
    pm_expect_shape(b, pm_input(l->node, BIAS), "B", PM_SHAPE(l->directions, 2 * l->width));
    pm_value second = pm_slice(b, both, 0, l->width, l->width);
    if (c->linear_before_reset) {
        c->recurrence_bias = gates(b, c, second, 2, 1);
        second = pm_slice(b, gates(b, c, second, 0, 2), 0, 0, l->width);
    }
    return pm_add(b, projected, pm_add(b, pm_slice(b, both, 0, 0, l->width), second));
}

static pm_value first_state(pm_builder *b, const layer *l, size_t input, int direction)
{
    pm_value given = pm_input(l->node, input);
    int64_t batch = pm_dim(l->x, 1);
    if (!given)
        return pm_full(b, l->x->type, PM_SHAPE(batch, l->size), 0);
    pm_expect_shape(b, given, "the initial state",
                    l->batch_first ? PM_SHAPE(batch, l->directions, l->size)
                                   : PM_SHAPE(l->directions, batch, l->size));
    return pm_pick(b, given, l->batch_first, direction);
}

// Whether each step is within each sequence, as [steps, batch, 1]. NULL if all are.
static pm_value live_steps(pm_builder *b, const layer *l)
{
    pm_value lengths = pm_input(l->node, LENGTHS);
    int64_t steps = pm_dim(l->x, 0);
    if (!lengths || !pm_expect_shape(b, lengths, "sequence_lens", PM_SHAPE(pm_dim(l->x, 1))))
        return NULL;
    // Exporters often give every sequence the full length.
    if (lengths->constant && pm_read_integer(b, pm_reduce(b, PM_OP_MIN, lengths, 1)) >= steps)
        return NULL;
    pm_value ends = pm_align(b, pm_cast(b, lengths, PUMICE_INT32), 3, 1);
    return pm_binary(b, PM_OP_LESS, pm_iota(b, steps, 3, 0), ends);
}

// Gives the hidden state of every step, [steps, batch, size], and leaves the last state in `s`.
static pm_value run_direction(pm_builder *b, const layer *l, int direction, bool backwards,
                              state *s)
{
    cell c = read_cell(b, l, direction);
    pm_value projected = project_input(b, l, direction, &c);
    pm_value live = live_steps(b, l);
    s->hidden = first_state(b, l, FIRST_HIDDEN, direction);
    s->memory = first_state(b, l, FIRST_MEMORY, direction);

    int64_t steps = pm_dim(l->x, 0);
    pm_value *history = pm_unrolled_steps(b, steps);
    for (int64_t k = 0; k < steps && !pm_failed(b); k++) {
        int64_t t = backwards ? steps - 1 - k : k;
        state next = cell_kinds[l->kind].step(b, &c, pm_pick(b, projected, 0, t), *s);
        pm_value running = live ? pm_pick(b, live, 0, t) : pm_integer(b, PUMICE_BOOL, 1);
        history[t] = pm_select(b, running, next.hidden, pm_number(b, next.hidden->type, 0));
        s->hidden = pm_select(b, running, next.hidden, s->hidden);
        if (next.memory)
            s->memory = pm_select(b, running, next.memory, s->memory);
    }
    return pm_stack_steps(b, history, steps, s->hidden, 0);
}

static pm_value lower_recurrent(pm_builder *b, const pm_node *node)
{
    enum {
        FORWARD,
        REVERSE,
        BOTH
    };
    int way = pm_attr_choice(b, node, "direction", "forward|reverse|bidirectional");
    layer l = {.node = node, .kind = node->op->variant, .x = pm_input(node, INPUT)};
    l.directions = way == BOTH ? 2 : 1;
    l.batch_first = pm_attr_int(b, node, "layout", 0);
    l.size = pm_dim(pm_input(node, RECURRENCE), l.kind == QUANTISED_LSTM ? 1 : 2);
    l.width = l.size * cell_kinds[l.kind].gates;
    if (!pm_expect_rank(b, l.x, "X", 3, 3) || !pm_expect_float(b, l.x, "X"))
        return pm_stand_in();
    if (l.batch_first)
        l.x = pm_move_axis(b, l.x, 0, 1);

    pm_value histories[2], hidden[2], memory[2];
    for (int k = 0; k < l.directions; k++) {
        state last;
        histories[k] = run_direction(b, &l, k, way == REVERSE || k == 1, &last);
        hidden[k] = last.hidden;
        memory[k] = last.memory;
    }
    size_t count = (size_t)l.directions;
    pm_set_output(node, 1, pm_stack(b, hidden, count, l.batch_first));
    if (l.kind >= LSTM)
        pm_set_output(node, 2, pm_stack(b, memory, count, l.batch_first));
    pm_value y = pm_stack(b, histories, count, 1);
    return l.batch_first ? pm_move_axis(b, y, 2, 0) : y;
}

static const pm_operator operators[] = {
    {"RNN", .since = 7, .inputs = {3, 6}, .lower = lower_recurrent, .variant = RNN},
    {"GRU", .since = 7, .inputs = {3, 6}, .lower = lower_recurrent, .variant = GRU},
    {"LSTM", .since = 7, .inputs = {3, 8}, .lower = lower_recurrent, .variant = LSTM},
};

PM_DEFINE_FAMILY(recurrent, "", operators);

static const pm_operator microsoft_operators[] = {
    {"DynamicQuantizeLSTM", .since = 1, .inputs = {3, 12}, .lower = lower_recurrent,
     .variant = QUANTISED_LSTM},
};

PM_DEFINE_FAMILY(microsoft_recurrent, "com.microsoft", microsoft_operators);
