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

/* On Vulkan, each strip's plan takes milliseconds to upload. */
enum { MOST_VULKAN_STRIPS = 8 };

struct strip {
    spectrad_plan *plan;
    struct slot *slot;
    size_t first_output;
};

/* The engine's rows are the file's lines. So a picture that is stored on its side is resampled that
 * way, and only the small result is transposed. */
struct strip_resampler {
    const struct image_job *image;
    spectrad_context *context;
    spectrad_resample_params params;
    bool is_on_its_side, goes_backwards;
    size_t strip_lines, strip_count;

    /* While one strip is computed, the next is filled, and so is the one that overlaps that. */
    struct strip strips[SLOT_COUNT];
    struct slots slots;
    size_t begun, submitted, collected; /* strips, in the file's order */
    float *result;
    bool has_failed; /* itself, and not the decoder */
};

static struct strip_resampler lay_out(const struct image_job *image, bool is_on_vulkan)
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
    if (is_on_vulkan)
        lines = MAX(lines, divide_up(params->output_height, MOST_VULKAN_STRIPS));
    resampler.strip_lines = round_up(lines, LEAST_STRIP_LINES);
    resampler.strip_count = divide_up(params->output_height, resampler.strip_lines);
    return resampler;
}

bool resample_strips_suit(const struct image_job *image)
{
    if (image->operation != IMAGE_RESAMPLE || image->input.lines == LINES_NONE ||
        image->output.width > image->input.width || image->output.height > image->input.height)
        return false;
    struct strip_resampler resampler = lay_out(image, false);
    return resampler.params.width >= LEAST_LINE_PIXELS && resampler.strip_count >= LEAST_STRIPS;
}

static bool begin_strip(struct strip_resampler *resampler, spectrad_error *error)
{
    if (resampler->begun == resampler->strip_count)
        return true;
    size_t turn = resampler->begun++;
    struct strip *strip = &resampler->strips[turn % SLOT_COUNT];
    strip->first_output = resampler->strip_lines *
                          (resampler->goes_backwards ? resampler->strip_count - 1 - turn : turn);

    spectrad_resample_params params = resampler->params;
    params.first_output_row = (uint32_t)strip->first_output;
    params.output_rows =
        (uint32_t)MIN(resampler->strip_lines, params.output_height - strip->first_output);
    strip->plan = spectrad_plan_resample(resampler->context, &params, error);
    if (!strip->plan)
        return false;
    const spectrad_plan_info *info = spectrad_plan_describe(strip->plan);
    strip->slot = slots_take(&resampler->slots, resampler->context, turn, info->input_bytes,
                             info->output_bytes, error);
    return strip->slot != NULL;
}

static void store_output(const struct strip_resampler *resampler, const struct strip *strip)
{
    const spectrad_resample_params *params = &resampler->params;
    size_t length = params->output_width, all_lines = params->output_height;
    size_t lines = spectrad_plan_describe(strip->plan)->output_height;
    for (size_t plane = 0; plane < params->planes; plane++) {
        const float *from =
            (float *)spectrad_buffer_data(strip->slot->output) + plane * lines * length;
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

static bool collect_strip(struct strip_resampler *resampler, spectrad_error *error)
{
    struct strip *strip = &resampler->strips[resampler->collected++ % SLOT_COUNT];
    job_expect_long_step(resampler->image->run);
    if (!spectrad_batch_collect(strip->slot->batch, SPECTRAD_FOREVER, error))
        return false;
    store_output(resampler, strip);
    spectrad_plan_destroy(&strip->plan);
    return true;
}

/* Submits the strip that is full, and gives the slot of the one before to a new one. */
static bool submit_strip(struct strip_resampler *resampler, spectrad_error *error)
{
    const struct strip *strip = &resampler->strips[resampler->submitted++ % SLOT_COUNT];
    spectrad_plan_work work = {.size = sizeof work,
                               .plan = strip->plan,
                               .input = strip->slot->input,
                               .output = strip->slot->output};
    return spectrad_batch_add_plan(strip->slot->batch, &work, error) &&
           spectrad_batch_submit(strip->slot->batch, error) &&
           (resampler->submitted == 1 || collect_strip(resampler, error)) &&
           begin_strip(resampler, error);
}

static void store_if_needed(const struct picture_line *line, size_t length,
                            const struct strip *strip)
{
    const spectrad_plan_info *info = spectrad_plan_describe(strip->plan);
    size_t row = line->number - info->first_input_row;
    float *planes = spectrad_buffer_data(strip->slot->input);
    if (line->number >= info->first_input_row && row < info->input_rows)
        picture_line_store(line, planes + row * length, info->input_rows * length);
}

static bool fills_strip(const struct strip_resampler *resampler, size_t line)
{
    if (resampler->submitted == resampler->begun)
        return false;
    const spectrad_plan_info *info =
        spectrad_plan_describe(resampler->strips[resampler->submitted % SLOT_COUNT].plan);
    return line == info->first_input_row + (resampler->goes_backwards ? 0 : info->input_rows - 1);
}

static bool take_line(void *user, const struct picture_line *line, spectrad_error *error)
{
    struct strip_resampler *resampler = user;
    for (size_t turn = resampler->submitted; turn < resampler->begun; turn++)
        store_if_needed(line, resampler->params.width, &resampler->strips[turn % SLOT_COUNT]);
    /* At the picture's edge, two strips can end on one line. */
    while (!resampler->has_failed && fills_strip(resampler, line->number))
        resampler->has_failed = !submit_strip(resampler, error);
    return !resampler->has_failed;
}

static void clear_resampler(struct strip_resampler *resampler)
{
    slots_clear(&resampler->slots);
    for (size_t i = 0; i < SLOT_COUNT; i++)
        spectrad_plan_destroy(&resampler->strips[i].plan);
    g_free(resampler->result);
}

float *resample_strips_run(struct image_job *image, spectrad_context *context,
                           spectrad_error *error)
{
    bool is_on_vulkan = spectrad_context_device(context)->backend == SPECTRAD_BACKEND_VULKAN;
    CLEANUP(clear_resampler) struct strip_resampler resampler = lay_out(image, is_on_vulkan);
    resampler.context = context;
    while (resampler.begun < SLOT_COUNT - 1)
        if (!begin_strip(&resampler, error))
            return NULL;
    resampler.result =
        g_try_malloc_n(image->output.width * image->output.height, image->planes * sizeof(float));
    if (!resampler.result) {
        fail_memory(error);
        return NULL;
    }

    struct picture_target target = image_picture_target(image, NULL);
    target.take_line = take_line;
    target.user = &resampler;
    bool is_read = image_read_part(image, JOB_PART_FILE, &target, error);
    image->work.cannot_restart = !is_read && !resampler.has_failed;
    return is_read && collect_strip(&resampler, error) ? g_steal_pointer(&resampler.result) : NULL;
}
