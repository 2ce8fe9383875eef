#include "image_input.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// The axes of a shape. Any before these three are batches.
typedef struct cli_layout {
    size_t channel, y, x;
} cli_layout;

// ONNX's "Image." metadata, whose keys and values ignore case.
static bool model_states(const pumice_model *model, const char *key, const char *value)
{
    for (size_t i = 0; i < pumice_model_metadata_count(model); i++)
        if (strcasecmp(pumice_model_metadata_key(model, i), key) == 0)
            return strcasecmp(pumice_model_metadata_value(model, i), value) == 0;
    return false;
}

static void fill_defaults(image_options *options, const pumice_model *model)
{
    if (options->channels == CHANNELS_AUTO &&
        model_states(model, "Image.BitmapPixelFormat", "Bgr8"))
        options->channels = CHANNELS_BGR;

    double mean = 0, scale = 1;
    if (!options->mean.given && !options->scale.given) {
        if (model_states(model, "Image.NominalPixelRange", "Normalized_0_1"))
            scale = 1 / 255.0;
        if (model_states(model, "Image.NominalPixelRange", "Normalized_1_1")) {
            mean = 127.5;
            scale = 1 / 127.5;
        }
    }
    if (!options->mean.given)
        options->mean = (per_channel){true, {mean, mean, mean}};
    if (!options->scale.given)
        options->scale = (per_channel){true, {scale, scale, scale}};
}

static bool find_layout(const cli_shape *shape, cli_layout *out)
{
    if (shape->rank < 3)
        return false;
    // The channels are the first or the last of three axes, whichever has the likelier size.
    static const int64_t channel_counts[] = {3, 1, -1};
    size_t first = shape->rank - 3, last = shape->rank - 1;
    for (size_t i = 0; i < COUNT(channel_counts); i++) {
        *out = shape->dims[first] == channel_counts[i] ? (cli_layout){first, first + 1, last}
                                                       : (cli_layout){last, first, first + 1};
        if (shape->dims[out->channel] == channel_counts[i])
            return true;
    }
    return false;
}

static extent scale_extent(extent size, double factor)
{
    return (extent){llround(fmax((double)size.width * factor, 1)),
                    llround(fmax((double)size.height * factor, 1))};
}

static bool apply_options(cli_picture *picture, const image_options *options, pumice_error *error)
{
    extent resize = options->resize, crop = options->crop, size = picture->size;
    if (resize.width && !resize.height)
        resize = scale_extent(size,
                              (double)resize.width / fmin((double)size.width, (double)size.height));
    if (!crop.height)
        crop.height = crop.width;
    return (!resize.width || resize_picture(picture, resize, error)) &&
           (!crop.width || crop_picture(picture, crop, error));
}

// Scales without distortion to `size`, where -1 leaves a side free, and cuts off what sticks out.
static bool fit(cli_picture *picture, extent size, pumice_error *error)
{
    double factor = fmax((double)size.width / (double)picture->size.width,
                         (double)size.height / (double)picture->size.height);
    if (factor <= 0)
        return true;
    extent scaled = scale_extent(picture->size, factor);
    if (size.width < 0 || size.height < 0)
        return resize_picture(picture,
                              (extent){size.width < 0 ? scaled.width : size.width,
                                       size.height < 0 ? scaled.height : size.height},
                              error);
    return crop_picture(picture, scale_extent(size, 1 / factor), error) &&
           resize_picture(picture, size, error);
}

static void fill_tensor(pumice_tensor *tensor, cli_layout layout, const cli_picture *picture,
                        const image_options *options)
{
    size_t channels = (size_t)pumice_tensor_shape(tensor)[layout.channel];
    size_t width = (size_t)picture->size.width, pixels = width * (size_t)picture->size.height;
    bool planar = layout.channel < layout.y;
    for (size_t i = 0, count = element_count(tensor); i < count; i++) {
        size_t channel = (planar ? i / pixels : i) % channels;
        size_t pixel = (planar ? i : i / channels) % pixels;
        const unsigned char *rgb = pixel_at(picture, pixel % width, pixel / width);
        double value = channels == 1
                           ? (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2]) / 1000.0
                           : rgb[options->channels == CHANNELS_BGR ? 2 - channel : channel];
        set_element(tensor, i,
                    (value - options->mean.values[channel]) * options->scale.values[channel]);
    }
}

bool decode_image_input(file_content content, image_options options, const pumice_model *model,
                        pumice_type type, cli_shape wanted, pumice_tensor **out,
                        pumice_error *error)
{
    cli_layout layout;
    if (!find_layout(&wanted, &layout) || !is_number(type))
        return fail(error, "an image needs an input of numbers with 1 or 3 channels, "
                           "laid out as NCHW or NHWC");
    fill_defaults(&options, model);
    if (type == PUMICE_INT8 && options.mean.values[0] == 0 && options.scale.values[0] == 1)
        return fail(error, "int8 cannot hold pixels from 0 to 255: give --mean, such as 128");

    cli_picture picture;
    bool ok = decode_picture(content, &picture, error) &&
              apply_options(&picture, &options, error) &&
              fit(&picture, (extent){wanted.dims[layout.x], wanted.dims[layout.y]}, error);
    wanted.dims[layout.x] = picture.size.width;
    wanted.dims[layout.y] = picture.size.height;
    for (size_t axis = 0; axis < wanted.rank; axis++)
        if (wanted.dims[axis] < 0)
            wanted.dims[axis] = axis == layout.channel ? 3 : 1;

    ok = ok && create_tensor(type, &wanted, out, error);
    if (ok)
        fill_tensor(*out, layout, &picture, &options);
    free(picture.memory);
    return ok;
}
