/* Recording an analysis: its frames go through the stages piece by piece. */
#include "engine/vulkan/stft.h"

#include "base/macros.h"
#include "engine/stft_shape.h"
#include "engine/vulkan/buffer.h"

#include <float.h>

struct piece {
    struct gpu_stft *stft;
    const struct stft_shape *shape;
    struct recorder *recorder;
    const struct scratch *scratch;
    unsigned stages_done;
    uint32_t frames;
    bool has_average;
    uint64_t carried_frames;
    uint32_t output_frames;
    bool leaves_a_group; /* unfinished */
    struct span samples, output;
    uint32_t stride;
};

/* Where the next stage writes so many floats: the output if it is the last, or else scratch. */
static struct span next_target(struct piece *piece, bool is_last, uint64_t floats)
{
    if (is_last)
        return piece->output;
    return (struct span){&piece->scratch->sides[piece->stages_done++ % 2], 0,
                         floats * sizeof(float)};
}

/* Afterwards the piece's samples are the mix. */
static void record_mix(struct piece *piece, const struct block *mixed)
{
    const spectrad_stft_params *params = &piece->shape->params;
    bool side = params->select == SPECTRAD_SELECT_SIDE;
    struct {
        uint32_t first_byte, stride, count, channels;
        float second_sign;
    } arguments = {
        .first_byte = span_lead_bytes(piece->recorder, piece->samples),
        .stride = piece->stride,
        .count = (uint32_t)stft_span_samples(piece->shape, piece->frames),
        .channels = side ? 2 : params->channel_count,
        .second_sign = side ? -1.0F : 1.0F,
    };
    struct span mix = {mixed, 0, arguments.count * sizeof(float)};
    struct dispatch dispatch = {
        .pipeline = piece->stft->mix,
        .bindings = {piece->samples, mix},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(arguments.count),
    };
    record_dispatch(piece->recorder, &dispatch);
    piece->samples = mix;
    piece->stride = sizeof(float);
}

static void record_transform(const struct piece *piece, struct span values)
{
    struct transform_piece frames = {
        .samples = piece->samples,
        .stride = piece->stride,
        /* A hop that does not fit comes with a single frame, which does not use it. */
        .hop_bytes = (uint32_t)(piece->shape->params.hop_samples * piece->stride),
        .frames = piece->frames,
        .values = values,
    };
    piece->stft->transform->kind->record(piece->stft->transform, piece->recorder, &frames);
}

static struct span record_average(struct piece *piece, struct span powers)
{
    struct {
        uint32_t width, frames, has_average;
        float keeps, takes;
    } arguments = {
        .width = (uint32_t)stft_spectrum_floats(piece->shape),
        .frames = piece->frames,
        .has_average = piece->has_average,
        .keeps = (float)stft_average_keeps(piece->shape),
        .takes = (float)stft_average_takes(piece->shape),
    };
    struct span averages = next_target(piece, false, powers.bytes / sizeof(float));
    struct dispatch dispatch = {
        .pipeline = piece->stft->average,
        .bindings = {powers, averages, whole(&piece->stft->average_state)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(arguments.width),
    };
    record_dispatch(piece->recorder, &dispatch);
    return averages;
}

static struct span record_bands(struct piece *piece, struct span powers)
{
    const struct gpu_stft *stft = piece->stft;
    struct band_pass pass = {.source = powers, .rows = piece->frames * piece->shape->channels};
    if (stft->bands.section_count > 0) {
        pass.target = next_target(piece, false, (uint64_t)pass.rows * stft->bands.section_count);
        band_stage_record_sections(&stft->bands, piece->recorder, &pass);
        pass.source = pass.target;
    }
    pass.form = stft->merge ? FORM_POWER : stft_final_form(piece->shape);
    pass.target = next_target(piece, !stft->merge && !stft->encode,
                              piece->frames * stft_frame_floats(piece->shape));
    band_stage_record(&stft->bands, piece->recorder, &pass);
    return pass.target;
}

static void record_merge(const struct piece *piece, struct span powers, struct span values)
{
    struct gpu_stft *stft = piece->stft;
    const spectrad_stft_params *params = &piece->shape->params;
    uint32_t width = (uint32_t)stft_frame_floats(piece->shape);
    struct {
        uint32_t first_value, form, takes_mean;
        uint32_t width, frames;
        uint32_t first_length, group_length;
        uint32_t groups, finished_groups;
        uint32_t carry_from, carry_to;
        float carried_frames;
    } arguments = {
        .first_value = span_lead_bytes(piece->recorder, values) / 4,
        .form = stft_final_form(piece->shape),
        .takes_mean = params->merge == SPECTRAD_MERGE_MEAN,
        .width = width,
        .frames = piece->frames,
        .first_length = (uint32_t)MIN(params->group_frames - piece->carried_frames, piece->frames),
        .group_length = (uint32_t)MIN(params->group_frames, piece->frames),
        .groups = piece->output_frames + piece->leaves_a_group,
        .finished_groups = piece->output_frames,
        .carry_from = stft->carry_side * width,
        .carry_to = !stft->carry_side * width,
        .carried_frames = (float)piece->carried_frames,
    };
    stft->carry_side = !stft->carry_side;
    struct dispatch dispatch = {
        .pipeline = stft->merge,
        /* With no frame to write, the offset may lie at the buffer's end. */
        .bindings = {powers, values.bytes ? values : powers, whole(&stft->carry)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid((uint64_t)arguments.groups * width),
    };
    record_dispatch(piece->recorder, &dispatch);
}

static void record_encode(const struct piece *piece, struct span decibels)
{
    const spectrad_stft_params *params = &piece->shape->params;
    struct {
        uint32_t first_byte, count;
        float floor_db, steps_per_db;
    } arguments = {
        .first_byte = span_lead_bytes(piece->recorder, piece->output),
        .count = (uint32_t)piece->output.bytes,
        .floor_db = (float)params->floor_db,
        .steps_per_db = (float)MIN(255 / (params->ceiling_db - params->floor_db), FLT_MAX),
    };
    struct dispatch dispatch = {
        .pipeline = piece->stft->encode,
        .bindings = {decibels, piece->output},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(divide_up(arguments.first_byte % 4 + arguments.count, 4)),
    };
    record_dispatch(piece->recorder, &dispatch);
}

/* The stages that take each frame by itself. */
static struct span record_frames(struct piece *piece)
{
    const struct gpu_stft *stft = piece->stft;
    if (stft->mix)
        record_mix(piece, &piece->scratch->sides[1]);
    bool is_last = !stft->bands.pipeline && !stft->merge && !stft->encode;
    struct span values =
        next_target(piece, is_last, piece->frames * stft_spectrum_floats(piece->shape));
    record_transform(piece, values);
    if (stft->average)
        values = record_average(piece, values);
    return stft->bands.pipeline ? record_bands(piece, values) : values;
}

static void record_piece(struct piece piece)
{
    const struct gpu_stft *stft = piece.stft;
    /* A flush may bring no frame. */
    struct span values = piece.frames > 0 ? record_frames(&piece) : next_target(&piece, false, 0);
    if (stft->merge) {
        struct span powers = values;
        values = next_target(&piece, !stft->encode,
                             piece.output_frames * stft_frame_floats(piece.shape));
        record_merge(&piece, powers, values);
    }
    if (stft->encode && piece.output_frames > 0)
        record_encode(&piece, values);
}

void stft_record(const struct stft_task *task, const struct scratch *scratch,
                 struct recorder *recorder)
{
    const spectrad_stft_work *work = &task->work;
    const struct stft_shape *shape = &work->stft->shape;
    struct piece piece = {
        .stft = (struct gpu_stft *)work->stft,
        .shape = shape,
        .recorder = recorder,
        .scratch = scratch,
        .has_average = task->has_average,
        .carried_frames = task->carried_frames,
        .samples = {&gpu_buffer_of(work->input)->block, work->input_offset, 0},
        .output = {&gpu_buffer_of(work->output)->block, work->output_offset, 0},
        .stride = (uint32_t)work->input_stride,
    };
    uint32_t most_frames = stft_piece_frames(piece.stft, work->input_stride);
    uint32_t frames_left = work->frame_count;
    uint64_t group = shape->params.group_frames;
    do {
        piece.frames = MIN(frames_left, most_frames);
        frames_left -= piece.frames;
        uint64_t frames = piece.carried_frames + piece.frames;
        bool flushes = frames_left == 0 && work->flags & SPECTRAD_STFT_FLUSH;
        piece.output_frames = (uint32_t)(flushes ? divide_up(frames, group) : frames / group);
        piece.leaves_a_group = !flushes && frames % group != 0;
        piece.samples.bytes = piece.frames ? stft_span_bytes(shape, piece.frames, piece.stride) : 0;
        piece.output.bytes = piece.output_frames * work->stft->info.frame_bytes;

        record_piece(piece);

        piece.has_average = true;
        piece.carried_frames = frames % group;
        piece.samples.offset += piece.frames * shape->params.hop_samples * piece.stride;
        piece.output.offset += piece.output.bytes;
    } while (frames_left > 0);
}
