/*
 * Reads a picture, or an .npy array of shape (H, W) or (H, W, C), as planes of floats.
 *
 * Values are as stored, whatever the gamma or profile. Palettes and transparency are expanded,
 * depths under 8 bits scaled to 255, CMYK turned into RGB, and the EXIF orientation applied.
 */
#pragma once

#include "codec/picture/picture.h"

struct picture_reader;

/*
 * Reads the header of a seekable file, from its start, and allocates nothing large: the caller
 * checks the size before reading. The file stays the caller's, and must outlive the reader.
 */
struct picture_reader *picture_reader_open(FILE *file, spectrad_error *error);

const struct picture_header *picture_reader_header(const struct picture_reader *reader);

/* Reads the colour profile into `profile`, which starts as zeros and which the caller clears. This
 * moves the file, so use another reader for the pixels. */
bool picture_reader_read_profile(struct picture_reader *reader, struct colour_profile *profile,
                                 spectrad_error *error);

/* Reads the pixels, once for each reader. It never reads the target, which may thus be a device's
 * memory. */
bool picture_reader_read(struct picture_reader *reader, const struct picture_target *target,
                         const struct progress *progress, spectrad_error *error);

/* Stores a line during the target's `take_line`, any number of times. It runs from the left or from
 * the top, and its channels lie `plane_stride` floats apart. */
void picture_line_store(const struct picture_line *line, float *planes, size_t plane_stride);

void picture_reader_destroy(struct picture_reader **reader);
