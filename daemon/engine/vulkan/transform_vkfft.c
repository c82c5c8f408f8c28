#include "engine/vulkan/transform.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/roots.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/ladder.h"

#include <stdlib.h>

struct three_passes {
    struct transform common;
    struct transform_recipe recipe;
    struct ladder ladder;
    struct pipeline *window_pipeline, *spectrum_pipeline;
    struct block window, sources, roots;
};

static void destroy(struct transform *transform)
{
    struct three_passes *passes = (struct three_passes *)transform;
    block_destroy(passes->ladder.gpu, &passes->window);
    block_destroy(passes->ladder.gpu, &passes->sources);
    block_destroy(passes->ladder.gpu, &passes->roots);
    pipeline_return(&passes->window_pipeline);
    pipeline_return(&passes->spectrum_pipeline);
    ladder_clear(&passes->ladder);
    free(passes);
}

/* What one invocation of spectrum.comp takes: a bin, or a bin and its mirror. */
static uint32_t spectrum_columns(uint32_t fft_size)
{
    return row_is_tangled(fft_size) ? fft_size / 4 + 1 : row_points(fft_size);
}

static bool make_roots(struct gpu *gpu, struct block *block, uint32_t fft_size,
                       spectrad_error *error)
{
    size_t count = row_is_tangled(fft_size) ? spectrum_columns(fft_size) : 1;
    float complex *roots = calloc(count, sizeof *roots);
    if (!roots)
        return fail_memory(error);
    roots_fill(roots, count, 1, fft_size);
    bool made = table_create(gpu, block, roots, count * sizeof *roots, error);
    free(roots);
    return made;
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
        make_roots(gpu, &passes->roots, shape->params.fft_size, error) &&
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
    uint32_t points = row_points(shape->params.fft_size);
    struct {
        uint32_t first_byte, stride, hop_bytes;
        uint32_t channels, window_size, points;
        uint32_t first_row, rows, lanes_log2;
    } arguments = {
        .first_byte = span_lead_bytes(recorder, piece->samples),
        .stride = piece->stride,
        .hop_bytes = piece->hop_bytes,
        .channels = shape->channels,
        .window_size = shape->params.window_size,
        .points = points,
        .first_row = flight->first_row,
        .rows = flight->rows,
        .lanes_log2 = row_lanes_log2(points),
    };
    struct dispatch dispatch = {
        .pipeline = passes->window_pipeline,
        .bindings = {piece->samples, whole(&flight->rung->block), whole(&passes->window),
                     whole(&passes->sources)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = row_grid(flight->rows, points),
    };
    record_dispatch(recorder, &dispatch);
}

static void record_spectrum(const struct three_passes *passes, struct recorder *recorder,
                            const struct transform_piece *piece, const struct flight *flight)
{
    const struct stft_shape *shape = passes->recipe.shape;
    uint32_t row_floats = shape->bins * (passes->recipe.form == FORM_COMPLEX ? 2 : 1);
    uint32_t columns = spectrum_columns(shape->params.fft_size);
    struct {
        uint32_t first_value, form;
        uint32_t fft_size, points, columns;
        uint32_t rows, lanes_log2;
        float edge_gain;
    } arguments = {
        .first_value =
            span_lead_bytes(recorder, piece->values) / 4 + flight->first_row * row_floats,
        .form = passes->recipe.form,
        .fft_size = shape->params.fft_size,
        .points = row_points(shape->params.fft_size),
        .columns = columns,
        .rows = flight->rows,
        .lanes_log2 = row_lanes_log2(columns),
        .edge_gain = shape->edge_gain,
    };
    struct dispatch dispatch = {
        .pipeline = passes->spectrum_pipeline,
        .bindings = {whole(&flight->rung->block), piece->values, whole(&passes->roots)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = row_grid(flight->rows, columns),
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
        struct span rung = whole(&flight.rung->block);
        fft_record(flight.rung->fft, recorder, rung, rung);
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
