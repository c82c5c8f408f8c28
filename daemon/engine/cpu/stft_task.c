#include "engine/cpu/stft_task.h"

#include "base/macros.h"
#include "engine/cpu/pool.h"
#include "engine/cpu/stft_tile.h"
#include "engine/stft_shape.h"

#include <string.h>

/* More tiles than threads, so that a thread which is held up does not hold up the rest. */
enum { TILES_PER_THREAD = 4 };

/* Frames that are computed at once: either whole groups, or a part of one group. They are cut into
 * `columns` ranges of channels by `pieces` ranges of frames. */
struct pass {
    const struct stft_task *task;
    struct cpu_stft *stft;
    const struct crew *crew;
    const struct store *store; /* or NULL */
    uint32_t first_frame, frames;
    uint64_t earlier_frames; /* of the group, in the carry */
    bool ends_group;

    unsigned workers;
    uint32_t tile_channels, columns, pieces;
    uint32_t cut_frames; /* pieces are cut at multiples of this */
};

static double work_of_frames(const struct stft_shape *shape, uint32_t frames)
{
    const double overhead = 64;
    double fresh_samples = (double)MIN(shape->params.hop_samples, shape->params.window_size);
    double mixing = stft_mixes(shape) ? fresh_samples * shape->params.channel_count / 2 : 0;
    return frames * (shape->channels * (shape->params.fft_size + overhead) + mixing);
}

double stft_task_work(const struct stft_task *task)
{
    return work_of_frames(&task->work.stft->shape, MAX(1, task->work.frame_count));
}

/* Cuts between channels first, because pieces convert the samples at their borders twice. */
static void cut(struct pass *pass, uint32_t cut_frames)
{
    const struct stft_shape *shape = &pass->stft->common.shape;
    double shares = MAX(1, work_of_frames(shape, pass->frames) / WORK_PER_THREAD);
    pass->workers = (unsigned)MIN(pass->crew->workers, shares);
    uint32_t tiles =
        pass->workers == 1 ? 1 : (uint32_t)MIN(TILES_PER_THREAD * pass->workers, shares);
    bool needs_order = pass->stft->means.data && !pass->store;
    uint32_t most_pieces = needs_order ? 1 : MAX(1, pass->frames / cut_frames);

    uint64_t least_columns = divide_up(pass->workers, most_pieces);
    pass->tile_channels =
        (uint32_t)MIN(pass->stft->tile_channels, divide_up(shape->channels, least_columns));
    pass->columns = (uint32_t)divide_up(shape->channels, pass->tile_channels);
    pass->pieces = MIN(most_pieces, MAX(1, tiles / pass->columns));
    pass->cut_frames = cut_frames;
}

static struct tile tile_of(const struct pass *pass, size_t index, unsigned worker)
{
    uint32_t first_channel = (uint32_t)(index % pass->columns) * pass->tile_channels;
    uint64_t piece = index / pass->columns, cuts = pass->frames / pass->cut_frames;
    uint32_t begin = (uint32_t)(cuts * piece / pass->pieces) * pass->cut_frames;
    uint32_t end = (uint32_t)(cuts * (piece + 1) / pass->pieces) * pass->cut_frames;
    return (struct tile){
        .task = pass->task,
        .stft = pass->stft,
        .first_channel = first_channel,
        .channels = MIN(pass->tile_channels, pass->stft->common.shape.channels - first_channel),
        .first_frame = pass->first_frame + begin,
        .frames = end - begin,
        .scratch = pass->crew->scratch + worker * pass->crew->scratch_pitch,
        .store = pass->store,
    };
}

static void for_each_tile(struct pass *pass, pool_body *body)
{
    pool_for(pass->crew->pool, (size_t)pass->columns * pass->pieces, pass->workers, body, pass);
}

static void write_groups(void *pass, size_t index, unsigned worker)
{
    struct tile tile = tile_of(pass, index, worker);
    tile_write_groups(&tile);
}

static void begin_part(const struct pass *pass, const struct tile *tile)
{
    if (pass->earlier_frames == 0)
        memset(carried_totals(pass->stft, tile->first_channel), 0,
               tile->channels * pass->stft->totals_bytes);
}

static void end_part(const struct pass *pass, const struct tile *tile)
{
    if (pass->ends_group)
        tile_write_carry(tile, pass->earlier_frames + pass->frames);
}

static void merge_column(void *pass, size_t index, unsigned worker)
{
    struct tile tile = tile_of(pass, index, worker);
    begin_part(pass, &tile);
    tile_add_to_carry(&tile, false);
    end_part(pass, &tile);
}

static void merge_piece(void *pass, size_t index, unsigned worker)
{
    struct tile tile = tile_of(pass, index, worker);
    tile_add_to_carry(&tile, true);
}

static void run_part_of_group(struct pass *pass)
{
    cut(pass, 1);
    if (pass->pieces == 1) {
        for_each_tile(pass, merge_column);
        return;
    }
    struct tile everything = tile_of(pass, 0, 0);
    everything.channels = pass->stft->common.shape.channels;
    begin_part(pass, &everything);
    for_each_tile(pass, merge_piece);
    end_part(pass, &everything);
}

/* Whether the threads can share these groups evenly without cutting into any of them. */
static bool groups_stay_whole(const struct pass *pass, uint64_t groups)
{
    const struct stft_shape *shape = &pass->stft->common.shape;
    uint32_t group = (uint32_t)shape->params.group_frames;
    uint64_t tiles = groups * divide_up(shape->channels, pass->stft->tile_channels);
    return group == 1 || tiles >= 2 * (uint64_t)pass->crew->workers ||
           work_of_frames(shape, group) < pass->crew->workers * WORK_PER_THREAD;
}

/* Writes the output of the pass's frames, in passes that keep to the groups. */
static void run_groups(struct pass pass)
{
    const struct stft_task *task = pass.task;
    uint64_t group = task->work.stft->shape.params.group_frames;
    uint32_t end = pass.first_frame + pass.frames;
    bool flushes = end == task->work.frame_count && (task->work.flags & SPECTRAD_STFT_FLUSH);
    pass.earlier_frames = (task->carried_frames + pass.first_frame) % group;
    do { /* at least once, because a task without frames ends the carried group */
        uint32_t left = end - pass.first_frame;
        if (pass.earlier_frames == 0 && left >= group && groups_stay_whole(&pass, left / group)) {
            pass.frames = left - (uint32_t)(left % group);
            cut(&pass, (uint32_t)group);
            for_each_tile(&pass, write_groups);
        } else {
            pass.frames = (uint32_t)MIN(left, group - pass.earlier_frames);
            pass.ends_group = pass.earlier_frames + pass.frames == group || flushes;
            run_part_of_group(&pass);
        }
        pass.first_frame += pass.frames;
        pass.earlier_frames = 0;
    } while (pass.first_frame < end);
}

static void fill_store(void *pass, size_t index, unsigned worker)
{
    struct tile tile = tile_of(pass, index, worker);
    tile_fill_store(&tile);
}

/* Each worker follows a range of whole vectors of bins. */
static void average_store(void *user, size_t index, unsigned worker)
{
    const struct pass *pass = user;
    struct tile everything = tile_of(pass, 0, worker);
    everything.channels = pass->stft->common.shape.channels;
    everything.frames = pass->frames;
    size_t vectors = pass->stft->row_pitch / MAX_LANES;
    size_t first = vectors * index / pass->workers * MAX_LANES;
    size_t end = MIN(vectors * (index + 1) / pass->workers * MAX_LANES, pass->stft->used_bins);
    if (first < end)
        tile_average_store(&everything, (uint32_t)first, (uint32_t)(end - first));
}

/* Threads share the transforms by frame, the average by bin, and the rest by frame again. */
static void run_through_store(struct pass pass)
{
    struct store store = {.crew = pass.crew};
    pass.store = &store;
    uint32_t all = pass.frames, most = pass.stft->store_frames * pass.crew->workers;
    for (; pass.first_frame < all; pass.first_frame += pass.frames) {
        pass.frames = MIN(most, all - pass.first_frame);
        store.first_frame = pass.first_frame;
        cut(&pass, 1);
        for_each_tile(&pass, fill_store);
        pool_for(pass.crew->pool, pass.workers, pass.workers, average_store, &pass);
        run_groups(pass);
    }
}

void stft_task_run(const struct stft_task *task, const struct crew *crew)
{
    struct pass pass = {
        .task = task,
        .stft = cpu_stft_of(task->work.stft),
        .crew = crew,
        .frames = task->work.frame_count,
    };
    const struct stft_shape *shape = &pass.stft->common.shape;
    double threads = MIN(crew->workers, work_of_frames(shape, pass.frames) / WORK_PER_THREAD);
    if (pass.stft->store_frames && threads >= shape->channels + 1)
        run_through_store(pass);
    else
        run_groups(pass);
}
