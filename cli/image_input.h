// Makes a model's input from a PNG or JPEG file.
#ifndef CLI_IMAGE_INPUT_H
#define CLI_IMAGE_INPUT_H

#include "picture.h"
#include "tensors.h"

typedef struct per_channel {
    bool given;
    double values[3];
} per_channel;

typedef enum channel_order {
    CHANNELS_AUTO,
    CHANNELS_RGB,
    CHANNELS_BGR,
} channel_order;

// Zero means that an option was not given.
typedef struct image_options {
    extent resize; // With no height, `width` is the length of the shorter side.
    extent crop;   // With no height, a square.
    per_channel mean, scale;
    channel_order channels;
} image_options;

// `wanted` is the input's shape, with -1 for an open dimension. What `options` leave open comes
// from the model's image metadata.
bool decode_image_input(file_content content, image_options options, const pumice_model *model,
                        pumice_type type, cli_shape wanted, pumice_tensor **out,
                        pumice_error *error);

#endif
