/* The transform of an analysis by fused.comp, which windows, transforms and converts a frame in one
 * pass. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/roots.h"
#include "engine/self_check.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/transform.h"

#include <stdlib.h>
#include <string.h>

/* ---- The shader for one size and kind of input ----------------------------------------------- */

/* A fused_plan is checked when it is made, and shared by all analyses that need the same one. */

struct fused_recipe {
    uint32_t fft_size;
    spectrad_sample_format format;
    bool is_padded;    /* the window is shorter than the transform */
    bool reduces;      /* it can make bands, but gives no complex values */
    bool merges, sums; /* only if it reduces */
};

/* What differs between the analyses that share a plan. */
struct fused_analysis {
    struct block window; /* fft_size weights, halved */
    uint32_t channels, window_size;
    enum value_form form;
    float edge_gain;
    const struct band_pieces *pieces;
};

enum { STAGES = 3, SMALLEST_SIZE = 16, LARGEST_SIZE = 32768, MOST_TURNS = 4 };

/* How fused.comp divides a transform among a workgroup's invocations and its stages. */
struct fused_geometry {
    uint32_t point_bits;
    uint32_t stage_bits[STAGES]; /* the first also gives the points that an invocation holds */
    uint32_t group_size, group_rows;
    uint32_t turns;      /* in which the points pass through shared memory: 1, 2 or 4 */
    uint32_t row_floats; /* of shared memory */
};

/* Thread-safety: constant once taken, so any thread may record it. */
struct fused_plan {
    struct plan_lru_entry entry;
    struct fused_recipe recipe;
    struct fused_geometry geometry;
    struct gpu_pipeline *pipeline;
    struct block roots;
};

static bool fits_shared_memory(const struct gpu *gpu, const struct fused_geometry *geometry)
{
    return sizeof(float) * geometry->group_rows * geometry->row_floats <=
           gpu->adapter.properties.limits.maxComputeSharedMemorySize;
}

static struct fused_geometry lay_out(const struct gpu *gpu, uint32_t fft_size, bool reduces)
{
    struct fused_geometry geometry = {.point_bits = (uint32_t)__builtin_ctz(fft_size) - 1};
    uint32_t *bits = geometry.stage_bits;
    /* Sixteen points an invocation are fastest, until that needs a fourth stage. */
    bits[0] = geometry.point_bits > 11 ? 5 : MIN(4, geometry.point_bits / 2 + 1);
    /* The last radix is smaller, so that an invocation has two butterflies, which mirror each
     * other. */
    bits[2] = MIN(bits[0] - 1, geometry.point_bits - bits[0]);
    bits[1] = geometry.point_bits - bits[0] - bits[2];

    uint32_t points = fft_size / 2, lanes = points >> bits[0];
    /* Take the smallest workgroup that fills a subgroup, since it waits least at its barriers. */
    geometry.group_size = MAX(lanes, MAX(32, gpu->adapter.subgroup_size));
    geometry.group_rows = geometry.group_size / lanes;
    for (geometry.turns = 1;; geometry.turns *= 2) {
        geometry.row_floats = 2 * (points + lanes) / geometry.turns;
        if (reduces && geometry.turns == 2)
            geometry.row_floats += points / 4; /* for the pieces of bands */
        if (geometry.turns == MOST_TURNS || fits_shared_memory(gpu, &geometry))
            return geometry;
    }
}

bool fused_supports(const struct gpu *gpu, uint32_t fft_size)
{
    if (!gpu->get_address || fft_size < SMALLEST_SIZE || fft_size > LARGEST_SIZE ||
        (fft_size & (fft_size - 1)))
        return false;
    struct fused_geometry geometry = lay_out(gpu, fft_size, false);
    /* In software, a shader with turns takes five times as long to compile as VkFFT's. */
    if (gpu->common.device.software && geometry.turns > 1)
        return false;
    const VkPhysicalDeviceLimits *limits = &gpu->adapter.properties.limits;
    return geometry.group_size <= limits->maxComputeWorkGroupInvocations &&
           geometry.group_size <= limits->maxComputeWorkGroupSize[0] &&
           fits_shared_memory(gpu, &geometry);
}

/* With four turns a row's powers do not fit, and no registers are left for merging. */
static struct transform_offer offer(const struct gpu *gpu, uint32_t fft_size)
{
    struct fused_geometry geometry = lay_out(gpu, fft_size, true);
    if (geometry.turns == MOST_TURNS)
        return (struct transform_offer){0};
    return (struct transform_offer){geometry.row_floats - (fft_size / 2 + 2), true};
}

/* See `roots` in fused.comp. */
static bool make_roots(struct gpu *gpu, struct fused_plan *plan, spectrad_error *error)
{
    size_t size = plan->recipe.fft_size, points = size / 2;
    float complex *roots = calloc(size, sizeof *roots);
    if (!roots)
        return fail_memory(error);
    roots_fill(roots, points, 1, size);
    size_t done = 1U << plan->geometry.stage_bits[0];
    for (size_t stage = 1; stage < STAGES; stage++) {
        size_t radix = 1U << plan->geometry.stage_bits[stage];
        for (size_t leg = 1; leg < radix; leg++)
            roots_fill(roots + points + leg * done, done, leg, done * radix);
        done *= radix;
    }
    bool made = table_create(gpu, &plan->roots, roots, size * sizeof *roots, error);
    free(roots);
    return made;
}

static void fused_plan_record(const struct fused_plan *plan, const struct fused_analysis *analysis,
                              struct command_recorder *recorder,
                              const struct transform_chunk *chunk)
{
    uint32_t pair_bytes = 2 * (uint32_t)spectrad_sample_bytes(plan->recipe.format);
    uint32_t lead = slice_lead_bytes(recorder, chunk->samples);
    struct {
        VkDeviceAddress samples, values, weights, roots, pieces;
        uint32_t first_byte, stride, hop_bytes, plane_bytes;
        uint32_t channels, channels_inverse;
        uint32_t window_size, rows, form;
        uint32_t pairs_are_aligned;
        float edge_gain;
        struct runs runs;
        struct piece_counts counts;
    } arguments = {
        .samples = chunk->samples.block->address + chunk->samples.offset - lead,
        .values = chunk->values.block->address + chunk->values.offset,
        .weights = analysis->window.address,
        .roots = plan->roots.address,
        .first_byte = lead,
        .stride = chunk->stride,
        .hop_bytes = chunk->hop_bytes,
        .plane_bytes = chunk->plane_bytes,
        .channels = analysis->channels,
        .channels_inverse = UINT32_MAX / analysis->channels,
        .window_size = analysis->window_size,
        .rows =
            (plan->recipe.merges ? count_runs(&chunk->runs) : chunk->frames) * analysis->channels,
        .form = analysis->form,
        .pairs_are_aligned = 2 * chunk->stride == pair_bytes &&
                             chunk->samples.offset % pair_bytes == 0 &&
                             chunk->hop_bytes % pair_bytes == 0,
        .edge_gain = analysis->edge_gain,
        .runs = chunk->runs,
    };
    if (analysis->pieces) {
        arguments.pieces = analysis->pieces->table.address;
        arguments.counts = analysis->pieces->counts;
    }
    struct dispatch dispatch = {
        .pipeline = plan->pipeline,
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = group_grid(divide_up(arguments.rows, plan->geometry.group_rows)),
    };
    record_dispatch(recorder, &dispatch);
}

/* Integer samples cannot hold the check's signal, so they are all 0.5 and the window holds it. */
static bool load_check(struct gpu *gpu, const struct fused_recipe *recipe,
                       struct fused_analysis *analysis, struct block *samples, float *space,
                       spectrad_error *error)
{
    size_t size = recipe->fft_size, width = spectrad_sample_bytes(recipe->format);
    self_check_signal(recipe->fft_size, space);
    if (!table_create(gpu, &analysis->window, space, size * sizeof *space, error))
        return false;
    memset(space, 0, size * width);
    for (size_t n = 1; n <= size; n++)
        ((unsigned char *)space)[n * width - 1] =
            recipe->format == SPECTRAD_SAMPLE_F32 ? 0x3F : 0x40;
    return table_create(gpu, samples, space, size * width, error);
}

static bool run_check(struct gpu *gpu, const struct fused_plan *plan,
                      const struct fused_analysis *analysis, const struct transform_chunk *chunk,
                      spectrad_error *error)
{
    CLEANUP(command_recorder_destroy) struct command_recorder recorder = {0};
    if (!command_recorder_create(&recorder, gpu, QUEUE_PLANNING, error) ||
        !command_recorder_begin(&recorder, error))
        return false;
    record_barrier(&recorder);
    fused_plan_record(plan, analysis, &recorder, chunk);
    return command_recorder_finish(&recorder, error);
}

static bool check_plan(struct gpu *gpu, const struct fused_plan *plan, spectrad_error *error)
{
    uint32_t size = plan->recipe.fft_size;
    float *space = calloc(size + 2, sizeof *space);
    if (!space)
        return fail_memory(error);
    struct fused_analysis analysis = {
        .channels = 1,
        .window_size = size,
        .form = plan->recipe.reduces ? FORM_POWER : FORM_COMPLEX,
        .edge_gain = 1,
    };
    struct block samples = {0}, values = {0};
    bool ok = table_create(gpu, &values, space, (size + 2) * sizeof *space, error) &&
              load_check(gpu, &plan->recipe, &analysis, &samples, space, error);
    struct transform_chunk chunk = {
        .samples = whole_block(&samples),
        .stride = (uint32_t)spectrad_sample_bytes(plan->recipe.format),
        .frames = 1,
        .runs = {1, 1, 1, 1, 1, 1},
        .values = {&values, 0, (size + 2) * sizeof *space},
    };
    ok = ok && run_check(gpu, plan, &analysis, &chunk, error) &&
         slice_read(gpu, chunk.values, space, error) &&
         (plan->recipe.reduces ? self_check_powers : self_check_spectrum)(size, space, error);
    block_destroy(gpu, &analysis.window);
    block_destroy(gpu, &samples);
    block_destroy(gpu, &values);
    free(space);
    return ok;
}

static void destroy_plan(struct plan_lru_entry *entry)
{
    struct fused_plan *plan = (struct fused_plan *)entry;
    pipeline_return(&plan->pipeline);
    block_destroy(gpu_of(entry->context), &plan->roots);
    free(plan);
}

static struct plan_lru_entry *create_plan(spectrad_context *context, const void *recipe,
                                          spectrad_error *error)
{
    struct gpu *gpu = gpu_of(context);
    struct fused_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        fail_memory(error);
        return NULL;
    }
    plan->entry.context = context;
    plan->recipe = *(const struct fused_recipe *)recipe;
    plan->geometry = lay_out(gpu, plan->recipe.fft_size, plan->recipe.reduces);

    const struct fused_geometry *geometry = &plan->geometry;
    /* Of the shader's two shared arrays, the one that it does not use has a single element. */
    uint32_t floats = geometry->group_rows * geometry->row_floats;
    struct pipeline_recipe pipeline = {
        &fused_shader,
        {plan->recipe.format, geometry->group_size, geometry->point_bits, geometry->stage_bits[0],
         geometry->stage_bits[1], plan->recipe.is_padded, geometry->turns == 1 ? floats / 2 : 1,
         geometry->turns == 1 ? 1 : floats, geometry->turns, plan->recipe.reduces,
         plan->recipe.merges, plan->recipe.sums},
    };
    if ((plan->pipeline = pipeline_take(gpu, &pipeline, error)) && make_roots(gpu, plan, error) &&
        check_plan(gpu, plan, error))
        return &plan->entry;
    destroy_plan(&plan->entry);
    return NULL;
}

static struct fused_plan *fused_plan_take(struct gpu *gpu, const struct fused_recipe *recipe,
                                          spectrad_error *error)
{
    static const struct plan_lru_kind kind = {create_plan, destroy_plan};
    struct plan_lru_key key = {{recipe->fft_size, recipe->format, recipe->is_padded,
                                recipe->reduces, recipe->merges, recipe->sums}};
    return (struct fused_plan *)plan_lru_take(&gpu->common, &kind, &key, recipe, error);
}

static void fused_plan_return(struct fused_plan **plan)
{
    plan_lru_return((struct plan_lru_entry *)*plan);
    *plan = NULL;
}

/* ---- The stage of one analysis --------------------------------------------------------------- */

struct fused_stage {
    struct transform common;
    struct gpu *gpu;
    struct fused_plan *plan;
    struct fused_analysis analysis;
};

static void destroy(struct transform *transform)
{
    struct fused_stage *stage = (struct fused_stage *)transform;
    block_destroy(stage->gpu, &stage->analysis.window);
    fused_plan_return(&stage->plan);
    free(stage);
}

static bool make_window(struct fused_stage *stage, const struct stft_shape *shape,
                        spectrad_error *error)
{
    float *halved = calloc(shape->params.fft_size, sizeof *halved);
    if (!halved)
        return fail_memory(error);
    for (uint32_t i = 0; i < shape->params.window_size; i++)
        halved[i] = shape->window[i] / 2;
    bool made = table_create(stage->gpu, &stage->analysis.window, halved,
                             shape->params.fft_size * sizeof *halved, error);
    free(halved);
    return made;
}

static struct transform *create(struct gpu *gpu, const struct transform_recipe *recipe,
                                spectrad_error *error)
{
    struct fused_stage *stage = calloc(1, sizeof *stage);
    if (!stage) {
        fail_memory(error);
        return NULL;
    }
    const struct stft_shape *shape = recipe->shape;
    stage->common.kind = &fused_transform;
    stage->gpu = gpu;
    stage->analysis = (struct fused_analysis){
        .channels = shape->channels,
        .window_size = shape->params.window_size,
        .form = recipe->form,
        .edge_gain = shape->edge_gain,
        .pieces = recipe->pieces,
    };
    struct fused_recipe plan = {
        .fft_size = shape->params.fft_size,
        .format = recipe->format,
        .is_padded = shape->params.window_size < shape->params.fft_size,
        .reduces = recipe->merges_runs || recipe->pieces,
        .merges = recipe->merges_runs,
        /* Where it does both, the two rules agree. */
        .sums = recipe->merges_runs
                    ? shape->params.merge == SPECTRAD_MERGE_MEAN
                    : recipe->pieces && shape->params.band_rule != SPECTRAD_BANDS_MAX,
    };
    if (make_window(stage, shape, error) && (stage->plan = fused_plan_take(gpu, &plan, error)))
        return &stage->common;
    destroy(&stage->common);
    return NULL;
}

static void record(struct transform *transform, struct command_recorder *recorder,
                   const struct transform_chunk *chunk)
{
    const struct fused_stage *stage = (struct fused_stage *)transform;
    fused_plan_record(stage->plan, &stage->analysis, recorder, chunk);
}

const struct transform_kind fused_transform = {
    .name = "fused",
    .offer = offer,
    .create = create,
    .destroy = destroy,
    .record = record,
};
