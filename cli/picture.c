#include "picture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

enum {
    MAX_PIXELS = 1 << 28
};

bool check_extent(extent size, pumice_error *error)
{
    return (size.width >= 1 && size.height >= 1 && size.width <= MAX_PIXELS / size.height) ||
           fail(error, "a picture must have 1 to %d pixels, not %" PRId64 "x%" PRId64, MAX_PIXELS,
                size.width, size.height);
}

static bool make_picture(extent size, cli_picture *out, pumice_error *error)
{
    if (!check_extent(size, error))
        return false;
    *out = (cli_picture){allocate((size_t)(size.width * size.height), 3), .x_stride = 3,
                         .y_stride = size.width * 3, .size = size};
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

static int orientation_of(file_content jpeg_or_exif)
{
    ExifData *exif = exif_data_new_from_data(jpeg_or_exif.data, (unsigned)jpeg_or_exif.size);
    if (!exif)
        return 1;
    const ExifEntry *tag = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    bool stated = tag && tag->format == EXIF_FORMAT_SHORT && tag->size >= 2;
    int orientation = stated ? exif_get_short(tag->data, exif_data_get_byte_order(exif)) : 1;
    exif_data_unref(exif);
    return orientation;
}

static bool read_jpeg(tjhandle decoder, file_content jpeg, cli_picture *out, pumice_error *error)
{
    int width = 0, height = 0, sampling, colours;
    // A file that ends within its tables may leave only a warning, and no size.
    if (tjDecompressHeader3(decoder, jpeg.data, jpeg.size, &width, &height, &sampling, &colours) ||
        width == 0)
        return fail(error, "%s", tjGetErrorStr2(decoder));
    if (colours == TJCS_CMYK || colours == TJCS_YCCK)
        return fail(error, "its colours are CMYK: save it as RGB");
    if (!make_picture((extent){width, height}, out, error))
        return false;
    if (tjDecompress2(decoder, jpeg.data, jpeg.size, out->memory, width, 0, height, TJPF_RGB,
                      TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING))
        return fail(error, "%s", tjGetErrorStr2(decoder));
    turn_upright(out, orientation_of(jpeg));
    return true;
}

static bool decode_jpeg(file_content jpeg, cli_picture *out, pumice_error *error)
{
    tjhandle decoder = tjInitDecompress();
    bool ok = read_jpeg(decoder, jpeg, out, error);
    tjDestroy(decoder);
    return ok || fail_in(error, "cannot decode the JPEG");
}

static void take_png_bytes(png_struct *png, png_byte *to, size_t size)
{
    file_content *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, "it is cut short");
    memcpy(to, rest->data, size);
    rest->data += size;
    rest->size -= size;
}

static void report_png_error(png_struct *png, const char *message)
{
    fail(png_get_error_ptr(png), "%s", message);
    png_longjmp(png, 1);
}

static void ignore_png_warning(png_struct *png, const char *message)
{
    (void)png;
    (void)message;
}

static int orientation_of_png(png_struct *png, png_info *info)
{
    static const char header[6] = "Exif"; // which libexif expects, and a PNG leaves out
    png_byte *tags;
    png_uint_32 size;
    if (!png_get_eXIf_1(png, info, &size, &tags))
        return 1;
    file_content exif = {allocate(sizeof header + size, 1), sizeof header + size};
    memcpy(exif.data, header, sizeof header);
    memcpy(exif.data + sizeof header, tags, size);
    int orientation = orientation_of(exif);
    free(exif.data);
    return orientation;
}

// libpng's one-call reader will not do: it corrects gamma, which the libraries that models are
// trained with do not, and some versions garble an interlaced file of 16 bits.
static bool read_png(png_struct *png, png_info *info, cli_picture *out, pumice_error *error)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_read_info(png, info);
    extent size = {png_get_image_width(png, info), png_get_image_height(png, info)};
    if (!make_picture(size, out, error))
        return false;
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_strip_alpha(png);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int64_t y = 0; y < size.height; y++)
            png_read_row(png, pixel_at(out, 0, y), NULL);
    turn_upright(out, orientation_of_png(png, info));
    return true;
}

static bool decode_png(file_content content, cli_picture *out, pumice_error *error)
{
    png_struct *png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, error, report_png_error, ignore_png_warning);
    png_info *info = png_create_info_struct(png);
    png_set_read_fn(png, &content, take_png_bytes);
    bool ok = info ? read_png(png, info, out, error) : fail(error, "out of memory");
    png_destroy_read_struct(&png, &info, NULL);
    return ok || fail_in(error, "cannot decode the PNG");
}

bool decode_picture(file_content content, cli_picture *out, pumice_error *error)
{
    *out = (cli_picture){0};
    return (starts_with(content, PNG_SIGNATURE) ? decode_png : decode_jpeg)(content, out, error);
}
