#include "engine/vulkan/ladder.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/roots.h"
#include "engine/self_check.h"
#include "engine/vulkan/buffer.h"

#include <stdlib.h>

/* The size of the lowest rung, and how much larger each next one is. On a GPU, launching costs as
 * much as a megabyte of rows; in software, as much as one row. */
struct spacing {
    uint64_t lowest_bytes, growth, overhead_bytes;
};
static const struct spacing on_hardware = {256 * KIB, 8, 2 * MIB};
static const struct spacing in_software = {16 * KIB, 8, 16 * KIB};

/* Keeps every dispatch within the 65,535 groups that all devices allow. */
enum { MAX_ROWS = 65535 };

struct rung_recipe {
    uint32_t size, rows;
};

static uint64_t row_bytes(uint32_t fft_size)
{
    return 2 * sizeof(float) * row_points(fft_size);
}

static struct span row_span(const struct rung *rung, uint32_t fft_size, uint32_t row)
{
    return (struct span){&rung->block, row * row_bytes(fft_size), row_bytes(fft_size)};
}

/* Transforms the first and the last row of `staging`'s signal, and leaves both results there. */
static bool run_check(struct recorder *recorder, struct rung *rung, uint32_t fft_size,
                      const struct block *staging, spectrad_error *error)
{
    struct span first = row_span(rung, fft_size, 0);
    struct span last = row_span(rung, fft_size, rung->rows - 1);
    struct span signal = {staging, 0, first.bytes};
    if (!recorder_begin(recorder, error))
        return false;
    vkCmdFillBuffer(recorder->commands, rung->block.buffer, 0, VK_WHOLE_SIZE, 0);
    record_barrier(recorder);
    record_copy(recorder, signal, &rung->block, first.offset);
    if (rung->rows > 1)
        record_copy(recorder, signal, &rung->block, last.offset);
    record_barrier(recorder);
    fft_record(rung->fft, recorder, whole(&rung->block), whole(&rung->block));
    record_barrier(recorder);
    record_copy(recorder, first, staging, 0);
    record_copy(recorder, last, staging, first.bytes);
    record_host_barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT);
    return recorder_finish(recorder, error);
}

/* On the host, what spectrum.comp does on the device. */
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

static bool check_rung(struct gpu *gpu, struct rung *rung, uint32_t fft_size, spectrad_error *error)
{
    struct recorder recorder;
    struct block staging = {0};
    bool ok = recorder_create(&recorder, gpu, QUEUE_PLANNING, error) &&
              block_create(gpu, &staging, BLOCK_STAGING, 2 * row_bytes(fft_size), error);
    if (ok) {
        const float complex *rows = staging.mapped;
        self_check_signal(fft_size, staging.mapped);
        ok = run_check(&recorder, rung, fft_size, &staging, error) &&
             check_row(fft_size, rows, error) &&
             check_row(fft_size, rows + row_points(fft_size), error);
    }
    recorder_destroy(&recorder);
    block_destroy(gpu, &staging);
    return ok;
}

static void destroy_rung(struct shelf_item *item)
{
    struct rung *rung = (struct rung *)item;
    fft_destroy(&rung->fft);
    block_destroy(gpu_of(item->context), &rung->block);
    free(rung);
}

static struct shelf_item *create_rung(spectrad_context *context, const void *recipe,
                                      spectrad_error *error)
{
    const struct rung_recipe *shape = recipe;
    struct fft_recipe fft = {
        .shape = {FOURIER_REAL_FORWARD, {shape->size, 1, 1}, .batch = shape->rows}};
    if (row_is_tangled(shape->size))
        fft.shape =
            (struct fourier_shape){FOURIER_FORWARD, {shape->size / 2, 1, 1}, .batch = shape->rows};
    struct gpu *gpu = gpu_of(context);
    struct rung *rung = calloc(1, sizeof *rung);
    if (!rung) {
        fail_memory(error);
        return NULL;
    }
    rung->item.context = context;
    rung->rows = shape->rows;
    uint64_t bytes = shape->rows * row_bytes(shape->size);
    if (block_create(gpu, &rung->block, BLOCK_DEVICE, bytes, error) &&
        (rung->fft = fft_create(gpu, &fft, error)) && check_rung(gpu, rung, shape->size, error))
        return &rung->item;
    destroy_rung(&rung->item);
    return NULL;
}

void ladder_init(struct ladder *ladder, struct gpu *gpu, uint32_t fft_size)
{
    const struct spacing *spacing = gpu->common.device.software ? &in_software : &on_hardware;
    uint64_t sample_bytes = fft_size * sizeof(float);
    /* Half, because VkFFT pads some sizes in a buffer of its own. */
    uint64_t room = MIN(gpu->max_binding_bytes / 2, budget_limit(gpu->common.params.budget) / 8);
    uint64_t most_rows = MIN(MAX_ROWS, room / row_bytes(fft_size));

    *ladder = (struct ladder){.gpu = gpu, .fft_size = fft_size};
    ladder->overhead_rows = (uint32_t)(spacing->overhead_bytes / sample_bytes);
    uint64_t bytes = spacing->lowest_bytes;
    for (size_t i = 0; i < RUNGS; i++, bytes *= spacing->growth)
        ladder->heights[i] = (uint32_t)MAX(1, MIN(most_rows, bytes / sample_bytes));
}

void ladder_clear(struct ladder *ladder)
{
    for (size_t i = 0; i < RUNGS; i++)
        shelf_return((struct shelf_item *)atomic_exchange(&ladder->rungs[i], NULL));
}

static uint64_t cost_of_covering(const struct ladder *ladder, size_t level, uint64_t rows)
{
    uint64_t height = ladder->heights[level];
    return divide_up(rows, height) * (height + ladder->overhead_rows);
}

static size_t best_level(const struct ladder *ladder, uint64_t rows)
{
    size_t best = 0;
    for (size_t level = 1; level < RUNGS; level++) {
        if (cost_of_covering(ladder, level, rows) < cost_of_covering(ladder, best, rows))
            best = level;
    }
    return best;
}

bool ladder_is_prepared(const struct ladder *ladder, uint64_t rows)
{
    return ladder->rungs[best_level(ladder, rows)] != NULL;
}

bool ladder_prepare(struct ladder *ladder, uint64_t rows, spectrad_error *error)
{
    static const struct shelf_kind kind = {create_rung, destroy_rung};
    size_t level = best_level(ladder, rows);
    if (ladder->rungs[level])
        return true;

    struct rung_recipe shape = {ladder->fft_size, ladder->heights[level]};
    struct shelf_key key = {{shape.size, shape.rows}};
    struct shelf_item *item = shelf_take(&ladder->gpu->common, &kind, &key, &shape, error);
    if (!item)
        return false;
    struct rung *absent = NULL;
    if (!atomic_compare_exchange_strong(&ladder->rungs[level], &absent, (struct rung *)item))
        shelf_return(item);
    return true;
}

struct rung *ladder_pick(const struct ladder *ladder, uint32_t rows)
{
    struct rung *best = NULL;
    uint64_t least_cost = UINT64_MAX;
    for (size_t level = 0; level < RUNGS; level++) {
        struct rung *rung = ladder->rungs[level];
        uint64_t cost = cost_of_covering(ladder, level, rows);
        /* A higher rung that would be full is always the cheapest for each row. */
        if (rung && (rung->rows <= rows || cost < least_cost)) {
            best = rung;
            least_cost = cost;
        }
    }
    return best;
}
