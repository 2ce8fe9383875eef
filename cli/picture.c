#include "picture.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

enum {
    MAX_PIXELS = 1 << 28
};

static bool make_picture(extent size, int pixel_bytes, cli_picture *out, pumice_error *error)
{
    if (size.width < 1 || size.height < 1 || size.width > MAX_PIXELS / size.height)
        return fail(error, "a picture must have 1 to %d pixels, not %" PRId64 "x%" PRId64,
                    MAX_PIXELS, size.width, size.height);
    *out =
        (cli_picture){allocate((size_t)(size.width * size.height), (size_t)pixel_bytes),
                      .x_stride = pixel_bytes, .y_stride = size.width * pixel_bytes, .size = size};
    return true;
}

static void transpose(cli_picture *p)
{
    *p = (cli_picture){
        p->memory, p->origin, p->y_stride, p->x_stride, {p->size.height, p->size.width}};
}

static void mirror(cli_picture *p)
{
    p->origin += (p->size.width - 1) * p->x_stride;
    p->x_stride = -p->x_stride;
}

static void turn_upright(cli_picture *picture, int exif_orientation)
{
    // For the values 1 to 8: m is a mirror from left to right, and t a transposition.
    static const char *const steps[] = {"", "m", "mtmt", "tmt", "t", "tm", "mtm", "mt"};
    if (exif_orientation < 1 || exif_orientation > 8)
        return;
    for (const char *step = steps[exif_orientation - 1]; *step; step++)
        (*step == 'm' ? mirror : transpose)(picture);
}

static int orientation_of(file_content jpeg)
{
    ExifData *exif = exif_data_new_from_data(jpeg.data, (unsigned)jpeg.size);
    if (!exif)
        return 1;
    const ExifEntry *tag = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    bool stated = tag && tag->format == EXIF_FORMAT_SHORT && tag->size >= 2;
    int orientation = stated ? exif_get_short(tag->data, exif_data_get_byte_order(exif)) : 1;
    exif_data_unref(exif);
    return orientation;
}

static bool decode_jpeg(file_content jpeg, cli_picture *out, pumice_error *error)
{
    tjhandle decoder = tjInitDecompress();
    int width = 0, height = 0, sampling, colours;
    int status =
        tjDecompressHeader3(decoder, jpeg.data, jpeg.size, &width, &height, &sampling, &colours);
    // Some versions of TurboJPEG report a file that ends within its tables as an empty picture.
    if (status == 0 && width == 0) {
        tjDestroy(decoder);
        return fail(error, "cannot decode the JPEG: it ends before its picture begins");
    }
    bool ok = status == 0 && make_picture((extent){width, height}, 3, out, error);
    if (ok)
        status = tjDecompress2(decoder, jpeg.data, jpeg.size, out->memory, width, 0, height,
                               TJPF_RGB, TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING);
    if (status != 0)
        ok = fail(error, "cannot decode the JPEG: %s", tjGetErrorStr2(decoder));
    tjDestroy(decoder);
    if (ok)
        turn_upright(out, orientation_of(jpeg));
    return ok;
}

static bool decode_png(file_content png, cli_picture *out, pumice_error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION};
    if (png_image_begin_read_from_memory(&image, png.data, png.size)) {
        image.format = PNG_FORMAT_RGBA;
        image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB; // or 16-bit samples count as linear light
        if (!make_picture((extent){image.width, image.height}, 4, out, error)) {
            png_image_free(&image);
            return false;
        }
        if (png_image_finish_read(&image, NULL, out->memory, 0, NULL))
            return true;
    }
    return fail(error, "cannot decode the PNG: %s", image.message);
}

bool decode_picture(file_content content, cli_picture *out, pumice_error *error)
{
    *out = (cli_picture){0};
    return (starts_with(content, PNG_SIGNATURE) ? decode_png : decode_jpeg)(content, out, error);
}

bool crop_picture(cli_picture *picture, extent size, pumice_error *error)
{
    extent whole = picture->size;
    if (size.width > whole.width || size.height > whole.height)
        return fail(error, "cannot crop %" PRId64 "x%" PRId64 " from %" PRId64 "x%" PRId64,
                    size.width, size.height, whole.width, whole.height);
    picture->origin += (whole.width - size.width) / 2 * picture->x_stride +
                       (whole.height - size.height) / 2 * picture->y_stride;
    picture->size = size;
    return true;
}

// The mean of row y around `centre`, weighted by a triangle that falls to zero at `reach`.
static void sample_row(const cli_picture *from, int64_t y, double centre, double reach,
                       unsigned char *pixel)
{
    int64_t first = (int64_t)fmax(centre - reach, 0);
    int64_t end = (int64_t)fmin(centre + reach + 1, (double)from->size.width);
    double sums[3] = {0}, total = 0;
    for (int64_t x = first; x < end; x++) {
        double weight = fmax(reach - fabs((double)x + 0.5 - centre), 0);
        for (int channel = 0; channel < 3; channel++)
            sums[channel] += weight * pixel_at(from, x, y)[channel];
        total += weight;
    }
    for (int channel = 0; channel < 3; channel++)
        pixel[channel] = (unsigned char)lround(sums[channel] / total);
}

static bool resize_rows_and_transpose(cli_picture *from, int64_t width, pumice_error *error)
{
    cli_picture to;
    if (!make_picture((extent){width, from->size.height}, 3, &to, error))
        return false;
    double step = (double)from->size.width / (double)width;
    for (int64_t y = 0; y < to.size.height; y++)
        for (int64_t x = 0; x < width; x++)
            sample_row(from, y, ((double)x + 0.5) * step, fmax(step, 1), pixel_at(&to, x, y));
    free(from->memory);
    *from = to;
    transpose(from);
    return true;
}

bool resize_picture(cli_picture *picture, extent size, pumice_error *error)
{
    return resize_rows_and_transpose(picture, size.width, error) &&
           resize_rows_and_transpose(picture, size.height, error);
}
