#include "job/image/resample_strips.h"

#include "base/error.h"
#include "base/macros.h"

#include <glib.h>
#include <string.h>

/* A strip has enough input to repay its plan, and enough output lines that the filter's reach of
 * three to either side neither adds much work nor meets any strip but its neighbours. */
enum { STRIP_PIXELS = 1 << 19, LEAST_STRIP_LINES = 16 };

/* Shorter lines, or fewer strips, cost more than they save. */
enum { LEAST_LINE_PIXELS = 256, LEAST_STRIPS = 3 };

struct strip {
    spectrad_plan *plan; /* NULL once none is left */
    spectrad_buffer *input;
    size_t first_output;
};

/* The engine's rows are the file's lines. So a picture that is stored on its side is resampled that
 * way, and only the small result is transposed. */
struct strip_resampler {
    const struct image_job *image;
    struct workspace *workspace;
    spectrad_resample_params params;
    bool is_on_its_side, goes_backwards;
    size_t strip_lines, strip_count, strips_begun;

    struct strip strips[2]; /* the one that ends next, and the one that overlaps it */
    spectrad_buffer *output;
    float *result;
    bool has_failed; /* itself, and not the decoder */
};

static struct strip_resampler lay_out(const struct image_job *image)
{
    enum line_order order = image->input.lines;
    struct strip_resampler resampler = {
        .image = image,
        .params = image_resample_params(image),
        .is_on_its_side = order == LINES_FROM_LEFT || order == LINES_FROM_RIGHT,
        .goes_backwards = order == LINES_FROM_BOTTOM || order == LINES_FROM_RIGHT,
    };
    spectrad_resample_params *params = &resampler.params, upright = *params;
    if (resampler.is_on_its_side) {
        params->width = upright.height;
        params->height = upright.width;
        params->output_width = upright.output_height;
        params->output_height = upright.output_width;
    }
    uint64_t lines = divide_up((uint64_t)STRIP_PIXELS * params->output_height,
                               (uint64_t)params->width * params->height);
    resampler.strip_lines = round_up(lines, LEAST_STRIP_LINES);
    resampler.strip_count = divide_up(params->output_height, resampler.strip_lines);
    return resampler;
}

bool resample_strips_suit(const struct image_job *image)
{
    if (image->operation != IMAGE_RESAMPLE || image->input.lines == LINES_NONE ||
        image->output.width > image->input.width || image->output.height > image->input.height)
        return false;
    struct strip_resampler resampler = lay_out(image);
    return resampler.params.width >= LEAST_LINE_PIXELS && resampler.strip_count >= LEAST_STRIPS;
}

/* Makes `strip` the next one that the file will reach, if there is one. */
static bool begin_strip(struct strip_resampler *resampler, struct strip *strip,
                        spectrad_error *error)
{
    spectrad_plan_destroy(&strip->plan);
    if (resampler->strips_begun == resampler->strip_count)
        return true;
    size_t index = resampler->strips_begun++;
    if (resampler->goes_backwards)
        index = resampler->strip_count - 1 - index;
    strip->first_output = index * resampler->strip_lines;

    spectrad_context *context = resampler->workspace->context;
    spectrad_resample_params params = resampler->params;
    params.first_output_row = (uint32_t)strip->first_output;
    params.output_rows =
        (uint32_t)MIN(resampler->strip_lines, params.output_height - strip->first_output);
    strip->plan = spectrad_plan_resample(context, &params, error);
    if (!strip->plan)
        return false;
    size_t bytes = spectrad_plan_describe(strip->plan)->input_bytes;
    if (strip->input && spectrad_buffer_bytes(strip->input) >= bytes)
        return true;
    spectrad_buffer_destroy(&strip->input);
    /* Later strips may reach a few lines further. */
    spectrad_buffer_params buffer = {.size = sizeof buffer, .bytes = bytes + bytes / 4};
    strip->input = spectrad_buffer_create(context, &buffer, error);
    return strip->input != NULL;
}

static void store_output(const struct strip_resampler *resampler, const struct strip *strip)
{
    const spectrad_resample_params *params = &resampler->params;
    size_t length = params->output_width, all_lines = params->output_height;
    size_t lines = spectrad_plan_describe(strip->plan)->output_height;
    for (size_t plane = 0; plane < params->planes; plane++) {
        const float *from =
            (float *)spectrad_buffer_data(resampler->output) + plane * lines * length;
        float *to = resampler->result + plane * all_lines * length;
        if (!resampler->is_on_its_side) {
            memcpy(to + strip->first_output * length, from, lines * length * sizeof *to);
            continue;
        }
        for (size_t row = 0; row < length; row++)
            for (size_t line = 0; line < lines; line++)
                to[row * all_lines + strip->first_output + line] = from[line * length + row];
    }
}

static bool finish_first_strip(struct strip_resampler *resampler, spectrad_error *error)
{
    struct strip done = resampler->strips[0];
    spectrad_plan_work work = {.plan = done.plan, .input = done.input, .output = resampler->output};
    if (!workspace_run(resampler->workspace, (struct batching){1, 1}, work, (spectrad_plan_work){0},
                       error))
        return false;
    store_output(resampler, &done);
    resampler->strips[0] = resampler->strips[1];
    resampler->strips[1] = done;
    return begin_strip(resampler, &resampler->strips[1], error);
}

static void store_if_needed(const struct picture_line *line, size_t length,
                            const struct strip *strip)
{
    const spectrad_plan_info *info = spectrad_plan_describe(strip->plan);
    size_t row = line->number - info->first_input_row;
    float *planes = spectrad_buffer_data(strip->input);
    if (line->number >= info->first_input_row && row < info->input_rows)
        picture_line_store(line, planes + row * length, info->input_rows * length);
}

static size_t last_line_of(const struct strip_resampler *resampler, const struct strip *strip)
{
    const spectrad_plan_info *info = spectrad_plan_describe(strip->plan);
    return info->first_input_row + (resampler->goes_backwards ? 0 : info->input_rows - 1);
}

static bool take_line(void *user, const struct picture_line *line, spectrad_error *error)
{
    struct strip_resampler *resampler = user;
    const struct strip *strips = resampler->strips;
    for (size_t i = 0; i < COUNT_OF(resampler->strips) && strips[i].plan; i++)
        store_if_needed(line, resampler->params.width, &strips[i]);
    /* At the picture's edge, two strips can end on one line. */
    while (!resampler->has_failed && strips[0].plan &&
           line->number == last_line_of(resampler, &strips[0]))
        resampler->has_failed = !finish_first_strip(resampler, error);
    return !resampler->has_failed;
}

static void clear_resampler(struct strip_resampler *resampler)
{
    /* After a failure the batch may still refer to them. */
    spectrad_batch_destroy(&resampler->workspace->batch);
    for (size_t i = 0; i < COUNT_OF(resampler->strips); i++) {
        spectrad_plan_destroy(&resampler->strips[i].plan);
        spectrad_buffer_destroy(&resampler->strips[i].input);
    }
    g_free(resampler->result);
}

static bool make_outputs(struct strip_resampler *resampler, spectrad_error *error)
{
    const spectrad_resample_params *params = &resampler->params;
    size_t line_bytes = sizeof(float) * params->output_width * params->planes;
    resampler->output = workspace_buffer(resampler->workspace, resampler->strip_lines * line_bytes,
                                         SPECTRAD_MEMORY_HOST, error);
    if (!resampler->output)
        return false;
    resampler->result = g_try_malloc_n(params->output_height, line_bytes);
    return resampler->result || fail_memory(error);
}

float *resample_strips_run(struct image_job *image, struct workspace *workspace,
                           spectrad_error *error)
{
    CLEANUP(clear_resampler) struct strip_resampler resampler = lay_out(image);
    resampler.workspace = workspace;
    if (!begin_strip(&resampler, &resampler.strips[0], error) ||
        !begin_strip(&resampler, &resampler.strips[1], error) || !make_outputs(&resampler, error))
        return NULL;

    struct picture_target target = image_picture_target(image, NULL);
    target.take_line = take_line;
    target.user = &resampler;
    if (image_read_part(image, JOB_PART_FILE, &target, error))
        return g_steal_pointer(&resampler.result);
    image->work.cannot_restart = !resampler.has_failed;
    return NULL;
}
