/* Feeds a model with a camera's frames. The steps that crop, resize or warp them, convert their
 * colours and normalise them go in front of the model's graph, so only bytes are uploaded.
 */
#ifndef PUMICE_FRAMES_H
#define PUMICE_FRAMES_H

#include "pumice.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A byte for each component. Alpha is ignored. */
typedef enum pumice_pixels {
    PUMICE_PIXELS_RGB = 0,
    PUMICE_PIXELS_BGR = 1,
    PUMICE_PIXELS_GREY = 2,
    PUMICE_PIXELS_RGBA = 3,
    PUMICE_PIXELS_BGRA = 4,
    PUMICE_PIXELS_NV12 = 5, /**< The rows of Y, then half as many of U and V in turn. */
    PUMICE_PIXELS_NV21 = 6, /**< The same, with V before U. */
} pumice_pixels;

typedef enum pumice_yuv {
    PUMICE_YUV_BT601 = 0,         /**< From 0 to 255, as in JPEG. */
    PUMICE_YUV_BT601_LIMITED = 1, /**< Y from 16 to 235, as in video. */
    PUMICE_YUV_BT709 = 2,
    PUMICE_YUV_BT709_LIMITED = 3,
} pumice_yuv;

typedef enum pumice_filter {
    PUMICE_FILTER_BILINEAR = 0,
    PUMICE_FILTER_NEAREST = 1,
    PUMICE_FILTER_ANTIALIAS = 2, /**< Bilinear, and wider when it shrinks. Not for a warp. */
} pumice_filter;

typedef enum pumice_warp {
    PUMICE_WARP_NONE = 0,  /**< The region is stretched to the model's size. */
    PUMICE_WARP_BLACK = 1, /**< Outside the region is black. */
    PUMICE_WARP_EDGE = 2,  /**< Outside the region is its nearest pixel. */
} pumice_warp;

typedef enum pumice_layout {
    PUMICE_LAYOUT_AUTO = 0, /**< The channels are where the model has a size of 3, 1 or none. */
    PUMICE_LAYOUT_NCHW = 1,
    PUMICE_LAYOUT_NHWC = 2,
} pumice_layout;

typedef struct pumice_frame_options {
    size_t size;       /**< Set by PUMICE_FRAME_OPTIONS. */
    const char *input; /**< The input that takes the frames. Default: the model's first. */
    pumice_pixels format;
    pumice_yuv yuv;
    /** The part of each frame to use: x, y, width and height. A size of 0 reaches to the edge. */
    int32_t region[4];
    int32_t width, height; /**< Default: the model's, or where that is open the region's. */
    pumice_filter filter;
    /** Adds a last input, "matrix": float32 [2, 3], or [N, 2, 3] for a batch. It takes (x, y, 1) of
     *  the result to (x, y) in the region. Whole numbers are the centres of pixels. */
    pumice_warp warp;
    /** What the model takes: RGB, BGR or GREY. A model with one channel always gets GREY. */
    pumice_pixels channels;
    pumice_layout layout;
    /** The model gets (pixel - mean) * scale. Each has a number for each of its channels. */
    const float *mean, *scale;
} pumice_frame_options;

#define PUMICE_FRAME_OPTIONS(...)                         \
    {                                                     \
        .size = sizeof(pumice_frame_options), __VA_ARGS__ \
    }

/** Gives a model like `model`, and with its weights, whose input takes uint8 frames of any size:
 *
 *  - [height, width, bytes of a pixel], or a batch of those;
 *  - [rows, stride in bytes], where `region` leaves out any padding. This suits NV12 and NV21. */
PUMICE_API pumice_status pumice_model_with_frames(pumice_model *model,
                                                  const pumice_frame_options *options,
                                                  pumice_model **out, pumice_error *error);

#ifdef __cplusplus
}
#endif

#endif
