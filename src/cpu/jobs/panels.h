// A contraction's second operand, packed into the panels that micro-kernels read.
#ifndef PUMICE_CPU_JOBS_PANELS_H
#define PUMICE_CPU_JOBS_PANELS_H

#include "cpu/jobs/job.h"

// Computes one of the operand's steps as matrices [K][N], one for each iteration of `groups`.
typedef struct pm_packer {
    int step;
    pm_formula formula;
    pm_walk groups; // the outer loops that the operand depends on
    pm_walk columns, depth;
    int panel_columns, lanes;
    int64_t column_count, depth_count;
} pm_packer;

// False when out of memory.
bool pm_packer_compile(const pm_job_source *source, int step, pm_packer *packer);

// Likewise for the weights of a window, with all of one loop's channels in a panel.
bool pm_window_packer_compile(const pm_job_source *source, int step, int channel_loop,
                              pm_packer *packer);

int64_t pm_panel_count(const pm_packer *packer);

// The columns of a panel with its padding, and of all the panels of a group.
int64_t pm_panel_width(const pm_packer *packer, int64_t panel);
int64_t pm_padded_columns(const pm_packer *packer);

// Of the widest panel, as pm_pack_panel writes it.
size_t pm_panel_bytes(const pm_packer *packer);

// Where each group's panels start, if a column takes this much room.
pm_linear pm_group_offsets(const pm_packer *packer, int64_t column_size);

// Writes [K][width] words, with zeros for padding. `scratch` has the formula's size.
void pm_pack_panel(const pm_packer *packer, void *const *buffers, char *scratch, int64_t group,
                   int64_t panel, float *to);

// Turns int32 [K][width] into words of two int16. Rows pair up within each `run`, and an
// odd one at its end gets a zero.
void pm_pair_rows(char *to, const float *panel, int64_t depth, int64_t width, int64_t run);

// The pm_product.ahead_step that fetches as many columns as `rows` are multiplied with meanwhile.
int64_t pm_ahead_step(const pm_isa *isa, int64_t rows, int64_t column_bytes, int64_t depth);

// Whether the step, or the second operand, reads constants only.
bool pm_step_is_constant(const pm_job_source *source, int step);
bool pm_second_is_constant(const pm_job_source *source);

// Arranges a constant operand, a panel at a time and on several threads.
typedef struct pm_arrangement {
    const char *name; // with `variety`, it stands for what `arrange` does
    int64_t variety;
    int packer_count; // 1 or 2; the panels of each are given to `arrange`
    pm_packer packers[2];
    int64_t column_bytes; // what becomes of one column
    // `panels` may be overwritten. If NULL, the first packer's panels are kept as they are.
    void (*arrange)(const struct pm_arrangement *self, float *const *panels, int64_t width,
                    char *to);
    const void *context;
} pm_arrangement;

// Gives the panels of each group in turn, shared with every plan that has the same operand.
pumice_status pm_hold_panels(const pm_job_source *source, const pm_arrangement *arrangement,
                             const char **panels);

#endif
