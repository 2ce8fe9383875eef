// The job for a procedure: its parts, spread over the threads.
#ifndef PUMICE_CPU_JOBS_PROCEDURE_H
#define PUMICE_CPU_JOBS_PROCEDURE_H

#include "cpu/jobs/job.h"

pm_job_compiler pm_compile_procedure;

#endif
