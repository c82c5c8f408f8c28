#include "cli/bench/spectra_check.h"

#include "base/error.h"
#include "base/macros.h"

#include <complex.h>
#include <stdlib.h>

enum { CHECKED_VALUES = 32 };

struct reference {
    const struct analysis_spec *spec;
    const uint8_t *samples;
    double complex *roots; /* of unity, one for each sample of a window */
    double *windowed;
};

struct place {
    size_t frame;
    uint32_t channel, index;
};

static void cut_window(const struct reference *reference, size_t window, uint32_t channel)
{
    const struct analysis_spec *spec = reference->spec;
    spectrad_sample_format format = spec->signal.sample_format;
    size_t stride = signal_sample_bytes(&spec->signal);
    const uint8_t *first = reference->samples + window * spec->stft.hop_samples * stride +
                           channel * spectrad_sample_bytes(format);
    for (size_t n = 0; n < spec->stft.window_size; n++) {
        double hann = 0.5 - 0.5 * creal(reference->roots[n]);
        reference->windowed[n] = hann * sample_value(first + n * stride, format);
    }
}

/* |X|^2 of the window that was cut last. */
static double bin_power(const struct reference *reference, uint32_t bin)
{
    uint32_t size = reference->spec->stft.window_size, turn = 0;
    double complex sum = 0;
    for (uint32_t n = 0; n < size; n++) {
        sum += reference->windowed[n] * reference->roots[turn];
        turn = turn + bin < size ? turn + bin : turn + bin - size;
    }
    return creal(sum * conj(sum));
}

static double band_amplitude(const struct reference *reference, uint32_t index)
{
    const struct frequency_axis *axis = &reference->spec->layout.axis;
    uint32_t size = reference->spec->stft.window_size;
    spectrad_band band = axis->scale == SCALE_BINS
                             ? (spectrad_band){.first_bin = index, .bin_count = 1}
                             : frequency_axis_band(axis, index);
    double power = 0;
    for (uint32_t bin = band.first_bin; bin < band.first_bin + band.bin_count; bin++) {
        if (scale_has_filters(axis->scale)) {
            struct band_filter filter = frequency_axis_filter(axis, index);
            power += band_filter_weight(&filter, bin * axis->bin_hz) * bin_power(reference, bin);
        } else {
            double scale = (bin == 0 || 2 * bin == size ? 2.0 : 4.0) / size;
            power = fmax(power, scale * scale * bin_power(reference, bin));
        }
    }
    return sqrt(power);
}

static double amplitude_by_definition(const struct reference *reference, struct place place)
{
    size_t group = reference->spec->stft.group_frames;
    double largest = 0;
    for (size_t window = place.frame * group; window < (place.frame + 1) * group; window++) {
        cut_window(reference, window, place.channel);
        largest = fmax(largest, band_amplitude(reference, place.index));
    }
    return largest;
}

static double amplitude_of(const struct analysis_spec *spec, double value)
{
    return spec->stft.unit == SPECTRAD_UNIT_POWER ? sqrt(value) : pow(10, value / 20);
}

static bool check_value(const struct reference *reference, const float *values, struct place place,
                        spectrad_error *error)
{
    const struct analysis_spec *spec = reference->spec;
    uint32_t count = spec->layout.axis.count;
    const float *row = values + (place.frame * spec->layout.rows + place.channel) * count;
    float largest = row[0];
    for (uint32_t i = 1; i < count; i++)
        largest = MAX(largest, row[i]);

    double found = amplitude_of(spec, row[place.index]);
    double right = amplitude_by_definition(reference, place);
    double allowed = 1e-6 * amplitude_of(spec, largest) + right * (pow(10, 1e-4 / 20) - 1);
    return fabs(found - right) <= allowed ||
           fail(error, SPECTRAD_ERROR_SELF_CHECK,
                "value %u of channel %u in frame %zu is %f dB, not %f dB", place.index,
                place.channel + 1, place.frame, 20 * log10(found), 20 * log10(right));
}

/* One of CHECKED_VALUES steps from the first of `count` things to the last. */
static uint32_t spread(uint32_t step, uint32_t count)
{
    return (uint32_t)((uint64_t)(count - 1) * (step % CHECKED_VALUES) / (CHECKED_VALUES - 1));
}

static bool check_spread(const struct reference *reference, const float *values, uint32_t frames,
                         spectrad_error *error)
{
    const struct analysis_spec *spec = reference->spec;
    uint32_t size = spec->stft.window_size;
    for (uint32_t n = 0; n < size; n++)
        reference->roots[n] = cexp(-2 * M_PI * I * n / size);
    for (uint32_t i = 0; i < CHECKED_VALUES; i++) {
        /* An odd factor takes the same steps in another order. */
        struct place place = {spread(i, frames), spread(13 * i, spec->layout.rows),
                              spread(5 * i, spec->layout.axis.count)};
        if (!check_value(reference, values, place, error))
            return false;
    }
    return true;
}

bool bench_check_spectra(const struct analysis_spec *spec, const void *samples, const float *values,
                         uint32_t frames, spectrad_error *error)
{
    size_t frame_values = frame_layout_values(&spec->layout);
    for (size_t i = 0; i < frames * frame_values; i++) {
        if (!isfinite(values[i]))
            return fail(error, SPECTRAD_ERROR_SELF_CHECK, "frame %zu was not computed",
                        i / frame_values);
    }
    struct reference reference = {
        .spec = spec,
        .samples = samples,
        .roots = calloc(spec->stft.window_size, sizeof *reference.roots),
        .windowed = calloc(spec->stft.window_size, sizeof *reference.windowed),
    };
    bool is_right = reference.roots && reference.windowed
                        ? check_spread(&reference, values, frames, error)
                        : fail_memory(error);
    free(reference.roots);
    free(reference.windowed);
    return is_right;
}
