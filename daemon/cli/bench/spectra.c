/* All rows read one signal and write one buffer. They are all checked before any is timed, so that
 * a GPU is warmed up once and then has no pause in which to drop its clock. */
#include "cli/bench/spectra.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"
#include "cli/bench/spectra_check.h"
#include "cli/bench/workloads.h"

enum {
    /* The windowed samples of a row. */
    GPU_SAMPLES = 1 << 26, /* 67 MB in and 134 MB out: far more than any cache */
    CPU_SAMPLES = 1 << 22,
    FEWEST_SAMPLES = 1 << 21,
    BYTES_PER_SAMPLE = 24, /* for the buffers, their staging and a plan */

    /* From host to host, a row is cut into batches, and repeated in one unbroken stream. */
    SLICES = 4,
    IN_FLIGHT = 4,
    GPU_PASSES = 4,
};

struct buffers {
    spectrad_buffer *input, *output;
};

struct stft_row {
    struct workload work;
    const struct spectra *spectra;
    spectrad_stft *stft; /* only during a step */
    const char *transform;
    double device_seconds; /* samples and results stay on the device */
    double host_seconds;   /* from a host buffer to a host buffer */
};

struct spectra {
    struct bench *bench;
    struct buffers host, device;
    spectrad_batch *batches[IN_FLIGHT];
    struct stft_row rows[WORKLOAD_COUNT];
    size_t row_count;
};

/* ---- The rows and their buffers ---- */

static bool choose_rows(struct spectra *spectra, spectrad_error *error)
{
    struct bench *bench = spectra->bench;
    uint32_t most =
        spectrad_context_device(bench->context)->software ? FEWEST_SAMPLES : GPU_SAMPLES;
    while (most > FEWEST_SAMPLES && most > bench->memory_bytes / BYTES_PER_SAMPLE)
        most /= 2;
    uint32_t usual = bench_is_on_gpu(bench) ? most : MIN(most, CPU_SAMPLES);
    for (size_t i = 0; i < WORKLOAD_COUNT; i++) {
        struct stft_row row = {.spectra = spectra};
        if (!workload_make(&row.work, i, usual, most, error))
            return false;
        if (bench_choose(bench, row.work.name))
            spectra->rows[spectra->row_count++] = row;
        else
            analysis_spec_clear(&row.work.spec);
    }
    return true;
}

static bool open_buffers(struct spectra *spectra, spectrad_error *error)
{
    const struct bench *bench = spectra->bench;
    size_t in = 0, out = 0;
    for (size_t i = 0; i < spectra->row_count; i++) {
        in = MAX(in, round_up(workload_input_bytes(&spectra->rows[i].work), sizeof(float)));
        out = MAX(out, workload_output_bytes(&spectra->rows[i].work));
    }
    if (!(spectra->host.input = bench_buffer(bench, in, SPECTRAD_MEMORY_HOST, error)) ||
        !(spectra->host.output = bench_buffer(bench, out, SPECTRAD_MEMORY_HOST, error)) ||
        !(spectra->device.input = bench_buffer(bench, in, SPECTRAD_MEMORY_DEVICE, error)) ||
        !(spectra->device.output = bench_buffer(bench, out, SPECTRAD_MEMORY_DEVICE, error)))
        return false;
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        if (!(spectra->batches[i] = spectrad_batch_create(bench->context, error)))
            return false;
    }
    float *signal = spectrad_buffer_data(spectra->host.input);
    bench_fill(signal, in / sizeof *signal);
    return spectrad_buffer_write(spectra->device.input, 0, signal, in, error);
}

static void close_spectra(struct spectra *spectra)
{
    for (size_t i = 0; i < IN_FLIGHT; i++)
        spectrad_batch_destroy(&spectra->batches[i]);
    for (size_t i = 0; i < spectra->row_count; i++) {
        spectrad_stft_destroy(&spectra->rows[i].stft);
        analysis_spec_clear(&spectra->rows[i].work.spec);
    }
    spectrad_buffer_destroy(&spectra->host.input);
    spectrad_buffer_destroy(&spectra->host.output);
    spectrad_buffer_destroy(&spectra->device.input);
    spectrad_buffer_destroy(&spectra->device.output);
}

static bool open_analysis(struct stft_row *row, spectrad_error *error)
{
    spectrad_stft_params params;
    if (!analysis_params_make(&params, &row->work.spec, error))
        return false;
    params.expected_frames = row->work.windows;
    row->stft = spectrad_stft_create(row->spectra->bench->context, &params, error);
    analysis_params_clear(&params);
    if (!row->stft)
        return false;
    row->transform = spectrad_stft_describe(row->stft)->transform;
    return !row->work.is_from_host ||
           spectrad_stft_prepare(row->stft, row->work.windows / SLICES, error);
}

/* ---- Running a row ---- */

/* Adds the work for the merged frames from `first` up to `end`. */
static bool add_frames(const struct stft_row *row, spectrad_batch *batch, struct buffers buffers,
                       uint32_t first, uint32_t end, spectrad_error *error)
{
    const struct analysis_spec *spec = &row->work.spec;
    spectrad_stft_work work = {
        .size = sizeof work,
        .stft = row->stft,
        .input = buffers.input,
        .input_offset = first * spec->step_samples * signal_sample_bytes(&spec->signal),
        .output = buffers.output,
        .output_offset = first * frame_layout_bytes(&spec->layout),
        .frame_count = (uint32_t)((end - first) * spec->stft.group_frames),
    };
    return spectrad_batch_add_stft(batch, &work, NULL, error);
}

static bool add_on_device(const void *argument, spectrad_batch *batch, spectrad_error *error)
{
    const struct stft_row *row = argument;
    return add_frames(row, batch, row->spectra->device, 0, workload_frames(&row->work), error);
}

static bool run_from_host(const struct stft_row *row, uint32_t passes, spectrad_error *error)
{
    uint32_t frames = workload_frames(&row->work), count = passes * SLICES;
    for (uint32_t i = 0; i < count + IN_FLIGHT; i++) {
        spectrad_batch *batch = row->spectra->batches[i % IN_FLIGHT];
        uint32_t first = frames * (i % SLICES) / SLICES, end = frames * (i % SLICES + 1) / SLICES;
        if (i >= IN_FLIGHT && !spectrad_batch_collect(batch, SPECTRAD_FOREVER, error))
            return false;
        if (i < count && (!add_frames(row, batch, row->spectra->host, first, end, error) ||
                          !spectrad_batch_submit(batch, error)))
            return false;
    }
    return true;
}

static bool measure_from_host(const void *argument, double *seconds, spectrad_error *error)
{
    const struct stft_row *row = argument;
    uint32_t passes = bench_is_on_gpu(row->spectra->bench) ? GPU_PASSES : 1;
    int64_t start_ns = monotonic_ns();
    bool done = run_from_host(row, passes, error);
    *seconds = bench_seconds_since(start_ns) / passes;
    return done;
}

/* ---- The steps, each of which is taken for all rows ---- */

typedef bool row_step(struct stft_row *row, spectrad_error *error);

static bool check_host_output(const struct stft_row *row, spectrad_error *error)
{
    struct buffers host = row->spectra->host;
    return bench_check_spectra(&row->work.spec, spectrad_buffer_data(host.input),
                               spectrad_buffer_data(host.output), workload_frames(&row->work),
                               error);
}

static bool check_row(struct stft_row *row, spectrad_error *error)
{
    const struct spectra *spectra = row->spectra;
    void *output = spectrad_buffer_data(spectra->host.output);
    size_t bytes = workload_output_bytes(&row->work);
    memset(output, 0xFF, bytes); /* NaN */
    if (!spectrad_buffer_write(spectra->device.output, 0, output, bytes, error))
        return false;
    if (row->work.is_from_host && !(run_from_host(row, 1, error) && check_host_output(row, error)))
        return false;
    return add_on_device(row, spectra->batches[0], error) &&
           spectrad_batch_submit(spectra->batches[0], error) &&
           spectrad_batch_collect(spectra->batches[0], SPECTRAD_FOREVER, error) &&
           spectrad_buffer_read(spectra->device.output, 0, output, bytes, error) &&
           check_host_output(row, error);
}

static bool time_on_device(struct stft_row *row, spectrad_error *error)
{
    return bench_device_seconds(row->spectra->bench, add_on_device, row, &row->device_seconds,
                                error);
}

static bool time_from_host(struct stft_row *row, spectrad_error *error)
{
    return !row->work.is_from_host ||
           bench_median(row->spectra->bench, measure_from_host, row, &row->host_seconds, error);
}

/* An analysis lasts for one step. The budget then keeps its plan, unless it needs the room. */
static bool take_step(struct spectra *spectra, row_step *step, spectrad_error *error)
{
    for (size_t i = 0; i < spectra->row_count; i++) {
        struct stft_row *row = &spectra->rows[i];
        if (!open_analysis(row, error) || !step(row, error))
            return fail_within(error, "%s", row->work.name);
        spectrad_stft_destroy(&row->stft);
    }
    return true;
}

/* ---- The report ---- */

static double spectra_of(const struct stft_row *row)
{
    return (double)row->work.windows * row->work.spec.signal.channels;
}

static void print_rows(const struct spectra *spectra)
{
    printf("%-36s %7s %-9s %21s %21s\n", "", "", "", "on the device", "host to host");
    printf("%-36s %7s %-9s %9s %11s %9s %11s\n", "", "spectra", "transform", "us", "spectra/s",
           "us", "spectra/s");
    for (size_t i = 0; i < spectra->row_count; i++) {
        const struct stft_row *row = &spectra->rows[i];
        printf("%-36s %7.0f %-9s %9.0f %11.0f", row->work.name, spectra_of(row), row->transform,
               row->device_seconds * 1e6, spectra_of(row) / row->device_seconds);
        if (row->work.is_from_host)
            printf(" %9.0f %11.0f", row->host_seconds * 1e6, spectra_of(row) / row->host_seconds);
        putchar('\n');
    }
    fflush(stdout);
}

static json_t *describe_speed(const struct stft_row *row, double seconds)
{
    return json_pack("{s:f, s:f, s:f}", "seconds", seconds, "frames_per_second",
                     row->work.windows / seconds, "spectra_per_second", spectra_of(row) / seconds);
}

static json_t *describe_row(const struct stft_row *row)
{
    const struct workload *work = &row->work;
    const struct analysis_spec *spec = &work->spec;
    return json_pack("{s:s, s:f, s:s, s:i, s:i, s:i, s:s, s:i, s:i, s:i, s:s, s:o, s:o*}", "name",
                     work->name, "rate", spec->signal.rate_hz, "sample_format",
                     spec->signal.sample_format == SPECTRAD_SAMPLE_S16 ? "s16" : "f32", "channels",
                     spec->signal.channels, "window_size", spec->stft.window_size, "hop",
                     (int)spec->stft.hop_samples, "scale",
                     scale_format(spec->layout.axis.scale, 0).text, "values",
                     spec->layout.axis.count, "merged", (int)spec->stft.group_frames, "frames",
                     work->windows, "transform", row->transform, "on_device",
                     describe_speed(row, row->device_seconds), "host_to_host",
                     work->is_from_host ? describe_speed(row, row->host_seconds) : NULL);
}

/* Readers of `stft` tell its rows apart by their size alone, and expect both times in each. */
static void report_rows(const struct spectra *spectra, json_t *report)
{
    for (size_t i = 0; i < spectra->row_count; i++) {
        const struct stft_row *row = &spectra->rows[i];
        const char *list = row->work.is_plain && row->work.is_from_host ? "stft" : "workloads";
        json_array_append_new(json_object_get(report, list), describe_row(row));
    }
}

bool bench_spectra(struct bench *bench, json_t *report, spectrad_error *error)
{
    CLEANUP(close_spectra) struct spectra spectra = {.bench = bench};
    if (!choose_rows(&spectra, error))
        return false;
    if (spectra.row_count == 0)
        return true;
    if (!report) {
        printf("\nSpectra: Hann, and unless named, mono float32, a hop of a quarter and every bin "
               "in dB.\nResults are checked first.\n\n");
        fflush(stdout);
    }
    if (!open_buffers(&spectra, error) || !take_step(&spectra, check_row, error) ||
        !take_step(&spectra, time_on_device, error) || !take_step(&spectra, time_from_host, error))
        return false;
    if (report)
        report_rows(&spectra, report);
    else
        print_rows(&spectra);
    return true;
}
