#include "support/vulkan.h"

#include <stdlib.h>

long number_from_environment(const char *name, long otherwise)
{
    const char *text = getenv(name);
    return text && text[0] ? strtol(text, NULL, 10) : otherwise;
}

pm_vk_options under_test(pm_vk_options options)
{
    options.index = (int)number_from_environment("PUMICE_TEST_DEVICE", PM_VK_BEST);
    options.testing.validate = number_from_environment("PUMICE_TEST_VALIDATE", 1);
    options.testing.poison = true;
    return options;
}

pm_backend *open_under_test(pm_vk_options options)
{
    pm_backend *backend;
    pumice_error err;
    options = under_test(options);
    if (pm_vk_open(&options, &backend, &err) != PUMICE_OK)
        fail_msg("%s", err.message);
    return backend;
}

void close_under_test(pm_backend *backend)
{
    uint64_t errors = backend->calls->counters(backend).validation_errors;
    backend->calls->close(backend);
    assert_int_equal(errors, 0);
}
