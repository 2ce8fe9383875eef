// A step's profile, as diagnostics.h shows it.
#include "runtime/arguments.h"
#include "runtime/training/trainer.h"

pumice_status pumice_trainer_profile(pumice_trainer *trainer, const pumice_tensor *const *inputs,
                                     size_t input_count,
                                     void (*visit)(void *user, const pumice_dispatch *dispatch),
                                     void *user, pumice_error *error)
{
    PM_REQUIRE(error, trainer, "trainer");
    PM_REQUIRE(error, visit, "visit");
    pm_run run = {.err = error, .profile = visit, .profile_user = user};
    return pm_trainer_run(trainer, &run, inputs, input_count);
}
