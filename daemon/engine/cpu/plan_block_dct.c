/* The DCT of blocks. Those of 8 by 8 take one pass, in registers; other sizes are separable taps.
 */
#include "base/macros.h"
#include "engine/cpu/separable.h"

enum { SIDE = 8 };

struct block_plan {
    struct cpu_plan common;
    struct cpu_separable separable;
    float basis[SIDE * SIDE]; /* [input][output] */
};

static bool init(struct cpu_plan *common, spectrad_error *error)
{
    struct block_plan *plan = (struct block_plan *)common;
    const spectrad_dct_params *params = &common->common.params.dct;
    struct taps *across = &plan->separable.across, *down = &plan->separable.down;
    bool inverse = params->flags & SPECTRAD_DCT_INVERSE;
    if (params->block != SIDE)
        return taps_for_block_dct(across, params->width, params->block, inverse, error) &&
               taps_for_block_dct(down, params->height, params->block, inverse, error) &&
               cpu_separable_init(&plan->separable, common, error);
    if (!taps_for_block_dct(across, SIDE, SIDE, inverse, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(plan->basis); i++)
        plan->basis[i] = across->weights[i % SIDE * SIDE + i / SIDE];
    return true;
}

static void clear(struct cpu_plan *common)
{
    cpu_separable_clear(&((struct block_plan *)common)->separable, common);
}

/* The last row and column stand in for those that the block lacks. */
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
    const struct block_plan *plan = (const struct block_plan *)run->plan;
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

static void run_planes(const struct cpu_run *run)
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
        cpu_separable_run(&((const struct block_plan *)run->plan)->separable, run,
                          (const float *)run->input + plane * params->width * params->height,
                          (float *)run->output + plane * width * height);
}

const struct cpu_operation cpu_block_dct_operation = {
    .size = sizeof(struct block_plan),
    .init = init,
    .clear = clear,
    .run = run_planes,
};
