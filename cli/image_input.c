#include "image_input.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pumice/builder.h"
#include "pumice/frames.h"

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

// A picture is scaled to `resized`; then the part `kept`, from `left` and `top`, to `final`.
typedef struct cli_geometry {
    extent resized, kept, final;
    int64_t left, top;
} cli_geometry;

static bool keep_centre(cli_geometry *g, extent size, pumice_error *error)
{
    if (size.width > g->kept.width || size.height > g->kept.height)
        return fail(error, "cannot crop %" PRId64 "x%" PRId64 " from %" PRId64 "x%" PRId64,
                    size.width, size.height, g->kept.width, g->kept.height);
    g->left += (g->kept.width - size.width) / 2;
    g->top += (g->kept.height - size.height) / 2;
    g->kept = g->final = size;
    return true;
}

static bool apply_options(cli_geometry *g, extent size, const image_options *options,
                          pumice_error *error)
{
    extent resize = options->resize.width ? options->resize : size, crop = options->crop;
    if (!resize.height)
        resize = scale_extent(size,
                              (double)resize.width / fmin((double)size.width, (double)size.height));
    if (!crop.height)
        crop.height = crop.width;
    *g = (cli_geometry){resize, resize, resize};
    return check_extent(resize, error) && (!crop.width || keep_centre(g, crop, error));
}

// Scales without distortion to `size`, where -1 leaves a side free, and cuts off what sticks out.
static bool fit(cli_geometry *g, extent size, pumice_error *error)
{
    double factor = fmax((double)size.width / (double)g->kept.width,
                         (double)size.height / (double)g->kept.height);
    if (factor <= 0)
        return true;
    extent scaled = scale_extent(g->kept, factor);
    if (size.width >= 0 && size.height >= 0 &&
        !keep_centre(g, scale_extent(size, 1 / factor), error))
        return false;
    g->final = (extent){size.width < 0 ? scaled.width : size.width,
                        size.height < 0 ? scaled.height : size.height};
    return check_extent(g->final, error);
}

static bool make_identity(pumice_type type, const cli_shape *shape, pumice_model **out,
                          pumice_error *error)
{
    pumice_builder *builder;
    if (pumice_builder_create(NULL, &builder, error) != PUMICE_OK)
        return false;
    pumice_value x = pumice_builder_input(builder, NULL, type, shape->dims, (int32_t)shape->rank);
    pumice_builder_output(builder, NULL, x);
    bool ok = pumice_builder_finish(builder, out, error) == PUMICE_OK;
    pumice_builder_free(builder);
    return ok;
}

// Replaces `*tensor` by what these steps make of it. They run as a model of their own, on the CPU,
// so that what a command times and checks is the user's model alone.
static bool transform(pumice_tensor **tensor, const pumice_frame_options *steps, pumice_type type,
                      const cli_shape *shape, pumice_error *error)
{
    pumice_device_options cpu = PUMICE_DEVICE_OPTIONS(.id = "cpu");
    pumice_model *identity = NULL, *model = NULL;
    pumice_device *device = NULL;
    pumice_session *session = NULL;
    pumice_tensor *frame = *tensor;
    *tensor = NULL;
    bool ok = make_identity(type, shape, &identity, error) &&
              pumice_model_with_frames(identity, steps, &model, error) == PUMICE_OK &&
              pumice_device_open(&cpu, &device, error) == PUMICE_OK &&
              pumice_session_create(device, model, NULL, &session, error) == PUMICE_OK &&
              pumice_session_run(session, (const pumice_tensor *[]){frame}, 1, tensor, 1, error) ==
                  PUMICE_OK;
    pumice_tensor_free(frame);
    pumice_session_free(session);
    pumice_device_free(device);
    pumice_model_free(model);
    pumice_model_free(identity);
    return ok;
}

// RGB bytes of this size.
static bool make_frame(const cli_picture *picture, extent size, pumice_tensor **out,
                       pumice_error *error)
{
    extent own = picture->size;
    if (!create_tensor(PUMICE_UINT8, &(cli_shape){3, {own.height, own.width, 3}}, out, error))
        return false;
    unsigned char *rgb = pumice_tensor_data(*out);
    for (int64_t y = 0; y < own.height; y++)
        for (int64_t x = 0; x < own.width; x++, rgb += 3)
            memcpy(rgb, pixel_at(picture, x, y), 3);
    pumice_frame_options steps =
        PUMICE_FRAME_OPTIONS(.filter = PUMICE_FILTER_ANTIALIAS, .layout = PUMICE_LAYOUT_NHWC);
    return (size.width == own.width && size.height == own.height) ||
           transform(out, &steps, PUMICE_UINT8, &(cli_shape){3, {size.height, size.width, 3}},
                     error);
}

static bool make_input(pumice_tensor **frame, const cli_geometry *g, const image_options *options,
                       cli_layout layout, pumice_type type, cli_shape shape, pumice_error *error)
{
    shape.dims[layout.x] = g->final.width;
    shape.dims[layout.y] = g->final.height;
    for (size_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0)
            shape.dims[axis] = axis == layout.channel ? 3 : 1;
    float mean[3], scale[3];
    for (size_t channel = 0; channel < COUNT(mean); channel++) {
        mean[channel] = (float)options->mean.values[channel];
        scale[channel] = (float)options->scale.values[channel];
    }
    pumice_frame_options steps =
        PUMICE_FRAME_OPTIONS(.region = {(int32_t)g->left, (int32_t)g->top, (int32_t)g->kept.width,
                                        (int32_t)g->kept.height},
                             .filter = PUMICE_FILTER_ANTIALIAS, .mean = mean, .scale = scale,
                             .channels = options->channels == CHANNELS_BGR ? PUMICE_PIXELS_BGR
                                                                           : PUMICE_PIXELS_RGB,
                             .layout = layout.channel < layout.y ? PUMICE_LAYOUT_NCHW
                                                                 : PUMICE_LAYOUT_NHWC);
    return transform(frame, &steps, type, &shape, error);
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
    cli_geometry g = {0};
    bool ok = decode_picture(content, &picture, error) &&
              apply_options(&g, picture.size, &options, error) &&
              fit(&g, (extent){wanted.dims[layout.x], wanted.dims[layout.y]}, error) &&
              make_frame(&picture, g.resized, out, error) &&
              make_input(out, &g, &options, layout, type, wanted, error);
    free(picture.memory);
    return ok;
}
