#include "engine/vulkan/bands.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/stft_shape.h"
#include "engine/vulkan/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { SECTION_BINS = 512 };

/* As in bands.comp. */
enum { RULE_MAX, RULE_SUM, RULE_KEEP, RULE_WEIGHTED };

static struct weighted_band section_of(const struct weighted_band *band, uint32_t skipped)
{
    uint32_t count = MIN(SECTION_BINS, band->bin_count - skipped);
    float last = skipped + count == band->bin_count ? band->last_weight : band->weight;
    float first = skipped == 0 ? band->first_weight : count == 1 ? last : band->weight;
    return (struct weighted_band){band->first_bin + skipped,   count, first, band->weight, last,
                                  band->table_offset + skipped};
}

static bool make_sections(struct band_stage *stage, struct gpu *gpu, spectrad_error *error)
{
    const struct stft_shape *shape = stage->shape;
    struct weighted_band *sections =
        calloc((size_t)stage->section_count + shape->values, sizeof *sections);
    if (!sections)
        return fail_memory(error);
    struct weighted_band *bands = sections + stage->section_count;
    for (uint32_t i = 0, made = 0; i < shape->values; i++) {
        bands[i] = (struct weighted_band){made, 0, 1, 1, 1, 0};
        for (uint32_t skipped = 0; skipped < shape->bands[i].bin_count; skipped += SECTION_BINS) {
            sections[made++] = section_of(&shape->bands[i], skipped);
            bands[i].bin_count++;
        }
    }
    bool ok = table_create(gpu, &stage->sections, sections, stage->section_count * sizeof *sections,
                           error) &&
              table_create(gpu, &stage->bands, bands, shape->values * sizeof *bands, error);
    free(sections);
    return ok;
}

static bool make_bands(struct band_stage *stage, struct gpu *gpu, spectrad_error *error)
{
    const struct stft_shape *shape = stage->shape;
    uint64_t sections = 0;
    for (uint32_t i = 0; i < shape->values; i++)
        sections += divide_up(shape->bands[i].bin_count, SECTION_BINS);
    if (!gpu_check_binding(gpu, sections * sizeof(struct weighted_band), true, "the table of bands",
                           error))
        return false;
    if (sections == shape->values)
        return table_create(gpu, &stage->bands, shape->bands,
                            sections * sizeof(struct weighted_band), error);
    stage->section_count = (uint32_t)sections;
    return make_sections(stage, gpu, error);
}

/* One table holds the bins' gains, the channels' gains and the bands' weights, in that order. Any
 * of them may be absent. This is where the last begin. */
static uint32_t count_gains(const struct stft_shape *shape)
{
    return (shape->power_gains ? shape->bins : 0) + (shape->channel_gains ? shape->channels : 0);
}

static bool has_gain_table(const struct stft_shape *shape)
{
    return shape->power_gains || shape->band_weights;
}

static bool make_gains(struct band_stage *stage, struct gpu *gpu, spectrad_error *error)
{
    const struct stft_shape *shape = stage->shape;
    size_t count = (size_t)count_gains(shape) + shape->band_weight_count;
    if (!gpu_check_binding(gpu, count * sizeof(float), true, "the table of gains", error))
        return false;
    float *gains = calloc(count, sizeof *gains);
    if (!gains)
        return fail_memory(error);
    if (shape->power_gains)
        memcpy(gains, shape->power_gains, shape->bins * sizeof *gains);
    if (shape->channel_gains)
        memcpy(gains + shape->bins, shape->channel_gains, shape->channels * sizeof *gains);
    if (shape->band_weights)
        memcpy(gains + count_gains(shape), shape->band_weights,
               shape->band_weight_count * sizeof *gains);
    bool ok = table_create(gpu, &stage->gains, gains, count * sizeof *gains, error);
    free(gains);
    return ok;
}

bool band_stage_init(struct band_stage *stage, struct gpu *gpu, const struct stft_shape *shape,
                     spectrad_error *error)
{
    stage->shape = shape;
    struct pipeline_recipe recipe = {.shader = &bands_shader};
    return (!has_gain_table(shape) || make_gains(stage, gpu, error)) &&
           (!shape->bands || make_bands(stage, gpu, error)) &&
           (stage->pipeline = pipeline_take(gpu, &recipe, error));
}

void band_stage_clear(struct band_stage *stage, struct gpu *gpu)
{
    pipeline_return(&stage->pipeline);
    block_destroy(gpu, &stage->gains);
    block_destroy(gpu, &stage->bands);
    block_destroy(gpu, &stage->sections);
}

/* Gains and weights are applied by the first pass, which is the one that reads bins. */
static void record_band_pass(const struct band_stage *stage, struct command_recorder *recorder,
                             const struct band_pass *pass, const struct block *table,
                             bool reads_bins)
{
    const struct stft_shape *shape = stage->shape;
    uint32_t summing = shape->params.band_rule == SPECTRAD_BANDS_MAX ? RULE_MAX : RULE_SUM;
    if (reads_bins && shape->band_weights)
        summing = RULE_WEIGHTED;
    struct {
        uint32_t first_value, form, rule, has_gains;
        uint32_t rows, bins, columns;
        uint32_t first_kept, channel_gains, band_weights;
    } arguments = {
        .first_value = slice_lead_bytes(recorder, pass->target) / 4,
        .form = pass->form,
        .rule = shape->bands ? summing : RULE_KEEP,
        .has_gains = reads_bins && shape->power_gains,
        .rows = pass->rows,
        .bins = (uint32_t)(pass->source.bytes / sizeof(float) / pass->rows),
        .columns = (uint32_t)(pass->target.bytes / sizeof(float) / pass->rows),
        .first_kept = (uint32_t)stft_value_floats(shape) * shape->params.first_bin,
        .channel_gains = shape->channel_gains ? shape->channels : 0,
        .band_weights = count_gains(shape),
    };
    /* Every binding needs a buffer. The shader does not read an absent table, so any will do. */
    struct dispatch dispatch = {
        .pipeline = stage->pipeline,
        .bindings = {pass->source, pass->target, shape->bands ? whole_block(table) : pass->source,
                     has_gain_table(shape) ? whole_block(&stage->gains) : pass->source},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid((uint64_t)arguments.rows * arguments.columns),
    };
    record_dispatch(recorder, &dispatch);
}

void band_stage_record_sections(const struct band_stage *stage, struct command_recorder *recorder,
                                const struct band_pass *pass)
{
    record_band_pass(stage, recorder, pass, &stage->sections, true);
}

void band_stage_record(const struct band_stage *stage, struct command_recorder *recorder,
                       const struct band_pass *pass)
{
    record_band_pass(stage, recorder, pass, &stage->bands, stage->section_count == 0);
}
