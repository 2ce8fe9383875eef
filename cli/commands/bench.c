#include <inttypes.h>
#include <stdlib.h>

#include "commands.h"
#include "inputs.h"
#include "statistics.h"

// Bounds on the runs that fill --seconds.
enum {
    FEWEST_RUNS = 5,
    MOST_RUNS = 1000000
};

typedef struct results {
    double first_result_ms, median_ms, min_ms, p90_ms;
    size_t runs, dispatches, fallbacks;
    uint64_t allocations;
    pumice_counters counters; // When the timed runs had ended.
} results;

static bool move_tensors(pumice_tensor **tensors, size_t count, const pumice_tensor_options *to,
                         pumice_error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        pumice_tensor *host = tensors[i];
        ok = pumice_tensor_create(pumice_tensor_type(host), pumice_tensor_shape(host),
                                  pumice_tensor_rank(host), to, &tensors[i], error) == PUMICE_OK &&
             pumice_tensor_write(tensors[i], pumice_tensor_data(host), pumice_tensor_bytes(host),
                                 error) == PUMICE_OK;
        pumice_tensor_free(host);
    }
    return ok;
}

// After a run, since a pinned output cannot grow.
static bool move_to_pinned(cli_job *job, pumice_error *error)
{
    pumice_tensor_options pinned =
        PUMICE_TENSOR_OPTIONS(.device = job->device, .flags = PUMICE_TENSOR_PINNED);
    return move_tensors(job->inputs, job->input_count, &pinned, error) &&
           move_tensors(job->outputs, job->output_count, &pinned, error) && run_job(job, error);
}

static bool move_to_device(cli_job *job, pumice_error *error)
{
    pumice_tensor_options on_device = PUMICE_TENSOR_OPTIONS(.device = job->device);
    if (!move_tensors(job->inputs, job->input_count, &on_device, error))
        return false;
    // The first run gives the outputs their types and shapes.
    for (size_t i = 0; i < job->output_count; i++)
        if (pumice_tensor_create(PUMICE_FLOAT32, NULL, 0, &on_device, &job->outputs[i], error) !=
            PUMICE_OK)
            return false;
    return true;
}

// Opens the job and runs it once. The time leaves out making the inputs.
static bool get_first_result(cli_job *job, const cli_options *options, results *out,
                             pumice_error *error)
{
    if (options->pinned && options->on_device)
        return fail(error, "give --pinned or --on-device, not both");
    double start = milliseconds_now();
    if ((options->make_up_weights ? pumice_model_load_for_timing : pumice_model_load)(
            options->operands.items[0], NULL, &job->model, error) != PUMICE_OK ||
        !start_job(options, job, error))
        return false;
    double opening = milliseconds_now() - start;
    if (!read_inputs(job, options, error) || !make_up_inputs(job, options, error) ||
        (options->on_device && !move_to_device(job, error)))
        return false;

    start = milliseconds_now();
    bool ok = prepare_job(job, error) && run_job(job, error);
    out->first_result_ms = opening + milliseconds_now() - start;
    return ok && (!options->pinned || move_to_pinned(job, error));
}

static bool time_runs(cli_job *job, const cli_options *options, results *out, pumice_error *error)
{
    size_t fewest = options->runs ? (size_t)options->runs : FEWEST_RUNS;
    size_t most = options->runs ? (size_t)options->runs : MOST_RUNS;
    double *samples = allocate(most, sizeof *samples);

    pumice_counters before = pumice_device_counters(job->device);
    double now = milliseconds_now();
    double end = now + (options->seconds < 0 ? 1 : options->seconds) * 1e3;
    bool ok = true;
    while (ok && (out->runs < fewest || (out->runs < most && now < end))) {
        double start = milliseconds_now();
        ok = run_job(job, error);
        now = milliseconds_now();
        samples[out->runs++] = now - start;
    }
    out->counters = pumice_device_counters(job->device);
    out->allocations = out->counters.host_allocations - before.host_allocations +
                       out->counters.device_allocations - before.device_allocations;

    sort_samples(samples, out->runs);
    out->min_ms = samples[0];
    out->median_ms = quantile(samples, out->runs, 0.5);
    out->p90_ms = quantile(samples, out->runs, 0.9);
    free(samples);
    return ok;
}

static void count_dispatch(void *user, const pumice_dispatch *dispatch)
{
    results *out = user;
    out->dispatches++;
    out->fallbacks += dispatch->fallback_reason != NULL;
}

static void print_as_json(const cli_job *job, const cli_options *options, const results *found)
{
    json_t *report = report_setting(job, options);
    json_object_set_new(report, "on_device", json_boolean(options->on_device));
    json_object_set_new(report, "pinned", json_boolean(options->pinned));
    const struct {
        const char *key;
        double value;
        bool whole;
    } figures[] = {
        {"median_ms", found->median_ms},
        {"min_ms", found->min_ms},
        {"p90_ms", found->p90_ms},
        {"first_result_ms", found->first_result_ms},
        {"runs", (double)found->runs, true},
        {"dispatches", (double)found->dispatches, true},
        {"fallbacks", (double)found->fallbacks, true},
        {"kernels_tuned", (double)found->counters.kernels_tuned, true},
        {"shaders_compiled", (double)found->counters.shaders_compiled, true},
        {"allocations", (double)found->allocations, true},
        {"host_bytes", (double)found->counters.host_bytes, true},
        {"device_bytes", (double)found->counters.device_bytes, true},
    };
    for (size_t i = 0; i < COUNT(figures); i++)
        json_object_set_new(report, figures[i].key,
                            figures[i].whole ? json_integer((json_int_t)figures[i].value)
                                             : json_real(figures[i].value));
    print_json(report);
    json_decref(report);
}

static void print_as_text(const cli_job *job, const cli_options *options, const results *found)
{
    print_setting(job, options);
    printf("median %.3f ms, min %.3f, p90 %.3f, over %zu runs %s\n", found->median_ms,
           found->min_ms, found->p90_ms, found->runs,
           options->on_device ? "in the device's memory"
           : options->pinned  ? "from pinned memory to pinned memory"
                              : "from host memory to host memory");
    printf("first result after %.1f ms: %" PRIu64 " shaders compiled, %" PRIu64 " kernels tuned\n",
           found->first_result_ms, found->counters.shaders_compiled, found->counters.kernels_tuned);
    printf("%zu dispatches, %zu of them fallbacks; %" PRIu64 " allocations in the timed runs\n",
           found->dispatches, found->fallbacks, found->allocations);
    printf("memory: %.1f MB on the host, %.1f MB on the device\n",
           (double)found->counters.host_bytes / 1e6, (double)found->counters.device_bytes / 1e6);
}

bool command_bench(const cli_options *options, pumice_error *error)
{
    cli_job job = {0};
    results found = {0};
    bool ok = get_first_result(&job, options, &found, error) && warm_job(&job, options, error) &&
              time_runs(&job, options, &found, error) &&
              pumice_session_profile(job.session, job_inputs(&job), job.input_count, count_dispatch,
                                     &found, error) == PUMICE_OK &&
              check_validation(&job, error);
    if (ok)
        (options->json ? print_as_json : print_as_text)(&job, options, &found);
    close_job(&job);
    return ok;
}
