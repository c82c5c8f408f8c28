/* Bands as pieces.glsl reads them, for a transform that makes bands before it writes anything. Each
 * band is cut into pieces of a few bins, so that wide and narrow ones keep a workgroup equally
 * busy. */
#pragma once

#include "engine/vulkan/gpu.h"

/* As in pieces.glsl. */
enum { PIECE_BINS = 6 };

struct piece_counts {
    uint32_t pieces, bands;
};

struct band_pieces {
    struct piece_counts counts;
    struct block table;
};

/* How many pieces the shape's bands have; 0 if it has no bands, or too few bins for one piece. */
uint64_t count_pieces(const struct stft_shape *shape);

/* The pieces' weights include the shape's gains. Destroy the table whether this succeeds or not. */
bool band_pieces_init(struct band_pieces *pieces, struct gpu *gpu, const struct stft_shape *shape,
                      spectrad_error *error);
