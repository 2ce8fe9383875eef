// RGB pictures, decoded from PNG or JPEG.
#ifndef CLI_PICTURE_H
#define CLI_PICTURE_H

#include "system.h"

#define PNG_SIGNATURE "\x89PNG"
#define JPEG_SIGNATURE "\xff\xd8\xff"

typedef struct extent {
    int64_t width, height;
} extent;

// A strided view of its own memory, so that turning copies nothing.
typedef struct cli_picture {
    unsigned char *memory; // The caller frees it, even after a failure.
    ptrdiff_t origin, x_stride, y_stride;
    extent size;
} cli_picture;

static inline unsigned char *pixel_at(const cli_picture *picture, int64_t x, int64_t y)
{
    return picture->memory + (picture->origin + x * picture->x_stride + y * picture->y_stride);
}

// Gives the picture as it is meant to be seen: upright, by its EXIF tag. Alpha is dropped.
bool decode_picture(file_content content, cli_picture *out, pumice_error *error);

// Fails on a picture that is empty or too large.
bool check_extent(extent size, pumice_error *error);

#endif
