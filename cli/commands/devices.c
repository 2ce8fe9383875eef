#include "commands.h"

static const char *kind_name(pumice_device_kind kind)
{
    static const char *const names[] = {
        [PUMICE_DEVICE_CPU] = "cpu",
        [PUMICE_DEVICE_DISCRETE_GPU] = "discrete",
        [PUMICE_DEVICE_INTEGRATED_GPU] = "integrated",
        [PUMICE_DEVICE_VIRTUAL_GPU] = "virtual",
        [PUMICE_DEVICE_SOFTWARE_GPU] = "software",
    };
    return (size_t)kind < COUNT(names) ? names[kind] : "other";
}

static void print_device(void *stream, const pumice_device_info *info)
{
    print_line(stream, "%-9s %-11s %-13s %s%s%s", info->id, kind_name(info->kind),
               info->matrix_tier, info->name, *info->driver ? "; " : "", info->driver);
}

static void append_device(void *list, const pumice_device_info *info)
{
    json_array_append_new(list,
                          json_pack("{s:s, s:s, s:s, s:o, s:o, s:I}", "id", info->id, "kind",
                                    kind_name(info->kind), "matrix_tier", info->matrix_tier, "name",
                                    json_text(info->name), "driver", json_text(info->driver),
                                    "memory_bytes", (json_int_t)info->memory_bytes));
}

bool command_devices(const cli_options *options, pumice_error *error)
{
    if (!options->json) {
        printf("%-9s %-11s %-13s %s\n", "id", "kind", "matrix tier", "name");
        return pumice_device_list(print_device, stdout, error) == PUMICE_OK;
    }
    json_t *list = json_array(), *report = json_pack("{s:o}", "devices", list);
    bool ok = pumice_device_list(append_device, list, error) == PUMICE_OK;
    if (ok)
        print_json(report);
    json_decref(report);
    return ok;
}
