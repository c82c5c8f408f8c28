#include "cli/bench_stft.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"
#include "cli/bench_timing.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FULL_WINDOWED_SAMPLES = 1 << 26, /* 67 MB in and 134 MB out: far more than any cache */
    CPU_WINDOWED_SAMPLES = 1 << 22,
    SOFTWARE_WINDOWED_SAMPLES = 1 << 21,
    SLICES = 4,
    PASSES = 8, /* from host to host, in one unbroken stream */
    IN_FLIGHT = 4,
    CHECKED_VALUES = 64,
};

struct bench {
    uint32_t size, hop_samples, frames, bins;
    spectrad_stft *stft;
    spectrad_buffer *host_input, *host_output, *device_input, *device_output;
    spectrad_batch *batches[IN_FLIGHT];
};

static bool open_bench(struct bench *bench, spectrad_context *context, spectrad_error *error)
{
    spectrad_stft_params params = {
        .size = sizeof params,
        .window_size = bench->size,
        .hop_samples = bench->hop_samples,
        .expected_frames = bench->frames,
    };
    size_t samples = (size_t)(bench->frames - 1) * bench->hop_samples + bench->size;
    size_t in = samples * sizeof(float), out = sizeof(float) * bench->frames * bench->bins;
    if (!(bench->stft = spectrad_stft_create(context, &params, error)) ||
        !spectrad_stft_prepare(bench->stft, bench->frames / SLICES, error) ||
        !(bench->host_input = bench_buffer(context, in, SPECTRAD_MEMORY_HOST, error)) ||
        !(bench->host_output = bench_buffer(context, out, SPECTRAD_MEMORY_HOST, error)) ||
        !(bench->device_input = bench_buffer(context, in, SPECTRAD_MEMORY_DEVICE, error)) ||
        !(bench->device_output = bench_buffer(context, out, SPECTRAD_MEMORY_DEVICE, error)))
        return false;
    for (size_t i = 0; i < IN_FLIGHT; i++) {
        if (!(bench->batches[i] = spectrad_batch_create(context, error)))
            return false;
    }

    float *signal = spectrad_buffer_data(bench->host_input);
    bench_fill(signal, samples);
    return spectrad_buffer_write(bench->device_input, 0, signal, in, error);
}

static void close_bench(struct bench *bench)
{
    for (size_t i = 0; i < IN_FLIGHT; i++)
        spectrad_batch_destroy(&bench->batches[i]);
    spectrad_stft_destroy(&bench->stft);
    spectrad_buffer_destroy(&bench->host_input);
    spectrad_buffer_destroy(&bench->host_output);
    spectrad_buffer_destroy(&bench->device_input);
    spectrad_buffer_destroy(&bench->device_output);
}

static bool add_frames(const struct bench *bench, spectrad_batch *batch, bool on_device,
                       uint32_t first, uint32_t end, spectrad_error *error)
{
    spectrad_stft_work work = {
        .size = sizeof work,
        .stft = bench->stft,
        .input = on_device ? bench->device_input : bench->host_input,
        .input_offset = sizeof(float) * first * bench->hop_samples,
        .output = on_device ? bench->device_output : bench->host_output,
        .output_offset = sizeof(float) * first * bench->bins,
        .frame_count = end - first,
    };
    return spectrad_batch_add_stft(batch, &work, NULL, error);
}

static bool add_on_device(const void *row, spectrad_batch *batch, spectrad_error *error)
{
    const struct bench *bench = row;
    return add_frames(bench, batch, true, 0, bench->frames, error);
}

static bool run_from_host(const void *row, double *seconds, spectrad_error *error)
{
    const struct bench *bench = row;
    int64_t start_ns = monotonic_ns();
    for (uint32_t i = 0; i < PASSES * SLICES + IN_FLIGHT; i++) {
        spectrad_batch *batch = bench->batches[i % IN_FLIGHT];
        uint32_t first = bench->frames * (i % SLICES) / SLICES;
        uint32_t end = bench->frames * (i % SLICES + 1) / SLICES;
        if (i >= IN_FLIGHT && !spectrad_batch_collect(batch, SPECTRAD_FOREVER, error))
            return false;
        if (i < PASSES * SLICES && (!add_frames(bench, batch, false, first, end, error) ||
                                    !spectrad_batch_submit(batch, error)))
            return false;
    }
    *seconds = bench_seconds_since(start_ns) / PASSES;
    return true;
}

static double amplitude_by_definition(const float *frame, uint32_t size, uint32_t bin)
{
    double complex sum = 0;
    for (uint64_t n = 0; n < size; n++) {
        double hann = 0.5 - 0.5 * cos(2 * M_PI * (double)n / size);
        sum += hann * frame[n] * cexp(-2 * M_PI * I * (double)(n * bin % size) / size);
    }
    return (bin == 0 || 2 * bin == size ? 2 : 4) * cabs(sum) / size;
}

/* Every value must have been written, and a spread of them must be as accurate as promised. */
static bool check_output(const struct bench *bench, spectrad_error *error)
{
    const float *signal = spectrad_buffer_data(bench->host_input);
    const float *decibels = spectrad_buffer_data(bench->host_output);
    for (size_t i = 0; i < (size_t)bench->frames * bench->bins; i++) {
        if (!(decibels[i] >= SPECTRAD_FLOOR_DB))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK, "frame %zu was not computed",
                        i / bench->bins);
    }
    for (size_t i = 0; i < CHECKED_VALUES; i++) {
        size_t frame = (bench->frames - 1) * i / (CHECKED_VALUES - 1);
        uint32_t bin = (uint32_t)((bench->bins - 1) * i / (CHECKED_VALUES - 1));
        const float *row = decibels + frame * bench->bins;
        float largest_db = row[0];
        for (uint32_t other = 1; other < bench->bins; other++)
            largest_db = MAX(largest_db, row[other]);

        double right =
            amplitude_by_definition(signal + frame * bench->hop_samples, bench->size, bin);
        double allowed = 1e-6 * pow(10, largest_db / 20.0) + right * (pow(10, 1e-4 / 20) - 1);
        if (!(fabs(pow(10, row[bin] / 20.0) - right) <= allowed))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK, "bin %u of frame %zu is %f dB, not %f dB",
                        bin, frame, row[bin], 20 * log10(right));
    }
    return true;
}

static bool check_both_ways(const struct bench *bench, spectrad_error *error)
{
    void *output = spectrad_buffer_data(bench->host_output);
    size_t bytes = spectrad_buffer_bytes(bench->host_output);
    double seconds;
    memset(output, 0xFF, bytes); /* NaN */
    if (!spectrad_buffer_write(bench->device_output, 0, output, bytes, error) ||
        !run_from_host(bench, &seconds, error) || !check_output(bench, error))
        return false;
    return add_on_device(bench, bench->batches[0], error) &&
           spectrad_batch_submit(bench->batches[0], error) &&
           spectrad_batch_collect(bench->batches[0], SPECTRAD_FOREVER, error) &&
           spectrad_buffer_read(bench->device_output, 0, output, bytes, error) &&
           check_output(bench, error);
}

bool bench_stft(spectrad_context *context, uint32_t size, struct stft_timing *timing,
                spectrad_error *error)
{
    const spectrad_device_info *device = spectrad_context_device(context);
    uint32_t on_processor = device->software ? SOFTWARE_WINDOWED_SAMPLES : CPU_WINDOWED_SAMPLES;
    struct bench bench = {
        .size = size,
        .hop_samples = (size + 2) / 4,
        .frames = (bench_is_on_gpu(context) ? FULL_WINDOWED_SAMPLES : on_processor) / size,
        .bins = size / 2 + 1,
    };
    *timing = (struct stft_timing){
        .size = size,
        .hop_samples = bench.hop_samples,
        .frames = bench.frames,
    };
    bool done =
        open_bench(&bench, context, error) && check_both_ways(&bench, error) &&
        bench_device_seconds(context, add_on_device, &bench, &timing->device_seconds, error) &&
        bench_median(context, run_from_host, &bench, &timing->host_seconds, error);
    if (done)
        timing->transform = spectrad_stft_describe(bench.stft)->transform;
    close_bench(&bench);
    return done;
}
