#include "engine/vulkan/transform.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/ladder.h"

#include <stdlib.h>

struct three_passes {
    struct transform common;
    struct transform_recipe recipe;
    struct ladder ladder;
    struct pipeline *window_pipeline, *spectrum_pipeline;
    struct block window, sources;
};

static void destroy(struct transform *transform)
{
    struct three_passes *passes = (struct three_passes *)transform;
    block_destroy(passes->ladder.gpu, &passes->window);
    block_destroy(passes->ladder.gpu, &passes->sources);
    pipeline_return(&passes->window_pipeline);
    pipeline_return(&passes->spectrum_pipeline);
    ladder_clear(&passes->ladder);
    free(passes);
}

static struct transform *create(struct gpu *gpu, const struct transform_recipe *recipe,
                                spectrad_error *error)
{
    struct three_passes *passes = calloc(1, sizeof *passes);
    if (!passes) {
        fail_memory(error);
        return NULL;
    }
    const struct stft_shape *shape = recipe->shape;
    passes->common.kind = &vkfft_transform;
    passes->recipe = *recipe;
    ladder_init(&passes->ladder, gpu, shape->params.fft_size);

    struct pipeline_recipe window = {&window_shader, {recipe->format}};
    struct pipeline_recipe spectrum = {.shader = &spectrum_shader};
    if (table_create(gpu, &passes->window, shape->window,
                     shape->params.window_size * sizeof *shape->window, error) &&
        table_create(gpu, &passes->sources, shape->sources,
                     shape->channels * sizeof *shape->sources, error) &&
        (passes->window_pipeline = pipeline_take(gpu, &window, error)) &&
        (passes->spectrum_pipeline = pipeline_take(gpu, &spectrum, error)))
        return &passes->common;
    destroy(&passes->common);
    return NULL;
}

static bool prepare(struct transform *transform, uint64_t rows, spectrad_error *error)
{
    return ladder_prepare(&((struct three_passes *)transform)->ladder, rows, error);
}

static bool is_prepared(const struct transform *transform, uint64_t rows)
{
    return ladder_is_prepared(&((const struct three_passes *)transform)->ladder, rows);
}

/* The rows of a piece that one rung takes. */
struct flight {
    const struct rung *rung;
    uint32_t first_row, rows;
};

static void record_window(const struct three_passes *passes, struct recorder *recorder,
                          const struct transform_piece *piece, const struct flight *flight)
{
    const struct stft_shape *shape = passes->recipe.shape;
    struct {
        uint32_t first_byte, stride, hop_bytes;
        uint32_t channels, window_size, bins;
        uint32_t first_row, rows, lanes_log2;
    } arguments = {
        .first_byte = span_lead_bytes(recorder, piece->samples),
        .stride = piece->stride,
        .hop_bytes = piece->hop_bytes,
        .channels = shape->channels,
        .window_size = shape->params.window_size,
        .bins = shape->bins,
        .first_row = flight->first_row,
        .rows = flight->rows,
        .lanes_log2 = row_lanes_log2(shape->bins),
    };
    struct dispatch dispatch = {
        .pipeline = passes->window_pipeline,
        .bindings = {piece->samples, whole(&flight->rung->block), whole(&passes->window),
                     whole(&passes->sources)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = row_grid(flight->rows, shape->bins),
    };
    record_dispatch(recorder, &dispatch);
}

static void record_spectrum(const struct three_passes *passes, struct recorder *recorder,
                            const struct transform_piece *piece, const struct flight *flight)
{
    const struct stft_shape *shape = passes->recipe.shape;
    uint32_t row_floats = shape->bins * (passes->recipe.form == FORM_COMPLEX ? 2 : 1);
    struct {
        uint32_t first_value, form;
        uint32_t fft_size, bins;
        uint32_t rows, lanes_log2;
        float edge_gain;
    } arguments = {
        .first_value =
            span_lead_bytes(recorder, piece->values) / 4 + flight->first_row * row_floats,
        .form = passes->recipe.form,
        .fft_size = shape->params.fft_size,
        .bins = shape->bins,
        .rows = flight->rows,
        .lanes_log2 = row_lanes_log2(shape->bins),
        .edge_gain = shape->edge_gain,
    };
    struct dispatch dispatch = {
        .pipeline = passes->spectrum_pipeline,
        .bindings = {whole(&flight->rung->block), piece->values},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = row_grid(flight->rows, shape->bins),
    };
    record_dispatch(recorder, &dispatch);
}

static void record(struct transform *transform, struct recorder *recorder,
                   const struct transform_piece *piece)
{
    const struct three_passes *passes = (struct three_passes *)transform;
    uint32_t rows = piece->frames * passes->recipe.shape->channels;
    for (struct flight flight = {0}; flight.first_row < rows; flight.first_row += flight.rows) {
        flight.rung = ladder_pick(&passes->ladder, rows - flight.first_row);
        flight.rows = MIN(flight.rung->rows, rows - flight.first_row);
        record_window(passes, recorder, piece, &flight);
        fft_record(flight.rung->fft, recorder);
        record_spectrum(passes, recorder, piece, &flight);
    }
}

const struct transform_kind vkfft_transform = {
    .name = "vkfft",
    .create = create,
    .destroy = destroy,
    .prepare = prepare,
    .is_prepared = is_prepared,
    .record = record,
};
