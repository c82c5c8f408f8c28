#include "job/sound/frames.h"

#include "base/error.h"
#include "base/macros.h"
#include "job/sound/recording.h"

#include <string.h>

/* The most that one frame may take in the daemon, as samples or as spectra. */
#define MAX_FRAME_BYTES (256 * MIB)

/* Skipping fewer bytes than this between windows costs more than copying them. */
#define WORTHWHILE_GAP_BYTES (16 * KIB)

/* Of one piece: the bytes in each of its buffers, and the points that it transforms. */
struct piece_limits {
    uint64_t bytes, points;
};
static const struct piece_limits on_gpu = {16 * MIB, 16 * MIB}, on_cpu = {4 * MIB, 8 * MIB},
                                 on_software_gpu = {4 * MIB, MIB};

/* A GPU always prepares for this many points, so that one plan serves spans of any length. */
#define PREPARED_POINTS (4 * MIB)

struct piece {
    struct slot *slot;
    uint64_t first_frame, frame_count;
    uint32_t groups; /* that are the sink's */
};

struct frame_task {
    struct engine_work work;
    const struct job_run *run;
    struct recording *recording;
    const struct frame_plan *plan;
    const struct frame_sink *sink;

    spectrad_stft_params params; /* its hop is the one within a piece */
    uint64_t hop_samples;        /* in the recording */
    size_t sample_bytes;         /* of all channels */

    spectrad_context *context;
    spectrad_stft *stft;
    uint64_t piece_frames;
    size_t input_bytes, output_bytes;
    struct piece pieces[SLOT_COUNT];
    uint64_t submitted, collected; /* pieces */
    uint64_t next_frame;
};

bool frame_plan_make(struct frame_plan *plan, const struct analysis_spec *spec, uint64_t first,
                     uint64_t end, uint64_t width, spectrad_error *error)
{
    uint64_t hop = spec->stft.hop_samples, window = spec->stft.window_size;
    uint64_t fps_group = spec->stft.group_frames;
    uint64_t first_frame = divide_up(first, hop);
    uint64_t end_frame = end < window ? 0 : (end - window) / hop + 1;
    uint64_t first_group = divide_up(first_frame, fps_group), end_group = end_frame / fps_group;
    if (first_group >= end_group)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "samples %ju to %ju hold no whole frame: one takes %ju samples%s, and begins "
                    "at a multiple of %ju",
                    (uintmax_t)first, (uintmax_t)end, (uintmax_t)((fps_group - 1) * hop + window),
                    fps_group > 1 ? " at this fps" : "", (uintmax_t)(fps_group * hop));

    uint64_t count = end_group - first_group, width_group = width ? divide_up(count, width) : 1;
    *plan = (struct frame_plan){
        .first_frame = first_group * fps_group,
        .frame_count = count * fps_group,
        .lead_frames = spec->stft.average_frames > 0 ? first_group * fps_group - first_frame : 0,
        .group_frames = fps_group * width_group,
        .groups = divide_up(count, width_group),
    };
    return true;
}

double frame_plan_centre(const struct frame_plan *plan, const spectrad_stft_params *stft,
                         uint64_t group)
{
    uint64_t before = group * plan->group_frames;
    uint64_t count = MIN(plan->group_frames, plan->frame_count - before);
    double middle = (double)(plan->first_frame + before) + (double)(count - 1) / 2;
    return middle * (double)stft->hop_samples + stft->window_size / 2.0;
}

static uint64_t selected_channels(const spectrad_stft_params *params)
{
    if (params->select == SPECTRAD_SELECT_ALL)
        return params->channel_count;
    return params->select == SPECTRAD_SELECT_LIST ? params->channel_list_length : 1;
}

static uint64_t frame_points(const spectrad_stft_params *params)
{
    return selected_channels(params) * MAX(params->fft_size, params->band_count);
}

static uint64_t samples_of(const struct frame_task *task, uint64_t frames)
{
    return (frames - 1) * task->params.hop_samples + task->params.window_size;
}

static struct piece_limits piece_limits(const struct frame_task *task)
{
    const spectrad_device_info *device = spectrad_context_device(task->context);
    if (device->backend == SPECTRAD_BACKEND_CPU)
        return on_cpu;
    struct piece_limits limits = device->software ? on_software_gpu : on_gpu;
    uint64_t share = task->run->engines->settings->memory_bytes / 128;
    return (struct piece_limits){MIN(limits.bytes, share), MIN(limits.points, share)};
}

static void size_pieces(struct frame_task *task)
{
    const spectrad_stft_params *params = &task->params;
    const struct frame_plan *plan = task->plan;
    struct piece_limits limits = piece_limits(task);
    size_t frame_bytes = spectrad_stft_describe(task->stft)->frame_bytes;

    uint64_t room = limits.bytes / task->sample_bytes;
    room = room > params->window_size ? room - params->window_size : params->window_size / 4;
    uint64_t frames = MIN(room / params->hop_samples + 1, limits.points / frame_points(params));
    uint64_t most_groups = MAX(1, limits.bytes / frame_bytes);
    if (divide_up(frames, plan->group_frames) > most_groups)
        frames = most_groups * plan->group_frames;
    frames = MAX(1, MIN(frames, MAX(plan->frame_count, plan->lead_frames)));

    /* A piece can also finish the group that it inherits, and the last one flushes another. */
    uint64_t groups = MIN(frames, divide_up(frames, plan->group_frames) + 1);
    task->piece_frames = frames;
    task->input_bytes = samples_of(task, frames) * task->sample_bytes;
    task->output_bytes = groups * frame_bytes;
}

static bool plan_transform(struct frame_task *task, spectrad_error *error)
{
    const spectrad_device_info *device = spectrad_context_device(task->context);
    uint64_t points = MIN(PREPARED_POINTS, piece_limits(task).points);
    uint64_t frames = MAX(1, points / frame_points(&task->params));
    task->params.expected_frames = device->software ? MIN(frames, task->plan->frame_count) : frames;
    task->stft = spectrad_stft_create(task->context, &task->params, error);
    return task->stft != NULL;
}

static bool read_windows(const struct frame_task *task, const struct piece *piece, char *input,
                         spectrad_error *error)
{
    uint64_t window = task->params.window_size;
    for (uint64_t i = 0; i < piece->frame_count; i++)
        if (!job_go_on(task->run, error) ||
            !recording_read(task->recording, (piece->first_frame + i) * task->hop_samples, window,
                            input + i * window * task->sample_bytes, error))
            return false;
    return true;
}

/* What overlaps the piece before is copied from there, so that a file is only read forwards. */
static bool read_samples(const struct frame_task *task, const struct piece *piece,
                         spectrad_error *error)
{
    char *input = spectrad_buffer_data(piece->slot->input);
    uint64_t hop = task->hop_samples, window = task->params.window_size, overlap = 0;
    if (hop != task->params.hop_samples)
        return read_windows(task, piece, input, error);
    if (task->submitted > 0 && hop < window) {
        const struct piece *last = &task->pieces[(task->submitted - 1) % SLOT_COUNT];
        const char *earlier = spectrad_buffer_data(last->slot->input);
        overlap = window - hop;
        memcpy(input, earlier + last->frame_count * hop * task->sample_bytes,
               overlap * task->sample_bytes);
    }
    return recording_read(task->recording, piece->first_frame * hop + overlap,
                          samples_of(task, piece->frame_count) - overlap,
                          input + overlap * task->sample_bytes, error);
}

/* The lead ends with a flush, like the span, so that the first group starts empty. */
static bool submit_piece(struct frame_task *task, spectrad_error *error)
{
    const struct frame_plan *plan = task->plan;
    bool is_lead = task->next_frame < plan->first_frame;
    uint64_t left = plan->first_frame + (is_lead ? 0 : plan->frame_count) - task->next_frame;
    struct piece *piece = &task->pieces[task->submitted % SLOT_COUNT];
    *piece = (struct piece){
        .slot = slots_take(&task->run->engines->slots, task->context, task->submitted,
                           task->input_bytes, task->output_bytes, error),
        .first_frame = task->next_frame,
        .frame_count = MIN(left, task->piece_frames),
    };
    if (!piece->slot)
        return false;
    if (!read_samples(task, piece, error)) {
        task->work.is_final = true;
        return false;
    }
    spectrad_stft_work work = {
        .size = sizeof work,
        .stft = task->stft,
        .input = piece->slot->input,
        .output = piece->slot->output,
        .frame_count = (uint32_t)piece->frame_count,
        .flags = piece->frame_count == left ? SPECTRAD_STFT_FLUSH : 0,
    };
    if (!spectrad_batch_add_stft(piece->slot->batch, &work, is_lead ? NULL : &piece->groups,
                                 error) ||
        !spectrad_batch_submit(piece->slot->batch, error))
        return false;
    task->submitted++;
    task->next_frame += piece->frame_count;
    return true;
}

static bool collect_piece(struct frame_task *task, spectrad_error *error)
{
    const struct frame_plan *plan = task->plan;
    const struct piece *piece = &task->pieces[task->collected++ % SLOT_COUNT];
    if (!spectrad_batch_collect(piece->slot->batch, SPECTRAD_FOREVER, error))
        return false;
    if (piece->groups > 0) {
        task->work.is_final = true;
        if (!task->sink->take(task->sink->user, spectrad_buffer_data(piece->slot->output),
                              piece->groups, error))
            return false;
    }
    uint64_t done = piece->first_frame + piece->frame_count + plan->lead_frames - plan->first_frame;
    return job_advance(task->run, done, plan->lead_frames + plan->frame_count, error);
}

static bool run_pieces(struct frame_task *task, spectrad_error *error)
{
    const struct frame_plan *plan = task->plan;
    task->submitted = task->collected = 0;
    task->next_frame = plan->first_frame - plan->lead_frames;
    for (;;) {
        uint64_t in_flight = task->submitted - task->collected;
        bool has_more = task->next_frame < plan->first_frame + plan->frame_count;
        if (!has_more && in_flight == 0)
            return true;
        if (has_more && in_flight < SLOT_COUNT ? !submit_piece(task, error)
                                               : !collect_piece(task, error))
            return false;
    }
}

/* A viewer hangs up on every zoom that it outruns, so a stopped job leaves the slots fit to use. */
static bool drain(struct frame_task *task)
{
    for (; task->collected < task->submitted; task->collected++)
        if (!spectrad_batch_collect(task->pieces[task->collected % SLOT_COUNT].slot->batch,
                                    SPECTRAD_FOREVER, NULL))
            return false;
    return true;
}

static bool attempt(struct engine_work *work, spectrad_context *context, spectrad_error *error)
{
    struct frame_task *task = CONTAINER_OF(work, struct frame_task, work);
    struct slots *slots = &task->run->engines->slots;
    task->context = context;
    if (!plan_transform(task, error)) {
        slots_clear(slots);
        return false;
    }
    size_pieces(task);
    bool is_done = job_go_on(task->run, error) && run_pieces(task, error);
    bool is_sound = is_done || (error->code == SPECTRAD_ERROR_TIMEOUT && drain(task));
    if (!is_sound || MAX(task->input_bytes, task->output_bytes) > 2 * on_gpu.bytes)
        slots_clear(slots);
    spectrad_stft_destroy(&task->stft);
    return is_done;
}

static bool check_frame_size(const struct frame_task *task, spectrad_error *error)
{
    uint64_t bytes = MAX(task->params.window_size * task->sample_bytes,
                         frame_points(&task->params) * sizeof(float));
    return !task->run->max_pixels || bytes <= MAX_FRAME_BYTES ||
           fail(error, SPECTRAD_ERROR_LIMIT,
                "one frame of all channels takes %ju MiB, but at most %ju are allowed; lower "
                "window_size or fft_size",
                (uintmax_t)divide_up(bytes, MIB), (uintmax_t)(MAX_FRAME_BYTES / MIB));
}

bool frames_run(const struct job_run *run, struct recording *recording,
                const spectrad_stft_params *stft, const struct frame_plan *plan,
                const struct frame_sink *sink, spectrad_error *error)
{
    struct frame_task task = {
        .work = {.attempt = attempt, .uses_slots = true},
        .run = run,
        .recording = recording,
        .plan = plan,
        .sink = sink,
        .params = *stft,
        .hop_samples = stft->hop_samples,
        .sample_bytes = stft->channel_count * spectrad_sample_bytes(stft->sample_format),
    };
    task.params.group_frames = plan->group_frames;
    task.params.encoding = SPECTRAD_ENCODING_F32;
    /* Windows that lie far apart are read one by one, and laid end to end. */
    uint64_t gap = MAX(stft->window_size, WORTHWHILE_GAP_BYTES / task.sample_bytes);
    if (stft->hop_samples >= stft->window_size + gap)
        task.params.hop_samples = stft->window_size;
    return check_frame_size(&task, error) && job_engines_run(run->engines, &task.work, error);
}
