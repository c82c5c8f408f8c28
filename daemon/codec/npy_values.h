/* Reads any part of an .npy file's values, and converts them. For the codecs only. */
#pragma once

#include "codec/npy.h"

static inline bool npy_type_is_complex(enum npy_type type)
{
    return type == NPY_COMPLEX64 || type == NPY_COMPLEX128;
}

/* Whether number_kind and value_bytes name a type that can be converted. */
bool npy_is_readable(const struct npy_header *header);

/* Checks that the file holds just what its header says, and that `type` can hold that. */
bool npy_check_values(FILE *file, const struct npy_header *header, enum npy_type type,
                      spectrad_error *error);

/* Runs of values that are neighbours in the file. All four are counted in values. */
struct npy_tile {
    size_t first, run_length, run_count, run_stride;
};

/* The largest tile of one step, for turning a matrix that the file holds row by row. */
struct npy_tile npy_tile_across(size_t row_length, size_t row_count);

/* Packs the runs one after another in `values`. */
bool npy_read_tile(FILE *file, const struct npy_header *header, struct npy_tile tile,
                   enum npy_type type, void *values, spectrad_error *error);
