#include "engine/vulkan/checked_fft.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/impulse_check.h"

#include <stdlib.h>

/* Stretches of output at the start, middle and end of the first array and of the last. */
enum { STRETCHES = 6, STRETCH_VALUES = 512, STRETCH_BYTES = STRETCH_VALUES * sizeof(double) };

struct stretch {
    uint64_t array, row, column, count;
};

static struct stretch stretch_at(const struct fourier_shape *shape, unsigned index)
{
    uint64_t columns = fourier_output_columns(shape), count = MIN(columns, STRETCH_VALUES);
    return (struct stretch){
        .array = index < STRETCHES / 2 ? 0 : shape->batch - 1,
        .row = (fourier_rows(shape) - 1) * (index % 3) / 2,
        .column = (columns - count) * (index % 3) / 2,
        .count = count,
    };
}

static void record_impulses(struct recorder *recorder, const struct fft_recipe *recipe,
                            const struct block *input)
{
    const struct fourier_shape *shape = &recipe->shape;
    uint64_t array_bytes = fft_input_bytes(recipe) / shape->batch;
    uint64_t place = impulse_row(shape) * (array_bytes / fourier_rows(shape)) +
                     impulse_column(shape) * fourier_real_bytes(shape);
    const void *one = shape->is_double ? (const void *)&(double){1} : &(float){1};

    vkCmdFillBuffer(recorder->commands, input->buffer, 0, VK_WHOLE_SIZE, 0);
    record_barrier(recorder);
    for (uint64_t array = 0; array < shape->batch; array += MAX(1, shape->batch - 1))
        vkCmdUpdateBuffer(recorder->commands, input->buffer, array * array_bytes + place,
                          fourier_real_bytes(shape), one);
    record_barrier(recorder);
}

static void record_stretches(struct recorder *recorder, const struct fourier_shape *shape,
                             const struct block *result, const struct block *staging)
{
    size_t each = fourier_real_bytes(shape);
    record_barrier(recorder);
    for (unsigned i = 0; i < STRETCHES; i++) {
        struct stretch stretch = stretch_at(shape, i);
        uint64_t row = stretch.array * fourier_rows(shape) + stretch.row;
        struct span span = {result, (row * fft_pitch(shape) + stretch.column) * each,
                            stretch.count * each};
        record_copy(recorder, span, staging, (VkDeviceSize)i * STRETCH_BYTES);
    }
    record_host_barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT);
}

static bool check(struct gpu *gpu, const struct checked_fft *checked, spectrad_error *error)
{
    const struct fft_recipe *recipe = &checked->recipe;
    const struct fourier_shape *shape = &recipe->shape;
    struct recorder recorder;
    struct block result = {0}, apart = {0}, staging = {0};
    const struct block *input = recipe->out_of_place ? &apart : &result;
    bool ok =
        recorder_create(&recorder, gpu, QUEUE_PLANNING, error) &&
        block_create(gpu, &result, BLOCK_DEVICE, fft_result_bytes(shape), error) &&
        (input == &result ||
         block_create(gpu, &apart, BLOCK_DEVICE, fft_input_bytes(recipe), error)) &&
        block_create(gpu, &staging, BLOCK_STAGING, (uint64_t)STRETCHES * STRETCH_BYTES, error) &&
        recorder_begin(&recorder, error);
    if (ok) {
        record_impulses(&recorder, recipe, input);
        fft_record(checked->fft, &recorder, whole(input), whole(&result));
        record_stretches(&recorder, shape, &result, &staging);
        ok = recorder_finish(&recorder, error);
    }
    for (unsigned i = 0; ok && i < STRETCHES; i++) {
        struct stretch stretch = stretch_at(shape, i);
        ok = impulse_check(shape, stretch.row, stretch.column, stretch.count,
                           (char *)staging.mapped + (size_t)i * STRETCH_BYTES, error);
    }
    recorder_destroy(&recorder);
    block_destroy(gpu, &result);
    block_destroy(gpu, &apart);
    block_destroy(gpu, &staging);
    return ok;
}

static void destroy(struct shelf_item *item)
{
    struct checked_fft *checked = (struct checked_fft *)item;
    fft_destroy(&checked->fft);
    free(checked);
}

static struct shelf_item *create(spectrad_context *context, const void *recipe,
                                 spectrad_error *error)
{
    struct checked_fft *checked = calloc(1, sizeof *checked);
    if (!checked) {
        fail_memory(error);
        return NULL;
    }
    checked->recipe = *(const struct fft_recipe *)recipe;
    checked->fft = fft_create(gpu_of(context), recipe, error);
    if (checked->fft && check(gpu_of(context), checked, error))
        return &checked->item;
    destroy(&checked->item);
    return NULL;
}

struct checked_fft *checked_fft_take(struct gpu *gpu, const struct fft_recipe *recipe,
                                     spectrad_error *error)
{
    static const struct shelf_kind kind = {create, destroy};
    const struct fourier_shape *shape = &recipe->shape;
    if (shape->is_double && !gpu->has_doubles) {
        fail(error, SPECTRAD_ERROR_UNSUPPORTED, "%s has no double precision",
             gpu->common.device.name);
        return NULL;
    }
    if (!gpu_check_binding(gpu, fft_result_bytes(shape), true, "the transform", error))
        return NULL;
    struct shelf_key key = {{shape->kind, shape->lengths[0], shape->lengths[1], shape->lengths[2],
                             shape->batch, shape->is_double, recipe->out_of_place}};
    return (struct checked_fft *)shelf_take(&gpu->common, &kind, &key, recipe, error);
}

void checked_fft_return(struct checked_fft **checked)
{
    shelf_return((struct shelf_item *)*checked);
    *checked = NULL;
}

void checked_fft_record(const struct checked_fft *checked, struct recorder *recorder,
                        const struct block *block)
{
    fft_record(checked->fft, recorder, whole(block), whole(block));
}
