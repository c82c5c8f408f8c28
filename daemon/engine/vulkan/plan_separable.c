/* Resampling and the DCT of blocks on Vulkan. Both are weighted sums (see taps.h) along the rows of
 * a plane and along its columns. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/taps.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/plan.h"

#include <stdlib.h>

/* ---- Two passes of taps.comp, for any taps and any size -------------------------------------- */

struct tap_axis {
    struct taps taps;
    struct block runs, weights;
};

struct separable {
    struct tap_axis across, down;
    struct gpu_pipeline *pipeline;
    bool down_first; /* if that makes the plane between the passes smaller */
};

static bool upload_axis(struct tap_axis *axis, struct gpu *gpu, spectrad_error *error)
{
    const struct taps *taps = &axis->taps;
    uint64_t run_bytes = taps->outputs * sizeof *taps->runs;
    uint64_t weight_bytes = sizeof *taps->weights * taps->outputs * taps->longest_run;
    return gpu_check_binding(gpu, MAX(run_bytes, weight_bytes), true, "a table of weights",
                             error) &&
           table_create(gpu, &axis->runs, taps->runs, run_bytes, error) &&
           table_create(gpu, &axis->weights, taps->weights, weight_bytes, error);
}

static uint32_t width_between(const struct separable *separable)
{
    return separable->down_first ? separable->across.taps.inputs : separable->across.taps.outputs;
}

/* The caller has filled both `taps`. Clear it afterwards, whether this succeeds or not. */
static bool separable_init(struct separable *separable, struct gpu *gpu, spectrad_error *error)
{
    const struct taps *across = &separable->across.taps, *down = &separable->down.taps;
    separable->down_first =
        (uint64_t)across->inputs * down->outputs < (uint64_t)across->outputs * down->inputs;
    struct pipeline_recipe recipe = {.shader = &taps_shader};
    return gpu_check_binding(gpu, width_between(separable) * sizeof(float), false, "a row",
                             error) &&
           upload_axis(&separable->across, gpu, error) &&
           upload_axis(&separable->down, gpu, error) &&
           (separable->pipeline = pipeline_take(gpu, &recipe, error));
}

static void clear_axis(struct tap_axis *axis, struct gpu *gpu)
{
    taps_clear(&axis->taps);
    block_destroy(gpu, &axis->runs);
    block_destroy(gpu, &axis->weights);
}

static void separable_clear(struct separable *separable, struct gpu *gpu)
{
    clear_axis(&separable->across, gpu);
    clear_axis(&separable->down, gpu);
    pipeline_return(&separable->pipeline);
}

static uint64_t separable_scratch_bytes(const struct separable *separable)
{
    const struct taps *down = &separable->down.taps;
    return sizeof(float) * width_between(separable) *
           (separable->down_first ? down->outputs : down->inputs);
}

/* One pass along the middle axis of values[outers][index][inners]. */
struct tap_pass {
    const struct gpu_pipeline *pipeline;
    const struct tap_axis *axis;
    struct block_slice source, target;
    uint64_t outers, inners;
};

struct index_range {
    uint64_t begin, end;
};

static struct block_slice slice_of(const struct tap_pass *pass, struct block_slice all,
                                   uint64_t length, struct index_range outers,
                                   struct index_range indices)
{
    uint64_t first = outers.begin * length + indices.begin;
    uint64_t end = (outers.end - 1) * length + indices.end;
    return floats_of(all, first * pass->inners, (end - first) * pass->inners);
}

static void record_part(struct command_recorder *recorder, const struct tap_pass *pass,
                        struct index_range outers, struct index_range outputs,
                        struct index_range inputs)
{
    const struct taps *taps = &pass->axis->taps;
    struct block_slice source = slice_of(pass, pass->source, taps->inputs, outers, inputs);
    struct block_slice target = slice_of(pass, pass->target, taps->outputs, outers, outputs);
    struct {
        uint32_t source_first, source_pitch, input_begin, input_end;
        uint32_t target_first, target_pitch, output_begin, outputs;
        uint32_t outers, inners, most_taps, adds;
    } arguments = {
        .source_first = lead_floats(recorder, source),
        .source_pitch = (uint32_t)(taps->inputs * pass->inners),
        .input_begin = (uint32_t)inputs.begin,
        .input_end = (uint32_t)inputs.end,
        .target_first = lead_floats(recorder, target),
        .target_pitch = (uint32_t)(taps->outputs * pass->inners),
        .output_begin = (uint32_t)outputs.begin,
        .outputs = (uint32_t)(outputs.end - outputs.begin),
        .outers = (uint32_t)(outers.end - outers.begin),
        .inners = (uint32_t)pass->inners,
        .most_taps = taps->longest_run,
        .adds = inputs.begin > taps->runs[outputs.begin].first,
    };
    struct dispatch dispatch = {
        .pipeline = pass->pipeline,
        .bindings = {source, target, whole_block(&pass->axis->runs),
                     whole_block(&pass->axis->weights)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid((uint64_t)arguments.outers * arguments.outputs * arguments.inners),
    };
    record_dispatch(recorder, &dispatch);
}

static struct index_range step_from(uint64_t begin, uint64_t step, uint64_t end)
{
    return (struct index_range){begin, MIN(begin + step, end)};
}

static void record_pass(struct command_recorder *recorder, const struct tap_pass *pass)
{
    const struct taps *taps = &pass->axis->taps;
    uint64_t lines = bindable_floats(recorder->gpu) / pass->inners;
    uint64_t outer_step = MAX(1, lines / MAX(taps->inputs, taps->outputs));
    uint64_t input_step =
        taps->longest_run > MAX_SHADER_LOOPS ? MIN(lines, MAX_SHADER_LOOPS) : lines;
    for (uint64_t outer = 0; outer < pass->outers; outer += outer_step) {
        for (uint64_t output = 0; output < taps->outputs; output += lines) {
            struct index_range outputs = step_from(output, lines, taps->outputs);
            struct tap_run last = taps->runs[outputs.end - 1];
            uint64_t end = last.first + last.count;
            for (uint64_t input = taps->runs[output].first; input < end; input += input_step)
                record_part(recorder, pass, step_from(outer, outer_step, pass->outers), outputs,
                            step_from(input, input_step, end));
        }
    }
}

static void separable_record(const struct separable *separable, struct command_recorder *recorder,
                             struct block_slice source, struct block_slice target,
                             const struct block *scratch)
{
    const struct taps *rows = &separable->down.taps;
    struct tap_pass across = {separable->pipeline,
                              &separable->across,
                              source,
                              target,
                              separable->down_first ? rows->outputs : rows->inputs,
                              1};
    struct tap_pass down = {separable->pipeline,     &separable->down, source, target, 1,
                            width_between(separable)};
    struct tap_pass *first = separable->down_first ? &down : &across;
    struct tap_pass *second = separable->down_first ? &across : &down;
    first->target = second->source = whole_block(scratch);
    record_pass(recorder, first);
    record_pass(recorder, second);
}

/* ---- One pass of resample.comp, for taps that fit its tiles ---------------------------------- */

struct tiled_resample {
    const struct taps *across, *down;
    struct gpu_pipeline *pipeline;
    struct block column_runs, column_weights, band_runs, band_weights;
    uint32_t tile_width, most_band_rows;
};

/* As in resample.comp. */
enum { BAND = 8, ROWS_AT_ONCE = 4, MOST_TILE_WIDTH = 128, TILE_INPUTS = 256 };

/* Longer sums need the compensation of taps.comp to stay accurate. */
enum { MOST_TAPS = 96 };

/* The run of inputs that a range of outputs needs. */
static struct tap_run reach(const struct taps *taps, uint64_t first_output, uint64_t outputs)
{
    struct tap_run last = taps->runs[MIN(first_output + outputs, taps->outputs) - 1];
    uint32_t first = taps->runs[first_output].first;
    return (struct tap_run){first, last.first + last.count - first};
}

static uint32_t longest_reach(const struct taps *taps, uint32_t outputs)
{
    uint32_t longest = 0;
    for (uint64_t first = 0; first < taps->outputs; first += outputs)
        longest = MAX(longest, reach(taps, first, outputs).count);
    return longest;
}

static uint64_t band_count(const struct tiled_resample *tiled)
{
    return divide_up(tiled->down->outputs, BAND);
}

static uint64_t band_weight_count(const struct tiled_resample *tiled)
{
    return band_count(tiled) * tiled->most_band_rows * BAND;
}

/* Lays out the tiles, and returns whether they fit the device. The taps must outlive `tiled`. */
static bool tiled_resample_fits(struct tiled_resample *tiled, const struct gpu *gpu,
                                const struct taps *across, const struct taps *down)
{
    if (across->longest_run > MOST_TAPS || down->longest_run > MOST_TAPS)
        return false;
    *tiled = (struct tiled_resample){.across = across, .down = down, .tile_width = MOST_TILE_WIDTH};
    while (longest_reach(across, tiled->tile_width) > TILE_INPUTS)
        tiled->tile_width--;
    tiled->most_band_rows = (uint32_t)round_up(longest_reach(down, BAND), ROWS_AT_ONCE);

    uint64_t strip =
        MAX((uint64_t)tiled->most_band_rows * across->inputs, (uint64_t)BAND * across->outputs);
    uint64_t table = MAX(band_weight_count(tiled), (uint64_t)across->outputs * across->longest_run);
    return MAX(strip, table) <= bindable_floats(gpu) && tiled->most_band_rows <= MAX_SHADER_LOOPS &&
           divide_up(across->outputs, tiled->tile_width) <= MAX_GROUPS;
}

static bool make_column_tables(struct tiled_resample *tiled, struct gpu *gpu, spectrad_error *error)
{
    const struct taps *taps = tiled->across;
    size_t count = (size_t)taps->outputs * taps->longest_run;
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): taps have at least one output
    float *by_tap = calloc(count, sizeof *by_tap);
    if (!by_tap)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        by_tap[i % taps->longest_run * taps->outputs + i / taps->longest_run] = taps->weights[i];
    bool made = table_create(gpu, &tiled->column_weights, by_tap, count * sizeof *by_tap, error) &&
                table_create(gpu, &tiled->column_runs, taps->runs,
                             taps->outputs * sizeof *taps->runs, error);
    free(by_tap);
    return made;
}

static bool make_band_tables(struct tiled_resample *tiled, struct gpu *gpu, spectrad_error *error)
{
    const struct taps *taps = tiled->down;
    struct tap_run *runs = calloc(band_count(tiled), sizeof *runs);
    float *weights = calloc(band_weight_count(tiled), sizeof *weights);
    for (size_t row = 0; runs && weights && row < taps->outputs; row++) {
        size_t band = row / BAND;
        runs[band] = reach(taps, band * BAND, BAND);
        size_t first = band * tiled->most_band_rows + taps->runs[row].first - runs[band].first;
        for (size_t tap = 0; tap < taps->runs[row].count; tap++)
            weights[(first + tap) * BAND + row % BAND] =
                taps->weights[row * taps->longest_run + tap];
    }
    bool made =
        ((runs && weights) || fail_memory(error)) &&
        table_create(gpu, &tiled->band_runs, runs, band_count(tiled) * sizeof *runs, error) &&
        table_create(gpu, &tiled->band_weights, weights, band_weight_count(tiled) * sizeof *weights,
                     error);
    free(runs);
    free(weights);
    return made;
}

/* Clear it afterwards, whether this succeeds or not. */
static bool tiled_resample_init(struct tiled_resample *tiled, struct gpu *gpu,
                                spectrad_error *error)
{
    struct pipeline_recipe recipe = {.shader = &resample_shader};
    return make_column_tables(tiled, gpu, error) && make_band_tables(tiled, gpu, error) &&
           (tiled->pipeline = pipeline_take(gpu, &recipe, error));
}

static void tiled_resample_clear(struct tiled_resample *tiled, struct gpu *gpu)
{
    pipeline_return(&tiled->pipeline);
    block_destroy(gpu, &tiled->column_runs);
    block_destroy(gpu, &tiled->column_weights);
    block_destroy(gpu, &tiled->band_runs);
    block_destroy(gpu, &tiled->band_weights);
}

/* What one dispatch makes: some bands of some planes. A band is BAND rows of the output. */
struct resample_strip {
    uint64_t plane, planes, band, bands;
};

static struct block_slice rows_of(struct block_slice all, uint64_t width, uint64_t height,
                                  const struct resample_strip *strip, struct tap_run rows)
{
    return floats_of(all, (strip->plane * height + rows.first) * width,
                     ((strip->planes - 1) * height + rows.count) * width);
}

static void record_strip(const struct tiled_resample *tiled, struct command_recorder *recorder,
                         struct block_slice all_source, struct block_slice all_target,
                         const struct resample_strip *strip)
{
    const struct taps *across = tiled->across, *down = tiled->down;
    struct tap_run made = {(uint32_t)strip->band * BAND, (uint32_t)strip->bands * BAND};
    made.count = MIN(made.count, down->outputs - made.first);
    struct tap_run needed = reach(down, made.first, made.count);
    struct block_slice source = rows_of(all_source, across->inputs, down->inputs, strip, needed);
    struct block_slice target = rows_of(all_target, across->outputs, down->outputs, strip, made);
    struct {
        uint32_t source_first, source_pitch, source_width, first_source_row;
        uint32_t target_first, target_pitch, target_width, target_height;
        uint32_t first_band, most_band_rows, tile_width;
    } arguments = {
        .source_first = lead_floats(recorder, source),
        .source_pitch = across->inputs * down->inputs,
        .source_width = across->inputs,
        .first_source_row = needed.first,
        .target_first = lead_floats(recorder, target),
        .target_pitch = across->outputs * down->outputs,
        .target_width = across->outputs,
        .target_height = down->outputs,
        .first_band = (uint32_t)strip->band,
        .most_band_rows = tiled->most_band_rows,
        .tile_width = tiled->tile_width,
    };
    struct dispatch dispatch = {
        .pipeline = tiled->pipeline,
        .bindings = {source, target, whole_block(&tiled->column_runs),
                     whole_block(&tiled->column_weights), whole_block(&tiled->band_runs),
                     whole_block(&tiled->band_weights)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = {(uint32_t)divide_up(across->outputs, tiled->tile_width), (uint32_t)strip->bands,
                 (uint32_t)strip->planes},
    };
    record_dispatch(recorder, &dispatch);
}

static void tiled_resample_record(const struct tiled_resample *tiled,
                                  struct command_recorder *recorder, struct block_slice source,
                                  struct block_slice target, uint32_t planes)
{
    const struct taps *across = tiled->across, *down = tiled->down;
    uint64_t room = bindable_floats(recorder->gpu), bands = band_count(tiled);
    uint64_t plane_floats = MAX(source.bytes, target.bytes) / sizeof(float) / planes;
    uint64_t most_planes = room / plane_floats, most_bands = bands;
    if (most_planes == 0) {
        uint64_t band_rows =
            MAX(tiled->most_band_rows, divide_up((uint64_t)BAND * down->inputs, down->outputs) + 1);
        most_bands = room / MAX(band_rows * across->inputs, (uint64_t)BAND * across->outputs);
    }
    most_planes = MIN(MAX(most_planes, 1), MAX_GROUPS);
    most_bands = MIN(MAX(most_bands, 1), MAX_GROUPS);

    struct resample_strip strip;
    for (strip.plane = 0; strip.plane < planes; strip.plane += most_planes) {
        for (strip.band = 0; strip.band < bands; strip.band += most_bands) {
            strip.planes = MIN(most_planes, planes - strip.plane);
            strip.bands = MIN(most_bands, bands - strip.band);
            record_strip(tiled, recorder, source, target, &strip);
        }
    }
}

/* ---- Resampling ------------------------------------------------------------------------------ */

/* Colour that is sRGB, or has alpha, is converted before and converted back after. */

enum { LIGHT };
enum { BETWEEN, CONVERTED };

struct gpu_resample_plan {
    struct gpu_plan common;
    struct separable separable; /* holds the taps, whichever way is taken */
    struct tiled_resample tiled;
};

static bool init_resample(struct gpu_plan *common, spectrad_error *error)
{
    struct gpu_resample_plan *plan = (struct gpu_resample_plan *)common;
    const spectrad_resample_params *params = &common->common.params.resample;
    struct taps *across = &plan->separable.across.taps, *down = &plan->separable.down.taps;
    if (!taps_for_resampling(across, down, params, error))
        return false;
    if (params->flags) {
        common->scratch_bytes[CONVERTED] = common->common.info.input_bytes / params->planes;
        if (!plan_take_shader(common, LIGHT, &light_shader, error))
            return false;
    }
    if (tiled_resample_fits(&plan->tiled, common->gpu, across, down))
        return tiled_resample_init(&plan->tiled, common->gpu, error);
    if (!separable_init(&plan->separable, common->gpu, error))
        return false;
    common->scratch_bytes[BETWEEN] = separable_scratch_bytes(&plan->separable);
    return true;
}

static void clear_resample(struct gpu_plan *common)
{
    struct gpu_resample_plan *plan = (struct gpu_resample_plan *)common;
    tiled_resample_clear(&plan->tiled, common->gpu);
    separable_clear(&plan->separable, common->gpu);
}

static void record_planes(const struct gpu_resample_plan *plan, const struct plan_run *run,
                          struct block_slice source, struct block_slice target, uint32_t planes)
{
    if (plan->tiled.pipeline) {
        tiled_resample_record(&plan->tiled, run->recorder, source, target, planes);
        return;
    }
    for (uint32_t plane = 0; plane < planes; plane++)
        separable_record(&plan->separable, run->recorder, plane_of(source, plane, planes),
                         plane_of(target, plane, planes), &run->scratch[BETWEEN]);
}

/* Converts a plane to linear, alpha-weighted values, or back if the source is the target. Without
 * alpha, pass any plane of the same size as `alpha`. */
static void record_light(const struct gpu_plan *plan, struct command_recorder *recorder,
                         struct block_slice source, struct block_slice target,
                         struct block_slice alpha)
{
    const spectrad_resample_params *params = &plan->common.params.resample;
    uint64_t floats = source.bytes / sizeof(float), room = bindable_floats(plan->gpu);
    for (uint64_t first = 0; first < floats; first += room) {
        uint64_t count = MIN(room, floats - first);
        struct dispatch dispatch = {
            .pipeline = plan->pipelines[LIGHT],
            .bindings = {floats_of(source, first, count), floats_of(target, first, count),
                         floats_of(alpha, first, count)},
            .grid = flat_grid(count),
        };
        struct {
            uint32_t source_first, target_first, alpha_first, count;
            uint32_t goes_back, is_srgb, has_alpha;
            float white;
        } arguments = {
            .source_first = lead_floats(recorder, dispatch.bindings[0]),
            .target_first = lead_floats(recorder, dispatch.bindings[1]),
            .alpha_first = lead_floats(recorder, dispatch.bindings[2]),
            .count = (uint32_t)count,
            .goes_back = source.block == target.block,
            .is_srgb = params->flags & SPECTRAD_RESAMPLE_LINEAR_LIGHT,
            .has_alpha = params->flags & SPECTRAD_RESAMPLE_ALPHA,
            .white = params->white,
        };
        dispatch.arguments = &arguments;
        dispatch.argument_bytes = sizeof arguments;
        record_dispatch(recorder, &dispatch);
    }
}

static void record_resample(const struct gpu_plan *common, const struct plan_run *run)
{
    const struct gpu_resample_plan *plan = (const struct gpu_resample_plan *)common;
    const spectrad_resample_params *params = &common->common.params.resample;
    uint32_t planes = params->planes, colours = planes;
    if (!params->flags) {
        record_planes(plan, run, run->input, run->output, planes);
        return;
    }

    struct block_slice alpha = plane_of(run->input, planes - 1, planes);
    struct block_slice new_alpha = plane_of(run->output, planes - 1, planes);
    if (params->flags & SPECTRAD_RESAMPLE_ALPHA) {
        record_planes(plan, run, alpha, new_alpha, 1);
        colours--;
    }
    struct block_slice converted = {&run->scratch[CONVERTED], 0, alpha.bytes};
    for (uint32_t plane = 0; plane < colours; plane++) {
        struct block_slice target = plane_of(run->output, plane, planes);
        record_light(common, run->recorder, plane_of(run->input, plane, planes), converted, alpha);
        record_planes(plan, run, converted, target, 1);
        record_light(common, run->recorder, target, target, new_alpha);
    }
}

const struct gpu_operation resample_operation = {
    .size = sizeof(struct gpu_resample_plan),
    .init = init_resample,
    .clear = clear_resample,
    .record = record_resample,
};

/* ---- The DCT of blocks ----------------------------------------------------------------------- */

/* Blocks of 8 by 8 take one pass of dct8.comp. Other sizes take the two passes of taps.comp. */

enum { ANYWHERE, ALIGNED };

struct gpu_block_dct_plan {
    struct gpu_plan common;
    struct separable separable; /* unused for 8 by 8 */
};

static bool init_eights(struct gpu_plan *plan, bool inverse, spectrad_error *error)
{
    const spectrad_dct_params *params = &plan->common.params.dct;
    struct pipeline_recipe anywhere = {&dct8_shader, {inverse, false}};
    struct pipeline_recipe aligned = {&dct8_shader, {inverse, true}};
    return (plan->pipelines[ANYWHERE] = pipeline_take(plan->gpu, &anywhere, error)) &&
           (params->width % 8 || params->height % 8 ||
            (plan->pipelines[ALIGNED] = pipeline_take(plan->gpu, &aligned, error)));
}

static uint64_t strip_rows(const struct gpu_plan *plan)
{
    return bindable_floats(plan->gpu) / plan->common.info.output_width / 8 * 8;
}

static bool init_block_dct(struct gpu_plan *common, spectrad_error *error)
{
    struct separable *separable = &((struct gpu_block_dct_plan *)common)->separable;
    const spectrad_dct_params *params = &common->common.params.dct;
    bool inverse = params->flags & SPECTRAD_DCT_INVERSE;
    if (params->block == 8 && strip_rows(common) > 0)
        return init_eights(common, inverse, error);
    if (!taps_for_block_dct(&separable->across.taps, params->width, params->block, inverse,
                            error) ||
        !taps_for_block_dct(&separable->down.taps, params->height, params->block, inverse, error) ||
        !separable_init(separable, common->gpu, error))
        return false;
    common->scratch_bytes[0] = separable_scratch_bytes(separable);
    return true;
}

static void clear_block_dct(struct gpu_plan *common)
{
    separable_clear(&((struct gpu_block_dct_plan *)common)->separable, common->gpu);
}

static void record_eights(const struct gpu_plan *plan, struct command_recorder *recorder,
                          struct block_slice input, struct block_slice output, uint64_t height)
{
    uint64_t width = plan->common.params.dct.width, output_width = plan->common.info.output_width;
    for (uint64_t row = 0; row < height; row += strip_rows(plan)) {
        uint64_t rows = MIN(strip_rows(plan), height - row);
        struct block_slice source = floats_of(input, row * width, rows * width);
        struct block_slice target =
            floats_of(output, row * output_width, round_up(rows, 8) * output_width);
        struct {
            uint32_t size[2], blocks[2];
            uint32_t source_first, target_first;
        } arguments = {
            .size = {(uint32_t)width, (uint32_t)rows},
            .blocks = {(uint32_t)output_width / 8, (uint32_t)divide_up(rows, 8)},
            .source_first = lead_floats(recorder, source),
            .target_first = lead_floats(recorder, target),
        };
        bool aligned =
            plan->pipelines[ALIGNED] && source.offset % 16 == 0 && target.offset % 16 == 0;
        struct dispatch dispatch = {
            .pipeline = plan->pipelines[aligned ? ALIGNED : ANYWHERE],
            .bindings = {source, target, source, target},
            .arguments = &arguments,
            .argument_bytes = sizeof arguments,
            .grid = flat_grid((uint64_t)arguments.blocks[0] * arguments.blocks[1]),
        };
        record_dispatch(recorder, &dispatch);
    }
}

static void record_block_dct(const struct gpu_plan *common, const struct plan_run *run)
{
    const struct separable *separable = &((const struct gpu_block_dct_plan *)common)->separable;
    const spectrad_dct_params *params = &common->common.params.dct;
    if (!separable->pipeline &&
        params->height % 8 == 0) { /* the planes can be taken as one tall plane */
        record_eights(common, run->recorder, run->input, run->output,
                      (uint64_t)params->height * params->planes);
        return;
    }
    for (uint32_t plane = 0; plane < params->planes; plane++) {
        struct block_slice input = plane_of(run->input, plane, params->planes);
        struct block_slice output = plane_of(run->output, plane, params->planes);
        if (separable->pipeline)
            separable_record(separable, run->recorder, input, output, &run->scratch[0]);
        else
            record_eights(common, run->recorder, input, output, params->height);
    }
}

const struct gpu_operation block_dct_operation = {
    .size = sizeof(struct gpu_block_dct_plan),
    .init = init_block_dct,
    .clear = clear_block_dct,
    .record = record_block_dct,
};
