/* Resampling and the DCT of blocks on the processor. Both are weighted sums (see taps.h) along the
 * rows of a plane and along its columns. */
#include "base/macros.h"
#include "engine/budget.h"
#include "engine/cpu/plan.h"
#include "engine/taps.h"

#include <string.h>

/* ---- The two passes -------------------------------------------------------------------------- */

struct cpu_separable {
    struct taps across, down;
    bool down_first;
    size_t tile_outputs; /* of the pass along the rows */
    uint64_t charged_bytes;
};

/* The pass along the rows transposes a tile of MAX_LANES rows, so that each tap multiplies a whole
 * vector. A tile is about this wide, to stay in the first-level cache. */
enum { TILE_COLUMNS = 256 };

/* The pass down the columns works on strips of this width, so that most of an output's input rows
 * are still in the cache from the output before. */
enum { STRIP_COLUMNS = 4096 };

/* A longer run is summed in double precision. */
enum { MAX_SHORT_RUN = 256 };

struct cpu_tap_pass {
    const struct cpu_separable *separable;
    const struct array_kernels *kernels;
    const float *source;
    float *target;
    size_t lines; /* the rows for the pass across, and the columns for the pass down */
};

static size_t inputs_spanned(const struct taps *taps, size_t first, size_t count)
{
    struct tap_run last = taps->runs[first + count - 1];
    return last.first + last.count - taps->runs[first].first;
}

static uint64_t bytes_of(const struct taps *taps)
{
    return taps->outputs * (sizeof(struct tap_run) + taps->longest_run * sizeof(float));
}

static void size_tiles(struct cpu_separable *separable, struct cpu_plan *plan)
{
    const struct taps *taps = &separable->across;
    size_t outputs = divide_up((uint64_t)TILE_COLUMNS * taps->outputs, taps->inputs), widest = 0;
    outputs = MIN(outputs > MAX_LANES ? round_up(outputs, MAX_LANES) : outputs, TILE_COLUMNS);
    separable->tile_outputs = outputs = MIN(outputs, taps->outputs);
    for (size_t first = 0; first < taps->outputs; first += outputs)
        widest = MAX(widest, inputs_spanned(taps, first, MIN(outputs, taps->outputs - first)));
    if (taps->longest_run <= MAX_SHORT_RUN)
        plan->worker_bytes = (outputs + widest) * MAX_LANES * sizeof(float);
}

/* Call it once both sets of taps are made. It sets the plan's scratch, whose shared part begins
 * with the plane between the passes. */
static bool separable_init(struct cpu_separable *separable, struct cpu_plan *plan,
                           spectrad_error *error)
{
    const struct taps *across = &separable->across, *down = &separable->down;
    uint64_t bytes = bytes_of(across) + bytes_of(down);
    if (!budget_charge(plan->common.context->params.budget, bytes, error))
        return false;
    separable->charged_bytes = bytes;

    /* The pass along the rows is the slower one, so choose the order that gives it fewer rows,
     * unless the plane between the passes would then be more than twice as large. */
    size_t after_down = (size_t)across->inputs * down->outputs;
    size_t after_across = (size_t)across->outputs * down->inputs;
    separable->down_first = down->outputs < down->inputs ? after_down <= 2 * after_across
                                                         : 2 * after_down < after_across;
    plan->shared_bytes = (separable->down_first ? after_down : after_across) * sizeof(float);
    size_tiles(separable, plan);
    return true;
}

static void separable_clear(struct cpu_separable *separable, const struct cpu_plan *plan)
{
    budget_refund(plan->common.context->params.budget, separable->charged_bytes);
    taps_clear(&separable->across);
    taps_clear(&separable->down);
}

static void weigh_tiles(const void *user, size_t first_tile, size_t end, void *scratch)
{
    const struct cpu_tap_pass *pass = user;
    const struct taps *taps = &pass->separable->across;
    const size_t vector_bytes = MAX_LANES * sizeof(float);
    size_t outputs = pass->separable->tile_outputs, tiles = divide_up(taps->outputs, outputs);
    float *sums = scratch, *values = sums + outputs * MAX_LANES;
    for (size_t tile = first_tile; tile < end; tile++) {
        size_t row = tile / tiles * MAX_LANES, rows = MIN(MAX_LANES, pass->lines - row);
        size_t first = tile % tiles * outputs, count = MIN(outputs, taps->outputs - first);
        pass->kernels->transpose(pass->source + row * taps->inputs + taps->runs[first].first,
                                 taps->inputs * sizeof(float), rows,
                                 inputs_spanned(taps, first, count), sizeof(float), values,
                                 vector_bytes);
        pass->kernels->weigh_tile(taps, first, count, values, sums);
        pass->kernels->transpose(sums, vector_bytes, count, rows, sizeof(float),
                                 pass->target + row * taps->outputs + first,
                                 taps->outputs * sizeof(float));
    }
}

static void weigh_long_runs(const void *user, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const struct cpu_tap_pass *pass = user;
    const struct taps *taps = &pass->separable->across;
    for (size_t index = first; index < end; index++) {
        size_t row = index / taps->outputs, output = index % taps->outputs;
        struct tap_run run = taps->runs[output];
        pass->target[index] =
            pass->kernels->dot(pass->source + row * taps->inputs + run.first,
                               taps->weights + output * taps->longest_run, run.count);
    }
}

static void run_across(const struct cpu_run *run, const struct cpu_tap_pass *pass)
{
    const struct taps *taps = &pass->separable->across;
    if (taps->longest_run > MAX_SHORT_RUN) {
        run_ranges(run, pass->lines * taps->outputs, taps->longest_run * sizeof(float),
                   weigh_long_runs, pass);
        return;
    }
    size_t tiles = divide_up(taps->outputs, pass->separable->tile_outputs);
    run_ranges(run, tiles * divide_up(pass->lines, MAX_LANES), run->plan->worker_bytes, weigh_tiles,
               pass);
}

static void weigh_strips(const void *user, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const struct cpu_tap_pass *pass = user;
    const struct taps *taps = &pass->separable->down;
    size_t width = pass->lines;
    weighted_row_sum *weigh = taps->longest_run > MAX_SHORT_RUN ? pass->kernels->weigh_many_rows
                                                                : pass->kernels->weigh_rows;
    for (size_t index = first; index < end; index++) {
        size_t column = index / taps->outputs * STRIP_COLUMNS, row = index % taps->outputs;
        struct tap_run run = taps->runs[row];
        weigh(pass->source + run.first * width + column, width,
              taps->weights + row * taps->longest_run, run.count,
              MIN(STRIP_COLUMNS, width - column), pass->target + row * width + column);
    }
}

static void run_down(const struct cpu_run *run, const struct cpu_tap_pass *pass)
{
    size_t strips = divide_up(pass->lines, STRIP_COLUMNS);
    run_ranges(run, strips * pass->separable->down.outputs,
               MIN(pass->lines, STRIP_COLUMNS) * sizeof(float), weigh_strips, pass);
}

static void separable_run(const struct cpu_separable *separable, const struct cpu_run *run,
                          const float *source, float *target)
{
    const struct array_kernels *kernels = run->plan->kernels;
    const struct taps *across = &separable->across, *down = &separable->down;
    float *between = run->shared;
    if (separable->down_first) {
        run_down(run, &(struct cpu_tap_pass){separable, kernels, source, between, across->inputs});
        run_across(run, &(struct cpu_tap_pass){separable, kernels, between, target, down->outputs});
    } else {
        run_across(run, &(struct cpu_tap_pass){separable, kernels, source, between, down->inputs});
        run_down(run, &(struct cpu_tap_pass){separable, kernels, between, target, across->outputs});
    }
}

/* ---- Resampling ------------------------------------------------------------------------------ */

/* Colour that is sRGB, or has alpha, is converted before and converted back after. */

struct cpu_resample_plan {
    struct cpu_plan common;
    struct cpu_separable separable;
    size_t converted_offset; /* in the shared scratch */
};

struct colour_conversion {
    const struct cpu_plan *plan;
    const float *source, *alpha; /* without a source, the target is converted back */
    float *target;
};

static bool init_resample(struct cpu_plan *common, spectrad_error *error)
{
    struct cpu_resample_plan *plan = (struct cpu_resample_plan *)common;
    const spectrad_resample_params *params = &common->common.params.resample;
    struct taps *across = &plan->separable.across, *down = &plan->separable.down;
    if (!taps_for_resampling(across, down, params, error) ||
        !separable_init(&plan->separable, common, error))
        return false;
    plan->converted_offset = common->shared_bytes;
    if (params->flags)
        common->shared_bytes += common->common.info.input_bytes / params->planes;
    return true;
}

static void clear_resample(struct cpu_plan *common)
{
    separable_clear(&((struct cpu_resample_plan *)common)->separable, common);
}

static void convert(const void *user, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const struct colour_conversion *work = user;
    const spectrad_resample_params *params = &work->plan->common.params.resample;
    const struct array_kernels *kernels = work->plan->kernels;
    bool is_srgb = params->flags & SPECTRAD_RESAMPLE_LINEAR_LIGHT;
    bool has_alpha = params->flags & SPECTRAD_RESAMPLE_ALPHA;
    size_t count = end - first;
    float *values = work->target + first;
    if (work->source) {
        memcpy(values, work->source + first, count * sizeof(float));
        if (is_srgb)
            kernels->to_linear(values, count, params->white);
        if (has_alpha)
            kernels->multiply_alpha(work->alpha + first, count, params->white, values);
    } else {
        if (has_alpha)
            kernels->divide_alpha(work->alpha + first, count, params->white, values);
        if (is_srgb)
            kernels->to_srgb(values, count, params->white);
    }
}

static void run_resample(const struct cpu_run *run)
{
    const struct cpu_resample_plan *plan = (const struct cpu_resample_plan *)run->plan;
    const spectrad_resample_params *params = &run->plan->common.params.resample;
    size_t inputs = (size_t)params->width * plan->separable.down.inputs, last = params->planes - 1;
    size_t outputs = (size_t)params->output_width * params->output_rows;
    const float *alpha = (const float *)run->input + last * inputs;
    const float *new_alpha = (float *)run->output + last * outputs;
    float *converted = (float *)run->shared + plan->converted_offset / sizeof(float);

    /* The last plane goes first, because the colours need the resampled alpha. */
    for (size_t plane = params->planes; plane-- > 0;) {
        const float *source = (const float *)run->input + plane * inputs;
        float *target = (float *)run->output + plane * outputs;
        if (!params->flags || (plane == last && params->flags & SPECTRAD_RESAMPLE_ALPHA)) {
            separable_run(&plan->separable, run, source, target);
            continue;
        }
        run_ranges(run, inputs, sizeof(float), convert,
                   &(struct colour_conversion){run->plan, source, alpha, converted});
        separable_run(&plan->separable, run, converted, target);
        run_ranges(run, outputs, sizeof(float), convert,
                   &(struct colour_conversion){run->plan, NULL, new_alpha, target});
    }
}

const struct cpu_operation cpu_resample_operation = {
    .size = sizeof(struct cpu_resample_plan),
    .init = init_resample,
    .clear = clear_resample,
    .run = run_resample,
};

/* ---- The DCT of blocks ----------------------------------------------------------------------- */

/* Blocks of 8 by 8 take one pass, in registers. Other sizes take the two passes above. */

enum { SIDE = 8 };

struct cpu_block_dct_plan {
    struct cpu_plan common;
    struct cpu_separable separable;
    float basis[SIDE * SIDE]; /* [input][output] */
};

static bool init_block_dct(struct cpu_plan *common, spectrad_error *error)
{
    struct cpu_block_dct_plan *plan = (struct cpu_block_dct_plan *)common;
    const spectrad_dct_params *params = &common->common.params.dct;
    struct taps *across = &plan->separable.across, *down = &plan->separable.down;
    bool inverse = params->flags & SPECTRAD_DCT_INVERSE;
    if (params->block != SIDE)
        return taps_for_block_dct(across, params->width, params->block, inverse, error) &&
               taps_for_block_dct(down, params->height, params->block, inverse, error) &&
               separable_init(&plan->separable, common, error);
    if (!taps_for_block_dct(across, SIDE, SIDE, inverse, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(plan->basis); i++)
        plan->basis[i] = across->weights[i % SIDE * SIDE + i / SIDE];
    return true;
}

static void clear_block_dct(struct cpu_plan *common)
{
    separable_clear(&((struct cpu_block_dct_plan *)common)->separable, common);
}

/* Fills a partial block by repeating its last row and column. */
static void fill_block(const float *source, size_t pitch, size_t rows, size_t columns, float *block)
{
    for (size_t y = 0; y < SIDE; y++) {
        for (size_t x = 0; x < SIDE; x++)
            block[y * SIDE + x] = source[MIN(y, rows - 1) * pitch + MIN(x, columns - 1)];
    }
}

static void transform_bands(const void *user, size_t first, size_t end, void *scratch)
{
    (void)scratch;
    const struct cpu_run *run = user;
    const struct cpu_block_dct_plan *plan = (const struct cpu_block_dct_plan *)run->plan;
    const spectrad_dct_params *params = &run->plan->common.params.dct;
    size_t width = params->width, output_width = run->plan->common.info.output_width;
    size_t bands = divide_up(params->height, SIDE);
    for (size_t band = first; band < end; band++) {
        size_t top = band % bands * SIDE, rows = params->height - top;
        const float *source =
            (const float *)run->input + (band / bands * params->height + top) * width;
        float *target = (float *)run->output + band * SIDE * output_width;
        size_t whole = rows >= SIDE ? width / SIDE : 0;
        run->plan->kernels->blocks_of_8(plan->basis, source, width, whole, target, output_width);
        for (size_t left = whole * SIDE; left < width; left += SIDE) {
            float block[SIDE * SIDE];
            fill_block(source + left, width, rows, width - left, block);
            run->plan->kernels->blocks_of_8(plan->basis, block, SIDE, 1, target + left,
                                            output_width);
        }
    }
}

static void run_block_dct(const struct cpu_run *run)
{
    const spectrad_dct_params *params = &run->plan->common.params.dct;
    size_t width = run->plan->common.info.output_width;
    size_t height = run->plan->common.info.output_height;
    if (params->block == SIDE) {
        run_ranges(run, params->planes * height / SIDE, SIDE * width * sizeof(float),
                   transform_bands, run);
        return;
    }
    for (size_t plane = 0; plane < params->planes; plane++)
        separable_run(&((const struct cpu_block_dct_plan *)run->plan)->separable, run,
                      (const float *)run->input + plane * params->width * params->height,
                      (float *)run->output + plane * width * height);
}

const struct cpu_operation cpu_block_dct_operation = {
    .size = sizeof(struct cpu_block_dct_plan),
    .init = init_block_dct,
    .clear = clear_block_dct,
    .run = run_block_dct,
};
