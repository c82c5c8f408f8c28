#include "engine/vulkan/row_plans.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/roots.h"
#include "engine/self_check.h"

#include <stdlib.h>

/* The samples in one run of each level's plan, in bytes. A GPU's longest run makes a barrier's few
 * microseconds small. In software a barrier costs little, and checking a large plan much. */
static const uint64_t bytes_on_hardware[PLAN_LEVELS] = {256 * KIB, 2 * MIB, 16 * MIB, 24 * MIB};
static const uint64_t bytes_in_software[PLAN_LEVELS] = {32 * KIB, 256 * KIB, 1 * MIB, 1 * MIB};

enum { SLOT_ALIGNMENT = 256 }; /* the most that a device may ask of a binding */

struct row_plan_recipe {
    uint32_t size, rows, slots;
};

/* ---- The self-check -------------------------------------------------------------------------- */

static uint64_t row_bytes(uint32_t fft_size)
{
    return 2 * sizeof(float) * row_points(fft_size);
}

static struct block_slice row_slice(const struct row_plan *plan, uint32_t fft_size, uint32_t row)
{
    return (struct block_slice){&plan->block, row * row_bytes(fft_size), row_bytes(fft_size)};
}

/* Copies the signal in `staging` to the plan's first and last row, transforms them, and copies both
 * results back. */
static bool run_check(struct command_recorder *recorder, struct row_plan *plan, uint32_t fft_size,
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
    fft_record_rows(plan->fft, recorder,
                    &(struct fft_rows){.slice = row_plan_slot(plan, 0), .count = plan->rows});
    record_barrier(recorder);
    record_copy(recorder, first, staging, 0);
    record_copy(recorder, last, staging, first.bytes);
    record_host_barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT);
    return command_recorder_finish(recorder, error);
}

/* Untangles a row on the host, as spectra.glsl does on the device, and checks it. */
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

static bool check_plan(struct gpu *gpu, struct row_plan *plan, uint32_t fft_size,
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

/* ---- One plan -------------------------------------------------------------------------------- */

static void destroy_plan(struct plan_lru_entry *entry)
{
    struct row_plan *plan = (struct row_plan *)entry;
    fft_destroy(&plan->fft);
    block_destroy(gpu_of(entry->context), &plan->block);
    free(plan);
}

static struct plan_lru_entry *create_plan(spectrad_context *context, const void *recipe,
                                          spectrad_error *error)
{
    const struct row_plan_recipe *shape = recipe;
    struct fft_recipe fft = {
        .shape = {FOURIER_REAL_FORWARD, {shape->size, 1, 1}, .batch = shape->rows}};
    if (row_is_tangled(shape->size))
        fft.shape =
            (struct fourier_shape){FOURIER_FORWARD, {shape->size / 2, 1, 1}, .batch = shape->rows};
    struct gpu *gpu = gpu_of(context);
    struct row_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        fail_memory(error);
        return NULL;
    }
    plan->entry.context = context;
    plan->rows = shape->rows;
    plan->slots = shape->slots;
    plan->slot_bytes = round_up(shape->rows * row_bytes(shape->size), SLOT_ALIGNMENT);
    if (block_create(gpu, &plan->block, BLOCK_DEVICE, plan->slots * plan->slot_bytes, error) &&
        (plan->fft = fft_create(gpu, &fft, error)) && check_plan(gpu, plan, shape->size, error))
        return &plan->entry;
    destroy_plan(&plan->entry);
    return NULL;
}

/* ---- The levels ------------------------------------------------------------------------------ */

/* VkFFT gives each workgroup a few rows. Unless their number divides the plan's, it tests the
 * bounds at every access, and takes half as long again. */
static uint64_t in_whole_workgroups(uint64_t rows)
{
    static const uint64_t multiples[] = {480, 32, 8};
    for (size_t i = 0; i < COUNT_OF(multiples); i++) {
        if (rows >= 4 * multiples[i])
            return rows - rows % multiples[i];
    }
    return rows;
}

void row_plans_init(struct row_plans *plans, struct gpu *gpu, uint32_t fft_size, uint32_t together)
{
    const uint64_t *bytes = gpu->common.device.software ? bytes_in_software : bytes_on_hardware;
    /* Half, because VkFFT pads some sizes in a buffer of its own. */
    uint64_t room = MIN(gpu->max_binding_bytes / 2, gpu->room_bytes / 8);
    uint64_t slot_rows = MIN(MAX_GROUPS, room / OVERLAPPED_SLOTS / row_bytes(fft_size));

    *plans = (struct row_plans){.gpu = gpu, .fft_size = fft_size};
    plans->top_slots = slot_rows >= together ? OVERLAPPED_SLOTS : 1;
    for (size_t level = 0; level < PLAN_LEVELS; level++) {
        uint64_t rows = MIN(slot_rows, bytes[level] / (fft_size * sizeof(float)));
        rows = in_whole_workgroups(rows);
        plans->row_counts[level] = (uint32_t)MAX(together, rows - rows % together);
    }
}

void row_plans_clear(struct row_plans *plans)
{
    for (size_t level = 0; level < PLAN_LEVELS; level++)
        plan_lru_return((struct plan_lru_entry *)atomic_exchange(&plans->plans[level], NULL));
}

/* The lowest that takes these rows in one run, or else the top. */
static size_t level_for(const struct row_plans *plans, uint64_t rows)
{
    size_t level = 0;
    while (level + 1 < PLAN_LEVELS && plans->row_counts[level] < rows)
        level++;
    return level;
}

bool row_plans_are_prepared(const struct row_plans *plans, uint64_t rows)
{
    for (size_t level = level_for(plans, rows); level < PLAN_LEVELS; level++) {
        if (plans->plans[level])
            return true;
    }
    return false;
}

bool row_plans_prepare(struct row_plans *plans, uint64_t rows, spectrad_error *error)
{
    static const struct plan_lru_kind kind = {create_plan, destroy_plan};
    if (row_plans_are_prepared(plans, rows))
        return true;

    size_t level = level_for(plans, rows);
    struct row_plan_recipe shape = {plans->fft_size, plans->row_counts[level],
                                    level + 1 == PLAN_LEVELS ? plans->top_slots : 1};
    struct plan_lru_key key = {{shape.size, shape.rows, shape.slots}};
    struct plan_lru_entry *entry = plan_lru_take(&plans->gpu->common, &kind, &key, &shape, error);
    if (!entry)
        return false;
    struct row_plan *absent = NULL;
    if (!atomic_compare_exchange_strong(&plans->plans[level], &absent, (struct row_plan *)entry))
        plan_lru_return(entry);
    return true;
}

const struct row_plan *row_plans_pick(const struct row_plans *plans)
{
    size_t level = PLAN_LEVELS - 1;
    while (level > 0 && !plans->plans[level])
        level--;
    return plans->plans[level];
}
