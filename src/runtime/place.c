#include "runtime/place.h"

#include "base/text.h"
#include "passes/print.h"

enum {
    // How often a piece is divided between the devices before the CPU takes the rest of it.
    MAX_DIVISIONS = 3,
    // A program with more kernels is a loop or a recurrence written out. Specialised, each step
    // would need shaders of its own, so that is left for the caller to ask for.
    MAX_SPECIALISED_KERNELS = 512,
};

// Below both, a GPU's fixed costs for starting and for each run outweigh its speed.
static const double worthwhile_operations = 2e7;
static const uint64_t worthwhile_weight_bytes = 8 << 20;

/* ---- Choosing the session's device ---- */

static bool is_worth_a_gpu(const pumice_session *session, const pm_piece *piece)
{
    double operations = 0;
    for (size_t i = 0; i < piece->graph.values.count; i++) {
        pm_value value = piece->graph.values.items[i];
        if (!value->constant)
            operations += (double)pm_elements_visited(value);
    }
    return operations >= worthwhile_operations ||
           session->inventory.weight_bytes >= worthwhile_weight_bytes;
}

static pumice_status settle(pumice_session *session, const pm_piece *piece, pumice_error *err)
{
    if (session->settled)
        return PUMICE_OK;
    if (is_worth_a_gpu(session, piece))
        PM_TRY(pm_device_gpu(session->device, &session->gpu, err));
    session->settled = true;
    return PUMICE_OK;
}

/* ---- One program ---- */

static pumice_status describe_launch(pm_placement *p, const pm_piece *piece,
                                     const pm_wanted *wanted, pm_launch *launch)
{
    pm_arena *arena = &p->segment->arena;
    launch->input_count = piece->inputs.count;
    launch->output_count = piece->output_count;
    size_t *inputs = PM_NEW(arena, size_t, launch->input_count);
    pm_launch_output *outputs = PM_NEW(arena, pm_launch_output, launch->output_count);
    launch->ports = PM_NEW(arena, pm_port, launch->input_count + launch->output_count);
    if (!inputs || !outputs || !launch->ports || !PM_PUSH(arena, &p->segment->launches, launch))
        return pm_out_of_memory(p->run->err);

    for (size_t i = 0; i < launch->input_count; i++)
        inputs[i] = pm_note_of(p->ledger, piece->originals.items[piece->inputs.items[i]->id])->cell;
    for (size_t i = 0; i < launch->output_count; i++) {
        outputs[i] = (pm_launch_output){wanted[i].cell, wanted[i].result, wanted[i].on_host,
                                        wanted[i].value->type, wanted[i].value->shape};
    }
    launch->inputs = inputs;
    launch->outputs = outputs;
    return PUMICE_OK;
}

static pumice_status dump_stages(pm_placement *p, const pm_piece *piece, const pm_launch *launch)
{
    const pm_dump *dump = p->run->dump;
    pm_text primitives = pm_text_make(p->ledger->builder->arena);
    pm_text kernels = primitives;
    pm_print_graph(&primitives, &piece->graph);
    pm_print_program(&kernels, &launch->program);
    if (!pm_text_string(&primitives) || !pm_text_string(&kernels))
        return pm_out_of_memory(p->run->err);
    dump->write(dump->user, PUMICE_STAGE_PRIMITIVES, pm_text_string(&primitives));
    dump->write(dump->user, PUMICE_STAGE_KERNELS, pm_text_string(&kernels));
    return PUMICE_OK;
}

static pumice_status compile(pm_placement *p, pm_launch *launch)
{
    pumice_session *session = p->run->session;
    pumice_error *err = p->run->err;
    pm_backend *backend = launch->backend;
    pm_workspace **workspace =
        backend == session->gpu ? &session->gpu_workspace : &session->cpu_workspace;
    if (!*workspace)
        PM_TRY(backend->calls->create_workspace(backend, workspace, err));

    pm_compile_options options = session->compile;
    options.specialise = p->specialise && (p->run->prepare ||
                                           launch->program.kernel_count <= MAX_SPECIALISED_KERNELS);
    p->segment->specialised &= options.specialise;
    if (p->run->dump)
        PM_TRY(pm_device_listen(session->device, &launch->program, p->run->dump, err));
    pm_executable *executable = NULL;
    pumice_status status =
        backend->calls->compile(*workspace, &launch->program, &options, &executable, err);
    if (p->run->dump)
        pm_device_stop_listening(session->device, &launch->program);
    if (status == PUMICE_OK)
        launch->executable = executable;
    return status;
}

static pumice_status add_launch(pm_placement *p, const pm_piece *piece, const pm_wanted *wanted,
                                pm_launch *launch)
{
    PM_TRY(describe_launch(p, piece, wanted, launch));
    if (p->run->dump)
        PM_TRY(dump_stages(p, piece, launch));
    return launch->program.kernel_count ? compile(p, launch) : PUMICE_OK;
}

static pumice_status schedule(pm_placement *p, const pm_piece *piece, pm_launch *launch)
{
    pm_target target = launch->backend->calls->target(launch->backend, p->run->session->precision);
    if (!p->specialise)
        target.processors = 0;
    return pm_schedule(&p->segment->arena, &piece->graph, piece->inputs.items, piece->inputs.count,
                       piece->outputs, piece->output_count, &target, &launch->program, p->run->err);
}

static pumice_status place_on_cpu(pm_placement *p, const pm_piece *piece, const pm_wanted *wanted,
                                  const char *reason)
{
    const pumice_session *session = p->run->session;
    if (p->ahead)
        return pm_fail(p->run->err, PUMICE_UNSUPPORTED, "the plan needs the CPU");
    pm_launch *launch = PM_NEW(&p->segment->arena, pm_launch, 1);
    if (!launch)
        return pm_out_of_memory(p->run->err);
    launch->fallback_reason = reason;
    if (session->gpu && reason)
        pm_log(&session->device->logger, p->bookkeeping ? PUMICE_LOG_INFO : PUMICE_LOG_WARNING,
               "part of the model runs on the CPU: %s", reason);
    if (session->reference) {
        launch->piece = pm_arena_copy(&p->segment->arena, piece, sizeof *piece);
        return launch->piece ? add_launch(p, piece, wanted, launch) : pm_out_of_memory(p->run->err);
    }
    launch->backend = session->device->cpu;
    PM_TRY(schedule(p, piece, launch));
    return add_launch(p, piece, wanted, launch);
}

// Only compiling tells that a driver takes no variant of some kernel.
static pumice_status add_unless_rejected(pm_placement *p, const pm_piece *piece,
                                         const pm_wanted *wanted, pm_launch *launch)
{
    pumice_status status = add_launch(p, piece, wanted, launch);
    if (status != PUMICE_UNSUPPORTED || p->run->session->compile.forced_variant > 0)
        return status;
    if (p->run->err && !p->ahead)
        pm_log(&p->run->session->device->logger, PUMICE_LOG_WARNING, "%s", p->run->err->message);
    p->segment->launches.count--;
    return place_on_cpu(p, piece, wanted, "the driver rejected one of its shaders");
}

/* ---- Dividing a piece between the devices ----
 *
 * The two take turns: the GPU the even ones, the CPU the odd. Each value gets the earliest turn of
 * its device that its sources allow. Views belong to no device, and are made where they are used.
 */

typedef struct turn {
    pm_wanted_list wanted;
    const char *reason;
} turn;

typedef struct division {
    pm_placement *placement;
    pm_table refused; // the reason, by the key of an origin
    PM_LIST(turn) turns;
    pm_value_list passed; // between turns, and to nothing later
} division;

// An origin's name belongs to one node of the model, so its address stands for that node.
static pm_key origin_key(const pm_origin *origin)
{
    return pm_hash((pm_key){0}, (const void *)origin, sizeof *origin);
}

// Gives one of the reasons, or NULL if the GPU refuses nothing.
static pumice_status find_refusals(division *d, const pm_launch *launch, const char **any)
{
    for (int k = 0; k < launch->program.kernel_count; k++) {
        const pm_kernel *kernel = &launch->program.kernels[k];
        const char *reason =
            launch->backend->calls->refusal(launch->backend, &launch->program, kernel);
        for (int i = 0; reason && i < kernel->origin_count; i++) {
            if (!pm_table_put(&d->refused, origin_key(&kernel->origins[i]), reason))
                return pm_out_of_memory(d->placement->run->err);
        }
        if (reason)
            *any = reason;
    }
    return PUMICE_OK;
}

// The first turn from `earliest` on in which the value's device works. NULL when out of memory.
static turn *turn_for(division *d, pm_value value, size_t earliest)
{
    pm_builder *b = d->placement->ledger->builder;
    const char *reason =
        value->origin < 0
            ? NULL
            : pm_table_get(&d->refused, origin_key(&b->graph.origins.items[value->origin]));
    size_t number = earliest + (earliest % 2 != (reason != NULL));
    while (d->turns.count <= number) {
        if (!PM_PUSH(b->arena, &d->turns, (turn){0}))
            return NULL;
    }
    if (reason)
        d->turns.items[number].reason = reason;
    return &d->turns.items[number];
}

// Has the turn that makes `source` store it, if a later one is to read it.
static bool pass_on(division *d, pm_value source, const turn *reader)
{
    pm_placement *p = d->placement;
    pm_value value = pm_under_views(p->ledger, source);
    pm_note *note = pm_note_of(p->ledger, value);
    if (value->constant || note->held || note->wanted || &d->turns.items[note->turn] == reader)
        return true;
    note->wanted = true;
    pm_arena *arena = p->ledger->builder->arena;
    return PM_PUSH(arena, &d->passed, value) &&
           PM_PUSH(arena, &d->turns.items[note->turn].wanted,
                   (pm_wanted){.value = value, .cell = p->cell_count++, .on_host = true});
}

static bool is_computed(const pm_ledger *ledger, pm_value value)
{
    return !value->constant && !pm_note_of(ledger, value)->held && !pm_is_move(value);
}

static bool assign_turn(division *d, pm_value value)
{
    pm_ledger *ledger = d->placement->ledger;
    pm_note *note = pm_note_of(ledger, value);
    note->turn = 0;
    for (int i = 0; !note->held && i < value->source_count; i++) {
        size_t source_turn = pm_note_of(ledger, value->sources[i])->turn;
        note->turn = source_turn > note->turn ? source_turn : note->turn;
    }
    if (!is_computed(ledger, value))
        return true;

    const turn *own = turn_for(d, value, note->turn);
    if (!own)
        return false;
    note->turn = (size_t)(own - d->turns.items);
    for (int i = 0; i < value->source_count; i++) {
        if (!pass_on(d, value->sources[i], own))
            return false;
    }
    return true;
}

static bool assign_turns(division *d, const pm_piece *piece, const pm_wanted *wanted)
{
    pm_ledger *ledger = d->placement->ledger;
    for (size_t i = 0; i < piece->originals.count; i++) {
        if (!assign_turn(d, piece->originals.items[i]))
            return false;
    }
    for (size_t i = 0; i < piece->output_count; i++) {
        pm_value value = wanted[i].value;
        turn *own = turn_for(d, value, pm_note_of(ledger, value)->turn);
        if (!own || !pass_on(d, value, own) ||
            !PM_PUSH(ledger->builder->arena, &own->wanted, wanted[i]))
            return false;
    }
    return true;
}

static pumice_status place_on_gpu(pm_placement *p, const pm_piece *piece, const pm_wanted *wanted,
                                  int divisions);

static pumice_status place_turns(division *d, int divisions)
{
    pm_placement *p = d->placement;
    for (size_t number = 0; number < d->turns.count; number++) {
        const pm_wanted_list *wanted = &d->turns.items[number].wanted;
        if (wanted->count == 0)
            continue;
        pm_piece piece;
        PM_TRY(pm_cut_piece(p->ledger, wanted->items, wanted->count, &piece));
        PM_TRY(number % 2 ? place_on_cpu(p, &piece, wanted->items, d->turns.items[number].reason)
                          : place_on_gpu(p, &piece, wanted->items, divisions));
        pm_ledger_hold(p->ledger, wanted->items, wanted->count);
    }
    // A retrace does not divide, so later segments must not know of these cells.
    for (size_t i = 0; i < d->passed.count; i++) {
        pm_note *note = pm_note_of(p->ledger, d->passed.items[i]);
        note->held = note->wanted = false;
    }
    return PUMICE_OK;
}

static pumice_status place_on_gpu(pm_placement *p, const pm_piece *piece, const pm_wanted *wanted,
                                  int divisions)
{
    pm_launch *launch = PM_NEW(&p->segment->arena, pm_launch, 1);
    if (!launch)
        return pm_out_of_memory(p->run->err);
    launch->backend = p->run->session->gpu;
    PM_TRY(schedule(p, piece, launch));

    division d = {.placement = p, .refused = pm_table_in_arena(p->ledger->builder->arena)};
    const char *reason = NULL;
    PM_TRY(find_refusals(&d, launch, &reason));
    if (!reason)
        return add_unless_rejected(p, piece, wanted, launch);
    if (divisions == MAX_DIVISIONS || d.refused.count == 0)
        return place_on_cpu(p, piece, wanted, reason);
    if (!assign_turns(&d, piece, wanted))
        return pm_out_of_memory(p->run->err);
    return place_turns(&d, divisions + 1);
}

pumice_status pm_place_values(pm_placement *placement, const pm_wanted_list *wanted)
{
    pumice_session *session = placement->run->session;
    pm_piece piece;
    PM_TRY(pm_cut_piece(placement->ledger, wanted->items, wanted->count, &piece));
    // A size must be exact, and a GPU's division is not. Nor is it worth a trip there.
    if (placement->bookkeeping && placement->segment->ending == PM_END_READ)
        return place_on_cpu(placement, &piece, wanted->items,
                            "a few numbers that the host needs next");

    if (!placement->bookkeeping)
        PM_TRY(settle(session, &piece, placement->run->err));
    return session->gpu ? place_on_gpu(placement, &piece, wanted->items, 0)
                        : place_on_cpu(placement, &piece, wanted->items, NULL);
}
