#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "inputs.h"
#include "statistics.h"
#include "trace.h"

enum {
    DEFAULT_RUNS = 9
};

// The time of each dispatch in each run.
typedef struct timings {
    double *samples; // [dispatch][run]
    size_t dispatches, runs, dispatch, run;
} timings;

static void describe_dispatch(void *kernels, const pumice_dispatch *dispatch)
{
    json_t *nodes = json_array();
    for (size_t i = 0; i < dispatch->node_count; i++)
        json_array_append_new(nodes,
                              json_pack("{s:o, s:o}", "name", json_text(dispatch->nodes[i].name),
                                        "op_type", json_text(dispatch->nodes[i].op_type)));
    json_t *kernel = json_pack("{s:o, s:i, s:i, s:f, s:f}", "nodes", nodes, "stage",
                               dispatch->stage, "variant_count", dispatch->variant_count, "flops",
                               dispatch->flops, "bytes", dispatch->bytes);
    json_object_set_new(kernel, "kind", json_text(dispatch->kind));
    json_object_set_new(kernel, "sizes", json_text(dispatch->sizes));
    json_object_set_new(kernel, "variant", json_text(dispatch->variant));
    json_object_set_new(kernel, "storage", json_text(dispatch->storage));
    json_object_set_new(kernel, "device", json_text(dispatch->device));
    json_object_set_new(kernel, "fallback_reason", json_text(dispatch->fallback_reason));
    json_array_append_new(kernels, kernel);
}

static void record_time(void *user, const pumice_dispatch *dispatch)
{
    timings *all = user;
    if (all->dispatch < all->dispatches)
        all->samples[all->dispatch++ * all->runs + all->run] = dispatch->microseconds;
}

static void add_time(json_t *kernel, double microseconds)
{
    double per_nanosecond = microseconds > 0 ? 1e-3 / microseconds : 0;
    json_object_set_new(kernel, "time_us", json_real(microseconds));
    json_object_set_new(kernel, "gflop_per_s",
                        json_real(json_number_at(kernel, "flops") * per_nanosecond));
    json_object_set_new(kernel, "gb_per_s",
                        json_real(json_number_at(kernel, "bytes") * per_nanosecond));
}

// Describes each dispatch, with the median of its times, and adds those up.
static bool measure(cli_job *job, size_t runs, json_t *kernels, double *total, pumice_error *error)
{
    if (pumice_session_profile(job->session, job_inputs(job), job->input_count, describe_dispatch,
                               kernels, error) != PUMICE_OK)
        return false;
    timings all = {.dispatches = json_array_size(kernels), .runs = runs};
    all.samples = allocate(all.dispatches, runs * sizeof *all.samples);
    bool ok = true;
    for (; ok && all.run < runs; all.run++) {
        all.dispatch = 0;
        ok = pumice_session_profile(job->session, job_inputs(job), job->input_count, record_time,
                                    &all, error) == PUMICE_OK;
    }
    for (size_t i = 0; i < all.dispatches; i++) {
        sort_samples(all.samples + i * runs, runs);
        double median = quantile(all.samples + i * runs, runs, 0.5);
        add_time(json_array_get(kernels, i), median);
        *total += median;
    }
    free(all.samples);
    return ok;
}

static void print_table(const json_t *kernels, double total)
{
    printf("%4s %9s %5s %8s %7s  %-8s %-26s %-24s %-7s %s\n", "#", "us", "%", "GFLOP/s", "GB/s",
           "kind", "sizes", "variant", "storage", "nodes");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        double time = json_number_at(kernel, "time_us");
        char *title = kernel_title(kernel);
        print_line(stdout, "%4zu %9.1f %5.1f %8.1f %7.1f  %-8s %-26s %-24s %-7s %s", i, time,
                   total > 0 ? 100 * time / total : 0, json_number_at(kernel, "gflop_per_s"),
                   json_number_at(kernel, "gb_per_s"), json_text_at(kernel, "kind"),
                   json_text_at(kernel, "sizes"), json_text_at(kernel, "variant"),
                   json_text_at(kernel, "storage"), title);
        free(title);
        const char *reason = json_text_at(kernel, "fallback_reason");
        if (reason)
            print_line(stdout, "%14s ran on %s: %s", "", json_text_at(kernel, "device"), reason);
    }
    printf("%zu dispatches, %.1f us\n", json_array_size(kernels), total);
}

typedef struct dump {
    const char *folder;
    size_t counts[PUMICE_STAGE_GLSL + 1];
    bool ok;
    pumice_error *error;
} dump;

static void write_stage(void *user, pumice_stage stage, const char *text)
{
    static const char *const names[] = {
        [PUMICE_STAGE_PRIMITIVES] = "primitives",
        [PUMICE_STAGE_KERNELS] = "kernels",
        [PUMICE_STAGE_GLSL] = "shader",
    };
    dump *out = user;
    char *path = format("%s/%s_%03zu.%s", out->folder, names[stage], out->counts[stage]++,
                        stage == PUMICE_STAGE_GLSL ? "comp" : "txt");
    out->ok = out->ok && write_file(path, text, strlen(text), NULL, 0, out->error);
    free(path);
}

static bool dump_stages(cli_job *job, const char *folder, pumice_error *error)
{
    pumice_error write_error;
    dump out = {folder, .ok = true, .error = &write_error};
    return make_folder(folder, error) &&
           pumice_session_dump(job->session, job_inputs(job), job->input_count, write_stage, &out,
                               error) == PUMICE_OK &&
           (out.ok || fail(error, "%s", write_error.message));
}

static bool profile(cli_job *job, const cli_options *options, json_t *kernels, pumice_error *error)
{
    double total = 0;
    if (!read_inputs(job, options, error) || !make_up_inputs(job, options, error) ||
        !prepare_job(job, error) || (options->dump && !dump_stages(job, options->dump, error)) ||
        !warm_job(job, options, error) ||
        !measure(job, options->runs ? (size_t)options->runs : DEFAULT_RUNS, kernels, &total,
                 error) ||
        !check_validation(job, error) ||
        (options->trace && !write_trace(options->trace, kernels, error)))
        return false;

    if (options->json) {
        json_t *report = report_setting(job, options);
        json_object_set_new(report, "total_us", json_real(total));
        json_object_set(report, "kernels", kernels);
        print_json(report);
        json_decref(report);
    } else {
        print_setting(job, options);
        print_table(kernels, total);
    }
    return true;
}

bool command_profile(const cli_options *options, pumice_error *error)
{
    cli_job job;
    json_t *kernels = json_array();
    bool ok = open_job(options, options->operands.items[0], &job, error) &&
              profile(&job, options, kernels, error);
    json_decref(kernels);
    close_job(&job);
    return ok;
}
