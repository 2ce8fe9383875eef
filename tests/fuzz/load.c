// The readers: any bytes give an error with a message, or a well-formed model.
#include "formats/formats.h"
#include "support/model_checks.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    pm_model model;
    pumice_error err = {0};
    pumice_status status = pm_model_load(&model, &(pm_model_source){.data = data, .bytes = size},
                                         &(pumice_load_options){.allocator = &little_heap}, &err);
    if (status ? !err.message[0] : !model_is_well_formed(&model))
        abort();
    pm_model_release(&model);

    pm_arena arena = pm_arena_make(&little_heap);
    pm_array array;
    pm_read_tensor_proto(&arena, data, size, &array, NULL, NULL);
    pm_arena_release(&arena);
    return 0;
}
