// Names the classes that score highest.
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "text.h"

// Prints the best `top` classes of each row of `scores`. The file has a name on each line.
bool print_top_classes(const char *labels_path, const pumice_tensor *scores, size_t top,
                       pumice_error *error);

#endif
