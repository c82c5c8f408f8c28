/* A picture's size and channels, and the planes of floats that it is read into. */
#pragma once

#include "codec/picture/colour_profile.h"

enum { PICTURE_MAX_CHANNELS = 4 };

/* The side of the upright picture from which the file gives whole lines, one after another. They
 * are rows, or columns if it is stored on its side. An interlaced file or an array has none. */
enum line_order {
    LINES_NONE,
    LINES_FROM_TOP,
    LINES_FROM_BOTTOM,
    LINES_FROM_LEFT,
    LINES_FROM_RIGHT
};

struct picture_header {
    enum file_kind kind;
    size_t width, height;  /* upright, and at least 1; their product cannot overflow */
    unsigned channels;     /* 1 to 4, with alpha */
    unsigned depth;        /* 8 or 16 bits; 0 for an array, whose values have no scale */
    bool has_alpha;        /* the last channel is alpha; an array has none */
    bool has_channel_axis; /* the shape is (H, W, C) rather than (H, W) */
    bool is_complex;       /* arrays only */
    enum line_order lines;
    uint64_t decoder_bytes; /* what reading takes besides the target, if more than a few rows */
};

/* A line that is decoded, but not yet stored. */
struct picture_line {
    size_t number; /* from the top or the left */
    const struct pixel_sink *sink;
    const uint8_t *levels;
};

/* Where the pixels go, and in what form. Zeros give packed planes[channel][row][column]. */
struct picture_target {
    float *planes;
    bool as_gray;        /* one plane: 0.299 R + 0.587 G + 0.114 B; of two channels, the first */
    bool has_background; /* that plane is laid on it by the alpha, which is otherwise dropped */
    float background;    /* from 0 for black to 1 for white */
    bool as_complex;     /* a value is two floats; needed if the header says is_complex */
    size_t row_stride;   /* in values; 0 is the width */
    size_t plane_stride; /* in values; 0 is row_stride * height */
    const struct colour_profile *profile; /* the file's own, to turn CMYK into sRGB; or NULL */

    /* If the file gives lines, this may take them in place of `planes`, in the file's order. */
    bool (*take_line)(void *user, const struct picture_line *line, spectrad_error *error);
    void *user;
};
