/* The transform of an analysis at any size, in three passes: window.comp, VkFFT, and spectrum.comp
 * or spectrum_bands.comp. A row is one channel of one frame. Many rows are cut into runs, whose
 * passes overlap. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/roots.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/row_plans.h"
#include "engine/vulkan/transform.h"

#include <stdlib.h>

enum {
    MAX_LEG_BITS = 4,     /* of a row that is split */
    WINDOW_POINTS = 4,    /* the fewest for each invocation of window.comp */
    SPECTRUM_COLUMNS = 4, /* that an invocation loads at once */
    SHARED_FLOATS = 4096, /* on every device */
};

/* How spectrum_bands.comp lays rows over a workgroup. */
struct band_layout {
    uint32_t row_floats, lane_bits, shared_floats;
};

struct vkfft_stage {
    struct transform common;
    struct transform_recipe recipe;
    uint32_t leg_bits;
    struct band_layout bands;
    struct row_plans plans; /* of the rows' parts, if they are split */
    struct gpu_pipeline *window_pipeline, *spectrum_pipeline;
    struct block window, twiddles, roots;
};

/* ---- Creating the stage ---------------------------------------------------------------------- */

/* As in spectra.glsl. */
static uint32_t spectrum_columns(uint32_t fft_size)
{
    return row_is_tangled(fft_size) ? fft_size / 4 + 1 : row_points(fft_size);
}

static uint32_t shared_powers(uint32_t fft_size)
{
    return (uint32_t)round_up(fft_size / 2 + 1, 2);
}

static struct transform_offer offer(const struct gpu *gpu, uint32_t fft_size)
{
    (void)gpu;
    return (struct transform_offer){.pieces = SHARED_FLOATS -
                                              MIN(shared_powers(fft_size), SHARED_FLOATS)};
}

/* As few lanes to a row as can load it at once, if that many rows fit. */
static struct band_layout lay_out_bands(uint32_t fft_size, uint32_t pieces)
{
    struct band_layout layout = {.row_floats = shared_powers(fft_size) + pieces};
    uint32_t rows = GRID_GROUP_SIZE;
    while (rows > 1 &&
           (rows * layout.row_floats > SHARED_FLOATS ||
            (uint32_t)SPECTRUM_COLUMNS << layout.lane_bits < spectrum_columns(fft_size))) {
        rows /= 2;
        layout.lane_bits++;
    }
    /* In coarse steps, so that analyses share pipelines. */
    layout.shared_floats = (uint32_t)round_up(rows * layout.row_floats, SHARED_FLOATS / 2);
    return layout;
}

/* VkFFT passes through memory twice for a row that does not fit a workgroup's shared memory.
 * window.comp spares it one of those passes by splitting the row, if the parts then fit. */
static uint32_t choose_leg_bits(const struct gpu *gpu, uint32_t fft_size)
{
    uint64_t bytes = fft_size * sizeof(float);
    uint64_t room = gpu->adapter.properties.limits.maxComputeSharedMemorySize;
    uint32_t bits = 0;
    while (bits < MAX_LEG_BITS && fft_size % (4U << bits) == 0) /* the parts stay tangled */
        bits++;
    return bytes > room && bytes >> bits <= room ? bits : 0;
}

static uint32_t window_points(const struct vkfft_stage *stage)
{
    return MAX(WINDOW_POINTS, 1U << stage->leg_bits);
}

/* For each of `steps` in turn, `count` roots of this order, so many powers apart. */
static bool make_roots(struct gpu *gpu, struct block *block, uint32_t first_step, uint32_t steps,
                       size_t count, uint32_t order, spectrad_error *error)
{
    float complex *roots = calloc(steps * count, sizeof *roots);
    if (!roots)
        return fail_memory(error);
    for (uint32_t i = 0; i < steps; i++)
        roots_fill(roots + i * count, count, first_step + i, order);
    bool made = table_create(gpu, block, roots, steps * count * sizeof *roots, error);
    free(roots);
    return made;
}

static bool make_tables(struct vkfft_stage *stage, struct gpu *gpu, spectrad_error *error)
{
    const struct stft_shape *shape = stage->recipe.shape;
    uint32_t size = shape->params.fft_size, legs = 1U << stage->leg_bits;
    size_t root_count = row_is_tangled(size) ? spectrum_columns(size) : 1;
    return table_create(gpu, &stage->window, shape->window,
                        shape->params.window_size * sizeof *shape->window, error) &&
           make_roots(gpu, &stage->roots, 1, 1, root_count, size, error) &&
           (legs == 1 ||
            make_roots(gpu, &stage->twiddles, 0, legs, size / 2 / legs, size / 2, error));
}

static bool make_pipelines(struct vkfft_stage *stage, struct gpu *gpu, spectrad_error *error)
{
    const spectrad_stft_params *params = &stage->recipe.shape->params;
    struct pipeline_recipe window = {&window_shader,
                                     {stage->recipe.format, stage->leg_bits, window_points(stage)}};
    struct pipeline_recipe spectrum = {
        stage->recipe.pieces ? &spectrum_bands_shader : &spectrum_shader,
        {row_is_tangled(params->fft_size), stage->leg_bits, SPECTRUM_COLUMNS,
         stage->bands.shared_floats,
         stage->recipe.pieces && params->band_rule != SPECTRAD_BANDS_MAX},
    };
    return (stage->window_pipeline = pipeline_take(gpu, &window, error)) &&
           (stage->spectrum_pipeline = pipeline_take(gpu, &spectrum, error));
}

static void destroy(struct transform *transform)
{
    struct vkfft_stage *stage = (struct vkfft_stage *)transform;
    block_destroy(stage->plans.gpu, &stage->window);
    block_destroy(stage->plans.gpu, &stage->twiddles);
    block_destroy(stage->plans.gpu, &stage->roots);
    pipeline_return(&stage->window_pipeline);
    pipeline_return(&stage->spectrum_pipeline);
    row_plans_clear(&stage->plans);
    free(stage);
}

static struct transform *create(struct gpu *gpu, const struct transform_recipe *recipe,
                                spectrad_error *error)
{
    struct vkfft_stage *stage = calloc(1, sizeof *stage);
    if (!stage) {
        fail_memory(error);
        return NULL;
    }
    uint32_t fft_size = recipe->shape->params.fft_size;
    stage->common.kind = &vkfft_transform;
    stage->recipe = *recipe;
    stage->leg_bits = choose_leg_bits(gpu, fft_size);
    if (recipe->pieces)
        stage->bands = lay_out_bands(fft_size, recipe->pieces->counts.pieces);
    row_plans_init(&stage->plans, gpu, fft_size >> stage->leg_bits, 1U << stage->leg_bits);
    if (make_tables(stage, gpu, error) && make_pipelines(stage, gpu, error))
        return &stage->common;
    destroy(&stage->common);
    return NULL;
}

static bool prepare(struct transform *transform, uint64_t rows, spectrad_error *error)
{
    struct vkfft_stage *stage = (struct vkfft_stage *)transform;
    return row_plans_prepare(&stage->plans, rows << stage->leg_bits, error);
}

static bool is_prepared(const struct transform *transform, uint64_t rows)
{
    const struct vkfft_stage *stage = (const struct vkfft_stage *)transform;
    return row_plans_are_prepared(&stage->plans, rows << stage->leg_bits);
}

/* ---- Recording ------------------------------------------------------------------------------- */

struct recording {
    const struct vkfft_stage *stage;
    struct command_recorder *recorder;
    const struct transform_chunk *chunk;
    const struct row_plan *plan;
    uint32_t rows, run_rows, runs;

    /* The arguments of the latest dispatches. */
    struct window_arguments {
        uint32_t first_byte, stride, hop_bytes, plane_bytes;
        uint32_t channels, window_size, columns;
        uint32_t first_row, rows;
    } window;
    struct spectrum_arguments {
        uint32_t first_value, form;
        uint32_t fft_size, points, columns, rows;
        float edge_gain;
        uint32_t first_row, channels;
        uint32_t piece_count, band_count;
        uint32_t row_floats, lane_bits;
    } spectrum;
};

static uint32_t rows_of_run(const struct recording *recording, uint32_t run)
{
    return MIN(recording->run_rows, recording->rows - run * recording->run_rows);
}

static struct dispatch window_dispatch(struct recording *recording, uint32_t run)
{
    const struct vkfft_stage *stage = recording->stage;
    const struct transform_chunk *chunk = recording->chunk;
    const struct stft_shape *shape = stage->recipe.shape;
    recording->window = (struct window_arguments){
        .first_byte = slice_lead_bytes(recording->recorder, chunk->samples),
        .stride = chunk->stride,
        .hop_bytes = chunk->hop_bytes,
        .plane_bytes = chunk->plane_bytes,
        .channels = shape->channels,
        .window_size = shape->params.window_size,
        .columns = row_points(shape->params.fft_size) >> stage->leg_bits,
        .first_row = run * recording->run_rows,
        .rows = rows_of_run(recording, run),
    };
    uint32_t rows_at_once = window_points(stage) >> stage->leg_bits;
    /* Every binding needs a buffer. The shader does not read absent twiddles, so any will do. */
    return (struct dispatch){
        .pipeline = stage->window_pipeline,
        .bindings = {chunk->samples, row_plan_slot(recording->plan, run),
                     whole_block(&stage->window),
                     whole_block(stage->leg_bits ? &stage->twiddles : &stage->window)},
        .arguments = &recording->window,
        .argument_bytes = sizeof recording->window,
        .grid =
            flat_grid(divide_up(recording->window.rows, rows_at_once) * recording->window.columns),
    };
}

static struct dispatch spectrum_dispatch(struct recording *recording, uint32_t run)
{
    const struct vkfft_stage *stage = recording->stage;
    const struct stft_shape *shape = stage->recipe.shape;
    const struct band_pieces *pieces = stage->recipe.pieces;
    struct block_slice values = recording->chunk->values;
    uint32_t first_row = run * recording->run_rows, rows = rows_of_run(recording, run);
    uint32_t columns = spectrum_columns(shape->params.fft_size);
    uint32_t row_values =
        pieces ? pieces->counts.bands : shape->bins * (stage->recipe.form == FORM_COMPLEX ? 2 : 1);
    recording->spectrum = (struct spectrum_arguments){
        .first_value = slice_lead_bytes(recording->recorder, values) / 4 + first_row * row_values,
        .form = stage->recipe.form,
        .fft_size = shape->params.fft_size,
        .points = row_points(shape->params.fft_size),
        .columns = columns,
        .rows = rows,
        .edge_gain = shape->edge_gain,
        .first_row = first_row,
        .channels = shape->channels,
        .piece_count = pieces ? pieces->counts.pieces : 0,
        .band_count = row_values,
        .row_floats = stage->bands.row_floats,
        .lane_bits = stage->bands.lane_bits,
    };
    return (struct dispatch){
        .pipeline = stage->spectrum_pipeline,
        .bindings = {row_plan_slot(recording->plan, run), values, whole_block(&stage->roots),
                     pieces ? whole_block(&pieces->table) : (struct block_slice){0}},
        .arguments = &recording->spectrum,
        .argument_bytes = sizeof recording->spectrum,
        .grid = flat_grid(pieces ? (uint64_t)rows << stage->bands.lane_bits
                                 : divide_up(rows, SPECTRUM_COLUMNS) * columns),
    };
}

static void record_fft(const struct recording *recording, uint32_t run,
                       const struct dispatch *others, size_t other_count)
{
    struct fft_rows rows = {row_plan_slot(recording->plan, run),
                            rows_of_run(recording, run) << recording->stage->leg_bits, others,
                            other_count};
    fft_record_rows(recording->plan->fft, recording->recorder, &rows);
}

static void record_in_turn(struct recording *recording)
{
    for (uint32_t run = 0; run < recording->runs; run++) {
        struct dispatch window = window_dispatch(recording, run);
        struct dispatch spectrum = spectrum_dispatch(recording, run);
        record_dispatch(recording->recorder, &window);
        record_fft(recording, run, NULL, 0);
        record_dispatch(recording->recorder, &spectrum);
    }
}

/* A barrier idles a GPU for microseconds. So each run is transformed between the same barriers as
 * the run before it is converted and the run after it is windowed. */
static void record_overlapped(struct recording *recording)
{
    struct dispatch first = window_dispatch(recording, 0);
    record_dispatch(recording->recorder, &first);
    for (uint32_t run = 0; run < recording->runs; run++) {
        struct dispatch others[2];
        size_t count = 0;
        if (run > 0)
            others[count++] = spectrum_dispatch(recording, run - 1);
        if (run + 1 < recording->runs)
            others[count++] = window_dispatch(recording, run + 1);
        record_fft(recording, run, others, count);
    }
    struct dispatch last = spectrum_dispatch(recording, recording->runs - 1);
    record_dispatch(recording->recorder, &last);
}

static void record(struct transform *transform, struct command_recorder *recorder,
                   const struct transform_chunk *chunk)
{
    const struct vkfft_stage *stage = (struct vkfft_stage *)transform;
    struct recording recording = {
        .stage = stage,
        .recorder = recorder,
        .chunk = chunk,
        .plan = row_plans_pick(&stage->plans),
        .rows = chunk->frames * stage->recipe.shape->channels,
    };
    recording.run_rows = recording.plan->rows >> stage->leg_bits;
    recording.runs = (uint32_t)divide_up(recording.rows, recording.run_rows);
    if (recording.plan->slots == OVERLAPPED_SLOTS)
        record_overlapped(&recording);
    else
        record_in_turn(&recording);
}

const struct transform_kind vkfft_transform = {
    .name = "vkfft",
    .offer = offer,
    .create = create,
    .destroy = destroy,
    .prepare = prepare,
    .is_prepared = is_prepared,
    .record = record,
};
