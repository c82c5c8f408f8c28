#include "engine/vulkan/pieces.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/vulkan/buffer.h"

#include <float.h>
#include <stdlib.h>

/* The table holds every piece's head, every piece's tail, where each band's pieces begin and the
 * last one's end, and each channel's gain. */
struct piece_head {
    uint32_t first_pair;
    float weights[3];
};

struct piece_tail {
    float weights[3], unused;
};

/* Pieces begin at even bins, since the shader reads two powers at a time. */
static uint32_t pieces_of(const struct weighted_band *band)
{
    return (uint32_t)divide_up(band->first_bin % 2 + band->bin_count, PIECE_BINS);
}

uint64_t count_pieces(const struct stft_shape *shape)
{
    uint64_t count = 0;
    for (uint32_t i = 0; shape->bands && shape->bins >= PIECE_BINS && i < shape->values; i++)
        count += pieces_of(&shape->bands[i]);
    return count;
}

static float weight_of(const struct stft_shape *shape, const struct weighted_band *band,
                       uint32_t bin)
{
    uint32_t index = bin - band->first_bin;
    double weight = shape->band_weights            ? shape->band_weights[band->table_offset + index]
                    : index == 0                   ? band->first_weight
                    : index + 1 == band->bin_count ? band->last_weight
                                                   : band->weight;
    return (float)MIN(weight * (shape->power_gains ? shape->power_gains[bin] : 1), FLT_MAX);
}

/* The piece of a band from the even bin `from` on. It never reaches past the row's last pair. */
static void fill_piece(const struct stft_shape *shape, const struct weighted_band *band,
                       uint32_t from, struct piece_head *head, struct piece_tail *tail)
{
    uint32_t first = MIN(from, (uint32_t)round_up(shape->bins, 2) - PIECE_BINS);
    uint32_t end = MIN(from + PIECE_BINS, band->first_bin + band->bin_count);
    head->first_pair = first / 2;
    for (uint32_t bin = MAX(from, band->first_bin); bin < end; bin++)
        (bin - first < 3 ? head->weights : tail->weights)[(bin - first) % 3] =
            weight_of(shape, band, bin);
}

bool band_pieces_init(struct band_pieces *pieces, struct gpu *gpu, const struct stft_shape *shape,
                      spectrad_error *error)
{
    uint32_t count = (uint32_t)count_pieces(shape);
    pieces->counts = (struct piece_counts){count, shape->values};
    size_t bytes = count * (sizeof(struct piece_head) + sizeof(struct piece_tail)) +
                   (shape->values + 1) * sizeof(uint32_t) + shape->channels * sizeof(float);
    if (!gpu_check_binding(gpu, bytes, true, "the table of bands", error))
        return false;
    struct piece_head *heads = calloc(1, bytes);
    if (!heads)
        return fail_memory(error);
    struct piece_tail *tails = (struct piece_tail *)(heads + count);
    uint32_t *starts = (uint32_t *)(tails + count);
    float *gains = (float *)(starts + shape->values + 1);

    for (uint32_t i = 0; i < shape->values; i++) {
        const struct weighted_band *band = &shape->bands[i];
        starts[i + 1] = starts[i] + pieces_of(band);
        uint32_t from = band->first_bin / 2 * 2;
        for (uint32_t piece = starts[i]; piece < starts[i + 1]; piece++, from += PIECE_BINS)
            fill_piece(shape, band, from, &heads[piece], &tails[piece]);
    }
    for (uint32_t channel = 0; channel < shape->channels; channel++)
        gains[channel] = shape->channel_gains ? shape->channel_gains[channel] : 1;
    bool is_made = table_create(gpu, &pieces->table, heads, bytes, error);
    free(heads);
    return is_made;
}
