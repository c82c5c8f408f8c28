#include "job/sound/frames.h"

#include "base/error.h"
#include "base/macros.h"
#include "job/engines.h"
#include "job/sound/group_part.h"
#include "job/sound/trial_params.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* Skipping fewer bytes than this between windows costs more than copying them. */
#define WORTHWHILE_SKIP_BYTES (16 * KIB)

#define GAP_FLOATS_AT_ONCE (64 * KIB)

/* The most bytes in each of a batch's buffers, and the most points that a batch transforms. */
struct batch_limits {
    uint64_t bytes, points;
};
static const struct batch_limits on_gpu = {16 * MIB, 32 * MIB}, on_cpu = {4 * MIB, 8 * MIB},
                                 on_software_gpu = {4 * MIB, MIB};

/* A GPU's plan is made for this many points whatever the span, so that a cached one serves all. */
#define PREPARED_POINTS (4 * MIB)

/* An engine plan's tables, average, unfinished group and scratch take about this many frames. */
#define PLAN_FRAMES 4

struct frame_batch {
    struct slot *slot;
    uint64_t position, frame_count; /* its frames hold no gap */
    uint64_t first_group;
    uint32_t groups;      /* how many groups it puts out */
    uint64_t open_frames; /* if not 0, its last group has only so many, and the rest are to come */
};

/* Where an attempt begins: at the start, unless the frames have moved to the GPU. */
struct starting_point {
    uint64_t frame, frames_done;
    char *overlap;           /* the samples that this frame shares with the one before, or NULL */
    struct group_part begun; /* the earlier frames of its group; `values` is NULL if none */
};

struct frame_pipeline {
    struct engine_work work;
    const struct job_run *run;
    struct recording *recording;
    const struct frame_plan *plan;
    const struct frame_sink *sink;

    spectrad_stft_params params; /* its hop is the distance of windows in a batch's buffer */
    size_t sample_bytes;         /* of all channels */

    struct starting_point start;
    spectrad_context *context;
    spectrad_stft *stft;
    uint64_t batch_frames;
    size_t input_bytes, output_bytes;
    struct frame_batch batches[SLOT_COUNT];
    uint64_t submitted, collected; /* batches */
    uint64_t lead_left;            /* lead frames that are not yet submitted */
    struct span sound;             /* the rest of the run of frames being submitted */
    uint64_t open_group_frames;    /* frames that the engine has merged into an unfinished group */
    bool follows_gap;
    uint64_t groups_given;               /* to the sink */
    uint64_t frames_done, frames_in_all; /* for the progress, in which gaps count for nothing */
};

/* The points that one frame of all its channels transforms, or its bands if they are more. */
static uint64_t frame_points(const struct frame_pipeline *pipeline)
{
    const spectrad_stft_params *params = &pipeline->params;
    return (uint64_t)pipeline->plan->rows * MAX(params->fft_size, params->band_count);
}

static uint64_t samples_of(const struct frame_pipeline *pipeline, uint64_t frames)
{
    struct grid grid = {pipeline->params.window_size, pipeline->params.hop_samples, 1};
    return grid_samples(&grid, frames);
}

static struct batch_limits within_budget(struct batch_limits limits, const struct job_run *run)
{
    uint64_t memory = run->engines->settings->memory_bytes;
    return (struct batch_limits){MIN(limits.bytes, memory / 128), MIN(limits.points, memory / 64)};
}

static struct batch_limits batch_limits(const struct frame_pipeline *pipeline)
{
    const spectrad_device_info *device = spectrad_context_device(pipeline->context);
    if (device->backend == SPECTRAD_BACKEND_CPU)
        return on_cpu;
    return within_budget(device->software ? on_software_gpu : on_gpu, pipeline->run);
}

static void size_batches(struct frame_pipeline *pipeline)
{
    const spectrad_stft_params *params = &pipeline->params;
    const struct frame_plan *plan = pipeline->plan;
    struct batch_limits limits = batch_limits(pipeline);
    size_t frame_bytes = spectrad_stft_describe(pipeline->stft)->frame_bytes;

    uint64_t room = limits.bytes / pipeline->sample_bytes;
    room = room > params->window_size ? room - params->window_size : params->window_size / 4;
    uint64_t frames = MIN(room / params->hop_samples + 1, limits.points / frame_points(pipeline));
    uint64_t most_groups = MAX(1, limits.bytes / frame_bytes);
    if (divide_up(frames, plan->group_frames) > most_groups)
        frames = most_groups * plan->group_frames;
    frames = MAX(1, MIN(frames, MAX(plan->frame_count, plan->lead_frames)));

    /* One more, since a batch can finish the previous batch's group, and flush another. */
    uint64_t groups = MIN(frames, divide_up(frames, plan->group_frames) + 1);
    pipeline->batch_frames = frames;
    pipeline->input_bytes = samples_of(pipeline, frames) * pipeline->sample_bytes;
    pipeline->output_bytes = groups * frame_bytes;
}

static bool reserve_slots(const struct frame_pipeline *pipeline, spectrad_error *error)
{
    const struct frame_plan *plan = pipeline->plan;
    uint64_t batches = divide_up(plan->frame_count, pipeline->batch_frames) +
                       (plan->lead_frames > 0) + 2 * (plan->sound.count - 1);
    return job_reserve(pipeline->run,
                       MIN(batches, SLOT_COUNT) * (pipeline->input_bytes + pipeline->output_bytes),
                       error);
}

static bool plan_transform(struct frame_pipeline *pipeline, spectrad_error *error)
{
    const spectrad_device_info *device = spectrad_context_device(pipeline->context);
    uint64_t points = MIN(PREPARED_POINTS, batch_limits(pipeline).points);
    uint64_t frames = MAX(1, points / frame_points(pipeline));
    pipeline->params.expected_frames =
        device->software ? MIN(frames, pipeline->plan->frame_count) : frames;
    pipeline->stft = spectrad_stft_create(pipeline->context, &pipeline->params, error);
    return pipeline->stft != NULL;
}

static bool read_sound(const struct frame_pipeline *pipeline, uint64_t first, uint64_t count,
                       void *destination, spectrad_error *error)
{
    const struct frame_sink *sink = pipeline->sink;
    return sink->read ? sink->read(sink->user, first, count, destination, error)
                      : recording_read(pipeline->recording, first, count, destination, error);
}

/* The sample of the span that a position in its padding repeats: c b | a b c | b a. Padding that is
 * longer than the span goes to and fro. */
static uint64_t reflected_position(const struct frame_plan *plan, uint64_t padded)
{
    uint64_t last = plan->span.end - plan->span.first - 1;
    uint64_t origin = plan->span.first + plan->pad_before;
    uint64_t phase = (MAX(padded, origin) - MIN(padded, origin)) % MAX(2 * last, 1);
    return plan->span.first + MIN(phase, 2 * last - phase);
}

/* Fills `part` of the padding in a buffer that holds the padded positions `held`. All but a sample
 * or two of what it repeats are in the buffer, which spares a compressed file from seeking. */
static bool reflect(const struct frame_pipeline *pipeline, struct span held, struct span part,
                    char *buffer, spectrad_error *error)
{
    size_t bytes = pipeline->sample_bytes;
    for (uint64_t at = part.first; at < part.end; at++) {
        uint64_t position = reflected_position(pipeline->plan, at);
        uint64_t original = position + pipeline->plan->pad_before;
        char *destination = buffer + (at - held.first) * bytes;
        if (original >= held.first && original < held.end)
            memcpy(destination, buffer + (original - held.first) * bytes, bytes);
        else if (!recording_read(pipeline->recording, position, 1, destination, error))
            return false;
    }
    return true;
}

/* Fills a buffer with the samples of `held`, counted as the plan's `first` is. It has the first
 * `present` of them already. */
static bool read_padded(const struct frame_pipeline *pipeline, struct span held, uint64_t present,
                        char *buffer, spectrad_error *error)
{
    const struct frame_plan *plan = pipeline->plan;
    uint64_t next = held.first + present;
    if (plan->pad_before == 0)
        return read_sound(pipeline, next, held.end - next,
                          buffer + present * pipeline->sample_bytes, error);
    uint64_t first = MIN(MAX(next, plan->span.first + plan->pad_before), held.end);
    uint64_t end = MAX(MIN(held.end, plan->span.end + plan->pad_before), first);
    return (first == end ||
            read_sound(pipeline, first - plan->pad_before, end - first,
                       buffer + (first - held.first) * pipeline->sample_bytes, error)) &&
           reflect(pipeline, held, (struct span){next, first}, buffer, error) &&
           reflect(pipeline, held, (struct span){end, held.end}, buffer, error);
}

static bool read_windows(const struct frame_pipeline *pipeline, const struct frame_batch *batch,
                         char *input, spectrad_error *error)
{
    uint64_t window = pipeline->params.window_size;
    for (uint64_t i = 0; i < batch->frame_count; i++) {
        uint64_t first = batch->position + i * pipeline->plan->grid.hop;
        if (!job_yield(pipeline->run, error) ||
            !read_padded(pipeline, (struct span){first, first + window}, 0,
                         input + i * window * pipeline->sample_bytes, error))
            return false;
    }
    return true;
}

static size_t overlap_bytes(const struct frame_pipeline *pipeline)
{
    return (pipeline->params.window_size - pipeline->plan->grid.hop) * pipeline->sample_bytes;
}

/* The samples that the next batch, at `position`, shares with the previous one; NULL if none. */
static const char *find_overlap(const struct frame_pipeline *pipeline, uint64_t position)
{
    if (pipeline->submitted == 0)
        return pipeline->start.overlap;
    const struct frame_batch *last = &pipeline->batches[(pipeline->submitted - 1) % SLOT_COUNT];
    uint64_t hop = pipeline->plan->grid.hop, step = last->frame_count * hop;
    if (hop >= pipeline->params.window_size || position != last->position + step)
        return NULL;
    return (const char *)spectrad_buffer_data(last->slot->input) + step * pipeline->sample_bytes;
}

/* Samples that the previous batch also had are copied from it, so a file is only read forwards. */
static bool read_samples(const struct frame_pipeline *pipeline, const struct frame_batch *batch,
                         spectrad_error *error)
{
    char *input = spectrad_buffer_data(batch->slot->input);
    uint64_t hop = pipeline->plan->grid.hop;
    if (hop != pipeline->params.hop_samples)
        return read_windows(pipeline, batch, input, error);
    const char *earlier = find_overlap(pipeline, batch->position);
    uint64_t overlap = earlier ? pipeline->params.window_size - hop : 0;
    if (earlier)
        memcpy(input, earlier, overlap_bytes(pipeline));
    struct span held = {batch->position,
                        batch->position + samples_of(pipeline, batch->frame_count)};
    return read_padded(pipeline, held, overlap, input, error);
}

/* Takes the next batch of lead frames, and returns the engine's flags for it. The last such batch
 * flushes, so that the first group starts empty. */
static uint32_t cut_lead(struct frame_pipeline *pipeline, struct frame_batch *batch)
{
    *batch = (struct frame_batch){
        .position = pipeline->plan->first - pipeline->lead_left * pipeline->plan->grid.hop,
        .frame_count = MIN(pipeline->lead_left, pipeline->batch_frames),
    };
    pipeline->lead_left -= batch->frame_count;
    return pipeline->lead_left == 0 ? SPECTRAD_STFT_FLUSH : 0;
}

/* Takes the next batch of the plan's frames, and returns the engine's flags for it. The engine ends
 * a group by counting its frames, but is never given those that touch a gap. So a group that lacks
 * some must be the last of its batch, and be flushed. */
static uint32_t cut_sound(struct frame_pipeline *pipeline, struct frame_batch *batch)
{
    const struct frame_plan *plan = pipeline->plan;
    uint64_t size = plan->group_frames, first = pipeline->sound.first;
    uint64_t end = MIN(pipeline->sound.end, first + pipeline->batch_frames);
    if (pipeline->open_group_frames != first % size)
        end = MIN(end, round_up(first + 1, size));
    *batch = (struct frame_batch){
        .position = plan->first + first * plan->grid.hop,
        .frame_count = end - first,
        .first_group = first / size,
    };
    /* The average restarts after a gap, except within a group: a restart would lose that group. */
    bool restarts = pipeline->follows_gap && pipeline->open_group_frames == 0;

    pipeline->sound = frame_plan_next_sound(plan, (struct span){end, plan->frame_count});
    pipeline->follows_gap = pipeline->sound.first > end;
    bool ends_group = pipeline->sound.first == plan->frame_count ||
                      pipeline->sound.first / size > (end - 1) / size;
    pipeline->open_group_frames =
        ends_group ? 0 : (pipeline->open_group_frames + end - first) % size;
    return (restarts ? SPECTRAD_STFT_RESTART : 0) | (ends_group ? SPECTRAD_STFT_FLUSH : 0);
}

/* Whether the next batch is to be the CPU's last. An average cannot leave its engine. */
static bool should_move(struct frame_pipeline *pipeline)
{
    uint64_t taken = pipeline->frames_done + pipeline->batch_frames;
    for (uint64_t i = pipeline->collected; i < pipeline->submitted; i++)
        taken += pipeline->batches[i % SLOT_COUNT].frame_count;
    return pipeline->params.average_frames == 0 && taken < pipeline->frames_in_all &&
           job_should_move(pipeline->run, &pipeline->work,
                           pipeline->frames_done - pipeline->start.frames_done,
                           pipeline->frames_in_all - taken);
}

/* Returns false. */
static bool blame_device(struct frame_pipeline *pipeline)
{
    pipeline->work.blames_device = true;
    return false;
}

static bool submit_batch(struct frame_pipeline *pipeline, spectrad_error *error)
{
    bool is_lead = pipeline->lead_left > 0, is_last_here = should_move(pipeline);
    struct frame_batch *batch = &pipeline->batches[pipeline->submitted % SLOT_COUNT];
    uint32_t flags = is_lead ? cut_lead(pipeline, batch) : cut_sound(pipeline, batch);
    if (is_last_here) {
        flags |= SPECTRAD_STFT_FLUSH;
        batch->open_frames = pipeline->open_group_frames;
    }
    batch->slot = slots_take(pipeline->work.slots, pipeline->context, pipeline->submitted,
                             pipeline->input_bytes, pipeline->output_bytes, error);
    if (!batch->slot)
        return false;
    if (!read_samples(pipeline, batch, error)) {
        pipeline->work.cannot_restart = true;
        return false;
    }
    spectrad_stft_work work = {
        .size = sizeof work,
        .stft = pipeline->stft,
        .input = batch->slot->input,
        .output = batch->slot->output,
        .frame_count = (uint32_t)batch->frame_count,
        .flags = flags,
    };
    if (!spectrad_batch_add_stft(batch->slot->batch, &work, is_lead ? NULL : &batch->groups,
                                 error) ||
        !spectrad_batch_submit(batch->slot->batch, error))
        return blame_device(pipeline);
    pipeline->submitted++;
    return true;
}

static bool give_groups(struct frame_pipeline *pipeline, const float *values, uint64_t count,
                        spectrad_error *error)
{
    const struct frame_sink *sink = pipeline->sink;
    uint64_t first = pipeline->groups_given;
    pipeline->work.cannot_restart = true;
    pipeline->groups_given += count;
    if (sink->take)
        return sink->take(sink->user, values, count, error);
    size_t bytes = spectrad_stft_describe(pipeline->stft)->frame_bytes;
    memcpy((char *)sink->groups + first * bytes, values, count * bytes);
    return true;
}

/* Gives the sink silence for each group before `end` that it has not had, since those are gap. */
static bool give_gap(struct frame_pipeline *pipeline, uint64_t end, spectrad_error *error)
{
    if (pipeline->groups_given == end)
        return true;
    size_t floats = spectrad_stft_describe(pipeline->stft)->frame_bytes / sizeof(float);
    uint64_t at_once = MIN(end - pipeline->groups_given, divide_up(GAP_FLOATS_AT_ONCE, floats));
    float *values = calloc(at_once * floats, sizeof *values);
    if (!values)
        return fail_memory(error);
    bool is_db =
        pipeline->params.unit == SPECTRAD_UNIT_DBFS || pipeline->params.unit == SPECTRAD_UNIT_PSD;
    for (size_t i = 0; is_db && i < at_once * floats; i++)
        values[i] = (float)SPECTRAD_FLOOR_DB;
    bool is_given = true;
    while (is_given && pipeline->groups_given < end)
        is_given =
            give_groups(pipeline, values, MIN(at_once, end - pipeline->groups_given), error) &&
            job_yield(pipeline->run, error);
    free(values);
    return is_given;
}

/* Gives the sink a batch's groups. A group that a move cuts in two is put together here. */
static bool give_batch(struct frame_pipeline *pipeline, const struct frame_batch *batch,
                       spectrad_error *error)
{
    size_t floats = spectrad_stft_describe(pipeline->stft)->frame_bytes / sizeof(float);
    float *values = spectrad_buffer_data(batch->slot->output);
    uint64_t whole = batch->groups - (batch->open_frames > 0);
    struct group_part *begun = &pipeline->start.begun;
    if (begun->values) {
        struct group_part rest = {values, pipeline->frames_done - pipeline->start.frames_done};
        group_parts_merge(&pipeline->params, *begun, rest, floats);
        g_clear_pointer(&begun->values, g_free);
    }
    begun->frames = (whole == 0 ? begun->frames : 0) + batch->open_frames;
    if (batch->open_frames > 0)
        begun->values = g_memdup2(values + whole * floats, floats * sizeof(float));
    return whole == 0 || (give_gap(pipeline, batch->first_group, error) &&
                          give_groups(pipeline, values, whole, error));
}

static bool collect_batch(struct frame_pipeline *pipeline, spectrad_error *error)
{
    const struct frame_batch *batch = &pipeline->batches[pipeline->collected++ % SLOT_COUNT];
    const spectrad_device_info *device = spectrad_context_device(pipeline->context);
    if (device->backend == SPECTRAD_BACKEND_CPU || device->software)
        job_expect_long_step(pipeline->run); /* one frame of many channels can take many seconds */
    if (!spectrad_batch_collect(batch->slot->batch, SPECTRAD_FOREVER, error))
        return blame_device(pipeline);
    pipeline->work.compute_ns += spectrad_batch_compute_ns(batch->slot->batch);
    pipeline->frames_done += batch->frame_count;
    return (batch->groups == 0 || give_batch(pipeline, batch, error)) &&
           job_advance(pipeline->run, pipeline->frames_done, pipeline->frames_in_all, error);
}

/* Lets the next attempt go on where this one ends, even if a first try at that fails. */
static void prepare_move(struct frame_pipeline *pipeline)
{
    struct starting_point *start = &pipeline->start;
    start->frame = pipeline->sound.first;
    start->frames_done = pipeline->frames_done;
    const char *overlap =
        find_overlap(pipeline, pipeline->plan->first + start->frame * pipeline->plan->grid.hop);
    char *copy = overlap ? g_memdup2(overlap, overlap_bytes(pipeline)) : NULL;
    g_free(start->overlap);
    start->overlap = copy;
    pipeline->work.units = pipeline->frames_in_all - pipeline->frames_done;
    pipeline->work.cannot_restart = false;
}

static bool run_batches(struct frame_pipeline *pipeline, spectrad_error *error)
{
    const struct frame_plan *plan = pipeline->plan;
    pipeline->submitted = pipeline->collected = pipeline->open_group_frames = 0;
    pipeline->follows_gap = false;
    pipeline->frames_done = pipeline->start.frames_done;
    pipeline->lead_left = plan->lead_frames;
    pipeline->sound =
        frame_plan_next_sound(plan, (struct span){pipeline->start.frame, plan->frame_count});
    for (;;) {
        uint64_t in_flight = pipeline->submitted - pipeline->collected;
        bool has_more = pipeline->sound.first < pipeline->sound.end && !pipeline->work.is_moving;
        if (!has_more && in_flight == 0)
            return pipeline->work.is_moving || give_gap(pipeline, plan->groups, error);
        if (has_more && in_flight < SLOT_COUNT ? !submit_batch(pipeline, error)
                                               : !collect_batch(pipeline, error))
            return false;
    }
}

/* Collects the batches in flight after the job was stopped, so that the next job can reuse the
 * slots. That is common: the viewer cancels a request whenever the user zooms again. */
static bool drain(struct frame_pipeline *pipeline)
{
    for (; pipeline->collected < pipeline->submitted; pipeline->collected++)
        if (!spectrad_batch_collect(pipeline->batches[pipeline->collected % SLOT_COUNT].slot->batch,
                                    SPECTRAD_FOREVER, NULL))
            return false;
    return true;
}

static bool attempt(struct engine_work *work, spectrad_context *context, spectrad_error *error)
{
    struct frame_pipeline *pipeline = CONTAINER_OF(work, struct frame_pipeline, work);
    struct slots *slots = pipeline->work.slots;
    pipeline->context = context;
    if (!plan_transform(pipeline, error)) {
        slots_clear(slots);
        return false;
    }
    size_batches(pipeline);
    bool is_done = reserve_slots(pipeline, error) && run_batches(pipeline, error);
    if (is_done && work->is_moving)
        prepare_move(pipeline);
    bool are_slots_idle = is_done || (error->code == SPECTRAD_ERROR_TIMEOUT && drain(pipeline));
    if (!are_slots_idle || MAX(pipeline->input_bytes, pipeline->output_bytes) > 2 * on_gpu.bytes)
        slots_clear(slots);
    spectrad_stft_destroy(&pipeline->stft);
    return is_done;
}

/* ---- A trial: enough frames to fill a GPU's slots, of whatever those hold ---- */

struct frames_trial {
    struct frame_pipeline pipeline;
    struct frame_plan plan;
    struct span sound;
};

static bool read_nothing(void *user, uint64_t first, uint64_t count, void *destination,
                         spectrad_error *error)
{
    (void)user, (void)first, (void)count, (void)destination, (void)error;
    return true;
}

static bool take_nothing(void *user, const float *values, size_t count, spectrad_error *error)
{
    (void)user, (void)values, (void)count, (void)error;
    return true;
}

static bool attempt_trial(struct engine_work *work, spectrad_context *context,
                          spectrad_error *error)
{
    CONTAINER_OF(work, struct frame_pipeline, work)->groups_given = 0;
    return attempt(work, context, error);
}

static void destroy_trial(struct engine_work *work)
{
    struct frames_trial *trial = CONTAINER_OF(work, struct frames_trial, pipeline.work);
    stft_params_clear_copy(&trial->pipeline.params);
    g_free(trial);
}

static struct engine_work *make_trial(const struct engine_work *work, const struct job_run *run)
{
    static const struct frame_sink sink = {.take = take_nothing, .read = read_nothing};
    const struct frame_pipeline *model = CONTAINER_OF(work, struct frame_pipeline, work);
    const spectrad_stft_params *params = &model->params;
    struct batch_limits limits = within_budget(on_gpu, run);
    uint64_t frames =
        SLOT_COUNT * MAX(1, MIN(limits.points / frame_points(model),
                                limits.bytes / model->sample_bytes / params->hop_samples));
    struct frames_trial *trial = g_new(struct frames_trial, 1);
    trial->sound = (struct span){0, samples_of(model, frames)};
    trial->plan = (struct frame_plan){
        .sound = {&trial->sound, 1},
        .grid = {params->window_size, params->hop_samples, 1},
        .frame_count = frames,
        .group_frames = params->group_frames,
        .groups = divide_up(frames, params->group_frames),
        .rows = model->plan->rows,
    };
    trial->pipeline = (struct frame_pipeline){
        .work = {.attempt = attempt_trial,
                 .uses_slots = true,
                 .destroy = destroy_trial,
                 .units = frames},
        .run = run,
        .plan = &trial->plan,
        .sink = &sink,
        .params = stft_params_copy(params, model->plan->rows),
        .sample_bytes = model->sample_bytes,
        .frames_in_all = frames,
    };
    return &trial->pipeline.work;
}

/* ---- The job's own frames ---- */

static bool check_frame_size(const struct frame_pipeline *pipeline, spectrad_error *error)
{
    uint64_t bytes = MAX(pipeline->params.window_size * pipeline->sample_bytes,
                         frame_points(pipeline) * sizeof(float));
    return !pipeline->run->max_pixels || bytes <= MAX_FRAME_BYTES ||
           fail(error, SPECTRAD_ERROR_LIMIT,
                "one frame of all channels takes %ju MiB, but at most %ju are allowed; lower "
                "window_size or fft_size",
                (uintmax_t)divide_up(bytes, MIB), (uintmax_t)(MAX_FRAME_BYTES / MIB));
}

bool frames_run(const struct job_run *run, struct recording *recording,
                const spectrad_stft_params *stft, const struct frame_plan *plan,
                const struct frame_sink *sink, spectrad_error *error)
{
    struct frame_pipeline pipeline = {
        .work = {.attempt = attempt, .uses_slots = true, .make_trial = make_trial},
        .run = run,
        .recording = recording,
        .plan = plan,
        .sink = sink,
        .params = *stft,
        .sample_bytes = stft->channel_count * spectrad_sample_bytes(stft->sample_format),
        .frames_in_all = plan->lead_frames + frame_plan_count_sound(plan),
    };
    pipeline.params.group_frames = plan->group_frames;
    pipeline.params.encoding = SPECTRAD_ENCODING_F32;
    /* Windows that lie far apart are read one by one, and laid end to end. */
    uint64_t skip = MAX(stft->window_size, WORTHWHILE_SKIP_BYTES / pipeline.sample_bytes);
    if (stft->hop_samples >= stft->window_size + skip)
        pipeline.params.hop_samples = stft->window_size;
    pipeline.work.shape = stft_params_shape(&pipeline.params);
    pipeline.work.units = pipeline.frames_in_all;
    bool is_done = check_frame_size(&pipeline, error) &&
                   job_reserve(run, PLAN_FRAMES * frame_points(&pipeline) * sizeof(float), error) &&
                   job_compute(run, &pipeline.work, error);
    g_free(pipeline.start.overlap);
    g_free(pipeline.start.begun.values);
    return is_done;
}
