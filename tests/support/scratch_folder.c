#define _XOPEN_SOURCE 700 // for nftw

#include "support/scratch_folder.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

int scratch_folder_make(void **state)
{
    const char *parent = getenv("TMPDIR");
    scratch_path *folder = malloc(sizeof *folder);
    *state = folder;
    snprintf(folder->text, sizeof folder->text, "%s/pumice-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(folder->text) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int scratch_folder_remove(void **state)
{
    scratch_path *folder = *state;
    int result = nftw(folder->text, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(folder);
    return result;
}

scratch_path scratch_folder_path(void **state, const char *name)
{
    scratch_path path;
    snprintf(path.text, sizeof path.text, "%.250s/%.250s", ((scratch_path *)*state)->text, name);
    return path;
}
