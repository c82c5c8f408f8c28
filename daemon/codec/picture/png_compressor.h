/* Writes a PNG's rows as IDAT chunks. Deflating takes most of a PNG's time, so the rows are cut
 * into pieces, which several threads deflate side by side. The file is the same with any number. */
#pragma once

#include "spectrad.h"

#include <stdio.h>

/* Thread-safety: one thread at a time. */
struct png_compressor;

struct png_compressor *png_compressor_create(FILE *file, size_t row_bytes, size_t rows,
                                             spectrad_error *error);

/* With the last row, all chunks have been written. */
bool png_compressor_add_row(struct png_compressor *compressor, const uint8_t *row,
                            spectrad_error *error);

void png_compressor_destroy(struct png_compressor **compressor);
