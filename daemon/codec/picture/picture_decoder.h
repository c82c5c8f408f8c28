/* The interface between picture_reader.c and the decoder of each kind of file, and what those
 * decoders share: the luma, and turning a picture upright. */
#pragma once

#include "codec/picture/picture.h"

#include <stddef.h>

/* A file being read, and the first member of each decoder's own struct.
 *
 * Thread-safety: one thread at a time. */
struct picture_reader {
    struct picture_header header;
    FILE *file;

    /* The target's strides are not 0. */
    bool (*read)(struct picture_reader *reader, const struct picture_target *target,
                 const struct progress *progress, spectrad_error *error);
    /* NULL for a kind that has none. */
    bool (*read_profile)(struct picture_reader *reader, struct colour_profile *profile,
                         spectrad_error *error);
    void (*destroy)(struct picture_reader *reader);
};

struct picture_reader *png_decoder_open(FILE *file, spectrad_error *error);
struct picture_reader *jpeg_decoder_open(FILE *file, spectrad_error *error);
struct picture_reader *npy_decoder_open(FILE *file, spectrad_error *error);
struct picture_reader *ffmpeg_picture_decoder_open(FILE *file, enum file_kind kind,
                                                   spectrad_error *error);

/* ITU-R BT.601's luma. In double precision, so that a grey pixel keeps its value exactly. */
static inline float gray_of(double red, double green, double blue)
{
    return (float)(0.299 * red + 0.587 * green + 0.114 * blue);
}

/* ---- Orientation: how the stored pixels must be turned to stand upright ---------------------- */

/* The most that a JPEG can hold. A PNG's may be longer, but has the orientation near its start. */
enum { EXIF_MAX_BYTES = 65535 };

/* Zeros are upright. The mirrors apply to the picture as it is after any transposing. */
struct orientation {
    bool transposes, mirrors_columns, mirrors_rows;
};

/* What precedes the TIFF structure in a JPEG, and in some PNGs. */
#define EXIF_PREFIX "Exif\0"
bool exif_has_prefix(const uint8_t *bytes, size_t length);

/* `exif` starts with the prefix. Damaged or absent data leaves the picture as it is stored. */
struct orientation orientation_from_exif(const uint8_t *exif, size_t length);

/* The same for a chunk of `length` bytes at the file's position, with or without the prefix. */
struct orientation orientation_read_exif(FILE *file, size_t length);

/* From the value of the EXIF or TIFF tag. */
struct orientation orientation_from_tag(size_t value);

/* Sets the header's upright width and height, and the order of its lines. */
void orientation_set_size(struct orientation orientation, size_t stored_width, size_t stored_height,
                          struct picture_header *header);
