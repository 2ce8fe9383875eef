// A temporary folder for a test's files.
#ifndef PUMICE_TESTS_SCRATCH_FOLDER_H
#define PUMICE_TESTS_SCRATCH_FOLDER_H

typedef struct scratch_path {
    char text[512];
} scratch_path;

// A cmocka setup and teardown: they make the folder, and remove it with all that it holds.
int scratch_folder_make(void **state);
int scratch_folder_remove(void **state);

scratch_path scratch_folder_path(void **state, const char *name);

#endif
