#include "clients/cli/image.h"

#include <libexif/exif-data.h>
#include <png.h>
#include <string.h>
#include <turbojpeg.h>

#include "clients/cli/command.h"
#include "clients/cli/print.h"

enum {
    CHANNEL,
    ROW,
    COLUMN
};

enum {
    MOST_PIXELS = 1 << 30,
    JPEG_QUALITY = 95
};

/* Pixels as the libraries hold them, channels innermost. */
typedef struct {
    ck_view view;
    ck_text pixels;
} picture;

static void picture_release(picture *image)
{
    ck_text_release(&image->pixels);
}

static bool make_picture(const char *path, ck_dtype type, int64_t channels, int64_t height, int64_t width,
                         picture *image, ck_error *error)
{
    if (height * width > MOST_PIXELS)
        return ck_fail(error, CK_ERROR_LIMIT, "%s has %ld x %ld pixels; the limit is 2^30", path, (long)width,
                       (long)height);
    image->view = (ck_view){type, 3, {channels, height, width}, {1, width * channels, channels}, 0};
    ck_text_reserve(&image->pixels, (size_t)(ck_view_elements(&image->view) * ck_dtypes[type].bytes));
    return true;
}

ck_image_format ck_image_format_of(const ck_text *content)
{
    const char *start = ck_text_string(content);
    if (strncmp(start, "\x89PNG", 4) == 0)
        return CK_IMAGE_PNG;
    return strncmp(start, "\xFF\xD8\xFF", 3) == 0 ? CK_IMAGE_JPEG : CK_IMAGE_NONE;
}

typedef struct {
    const char *path;
    const ck_text *content;
    size_t taken_bytes;
    ck_error *error;
} png_source;

static void take_png_bytes(png_struct *reader, png_byte *destination, size_t bytes)
{
    png_source *source = png_get_io_ptr(reader);
    if (bytes > source->content->length - source->taken_bytes)
        png_error(reader, "it is cut short");
    memcpy(destination, source->content->data + source->taken_bytes, bytes);
    source->taken_bytes += bytes;
}

static void on_png_error(png_struct *reader, const char *message)
{
    png_source *source = png_get_error_ptr(reader);
    ck_refuse(source->error, "%s is a damaged PNG: %s", source->path, message);
    png_longjmp(reader, 1);
}

/* These are about colour profiles and the like, which are not used. */
static void on_png_warning(png_struct *reader, const char *message)
{
    (void)reader;
    (void)message;
}

/* Not libpng's simplified reader, which changes the stored values by the file's gamma. */
static bool read_png(png_struct *reader, png_info *info, png_source *source, bool keeps_depth, picture *image)
{
    if (setjmp(png_jmpbuf(reader)))
        return false;
    png_set_read_fn(reader, source, take_png_bytes);
    png_read_info(reader, info);
    png_set_expand(reader);
    if (keeps_depth)
        png_set_swap(reader);
    else
        png_set_scale_16(reader);
    int passes = png_set_interlace_handling(reader);
    png_read_update_info(reader, info);
    int64_t height = png_get_image_height(reader, info);
    if (!make_picture(source->path, png_get_bit_depth(reader, info) == 16 ? CK_U16 : CK_U8,
                      png_get_channels(reader, info), height, png_get_image_width(reader, info), image,
                      source->error))
        return false;
    for (int64_t row = 0; row < passes * height; row++)
        png_read_row(reader, (png_byte *)image->pixels.data + row % height * png_get_rowbytes(reader, info),
                     NULL);
    png_read_end(reader, NULL);
    return true;
}

static bool decode_png(const char *path, const ck_text *content, bool keeps_depth, picture *image,
                       ck_error *error)
{
    png_source source = {path, content, 0, error};
    png_struct *reader = png_create_read_struct(PNG_LIBPNG_VER_STRING, &source, on_png_error, on_png_warning);
    png_info *info = png_create_info_struct(reader);
    bool is_read = read_png(reader, info, &source, keeps_depth, image);
    png_destroy_read_struct(&reader, &info, NULL);
    return is_read;
}

static void reverse(ck_view *view, int dimension)
{
    view->offset += (view->shape[dimension] - 1) * view->strides[dimension];
    view->strides[dimension] = -view->strides[dimension];
}

/* Cameras store the sensor's rows, and say in a tag which way is up. */
static void turn_upright(const ck_text *content, ck_view *view)
{
    ExifData *exif = exif_data_new_from_data((const unsigned char *)content->data, (unsigned)content->length);
    const ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    int orientation =
        entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif)) : 1;
    exif_data_unref(exif);
    if (orientation < 1 || orientation > 8)
        return;
    if (orientation > 4)
        *view = (ck_view){view->dtype,
                          3,
                          {view->shape[CHANNEL], view->shape[COLUMN], view->shape[ROW]},
                          {view->strides[CHANNEL], view->strides[COLUMN], view->strides[ROW]},
                          0};
    int corner =
        (orientation - 1) % 4; /* where the first stored pixel belongs, clockwise from the top left */
    if (corner == 1 || corner == 2)
        reverse(view, COLUMN);
    if (corner >= 2)
        reverse(view, ROW);
}

static bool read_jpeg(tjhandle reader, const char *path, const ck_text *content, picture *image,
                      ck_error *error)
{
    const unsigned char *bytes = (const unsigned char *)content->data;
    int width = 0;
    int height = 0;
    int sampling = 0;
    int colours = 0;
    if (tjDecompressHeader3(reader, bytes, content->length, &width, &height, &sampling, &colours) != 0)
        return ck_refuse(error, "%s is a damaged JPEG: %s", path, tjGetErrorStr2(reader));
    if (colours == TJCS_CMYK || colours == TJCS_YCCK)
        return ck_refuse(error, "%s is a CMYK JPEG; save it as RGB", path);
    int format = colours == TJCS_GRAY ? TJPF_GRAY : TJPF_RGB;
    if (!make_picture(path, CK_U8, tjPixelSize[format], height, width, image, error))
        return false;
    if (tjDecompress2(reader, bytes, content->length, (unsigned char *)image->pixels.data, width, 0, height,
                      format, TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING) != 0)
        return ck_refuse(error, "%s is a damaged JPEG: %s", path, tjGetErrorStr2(reader));
    turn_upright(content, &image->view);
    return true;
}

static bool decode_jpeg(const char *path, const ck_text *content, picture *image, ck_error *error)
{
    tjhandle reader = tjInitDecompress();
    bool is_read = read_jpeg(reader, path, content, image, error);
    tjDestroy(reader);
    return is_read;
}

bool ck_image_decode(const char *path, ck_text *content, bool keeps_depth, ck_array *array, ck_error *error)
{
    CK_AUTO(picture) image = {0};
    if (ck_image_format_of(content) == CK_IMAGE_PNG ? !decode_png(path, content, keeps_depth, &image, error)
                                                    : !decode_jpeg(path, content, &image, error))
        return false;
    ck_text_release(content);
    *array = (ck_array){.view = image.view};
    ck_view_make_dense(&array->view);
    array->bytes = (size_t)(ck_view_elements(&image.view) * ck_dtypes[image.view.dtype].bytes);
    array->data = ck_text_reserve(content, array->bytes);
    ck_view_gather(&image.view, image.pixels.data, array->data);
    return true;
}

static bool encode_png(const char *path, const picture *image, ck_text *file, ck_error *error)
{
    static const png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
    png_image writer = {.version = PNG_IMAGE_VERSION,
                        .width = (png_uint_32)image->view.shape[COLUMN],
                        .height = (png_uint_32)image->view.shape[ROW],
                        .format = formats[image->view.shape[CHANNEL] - 1]};
    png_alloc_size_t bytes = PNG_IMAGE_PNG_SIZE_MAX(writer);
    if (!png_image_write_to_memory(&writer, ck_text_reserve(file, bytes), &bytes, false, image->pixels.data,
                                   0, NULL))
        return ck_refuse(error, "cannot write %s: %s", path, writer.message);
    file->length += bytes;
    return true;
}

static bool encode_jpeg(const char *path, const picture *image, ck_text *file, ck_error *error)
{
    const int64_t *shape = image->view.shape;
    if (shape[CHANNEL] % 2 == 0)
        return ck_refuse(error, "cannot write %s: a JPEG has no alpha channel; save a PNG", path);
    bool is_grey = shape[CHANNEL] == 1;
    tjhandle writer = tjInitCompress();
    unsigned char *jpeg = NULL;
    unsigned long bytes = 0;
    bool is_written = tjCompress2(writer, (const unsigned char *)image->pixels.data, (int)shape[COLUMN], 0,
                                  (int)shape[ROW], is_grey ? TJPF_GRAY : TJPF_RGB, &jpeg, &bytes,
                                  is_grey ? TJSAMP_GRAY : TJSAMP_444, JPEG_QUALITY, TJFLAG_ACCURATEDCT) == 0;
    if (is_written)
        ck_text_append(file, jpeg, bytes);
    else
        ck_refuse(error, "cannot write %s: %s", path, tjGetErrorStr2(writer));
    tjFree(jpeg);
    tjDestroy(writer);
    return is_written;
}

bool ck_image_encode(const char *path, ck_image_format format, const ck_array *array, ck_text *file,
                     ck_error *error)
{
    const ck_view *view = &array->view;
    int64_t height = view->rank >= 2 ? view->shape[view->rank - 2] : 0;
    int64_t width = view->rank >= 2 ? view->shape[view->rank - 1] : 0;
    int64_t channels = view->rank >= 3 ? view->shape[view->rank - 3] : 1;
    int64_t elements = ck_view_elements(view);
    if (view->dtype != CK_U8 || elements == 0 || channels > 4 || elements != channels * height * width) {
        CK_AUTO(ck_text) signature = {0};
        ck_format_signature(&signature, view);
        return ck_refuse(error,
                         "cannot write %s: a picture is u8[height,width] or u8[1 to 4,height,width], not %s",
                         path, signature.data);
    }
    CK_AUTO(picture) image = {0};
    if (!make_picture(path, CK_U8, channels, height, width, &image, error))
        return false;
    ck_view_scatter(&image.view, image.pixels.data, array->data);
    return format == CK_IMAGE_PNG ? encode_png(path, &image, file, error)
                                  : encode_jpeg(path, &image, file, error);
}
