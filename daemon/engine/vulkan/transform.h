/* The first stage of an analysis: from samples to a spectrum for each channel and frame. */
#pragma once

#include "base/macros.h"
#include "engine/vulkan/command_recorder.h"
#include "engine/vulkan/pieces.h"

/* As in units.glsl. */
enum value_form { FORM_POWER, FORM_DECIBELS, FORM_AMPLITUDE, FORM_COMPLEX };

/* What a transform can do with its powers before it writes them, which spares the memory. */
struct transform_offer {
    uint32_t pieces; /* it makes bands that have at most so many */
    bool merges_runs;
};

struct transform_recipe {
    const struct stft_shape *shape; /* outlives the transform */
    spectrad_sample_format format;  /* of what it reads: see planes.h */
    enum value_form form;
    const struct band_pieces *pieces; /* to write in place of bins, or NULL; outlives it too */
    bool merges_runs;
    const struct transform_kind *inner; /* for reassigned_transform: what computes its spectra */
};

/* A run is a few frames of one group, which a transform merges into one row for each channel: their
 * largest power, or their sum over `run_frames`. A group's last run may be shorter. As in
 * runs.glsl. */
struct runs {
    uint32_t frames, run_frames;
    uint32_t first_frames, first_runs; /* of the first group, which may have begun earlier */
    uint32_t group_frames, group_runs; /* of each later one, unless the frames end first */
};

static inline uint32_t count_runs(const struct runs *runs)
{
    uint32_t later = runs->frames - runs->first_frames;
    if (later == 0)
        return runs->first_runs;
    return runs->first_runs + later / runs->group_frames * runs->group_runs +
           (uint32_t)divide_up(later % runs->group_frames, runs->run_frames);
}

/* Frames of one analysis, few enough that a shader can bind both slices. */
struct transform_chunk {
    struct block_slice samples;
    uint32_t stride, hop_bytes, plane_bytes; /* from one sample, frame and channel to the next */
    uint32_t frames;
    struct runs runs; /* only for a transform that has taken up its offer */
    struct block_slice values;
    const struct block *spectra; /* scratch for reassigned_transform */
};

struct transform {
    const struct transform_kind *kind;
};

struct transform_kind {
    const char *name;
    struct transform_offer (*offer)(const struct gpu *gpu, uint32_t fft_size); /* or NULL */
    struct transform *(*create)(struct gpu *gpu, const struct transform_recipe *recipe,
                                spectrad_error *error);
    void (*destroy)(struct transform *transform);
    /* A row is one channel of one frame. Any thread may call these two. They are NULL if the number
     * of rows makes no difference. */
    bool (*prepare)(struct transform *transform, uint64_t rows, spectrad_error *error);
    bool (*is_prepared)(const struct transform *transform, uint64_t rows);
    void (*record)(struct transform *transform, struct command_recorder *recorder,
                   const struct transform_chunk *chunk);
};

/* Powers of two that fit a workgroup, in one pass. */
extern const struct transform_kind fused_transform;

/* Any size, in three passes: our window shader, VkFFT, and our spectrum shader. */
extern const struct transform_kind vkfft_transform;

/* Gives the reassigned values in place of bins. It has no name of its own. */
extern const struct transform_kind reassigned_transform;

/* The scratch that it needs for each frame; 0 for an analysis that does not reassign. */
uint64_t reassigned_spectra_bytes(const struct stft_shape *shape);

/* Whether fused_transform can compute this size on this device. */
bool fused_supports(const struct gpu *gpu, uint32_t fft_size);
