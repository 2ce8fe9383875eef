// Gives a job its inputs: from the files on the command line, or made up.
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "job.h"

// Reads each --input, converted to the model's type. Inputs without one stay NULL.
bool read_inputs(cli_job *job, const cli_options *options, pumice_error *error);

// Fails, naming an input, unless the job has them all.
bool require_inputs(const cli_job *job, pumice_error *error);

// Fills the inputs that are missing with the same values every time.
bool make_up_inputs(cli_job *job, const cli_options *options, pumice_error *error);

#endif
