// Host tensors as arrays of numbers, whatever their type.
#ifndef CLI_TENSORS_H
#define CLI_TENSORS_H

#include "text.h"

enum {
    MAX_RANK = 32
};

typedef struct cli_shape {
    size_t rank;
    int64_t dims[MAX_RANK];
} cli_shape;

// Holds every 64-bit integer, where the platform's long double is wider than a double.
typedef long double number;

bool is_float(pumice_type type);

// Whether elements of this type can be read and written: all but the narrow floats and integers
// that C has no type for.
bool is_number(pumice_type type);

bool create_tensor(pumice_type type, const cli_shape *shape, pumice_tensor **out,
                   pumice_error *error);

// Frees the tensors, and the array.
void free_tensors(pumice_tensor **tensors, size_t count);

size_t element_count(const pumice_tensor *tensor);
number get_element(const pumice_tensor *tensor, size_t index);

// Floats round to the nearest. Integers round and saturate.
void set_element(pumice_tensor *tensor, size_t index, number value);

// Replaces a tensor by one of `type`. It fails if an integer type cannot hold an element exactly.
bool convert_tensor(pumice_tensor **tensor, pumice_type type, pumice_error *error);

// Such as "float32[1,3,224,224]".
typedef struct description {
    char text[256];
} description;

description describe_tensor(const pumice_tensor *tensor);

// An open dimension shows as its name, or as "?".
description describe_value(const pumice_value_info *value);

#endif
