#include <math.h>

#include "commands.h"
#include "inputs.h"

static void print_as_json(const cli_job *job, const cli_options *options,
                          const pumice_check_report *found)
{
    static const char *const findings[] = {
        [PUMICE_FINDING_NONE] = "none",
        [PUMICE_FINDING_DIVERGES] = "diverges",
        [PUMICE_FINDING_NOT_FINITE] = "not_finite",
    };
    json_t *report = report_setting(job, options);
    json_object_update_new(
        report,
        json_pack("{s:s, s:I, s:I, s:o, s:o, s:o, s:o, s:f}", "finding", findings[found->finding],
                  "values_compared", (json_int_t)found->values_compared, "node_index",
                  (json_int_t)found->node_index, "node", json_text(found->node.name), "op_type",
                  json_text(found->node.op_type), "value", json_text(found->value_name), "error",
                  isfinite(found->error) ? json_real(found->error) : json_null(), "tolerance",
                  found->tolerance));
    print_json(report);
    json_decref(report);
}

static bool fail_on_finding(const pumice_check_report *found, pumice_error *error)
{
    if (found->finding == PUMICE_FINDING_NOT_FINITE)
        return fail(error, "node %zu \"%s\" (%s): \"%s\" is not finite, unlike the reference",
                    found->node_index, found->node.name, found->node.op_type, found->value_name);
    return fail(error,
                "node %zu \"%s\" (%s): \"%s\" diverges from the reference by %.2g of its largest "
                "value; %.2g is allowed",
                found->node_index, found->node.name, found->node.op_type, found->value_name,
                found->error, found->tolerance);
}

static bool check(cli_job *job, const cli_options *options, pumice_error *error)
{
    // The library takes zero to mean its default.
    double tolerance = options->tolerance < 0 ? 0 : fmax(options->tolerance, 1e-300);
    pumice_check_report found;
    if (!read_inputs(job, options, error) || !make_up_inputs(job, options, error) ||
        pumice_session_check(job->session, job_inputs(job), job->input_count, tolerance, &found,
                             error) != PUMICE_OK ||
        !check_validation(job, error))
        return false;

    if (options->json)
        print_as_json(job, options, &found);
    else
        print_setting(job, options);
    if (found.finding != PUMICE_FINDING_NONE)
        return fail_on_finding(&found, error);
    if (!options->json)
        print_line(stdout,
                   "%zu values agree with the reference; the largest error is %.1e, at "
                   "node %zu \"%s\" (%s)",
                   found.values_compared, found.error, found.node_index, found.node.name,
                   found.node.op_type);
    return true;
}

bool command_check(const cli_options *options, pumice_error *error)
{
    cli_job job;
    bool ok =
        open_job(options, options->operands.items[0], &job, error) && check(&job, options, error);
    close_job(&job);
    return ok;
}
