#include "engine/vulkan/transform.h"

#include "base/error.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/fused_plan.h"

#include <stdlib.h>

struct one_pass {
    struct transform common;
    struct gpu *gpu;
    struct fused_plan *plan;
    struct fused_analysis analysis;
};

static void destroy(struct transform *transform)
{
    struct one_pass *pass = (struct one_pass *)transform;
    block_destroy(pass->gpu, &pass->analysis.window);
    block_destroy(pass->gpu, &pass->analysis.sources);
    fused_plan_return(&pass->plan);
    free(pass);
}

static enum fused_layout choose_layout(const struct transform_recipe *recipe)
{
    const struct stft_shape *shape = recipe->shape;
    if (shape->params.window_size < shape->params.fft_size)
        return LAYOUT_PADDED;
    bool pairs = recipe->format == SPECTRAD_SAMPLE_F32 || recipe->format == SPECTRAD_SAMPLE_S16;
    return pairs && shape->channels == 1 && shape->sources[0] == 0 ? LAYOUT_PACKED : LAYOUT_ANY;
}

static bool make_window(struct one_pass *pass, const struct stft_shape *shape,
                        spectrad_error *error)
{
    float *halved = calloc(shape->params.fft_size, sizeof *halved);
    if (!halved)
        return fail_memory(error);
    for (uint32_t i = 0; i < shape->params.window_size; i++)
        halved[i] = shape->window[i] / 2;
    bool made = table_create(pass->gpu, &pass->analysis.window, halved,
                             shape->params.fft_size * sizeof *halved, error);
    free(halved);
    return made;
}

static struct transform *create(struct gpu *gpu, const struct transform_recipe *recipe,
                                spectrad_error *error)
{
    struct one_pass *pass = calloc(1, sizeof *pass);
    if (!pass) {
        fail_memory(error);
        return NULL;
    }
    const struct stft_shape *shape = recipe->shape;
    pass->common.kind = &fused_transform;
    pass->gpu = gpu;
    pass->analysis = (struct fused_analysis){
        .channels = shape->channels,
        .window_size = shape->params.window_size,
        .form = recipe->form,
        .edge_gain = shape->edge_gain,
    };
    struct fused_recipe plan = {shape->params.fft_size, recipe->format, choose_layout(recipe)};
    if (make_window(pass, shape, error) &&
        table_create(gpu, &pass->analysis.sources, shape->sources,
                     shape->channels * sizeof *shape->sources, error) &&
        (pass->plan = fused_plan_take(gpu, &plan, error)))
        return &pass->common;
    destroy(&pass->common);
    return NULL;
}

static void record(struct transform *transform, struct recorder *recorder,
                   const struct transform_piece *piece)
{
    const struct one_pass *pass = (struct one_pass *)transform;
    fused_plan_record(pass->plan, &pass->analysis, recorder, piece);
}

const struct transform_kind fused_transform = {
    .name = "fused",
    .create = create,
    .destroy = destroy,
    .record = record,
};
