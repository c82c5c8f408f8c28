/* The transform of an analysis at any size, in three passes: window.comp, VkFFT and spectrum.comp.
 * A row is one channel of one frame. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/roots.h"
#include "engine/self_check.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/fft.h"
#include "engine/vulkan/transform.h"

#include <stdlib.h>

/* ---- Plans for several numbers of rows ------------------------------------------------------- */

/* A VkFFT plan has a fixed number of rows, and an unused row costs as much as a used one. So an
 * analysis has up to PLAN_SIZES plans, from few rows to many, each made when it is first prepared
 * for. Any number of rows is covered by running those that exist, as often as needed. */

enum { PLAN_SIZES = 4 };

/* The complex values in a row. An even size is transformed as half as many complex points, since
 * VkFFT would do twice that work for a real row. That result is "tangled": it mixes the spectra of
 * the even and the odd samples, and spectrum.comp untangles it. */
static inline uint32_t row_points(uint32_t fft_size)
{
    return fft_size % 2 == 0 && fft_size > 2 ? fft_size / 2 : fft_size / 2 + 1;
}

static inline bool row_is_tangled(uint32_t fft_size)
{
    return 2 * row_points(fft_size) == fft_size;
}

/* A checked VkFFT plan and the block that it transforms, shared by all analyses of its FFT size.
 *
 * Thread-safety: any thread may record it. Barriers on the compute queue order the uses of
 * `block`. */
struct sized_plan {
    struct plan_lru_entry entry;
    uint32_t rows;
    struct block block;
    struct fft *fft;
};

/* Thread-safety: `plans` is atomic and all else constant, so one thread may prepare while another
 * records. */
struct plan_sizes {
    struct gpu *gpu;
    uint32_t fft_size;
    uint32_t row_counts[PLAN_SIZES]; /* of each plan; rising, but neighbours may be equal */
    uint32_t overhead_rows;          /* the fixed cost of running a plan, in rows */
    struct sized_plan *_Atomic plans[PLAN_SIZES];
};

/* The size of the smallest plan, the factor from each to the next, and the fixed cost of running
 * one. On a GPU that cost equals megabytes of rows, and in software about one row. */
struct size_spacing {
    uint64_t lowest_bytes, growth, overhead_bytes;
};
static const struct size_spacing on_hardware = {256 * KIB, 8, 2 * MIB};
static const struct size_spacing in_software = {16 * KIB, 8, 16 * KIB};

/* Keeps every dispatch within the 65,535 groups that all devices allow. */
enum { MAX_ROWS = 65535 };

struct sized_plan_recipe {
    uint32_t size, rows;
};

static uint64_t row_bytes(uint32_t fft_size)
{
    return 2 * sizeof(float) * row_points(fft_size);
}

static struct block_slice row_slice(const struct sized_plan *plan, uint32_t fft_size, uint32_t row)
{
    return (struct block_slice){&plan->block, row * row_bytes(fft_size), row_bytes(fft_size)};
}

/* Copies the signal in `staging` to the plan's first and last row, transforms them, and copies both
 * results back. */
static bool run_check(struct command_recorder *recorder, struct sized_plan *plan, uint32_t fft_size,
                      const struct block *staging, spectrad_error *error)
{
    struct block_slice first = row_slice(plan, fft_size, 0);
    struct block_slice last = row_slice(plan, fft_size, plan->rows - 1);
    struct block_slice signal = {staging, 0, first.bytes};
    if (!command_recorder_begin(recorder, error))
        return false;
    vkCmdFillBuffer(recorder->commands, plan->block.buffer, 0, VK_WHOLE_SIZE, 0);
    record_barrier(recorder);
    record_copy(recorder, signal, &plan->block, first.offset);
    if (plan->rows > 1)
        record_copy(recorder, signal, &plan->block, last.offset);
    record_barrier(recorder);
    fft_record(plan->fft, recorder, whole_block(&plan->block), whole_block(&plan->block));
    record_barrier(recorder);
    record_copy(recorder, first, staging, 0);
    record_copy(recorder, last, staging, first.bytes);
    record_host_barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT);
    return command_recorder_finish(recorder, error);
}

/* Untangles a row on the host, as spectrum.comp does on the device, and checks it. */
static bool check_row(uint32_t fft_size, const float complex *row, spectrad_error *error)
{
    if (!row_is_tangled(fft_size))
        return self_check_spectrum(fft_size, (const float *)row, error);
    uint32_t points = row_points(fft_size);
    float complex *spectrum = calloc(points + 1, sizeof *spectrum);
    if (!spectrum)
        return fail_memory(error);
    for (uint32_t bin = 0; bin <= points; bin++) {
        double complex low = row[bin % points], high = conj(row[(points - bin) % points]);
        spectrum[bin] =
            (float complex)((low + high - I * root_of_unity(bin, fft_size) * (low - high)) / 2);
    }
    bool right = self_check_spectrum(fft_size, (const float *)spectrum, error);
    free(spectrum);
    return right;
}

static bool check_sized_plan(struct gpu *gpu, struct sized_plan *plan, uint32_t fft_size,
                             spectrad_error *error)
{
    struct command_recorder recorder;
    struct block staging = {0};
    bool ok = command_recorder_create(&recorder, gpu, QUEUE_PLANNING, error) &&
              block_create(gpu, &staging, BLOCK_STAGING, 2 * row_bytes(fft_size), error);
    if (ok) {
        const float complex *rows = staging.mapped;
        self_check_signal(fft_size, staging.mapped);
        ok = run_check(&recorder, plan, fft_size, &staging, error) &&
             check_row(fft_size, rows, error) &&
             check_row(fft_size, rows + row_points(fft_size), error);
    }
    command_recorder_destroy(&recorder);
    block_destroy(gpu, &staging);
    return ok;
}

static void destroy_sized_plan(struct plan_lru_entry *entry)
{
    struct sized_plan *plan = (struct sized_plan *)entry;
    fft_destroy(&plan->fft);
    block_destroy(gpu_of(entry->context), &plan->block);
    free(plan);
}

static struct plan_lru_entry *create_sized_plan(spectrad_context *context, const void *recipe,
                                                spectrad_error *error)
{
    const struct sized_plan_recipe *shape = recipe;
    struct fft_recipe fft = {
        .shape = {FOURIER_REAL_FORWARD, {shape->size, 1, 1}, .batch = shape->rows}};
    if (row_is_tangled(shape->size))
        fft.shape =
            (struct fourier_shape){FOURIER_FORWARD, {shape->size / 2, 1, 1}, .batch = shape->rows};
    struct gpu *gpu = gpu_of(context);
    struct sized_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        fail_memory(error);
        return NULL;
    }
    plan->entry.context = context;
    plan->rows = shape->rows;
    uint64_t bytes = shape->rows * row_bytes(shape->size);
    if (block_create(gpu, &plan->block, BLOCK_DEVICE, bytes, error) &&
        (plan->fft = fft_create(gpu, &fft, error)) &&
        check_sized_plan(gpu, plan, shape->size, error))
        return &plan->entry;
    destroy_sized_plan(&plan->entry);
    return NULL;
}

static void plan_sizes_init(struct plan_sizes *sizes, struct gpu *gpu, uint32_t fft_size)
{
    const struct size_spacing *spacing = gpu->common.device.software ? &in_software : &on_hardware;
    uint64_t sample_bytes = fft_size * sizeof(float);
    /* Half, because VkFFT pads some sizes in a buffer of its own. */
    uint64_t room = MIN(gpu->max_binding_bytes / 2, gpu->room_bytes / 8);
    uint64_t most_rows = MIN(MAX_ROWS, room / row_bytes(fft_size));

    *sizes = (struct plan_sizes){.gpu = gpu, .fft_size = fft_size};
    sizes->overhead_rows = (uint32_t)(spacing->overhead_bytes / sample_bytes);
    uint64_t bytes = spacing->lowest_bytes;
    for (size_t i = 0; i < PLAN_SIZES; i++, bytes *= spacing->growth)
        sizes->row_counts[i] = (uint32_t)MAX(1, MIN(most_rows, bytes / sample_bytes));
}

static void plan_sizes_clear(struct plan_sizes *sizes)
{
    for (size_t i = 0; i < PLAN_SIZES; i++)
        plan_lru_return((struct plan_lru_entry *)atomic_exchange(&sizes->plans[i], NULL));
}

static uint64_t cost_of_covering(const struct plan_sizes *sizes, size_t level, uint64_t rows)
{
    uint64_t height = sizes->row_counts[level];
    return divide_up(rows, height) * (height + sizes->overhead_rows);
}

static size_t best_level(const struct plan_sizes *sizes, uint64_t rows)
{
    size_t best = 0;
    for (size_t level = 1; level < PLAN_SIZES; level++) {
        if (cost_of_covering(sizes, level, rows) < cost_of_covering(sizes, best, rows))
            best = level;
    }
    return best;
}

static bool plan_sizes_is_prepared(const struct plan_sizes *sizes, uint64_t rows)
{
    return sizes->plans[best_level(sizes, rows)] != NULL;
}

/* Makes the plan that suits this number of rows best, unless it exists. */
static bool plan_sizes_prepare(struct plan_sizes *sizes, uint64_t rows, spectrad_error *error)
{
    static const struct plan_lru_kind kind = {create_sized_plan, destroy_sized_plan};
    size_t level = best_level(sizes, rows);
    if (sizes->plans[level])
        return true;

    struct sized_plan_recipe shape = {sizes->fft_size, sizes->row_counts[level]};
    struct plan_lru_key key = {{shape.size, shape.rows}};
    struct plan_lru_entry *entry = plan_lru_take(&sizes->gpu->common, &kind, &key, &shape, error);
    if (!entry)
        return false;
    struct sized_plan *absent = NULL;
    if (!atomic_compare_exchange_strong(&sizes->plans[level], &absent, (struct sized_plan *)entry))
        plan_lru_return(entry);
    return true;
}

/* The plan to run next when so many rows are left. At least one must have been prepared. */
static struct sized_plan *plan_sizes_pick(const struct plan_sizes *sizes, uint32_t rows)
{
    struct sized_plan *best = NULL;
    uint64_t least_cost = UINT64_MAX;
    for (size_t level = 0; level < PLAN_SIZES; level++) {
        struct sized_plan *plan = sizes->plans[level];
        uint64_t cost = cost_of_covering(sizes, level, rows);
        /* A larger plan that would be full is always the cheapest for each row. */
        if (plan && (plan->rows <= rows || cost < least_cost)) {
            best = plan;
            least_cost = cost;
        }
    }
    return best;
}

/* ---- The stage of one analysis --------------------------------------------------------------- */

struct vkfft_stage {
    struct transform common;
    struct transform_recipe recipe;
    struct plan_sizes sizes;
    struct gpu_pipeline *window_pipeline, *spectrum_pipeline;
    struct block window, roots;
};

static void destroy(struct transform *transform)
{
    struct vkfft_stage *stage = (struct vkfft_stage *)transform;
    block_destroy(stage->sizes.gpu, &stage->window);
    block_destroy(stage->sizes.gpu, &stage->roots);
    pipeline_return(&stage->window_pipeline);
    pipeline_return(&stage->spectrum_pipeline);
    plan_sizes_clear(&stage->sizes);
    free(stage);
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
    struct vkfft_stage *stage = calloc(1, sizeof *stage);
    if (!stage) {
        fail_memory(error);
        return NULL;
    }
    const struct stft_shape *shape = recipe->shape;
    stage->common.kind = &vkfft_transform;
    stage->recipe = *recipe;
    plan_sizes_init(&stage->sizes, gpu, shape->params.fft_size);

    struct pipeline_recipe window = {&window_shader, {recipe->format}};
    struct pipeline_recipe spectrum = {.shader = &spectrum_shader};
    if (table_create(gpu, &stage->window, shape->window,
                     shape->params.window_size * sizeof *shape->window, error) &&
        make_roots(gpu, &stage->roots, shape->params.fft_size, error) &&
        (stage->window_pipeline = pipeline_take(gpu, &window, error)) &&
        (stage->spectrum_pipeline = pipeline_take(gpu, &spectrum, error)))
        return &stage->common;
    destroy(&stage->common);
    return NULL;
}

static bool prepare(struct transform *transform, uint64_t rows, spectrad_error *error)
{
    return plan_sizes_prepare(&((struct vkfft_stage *)transform)->sizes, rows, error);
}

static bool is_prepared(const struct transform *transform, uint64_t rows)
{
    return plan_sizes_is_prepared(&((const struct vkfft_stage *)transform)->sizes, rows);
}

/* The rows of a chunk that one run of a plan transforms. */
struct row_run {
    const struct sized_plan *plan;
    uint32_t first_row, rows;
};

static void record_window(const struct vkfft_stage *stage, struct command_recorder *recorder,
                          const struct transform_chunk *chunk, const struct row_run *run)
{
    const struct stft_shape *shape = stage->recipe.shape;
    uint32_t points = row_points(shape->params.fft_size);
    struct {
        uint32_t first_byte, stride, hop_bytes, plane_bytes;
        uint32_t channels, window_size, points;
        uint32_t first_row, rows, lanes_log2;
    } arguments = {
        .first_byte = slice_lead_bytes(recorder, chunk->samples),
        .stride = chunk->stride,
        .hop_bytes = chunk->hop_bytes,
        .plane_bytes = chunk->plane_bytes,
        .channels = shape->channels,
        .window_size = shape->params.window_size,
        .points = points,
        .first_row = run->first_row,
        .rows = run->rows,
        .lanes_log2 = row_lanes_log2(points),
    };
    struct dispatch dispatch = {
        .pipeline = stage->window_pipeline,
        .bindings = {chunk->samples, whole_block(&run->plan->block), whole_block(&stage->window)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = row_grid(run->rows, points),
    };
    record_dispatch(recorder, &dispatch);
}

static void record_spectrum(const struct vkfft_stage *stage, struct command_recorder *recorder,
                            const struct transform_chunk *chunk, const struct row_run *run)
{
    const struct stft_shape *shape = stage->recipe.shape;
    uint32_t row_floats = shape->bins * (stage->recipe.form == FORM_COMPLEX ? 2 : 1);
    uint32_t columns = spectrum_columns(shape->params.fft_size);
    struct {
        uint32_t first_value, form;
        uint32_t fft_size, points, columns;
        uint32_t rows, lanes_log2;
        float edge_gain;
    } arguments = {
        .first_value = slice_lead_bytes(recorder, chunk->values) / 4 + run->first_row * row_floats,
        .form = stage->recipe.form,
        .fft_size = shape->params.fft_size,
        .points = row_points(shape->params.fft_size),
        .columns = columns,
        .rows = run->rows,
        .lanes_log2 = row_lanes_log2(columns),
        .edge_gain = shape->edge_gain,
    };
    struct dispatch dispatch = {
        .pipeline = stage->spectrum_pipeline,
        .bindings = {whole_block(&run->plan->block), chunk->values, whole_block(&stage->roots)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = row_grid(run->rows, columns),
    };
    record_dispatch(recorder, &dispatch);
}

static void record(struct transform *transform, struct command_recorder *recorder,
                   const struct transform_chunk *chunk)
{
    const struct vkfft_stage *stage = (struct vkfft_stage *)transform;
    uint32_t rows = chunk->frames * stage->recipe.shape->channels;
    for (struct row_run run = {0}; run.first_row < rows; run.first_row += run.rows) {
        run.plan = plan_sizes_pick(&stage->sizes, rows - run.first_row);
        run.rows = MIN(run.plan->rows, rows - run.first_row);
        record_window(stage, recorder, chunk, &run);
        struct block_slice plan = whole_block(&run.plan->block);
        fft_record(run.plan->fft, recorder, plan, plan);
        record_spectrum(stage, recorder, chunk, &run);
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
