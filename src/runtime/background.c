#include "runtime/background.h"

#include "runtime/arguments.h"
#include "runtime/session.h"

static void *run(void *argument)
{
    pumice_session *session = argument;
    pm_background *own = &session->background;
    own->status = pumice_session_run(session, own->inputs.items, own->inputs.count,
                                     own->outputs.items, own->outputs.count, &own->error);
    atomic_store(&own->busy, false);
    return NULL;
}

pumice_status pumice_session_start(pumice_session *session, const pumice_tensor *const *inputs,
                                   size_t input_count, pumice_tensor *const *outputs,
                                   size_t output_count, pumice_error *error)
{
    PM_REQUIRE(error, session, "session");
    PM_REQUIRE(error, inputs || input_count == 0, "inputs");
    PM_REQUIRE(error, outputs || output_count == 0, "outputs");
    pm_background *own = &session->background;
    if (own->started)
        return pm_fail(error, PUMICE_INVALID_ARGUMENT, "the last run has not been waited for");

    own->inputs.count = own->outputs.count = 0;
    bool room = true;
    for (size_t i = 0; room && i < input_count; i++)
        room = PM_PUSH(&session->arena, &own->inputs, inputs[i]);
    for (size_t i = 0; room && i < output_count; i++) {
        PM_REQUIRE(error, outputs[i], "an output");
        room = PM_PUSH(&session->arena, &own->outputs, outputs[i]);
    }
    if (!room)
        return pm_out_of_memory(error);

    atomic_store(&own->busy, true);
    own->started = pm_thread_start(&own->thread, run, session);
    if (own->started)
        return PUMICE_OK;
    atomic_store(&own->busy, false);
    return pm_fail(error, PUMICE_OUT_OF_MEMORY, "the system gives no thread for the run");
}

int pumice_session_busy(const pumice_session *session)
{
    return session && atomic_load(&session->background.busy);
}

pumice_status pumice_session_wait(pumice_session *session, pumice_error *error)
{
    PM_REQUIRE(error, session, "session");
    pm_background *own = &session->background;
    if (!own->started)
        return pm_fail(error, PUMICE_INVALID_ARGUMENT, "no run has been started");
    pm_thread_join(&own->thread);
    own->started = false;
    if (own->status != PUMICE_OK && error)
        *error = own->error;
    return own->status;
}
