// NumPy's .npy files.
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include "system.h"

#define NPY_SIGNATURE "\x93NUMPY"

// Reads versions 1 to 3, in either byte order and either axis order.
bool decode_npy(file_content content, pumice_tensor **out, pumice_error *error);

bool write_npy(const char *path, const pumice_tensor *tensor, pumice_error *error);

#endif
