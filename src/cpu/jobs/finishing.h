// Finds the steps after a product or a window that need no formula.
#ifndef PUMICE_CPU_JOBS_FINISHING_H
#define PUMICE_CPU_JOBS_FINISHING_H

#include "cpu/jobs/epilogue.h"

// Fills in the epilogue's finish, what that reads, its table and its destination. Gives the last
// step that they compute, or -1 when out of memory.
int pm_match_finish(const pm_job_source *source, uint32_t row_loops, uint32_t column_loops,
                    bool *live, pm_epilogue *epilogue);

#endif
