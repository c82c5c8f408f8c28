/* Turns a decoder's rows of interleaved levels into upright planes of floats. A large picture is
 * decoded on a thread of its own, while the caller's thread stores the rows that came before. */
#pragma once

#include "codec/picture/picture_decoder.h"

/* Evenly spaced pixels of the stored picture: all of it, or one pass of an interlaced one. */
struct pixel_grid {
    size_t left, top, column_step, row_step, columns, rows;
};

struct pixel_sink {
    const struct picture_header *header;
    const struct picture_target *target;
    struct orientation orientation;
    const struct progress *progress;

    /* Decodes the grid's next row: levels of 8 bits, or of 16 in big-endian order. */
    bool (*decode_row)(void *decoder, uint8_t *row);
    void *decoder;
    size_t row_bytes;   /* the room that decode_row needs */
    bool can_run_ahead; /* decode_row may be called on another thread: it never uses `progress` */
};

/* Decodes and stores the whole grid. When decode_row fails, it has filled `error` itself. */
bool pixel_sink_fill(const struct pixel_sink *sink, struct pixel_grid grid, spectrad_error *error);
